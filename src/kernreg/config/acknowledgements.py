"""Reading `acknowledged.toml`."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from kernreg.config.schema import read_toml
from kernreg.errors import did_you_mean
from kernreg.patterns import Pattern
from kernreg.verdict.acknowledgements import Acknowledgement
from kernreg.verdict.changes import Verdict

FORMAT = 1
_REQUIRED, _OPTIONAL = ("after", "bench", "note"), ("machine", "verdict")


def read_acknowledgements(path: Path) -> list[Acknowledgement]:
    """Empty if there is no such file."""
    return read_toml(path, FORMAT, partial(_findings, path)) if path.exists() else []


def _findings(path: Path, table: dict[str, Any]) -> list[Acknowledgement]:
    entries = table.get("finding", [])
    if table.keys() - {"format", "finding"} or not isinstance(entries, list):
        raise ValueError("after `format`, it takes only [[finding]] tables.")
    return [_parse(each, f"`bench` of finding {n} in {path}") for n, each in enumerate(entries, 1)]


def _parse(entry: Any, source: str) -> Acknowledgement:
    if not isinstance(entry, dict):
        raise ValueError("each finding must be a [[finding]] table.")
    for key, value in entry.items():
        if key not in _REQUIRED + _OPTIONAL:
            raise ValueError(f"unknown key {key!r}.{did_you_mean(key, _REQUIRED + _OPTIONAL)}")
        if not isinstance(value, str):
            raise ValueError(f"put the value of `{key}` in quotes.")
    fields = {key: value.strip() for key, value in entry.items()}
    verdict, bad = fields.get("verdict", "").lower(), [each for each in Verdict if each.bad]
    if verdict and verdict not in bad:
        raise ValueError(f"`verdict` must be one of {', '.join(bad)}.")
    try:
        bench = Pattern(fields.get("bench", ""), source, re.IGNORECASE)
    except ValueError as error:
        raise ValueError(f"`bench` {error}.") from None
    if not all(map(fields.get, _REQUIRED)):
        raise ValueError("this finding needs `after`, `bench` and `note`.")
    machine, only = fields.get("machine", ""), Verdict(verdict) if verdict else None
    return Acknowledgement(fields["after"], bench, fields["note"], machine, only)
