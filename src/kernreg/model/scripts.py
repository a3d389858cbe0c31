"""A benchmark script that runs unchanged, as described by a `[[script]]` in library.toml."""

import hashlib
import re
from dataclasses import dataclass

from kernreg.model.measurement import EXIT_STATUS, own_metric
from kernreg.model.specs import DEVICE_METRICS, MetricSpec, Style, WorkloadSpec
from kernreg.model.units import names_duration

TIMEOUT = 3600
WALL_TIME = "time_call"
# A script that calls a timer has this one parameter, whose values name the timed calls.
CASE = "case"
_TIME_UNIT = re.compile(r"(?i)(?<![a-z/])(?<!per[_ ])([nuµm]?s)\W*$")


@dataclass(frozen=True)
class Script:
    name: str
    path: str
    in_workspace: bool
    """The path is relative to the library's folder. If False, it is in each version's source."""
    args: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    lower: tuple[str, ...] = ()
    higher: tuple[str, ...] = ()
    version: str = "1"
    processes: int = 5
    timeout: float | None = None

    @property
    def columns(self) -> dict[str, str]:
        """The printed columns to track, by metric. Empty if kernreg times the script's calls."""
        return {metric_for(column): column for column in (*self.lower, *self.higher)}

    @property
    def home(self) -> str:
        """The outermost folder of benchmarks around the script, which may hold its data too."""
        found = re.match(r"(?i)(.*?bench[^/]*)/", self.path)
        return found[1] if found else self.path.rpartition("/")[0] or self.path

    def spec(
        self, *, on_gpu: bool, inapplicable: str = "", timeout: float | None = None
    ) -> WorkloadSpec:
        """Describe the script as a workload. `timeout` is the default from the asv config."""
        command = f"# python {' '.join((self.path, *self.args))}"
        metrics = [self._metric(name, column, command) for name, column in self.columns.items()]
        if not metrics:
            wall = MetricSpec(WALL_TIME, "seconds", command)
            metrics = [wall, *DEVICE_METRICS] if on_gpu else [wall]
        # Other arguments or keys make the results incomparable, so they are part of the version.
        settings = hashlib.sha256(repr((self.args, self.keys)).encode()).hexdigest()[:8]
        return WorkloadSpec(
            name=self.name,
            title=self.name,
            summary=f"The script {self.path}, as it is.",
            version=f"{self.version}+{settings}",
            on_gpu=on_gpu,
            processes=self.processes,
            timeout=self.timeout or timeout or TIMEOUT,
            param_names=self.keys if self.columns else (CASE,),
            per_version=not inapplicable,
            metrics=(*metrics, MetricSpec(EXIT_STATUS, "unit", command)),
            inapplicable=inapplicable,
            style=Style.SCRIPT,
            has_reference=False,
            times_a_call=not self.columns,
        )

    def _metric(self, name: str, column: str, command: str) -> MetricSpec:
        higher = column in self.higher
        is_duration = not higher and names_duration(column)
        return MetricSpec(name, _unit(column), command, higher, is_duration=is_duration)


def metric_for(column: str) -> str:
    return own_metric(f"track_{_identifier(column)}")


def name_for(path: str) -> str:
    return _identifier(path.rpartition("/")[2].removesuffix(".py"))


def _identifier(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_")


def _unit(column: str) -> str:
    """Return the unit of time that ends a column's heading. The values are stored as printed."""
    found = _TIME_UNIT.search(column)
    return {"s": "seconds", "us": "µs"}.get(found[1].lower(), found[1].lower()) if found else "unit"
