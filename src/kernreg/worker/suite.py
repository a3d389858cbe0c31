"""Importing a folder of workloads."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import ModuleType

from kernreg.worker.messages import Suite
from kernreg.workload import Workload, time_methods


def load_workloads(suite: Suite, modules: Iterable[str]) -> dict[str, type[Workload]]:
    """Of these modules, by asv's name for them. Each of several `time_` methods is a workload."""
    workloads: dict[str, type[Workload]] = {}
    for place in modules:
        for name, workload in workloads_in(load_module(suite, place)).items():
            name = f"{place}.{name}".lstrip(".")
            if (methods := time_methods(workload))[1:]:
                workloads |= {f"{name}.{each}": _with_one_call(workload, each) for each in methods}
            else:
                workloads[name] = workload
    return workloads


def workloads_in(module: ModuleType) -> dict[str, type[Workload]]:
    """Those that it defines. A leading underscore hides a class."""
    return {
        name: member
        for name, member in vars(module).items()
        if not name.startswith("_") and getattr(member, "__module__", None) == module.__name__
        if inspect.isclass(member) and issubclass(member, Workload)
    }


def load_workload(suite: Suite, name: str) -> type[Workload]:
    place, _, last = name.rpartition(".")
    if last.startswith("time_") and place not in suite.modules:
        place = place.rpartition(".")[0]
    return load_workloads(suite, [place])[name]


@cache
def _with_one_call(workload: type[Workload], method: str) -> type[Workload]:
    others = set(time_methods(workload)) - {method}
    members = {
        "_time_method": method,
        "__module__": workload.__module__,
        "__doc__": getattr(workload, method).__doc__ or workload.__doc__,
        "budgets": [b for b in workload.budgets if getattr(b, "metric", "") not in others],
    }
    return type(workload.__name__, (workload,), members)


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
