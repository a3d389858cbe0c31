"""Importing a folder of workloads."""

import importlib
import importlib.util
import inspect
import itertools
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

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
                raise TypeError(
                    f"{name} is a plain asv benchmark, whose output nothing would check. "
                    "Make it a subclass of kernreg.Workload."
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


def axes(workload: type[Workload], suite: Suite) -> dict[str, list[Any]]:
    """Each parameter's values. As in asv, a flat list is a single parameter."""
    params = list(workload.params)
    if params and not isinstance(params[0], list | tuple):
        params = [params]
    if len(params) != len(workload.param_names):
        raise TypeError(f"{workload.__name__} needs one entry in param_names for each parameter.")
    return {
        name: list(suite.params.get(name, values))
        for name, values in zip(workload.param_names, params, strict=True)
    }


def shapes(workload: type[Workload], suite: Suite) -> list[tuple[Any, ...]]:
    return list(itertools.product(*axes(workload, suite).values()))
