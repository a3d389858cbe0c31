"""The tables of the newest results: on a workload's page, and side by side."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernreg.model.series import Series
from kernreg.model.specs import WorkloadSpec
from kernreg.model.timeline import Timeline
from kernreg.report import details
from kernreg.report.changes import metric_name
from kernreg.report.details import Results
from kernreg.report.reader import ResultsReader
from kernreg.report.stacks import listed
from kernreg.report.table import Cell, Row, Table
from kernreg.site.addresses import series_key
from kernreg.site.operations import across_libraries
from kernreg.site.project import Project
from kernreg.verdict.budgets import budgets_on

_RIVALS, _OTHERS = "Operations with several implementations", "Baselines and outputs"
_ALONE, _BUDGETS = "Operations with one implementation", "Budgets, on every GPU"


class Chapter(NamedTuple):
    """Tables of one kind, in the order of their titles."""

    machine: str
    """It is empty if the tables are about all machines."""
    title: str
    tables: list[Table]


class _Newest(NamedTuple):
    project: Project
    timeline: Timeline
    results: Results


def workload_tables(reader: ResultsReader, timeline: Timeline, spec: WorkloadSpec) -> list[Table]:
    if not (results := reader.newest(spec, timeline)):
        return []
    place = ", ".join([timeline.machine, *results.record.series.in_words])
    return [_remarked(table, place) for table in details.tables(results, reader.baseline(results))]


def rival_tables(reader: ResultsReader, projects: Sequence[Project]) -> list[Chapter]:
    operations: dict[object, list[_Newest]] = defaultdict(list)
    with_facts: dict[object, list[_Newest]] = defaultdict(list)
    with_baseline: dict[object, _Newest] = {}
    for newest in (newest for project in projects for newest in _newest(reader, project)):
        project, timeline, results = newest
        spec, series = results.spec, results.record.series
        if spec.operation and results.shapes:
            setting = series.machine_name, series.timer, series.stack, series.overrides
            operations[spec.operation, spec.param_names, setting].append(newest)
        elif spec.baseline:  # Two workloads that are each other's baseline share one table.
            other = spec.baseline if ":" in spec.baseline else f"{project.name}:{spec.baseline}"
            pair = frozenset([f"{project.name}:{spec.name}", other])
            with_baseline[pair, timeline.machine] = newest
        elif any(map(results.facts, results.shapes)):
            module = spec.name.rpartition(".")[0]
            with_facts[timeline, module, spec.param_names, results.record.revision].append(newest)

    chapters: dict[tuple[str, str], list[Table]] = defaultdict(list)
    for group in operations.values():
        if (table := across_libraries([newest.results for newest in group])).rows:
            title = _RIVALS if group[1:] else _ALONE
            chapters[group[0].timeline.machine, title].append(_sourced(table, group))
    for newest in with_baseline.values():
        table = _against(newest.results, reader.baseline(newest.results))
        chapters[newest.timeline.machine, _OTHERS].append(_sourced(table, [newest]))
    for group in with_facts.values():
        table = details.outputs([newest.results for newest in group])
        chapters[group[0].timeline.machine, _OTHERS].append(_sourced(table, group))
    for project in projects:
        for spec in (spec for spec in project.catalog.workloads.values() if spec.budgets):
            chapters["", _BUDGETS].append(_budgets(reader, project, spec))
    return [
        Chapter(*key, sorted(chapters[key], key=lambda table: table.title.casefold()))
        for key in sorted(chapters, key=lambda k: [_RIVALS, _OTHERS, _BUDGETS, _ALONE].index(k[1]))
    ]


def _newest(reader: ResultsReader, project: Project) -> Iterator[_Newest]:
    """Among series that differ only in Python or build, the one with the newest version counts."""
    ranks = {name: rank for rank, name in enumerate(project.versions)}

    def rank(newest: _Newest) -> tuple[bool, int]:
        return bool(newest.results.shapes), ranks.get(newest.results.record.revision.name, -1)

    for spec in project.catalog.workloads.values():
        found = [_Newest(project, t, r) for t in project.timelines if (r := reader.newest(spec, t))]
        kept: list[Series] = []
        for newest in sorted(found, key=rank, reverse=True):
            if not any(map((series := newest.results.record.series).times_like, kept)):
                kept.append(series)
                yield newest


def _sourced(table: Table, sources: Sequence[_Newest]) -> Table:
    """Add where and when the table was measured, and a link to the history of each workload."""
    links = {
        f"{results.spec.title} in {p.name}": p.page(results.spec.name, machine=series_key(timeline))
        for p, timeline, results in sources
    }
    days = (f"{result.taken:%Y-%m-%d}" for source in sources for result in source.results.measured)
    stacks = dict.fromkeys(listed(source.results.stack) for source in sources)
    machine = sources[0].timeline.machine
    return _remarked(replace(table, links=links), machine, *stacks, max(days, default=""))


def _remarked(table: Table, *remarks: str) -> Table:
    return replace(table, remark=" · ".join(filter(None, [table.remark, *remarks])))


def _against(results: Results, baseline: Results | None) -> Table:
    if baseline and (table := details.against(results, baseline)).rows:
        return table
    reason = _skip_reason(results) or "its baseline has no results for these shapes"
    return Table(f"{results} against its baseline", [], f"No figures: {reason}")


def _budgets(reader: ResultsReader, project: Project, spec: WorkloadSpec) -> Table:
    """Return a row for each budget, measured or not, and one for each machine that has none."""
    units = {metric.name: metric.unit for metric in spec.metrics}
    newest = {t: results for t in project.timelines if (results := reader.newest(spec, t))}
    budgets = {t: budgets_on(results.record.series.machine, spec) for t, results in newest.items()}
    rows: list[Row] = []
    for budget in spec.budgets:
        shape = details.labelled(list(budget.where), [tuple(map(str, budget.where.values()))])[1]
        limit = Cell.amount(budget.limit, units[budget.metric])
        row = {"GPU": Cell(budget.gpu), "shape": Cell(shape or "any"), "budget": limit}
        narrowed = replace(spec, budgets=(budget,))
        measured = [
            row | cells
            for timeline, results in newest.items()
            if budget in budgets[timeline]
            for cells in _budgeted(timeline, replace(results, spec=narrowed))
        ]
        rows += measured or [row | {"state": Cell("not measured")}]
    rows += [
        {"GPU": Cell(timeline.machine), "state": Cell("no budget", aside=_skip_reason(results))}
        for timeline, results in newest.items()
        if not budgets[timeline]
    ]
    title = f"{spec.title} of {project.name} against its budget"
    links = {project.name: project.page(spec.name)} if newest else {}
    return Table(title, rows, spec.summary, keys=["GPU"], links=links)


def _budgeted(timeline: Timeline, results: Results) -> Iterator[Row]:
    for case, result, limit in results.budgeted():
        state: str = result.outcome
        if result.samples:
            state = "over budget" if limit.is_broken_by(result.value) else "within budget"
        yield {
            "shape": Cell(details.labelled(results.spec.param_names, [case.params])[1]),
            "version": Cell(results.record.revision.label, aside=timeline.machine),
            metric_name(timeline, case): Cell.of(result, timeline.definitions[case.benchmark].unit),
            "state": Cell(state),
        }


def _skip_reason(results: Results) -> str:
    """Return why the workload was skipped, or "" if it ran."""
    stored = () if results.shapes else results.record.measurements.items()
    return next((own.reason for case, own in stored if case.workload == results.spec.name), "")
