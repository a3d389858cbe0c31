"""Each machine's peak bandwidth, as a large copy measured it: `results/peaks.json`."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernreg.errors import KernregError
from kernreg.system.documents import MISSHAPEN, REMEDY, read_stored
from kernreg.system.files import locked, require_format, write_text

FORMAT = 1


def read_peaks(path: Path) -> dict[str, float]:
    """Bytes a second, by the machine's name."""
    if not path.exists():
        return {}
    try:
        document = read_stored(path)
        require_format(document["format"], FORMAT, path)
        return parse_peaks(document["bytes_per_second"])
    except MISSHAPEN:
        raise KernregError(f"{path} is damaged. {REMEDY}") from None


def parse_peaks(table: Any) -> dict[str, float]:
    """Raises TypeError or ValueError if it is no table of bandwidths."""
    peaks = {name: float(value) for name, value in dict(table).items()}
    if not all(0 < value < math.inf for value in peaks.values()):
        raise ValueError("a bandwidth is above zero")
    return peaks


def add_peaks(path: Path, peaks: Mapping[str, float]) -> None:
    """Of two values for one machine, the higher is kept."""
    with locked(path.parent):
        stored = read_peaks(path)
        if higher := {name: value for name, value in peaks.items() if value > stored.get(name, 0)}:
            table = dict(sorted((stored | higher).items()))
            document = {"format": FORMAT, "bytes_per_second": table}
            write_text(path, json.dumps(document, indent=2) + "\n", durable=True)
