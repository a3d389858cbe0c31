"""`results/peaks.json`, which holds each machine's peak bandwidth and arithmetic rates."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernreg.errors import KernregError
from kernreg.model.peaks import Peak, Peaks
from kernreg.system.documents import MISSHAPEN, REMEDY, read_stored
from kernreg.system.files import locked, require_format, write_text

FORMAT = 1
BANDWIDTHS = "bytes_per_second"
_KEYS = {Peak.BYTES: BANDWIDTHS, Peak.BFLOAT16: "bfloat16_flops", Peak.FLOAT8: "float8_flops"}


def read_peaks(path: Path) -> dict[str, Peaks]:
    """Return the peaks by the name of their machine."""
    if not path.exists():
        return {}
    try:
        document = read_stored(path)
        require_format(document["format"], FORMAT, path)
        return parse_peaks({**document, BANDWIDTHS: document[BANDWIDTHS]})
    except MISSHAPEN:
        raise KernregError(f"{path} is damaged. {REMEDY}") from None


def parse_peaks(document: Mapping[str, Any]) -> dict[str, Peaks]:
    """Read the tables of a document. Raise TypeError or ValueError unless they hold rates."""
    peaks: dict[str, Peaks] = {}
    for kind, key in _KEYS.items():
        for machine, value in dict(document.get(key, {})).items():
            if not 0 < (rate := float(value)) < math.inf:
                raise ValueError("a peak must be above zero")
            peaks[machine] = {**peaks.get(machine, {}), kind: rate}
    return peaks


def peak_tables(peaks: Mapping[str, Peaks]) -> dict[str, dict[str, float]]:
    """Return the tables that `parse_peaks` reads."""
    tables = {
        key: {machine: rates[kind] for machine, rates in sorted(peaks.items()) if kind in rates}
        for kind, key in _KEYS.items()
    }
    return {key: table for key, table in tables.items() if table or key == BANDWIDTHS}


def add_peaks(path: Path, peaks: Mapping[str, Peaks]) -> None:
    """Merge peaks into the file. Where a machine already has one, the higher is kept."""
    with locked(path.parent):
        stored = read_peaks(path)
        merged = dict(stored)
        for machine, rates in peaks.items():
            old = stored.get(machine, {})
            merged[machine] = {**old, **{k: max(rate, old.get(k, 0)) for k, rate in rates.items()}}
        if merged != stored:
            document = {"format": FORMAT, **peak_tables(merged)}
            write_text(path, json.dumps(document, indent=2) + "\n", durable=True)
