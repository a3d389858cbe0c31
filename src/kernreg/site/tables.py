"""Which tables the site shows, of the newest results."""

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
from kernreg.site.operations import across_libraries
from kernreg.site.project import Project, key_of
from kernreg.verdict.budgets import budgets_on


class _Newest(NamedTuple):
    project: Project
    timeline: Timeline
    results: Results


def workload_tables(reader: ResultsReader, timeline: Timeline, spec: WorkloadSpec) -> list[Table]:
    if not (results := reader.newest(spec, timeline)):
        return []
    tables = details.tables(results, reader.baseline(results))
    place = [timeline.machine, *results.record.series.in_words]
    return [
        replace(t, remark=" · ".join(filter(None, (t.remark, ", ".join(place))))) for t in tables
    ]


def side_by_side(reader: ResultsReader, projects: Sequence[Project]) -> list[Table]:
    """The operations, those with most libraries first, and then any other table."""
    newest = [each for project in projects for each in _newest(reader, project)]
    rivals: dict[object, list[_Newest]] = defaultdict(list)
    kin: dict[object, list[_Newest]] = defaultdict(list)
    others: dict[object, Table] = {}
    for each in newest:
        project, timeline, results = each
        spec, series = results.spec, results.record.series
        if spec.operation and results.shapes:
            place = series.machine_name, series.timer, series.stack, series.overrides
            rivals[spec.operation, spec.param_names, place].append(each)
        elif spec.baseline:  # of two that are each other's baseline, one table is enough
            other = spec.baseline if ":" in spec.baseline else f"{project.name}:{spec.baseline}"
            names = frozenset([f"{project.name}:{spec.name}", other])
            others[names, timeline.machine] = _of(
                [each], _against(results, reader.baseline(results))
            )
        elif any(map(results.facts, results.shapes)):
            module = spec.name.rpartition(".")[0]
            kin[timeline, module, spec.param_names, results.record.revision].append(each)
    others |= {k: _of(own, details.outputs([e.results for e in own])) for k, own in kin.items()}
    for project in projects:
        for name, spec in project.catalog.workloads.items():
            if spec.budgets:
                links = {project.name: project.page(name)} if name in project.pages else {}
                others[project, name] = replace(_budgets(reader, project, spec), links=links)
    raced = sorted(rivals.values(), key=lambda own: (-len(own), own[0].results.spec.operation))
    several = len({own[0].timeline.machine for own in raced}) > 1
    operations = (_race(own, name_machine=several) for own in raced)
    rest = sorted(others.values(), key=lambda table: (not table.rows, len(table.rows)))
    return [*(table for table in operations if table.rows), *rest]


def _newest(reader: ResultsReader, project: Project) -> Iterator[_Newest]:
    """Of series that differ only in Python or build, the one with the newest version counts."""
    ranks = {name: rank for rank, name in enumerate(project.known)}

    def rank(each: _Newest) -> tuple[bool, int]:
        return bool(each.results.shapes), ranks.get(each.results.record.revision.name, -1)

    for spec in project.catalog.workloads.values():
        found = [_Newest(project, t, r) for t in project.series if (r := reader.newest(spec, t))]
        kept: list[Series] = []
        for each in sorted(found, key=rank, reverse=True):
            if not any(map((series := each.results.record.series).times_like, kept)):
                kept.append(series)
                yield each


def _race(rivals: Sequence[_Newest], *, name_machine: bool) -> Table:
    table = _of(rivals, across_libraries([each.results for each in rivals]))
    return replace(table, title=table.title + f" on {rivals[0].timeline.machine}" * name_machine)


def _of(sources: Sequence[_Newest], table: Table) -> Table:
    """With where and when it was measured, and the way to each history."""
    links = {
        f"{p.title(results.spec.name)} in {p.name}": p.page(results.spec.name, machine=key_of(t))
        for p, t, results in sources
    }
    taken = [each.taken for *_, results in sources for each in results.measured]
    stacks = dict.fromkeys(listed(each.results.stack) for each in sources)
    place = [sources[0].timeline.machine, *stacks, f"{max(taken):%Y-%m-%d}" if taken else ""]
    return replace(table, remark=" · ".join(filter(None, [table.remark, *place])), links=links)


def _against(results: Results, baseline: Results | None) -> Table:
    if baseline and (table := details.against(results, baseline)).rows:
        return table
    reason = "its baseline has no results for these shapes" if results.shapes else _skip(results)
    return Table(f"{results} against its baseline", [], f"No figures: {reason}")


def _budgets(reader: ResultsReader, project: Project, spec: WorkloadSpec) -> Table:
    """A row for each budget, measured or not, and one for each machine that has none."""
    units = {metric.name: metric.unit for metric in spec.metrics}
    newest = {t: results for t in project.series if (results := reader.newest(spec, t))}
    rows: list[Row] = []
    for budget in spec.budgets:
        shape = details.labelled(list(budget.where), [tuple(map(str, budget.where.values()))])[1]
        row = {
            "GPU": Cell(budget.gpu),
            "shape": Cell(shape or "any"),
            "budget": Cell.amount(budget.limit, units[budget.metric]),
        }
        rows += [
            row | cells
            for timeline, results in newest.items()
            if budget in budgets_on(results.record.series.machine, spec)
            for cells in _judged(timeline, replace(results, spec=replace(spec, budgets=(budget,))))
        ] or [row | {"state": Cell("not measured")}]
    rows += [
        {"GPU": Cell(timeline.machine), "state": Cell("no budget", aside=_skip(results))}
        for timeline, results in newest.items()
        if not budgets_on(results.record.series.machine, spec)
    ]
    return Table(
        f"{spec.title} of {project.name} against its budget", rows, spec.summary, keys=["GPU"]
    )


def _judged(timeline: Timeline, results: Results) -> Iterator[Row]:
    for case, each, limit in results.budgeted():
        state = (
            "over budget" if each.samples and limit.is_broken_by(each.value) else "within budget"
        )
        yield {
            "shape": Cell(details.labelled(results.spec.param_names, [case.params])[1]),
            "version": Cell(results.record.revision.label, aside=timeline.machine),
            metric_name(timeline, case): Cell.of(each, timeline.definitions[case.benchmark].unit),
            "state": Cell(state if each.samples else each.outcome),
        }


def _skip(results: Results) -> str:
    """Why it was skipped, if it was."""
    if results.shapes:
        return ""
    stored = results.record.measurements.items()
    return next((each.reason for case, each in stored if case.workload == results.spec.name), "")
