"""Measuring releases or commits of one library on this machine."""

import secrets
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property

from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine, usable_cores
from kernreg.environment.trees import Trees
from kernreg.environment.turns import turn
from kernreg.environment.wanting import is_for_want_of_a_package
from kernreg.errors import Fault, InstallError
from kernreg.measure.baseline import Baseline
from kernreg.measure.conditions import conditions, portable
from kernreg.measure.discovery import discover
from kernreg.measure.engines import EngineSampler
from kernreg.measure.guard import Guard
from kernreg.measure.pool import MOST_WORKERS
from kernreg.measure.probes import NoTimer, choose_timer, measure_peaks
from kernreg.measure.sampler import Sampler, Side, Versions, Wrong
from kernreg.measure.shape import Shape, give_up_each, still_open
from kernreg.measure.storage import StorageWatch
from kernreg.measure.suites import Suites
from kernreg.model.catalog import Catalog
from kernreg.model.measurement import (
    HOST_PREFIX,
    STACK,
    Case,
    Measurement,
    Measurements,
    Outcome,
    Params,
    Purpose,
    Run,
    Timer,
)
from kernreg.model.peaks import Peaks
from kernreg.model.revision import Revision
from kernreg.model.series import Series
from kernreg.model.shaping import Shaping
from kernreg.model.specs import Style
from kernreg.patterns import matcher
from kernreg.system.terminal import Progress, remark
from kernreg.worker.messages import Problem

Keep = Callable[[Revision, Measurements], None]
# A worker's context takes about a quarter of this, and the rest is left for its inputs.
_GPU_BYTES_OF_A_WORKER = 2 << 30


@dataclass(eq=False)
class _Side:
    """One revision's part in a run."""

    revision: Revision
    shapes: list[Shape]
    wanted: Collection[tuple[str, Params]] = ()
    """Those of the shapes that it measures."""
    versions: Versions = field(default_factory=dict)
    build_log: str = ""


