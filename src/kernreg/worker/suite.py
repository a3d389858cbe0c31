"""Importing a folder of workloads."""

import importlib
import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from kernreg.worker.faults import Mistake
from kernreg.worker.messages import Suite
from kernreg.worker.workload import Workload

_ASV_PREFIXES = ("time_", "timeraw_", "track_", "mem_", "peakmem_")


def load_workloads(suite: Suite) -> dict[str, type[Workload]]:
    """The suite's workloads, by asv's name for them. A leading underscore hides a class."""
    workloads = {}
    for module in _modules(suite):
        for name, member in vars(module).items():
            if name.startswith("_") or getattr(member, "__module__", None) != module.__name__:
                continue
            if inspect.isclass(member) and issubclass(member, Workload):
                workloads[".".join([*module.__name__.split(".")[1:], name])] = member
            elif any(each.startswith(_ASV_PREFIXES) for each in [name, *dir(member)]):
                raise Mistake(
                    f"{name} is a plain asv benchmark, whose output nothing would check. "
                    "Make it a subclass of kernreg.Workload.",
                    member,
                )
    return workloads


def _modules(suite: Suite) -> Iterator[ModuleType]:
    if suite.common and (suite.common / "__init__.py").exists():
        _package(suite.common)
    yield _package(suite.folder)
    for found in pkgutil.walk_packages([str(suite.folder)], f"{suite.folder.name}."):
        yield importlib.import_module(found.name)


def _package(folder: Path) -> ModuleType:
    """Its parent stays off sys.path, where a library's folder would hide the library."""
    if folder.name not in sys.modules:
        spec = importlib.util.spec_from_file_location(folder.name, folder / "__init__.py")
        assert spec is not None
        assert spec.loader is not None
        sys.modules[folder.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[folder.name])
    return sys.modules[folder.name]
