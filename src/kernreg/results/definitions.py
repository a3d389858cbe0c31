"""`benchmarks.json`, asv's list of benchmarks, which says what the stored numbers mean."""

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
        self.path, self._workloads = folder / FILE_NAME, catalog.workloads
        # Workloads whose shapes depend on the version gain the shapes that earlier runs found.
        cases = (replace(c, params=shape) for c, old in self._current() for shape in old.shapes)
        self.catalog = catalog.including(cases)

    def claim(self, record: Record) -> Record:
        """Give a record's results the names and units that their workloads have now."""
        return record.in_units(*self._units).claimed_by(self.catalog.workloads)

    @cached_property
    def _units(self) -> tuple[dict[str, str], dict[str, str]]:
        """Each benchmark's unit in the stored list, and its unit now, also under former names."""
        listed = {name: definition.unit for name, definition in self.stored().items()}
        present = {
            spec.case(metric.name, ()).benchmark.replace(spec.name, name, 1): metric.unit
            for spec in self._workloads.values()
            for metric in spec.metrics
            for name in (spec.name, *spec.former_names)
        }
        return listed, listed | present

    def stored(self) -> dict[str, Definition]:
        """Return the definitions that the last run wrote."""
        return read_definitions(self.path)

    def present(self) -> dict[str, Definition]:
        """Return the workloads' present definitions, or the stored ones where parameters clash."""
        if not self._workloads:
            return self.stored()
        clashing = {case.benchmark: stored for case, stored in self._clashing().items()}
        return parse_definitions(self.document()) | clashing

    def document(self) -> dict[str, Any]:
        """Return what the file should hold. A module that fails to import keeps its entries."""
        hidden = [name for name in self.stored() if self.catalog.hides(name)]
        stored = read_stored(self.path) if hidden else {}
        kept = {name: stored[name] for name in hidden}
        return kept | definitions_of(self.catalog.workloads) | {"version": 2}

    def check(self) -> None:
        """Refuse a workload whose `param_names` have changed while its `version` has not."""
        for case in self._clashing():
            raise KernregError(
                f"{case.workload} has other param_names than its stored results. "
                "Raise its `version`."
            )

    def _clashing(self) -> dict[Case, Definition]:
        names = {spec.name: spec.param_names for spec in self._workloads.values()}
        return {c: old for c, old in self._current() if old.param_names != names[c.workload]}

    def _current(self) -> Iterator[tuple[Case, Definition]]:
        """Yield the stored definitions of the workloads' present versions, by present name."""
        for name, stored in self.stored().items():
            case = present_name(Case(name, (), stored.standalone), self._workloads)
            if (spec := self._workloads.get(case.workload)) and spec.version == stored.version:
                yield case, stored


def definitions_of(workloads: Workloads) -> dict[str, dict[str, Any]]:
    """Return the workloads as entries of asv's list. asv ignores the keys that kernreg adds."""
    definitions = {}
    for spec in workloads.values():
        for metric in (metric for metric in spec.metrics if spec.shapes_of(metric.name)):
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
    """Return the list without secrets or folders, which the benchmarks' source code may hold."""

    def benchmark(fields: Mapping[str, Any]) -> Any:
        shapes = {key: list(map(list, _rows(fields[key]))) for key in _SHAPES if key in fields}
        return scrub_tree(fields, keep=("name", "version", "former_names")) | shapes

    return {key: value if key == "version" else benchmark(value) for key, value in document.items()}


def parse_definitions(document: Mapping[str, Any]) -> dict[str, Definition]:
    return {
        name: Definition(
            tuple(map(str, entry.get("param_names", ()))),
            str(entry.get("unit", "")),
            None if entry.get("version") is None else str(entry["version"]),
            _rows(entry.get("params", ())),
            _rows(entry.get("cases", ())) or None,
            entry.get("higher_is_better"),
            bool(entry.get("standalone")),
        )
        for name, entry in document.items()
        if name != "version"
    }


def read_definitions(path: Path) -> dict[str, Definition]:
    try:
        return parse_definitions(read_stored(path)) if path.exists() else {}
    except MISSHAPEN:
        raise Unreadable(f"{path} is damaged. {REMEDY}") from None


def _rows(lists: Iterable[Any]) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(scrub_name(str(value)) for value in values) for values in lists)
