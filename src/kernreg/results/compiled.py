"""results/LIBRARY/compiled.jsonl: the machine code of releases that were compiled, not timed.

Each line is a JSON object. The file does not end in `.json`, since asv would take it for a result.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kernreg import limits
from kernreg.errors import KernregError
from kernreg.model.code import Compiled
from kernreg.model.measurement import Kernel, Params
from kernreg.privacy import scrub_tree
from kernreg.results.notes import kernel_from, kernel_json
from kernreg.system.documents import MISSHAPEN, parse_stored
from kernreg.system.files import locked, read_text, require_format, write_text

FORMAT, _FILE = 1, "compiled.jsonl"


class StoredCode(NamedTuple):
    gpu: str
    workload: str
    params: Params
    release: str
    compilers: Sequence[str]
    kernels: Sequence[Kernel]


def read(folder: Path) -> list[StoredCode]:
    path, found = folder / _FILE, []
    lines = read_text(path, limits.STORED_FILE).splitlines() if path.exists() else []
    for number, line in enumerate(lines, 1):
        place = f"{path}, line {number}"
        if not line.strip():
            continue
        row = parse_stored(line, place)
        try:
            require_format(row["format"], FORMAT, place)
            gpu, workload, release = (str(row[key]) for key in ("gpu", "workload", "release"))
            params, compilers = (tuple(map(str, row[key])) for key in ("params", "compilers"))
            kernels = list(map(kernel_from, row["kernels"]))
        except MISSHAPEN:
            raise KernregError(f"{place} is damaged. Restore it, or delete that line.") from None
        found.append(StoredCode(gpu, workload, params, release, compilers, kernels))
    return found


def add(folder: Path, gpu: str, release: str, compiled: Compiled) -> None:
    """Store a release's kernels. Each shape that launches any replaces its earlier line."""
    fresh = (
        StoredCode(gpu, *key, release, sorted(compiled.compilers), launches.kernels)
        for key, launches in compiled.launches.items()
        if launches.kernels
    )
    with locked(folder):
        kept = {code[:4]: code for code in (*read(folder), *fresh)}.values()
        rows = (
            {**code._asdict(), "kernels": list(map(kernel_json, code.kernels))} for code in kept
        )
        lines = [json.dumps(scrub_tree({"format": FORMAT, **row})) + "\n" for row in rows]
        if lines:
            write_text(folder / _FILE, "".join(lines), durable=True)
