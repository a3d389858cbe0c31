"""asv's list of benchmarks, `benchmarks.json`, which says what stored numbers mean."""

import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from kernreg.errors import Unreadable
from kernreg.model.catalog import Catalog
from kernreg.model.measurement import Case
from kernreg.model.specs import Definition, Workloads, axes_of, present_name
from kernreg.system.documents import MISSHAPEN, REMEDY, read_stored


def definitions_of(workloads: Workloads) -> dict[str, dict[str, Any]]:
    """As asv writes them. It passes over the keys that are kernreg's own."""
    definitions = {}
    for spec in (spec for spec in workloads.values() if spec.shapes):
        for metric in spec.metrics:
            name, shapes = f"{spec.name}.{metric.name}", spec.shapes_of(metric.name)
            axes = axes_of(shapes)
            holes = len(shapes) < math.prod(map(len, axes))
            definitions[name] = {
                "name": name,
                "code": metric.source,
                "param_names": list(spec.param_names),
                "params": axes,
                "timeout": spec.timeout,
                "type": metric.name.partition("_")[0],
                "unit": metric.unit,
                "version": spec.version,
                **({"former_names": list(spec.former_names)} if spec.former_names else {}),
                **({"cases": list(map(list, shapes))} if holes else {}),
            }
    return definitions


def parse_definitions(document: Mapping[str, Any]) -> dict[str, Definition]:
    return {
        name: Definition(
            tuple(map(str, each.get("param_names", ()))),
            str(each.get("unit", "")),
            None if each.get("version") is None else str(each["version"]),
            _rows(each.get("params", ())),
            _rows(each.get("cases", ())) or None,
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


def stored_cases(path: Path, workloads: Workloads) -> Iterator[Case]:
    """Those of the workloads as they are now, each under its present name."""
    for name, definition in read_definitions(path).items():
        case = present_name(Case(name), workloads)
        if case.workload in workloads and workloads[case.workload].version == definition.version:
            yield from (Case(case.benchmark, shape) for shape in definition.shapes)


def document_for(path: Path, catalog: Catalog) -> dict[str, Any]:
    """What the file should hold. A module that does not import keeps the benchmarks that it had."""
    hidden = (name for name in read_definitions(path) if catalog.hides(Case(name).workload))
    stored = read_stored(path) if path.exists() else {}
    return {name: stored[name] for name in hidden} | definitions_of(catalog.workloads)


def clashing(path: Path, workloads: Workloads) -> dict[str, Definition]:
    """The stored definitions of a present version, whose parameters had other names."""
    found = {}
    for name, then in read_definitions(path).items():
        case = present_name(Case(name), workloads)
        spec = workloads.get(case.workload)
        if spec and then.version == spec.version and then.param_names != spec.param_names:
            found[case.benchmark] = then
    return found


def _rows(lists: Iterable[Any]) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(map(str, values)) for values in lists)
