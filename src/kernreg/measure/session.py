"""Measuring releases or commits of one library on this machine."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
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
from kernreg.measure.guard import Guard
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.pool import MOST_WORKERS
from kernreg.measure.probes import NoTimer, choose_timer, measure_peaks
from kernreg.measure.sampler import Sampler, Versions, Wrong
from kernreg.measure.shape import Shape, give_up_each, still_open
from kernreg.measure.storage import StorageWatch
from kernreg.measure.suites import Suites
from kernreg.model.catalog import Catalog
from kernreg.model.measurement import HOSTS, STACK, Case, Measurement, Measurements, Outcome, Timer
from kernreg.model.peaks import Peaks
from kernreg.model.revision import Revision
from kernreg.model.series import Series
from kernreg.model.shaping import Shaping
from kernreg.model.specs import Style
from kernreg.patterns import matcher
from kernreg.system.terminal import Progress, remark
from kernreg.worker.messages import Problem

_Keep = Callable[[Measurements], None]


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
        self.announce(self._unprepared)

    def announce(self, revisions: Sequence[Revision]) -> None:
        """Tell the user if installing these is a large download."""
        if self.catalog.can_run_any(self.catalog.cases()):
            self._environments.announce(self.library, revisions)

    def turn(self) -> AbstractContextManager[None]:
        """While it lasts, no other run measures here."""
        return turn(self.machine, self.progress, Workspace.of(self.library).root)

    def measure(
        self,
        revision: Revision,
        cases: Iterable[Case],
        keep: _Keep = lambda _: None,
        *,
        quick: bool = False,
    ) -> Measurements:
        """An outcome for every case, each also given to `keep` as soon as there is one.

        Raises only if no other release would fare better.
        """
        return self.measure_all({revision: keep}, list(cases), quick=quick)[revision]

    def width(self, cases: Iterable[Case]) -> int:
        """How many revisions to measure at once. Each of their workers starts on its own core."""
        specs = [self.catalog.workloads[c.workload] for c in cases if not self.catalog.obstacle(c)]
        if not any(spec.compile_ahead for spec in specs):
            return 1
        return max(1, min(usable_cores(), MOST_WORKERS) // max(spec.processes for spec in specs))

    def measure_all(
        self, keeps: Mapping[Revision, _Keep], cases: Sequence[Case], *, quick: bool = False
    ) -> dict[Revision, Measurements]:
        """As `measure`, for revisions whose workers start together and then take turns."""
        measured = self._measure_once(keeps, cases, quick)
        for revision, keep in keeps.items():
            while (final := self._final(revision, measured[revision])) is None:
                measured |= self._measure_once({revision: keep}, cases, quick)
            keep(final)
            measured[revision] = final
        return measured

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

    def _measure_once(
        self, keeps: Mapping[Revision, _Keep], cases: Sequence[Case], quick: bool
    ) -> dict[Revision, Measurements]:
        shapes = {revision: Shape.group(cases, self.catalog) for revision in keeps}
        keep_of = {shape: keeps[revision] for revision in keeps for shape in shapes[revision]}

        def finished(shape: Shape, versions: Versions) -> None:
            # A failure that may be for want of a package waits for `_final`: once stored as the
            # library's fault, it would outrank the same failure stored as the machine's.
            results = self._results([shape], versions).items()
            if measured := {case: each for case, each in results if not _may_lack_a_package(each)}:
                keep_of[shape](measured)

        sampler = replace(self.sampler, quick=self.quick or quick, on_finish=finished)
        sides: dict[Revision, tuple[InstalledSuite, list[Shape]]] = {}
        versions: dict[Revision, Versions] = {}
        logs: dict[Revision, str] = {}
        if runnable := {r: own for r in keeps if (own := still_open(shapes[r]))}:
            with self.turn(), self._storage.measuring():
                for revision, own in runnable.items():
                    try:
                        self._prepare_from(revision, sampler, own)
                        sides[revision] = self.suites.installed(revision), own
                    except InstallError as error:
                        self._storage.require_cache()
                        logs[revision] = error.log
                        _give_up(own, error)
                    give_up_each(own, self._wrong_as_compiled.pop(revision, {}))
                if sides:
                    taken = self._baseline.sample(sampler, list(sides.values()))
                    versions.update(zip(sides, taken, strict=True))
        return {r: self._results(shapes[r], versions.get(r, {}), logs.get(r, "")) for r in keeps}

    def interleave(self, sides: Sequence[Revision], cases: Sequence[Case]) -> list[Measurements]:
        """Measure the releases side by side, in new processes. Raises if one does not install."""
        sampler = self.sampler
        groups = [Shape.group(cases, self.catalog) for _ in sides]
        with self.turn(), self._storage.measuring():
            work = list(
                zip(map(self.suites.installed, sides), map(still_open, groups), strict=True)
            )
            taken = list(map(self._results, groups, self._baseline.sample(sampler, work)))
        final = [each for each in map(self._final, sides, taken) if each is not None]
        return final if len(final) == len(sides) else self.interleave(sides, cases)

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

    def _results(self, shapes: Iterable[Shape], versions: Versions, log: str = "") -> Measurements:
        self._storage.require_cache()
        if self.library.overrides.pinned:
            versions = {**versions, **{HOSTS + name: each for name, each in self.stack.items()}}
        seen = conditions(self.library, self.machine, versions, log)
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