class Session:
    def __init__(
        self, library: Library, machine: Machine, progress: Progress, trees: Trees | None = None
    ) -> None:
        """It builds in the cache of the `trees`, or else in the workspace's."""
        self.library, self.machine, self.progress = library, machine, progress
        self.patterns: Sequence[str] = ()
        """Of the cases that its command is about."""
        self.named: Sequence[Revision] = ()
        """By its command. One of them lists the workloads, if the newest version cannot."""
        self.quick = False
        """Take one sample of each case."""
        cache = trees.cache if trees else Workspace.of(library).cache
        self._environments = Environments(cache, progress, machine.gpu, trees)
        self._storage = StorageWatch(cache)
        self.suites = Suites(library, machine, self._environments, self._storage)
        self._guard = Guard(machine.card)
        self._unprepared: list[Revision] = []
        self._on_one_core: dict[str, bool] = {}
        self._wrong_as_compiled: dict[Revision, Wrong] = {}
        self._baseline = Baseline(self.suites)
        if machine.unused:
            remark(machine.unused)

    @cached_property
    def catalog(self) -> Catalog:
        return discover(
            self.library,
            self.machine.gpu,
            self._environments,
            self.named,
            twice=True,
            patterns=self.patterns,
        )

    def own_catalog(self) -> Catalog:
        """With the library's own shapes, whichever are asked for."""
        if not self.library.shaping:
            return self.catalog
        own = replace(self.library, shaping=Shaping())
        return discover(
            own, self.machine.gpu, self._environments, self.named, patterns=self.patterns
        )

    @property
    def series(self) -> Series:
        """Unless the stored results were taken on another stack."""
        python = self._environments.host.python
        series = Series(self.machine.asv_fields(), python, self.timer, self.library.build)
        return replace(series, overrides=self.library.overrides)

    @property
    def stack(self) -> dict[str, str]:
        """What is used of the host's. A triton that it lacks may come with the requirements."""
        host, unused = self._environments.host, self.library.replaced()
        versions = {name: host.packages.get(name) for name in STACK} | {"torch": host.torch}
        return {
            name: version for name, version in versions.items() if version and name not in unused
        }

    @cached_property
    def timer(self) -> Timer:
        try:
            with self.turn():
                timer, obstacle = choose_timer(self.machine.gpu, self._environments.bare)
        except NoTimer as error:
            if self.needs_gpu:
                raise
            timer, obstacle = Timer.CPU, str(error)
        if obstacle:
            self.progress(f"timing by {timer}, in a series of its own. Tracing: {obstacle}")
        return timer

    @property
    def needs_gpu(self) -> bool:
        """For any of the cases that are asked for."""
        catalog = self.catalog
        specs = [
            catalog.workloads[c.workload] for c in filter(matcher(self.patterns), catalog.cases())
        ]
        return any(spec.on_gpu and not spec.obstacle for spec in (*specs, *catalog.by_version))

    def expect(self, revisions: Iterable[Revision]) -> None:
        """Say which releases will be measured, so that several can be prepared at once."""
        self._unprepared = list(revisions)

    def turn(self) -> AbstractContextManager[None]:
        """While it lasts, no other run measures here."""
        return turn(self.machine, self.progress, Workspace.of(self.library).root)

    def measure(
        self,
        revisions: Sequence[Revision],
        cases: Sequence[Case],
        purpose: Purpose = Purpose.SCREEN,
        keep: Keep | None = None,
        *,
        quick: bool = False,
        only: Mapping[Revision, Collection[Case]] | None = None,
    ) -> list[Measurements]:
        """Make one run, in which the workers of these revisions start together and take turns.

        Every case gets an outcome on each revision, which also goes to `keep` as soon as it is
        known. With `only`, each revision measures just the shapes of its own cases. This raises
        only if no other revision would fare better.
        """
        measured: list[Measurements] = [{} for _ in revisions]
        for whole in (False, True):
            if own := [case for case in cases if self.is_step(case) == whole]:
                taken = self._measure(revisions, own, purpose, keep, quick, only)
                measured = [{**old, **new} for old, new in zip(measured, taken, strict=True)]
        return measured

    def is_step(self, case: Case) -> bool:
        """Return whether it is of an engine, which runs in its release's whole environment."""
        return self.catalog.workloads[case.workload].style is Style.ENGINE

    def install(self, revision: Revision, cases: Iterable[Case]) -> None:
        """Install the environments that these cases need. Raises InstallError."""
        for whole in sorted({*map(self.is_step, cases)}):
            self.suites.installed(revision, whole=whole)

    def _measure(
        self,
        revisions: Sequence[Revision],
        cases: Sequence[Case],
        purpose: Purpose,
        keep: Keep | None,
        quick: bool,
        only: Mapping[Revision, Collection[Case]] | None,
    ) -> list[Measurements]:
        """The cases are all steps of an engine, or else none is."""
        keep, whole = keep or (lambda revision, measured: None), self.is_step(cases[0])
        while True:
            run = Run(secrets.token_hex(6), purpose, tuple(r.short_name for r in revisions))
            sides = [_Side(r, Shape.group(cases, self.catalog, purpose)) for r in revisions]
            for side in sides:
                side.wanted = {
                    (c.workload, c.params) for c in (only or {}).get(side.revision, cases)
                }
            measured = self._run(run, sides, keep, quick, whole)
            completed = measured if whole else map(self._final, revisions, measured)
            final = [measurements for measurements in completed if measurements is not None]
            if len(final) == len(revisions):  # or else one has just got a package that it lacked
                for revision, measurements in zip(revisions, final, strict=True):
                    keep(revision, measurements)
                return final

    def width(self, cases: Iterable[Case]) -> int:
        """How many revisions to measure at once. Each of their workers starts on its own core."""
        specs = [self.catalog.workloads[c.workload] for c in cases if not self.catalog.obstacle(c)]
        if not any(spec.compile_ahead for spec in specs):
            return 1
        return max(1, min(usable_cores(), MOST_WORKERS) // max(spec.processes for spec in specs))

    def can_confirm_together(self, revisions: Collection[Revision], cases: Iterable[Case]) -> bool:
        """Starting workers is most of a confirmation, so pairs share a run where there is room."""
        specs = [self.catalog.workloads[case.workload] for case in cases]
        processes = max(spec.sampled_for(Purpose.CONFIRMATION).processes for spec in specs)
        memory = self.machine.gpu and self.machine.gpu.memory
        room = min(2 * usable_cores(), 2 * MOST_WORKERS, (memory or 0) // _GPU_BYTES_OF_A_WORKER)
        return all(spec.compile_ahead for spec in specs) and len(revisions) * processes <= room

    def supply(self, revision: Revision, reasons: Iterable[str]) -> bool:
        """As `Environments.supply`."""
        return self._environments.supply(self.library, revision, reasons)

    def _final(self, revision: Revision, measured: Measurements) -> Measurements | None:
        """None if it has now got a package that it lacked. One not to be had is not its fault."""
        failed = {case: each for case, each in measured.items() if _may_lack_a_package(each)}
        reasons = dict.fromkeys(each.reason for each in failed.values())
        try:
            if self.supply(revision, reasons):
                return None
            unmet = self._environments.stack_remedies(self.library, revision, reasons)
            remedies = {case: unmet.get(each.reason) for case, each in failed.items()}
        except InstallError as error:
            remedies = {case: str(error) for case, each in failed.items() if each.provisional}
        ours = {case: _blame_machine(failed[case], r) for case, r in remedies.items() if r}
        return {**measured, **ours}

    def _run(
        self, run: Run, sides: Sequence[_Side], keep: Keep, quick: bool, whole: bool
    ) -> list[Measurements]:
        revision_of = {shape: side.revision for side in sides for shape in side.shapes}

        def finished(shape: Shape, versions: Versions) -> None:
            # A failure that may be for want of a package waits for `_final`: once stored as the
            # library's fault, it would outrank the same failure stored as the machine's.
            results = self._results(run, [shape], versions, whole).items()
            if measured := {case: m for case, m in results if not _may_lack_a_package(m)}:
                keep(revision_of[shape], measured)

        sampler = replace(self.sampler, quick=self.quick or quick, on_finish=finished)
        if runnable := [side for side in sides if still_open(side.shapes)]:
            with self.turn(), self._storage.measuring():
                work = {s: ready for s in runnable if (ready := self._ready(s, sampler, whole))}
                taken = self._sample(sampler, list(work.values()), whole) if work else []
                for side, versions in zip(work, taken, strict=True):
                    side.versions = versions
        return [self._results(run, s.shapes, s.versions, whole, s.build_log) for s in sides]

    def _sample(self, sampler: Sampler, sides: Sequence[Side], whole: bool) -> list[Versions]:
        if whole:
            memory = self.machine.gpu and self.machine.gpu.memory
            return EngineSampler(sampler, memory or 0).sample(sides)
        return self._baseline.sample(sampler, sides)

    def _ready(self, side: _Side, sampler: Sampler, whole: bool) -> Side | None:
        """Install the side's revision. If that fails, so do all of its shapes."""
        shapes = still_open(side.shapes)
        try:
            if not whole:
                self._prepare_from(side.revision, sampler, shapes)
            installed = self.suites.installed(side.revision, whole=whole)
        except InstallError as error:
            self._storage.require_cache()
            side.build_log = error.log
            _give_up(shapes, error)
            return None
        give_up_each(shapes, self._wrong_as_compiled.pop(side.revision, {}))
        for shape in shapes:
            if (shape.spec.name, shape.params) not in side.wanted:
                shape.metrics.clear()  # It keeps its place, for all sides list the same shapes.
        return installed, shapes

    def peaks(self) -> Peaks:
        self.progress("measuring the GPU's peaks")
        with self.turn():
            return measure_peaks(self.machine, self._environments, self.timer)

    def content(self, revision: Revision) -> str:
        """Equal for two that would be built from the same files. Raises InstallError."""
        return self._environments.builder.content(self.library, revision)

    @property
    def sampler(self) -> Sampler:
        return Sampler(self.timer, self._guard, self.progress, on_one_core=self._on_one_core)

    def _results(
        self, run: Run, shapes: Iterable[Shape], versions: Versions, whole: bool, log: str = ""
    ) -> Measurements:
        self._storage.require_cache()
        if whole or self.library.overrides.pinned:
            versions = {
                **versions,
                **{HOST_PREFIX + name: each for name, each in self.stack.items()},
            }
        seen = replace(conditions(self.library, self.machine, versions, log, whole), run=run)
        measured = {c: each for s in shapes for c, each in s.measurements(seen).items()}
        if any(each.outcome is Outcome.FAILED for each in measured.values()):
            self._storage.require_room()
        return measured

    def _prepare_from(self, revision: Revision, sampler: Sampler, shapes: Sequence[Shape]) -> None:
        """Install and compile this release and the next few. All of it ends before any sample."""
        if revision not in self._unprepared:
            return
        self._unprepared.remove(revision)
        others = min(max(2, usable_cores()), MOST_WORKERS) - 1
        batch, self._unprepared = [revision, *self._unprepared[:others]], self._unprepared[others:]
        if len(batch) == 1:
            return
        if installed := self._environments.install_all(self.library, batch):
            self.progress(f"compiling {', '.join(each.label for each in installed)}")
            shapes = [shape for shape in shapes if shape.spec.style is Style.WORKLOAD]
            wrong = sampler.compile([self.suites.installed(each) for each in installed], shapes)
            self._wrong_as_compiled.update(zip(installed, wrong, strict=True))


def _give_up(shapes: Iterable[Shape], error: InstallError) -> None:
    problem = Problem(Outcome.FAILED, str(error), provisional=True, fault=error.fault)
    for shape in shapes:
        shape.give_up(shape.metrics, problem)


def _may_lack_a_package(measurement: Measurement) -> bool:
    return measurement.outcome is Outcome.FAILED and is_for_want_of_a_package(measurement.reason)


def _blame_machine(failure: Measurement, remedy: str) -> Measurement:
    reason = portable(f"{failure.reason.rstrip('.')}. {remedy}")
    return replace(failure, fault=Fault.MACHINE, provisional=True, reason=reason)
