"""Telling from their source which modules of workloads `-b` selects, without importing them."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kernreg.model.measurement import Metric
from kernreg.model.scripts import WALL_TIME
from kernreg.patterns import matcher
from kernreg.worker.messages import Suite

_BENCHMARKS = ("time", "track", "mem", "peakmem")


def unnamed_modules(suite: Suite, patterns: Sequence[str], scripts: Sequence[str]) -> set[str]:
    """Return the modules that no pattern names, provided that each pattern names something else.

    A pattern that names nothing may be for a shape, which any module could have. A pattern also
    names each module that has a matching string, since that may be the value of a parameter.
    """
    if not patterns:
        return set()
    nodes = {module: _nodes(suite, module) for module in suite.modules[1:]}
    defined = {
        module: [node.name for node in tree if isinstance(node, ast.ClassDef | ast.FunctionDef)]
        for module, tree in nodes.items()
    }
    # A class may inherit any of these methods.
    functions = (name for found in defined.values() for name in found if name[0].islower())
    methods = {name for name in (*Metric, WALL_TIME, *functions) if name.startswith(_BENCHMARKS)}
    names = {
        module: [module, *(f"{module}.{name}" for name in found)]
        + [f"{module}.{name}.{method}" for name in found if name[0].isupper() for method in methods]
        for module, found in defined.items()
    }
    named: set[str] = set()
    for pattern in patterns:
        # The part of a pattern after a parenthesis selects a shape.
        matches = matcher([pattern.partition(r"\(")[0] or pattern])
        matching = {module for module in names if any(map(matches, names[module]))}
        if not (matching or any(map(matches, scripts))):
            return set()
        named |= matching | {
            module for module in nodes if any(map(matches, _values(nodes[module])))
        }
    return {module for module in names if not any(f"{n}.".startswith(f"{module}.") for n in named)}


def _values(nodes: Sequence[ast.AST]) -> list[str]:
    """Return the strings that are not docstrings, as they would stand in the name of a case."""
    statements = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in statements)
    return [repr(value) for value in constants if isinstance(value, str)]


def _nodes(suite: Suite, module: str) -> list[ast.AST]:
    folder, parts = suite.folder, module.split(".")
    if lender := suite.lender_of(module):
        folder, parts = lender.folder, parts[1:]
    path = Path(folder, *parts)
    with suppress(OSError, SyntaxError, ValueError):
        source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
        return list(ast.walk(ast.parse(source)))
    return []
