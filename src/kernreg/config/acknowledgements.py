"""Reading `acknowledged.toml`."""

import math
import re
from functools import partial
from pathlib import Path
from typing import Any

from kernreg.config.schema import Table, read_toml
from kernreg.patterns import Pattern
from kernreg.verdict.acknowledgements import Acknowledgement
from kernreg.verdict.changes import Verdict

FORMAT = 1


def read_acknowledgements(path: Path) -> list[Acknowledgement]:
    return read_toml(path, FORMAT, partial(_findings, path)) if path.exists() else []


def _findings(path: Path, table: dict[str, Any]) -> list[Acknowledgement]:
    entries = table.get("finding", [])
    if table.keys() - {"format", "finding"} or not isinstance(entries, list):
        raise ValueError("after `format`, it takes only [[finding]] tables.")
    numbered = enumerate(entries, 1)
    return [_parse(entry, f"`bench` of finding {number} in {path}") for number, entry in numbered]


def _parse(entry: Any, source: str) -> Acknowledgement:
    if not isinstance(entry, dict):
        raise ValueError("each finding must be a [[finding]] table.")
    with Table(entry) as table:
        keys = ("after", "before", "bench", "note", "machine", "verdict")
        values = {key: table.get(key, object, "") for key in keys}
        up_to = table.get("up_to", object, None)
    if unquoted := [key for key, value in values.items() if not isinstance(value, str)]:
        raise ValueError(f"put the value of `{unquoted[0]}` in quotes.")
    after, before, bench, note, machine, name = (str(value).strip() for value in values.values())
    verdicts = {verdict.value: verdict for verdict in Verdict if verdict.bad}
    if name and name.lower() not in verdicts:
        raise ValueError(f"`verdict` must be one of {', '.join(verdicts)}.")
    try:
        pattern = Pattern(bench, source, re.IGNORECASE)
    except ValueError as error:
        raise ValueError(f"`bench` {error}.") from None
    if not ((after or before) and bench and note):
        raise ValueError("this finding needs `after`, `bench` and `note`.")
    limit = up_to if isinstance(up_to, int | float) and 1 < up_to < math.inf else None
    if (before or up_to is not None) and (after or not (before and limit)):
        raise ValueError("give `after` alone, or `before` with an `up_to` above 1, such as 1.5.")
    verdict = verdicts.get(name.lower())
    return Acknowledgement(after or before, pattern, note, machine, verdict, limit)
