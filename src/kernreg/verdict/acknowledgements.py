"""Findings that stay in sight, but no longer fail the exit status."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from kernreg.patterns import Pattern
from kernreg.verdict.changes import Change, Verdict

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
        other_stack = change.before and change.before.overrides != change.after.overrides
        if other_stack and not change.standing:
            return False  # what was accepted of a release says nothing of a dependency
        if change.after.is_commit:
            named = change.after.name.startswith(self.after.lower())
            by_tag = self.after == change.after.tag
            return by_tag or (self.is_commit and (named or change.standing))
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
