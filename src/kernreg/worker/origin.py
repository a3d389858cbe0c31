"""Making sure that a worker runs the version of the library that was asked for.

A benchmark may put a checkout on `sys.path`, and the host may have its own copy of the library.
Either would be measured in place of every version.
"""

import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any

from kernreg.errors import Fault
from kernreg.model.measurement import Outcome
from kernreg.system import homes
from kernreg.worker.faults import Mistake, short_path
from kernreg.worker.messages import Origin, Problem

# Every source file that is loaded is noted here, since one that is loaded by its path need not
# appear in `sys.modules`.
_loaded_sources: list[str] = []


@contextmanager
def pinned(origin: Origin) -> Iterator[None]:
    """Make the body and its child processes import the library from its own installation."""
    path_stats = SourceFileLoader.path_stats

    def noting(self: SourceFileLoader, path: str) -> Mapping[str, Any]:
        _loaded_sources.append(os.path.normpath(Path(path).absolute()))
        return path_stats(self, path)

    os.environ.update(homes.variable(origin.homes))
    sys.meta_path.insert(0, guard := _UnbuiltGuard(origin))
    finder = homes.install()
    SourceFileLoader.path_stats = noting  # type: ignore[method-assign]
    try:
        yield
    finally:
        SourceFileLoader.path_stats = path_stats  # type: ignore[method-assign]
        sys.meta_path.remove(finder)
        sys.meta_path.remove(guard)
        os.environ.pop(homes.VARIABLE, None)


def violation(origin: Origin) -> Problem | None:
    """Return a problem if any code of the library has been loaded from somewhere else."""
    return _violation(origin, len(sys.modules) + len(_loaded_sources))


@lru_cache(1)
def _violation(origin: Origin, import_count: int) -> Problem | None:
    """Looking at every module takes milliseconds, so it is done again only after an import."""
    files = [_file_of(sys.modules.get(name)) for name in origin.names]
    is_installed, is_benchmark = _is_under(origin.installed), _is_under(origin.benchmarks)
    strays = [file for file in files if file and not is_installed(file)]
    if origin.checkout:
        files = [*map(_file_of, list(sys.modules.values())), *_loaded_sources]
        in_checkout = filter(_is_under(origin.checkout), files)
        strays += (file for file in in_checkout if not (is_installed(file) or is_benchmark(file)))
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


class _UnbuiltGuard:
    """This import hook keeps the library, but not a benchmark, from importing the checkout."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name not in self._origin.unbuilt:
            return
        callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
        caller = next((file for file in callers if file != __file__ and file[0] != "<"), "")
        file = getattr(PathFinder.find_spec(name), "origin", None) or ""
        is_library = _is_under(self._origin.homes.values())(caller)
        if is_library and not _is_under(self._origin.installed)(file):
            raise Mistake(
                f"the library imports {name}, a package of its repository that the build does not "
                "take. Add it to [source.copy] in library.toml.",
                caller,
            )


def _is_under(paths: Iterable[Path]) -> Callable[[str], bool]:
    prefixes = tuple(f"{path}/" for path in paths)
    return lambda file: f"{file}/".startswith(prefixes)


def _file_of(module: object) -> str:
    """Read the namespace directly, because asking a lazy module for a name would import it."""
    try:
        file = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return ""
    return os.path.normpath(file) if isinstance(file, str) else ""
