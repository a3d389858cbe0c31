"""Importing a folder of workloads, and finding the workload classes and their methods."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import ModuleType

from kernreg.worker.messages import Suite
from kernreg.workload import Workload


def load_module(suite: Suite, name: str) -> ModuleType:
    if suite.common and (suite.common / "__init__.py").exists():
        _import_package(suite.common.name, suite.common)
    _import_package(suite.folder.name, suite.folder)
    if lender := suite.lender_of(name):
        _import_package(f"{suite.folder.name}.{lender.name}", lender.folder)
    return importlib.import_module(f"{suite.folder.name}.{name}".rstrip("."))


def _import_package(name: str, folder: Path) -> None:
    """Import by path: on sys.path, a library's folder of workloads would hide the library."""
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
        assert spec
        assert spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise


def load_workloads(suite: Suite, modules: Iterable[str]) -> dict[str, type[Workload]]:
    """Return the workloads of these modules, by asv's names for them."""
    workloads: dict[str, type[Workload]] = {}
    for module in modules:
        for class_name, workload in workloads_in(load_module(suite, module)).items():
            name = f"{module}.{class_name}".lstrip(".")
            if len(methods := time_methods(workload)) > 1:
                workloads |= {f"{name}.{method}": _timing(workload, method) for method in methods}
            else:
                workloads[name] = workload
    return workloads


def load_workload(suite: Suite, name: str) -> type[Workload]:
    module, _, last = name.rpartition(".")
    if last.startswith("time_") and module not in suite.modules:
        module = module.rpartition(".")[0]
    return load_workloads(suite, [module])[name]


def workloads_in(module: ModuleType) -> dict[str, type[Workload]]:
    """Return the public workload classes that the module defines itself."""
    return {
        name: member
        for name, member in vars(module).items()
        if not name.startswith("_") and getattr(member, "__module__", None) == module.__name__
        if inspect.isclass(member) and issubclass(member, Workload)
    }


@cache
def _timing(workload: type[Workload], method: str) -> type[Workload]:
    """Return a subclass that stands for just one of a class's several `time_` methods."""
    others = set(time_methods(workload)) - {method}
    members = {
        "_time_method": method,
        "__module__": workload.__module__,
        "__doc__": getattr(workload, method).__doc__ or workload.__doc__,
        "budgets": [b for b in workload.budgets if getattr(b, "metric", "") not in others],
    }
    return type(workload.__name__, (workload,), members)


def time_methods(workload: type[Workload]) -> list[str]:
    return [name for name in dir(workload) if name.startswith("time_")]


def wall_metric(workload: type[Workload]) -> str:
    """Return the name of the `time_` method that makes this workload's call."""
    return vars(workload).get("_time_method") or time_methods(workload)[0]


def has_reference(workload: type[Workload]) -> bool:
    return workload.reference not in (Workload.reference, None)


def overrides(workload: type[Workload] | Workload, attribute: str) -> bool:
    """Return whether the workload sets the attribute itself, even if only to the default value."""
    owners = workload.__mro__ if isinstance(workload, type) else (workload, *type(workload).__mro__)
    return any(attribute in vars(owner) for owner in owners if owner is not Workload)
