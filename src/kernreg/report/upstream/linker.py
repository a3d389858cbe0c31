"""The code that one workload needs, taken from all of its modules and joined into one file.

The workload and its base classes become one class. A definition, method or attribute is kept only
if the code that is kept names it.
"""

import ast
import builtins
import re
import sys
import textwrap
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from kernreg.report.upstream.modules import Function, Import, Module, Modules, Scope, bound_names

_MAIN, _NAMESPACE = "__main__", "from types import SimpleNamespace"
# Any other decorator may register its function somewhere, so that it runs without being named.
_PURE_DECORATOR = re.compile(
    r"[\w.]*(cache|dataclass|contextmanager|jit|autotune|heuristics|no_grad|inference_mode)\b"
)


class Linked(NamedTuple):
    standard_imports: str
    other_imports: str
    code: str


class _Base(NamedTuple):
    """A class of the workload's inheritance chain."""

    module: Module
    node: ast.ClassDef


def link(modules: Modules, workload: str) -> Linked:
    """Return the module `__main__` with all that it needs. `workload` is the class's symbol."""
    linker = _Linker(modules, workload)
    while linker.keep_what_is_named():
        pass
    return linker.linked()


def inheritance(modules: Modules, workload: str) -> list[_Base]:
    """Return a class and its bases in lookup order, or nothing unless all are plain classes."""

    @cache
    def mirror(symbol: str | None) -> type:
        """Make an empty class with the same bases, so that Python works out their order."""
        owner, _, name = (symbol or "").rpartition(".")
        body = modules[owner].body if owner in modules else []
        (node,) = (n for n in body if isinstance(n, ast.ClassDef) and n.name == name)
        if node.decorator_list or node.keywords:
            raise ValueError(name)
        bases = (mirror(modules.symbol(base, modules[owner].scope)) for base in node.bases)
        return type(name, tuple(bases), {"base": _Base(modules[owner], node)})

    try:
        return [vars(cls)["base"] for cls in mirror(workload).__mro__[:-1]]
    except ValueError:
        return []


