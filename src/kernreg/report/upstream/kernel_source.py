"""Find a kernel's source by its name in two versions of a library, and diff it."""

import ast
import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kernreg.model.kernels import family_of
from kernreg.verdict.attribution import KernelChange

_CUDA = frozenset((".cu", ".cuh", ".h", ".hpp", ".inl", ".cc", ".cpp"))
_MOST_KERNELS = 3


class SourceDiff(NamedTuple):
    kernel: str
    path: str = ""
    """The path is empty if neither version defines the kernel."""
    lines: Sequence[str] = ()
    of_file: bool = False
    """The kernel's own text is unchanged, so this is the difference of its file."""


class _Definition(NamedTuple):
    path: str
    text: str
    file: str


_ABSENT = _Definition("/dev/null", "", "")


def source_diffs(kernels: Iterable[KernelChange], before: Path, after: Path) -> list[SourceDiff]:
    names = list(dict.fromkeys(family_of(kernel.latest.name) for kernel in kernels))[:_MOST_KERNELS]
    then, now = (_definitions(names, folder) for folder in (before, after))
    return [diff for name in names for diff in _diffs(name, then[name], now[name])]


def _diffs(name: str, then: Sequence[_Definition], now: Sequence[_Definition]) -> list[SourceDiff]:
    """If several files define a kernel of this name, return only those in which it changed."""

    def earlier(new: _Definition) -> _Definition:
        paths = difflib.get_close_matches(new.path, [old.path for old in then], n=1, cutoff=0)
        return next((old for old in then if old.path in paths), _ABSENT)

    pairs = [(earlier(new), new) for new in now] or [(old, _ABSENT) for old in then]
    diffs = [_diff(name, *pair) for pair in pairs]
    changed = [diff for diff in diffs if diff.lines]
    return [d for d in changed if not d.of_file] or changed or diffs[:1] or [SourceDiff(name)]


def _diff(name: str, old: _Definition, new: _Definition) -> SourceDiff:
    of_file = old.text == new.text
    before, after = ((side.file if of_file else side.text).splitlines() for side in (old, new))
    lines = difflib.unified_diff(before, after, old.path, new.path, lineterm="")
    return SourceDiff(name, (new if new.text else old).path, list(lines), of_file)


def _definitions(names: Sequence[str], folder: Path) -> Mapping[str, list[_Definition]]:
    found: dict[str, list[_Definition]] = {name: [] for name in names}
    for path in sorted(folder.rglob("*")):
        if (path.suffix == ".py" or path.suffix in _CUDA) and path.is_file():
            file = path.read_text("utf-8-sig", "replace")
            find = _in_python if path.suffix == ".py" else _in_cuda
            for name in filter(file.__contains__, names):
                if text := "\n\n".join(find(name, file)):
                    found[name].append(_Definition(str(path.relative_to(folder)), text, file))
    return found


def _in_python(name: str, file: str) -> Iterator[str]:
    """Triton names a kernel by its function, and CuTe DSL by its class."""
    with suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.walk(ast.parse(file)):
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
                first = min(part.lineno for part in (node, *node.decorator_list))
                yield "\n".join(file.split("\n")[first - 1 : node.end_lineno])


def _in_cuda(name: str, file: str) -> Iterator[str]:
    for head in re.finditer(
        rf"__global__[^;{{}}]{{0,400}}?\b{re.escape(name)}\s*\([^;{{]*{{", file
    ):
        depth = 1
        for brace in re.finditer(r"[{}]", file[head.end() :]):
            if not (depth := depth + (1 if brace[0] == "{" else -1)):
                yield file[head.start() : head.end() + brace.end()]
                break
