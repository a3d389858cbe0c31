"""A benchmark script that runs as it is: one `[[script]]` of library.toml."""

import hashlib
import re
from dataclasses import dataclass

from kernreg.model.measurement import EXIT_STATUS, own_metric
from kernreg.model.specs import DEVICE_METRICS, MetricSpec, Style, WorkloadSpec
from kernreg.model.units import names_duration

TIMEOUT = 3600
WALL_TIME = "time_call"
# The one parameter of a script that calls a timer.
CASE = "case"
_TIME_UNIT = re.compile(r"(?i)(?<![a-z/])(?<!per[_ ])([nuµm]?s)\W*$")


@dataclass(frozen=True)
class Script:
    name: str
    path: str
    in_workspace: bool
    """Its path starts at the library's folder. Otherwise each version brings its own script."""
    args: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    lower: tuple[str, ...] = ()
    higher: tuple[str, ...] = ()
    version: str = "1"
    processes: int = 5
    timeout: float | None = None

    @property
    def columns(self) -> dict[str, str]:
        """That it prints, by the name of their metric. Empty if kernreg times its calls."""
        return {metric_for(column): column for column in (*self.lower, *self.higher)}

    @property
    def home(self) -> str:
        """The outermost folder of benchmarks that it lies in, which may hold its data too."""
        found = re.match(r"(?i)(.*?bench[^/]*)/", self.path)
        return found[1] if found else self.path.rpartition("/")[0] or self.path

    def spec(
        self, *, on_gpu: bool, inapplicable: str = "", timeout: float | None = None
    ) -> WorkloadSpec:
        """`timeout` is the default of the library's asv config."""
        command = f"# python {' '.join((self.path, *self.args))}"
        metrics = [
            self._metric(name, column, command) for name, column in self.columns.items()
        ] or [MetricSpec(WALL_TIME, "seconds", command), *DEVICE_METRICS * on_gpu]
        # Other arguments measure something else, and other keys give other names.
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
    """Values are stored as they are printed. A unit of time tells how noisy they may be."""
    found = _TIME_UNIT.search(column)
    return {"s": "seconds", "us": "µs"}.get(found[1].lower(), found[1].lower()) if found else "unit"
