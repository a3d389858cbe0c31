"""One verdict on a whole change of requirements."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from packaging.version import Version

from kernreg.config.library import Library
from kernreg.config.requirements import Wanted
from kernreg.environment.closure import name_of
from kernreg.errors import Fault, KernregError, Unreadable
from kernreg.history.ranges import History
from kernreg.jobs.comparison import Comparer, Judged, NotStored
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import STACK
from kernreg.model.overrides import Overrides, Pin
from kernreg.model.revision import Revision
from kernreg.report.answers import of_upgrade
from kernreg.report.report import Report
from kernreg.report.stacks import stack_of
from kernreg.text import some
from kernreg.verdict.changes import Change
from kernreg.verdict.findings import worst_first

_Files = tuple[Mapping[str, Wanted], Mapping[str, Wanted]]


@dataclass
class Upgrade:
    files: _Files
    comparer: Comparer
    measures: bool
    judged: list[Judged] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    """The changes of requirements on which there is no verdict."""

    @property
    def caveats(self) -> Caveats:
        return self.comparer.caveats

    @property
    def changed(self) -> list[str]:
        old, new = self.files
        return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))

    def report(self, libraries: Sequence[Library]) -> Report:
        for library in libraries:
            self._add(library)
        tracked = {name for library in libraries for name in library.distributions}
        if untracked := [name for name in self.changed if name not in tracked]:
            steps = ", ".join(_step(name, name, self.files) for name in untracked)
            self.caveats.notes.append(f"No library here tracks these: {steps}.")
        if self.changed and not (self.judged or self.caveats.pending):
            self.caveats.pending.append("None of the packages that change is measured.")

        findings = worst_first(finding for judged in self.judged for finding in judged.findings)
        headline = "The two files ask for the same versions."
        if self.changed or self.unknown or self.caveats.doubts:
            headline = of_upgrade(findings, self.caveats, self.unknown, untracked)
        if extents := [judged.extent for judged in self.judged if judged.extent]:
            headline += f" Measured on both sides: {'; '.join(extents)}."
        timelines = [timeline for judged in self.judged for timeline in judged.changes]
        return Report(timelines, findings, True, self.caveats, headline)

    def _add(self, library: Library) -> None:
        """A library may go by another name in each file."""
        before, after = (min(library.distributions & {*own}, default="") for own in self.files)
        if not (before and after):
            step = _step(before or after, before or after, self.files)
            if after:
                self._not_known(step, "there is no old version to compare it with.")
            elif before:
                self.caveats.notes.append(f"{step}: there is nothing to compare.")
            return
        step, beneath = _step(before, after, self.files), self._beneath(library)
        old, new = self.files[0][before], self.files[1][after]
        may_move = self.changed and not isinstance(new, Version)
        if not (old != new or may_move or beneath):
            return
        try:
            history = History.read(library.release_list, library.name)
            ends = [
                _release(history, own[n])
                for own, n in zip(self.files, (before, after), strict=True)
            ]
            if self.measures:
                self._measure(library, history, ends, beneath)
            else:
                self._look_up(library, ends, beneath, step)
        except Unreadable as error:
            self.caveats.doubts.append(str(error))
        except NotStored:
            versions = ",".join(each.name for each in ends)
            remedy = f"Add --measure, or run `kernreg run {library.name} {versions}`."
            self._not_known(step, f"no case is stored for both. {remedy}")
        except KernregError as error:
            self._not_known(step, str(error))

    def _beneath(self, library: Library) -> list[str]:
        """What changes of the packages that it runs on. torch's own history has its triton."""
        own = ({"torch"} & library.distributions and {*STACK}) or library.distributions
        lent = {name for each in library.lenders for name in each.library.distributions}
        needs = {*STACK, *(map(name_of, library.requirements(None)) if self.measures else ())}
        return [
            n for n in self.changed if n in needs - own - lent and all(n in f for f in self.files)
        ]

    def _measure(
        self, library: Library, history: History, ends: list[Revision], beneath: Collection[str]
    ) -> None:
        names = {*beneath, *({*STACK} - library.distributions)}
        sides = []
        for end, own in zip(ends, self.files, strict=True):
            if loose := [name for name in beneath if not isinstance(own[name], Version)]:
                raise KernregError(f"{some(loose)} must be pinned with == in both files.")
            pins = (Pin(n, v) for n in names if isinstance(v := own.get(n), Version))
            sides.append(replace(end, overrides=Overrides.of(pins)))
        self._take(self.comparer.measured(library, history, *sides))

    def _look_up(
        self, library: Library, ends: list[Revision], beneath: Collection[str], step: str
    ) -> None:
        if ends[0] != ends[1]:
            self._take(judged := self.comparer.stored(library, ends[0], ends[1], build=False))
            self._note_stack(step, judged)
        if beneath and not library.distributions & {*STACK}:
            what = f"{library.name} on the new {' and '.join(beneath)}"
            self._not_known(what, "stored results are all of one stack. --measure runs both.")
        elif ends[0] == ends[1] and not beneath:
            self._not_known(step, "results are of a release, and not of its builds.")

    def _take(self, judged: Judged) -> None:
        """What the library got wrong before is not the doing of the upgrade."""

        def is_old(change: Change) -> bool:
            return change.standing and change.fault is Fault.LIBRARY

        for timeline, changes in judged.changes.items():
            if old := dict.fromkeys(change.case.workload for change in filter(is_old, changes)):
                said = f"{some(old)} of {timeline}: wrong, failed or over budget on both sides."
                self.caveats.notes.append(said)
        news = {t: [c for c in changes if not is_old(c)] for t, changes in judged.changes.items()}
        if not (judged := replace(judged, changes=news)).says_anything:
            raise KernregError("no present case ran on both.")
        self.judged.append(judged)

    def _note_stack(self, step: str, judged: Judged) -> None:
        for timeline, changes in judged.changes.items():
            for now in (each.now for each in changes[:1]):
                stack = stack_of(now.revision, timeline.series, now.details()).items()
                wanted = {n: v for n, v in self.files[1].items() if isinstance(v, Version)}
                other = [
                    f"{n} {v}"
                    for n, v in stack
                    if n in wanted and wanted[n].public != Version(v).public
                ]
                if other:
                    said = f"{step} was measured with {' and '.join(other)}, which you do not pin."
                    self.caveats.add(Caveats(notes=[said]))

    def _not_known(self, what: str, why: str) -> None:
        self.unknown.append(what)
        self.caveats.pending.append(f"{what}: {why}")


def _release(history: History, wanted: Wanted) -> Revision:
    if not isinstance(wanted, Version):
        raise KernregError("it must be pinned with == in both files.")
    return history.resolve(wanted.public)


def _step(before: str, after: str, files: _Files) -> str:
    old, new = (str(f.get(n, "none")) for f, n in zip(files, (before, after), strict=True))
    return f"{after} {old}" + f" → {new}" * (old != new)
