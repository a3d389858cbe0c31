"""Comparing the machine code of two versions: their binaries, and what their workloads launch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.environment.host import any_host
from kernreg.environment.installation import Installation
from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine
from kernreg.environment.overrides import overrides_of
from kernreg.measure.binaries import read_folder, read_wheel
from kernreg.measure.compiling import Shapes, compile_sides
from kernreg.measure.listing import list_cases
from kernreg.measure.session import Session
from kernreg.model.code import Binaries
from kernreg.model.kernels import without_parameters
from kernreg.model.measurement import engine_workloads
from kernreg.model.overrides import NO_OVERRIDES, Overrides
from kernreg.model.revision import Revision
from kernreg.model.specs import Style
from kernreg.model.targets import Target
from kernreg.report.code import CodeDiff
from kernreg.results import compiled as stored_code
from kernreg.results.store import Store
from kernreg.system.terminal import Progress

_ONLY_READ = "Its Triton and JIT kernels are not compared."


def diff_wheels(old: Path, new: Path, target: Target) -> CodeDiff:
    base, head = (read_wheel(wheel, target) for wheel in (old, new))
    labels = (old.name, new.name) if old.name != new.name else (str(old), str(new))
    return CodeDiff(labels, target, (base, head), notes=[_ONLY_READ])


class Differ:
    def __init__(
        self, library: Library, target: Target, patterns: Sequence[str], progress: Progress
    ) -> None:
        self._target, self._patterns, self._progress = target, patterns, progress
        self._library, self._store = library, Store.of(library)
        self._environments = Environments(Workspace.of(library).cache, progress)
        self._records = self._store.records()

    @cached_property
    def _session(self) -> Session:
        machine, library, target = Machine.detect(), self._library, self._target
        if not machine.gpu:
            library = library.overridden(self._stored_stack())
        absent = Machine(target.arch, machine.cpu, target.gpu)
        return Session(library, absent, self._progress, self._patterns)

    def _stored_stack(self) -> Overrides:
        """Return the triton of the newest stored results, for a machine that has no GPU.

        Their torch comes too if the host's is built for CPUs, as GPU libraries seldom import then.
        An engine's steps do not count, since they run on a stack of their own.
        """
        usual = (r for r in self._records if not r.series.overrides and "gpu" in r.series.machine)
        results = [item for record in usual for item in record.measurements.items()]
        engines = engine_workloads(case for case, _ in results)
        of_kernels = (r for case, r in results if r.samples and case.workload not in engines)
        newest = max(of_kernels, key=lambda result: result.taken, default=None)
        if not newest or self._library.overrides.pinned:
            return NO_OVERRIDES
        host, versions = self._environments.host, newest.conditions.versions
        names = {"triton"} if host.cuda or host.hip else {"triton", "torch"}
        names = (names - self._library.replaced()) & versions.keys()
        return overrides_of(f"{name}=={versions[name].partition('+')[0]}" for name in names)

    def diff(self, base: Revision, head: Revision) -> CodeDiff:
        """A wheel with compiled kernels is only read, unless some workloads are asked for.

        Its workloads would take its whole stack, and mostly call those kernels anyway.
        """
        then, now = map(self._binaries, (base, head))
        diff = CodeDiff((str(base), head.label), self._target, (then, now), self._launchers())
        asked = self._patterns or base.overrides or head.overrides
        if self._is_wheel(head) and (then.has_any or now.has_any) and not asked:
            return replace(diff, notes=[f"{_ONLY_READ} Add -b . to compile its workloads."])
        shapes, left_out = self._shapes((base, head))
        old, new = compile_sides(self._session, (base, head), shapes, self._target)
        doubts = self._session.catalog.errors
        return replace(diff, compiled=(old, new), left_out=left_out, doubts=doubts)

    def keep(self, releases: Sequence[Revision]) -> None:
        shapes, _ = self._shapes(releases)
        sides = compile_sides(self._session, releases, shapes, self._target)
        for release, compiled in zip(releases, sides, strict=True):
            stored_code.add(self._store.folder, self._target.arch, release.name, compiled)

    def _is_wheel(self, revision: Revision) -> bool:
        return not (revision.is_commit or self._library.recipe)

    def _binaries(self, revision: Revision) -> Binaries:
        if self._is_wheel(revision):
            host = any_host()
            bare = Installation(Path(host.executable), host=host)
            site = self._environments.builder.site(self._library, revision, bare)
        else:
            site = self._session.suites.installed(revision).installation.path[0]
        self._progress(f"reading the machine code of {revision}")
        return read_folder(site, self._target, str(revision))

    def _launchers(self) -> Mapping[str, set[str]]:
        """Return the workloads that launched each kernel in any stored result, by its name."""
        results = (item for record in self._records for item in record.measurements.items())
        launched = {(k.name, case.workload) for case, result in results for k in result.kernels}
        workloads = defaultdict(set)
        for name, workload in launched:
            workloads[without_parameters(name)].add(workload)
        return workloads

    def _shapes(self, revisions: Sequence[Revision]) -> tuple[Shapes, dict[str, str]]:
        """Return the shapes to compile, and why each other workload that is asked for has none."""
        session = self._session
        session.named = revisions
        catalog = session.catalog
        compilable = {n: s for n, s in catalog.workloads.items() if s.style is Style.WORKLOAD}
        left_out = dict.fromkeys(catalog.workloads.keys() - compilable.keys(), "it is no Workload")
        session.catalog = replace(catalog, workloads=compilable)
        list_cases(session, revisions)
        shapes = {}
        for case in session.catalog.select(self._patterns) if compilable else ():
            spec = session.catalog.workloads[case.workload]
            if obstacle := spec.obstacle or ("" if spec.on_gpu else "runs on the CPU"):
                left_out[spec.name] = f"it {obstacle}"
            else:
                shapes[spec.name, case.params] = spec, case.params
        return list(shapes.values()), left_out
