"""The names that a workload imports from kernreg. A script gets only those that it uses."""

import importlib
import sys
from typing import Any

Skip = NotImplementedError
WrongOutput = AssertionError
Budget = Gpu = Model = Sampling = lambda *arguments, **keywords: None


class Cases:
    def __init__(self, rows: Any) -> None:
        self.rows = rows


class Workload:
    device = "cuda"
    params: Any = ()
    in_place = False
    autograd = None

    def load(self) -> Any:
        return None

    def before_call(self, *shape: Any) -> None:
        pass

    def interpret(self, output: Any) -> Any:
        return output


def import_first(*modules: str) -> Any:
    """Import the first of these modules that the installed version has."""
    for module in modules:
        try:
            return importlib.import_module(module)
        except ModuleNotFoundError as error:
            if "." not in str(error.name) or not f"{module}.".startswith(f"{error.name}."):
                raise
    raise Skip(f"this version has no module {' or '.join(modules)}")


def value_named(text: str, params: Any) -> Any:
    """Find a parameter's value among the workload's own, by its repr."""
    rows = getattr(params, "rows", params)
    rows = list(rows() if callable(rows) else rows)
    inner = [value for row in rows if isinstance(row, list | tuple) for value in row]
    known = {repr(value): value for value in (*rows, *inner)}
    if text not in known:
        sys.exit(f"This script cannot make the value {text!r}. Write it into SHAPE, as code.")
    return known[text]
