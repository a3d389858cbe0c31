"""Findings that stay in sight, but no longer fail the exit status."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import dropwhile

from packaging.version import InvalidVersion, Version

from kernreg.model.measurement import Case
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point, Timeline
from kernreg.patterns import Pattern
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.history import CaseHistory
from kernreg.verdict.judge import Judge

_HASH = re.compile(r"(?i)[0-9a-f]{7,64}")
_WAIVED = "regressions_first_commits leaves it out"


@dataclass(frozen=True)
class Acknowledgement:
    """One entry of acknowledged.toml."""

    version: str
    """The version or commit that brought the change, or with `up_to` the one before it."""
    bench: Pattern
    note: str
    machine: str = ""
    verdict: Verdict | None = None
    up_to: float | None = None
    """The largest factor of the case's first slowdown after `version`.

    A pull request cannot name the commit that will merge it, so it names its base. The limit keeps
    that entry from covering whatever else comes later.
    """

    @property
    def is_commit(self) -> bool:
        return bool(_HASH.fullmatch(self.version))

    def is_about(self, case: Case, machine: str) -> bool:
        matches = self.bench.text == str(case) or self.bench.matches(str(case))
        return matches and self.machine.lower() in ("", machine.lower())

    def allows(self, change: Change) -> bool:
        verdict = Verdict.WORSE if change.may_be_worse else change.verdict
        return verdict.bad and self.verdict in (None, verdict)

    def names(self, revision: Revision) -> bool:
        if revision.is_commit:
            by_hash = self.is_commit and revision.name.startswith(self.version.lower())
            return by_hash or self.version == revision.tag
        with suppress(InvalidVersion):
            return Version(self.version) == revision.version
        return False

    def precedes(self, revision: Revision) -> bool:
        """A commit is taken to come earlier, since its repository may not be at hand."""
        if revision.is_commit:
            return self.is_commit
        with suppress(InvalidVersion):
            return Version(self.version) < revision.version
        return False


class Acknowledged:
    """Finds the changes of one timeline that acknowledged.toml names."""

    def __init__(self, timeline: Timeline, entries: Sequence[Acknowledgement]) -> None:
        self._timeline = timeline = timeline.unfiltered or timeline
        cases = {
            entry: [case for case in timeline.tracks if entry.is_about(case, timeline.machine)]
            for entry in entries
        }
        self._accepted: dict[Case, set[Revision]] = defaultdict(set)
        for entry in (entry for entry in entries if not entry.up_to):
            for case in cases[entry]:
                self._accepted[case].update(filter(entry.names, timeline.revisions))

        self._named: dict[Case, list[Change]] = defaultdict(list)
        self.used: set[Acknowledgement] = set()
        for entry in entries:
            for change in self._named_by(entry, cases[entry]):
                self._named[change.case].append(replace(change, note=entry.note))
                self.used.add(entry)
        for case, waived in timeline.waived.items():
            changes = (c for c in self.history(case).changes if c.is_slowdown and c.after in waived)
            self._named[case] += (replace(change, note=_WAIVED) for change in changes)

    def history(self, case: Case) -> CaseHistory:
        return CaseHistory(self._timeline, case, self._accepted.get(case, ()))

    def noted(self, change: Change) -> Change:
        """Give the change a note if acknowledged changes account for all of it."""
        named = self._named.get(change.case)
        if not (named and (change.verdict.bad or change.may_be_worse)):
            return change
        # A breakage, or a broken budget, is the same one for as long as it lasts.
        lasting = [
            other
            for other in named
            if (other.verdict, bool(other.over_budget))
            == (change.verdict, bool(change.over_budget))
            if change.after in dict(other.lasts)
        ]
        covering = self._slowdowns_behind(change, named) if change.is_slowdown else lasting
        if covering and (lasting or not change.over_budget):
            return replace(change, note=covering[-1].note)
        return change

    def _slowdowns_behind(self, change: Change, named: Sequence[Change]) -> list[Change]:
        """Return the acknowledged slowdowns within the change, if nothing else in it is slower."""
        track = self._timeline.tracks[change.case]
        places = {point.revision: at for at, point in enumerate(track)}
        assert change.before
        at, end = places[change.before], places[change.after]
        spans = {
            (places[c.before], places[c.after]): c for c in named if c.before and c.is_slowdown
        }
        within = sorted(span for span in spans if span[0] < end and span[1] > at)
        judge = Judge(self._timeline, change.case)
        for start, stop in [*within, (end, end)]:
            if at < start and (rest := judge(track[at], track[start])) and rest.is_slowdown:
                return []
            at = max(at, stop)
        return [spans[span] for span in within]

    def _named_by(self, entry: Acknowledgement, cases: Sequence[Case]) -> list[Change]:
        changes = [
            change
            for case in cases
            for change in self.history(case).changes
            # An acknowledged release is not acknowledged on another torch or triton.
            if entry.allows(change)
            and (change.before or change.after).overrides == change.after.overrides
        ]
        if entry.up_to:
            # A pull request may be merged as several commits, of which a later one is the slow one.
            since = set(dropwhile(lambda at: not entry.names(at), self._timeline.revisions))
            firsts = {c.case: c for c in reversed(changes) if c.before in since and c.is_slowdown}
            return [change for change in firsts.values() if change.size <= math.log(entry.up_to)]
        if exact := [change for change in changes if entry.names(change.after)]:
            return exact
        return [change for change in changes if self._has_moved(entry, change, changes)]

    def _has_moved(self, entry: Acknowledgement, change: Change, others: Sequence[Change]) -> bool:
        """Return True if this is the entry's change, although it now ends at another version."""
        track = self._timeline.tracks[change.case]
        if not any(entry.names(point.revision) for point in track):
            # The entry's version is not measured, so only a breakage can be recognised.
            if change.is_slowdown or not entry.precedes(change.after):
                return False
            return not change.before or bool(entry.verdict and not entry.precedes(change.before))
        ends = {other.after for other in others if other.case == change.case}
        nearest = next((r for r in _filled_in(entry, track) if r in ends), None)
        return change.after == nearest and any(entry.names(at) for at, _ in change.lasts)


def _filled_in(entry: Acknowledgement, track: Sequence[Point]) -> Iterator[Revision]:
    """Yield the versions just before the entry's that were measured after it, latest first."""
    at = next(at for at, point in enumerate(track) if entry.names(point.revision))
    for point in reversed(track[:at]):
        if point.first_taken < track[at].first_taken:
            return
        yield point.revision
