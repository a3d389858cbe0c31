"""The shapes that `--model` and `--param` choose for one command, in place of a library's own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kernreg.model.architecture import Model


@dataclass(frozen=True)
class Shaping:
    model: Model | None = None
    params: Mapping[str, list[Any]] = field(default_factory=dict)
    options: tuple[str, ...] = ()
    """The command-line arguments that chose these shapes."""

    def __bool__(self) -> bool:
        return bool(self.options)
