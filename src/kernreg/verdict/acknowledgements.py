"""`acknowledged.toml`: findings that stay in sight, but no longer fail the exit status."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from packaging.version import Version

from kernreg.errors import did_you_mean
from kernreg.history.commits import WORKTREE
from kernreg.patterns import Pattern
from kernreg.schema import read_toml
from kernreg.verdict.changes import Change, Verdict

FORMAT = 1
_REQUIRED, _OPTIONAL = ("after", "bench", "note"), ("machine", "verdict")
_HASH = re.compile(r"(?i)[0-9a-f]{7,64}")


@dataclass(frozen=True)
class Acknowledgement:
    after: str
    """The version or commit that brought the change."""
    bench: Pattern
    note: str
    machine: str = ""
    verdict: Verdict | None = None

    def covers(self, change: Change, machine: str) -> bool:
        name = str(change.case)
        return (
            change.verdict.bad
            and self.verdict in (None, change.verdict)
            and self.machine.lower() in ("", machine.lower())
            and (self.bench.text == name or self.bench.matches(name))
            and self._is_at(change)
        )

    @property
    def is_commit(self) -> bool:
        return bool(_HASH.fullmatch(self.after))

    def _is_at(self, change: Change) -> bool:
        if change.after.is_commit or change.after.name == WORKTREE:
            named = change.after.name.startswith(self.after.lower())
            return self.is_commit and (named or change.standing)
        try:
            own, after = Version(self.after), Version(change.after.name)
            before = Version(change.before.name) if change.before else after
        except ValueError:
            return False
        # A breakage is the same one for as long as it lasts. A slowdown may have grown since.
        lasting = change.over_budget or change.verdict is not Verdict.WORSE
        return own == after or (bool(lasting) and own < after and (change.standing or before < own))


def acknowledged(
    changes: Iterable[Change], machine: str, acknowledgements: Sequence[Acknowledgement]
) -> Iterator[Change]:
    for change in changes:
        note = next((each.note for each in acknowledgements if each.covers(change, machine)), "")
        yield replace(change, note=note) if note else change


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
    return Acknowledgement(
        fields["after"],
        bench,
        fields["note"],
        fields.get("machine", ""),
        Verdict(verdict) if verdict else None,
    )
