"""The cases that only an installed version can tell.

They are a script's, those of `Cases(function)`, and those of a plain asv benchmark whose `params`
may come from the library.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from kernreg.environment.installation import Installation
from kernreg.errors import InstallError
from kernreg.measure.conditions import worker_env
from kernreg.measure.discovery import PASSED_OVER, Listed, describe
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.scripts import run_script
from kernreg.measure.session import Session
from kernreg.model.catalog import Catalog
from kernreg.model.measurement import Outcome, Params
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.specs import Style, WorkloadSpec
from kernreg.patterns import matcher
from kernreg.results.store import Store
from kernreg.worker.messages import Problem


def list_cases(
    session: Session,
    revisions: Sequence[Revision],
    has_run: Callable[[WorkloadSpec, Revision], bool] = lambda *_: False,
    stored: Store | None = None,
) -> None:
    """Add them to the session's catalog.

    A script or a plain asv benchmark is not asked again in a version where it `has_run`.
    """
    lister = _Lister(session)
    for spec in _worth_listing(session.catalog, session.patterns):
        reason, is_script = "none of the versions has any", spec.style is Style.SCRIPT
        listed: set[Params] = set()
        due = [r for r in revisions if spec.style is Style.WORKLOAD or not has_run(spec, r)]
        for revision in due:
            answer = lister.shapes(spec, revision)
            if isinstance(answer, Problem):  # which comes again with any case that it gets
                reason = answer.reason
            else:
                listed.update(answer)
                cases = (spec.case(spec.metrics[0].name, each) for each in answer)
                session.catalog = session.catalog.including(cases)
        if stored and due and spec.style is Style.ASV and not session.catalog.narrowed:
            lister.drop_edited_out(spec, {*spec.shapes} - listed, stored)
        if not (is_script or session.catalog.workloads[spec.name].shapes):
            said = {spec.name: f"{spec.name} lists no case: {reason}"}
            session.catalog = replace(session.catalog, broken={**session.catalog.broken, **said})


def _worth_listing(catalog: Catalog, patterns: Sequence[str]) -> list[WorkloadSpec]:
    """A script takes a whole run, which is spared if each pattern is for something else."""
    matched = [{case.workload for case in filter(matcher([p]), catalog.cases())} for p in patterns]

    def is_wanted(spec: WorkloadSpec) -> bool:
        names = [
            spec.case(metric.name, shape)
            for metric in spec.metrics
            for shape in spec.exit_status_shapes
        ]
        named = not patterns or any(spec.name in own or not own for own in matched)
        return spec.style is Style.WORKLOAD or named or any(map(matcher(patterns), names))

    return [spec for spec in catalog.by_version if not spec.obstacle and is_wanted(spec)]


class _Lister:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._listings: dict[Installation, Listed] = {}
        self._records: list[Record] | None = None

    def shapes(self, spec: WorkloadSpec, revision: Revision) -> Collection[Params] | Problem:
        """Return the shapes that this version lists, once it has the packages that it lacks."""
        answer = self._ask(spec, revision)
        with suppress(InstallError):
            while isinstance(answer, Problem) and self._session.supply(revision, [answer.reason]):
                answer = self._ask(spec, revision)
        return answer

    def drop_edited_out(self, spec: WorkloadSpec, unlisted: set[Params], store: Store) -> None:
        """Retire each stored shape that even the last version to run it no longer lists.

        The benchmark has then been edited, and the shape must not count as lost by the library.
        """
        if unlisted and self._records is None:
            self._records = store.records()
        for shape in unlisted:
            case = spec.case(spec.metrics[0].name, shape)
            ran = [r for r in self._records or () if (m := r.measurements.get(case)) and m.samples]
            answer = self.shapes(spec, ran[-1].revision) if ran else [shape]
            if not isinstance(answer, Problem) and shape not in answer:
                catalog = self._session.catalog
                dropped = catalog.dropped | {(spec.name, shape)}
                self._session.catalog = replace(catalog, dropped=dropped).including(())

    def _ask(self, spec: WorkloadSpec, revision: Revision) -> Collection[Params] | Problem:
        session = self._session
        try:
            installed = session.suites.installed(revision)
        except InstallError as error:
            return Problem(Outcome.FAILED, str(error))
        if spec.style is Style.ASV:
            return self._of_plain_asv(spec, revision, installed)
        session.progress(f"listing the cases of {spec.name} in {revision}")
        if spec.style is Style.WORKLOAD:
            shapes: Collection[Params] | Problem = installed.shapes_of(spec)
            return shapes
        with session.turn():
            run = run_script(installed, spec, session.sampler, {})
        return run.cases or run.ending or ()

    def _of_plain_asv(
        self, spec: WorkloadSpec, revision: Revision, installed: InstalledSuite
    ) -> Collection[Params] | Problem:
        """One worker lists all the benchmarks of a version, since a suite may have hundreds."""
        if (key := installed.installation) not in self._listings:
            self._session.progress(f"listing the benchmarks of {revision}")
            skipped = dict.fromkeys(self._session.catalog.passed_over, PASSED_OVER)
            self._listings[key] = describe(
                installed.suite,
                self._session.machine.gpu,
                key,
                ((), skipped),
                worker_env(installed.env, installed.jit),
            )
        specs, problems = self._listings[key]
        if own := next((each for each in specs if each.name == spec.name), None):
            return own.shapes
        return next((p for module, p in problems.items() if spec.name.startswith(module)), ())
