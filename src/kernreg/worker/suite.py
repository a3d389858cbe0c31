"""Importing a folder of workloads."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from kernreg.worker.faults import Mistake
from kernreg.worker.messages import Suite
from kernreg.workload import Workload

_ASV_PREFIXES = ("time_", "timeraw_", "track_", "mem_", "peakmem_")


def load_workloads(suite: Suite, modules: Iterable[str]) -> dict[str, type[Workload]]:
    """Of these modules, by asv's name for them. A leading underscore hides a class."""
    workloads = {}
    for place in modules:
        module = load_module(suite, place)
        for name, member in vars(module).items():
            if name.startswith("_") or getattr(member, "__module__", None) != module.__name__:
                continue
            if inspect.isclass(member) and issubclass(member, Workload):
                workloads[f"{place}.{name}".lstrip(".")] = member
            elif any(each.startswith(_ASV_PREFIXES) for each in [name, *dir(member)]):
                raise Mistake(
                    f"{name} is a plain asv benchmark, whose output nothing would check. "
                    "Make it a subclass of kernreg.Workload.",
                    member,
                )
    return workloads


def load_workload(suite: Suite, name: str) -> type[Workload]:
    return load_workloads(suite, [name.rpartition(".")[0]])[name]


def load_module(suite: Suite, name: str) -> ModuleType:
    if suite.common and (suite.common / "__init__.py").exists():
        _import_package(suite.common.name, suite.common)
    _import_package(suite.folder.name, suite.folder)
    if lender := suite.lender_of(name):
        _import_package(f"{suite.folder.name}.{lender.name}", lender.folder)
    return importlib.import_module(f"{suite.folder.name}.{name}".rstrip("."))


def _import_package(name: str, folder: Path) -> None:
    """Its parent stays off sys.path, where a library's folder would hide the library."""
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
