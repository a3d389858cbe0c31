"""Measuring releases or commits of one library on this machine."""

import secrets
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine, usable_cores
from kernreg.environment.missing import suggests_a_missing_package
from kernreg.environment.trees import Trees
from kernreg.environment.turns import turn
from kernreg.errors import Fault, InstallError
from kernreg.measure.baseline import Baseline
from kernreg.measure.batches import sample_all
from kernreg.measure.conditions import conditions, portable
from kernreg.measure.discovery import discover
from kernreg.measure.guard import Guard
from kernreg.measure.installed import retry_with_packages
from kernreg.measure.pool import MOST_WORKERS
from kernreg.measure.probes import NoTimer, choose_timer, measure_peaks
from kernreg.measure.sampler import Sampler, Side
from kernreg.measure.shape import Shape, give_up_all, give_up_each, still_open
from kernreg.measure.storage import StorageWatch
from kernreg.measure.suites import Suites
from kernreg.measure.workloads import WrongOutputs, compile_ahead
from kernreg.model.catalog import Catalog
from kernreg.model.measurement import (
    HOST_PREFIX,
    STACK,
    Case,
    Measurement,
    Measurements,
    Outcome,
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


@dataclass(eq=False)
class _Part:
    """One revision's part in a run. Its shapes are all steps of an engine, or none is."""

    run: Run
    revision: Revision
    shapes: list[Shape]
    wanted: Collection[Case]
    versions: Mapping[str, str] = field(default_factory=dict)
    build_log: str = ""
    results: dict[Case, Measurement] = field(default_factory=dict)

    @property
    def is_engine(self) -> bool:
        return self.shapes[0].spec.style is Style.ENGINE


class Session:
    def __init__(
        self,
        library: Library,
        machine: Machine,
        progress: Progress,
        patterns: Sequence[str] = (),
        named: Sequence[Revision] = (),
        trees: Trees | None = None,
    ) -> None:
        """`patterns` are those of -b, and `named` are the revisions that the command names.

        A session builds in the cache of `trees`, or else in the workspace's.
        """
        self.library, self.machine, self.progress = library, machine, progress
        self.patterns, self.named = patterns, named
        self.quick = False
        """Take only one sample of each case."""
        self.upcoming: list[Revision] = []
        """The revisions that will be measured. Several are installed and compiled at once."""
        cache = trees.cache if trees else Workspace.of(library).cache
        self._environments = Environments(cache, progress, machine.gpu, trees)
        self._storage = StorageWatch(cache)
        self.suites = Suites(library, machine, self._environments, self._storage)
        self._wrong_as_compiled: dict[Revision, WrongOutputs] = {}
        self._baseline = Baseline(self.suites)
        if machine.unused:
            remark(machine.unused)

    @cached_property
    def catalog(self) -> Catalog:
        return self._discover(self.library, twice=True)

    def own_catalog(self) -> Catalog:
        """Return the catalog with the library's own shapes, whatever --model and --param ask."""
        if not self.library.shaping:
            return self.catalog
        return self._discover(replace(self.library, shaping=Shaping()), twice=False)

    def _discover(self, library: Library, *, twice: bool) -> Catalog:
        gpu, environments = self.machine.gpu, self._environments
        return discover(library, gpu, environments, self.named, twice=twice, patterns=self.patterns)

    @property
    def series(self) -> Series:
        """The series of its results, unless the stored ones were taken on another stack."""
        python = self._environments.host.python
        series = Series(self.machine.asv_fields(), python, self.timer, self.library.build)
        return replace(series, overrides=self.library.overrides)

    @property
    def stack(self) -> dict[str, str]:
        """The versions of the host's torch and triton, unless the library replaces them."""
        host, replaced = self._environments.host, self.library.replaced()
        versions = {name: host.packages.get(name) for name in STACK} | {"torch": host.torch}
        return {name: found for name, found in versions.items() if found and name not in replaced}

    @cached_property
    def timer(self) -> Timer:
        try:
            with self.turn():
                timer, obstacle = choose_timer(self.machine.gpu, self._environments.bare)
        except NoTimer as error:
            catalog = self.catalog
            cases = filter(matcher(self.patterns), catalog.cases())
            specs = [*(catalog.workloads[case.workload] for case in cases), *catalog.by_version]
            if any(spec.on_gpu and not spec.obstacle for spec in specs):
                raise
            timer, obstacle = Timer.CPU, str(error)
        if obstacle:
            self.progress(f"timing by {timer}, in a series of its own. Tracing: {obstacle}")
        return timer

    @cached_property
    def sampler(self) -> Sampler:
        memory = self.machine.gpu and self.machine.gpu.memory
        return Sampler(self.timer, Guard(self.machine.card), self.progress, memory or 0)

    def turn(self) -> AbstractContextManager[None]:
        """No other run measures on this GPU while the context lasts."""
        return turn(self.machine, self.progress, Workspace.of(self.library).root)

    def peaks(self) -> Peaks:
        self.progress("measuring the GPU's peaks")
        with self.turn():
            return measure_peaks(self.machine, self._environments, self.timer)

    def content(self, revision: Revision) -> str:
        """Return a digest of the files that the revision is built from. Raises InstallError."""
        return self._environments.builder.content(self.library, revision)

    def is_step(self, case: Case) -> bool:
        """Return True for a step of an engine, which runs in its release's whole environment."""
        return self.catalog.workloads[case.workload].style is Style.ENGINE

    def install(self, revision: Revision, cases: Iterable[Case]) -> None:
        """Install the environments that these cases need. Raises InstallError."""
        for whole in sorted({*map(self.is_step, cases)}):
            self.suites.installed(revision, whole=whole)

    def supply(self, revision: Revision, reasons: Iterable[str]) -> bool:
        """Install the packages whose absence explains these failures. Return False if none does."""
        return self._environments.supply(self.library, revision, reasons)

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
        only if no other revision would fare better. An engine's steps get a second run.
        """
        keep, only = keep or (lambda revision, results: None), only or {}

        def attempt(cases: Sequence[Case]) -> list[_Part]:
            run = Run(secrets.token_hex(6), purpose, tuple(r.short_name for r in revisions))
            parts = [
                _Part(run, r, self._shapes(cases, purpose), only.get(r, cases)) for r in revisions
            ]
            self._run(parts, keep, self.quick or quick)
            return parts

        def supply_all(parts: Sequence[_Part]) -> bool:
            return bool([part for part in parts if not part.is_engine and self._supply(part)])

        measured: list[Measurements] = [{} for _ in revisions]
        steps = list(filter(self.is_step, cases))
        for group in filter(None, ([case for case in cases if not self.is_step(case)], steps)):
            for at, part in enumerate(retry_with_packages(partial(attempt, group), supply_all)):
                keep(part.revision, part.results)
                measured[at] = {**measured[at], **part.results}
        return measured

    def _shapes(self, cases: Iterable[Case], purpose: Purpose) -> list[Shape]:
        specs = {name: spec.sampled_for(purpose) for name, spec in self.catalog.workloads.items()}
        shapes: dict[object, Shape] = {}
        for case in cases:
            empty = Shape(specs[case.workload], case.params, [])
            shape = shapes.setdefault((case.workload, case.params), empty)
            shape.metrics.append(case.metric)
            if obstacle := self.catalog.obstacle(case):
                shape.give_up(Problem(Outcome.SKIPPED, obstacle), [case.metric])
        return list(shapes.values())

    def _run(self, parts: Sequence[_Part], keep: Keep, quick: bool) -> None:
        part_of = {shape: part for part in parts for shape in part.shapes}

        def keep_finished(shape: Shape) -> None:
            # A failure that a missing package may explain waits for `_supply`. Once stored as the
            # library's fault, it would outrank the same failure stored as the machine's.
            results = self._results(part := part_of[shape], [shape]).items()
            if certain := {case: r for case, r in results if not _may_lack_a_package(r)}:
                keep(part.revision, certain)

        sampler = replace(self.sampler, quick=quick, on_finish=keep_finished)
        if runnable := [part for part in parts if still_open(part.shapes)]:
            with self.turn(), self._storage.measuring():
                if sides := [side for part in runnable if (side := self._install(part))]:
                    outputs = self._baseline.outputs_for(sides[0].shapes, sampler)
                    sides = [Side(suite.with_suite(baseline=outputs), s) for suite, s in sides]
                    sample_all(sampler, sides)
        for part in parts:
            part.results = self._results(part, part.shapes)

    def _install(self, part: _Part) -> Side | None:
        """Install the part's revision. If that fails, so do all of its shapes."""
        shapes = still_open(part.shapes)
        try:
            if part.revision in self.upcoming and not part.is_engine:
                self._compile_ahead(part.revision, shapes)
            installed = self.suites.installed(part.revision, whole=part.is_engine)
        except InstallError as error:
            self._storage.require_cache()
            part.build_log = error.log
            problem = Problem(Outcome.FAILED, str(error), provisional=True, fault=error.fault)
            give_up_all(shapes, problem)
            return None
        part.versions = installed.versions
        give_up_each(shapes, self._wrong_as_compiled.pop(part.revision, {}))
        wanted = {(case.workload, case.params) for case in part.wanted}
        for shape in shapes:
            if (shape.spec.name, shape.params) not in wanted:
                shape.metrics.clear()  # It keeps its place, since all sides list the same shapes.
        return Side(installed, shapes)

    def _compile_ahead(self, revision: Revision, shapes: Sequence[Shape]) -> None:
        """Install and compile this revision and the next few. All of it ends before any sample."""
        self.upcoming.remove(revision)
        others = min(max(2, usable_cores()), MOST_WORKERS) - 1
        batch, self.upcoming = [revision, *self.upcoming[:others]], self.upcoming[others:]
        if len(batch) > 1 and (batch := self._environments.install_all(self.library, batch)):
            self.progress(f"compiling {', '.join(revision.label for revision in batch)}")
            shapes = [shape for shape in shapes if shape.spec.style is Style.WORKLOAD]
            wrong = compile_ahead(self.sampler, list(map(self.suites.installed, batch)), shapes)
            self._wrong_as_compiled.update(zip(batch, wrong, strict=True))

    def _results(self, part: _Part, shapes: Iterable[Shape]) -> dict[Case, Measurement]:
        self._storage.require_cache()
        library, versions = self.library, dict(part.versions)
        if part.is_engine or library.overrides.pinned:
            versions |= {HOST_PREFIX + name: version for name, version in self.stack.items()}
        env = library.engine.env if part.is_engine else library.env
        shared = conditions(library, self.machine, part.run, versions, env, part.build_log)
        results = {case: r for shape in shapes for case, r in shape.measurements(shared).items()}
        if any(result.outcome is Outcome.FAILED for result in results.values()):
            self._storage.require_room()
        return results

    def _supply(self, part: _Part) -> bool:
        """Return True if the revision has now got a package that it lacked.

        If such a package cannot be had, the failures that it explains become the machine's.
        """
        failed = {case: r for case, r in part.results.items() if _may_lack_a_package(r)}
        reasons = dict.fromkeys(failure.reason for failure in failed.values())
        try:
            if self.supply(part.revision, reasons):
                return True
            unmet = self._environments.stack_remedies(self.library, part.revision, reasons)
            remedies = {case: unmet.get(failure.reason) for case, failure in failed.items()}
        except InstallError as error:
            remedies = {case: str(error) for case, failure in failed.items() if failure.provisional}
        for case in filter(remedies.get, failed):
            reason = portable(f"{failed[case].reason.rstrip('.')}. {remedies[case]}")
            ours = replace(failed[case], fault=Fault.MACHINE, provisional=True, reason=reason)
            part.results[case] = ours
        return False


def _may_lack_a_package(result: Measurement) -> bool:
    return result.outcome is Outcome.FAILED and suggests_a_missing_package(result.reason)
