"""asv's list of benchmarks, `benchmarks.json`, which says what stored numbers mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kernreg.documents import MISSHAPEN, REMEDY, read_stored
from kernreg.errors import Unreadable
from kernreg.measure.catalog import axes_of
from kernreg.records import Case
from kernreg.worker.messages import WorkloadSpec

Workloads = Mapping[str, WorkloadSpec]


@dataclass(frozen=True)
class Definition:
    param_names: tuple[str, ...]
    unit: str
    version: str | None
    params: tuple[tuple[str, ...], ...] = ()
    """The values that each parameter has now."""

    def covers(self, params: Sequence[str], version: str | None) -> bool:
        """Whether a result is of the benchmark as it is now. Old results of asv have no version."""
        same = None in (version, self.version) or version == self.version
        return same and len(params) == len(self.param_names)

    def still_has(self, params: Sequence[str]) -> bool:
        return all(each in values for values, each in zip(self._values, params, strict=False))

    @cached_property
    def _values(self) -> list[set[str]]:
        return list(map(set, self.params))


def present_name(case: Case, workloads: Workloads) -> Case:
    """Under the workload that lists the case's among its former names."""
    for spec in workloads.values():
        if spec.former_names and case.workload in spec.former_names:
            metric = spec.metrics[0].name if case.is_wall_time else case.metric
            return Case(f"{spec.name}.{metric}", case.params)
    return case


def definitions_of(workloads: Workloads) -> dict[str, dict[str, Any]]:
    """As asv writes them."""
    return {
        f"{spec.name}.{metric.name}": {
            "name": f"{spec.name}.{metric.name}",
            "code": metric.source,
            "param_names": list(spec.param_names),
            "params": [list(values) for values in axes_of(spec, metric.name)],
            "timeout": spec.timeout,
            "type": metric.name.partition("_")[0],
            "unit": metric.unit,
            "version": spec.version,
            **({"former_names": list(spec.former_names)} if spec.former_names else {}),
        }
        for spec in workloads.values()
        for metric in spec.metrics
    }


def parse_definitions(document: Mapping[str, Any]) -> dict[str, Definition]:
    return {
        name: Definition(
            tuple(map(str, each.get("param_names", ()))),
            str(each.get("unit", "")),
            None if each.get("version") is None else str(each["version"]),
            tuple(tuple(map(str, values)) for values in each.get("params", ())),
        )
        for name, each in document.items()
        if name != "version"
    }


def read_definitions(path: Path) -> dict[str, Definition]:
    """Empty if there is no such file."""
    try:
        return parse_definitions(read_stored(path)) if path.exists() else {}
    except MISSHAPEN:
        raise Unreadable(f"{path} is damaged. {REMEDY}") from None
