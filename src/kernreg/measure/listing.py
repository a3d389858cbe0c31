"""The cases that only an installed version can tell: a script's, and those of `Cases(function)`."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from kernreg.errors import InstallError
from kernreg.measure.scripts import run_script
from kernreg.measure.session import Session
from kernreg.model.catalog import Catalog
from kernreg.model.measurement import Outcome, Params
from kernreg.model.revision import Revision
from kernreg.model.specs import Style, WorkloadSpec
from kernreg.patterns import matcher
from kernreg.worker.messages import Problem


def list_cases(
    session: Session,
    revisions: Sequence[Revision],
    has_run: Callable[[WorkloadSpec, Revision], bool] = lambda *_: False,
) -> None:
    """Add them to the session's catalog. A script is not run again where it `has_run`."""
    for spec in _worth_listing(session.catalog, session.patterns):
        reason, is_script = "none of the versions has any", spec.style is Style.SCRIPT
        for revision in (each for each in revisions if not (is_script and has_run(spec, each))):
            session.progress(f"listing the cases of {spec.name} in {revision}")
            answer = _shapes(session, spec, revision)
            with suppress(InstallError):
                while isinstance(answer, Problem) and session.supply(revision, [answer.reason]):
                    answer = _shapes(session, spec, revision)
            if isinstance(answer, Problem):  # which comes again with any case that it gets
                reason = answer.reason
            else:
                cases = (spec.case(spec.metrics[0].name, each) for each in answer)
                session.catalog = session.catalog.including(cases)
        if not (is_script or session.catalog.workloads[spec.name].shapes):
            said = {spec.name: f"{spec.name} lists no case: {reason}"}
            session.catalog = replace(session.catalog, broken={**session.catalog.broken, **said})


def _worth_listing(catalog: Catalog, patterns: Sequence[str]) -> list[WorkloadSpec]:
    """A script takes a whole run, which is spared if each pattern is for something else."""
    matched = [{case.workload for case in filter(matcher([p]), catalog.cases())} for p in patterns]

    def is_wanted(spec: WorkloadSpec) -> bool:
        names = [spec.case(metric.name, shape) for metric in spec.metrics for shape in spec.whole]
        named = any(spec.name in own or not own for own in matched)
        return spec.style is not Style.SCRIPT or named or any(map(matcher(patterns), names))

    return [spec for spec in catalog.by_version if not spec.obstacle and is_wanted(spec)]


def _shapes(session: Session, spec: WorkloadSpec, revision: Revision) -> Iterable[Params] | Problem:
    try:
        installed = session.suites.installed(revision)
    except InstallError as error:
        return Problem(Outcome.FAILED, str(error))
    if spec.style is not Style.SCRIPT:
        shapes: Iterable[Params] | Problem = installed.shapes_of(spec)
        return shapes
    with session.turn():
        run = run_script(installed, spec.name, session.sampler, {})
    return run.cases or run.ending or ()
