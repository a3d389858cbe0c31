"""The verdicts between two versions, from stored results or measured now."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from kernreg.config.acknowledgements import read_acknowledgements
from kernreg.config.library import Library
from kernreg.config.requirements import Requirements
from kernreg.environment.machine import Machine
from kernreg.errors import KernregError
from kernreg.history.ranges import History
from kernreg.history.repository import Repository
from kernreg.jobs.blame import blamed
from kernreg.jobs.pairs import Pairs
from kernreg.jobs.pins import with_pins
from kernreg.jobs.sources import Source, library_source, on_machine
from kernreg.measure.session import Session
from kernreg.model.caveats import Caveats
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.patterns import matcher
from kernreg.report import coverage, outputs
from kernreg.report.shared_cases import SharedCases
from kernreg.results.timelines import repo_option, stored_timelines
from kernreg.system.terminal import Tracker
from kernreg.verdict.acknowledgements import Acknowledged, Acknowledgement
from kernreg.verdict.changes import Change
from kernreg.verdict.findings import Finding, group, worst_first


class NotStored(KernregError):
    """The two versions have no stored case in common."""

    def __init__(self, message: str, remedy: str) -> None:
        super().__init__(message)
        self.remedy = remedy


@dataclass(frozen=True)
class Judged:
    changes: dict[Timeline, list[Change]] = field(default_factory=dict)
    extent: str = ""
    """A phrase on how much was measured on both versions. It is empty if everything was."""
    pinned: frozenset[str] = frozenset()
    """The dependencies that were measured in the versions that the sides of an upgrade want."""

    @property
    def says_anything(self) -> bool:
        """Return False if the base did not run at all, or only retired cases were compared."""
        return any(change.is_compared for changes in self.changes.values() for change in changes)

    @property
    def findings(self) -> list[Finding]:
        return worst_first(f for pair in self.changes.items() for f in group(*pair))


@dataclass(frozen=True)
class Comparer:
    """Compares versions with a command's options, and adds what stays unknown to `caveats`."""

    patterns: Sequence[str]
    machine: str | None
    rounds: int
    caveats: Caveats

    def measured(
        self,
        library: Library,
        history: History | Repository,
        base: Revision,
        head: Revision,
        pins: tuple[Requirements, Requirements] | None = None,
    ) -> Judged:
        """Measure the two versions side by side, and judge them.

        With `pins`, each side runs on its own packages and index. Nothing is measured if that
        makes the sides equal.
        """
        entries = read_acknowledgements(library.acknowledged)  # A mistake must not cost a run.
        machine = Machine.detect()
        if self.machine and self.machine.lower() != machine.name.lower():
            raise KernregError(f"--measure runs on this machine, {machine.name}. Drop --machine.")
        with Tracker() as tracker:
            session = Session(library, machine, tracker, self.patterns, (base, head))
            pinned: set[str] = set()
            if pins:
                old, new = map(partial(with_pins, session), (base, head), pins)
                base, head, pinned = old.release, new.release, old.packages | new.packages
                if base == head:
                    return Judged()
            pairs = Pairs(session, history, (base, head), self.rounds)
            timeline = pairs.timeline = replace(pairs.timeline, workloads=session.catalog.workloads)
            self.caveats.add(Caveats(session.catalog.errors, session.catalog.left_out))
            changes = blamed(pairs, base, head, pairs.judge(base, head, pairs.cases), bool(pins))
            if base.name != head.name and session.content(base) == session.content(head):
                tracker.say(f"{base} and {head} differ in no file that their build takes.")

        # The history between the two, where there is one, tells what has been acknowledged.
        tracks = {change.case: list(filter(None, (change.then, change.now))) for change in changes}
        known = timeline.with_tracks(tracks, (base, head))
        if entries and pairs.is_kept((base, head)):
            stored = stored_timelines(library, pairs.store, named=(base, head))
            known = next(t for t in stored if t.series == timeline.series and not t.unclaimed)
        noted = list(map(Acknowledged(known, entries).noted, changes))
        return replace(self._judged({timeline: noted}, entries), pinned=frozenset(pinned))

    def stored(self, library: Library, base: Revision, head: Revision, build: bool) -> Judged:
        """Judge from stored results. With `build`, only those of the library's build count."""
        source = library_source(library, self.caveats, self.patterns, named=(base, head))
        timelines = [
            timeline
            for timeline in on_machine(source.timelines, self.machine)
            if timeline.series and timeline.series.overrides == library.overrides
            if not timeline.of_tags and (not build or timeline.series.build is library.build)
        ]
        asked = (*repo_option(library), *library.overrides.options(), *library.shaping.options)
        asked = next((t.options for t in timelines if {base, head} <= t.details.keys()), asked)
        run = f"`kernreg run {shlex.join([library.name, f'{base.label},{head.label}', *asked])}`"
        remedy = f"Add --measure, or run {run}."
        if any(t.series and t.series.overrides != library.overrides for t in source.timelines):
            remedy += " --with chooses among the stored stacks."
        return self.among(source, timelines, base, head, remedy, every_shape=bool(library.shaping))

    def among(
        self,
        source: Source,
        timelines: Sequence[Timeline],
        base: Revision,
        head: Revision,
        remedy: str,
        *,
        every_shape: bool = False,
    ) -> Judged:
        """Judge within these timelines. With `every_shape`, no shape may go unmeasured."""
        wanted, entries = matcher(self.patterns), read_acknowledgements(source.acknowledged)
        timelines = [timeline.only(wanted) for timeline in timelines]
        self.caveats.add(unclaimed := coverage.unclaimed(timelines, entries, head))
        covered = SharedCases([t for t in timelines if not t.unclaimed], base, head, wanted)
        if not (covered.shared or self.caveats.errors):
            places = [
                f"{revision.label} on {timeline.machine} ({timeline.environment})"
                for timeline in source.timelines
                for revision in (base, head)
                if revision in timeline.details and not timeline.unclaimed
            ]
            message = (
                f"No case is stored for both {base} and {head} with one machine, timer, build, "
                "stack and version of its workload, and kernreg does not compare across those. "
                f"Stored: {'; '.join(dict.fromkeys(places)) or 'neither'}. {remedy}"
            )
            raise NotStored(" ".join([message, *unclaimed.notes]), remedy)
        self.caveats.add(covered.caveats(remedy, every_shape=every_shape))
        judged = covered.verdicts({t: Acknowledged(t, entries) for t in covered.timelines})
        return self._judged(judged, entries, covered.extent)

    def _judged(
        self,
        changes: dict[Timeline, list[Change]],
        entries: Sequence[Acknowledgement],
        extent: str = "",
    ) -> Judged:
        for pair in changes.items():
            notes = *outputs.between_versions(*pair), *coverage.not_accepted(entries, *pair)
            self.caveats.add(Caveats(notes=list(notes)))
        return Judged(changes, extent)
