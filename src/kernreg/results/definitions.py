"""asv's list of benchmarks, `benchmarks.json`, which says what stored numbers mean."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from kernreg.errors import KernregError, Unreadable
from kernreg.model.catalog import Catalog
from kernreg.model.measurement import Case
from kernreg.model.record import Record
from kernreg.model.specs import Definition, Workloads, axes_of, present_name
from kernreg.privacy import scrub_name, scrub_tree
from kernreg.system.documents import MISSHAPEN, REMEDY, read_stored

FILE_NAME = "benchmarks.json"
_SHAPES = ("params", "cases")


class BenchmarkList:
    def __init__(self, folder: Path, catalog: Catalog) -> None:
        """Where the workloads are known, those that go by version gain the stored shapes."""
        self.path, self._workloads = folder / FILE_NAME, catalog.workloads
        cases = (replace(c, params=shape) for c, each in self._current() for shape in each.shapes)
        self.catalog = catalog.including(cases)

    def claim(self, record: Record) -> Record:
        """Give its results the names and the units that their workloads have now."""
        return record.in_units(*self._units).claimed_by(self.catalog.workloads)

    @cached_property
    def _units(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return each benchmark's unit in the stored list, and now. Former names count too."""
        listed = {name: each.unit for name, each in self.stored().items()}
        present = {
            spec.case(metric.name, ()).benchmark.replace(spec.name, name, 1): metric.unit
            for spec in self._workloads.values()
            for metric in spec.metrics
            for name in (spec.name, *spec.former_names)
        }
        return listed, listed | present

    def stored(self) -> dict[str, Definition]:
        """As the last run wrote them."""
        return read_definitions(self.path)

    def present(self) -> dict[str, Definition]:
        """As the workloads are now, but that a stored value keeps the parameter that it had."""
        if not self._workloads:
            return self.stored()
        clashing = {case.benchmark: each for case, each in self._clashing().items()}
        return parse_definitions(self.document()) | clashing

    def document(self) -> dict[str, Any]:
        """What the file should hold. A module that does not import keeps its benchmarks."""
        hidden = [name for name in self.stored() if self.catalog.hides(name)]
        stored = read_stored(self.path) if hidden else {}
        return (
            {name: stored[name] for name in hidden}
            | definitions_of(self.catalog.workloads)
            | {"version": 2}
        )

    def check(self) -> None:
        """Refuse a workload whose parameters no longer mean what the stored ones do."""
        for case in self._clashing():
            raise KernregError(
                f"{case.workload} has other param_names than its stored results. "
                "Raise its `version`."
            )

    def _clashing(self) -> dict[Case, Definition]:
        names = {spec.name: spec.param_names for spec in self._workloads.values()}
        return {c: each for c, each in self._current() if each.param_names != names[c.workload]}

    def _current(self) -> Iterator[tuple[Case, Definition]]:
        """The stored ones of each workload's present version, under their present names."""
        for name, stored in self.stored().items():
            case = present_name(Case(name, (), stored.standalone), self._workloads)
            if (spec := self._workloads.get(case.workload)) and spec.version == stored.version:
                yield case, stored


def definitions_of(workloads: Workloads) -> dict[str, dict[str, Any]]:
    """As asv writes them. It passes over the keys that are kernreg's own."""
    definitions = {}
    for spec in workloads.values():
        for metric in (each for each in spec.metrics if spec.shapes_of(each.name)):
            case, shapes = spec.case(metric.name, ()), spec.shapes_of(metric.name)
            name, axes = case.benchmark, axes_of(shapes)
            holes = len(shapes) < math.prod(map(len, axes))
            definitions[name] = {
                "name": name,
                "code": metric.source,
                "param_names": list(spec.param_names),
                "params": axes,
                "timeout": spec.timeout,
                "type": metric.type or metric.name.partition("_")[0],
                "unit": metric.unit,
                "version": spec.version,
                **({"former_names": list(spec.former_names)} if spec.former_names else {}),
                **({"cases": list(map(list, shapes))} if holes else {}),
                **({"standalone": True} if case.standalone else {}),
            }
            if metric.higher_is_better is not None:
                definitions[name]["higher_is_better"] = metric.higher_is_better
    return definitions


def scrubbed(document: Mapping[str, Any]) -> dict[str, Any]:
    """Return the list as it may be written. It holds the source of each benchmark."""

    def benchmark(fields: Mapping[str, Any]) -> Any:
        shapes = {key: list(map(list, _rows(fields[key]))) for key in _SHAPES if key in fields}
        return scrub_tree(fields, keep=("name", "version", "former_names")) | shapes

    return {name: own if name == "version" else benchmark(own) for name, own in document.items()}


def parse_definitions(document: Mapping[str, Any]) -> dict[str, Definition]:
    return {
        name: Definition(
            tuple(map(str, each.get("param_names", ()))),
            str(each.get("unit", "")),
            None if each.get("version") is None else str(each["version"]),
            _rows(each.get("params", ())),
            _rows(each.get("cases", ())) or None,
            each.get("higher_is_better"),
            bool(each.get("standalone")),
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


def _rows(lists: Iterable[Any]) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(scrub_name(str(value)) for value in values) for values in lists)
