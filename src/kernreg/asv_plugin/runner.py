"""Measure one commit's benchmarks for asv, and save them."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakSet

from asv import runner
from asv.benchmarks import Benchmarks
from asv.console import log
from asv.util import UserError

from kernreg.asv_plugin.environment import KernregEnvironment
from kernreg.asv_plugin.messages import user_errors
from kernreg.model.measurement import Case, Measurement, Outcome
from kernreg.privacy import scrub
from kernreg.report.summary import problems, tracebacks
from kernreg.results.codec import asv_value, read_record
from kernreg.results.store import Store
from kernreg.text import inert, printable

# These Results objects of asv's were stored while they were measured, and need no saving.
_measured: WeakSet[Any] = WeakSet()


class AnnouncingBenchmarks(Benchmarks):  # type: ignore[misc]
    """Tell the environments which commits will be run. asv gives that list only to discovery."""

    @classmethod
    def discover(cls, conf: Any, repo: Any, envs: Any, commits: list[str], **options: Any) -> Any:
        for env in envs:
            _ours(env).expect(commits)
        benchmarks = Benchmarks.discover(conf, repo, envs, commits, **options)
        benchmarks.save = envs[0].prepare
        return benchmarks


@user_errors()
def run_benchmarks(
    benchmarks: Any,
    env: Any,
    results: Any,
    *,
    quick: bool = False,
    profile: bool = False,
    extra_params: Mapping[str, Any] | None = None,
    append_samples: bool = False,
    show_stderr: bool = False,
    **_: Any,
) -> Any:
    """Replace asv's function, which would start a process for every case."""
    if profile or extra_params:
        raise UserError(
            "kernreg's workers take no --profile or --attribute. Set attributes on the workload."
        )
    session = _ours(env).session
    session.quick, listed = quick, set(session.catalog.cases())
    cases = [
        case
        for name, benchmark in benchmarks.items()
        for index, case in enumerate(_grid(benchmark))
        if index in (benchmarks.benchmark_selection[name] or [0]) and case in listed
    ]
    if not cases:
        raise UserError("The chosen benchmarks have no such case. Widen --bench.")
    session.catalog.require_runnable(cases)

    revision = env.history.resolve(results.commit_hash)
    store = env.sink.store
    env.prepare()
    env.sink.earlier = store.get(revision, env.planner.series) if append_samples else None
    with log.indent():
        record = env.planner.measure(revision, cases)
        store.fold_journals()
        for name in sorted(benchmarks):
            _show(results, benchmarks[name], record.measurements)
        for problem in problems([record]):
            log.warning(printable(problem))
        for frames in tracebacks(record.measurements) if show_stderr else ():
            log.error(inert(scrub(frames)))
    _measured.add(results)
    return results


@user_errors()
def save(results: Any, result_dir: str) -> None:
    """Replace `Results.save`, which would drop the samples and kernreg's notes."""
    if results in _measured:
        return
    # `asv rm` has taken some benchmarks out.
    store = Store(Path(result_dir))
    record = read_record(store.folder / results._filename)
    kept = set(results.get_all_result_keys())
    superseded = tuple(older for older in record.superseded if older[0].benchmark in kept)
    record = record.only(case for case in record.measurements if case.benchmark in kept)
    store.replace(replace(record, superseded=superseded))


def _ours(env: Any) -> KernregEnvironment:
    if not isinstance(env, KernregEnvironment):
        raise UserError("Workloads run only in kernreg's environment. Drop -E and --python.")
    return env


def _grid(benchmark: Mapping[str, Any]) -> list[Case]:
    name, standalone = benchmark["name"], benchmark.get("standalone", False)
    return [Case(name, params, standalone) for params in itertools.product(*benchmark["params"])]


def _show(results: Any, benchmark: Mapping[str, Any], measured: Mapping[Case, Measurement]) -> None:
    """Add the measurements to asv's results, and have asv print them."""
    grid, listed = _grid(benchmark), set(map(tuple, benchmark.get("cases", ())))
    cells = [measured.get(case) for case in grid]
    failed = any(cell and cell.outcome in (Outcome.FAILED, Outcome.WRONG) for cell in cells)
    result = runner.BenchmarkResult(
        result=[asv_value(cell) for cell in cells],
        samples=[list(cell.samples) if cell else None for cell in cells],
        number=[1] * len(cells),
        errcode=int(failed),
        stderr="",
        profile=None,
    )
    # asv would show a combination that is no case as failed, once other shapes are stored.
    holes = {case for case in grid if listed and case.params not in listed}
    selected = [index for index, case in enumerate(grid) if case in measured or case in holes]
    results.add_result(benchmark, result, record_samples=True, selected_idx=selected)
    log.step()
    if any(cell and cell.outcome is not Outcome.SKIPPED for cell in cells):
        log.info(benchmark["name"], reserve_space=True)
        runner.log_benchmark_result(results, benchmark)
