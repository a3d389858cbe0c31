"""`kernreg upgrade`: one verdict on a whole change of requirements."""

import argparse
import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from packaging.version import Version

from kernreg.cli.arguments import here, named_or_all
from kernreg.cli.judging import Judged, NotStored, findings_of, measured, stored
from kernreg.cli.verdicts import finish
from kernreg.config.library import Library
from kernreg.config.requirements import Wanted, read_requirements
from kernreg.environment.closure import name_of
from kernreg.errors import KernregError, Unreadable
from kernreg.history.ranges import History
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import STACK, Outcome
from kernreg.model.overrides import Overrides, Pin
from kernreg.model.revision import Revision
from kernreg.patterns import matcher
from kernreg.report.answers import of_upgrade
from kernreg.report.report import Report
from kernreg.report.stacks import stack_of
from kernreg.results.store import Store
from kernreg.text import counted, some
from kernreg.verdict.findings import Finding, worst_first

_Files = tuple[Mapping[str, Wanted], Mapping[str, Wanted]]


def upgrade(args: argparse.Namespace) -> int:
    if args.rounds and not args.measure:
        raise KernregError("--rounds goes with --measure. Add that, or drop it.")
    old, new = files = read_requirements(args.old), read_requirements(args.new)
    if not (old and new):
        raise KernregError(f"{args.new if old else args.old} names no package. Give another file.")
    job = _Upgrade(files, args)
    libraries = [each for each in named_or_all(here(), args, job.caveats) if not each.of_commits]
    for library in libraries:
        job.add(library)
    tracked = {name for each in libraries for name in each.distributions}
    if others := [_step(name, name, files) for name in job.changed if name not in tracked]:
        job.caveats.notes.append(f"No library here tracks these: {', '.join(others)}.")
    if job.changed and not (job.findings or job.caveats.pending):
        job.caveats.pending.append("None of the packages that change is measured.")
    findings = worst_first(job.findings)
    untracked = [name for name in job.changed if name not in tracked]
    headline = "The two files ask for the same versions."
    if job.changed or job.unknown or job.caveats.doubts:
        headline = of_upgrade(findings, job.caveats, job.unknown, untracked)
    report = Report(list(job.judged), findings, True, job.caveats, headline)
    return finish(report, args.format, every_case=args.all)


@dataclass
class _Upgrade:
    files: _Files
    args: argparse.Namespace
    caveats: Caveats = field(default_factory=Caveats)
    judged: Judged = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    """What the pending caveats are about."""

    @property
    def changed(self) -> list[str]:
        old, new = self.files
        return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))

    def add(self, library: Library) -> None:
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
            ends = [
                _release(library, own[n])
                for own, n in zip(self.files, (before, after), strict=True)
            ]
            if self.args.measure:
                self._measure(library, ends, beneath)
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
        needs = {*STACK, *(map(name_of, library.requirements(None)) if self.args.measure else ())}
        return [
            n for n in self.changed if n in needs - own - lent and all(n in f for f in self.files)
        ]

    def _measure(self, library: Library, ends: list[Revision], beneath: Collection[str]) -> None:
        names = {*beneath, *({*STACK} - library.distributions)}
        sides = []
        for end, own in zip(ends, self.files, strict=True):
            if loose := [name for name in beneath if not isinstance(own[name], Version)]:
                raise KernregError(f"{some(loose)} must be pinned with == in both files.")
            pins = (Pin(n, v) for n in names if isinstance(v := own.get(n), Version))
            sides.append(replace(end, overrides=Overrides.of(pins)))
        self._judge(library, measured(library, sides, self.args, self.caveats))

    def _look_up(
        self, library: Library, ends: list[Revision], beneath: Collection[str], step: str
    ) -> None:
        if ends[0] != ends[1]:
            self._judge(library, judged := stored(library, ends, self.args, self.caveats))
            self._note_stack(step, judged)
            self._note_one_sided(library, ends, judged)
        if beneath and not library.distributions & {*STACK}:
            what = f"{library.name} on the new {' and '.join(beneath)}"
            self._not_known(what, "stored results are all of one stack. --measure runs both.")
        elif ends[0] == ends[1] and not beneath:
            self._not_known(step, "results are of a release, and not of its builds.")

    def _judge(self, library: Library, judged: Judged) -> None:
        """What was as bad before is not the doing of the upgrade."""
        for timeline, changes in judged.items():
            if old := dict.fromkeys(each.case.workload for each in changes if each.standing):
                said = f"{some(old)} of {timeline}: wrong, failed or over budget on both sides."
                self.caveats.notes.append(said)
        judged = {t: [each for each in own if not each.standing] for t, own in judged.items()}
        findings = findings_of(library, judged, self.caveats)
        if all(each.lead.retired for each in findings):
            raise KernregError("no present case ran on both.")
        self.judged |= judged
        self.findings += findings

    def _note_stack(self, step: str, judged: Judged) -> None:
        for timeline, changes in judged.items():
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

    def _note_one_sided(self, library: Library, ends: list[Revision], judged: Judged) -> None:
        """A verdict on some workloads says nothing of those that only one end has results of."""
        compared = {change.case.workload for changes in judged.values() for change in changes}
        store, wanted = Store.of(library), matcher(self.args.bench)
        lone = {
            case.workload: f"{case.workload} ({each.outcome} in {end.label})"
            for timeline, end in itertools.product(judged, ends)
            for record in filter(None, store.all_of(end, timeline.machine))
            for case, each in record.measurements.items()
            if case.workload not in compared and each.outcome is not Outcome.SKIPPED
            if wanted(case)
            and case.benchmark in timeline.definitions
            and not timeline.retires(case)
        }
        if lone:
            why = f"one version alone has results of {', '.join(lone.values())}. Add --measure."
            self._not_known(f"{counted(len(lone), 'workload')} of {library.name}", why)

    def _not_known(self, what: str, why: str) -> None:
        self.unknown.append(what)
        self.caveats.pending.append(f"{what}: {why}")


def _release(library: Library, wanted: Wanted) -> Revision:
    if not isinstance(wanted, Version):
        raise KernregError("it must be pinned with == in both files.")
    return History.read(library.release_list, library.name).resolve(wanted.public)


def _step(before: str, after: str, files: _Files) -> str:
    old, new = (str(f.get(n, "none")) for f, n in zip(files, (before, after), strict=True))
    return f"{after} {old}" + f" → {new}" * (old != new)
