"""The dependencies that `--with` puts in place of the host's."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from packaging.version import Version

from kernreg.model.measurement import STACK

PINNED = "pinned"
_MOST_NAMED = 4


class Pin(NamedTuple):
    name: str
    """The canonical name of a distribution."""
    version: Version

    def __str__(self) -> str:
        return f"{self.name}=={self.version}"


@dataclass(frozen=True)
class Overrides:
    pins: tuple[Pin, ...] = ()
    """The pins, sorted by name."""
    pinned: bool = False
    """Each version gets the torch and triton that it requires, unless `pins` has them."""
    index: tuple[str, ...] = ()
    """The options that tell pip where packages are. They may hold a login, so labels omit them."""

    @classmethod
    def of(cls, pins: Iterable[Pin], *, pinned: bool = False) -> "Overrides":
        """If two pins name the same package, the later one wins."""
        return cls(tuple(sorted({pin.name: pin for pin in pins}.values())), pinned)

    @classmethod
    def parse(cls, text: str) -> "Overrides":
        """Read what `str` has written, or raise ValueError."""
        words = text.split()
        pairs = (word.split("==") for word in words if word != PINNED)
        return cls.of((Pin(name, Version(v)) for name, v in pairs), pinned=PINNED in words)

    @property
    def names(self) -> list[str]:
        return [pin.name for pin in self.pins]

    @property
    def words(self) -> list[str]:
        pins = list(map(str, self.pins))
        return [PINNED, *pins] if self.pinned else pins

    @property
    def label(self) -> str:
        """A side of an upgrade may have hundreds of pins, which are then only counted."""
        words = str(self) if len(self.pins) <= _MOST_NAMED else f"{len(self.pins)} pins"
        return words or "its own index"

    @property
    def replaced(self) -> set[str]:
        """The packages of STACK that these pins replace. Another torch brings its own triton."""
        return set(STACK) if "torch" in self.names else {*STACK} & {*self.names}

    def options(self, flag: str = "--with") -> tuple[str, ...]:
        return tuple(argument for word in self.words for argument in (flag, word))

    def __or__(self, later: "Overrides") -> "Overrides":
        both = Overrides.of((*self.pins, *later.pins), pinned=self.pinned or later.pinned)
        return replace(both, index=later.index or self.index)

    def __bool__(self) -> bool:
        return bool(self.words or self.index)

    def __str__(self) -> str:
        return " ".join(self.words)


NO_OVERRIDES = Overrides()
