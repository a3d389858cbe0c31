"""The benchmarks that a repository already has, as lines for its library.toml."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kernreg import limits
from kernreg.config.asv_config import read_config
from kernreg.config.settings import WORKLOADS
from kernreg.errors import KernregError
from kernreg.model.scripts import name_for
from kernreg.system.documents import MISSHAPEN

_CALLS_A_TIMER = re.compile(rb"\b(do_bench(_cudagraph)?|bench_gpu_time\w*|perf_report)\(")
_RUNS = re.compile(
    rb"(?m)^(if __name__\b|for |with |[\w.]+\(|[\w, ]+= *[\w.]*(do_bench|bench_gpu_time))"
)
_TIMED = "These call a timer that kernreg takes over. Each commit runs its own copy."
_OTHERS = "Where one of these prints its own numbers, add `keys`, `lower` and `higher`."


@dataclass(frozen=True)
class Existing:
    """Paths start at the top of the repository."""

    suites: Sequence[Path]
    """Of plain asv."""
    timed: Sequence[str]
    """Scripts that call a timer of triton's or flashinfer's."""
    others: Sequence[str]
    """Scripts that are named as benchmarks, and may call a timer through a helper."""

    @classmethod
    def among(cls, project: Path, paths: Sequence[str]) -> "Existing":
        suites, timed, others = [], [], []
        for path in sorted(filter(str.isprintable, paths)):
            file = project / path
            with suppress(OSError, KernregError, *MISSHAPEN):
                if file.name in ("asv.conf.json", "asv.conf.jsonc"):
                    suites += [Path(os.path.relpath(each, project)) for each in _suite_of(file)]
                elif _may_be_a_script(path, file) and _RUNS.search(source := file.read_bytes()):
                    if _CALLS_A_TIMER.search(source):
                        timed.append(path)
                    elif "bench" in file.name.lower():
                        others.append(path)
        return cls(suites, timed, others)

    def settings(self, folder: Path) -> str:
        """For the top of the file, which lies in that folder."""
        paths = (os.path.relpath(suite, folder) for suite in self.suites)
        lines = "".join(f"# {WORKLOADS} = {quoted(path)}\n" for path in paths)
        return (
            lines
            and f"\n# An asv suite of this repository, to run in place of {WORKLOADS}/:\n{lines}"
        )

    def tables(self) -> str:
        """For the end of the file."""
        repeated = Counter(map(name_for, (*self.timed, *self.others)))

        def table(path: str) -> str:
            name = name_for(path.replace("/", "_"))
            named = f"# name = {quoted(name)}\n" * (repeated[name_for(path)] > 1)
            return f"# [[script]]\n# path = {quoted(path)}\n{named}"

        parts = ((_TIMED, self.timed), (_OTHERS, self.others))
        return "".join(f"\n# {said}\n{''.join(map(table, own))}" for said, own in parts if own)


def _may_be_a_script(path: str, file: Path) -> bool:
    is_test = file.name.startswith("test_")
    return path.endswith(".py") and not is_test and file.stat().st_size <= limits.EDITED_FILE


def _suite_of(config: Path) -> Iterator[Path]:
    table = read_config(config)
    suite = config.parent / table.get("benchmark_dir", "benchmarks")
    if table.get("environment_type") != "kernreg" and (suite / "__init__.py").is_file():
        yield suite


def quoted(text: Path | str) -> str:
    return json.dumps(str(text), ensure_ascii=False)
