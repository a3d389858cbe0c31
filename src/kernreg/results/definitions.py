"""asv's list of benchmarks, `benchmarks.json`, which says what stored numbers mean."""

import json
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernreg.errors import KernregError
from kernreg.files import read_text
from kernreg.measure.catalog import Catalog, axes_of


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
        return all(map(operator.contains, self.params, params))


def definitions_of(catalog: Catalog) -> dict[str, dict[str, Any]]:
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
        }
        for spec in catalog.workloads.values()
        for metric in spec.metrics
    }


def parse_definitions(document: Mapping[str, Any]) -> dict[str, Definition]:
    return {
        name: Definition(
            tuple(map(str, each.get("param_names", ()))),
            str(each.get("unit", "")),
            each.get("version"),
            tuple(tuple(map(str, values)) for values in each.get("params", ())),
        )
        for name, each in document.items()
        if name != "version"
    }


def read_definitions(path: Path) -> dict[str, Definition]:
    """Empty if there is no such file."""
    try:
        return parse_definitions(json.loads(read_text(path))) if path.exists() else {}
    except (ValueError, TypeError, AttributeError):
        raise KernregError(f"{path} is damaged. Restore it, or delete it and run again.") from None
