"""A workload and one of its shapes, as a script that needs no kernreg.

Its module is pasted into `template/reproduce.py`. The modules that it imports from beside it go in
as text, which the script writes out as it starts.
"""

import ast
import importlib.util
import re
import symtable
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from kernreg.config.library import Library
from kernreg.errors import KernregError
from kernreg.privacy import is_secret, scrub
from kernreg.text import printable
from kernreg.verdict.findings import Finding

_TEMPLATE = Path(__file__).with_name("template") / "reproduce.py"
_GAP = re.compile(r"(?s)# -- workload --\n.*# -- end --\n")
# A comment, or a string with the name that it is assigned to.
_TEXT = re.compile(
    r"""#[^\n]*|(?:\b\w+ ?= ?)?"""
    r"""(?:("{3}|'{3}).*?\1|(["'])(?:\\.|(?!\2)[^\\\n])*\2(?:: ["'][^"'\n]*["'])?)""",
    re.DOTALL,
)
_AUTOGRAD = re.compile(r"\bautograd\b|\.backward\(")


def reproducer(library: Library, finding: Finding, caches: Mapping[str, str]) -> str:
    """`caches` are the variables that put compiled code in a folder `{jit}`."""
    lead, template = finding.lead, _TEMPLATE.read_text("utf-8")
    modules = _modules(library)
    place, _, name = f"{library.suite.name}.{_importable(lead.case.workload)}".rpartition(".")
    if place not in modules:
        raise KernregError(f"{library.suite} no longer has {lead.case.workload}. Put it back.")
    own = _without_other_classes(_standalone(modules[place], place, inline=True), name)
    if _clashes(own, _GAP.sub("", template)):
        own = f"from {place} import {name}\n"

    needed = dict(sorted(_imported_by(own, modules, {}).items()))
    files = {_path(module, modules): _quoted(text) for module, text in needed.items()}
    shape = {n: _value(name, text) for n, text in finding.timeline.params_of(lead.case).items()}
    env = {
        n: repr(scrub(v)) for n, v in library.env.items() if n not in caches and not is_secret(n)
    }
    parts = [
        f"# {printable(scrub(f'{lead.case}: {lead.before} against {lead.after}'))}\n",
        f"os.environ.update({_dict(env)})\n" * bool(env),
        f"unpack({_dict(files)})\n" * bool(files),
        f"\n{own.strip()}\n\n\nWORKLOAD = {name}\nSHAPE = {_dict(shape)}\n",
        f"AUTOGRAD = {any(map(_AUTOGRAD.search, [own, *needed.values()]))}\n",
        f"CACHES = {_dict({variable: repr(scrub(place)) for variable, place in caches.items()})}\n",
    ]
    return _GAP.sub(lambda _: "".join(parts), template)


def _modules(library: Library) -> dict[str, Path]:
    """The workloads and what they share, by the names that they are imported under."""
    packages = {each.name: each for each in (library.suite, library.common)}
    for lender, *_ in library.lenders:
        packages[f"{library.suite.name}.{_importable(lender.folder.name)}"] = lender.suite
    return {
        ".".join([name, *path.relative_to(folder).with_suffix("").parts]).removesuffix(
            ".__init__"
        ): path
        for name, folder in packages.items()
        for path in folder.rglob("*.py")
    }


def _importable(name: str) -> str:
    return name.replace("-", "_")


def _path(module: str, modules: Mapping[str, Path]) -> str:
    is_package = modules[module].stem == "__init__"
    return module.replace(".", "/") + ("/__init__.py" if is_package else ".py")


def _standalone(path: Path, module: str, *, inline: bool = False) -> str:
    """With absolute imports. kernreg's names come from the script, which has them if `inline`."""
    source = _scrubbed(importlib.util.decode_source(path.read_bytes()))
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    lines = source.encode().splitlines(keepends=True)
    for node in sorted(_imports(source), key=lambda each: (-each.lineno, -each.col_offset)):
        before = ast.unparse(node)
        if isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            node.module, node.level = re.sub(r"^kernreg\b.*", "__main__", origin), 0
        for alias in node.names if isinstance(node, ast.Import) else ():
            if alias.name == "kernreg":
                alias.name, alias.asname = "__main__", alias.asname or alias.name
        if (after := ast.unparse(node)) != before:
            first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
            lead, tail = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
            needless = inline and re.fullmatch(r"from __main__ import (\w+(, )?)+", after)
            whole = (
                [] if needless and not (lead or tail.strip()) else [lead + after.encode() + tail]
            )
            lines[first : last + 1] = whole
    return b"".join(lines).decode()


def _scrubbed(source: str) -> str:
    """Scrub its strings and comments. In the code between them, a slash is a division."""
    return _TEXT.sub(lambda text: scrub(text[0]), source)


def _imports(source: str) -> Iterator[ast.Import | ast.ImportFrom]:
    return (n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Import | ast.ImportFrom))


def _imported_by(source: str, modules: Mapping[str, Path], found: dict[str, str]) -> dict[str, str]:
    """Adds each of the `modules` that it imports, however indirectly, with its text."""
    for node in _imports(source):
        origin = [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
        for alias in node.names:
            parts = ".".join([*origin, alias.name]).split(".")
            for module in (".".join(parts[: depth + 1]) for depth in range(len(parts))):
                if module in modules and module not in found:
                    found[module] = _standalone(modules[module], module)
                    _imported_by(found[module], modules, found)
    return found


def _without_other_classes(source: str, wanted: str) -> str:
    tree, lines = ast.parse(source), source.split("\n")
    named = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} | {wanted}
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and node.name not in named and not node.decorator_list:
            rest = "\n".join(lines[node.end_lineno :]).lstrip("\n")
            return _without_other_classes("\n".join([*lines[: node.lineno - 1], rest]), wanted)
    return source


def _clashes(source: str, template: str) -> bool:
    """Whether pasting it in would change what a name means to either."""
    ours, theirs = _bindings(template), _bindings(source)
    must_lead = "from __future__" in source
    return must_lead or any(ours.get(name, how) != how for name, how in theirs.items())


def _bindings(source: str) -> dict[str, str]:
    """Each global name, with the module that it is if it is one."""
    table = symtable.symtable(source, "", "exec")
    bound = {s.get_name(): source for s in table.get_symbols() if s.is_local()}
    plain = (
        a.name
        for node in _imports(source)
        if isinstance(node, ast.Import)
        for a in node.names
        if not a.asname
    )
    return bound | {(top := name.partition(".")[0]): top for name in plain}


def _dict(expressions: Mapping[str, str]) -> str:
    return "{\n" + "".join(f"    {key!r}: {each},\n" for key, each in expressions.items()) + "}"


def _quoted(text: str) -> str:
    readable = "'''" not in text and text.endswith("\n") and not text.endswith("\\\n")
    return f"r'''{text}'''" if readable else repr(text)


def _value(workload: str, text: str) -> str:
    """A stored name is never taken for code."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError):
        return repr(ast.literal_eval(text))
    return f"value_named({text!r}, {workload}.params)"
