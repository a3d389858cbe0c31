"""Finding the benchmarks that a repository already has, and offering them in its library.toml."""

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

_CALLS_A_TIMER = re.compile(rb"\b(do_bench\w*|bench_gpu_time\w*|perf_report)\(")
_HAS_A_MAIN = re.compile(rb"(?m)^if __name__\b")
_RUNS = re.compile(rb"(?m)^(for |with |[\w.]+\(|[\w, ]+= *[\w.]*(do_bench|bench_gpu_time))")
_IMPORTS = re.compile(rb"(?m)^\s*(?:from|import) +(?:[\w.]*\.)?(\w+)")
_SCRIPTS = """
# These look like benchmarks. Uncomment a script to track it: each commit then runs its own copy,
# unchanged. To track the numbers that a script prints, add `keys`, `lower` and `higher`.
"""


@dataclass(frozen=True)
class Existing:
    """A repository's plain asv suites and benchmark scripts, as paths from its top folder."""

    suites: Sequence[Path]
    scripts: Sequence[str]

    @classmethod
    def among(cls, project: Path, paths: Sequence[str]) -> "Existing":
        suites, sources = [], {}
        for path in sorted(filter(str.isprintable, paths)):
            file = project / path
            with suppress(OSError, KernregError, *MISSHAPEN):
                if file.name in ("asv.conf.json", "asv.conf.jsonc"):
                    suites += [Path(os.path.relpath(suite, project)) for suite in _suite_of(file)]
                elif _may_be_a_script(path, file):
                    source = file.read_bytes()
                    if "bench" in file.name.lower() or _CALLS_A_TIMER.search(source):
                        sources[path] = source
        # A module that the benchmarks import is their helper, even if it can also be run.
        imported = {
            name.decode() for source in sources.values() for name in _IMPORTS.findall(source)
        }

        def is_benchmark(path: str, source: bytes) -> bool:
            is_helper, name = Path(path).stem in imported, Path(path).name.lower()
            if _HAS_A_MAIN.search(source):
                return "bench" in name or not is_helper
            return bool(_RUNS.search(source)) and not is_helper

        return cls(suites, [path for path, source in sources.items() if is_benchmark(path, source)])

    def settings(self, folder: Path) -> str:
        """Return the commented lines for the top of the library.toml in this folder."""
        paths = (os.path.relpath(suite, folder) for suite in self.suites)
        lines = "".join(f"# {WORKLOADS} = {quoted(path)}\n" for path in paths)
        heading = f"\n# An asv suite of this repository, to run in place of {WORKLOADS}/:\n"
        return heading + lines if lines else ""

    def tables(self) -> str:
        """Return the commented `[[script]]` tables for the end of library.toml."""
        repeated = Counter(map(name_for, self.scripts))

        def table(path: str) -> str:
            name = name_for(path.replace("/", "_"))
            named = f"# name = {quoted(name)}\n" if repeated[name_for(path)] > 1 else ""
            return f"# [[script]]\n# path = {quoted(path)}\n{named}"

        return _SCRIPTS + "".join(map(table, self.scripts)) if self.scripts else ""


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
