"""Importing a library from its own installation, whatever `sys.path` says.

Each Python process that a benchmark starts runs this file first. It imports almost nothing, not
even kernreg, because a benchmark may time the imports of such a process.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

# This variable has a line `name=folder` for each top-level module of the library.
VARIABLE = "_KERNREG_HOMES"
# Each virtualenv links this file as MODULE, and has the line AT_START in a `.pth` file.
MODULE = "_kernreg_homes"
AT_START = f"import os; {VARIABLE!r} in os.environ and __import__({MODULE!r}).install()"


class Finder:
    def __init__(self) -> None:
        lines = filter(None, os.environ[VARIABLE].split("\n"))
        self._homes = dict(line.split("=", 1) for line in lines)

    def find_spec(
        self, name: str, path: "Sequence[str] | None", _: object = None, /
    ) -> ModuleSpec | None:
        parts = name.split(".")
        if not (home := self._homes.get(parts[0])):
            return None
        # Below a regular package, its own path leads to the right files.
        parents = ["/".join([home, *parts[:depth]]) for depth in range(len(parts))]
        if any(os.access(f"{parent}/__init__.py", os.F_OK) for parent in parents[1:]):
            return None
        usual = PathFinder.find_spec(name, path)
        if usual and usual.origin and usual.origin.startswith(f"{home}/"):
            return None
        spec = PathFinder.find_spec(name, parents[-1:])
        return spec if spec and spec.origin else None


def variable(homes: "Mapping[str, object]") -> dict[str, str]:
    return {VARIABLE: "\n".join(f"{name}={folder}" for name, folder in homes.items())}


def install() -> Finder:
    sys.meta_path.insert(0, finder := Finder())
    return finder
