"""Saying how large a download will be, before it starts."""

import os
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import Distribution

from packaging.requirements import Requirement

from kernreg.config.library import Library
from kernreg.environment.closure import Markers, closure
from kernreg.environment.declared import stack_among
from kernreg.errors import KernregError
from kernreg.history.index import Index
from kernreg.history.wheels import RemoteWheel
from kernreg.model.revision import Revision
from kernreg.system.terminal import Say
from kernreg.text import counted, some

_LARGE = 10**9
# It gives True for what is there with all that it needs.
_AtHand = Callable[[Requirement], Distribution | bool | None]


class Forecast:
    """Of the wheels that are not at hand. What the index does not tell is left out."""

    def __init__(self, markers: Markers) -> None:
        self._markers, self._index = markers, cache(Index)
        self._wheels: dict[str, RemoteWheel] = {}

    @staticmethod
    def is_needless() -> bool:
        """As in a bundle."""
        return bool(os.environ.get("PIP_NO_INDEX"))

    def add_revision(self, library: Library, revision: Revision, at_hand: _AtHand) -> None:
        own = list(filter(None, [library.pin_of(revision)]))
        asked = list(filter(None, [library.torch(revision)]))
        if library.overrides.pinned and own:
            for found in self.add(own, at_hand, library.distributions).values():
                asked = [*stack_among(found.requires or [], self._markers), *asked]
        self.add([*library.stack_roots(revision, asked), *own], at_hand, library.alone(revision))

    def add(
        self, roots: Sequence[Requirement], at_hand: _AtHand, alone: Container[str] = ()
    ) -> dict[str, Distribution]:
        def find(need: Requirement) -> Distribution | None:
            if found := at_hand(need):
                return found if isinstance(found, Distribution) else None
            wheel = self._index().wheel(need, self._markers)
            return self._wheels.setdefault(wheel.file_name, wheel).metadata if wheel else None

        with suppress(KernregError):
            return closure(roots, find, self._markers, alone)
        return {}

    def announce(self, say: Say) -> None:
        wheels = sorted(self._wheels.values(), key=lambda wheel: -wheel.size)
        if (size := sum(wheel.size for wheel in wheels)) > _LARGE:
            largest = some(f"{each} ({each.size / 1e6:,.0f} MB)" for each in wheels)
            count = counted(len(wheels), "wheel")
            say(f"About to download {size / 1e9:.1f} GB in {count}: {largest}.")