class _Linker:
    def __init__(self, modules: Modules, workload: str) -> None:
        self._modules, self._chain = modules, inheritance(modules, workload)
        self._main = modules[_MAIN]
        self._kept: dict[tuple[ast.stmt, bool], list[tuple[ast.AST, Scope]]] = {}
        """The nodes of each kept statement. The key also says if it is a member of the workload."""
        self._symbols: dict[str, set[str]] = {workload: set()}
        """Each symbol in use, with the local variables that would hide it under a new name."""
        self._attributes: set[str] = set()
        """The attribute names in the kept code. `*` stands for a name that is computed."""
        self._overridden: dict[ast.AST, tuple[ast.stmt, str]] = {}
        """For each `super().method`, the method that it finds and a new name for that."""

    def keep_what_is_named(self) -> bool:
        """Keep the statements that the code so far has a use for. Return True if any is new."""
        size = len(self._kept), len(self._symbols)
        for module in list(self._modules.loaded.values()):
            for statement in module.body:
                if self._is_needed(module, statement):
                    self._keep(module, statement)
        found: set[str] = set()
        for at, base in enumerate(self._chain):
            names = {member: set(bound_names([member])) - found for member in base.node.body}
            found.update(*names.values())
            # A later statement of the class may use an attribute that a subclass replaces.
            used = {
                node.id
                for member in names
                if (member, True) in self._kept
                for part in getattr(member, "decorator_list", [member])
                for node in ast.walk(part)
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
            }
            for member, own in names.items():
                if any(map(self._is_named, own)) or used.intersection(bound_names([member])):
                    self._keep(base.module, member, at)
        return size != (len(self._kept), len(self._symbols))

    def _is_named(self, attribute: str) -> bool:
        return attribute.startswith("__") or bool(self._attributes & {attribute, "*"})

    def _is_needed(self, module: Module, statement: ast.stmt) -> bool:
        if self._chain and statement is self._chain[0].node:
            return False
        if isinstance(statement, Import) or _is_docstring(statement):
            return False
        if isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test):
            return module is self._main
        names = list(bound_names([statement]))
        decorators = map(ast.unparse, getattr(statement, "decorator_list", ()))
        defines = isinstance(statement, Function | ast.ClassDef | ast.Assign | ast.AnnAssign)
        if not (defines and names and all(map(_PURE_DECORATOR.match, decorators))):
            return True
        return any(module.scope[name] in self._symbols for name in names)

    def _keep(self, module: Module, statement: ast.stmt, at: int | None = None) -> None:
        """Keep a statement of a module, or a member of the class at this place in the chain."""
        if (key := (statement, at is not None)) not in self._kept:
            self._kept[key] = list(self._modules.walk(module, statement, module.scope))
        for node, scope in self._kept[key]:
            if symbol := self._modules.symbol(node, scope):
                local = {name for name, target in scope.items() if not target}
                is_module = symbol in self._modules
                for part in (_NAMESPACE, *self._parts(symbol).values()) if is_module else [symbol]:
                    self._symbols.setdefault(part, set()).update(local)
            match node:
                case ast.Attribute(ast.Call(ast.Name("super")), name) if at is not None:
                    self._keep_overridden(node, name, at)
                case ast.Attribute(owner) if _is_import(self._modules.symbol(owner, scope)):
                    pass  # `torch.int32` names no attribute of the workload's.
                case ast.Attribute(attr=name) | ast.Constant(str(name)) if name.isidentifier():
                    self._attributes.add(name)
                case ast.Call(ast.Name("getattr"), [ast.Name("self" | "cls"), *_]):
                    self._attributes.add("*")

    def _keep_overridden(self, call: ast.AST, name: str, below: int) -> None:
        for at, (module, base) in list(enumerate(self._chain))[below + 1 :]:
            for member in base.body:
                if isinstance(member, Function) and member.name == name:
                    self._overridden[call] = member, f"{name}_of_{base.name.strip('_')}"
                    self._keep(module, member, at)
                    return

    def _parts(self, module: str) -> dict[str, str]:
        """For a module that is passed around as a value, return the globals that are used."""
        scope = self._modules[module].scope
        used = {n: s for n, s in scope.items() if s and n in self._attributes}
        return {name: symbol for name, symbol in used.items() if symbol not in self._modules}

    def linked(self) -> Linked:
        names = self._names()
        imports = {_import(symbol, name) for symbol, name in names.items() if _is_import(symbol)}
        blocks = []
        for module in sorted(self._modules.loaded.values(), key=lambda m: m is self._main):
            imports.update(self._imports_for_effect(module))
            for statement in module.body:
                if self._chain and statement is self._chain[0].node:
                    blocks.append(self._workload(names))
                elif (statement, False) in self._kept:
                    blocks.append(self._text(module, statement, names, member=False))
        ordered = sorted(imports, key=lambda s: ("__future__" not in s, s.startswith("from"), s))
        standard = [s for s in ordered if re.split(r"[ .]", s)[1] in sys.stdlib_module_names]
        others = [statement for statement in ordered if statement not in standard]
        return Linked("\n".join(standard), "\n".join(others), _joined(blocks, "\n\n\n"))

    def _names(self) -> dict[str, str]:
        """Give each symbol a name of its own. It keeps its name unless that is taken or hidden."""
        names: dict[str, str] = {}
        for symbol in sorted(self._symbols, key=lambda s: (not s.startswith("import "), s)):
            *path, name = re.split(r"[ .]", symbol)
            while name in {*names.values(), *self._symbols[symbol], *dir(builtins)}:
                name = f"{path.pop() if path and not _is_import(symbol) else ''}_{name}"
            names[symbol] = name
        return names

    def _imports_for_effect(self, module: Module) -> Iterator[str]:
        """Yield the imports that load a submodule, or whose names the module never uses."""
        used = {n.id for s in module.body for n in ast.walk(s) if isinstance(n, ast.Name)}
        for node in module.body:
            if isinstance(node, Import) and not self._modules.is_own(module, node):
                origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    if "." in alias.name or used.isdisjoint(bound_names([alias])):
                        yield f"{origin}import {ast.unparse(alias)}"

    def _workload(self, names: dict[str, str]) -> str:
        module, node = self._chain[0]
        members = [
            self._text(base.module, member, names, member=True)
            for base in reversed(self._chain)
            for member in base.node.body
            if (member, True) in self._kept
        ]
        doc = [module.text(node.body[0], {}) + "\n\n"] if _is_docstring(node.body[0]) else []
        body = textwrap.indent("".join(doc) + _joined(members, "\n\n"), "    ")
        return f"class {names[f'{module.name}.{node.name}']}:\n{body}"

    def _text(
        self, module: Module, statement: ast.stmt, names: dict[str, str], *, member: bool
    ) -> str:
        """Return a statement as it reads in the joined file."""
        edits: dict[ast.AST, str] = {}
        for node, scope in self._kept[statement, member]:
            symbol = self._modules.symbol(node, scope)
            if symbol and symbol in self._modules:
                parts = (f"{n}={names[s]}" for n, s in self._parts(symbol).items())
                edits[node] = f"{names[_NAMESPACE]}({', '.join(parts)})"
            elif symbol and not (member and node in getattr(statement, "targets", ())):
                edits[node] = names[symbol]
            elif node in self._overridden and isinstance(statement, Function):
                edits[node] = f"{statement.args.args[0].arg}.{self._overridden[node][1]}"
            elif self._modules.is_own(module, node):
                edits[node] = "pass"
        # An import has become `pass`, which stays only if its block would be empty without it.
        text = re.sub(r"(?m)^( *)pass\n+(?=\1\S)", "", module.text(statement, edits))
        if not isinstance(statement, Function | ast.ClassDef):
            return text
        if member:
            name = dict(self._overridden.values()).get(statement, statement.name)
        else:
            name = names.get(f"{module.name}.{statement.name}", statement.name)
        return re.sub(rf"(def|class) {statement.name}\b", rf"\1 {name}", text, count=1)


def _is_import(symbol: str | None) -> bool:
    return " " in (symbol or "")


def _import(statement: str, name: str) -> str:
    is_renamed = re.split(r"[ .]", statement)[-1] != name
    return f"{statement.partition(' as ')[0]} as {name}" if is_renamed else statement


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _joined(blocks: list[str], gap: str) -> str:
    """Join statements, with a gap around each that has a body."""
    spaced = (
        f"{gap}{b}{gap}" if re.search(r"(?m)^\w.*:( +#.*)?$", b) else f"{b}\n" for b in blocks
    )
    return re.sub(rf"{gap}\n+", gap, "".join(spaced)).strip()
