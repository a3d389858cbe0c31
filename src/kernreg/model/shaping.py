"""Other shapes than a library's own, for one command: what `--model` and `--param` ask for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kernreg.model.architecture import Model


@dataclass(frozen=True)
class Shaping:
    model: Model | None = None
    params: Mapping[str, list[Any]] = field(default_factory=dict)
    options: tuple[str, ...] = ()
    """The words of a command that ask for it."""

    def __bool__(self) -> bool:
        return bool(self.options)
