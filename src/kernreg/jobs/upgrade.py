"""One verdict on a whole change of requirements. If both sides have an engine, its steps decide."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from packaging.version import Version

from kernreg.config.library import Library
from kernreg.config.requirements import Address, Requirements, Wanted
from kernreg.config.scaffold import built_in_names
from kernreg.environment.closure import is_cuda_library, name_of
from kernreg.errors import Fault, KernregError, Unreadable
from kernreg.history.ranges import History
from kernreg.jobs.comparison import Comparer, Judged, NotStored
from kernreg.jobs.pins import is_beneath_engine, other_pins, unmeasured
from kernreg.jobs.sources import described
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import STACK, STEP_TIME, Case
from kernreg.model.revision import Revision
from kernreg.model.specs import Style
from kernreg.model.timeline import Timeline
from kernreg.patterns import matcher
from kernreg.report.coverage import shape_of
from kernreg.report.report import Report
from kernreg.report.upgrade import PUBLISHED, names_left_out, of_kernels, upgrade_report
from kernreg.results.store import Store
from kernreg.text import counted, some
from kernreg.verdict.changes import Change
from kernreg.verdict.findings import worst_first

# A local version that names a platform, as in 2.11.0+cu130, is a build of its release.
_PLATFORM = re.compile(r"(cpu|cu\d+|rocm[\d.]+|torch[\d.]+|\.)*")


@dataclass
class Upgrade:
    sides: tuple[Requirements, Requirements]
    comparer: Comparer
    measures: bool
    """Measure both sides now, and do not judge from stored results."""
    judged: list[Judged] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    """The changes of requirements on which there is no verdict."""
    steps: dict[Timeline, list[Change]] = field(default_factory=dict)
    """The changes of engines' steps, which are shown even if they ran on other pins."""
    covered: set[str] = field(default_factory=set)
    """The packages whose change has a verdict, or is named as not known."""

    @property
    def caveats(self) -> Caveats:
        return self.comparer.caveats

    @cached_property
    def changed(self) -> list[str]:
        """The packages that the sides want in other versions, or that only one side installs."""
        old, new = (
            {(name, wanted, name in side.installed) for name, wanted in side.wanted.items()}
            for side in self.sides
        )
        return sorted({name for name, *_ in old ^ new})

    def report(self, libraries: Sequence[Library], *, in_full: bool) -> Report:
        """A report on an engine's steps lists every untracked package only if it is `in_full`."""
        if not (self.changed or self.caveats.errors):
            return Report([], self.caveats, "The two files ask for the same versions.")
        rest = list(libraries)
        for engine in libraries:
            if all(self._names(engine)) and (shapes := self._selected(engine, steps=True)):
                superseded = [
                    library
                    for library in libraries
                    if library is engine
                    or any(is_beneath_engine(engine, name) for name in library.distributions)
                ]
                self._add_engine(engine, shapes, superseded)
                rest = [library for library in rest if library not in superseded]
        for library in rest:
            self._add_library(library)

        untracked = [name for name in self.changed if name not in self.covered]
        if untracked and (in_full or not self.steps):
            changes = ", ".join(self._describe(name, name) for name in untracked)
            self.caveats.notes.append(f"No library here tracks these: {changes}.")
        if self.changed and not (self.judged or self.caveats.pending):
            self.caveats.pending.append("None of the packages that change is measured.")

        known = dict(pair for judged in self.judged for pair in judged.changes.items())
        report = upgrade_report(known, self.steps, self.caveats, self.unknown, in_full=in_full)
        headline = [report.headline, *names_left_out(self.unknown, untracked)]
        if extents := [judged.extent for judged in self.judged if judged.extent]:
            headline.append(f"Measured on both sides: {'; '.join(extents)}.")
        return replace(report, headline=" ".join(headline))

    def _selected(self, library: Library, *, steps: bool) -> list[Case]:
        """Return the selected shapes of the library's engine steps, or else of its kernels."""
        with suppress(KernregError):  # The comparison of its kernel workloads reports the error.
            catalog = described(library, Caveats(), self.comparer.patterns)
            cases = filter(matcher(self.comparer.patterns), catalog.cases())
            engines = {n for n, spec in catalog.workloads.items() if spec.style is Style.ENGINE}
            shapes = (shape_of(case) for case in cases if (case.workload in engines) == steps)
            return list(dict.fromkeys(shapes))
        return []

    def _add_engine(
        self, engine: Library, shapes: Sequence[Case], superseded: Sequence[Library]
    ) -> None:
        """The kernel workloads of `superseded` do not count, as the engine may not launch them."""
        names, what = self._names(engine), self._describe(*self._names(engine))
        moved = {n for n in self.changed if n in names or is_beneath_engine(engine, n)}
        self.covered |= moved
        comparer = replace(self.comparer, patterns=list(map(_pattern, shapes)), caveats=Caveats())
        with self._or_not_known(engine, what):
            history, (base, head) = self._releases(engine, builds=False)
            if not (moved or self._index_changes or self.measures):
                return
            try:
                if self.measures:
                    judged = comparer.measured(engine, history, base, head, self.sides)
                elif base == head:
                    raise KernregError("its steps are stored on one set of pins. Add --measure.")
                else:
                    judged = comparer.stored(engine, base, head, build=False)
            finally:
                self.caveats.add(Caveats(comparer.caveats.errors))
            self.covered |= judged.pinned
            if judged.changes or not self.measures:
                self._take_steps(engine, what, judged, shapes)
            self._name_unmeasured(engine, moved - {*names}, judged)
        kernels = (self._selected(library, steps=False) for library in superseded)
        selected = bool(self.comparer.patterns) and any(kernels)
        if selected or (what in self.unknown and not (self.measures or self.steps)):
            # The stored kernel workloads do not decide, but a note says what they show.
            stored = Upgrade(self.sides, replace(self.comparer, caveats=Caveats()), measures=False)
            for library in superseded:
                stored._add_library(library)
            findings = worst_first(f for judged in stored.judged for f in judged.findings)
            findings = [f for f in findings if not f.timeline.is_step(f.lead.case)]
            self.caveats.notes += of_kernels(findings, selected=selected)

    def _name_unmeasured(self, engine: Library, moved: set[str], judged: Judged) -> None:
        """A change beneath the engine is known only if each side's steps ran with its version."""
        changes = [change for listed in judged.changes.values() for change in listed]
        names = unmeasured(engine, moved, changes, self.sides) if changes else moved
        if unknown := [self._describe(name, name) for name in sorted(names)]:
            self.unknown += unknown
            self.caveats.pending.append(
                f"{some(unknown)}: the steps of {engine.name} did not run with this change. "
                "They run with the packages that the release requires."
            )

    def _take_steps(
        self, engine: Library, what: str, judged: Judged, shapes: Sequence[Case]
    ) -> None:
        """A step counts only if it ran on the packages that the sides pin beneath the engine."""
        known: dict[Timeline, list[Change]] = {}
        mismatches: dict[str, None] = {}
        for timeline, changes in judged.changes.items():
            if changes:
                self.steps[timeline] = changes
                other = other_pins(changes, self.sides, lambda n: is_beneath_engine(engine, n))
                mismatches |= dict.fromkeys(other)
                known |= {} if other else {timeline: changes}
        if mismatches:
            remedy = "" if self.measures else " --measure runs on your pins."
            self._not_known(what, f"the steps ran with {some(mismatches)}.{remedy}")
        if known:
            self.judged.append(replace(judged, changes=known))
        elif mismatches:
            return

        times = [c for changes in known.values() for c in changes if c.case.metric == STEP_TIME]
        if lacking := {*shapes} - {shape_of(change.case) for change in times}:
            models = some(sorted({shape.params[0].strip("'") for shape in lacking}))
            remedy = "" if self.measures else " Add --measure, or choose another --model."
            text = f"{counted(len(lacking), 'step')} of {models} did not run on both sides.{remedy}"
            self._not_known(what, text)

    def _add_library(self, library: Library) -> None:
        """Compare the library's kernel workloads, if the upgrade can affect them."""
        before, after = self._names(library)
        self.covered |= {before, after}
        if not (before and after):
            what = self._describe(before or after, before or after)
            if after:
                self._not_known(what, "there is no old version to compare it with.")
            elif before:
                self.caveats.notes.append(f"{what}: there is nothing to compare.")
            return
        what, beneath = self._describe(before, after), self._changed_beneath(library)
        old, new = self.sides[0].wanted[before], self.sides[1].wanted[after]
        may_move = self.changed and not isinstance(new, Version)
        if not (old != new or may_move or beneath or (self.measures and self._index_changes)):
            return
        with self._or_not_known(library, what):
            history, (base, head) = self._releases(library, builds=True)
            comparer = self._for_deployment(library)
            if self.measures:
                self._take_kernels(
                    judged := comparer.measured(library, history, base, head, self.sides)
                )
                self.covered |= judged.pinned
            elif base != head:
                self._take_kernels(judged := comparer.stored(library, base, head, build=False))
                for changes in judged.changes.values():
                    if other := other_pins(changes, self.sides, STACK.__contains__):
                        text = f"{what} was measured with {some(other)}."
                        self.caveats.add(Caveats(notes=[text]))
            elif not beneath:
                raise KernregError(
                    "only the build differs, and stored results do not tell builds apart."
                )
            if beneath and not (self.measures or library.distributions & {*STACK}):
                why = "stored results are all of one stack. --measure runs both."
                self._not_known(f"{library.name} on the new {some(beneath)}", why)

    def _names(self, library: Library) -> list[str]:
        """Return the library's distribution on each side, or "" where it is not installed."""
        return [min(library.distributions & side.installed, default="") for side in self.sides]

    def _describe(self, before: str, after: str) -> str:
        old, new = self.sides[0].wanted.get(before, "none"), self.sides[1].wanted.get(after, "none")
        return f"{after} {old} → {new}" if old != new else f"{after} {old}"

    @property
    def _index_changes(self) -> bool:
        return self.sides[0].index != self.sides[1].index

    def _changed_beneath(self, library: Library) -> list[str]:
        """Return the changed packages that the library runs on. torch brings its own."""
        if "torch" in library.distributions:
            return []
        lent = {name for lender in library.lenders for name in lender.library.distributions}
        needs = {*STACK, *(map(name_of, library.requirements(None)) if self.measures else ())}
        return [
            name
            for name in self.changed
            if name in needs - library.distributions - lent or is_cuda_library(name)
            if all(name in side.wanted for side in self.sides)
        ]

    def _for_deployment(self, library: Library) -> Comparer:
        """Unless -b chooses them, leave out the workloads that this deployment cannot run."""
        if self.comparer.patterns:
            return self.comparer
        lenders = (lender.library for lender in library.lenders if lender.library.has_releases)
        # A side that names this library alone says nothing of what else is installed.
        lists_others = bool(self.sides[1].installed - library.distributions)
        absent = [lender.name for lender in lenders if lists_others and not self._names(lender)[1]]
        reasons = {f"the workloads of {name}, which the new side lacks": [name] for name in absent}
        if (model := library.shaping.model) and not model.is_quantized:
            specs = described(library, Caveats()).workloads.values()
            if names := [spec.name for spec in specs if spec.quantized and spec.shapes]:
                reasons[f"{some(names)}, since the model is not quantised"] = names
        if not reasons:
            return self.comparer
        self.caveats.notes.append(f"Left out of {library.name}: {'; '.join(reasons)}.")
        prefixes = "|".join(re.escape(name) for names in reasons.values() for name in names)
        return replace(self.comparer, patterns=[rf"^(?!({prefixes})\.)"])

    def _releases(self, library: Library, *, builds: bool) -> tuple[History, list[Revision]]:
        """With `builds`, a build for a platform, such as +cu130, counts as its release."""
        history = History.read(library.release_list, library.name)
        named = zip(self.sides, self._names(library), strict=True)
        return history, [_release(history, side.wanted[name], builds) for side, name in named]

    def _take_kernels(self, judged: Judged) -> None:
        """A case that was already wrong or failed before the upgrade is only noted."""

        def is_old(change: Change) -> bool:
            return change.preexisting and change.fault is Fault.LIBRARY

        for timeline, changes in judged.changes.items():
            if old := dict.fromkeys(change.case.workload for change in filter(is_old, changes)):
                text = f"{some(old)} of {timeline}: wrong, failed or over budget on both sides."
                self.caveats.notes.append(text)
        new = {t: [c for c in changes if not is_old(c)] for t, changes in judged.changes.items()}
        if not (judged := replace(judged, changes=new)).says_anything:
            raise KernregError("no case of the current workloads ran on both versions.")
        self.judged.append(judged)

    @contextmanager
    def _or_not_known(self, library: Library, what: str) -> Iterator[None]:
        """Turn an error into a change that is not known, and go on with the other libraries."""
        try:
            yield
        except Unreadable as error:
            self.caveats.errors.append(str(error))
        except NotStored as error:
            self._not_known(what, f"no case is stored for both. {error.remedy}")
            if library.name in built_in_names() and not Store.of(library).paths():
                self.caveats.add(Caveats(notes=[PUBLISHED]))
        except KernregError as error:
            self._not_known(what, str(error))

    def _not_known(self, what: str, why: str) -> None:
        if what not in self.unknown:
            self.unknown.append(what)
        self.caveats.pending.append(f"{what}: {why}")


def _release(history: History, wanted: Wanted, builds: bool) -> Revision:
    if isinstance(wanted, Address):
        raise KernregError("what comes from an address may be a fork. Pin a release with ==.")
    if not isinstance(wanted, Version):
        raise KernregError("it must be pinned with == in both files.")
    if wanted.local and not (builds and _PLATFORM.fullmatch(wanted.local)):
        raise KernregError(f"{wanted} is another build than the release {wanted.public}.")
    return history.resolve(wanted.public)


def _pattern(shape: Case) -> str:
    """Match every metric of this shape."""
    params = str(shape).removeprefix(shape.benchmark)
    return rf"^{re.escape(shape.benchmark)}\.\w+{re.escape(params)}$"
