"""Making sure that a worker runs the version of the library that was asked for.

A benchmark may put a checkout on `sys.path`, and the host may have its own copy of the library.
Either would be measured in place of every version.
"""

import importlib.abc
import os
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from kernreg.errors import Fault
from kernreg.model.measurement import Outcome
from kernreg.worker.faults import Mistake, short_path
from kernreg.worker.messages import Origin, Problem


@contextmanager
def pinned(origin: Origin) -> Iterator[None]:
    """In the body, the library's modules come from its installation, whatever `sys.path` says."""
    sys.meta_path.insert(0, finder := _Finder(origin))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


def violation(origin: Origin) -> Problem | None:
    """Return a problem if any code of the library has been loaded from somewhere else."""
    return _violation(origin, len(sys.modules))


@lru_cache(1)
def _violation(origin: Origin, module_count: int) -> Problem | None:
    """Looking at every module takes milliseconds, so it is done again only after an import."""
    installed, checkout = _prefixes(origin.installed), _prefixes(origin.checkout)
    strays = [
        file
        for name in origin.names
        if (file := _file_of(sys.modules.get(name))) and not f"{file}/".startswith(installed)
    ]
    if checkout:
        allowed = installed + _prefixes(origin.benchmarks)
        files = (f"{file}/" for file in map(_file_of, list(sys.modules.values())) if file)
        strays += (f[:-1] for f in files if f.startswith(checkout) and not f.startswith(allowed))
    if not strays:
        return None
    reason = (
        f"{short_path(strays[0], origin.checkout)} was imported from a checkout or from the host, "
        "and not from the version to be measured. Import the library by its package's name, and "
        "only the packages that this version has."
    )
    return Problem(
        Outcome.FAILED, reason, fatal=True, provisional=True, fault=Fault.WORKLOAD, wrong_code=True
    )


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, origin: Origin) -> None:
        self._origin = origin

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._origin.unbuilt:
            self._refuse_for_library(name)
        parts = name.split(".")
        if not (home := self._origin.homes.get(parts[0])):
            return None
        # Below a regular package, its own path leads to the right files.
        parents = [home.joinpath(*parts[:depth]) for depth in range(len(parts))]
        if any((parent / "__init__.py").exists() for parent in parents[1:]):
            return None
        if _is_in(PathFinder.find_spec(name, path), [home]):
            return None
        spec = PathFinder.find_spec(name, [str(parents[-1])])
        return spec if spec and spec.origin else None

    def _refuse_for_library(self, name: str) -> None:
        """A benchmark may take a helper from the checkout, but the library may not."""
        homes = _prefixes(self._origin.homes.values())
        callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
        caller = next((file for file in callers if file != __file__ and file[0] != "<"), "")
        if caller.startswith(homes) and not _is_in(
            PathFinder.find_spec(name), self._origin.installed
        ):
            raise Mistake(
                f"the library imports {name}, a package of its repository that the build does not "
                "take. Add it to [source.copy] in library.toml.",
                caller,
            )


def _is_in(spec: ModuleSpec | None, folders: Iterable[Path]) -> bool:
    return bool(spec and spec.origin and spec.origin.startswith(_prefixes(folders)))


def _prefixes(paths: Iterable[Path]) -> tuple[str, ...]:
    return tuple(f"{path}/" for path in paths)


def _file_of(module: object) -> str:
    """It reads the namespace itself, because asking a lazy module for a name would import it."""
    try:
        file = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return ""
    return os.path.normpath(file) if isinstance(file, str) else ""
