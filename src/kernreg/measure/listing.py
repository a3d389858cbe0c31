"""Listing the cases that only an installed version can tell.

They are a script's, those of `Cases(function)`, and those of a plain asv benchmark whose `params`
may come from the library.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial

from kernreg.environment.installation import Installation
from kernreg.errors import InstallError
from kernreg.measure.discovery import PASSED_OVER, Listing, describe
from kernreg.measure.installed import retry_with_packages
from kernreg.measure.scripts import run_script
from kernreg.measure.session import Session
from kernreg.model.catalog import Catalog
from kernreg.model.measurement import Outcome, Params
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.specs import Style, WorkloadSpec
from kernreg.patterns import matcher
from kernreg.results.store import Store
from kernreg.worker.messages import Load, Problem

_Answer = Collection[Params] | Problem


def list_cases(
    session: Session,
    revisions: Sequence[Revision],
    has_run: Callable[[WorkloadSpec, Revision], bool] = lambda *_: False,
    stored: Store | None = None,
) -> None:
    """Add the cases of these revisions to the session's catalog.

    A script or a plain asv benchmark is not asked again in a version where it `has_run`.
    """
    lister = _Lister(session, stored)
    for spec in _worth_listing(session.catalog, session.patterns):
        reason = "none of the versions has any"
        listed: set[Params] = set()
        due = [r for r in revisions if spec.style is Style.WORKLOAD or not has_run(spec, r)]
        for revision in due:
            # A problem needs no report here, since measuring any case meets it again.
            if isinstance(answer := lister.shapes(spec, revision), Problem):
                reason = answer.reason
            else:
                listed.update(answer)
                cases = (spec.case(spec.metrics[0].name, shape) for shape in answer)
                session.catalog = session.catalog.including(cases)
        if due and spec.style is Style.ASV and not session.catalog.narrowed:
            for shape in {*spec.shapes} - listed:
                lister.drop_if_edited_out(spec, shape)
        if spec.style is not Style.SCRIPT and not session.catalog.workloads[spec.name].shapes:
            broken = {**session.catalog.broken, spec.name: f"{spec.name} lists no case: {reason}"}
            session.catalog = replace(session.catalog, broken=broken)


def _worth_listing(catalog: Catalog, patterns: Sequence[str]) -> list[WorkloadSpec]:
    """Listing a script takes a whole run, which is spared if -b only selects other workloads."""
    matched = [{case.workload for case in filter(matcher([p]), catalog.cases())} for p in patterns]

    def is_wanted(spec: WorkloadSpec) -> bool:
        shapes = spec.exit_status_shapes
        cases = [spec.case(metric.name, shape) for metric in spec.metrics for shape in shapes]
        named = not patterns or any(spec.name in names or not names for names in matched)
        return spec.style is Style.WORKLOAD or named or any(map(matcher(patterns), cases))

    return [spec for spec in catalog.by_version if not spec.obstacle and is_wanted(spec)]


class _Lister:
    def __init__(self, session: Session, store: Store | None) -> None:
        self._session, self._store = session, store
        self._listings: dict[Installation, Listing] = {}

    def shapes(self, spec: WorkloadSpec, revision: Revision) -> _Answer:
        def supply(answer: _Answer) -> bool:
            return isinstance(answer, Problem) and self._session.supply(revision, [answer.reason])

        return retry_with_packages(partial(self._ask, spec, revision), supply)

    def drop_if_edited_out(self, spec: WorkloadSpec, shape: Params) -> None:
        """Retire a stored shape if even the last version that ran it no longer lists it.

        The benchmark has then been edited, and the shape must not count as lost by the library.
        """
        case = spec.case(spec.metrics[0].name, shape)
        ran = [r for r in self._records if (result := r.measurements.get(case)) and result.samples]
        answer = self.shapes(spec, ran[-1].revision) if ran else [shape]
        if not isinstance(answer, Problem) and shape not in answer:
            dropped = self._session.catalog.dropped | {(spec.name, shape)}
            self._session.catalog = replace(self._session.catalog, dropped=dropped).including(())

    @cached_property
    def _records(self) -> list[Record]:
        return self._store.records() if self._store else []

    def _ask(self, spec: WorkloadSpec, revision: Revision) -> _Answer:
        session = self._session
        try:
            installed = session.suites.installed(revision)
        except InstallError as error:
            return Problem(Outcome.FAILED, str(error))
        if spec.style is Style.ASV:
            # One worker lists all the benchmarks of a version, since a suite may have hundreds.
            if (installation := installed.installation) not in self._listings:
                session.progress(f"listing the benchmarks of {revision}")
                skipped = Listing((), dict.fromkeys(session.catalog.passed_over, PASSED_OVER))
                self._listings[installation] = describe(
                    installed.suite, session.machine.gpu, installation, skipped, installed.variables
                )
            specs, problems = self._listings[installation]
            if found := next((listed for listed in specs if listed.name == spec.name), None):
                return found.shapes
            return next((p for module, p in problems.items() if spec.name.startswith(module)), ())
        session.progress(f"listing the cases of {spec.name} in {revision}")
        if spec.style is Style.SCRIPT:
            with session.turn():
                run = run_script(installed, spec, session.sampler, {})
            return run.cases or run.problem or ()
        with installed.worker() as worker:
            shapes: _Answer = worker.ask(Load(installed.suite, spec.name), spec.timeout)
            return shapes
