"""Tables of the machine code that releases have for a GPU on which they were never timed."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kernreg.model.kernels import family_of
from kernreg.model.measurement import LaunchConfig
from kernreg.report.table import Cell, Row, Table
from kernreg.results.compiled import StoredCode

_FIGURES = {
    "instructions": "instructions",
    "registers": "registers",
    "local memory (bytes)": "local",
    "shared memory (bytes)": "shared",
}


def code_tables(
    library: str, stored: Iterable[StoredCode], releases: Iterable[str]
) -> dict[str, list[Table]]:
    """Return a table for each workload and GPU. The `releases` are in order."""
    ranks = {release: rank for rank, release in enumerate(releases)}
    groups, tables = defaultdict(list), defaultdict(list)
    for code in sorted((c for c in stored if c.release in ranks), key=lambda c: ranks[c.release]):
        groups[code.workload, code.gpu].append(code)
    for (workload, gpu), own in groups.items():
        compilers = " and ".join(sorted({name for code in own for name in code.compilers}))
        remark = (
            f"{workload} of {library}, compiled by {compilers} with no such GPU at hand. A row "
            "covers the releases with equal code. Other code may be slower or faster."
        )
        title = f"Machine code for {gpu}: compiled, and never timed"
        tables[workload].append(Table(title, list(_rows(own)), remark, keys=("shape", "kernel")))
    return tables


def _rows(history: Sequence[StoredCode]) -> Iterator[Row]:
    """Yield a row for each kernel of each shape, and each stretch of releases with equal code."""
    tracks: dict[tuple[str, str], dict[str, list[LaunchConfig | None]]] = defaultdict(dict)
    for code in history:
        for kernel in code.kernels:
            track = tracks[f"({', '.join(code.params)})", family_of(kernel.name)]
            track.setdefault(code.release, []).append(kernel.config)
    for (shape, name), track in tracks.items():
        for configs, releases in itertools.groupby(track, track.__getitem__):
            first, *later = releases
            span = f"{first} to {later[-1]}" if later else first
            for config in filter(None, configs):
                row = {"shape": shape, "kernel": name, "releases": span, "code": config.code}
                figures = {title: _count(getattr(config, key)) for title, key in _FIGURES.items()}
                yield {title: Cell(text) for title, text in row.items()} | figures


def _count(number: int) -> Cell:
    return Cell(f"{number:,}", {"": number})
