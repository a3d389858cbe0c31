"""The Python modules of a library's workloads, and what each name in them refers to.

A symbol is the dotted path of one of these modules, or of a global that one of them defines. For a
name from any other package, the symbol is the statement that imports it.
"""

import ast
import importlib.util
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from kernreg.errors import KernregError

Function = ast.FunctionDef | ast.AsyncFunctionDef
Import = ast.Import | ast.ImportFrom
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
# The symbol of each name in a scope. A local variable has none.
Scope = Mapping[str, str | None]


@dataclass(eq=False)
class Module:
    name: str
    package: str
    lines: list[bytes]
    body: list[ast.stmt]
    scope: dict[str, str | None]

    def text(self, statement: ast.stmt, edits: Mapping[ast.AST, str]) -> str:
        """Return a statement with its comments, and with new text in place of some of its nodes."""
        starts = [0, *itertools.accumulate(map(len, self.lines))]

        def span(node: ast.AST) -> tuple[int, int]:
            at = vars(node)
            return (
                starts[at["lineno"] - 1] + at["col_offset"],
                starts[at["end_lineno"] - 1] + at["end_col_offset"],
            )

        source = b"".join(self.lines)
        start, end = span(statement)
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        indent = self.lines[statement.lineno - 1][: statement.col_offset]
        if not indent.strip():
            while first > 1 and self.lines[first - 2].startswith(indent + b"#"):
                first -= 1
            start = starts[first - 1] + len(indent)
        if comment := re.match(rb" *#.*", source[end:]):
            end += comment.end()
        text = source[start:end]
        for (left, right), new in sorted(((span(n), t) for n, t in edits.items()), reverse=True):
            text = text[: left - start] + new.encode() + text[right - start :]
        return text.replace(b"\n" + indent, b"\n").decode()


class Modules:
    def __init__(self, sources: Mapping[str, Callable[[], str]]) -> None:
        """`sources` read each module, by its name. The name of a package ends in `.__init__`."""
        self._sources = sources
        self._names = {name.rsplit(".", depth)[0] for name in sources for depth in range(len(name))}
        self.loaded: dict[str, Module] = {}
        """Every module that has been read, each after those that it imports."""
        self._begun: dict[str, Module] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Module:
        if name not in self._begun:
            package = name.rpartition(".")[0] if name in self._sources else name
            source = (self._sources.get(name) or self._sources.get(f"{name}.__init__", str))()
            tree = ast.parse(source)
            scope: dict[str, str | None] = {n: f"{name}.{n}" for n in bound_names(tree.body)}
            lines = source.encode().splitlines(keepends=True)
            module = self._begun[name] = Module(name, package, lines, tree.body, scope)
            for node in _in_scope(tree.body):
                if isinstance(node, Import) and (node in tree.body or self.is_own(module, node)):
                    scope.update(self.imported(module, node))
            self.loaded[name] = module
        return self._begun[name]

    def is_own(self, module: Module, node: ast.AST) -> bool:
        """Return True for a statement that imports from these modules."""
        return isinstance(node, Import) and _origin(module, node).partition(".")[0] in self

    def imported(self, module: Module, node: Import) -> Iterator[tuple[str, str | None]]:
        """Yield each name that an import binds, with its symbol."""
        for alias in node.names:
            (name,) = bound_names([alias])
            if isinstance(node, ast.Import) and alias.name.partition(".")[0] in self:
                loaded = self[_public(alias.name)]
                yield name, loaded.name if alias.asname else name
            elif isinstance(node, ast.Import):
                yield name, f"import {ast.unparse(alias) if alias.asname else name}"
            elif not self.is_own(module, node):
                yield name, f"from {node.module} import {ast.unparse(alias)}"
            elif name == "*":
                offered = self[_origin(module, node)].scope.items()
                yield from [item for item in offered if item[0] not in module.scope]
            else:
                yield name, self.attribute(_origin(module, node), alias.name)

    def attribute(self, module: str, name: str) -> str:
        """Return the symbol of `module.name`."""
        scope, path = self[module].scope, _public(f"{module}.{name}")
        if path in self:
            return self[path].name
        if not (symbol := scope.get(name)):
            raise KernregError(f"The workload uses {path}, which a script cannot include.")
        return symbol

    def symbol(self, node: ast.AST, scope: Scope) -> str | None:
        """Return the symbol of a name, or of a name that is qualified by its module."""
        if isinstance(node, ast.Attribute) and (owner := self.symbol(node.value, scope)):
            return self.attribute(owner, node.attr) if owner in self else None
        return scope.get(node.id) if isinstance(node, ast.Name) else None

    def walk(self, module: Module, node: ast.AST, scope: Scope) -> Iterator[tuple[ast.AST, Scope]]:
        """Yield each node with its scope. A qualified name is yielded whole, without its parts."""
        yield node, scope
        if self.symbol(node, scope) or isinstance(node, Import):
            return
        children, inner = list(ast.iter_child_nodes(node)), scope
        if isinstance(node, Function | ast.Lambda | Comprehension):
            inner = {**scope, **dict.fromkeys(bound_names(children))}
            for part in _in_scope(children):
                if isinstance(part, ast.Global):
                    inner.update({name: module.scope.get(name) for name in part.names})
                elif isinstance(part, Import) and self.is_own(module, part):
                    inner.update(self.imported(module, part))
        for child in children:
            # The defaults of a function are evaluated outside it.
            yield from self.walk(module, child, scope if type(child) is ast.arguments else inner)


def bound_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Yield the names that these nodes bind in their own scope."""
    for node in _in_scope(nodes):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name):
                yield name
            case ast.alias(name, other):
                yield other or name.partition(".")[0]
            case _ if isinstance(node, Function | ast.ClassDef):
                yield node.name


def _in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        if not isinstance(node, Function | ast.ClassDef | ast.Lambda | Comprehension):
            yield from _in_scope(ast.iter_child_nodes(node))


def _origin(module: Module, node: Import) -> str:
    if isinstance(node, ast.Import):
        return node.names[0].name
    relative = "." * node.level + (node.module or "")
    return _public(importlib.util.resolve_name(relative, module.package))


def _public(path: str) -> str:
    """One module stands in for the whole of kernreg."""
    return re.sub(r"^kernreg\.workload\b", "kernreg", path)
