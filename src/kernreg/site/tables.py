"""Which tables the site shows, of the newest results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernreg.model.specs import WorkloadSpec
from kernreg.model.timeline import Timeline
from kernreg.report import details
from kernreg.report.changes import metric_name
from kernreg.report.details import Results
from kernreg.report.reader import ResultsReader
from kernreg.report.table import Cell, Row, Table
from kernreg.site.project import Project
from kernreg.verdict.budgets import budgets_on, exceeds


def workload_tables(reader: ResultsReader, timeline: Timeline, spec: WorkloadSpec) -> list[Table]:
    if not (results := reader.newest(spec, timeline)):
        return []
    tables = details.tables(results, reader.baseline(results))
    return [_on(timeline, table) for table in tables]


def side_by_side(reader: ResultsReader, projects: Sequence[Project]) -> list[Table]:
    """Of two workloads that are each other's baseline, one table is enough."""
    tables: dict[object, Table] = {}
    for project in projects:
        links = {name: project.page(name) for name in project.pages}
        for timeline in reversed(project.series):  # the longest history has the last word
            for names, workload, table in _comparisons(reader, project, timeline):
                link = links.get(workload, "")
                tables[names, timeline.machine] = replace(_on(timeline, table), link=link)
        for name, spec in project.catalog.workloads.items():
            if spec.budgets:
                table = _budgets(reader, project, spec)
                tables[project, name] = replace(table, link=links.get(name, ""))
    return sorted(tables.values(), key=lambda table: (not table.rows, len(table.rows)))


def _comparisons(
    reader: ResultsReader, project: Project, timeline: Timeline
) -> Iterator[tuple[frozenset[str], str, Table]]:
    kin: dict[object, list[Results]] = defaultdict(list)
    for name, spec in project.catalog.workloads.items():
        if not (results := reader.newest(spec, timeline)):
            continue
        if spec.baseline:
            other = spec.baseline if ":" in spec.baseline else f"{project.name}:{spec.baseline}"
            names = frozenset([f"{project.name}:{name}", other])
            yield names, name, _against(results, reader.baseline(results))
        elif any(map(results.facts, results.shapes)):
            kin[name.rpartition(".")[0], spec.param_names, results.record.revision].append(results)
    for each in kin.values():
        names = frozenset(f"{project.name}:{results.spec.name}" for results in each)
        yield names, each[0].spec.name, details.outputs(each)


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
    return Table(f"{spec.title} of {project.name} against its budget", rows, spec.summary)


def _judged(timeline: Timeline, results: Results) -> Iterator[Row]:
    for case, each, limit in results.budgeted():
        state = "over budget" if each.samples and exceeds(each.value, limit) else "within budget"
        yield {
            "shape": Cell(details.labelled(results.spec.param_names, [case.params])[1]),
            "version": Cell(results.record.revision.label, aside=str(timeline.series)),
            metric_name(timeline, case): Cell.of(each, timeline.definitions[case.benchmark].unit),
            "state": Cell(state if each.samples else each.outcome),
        }


def _skip(results: Results) -> str:
    """Why it was skipped, if it was."""
    if results.shapes:
        return ""
    stored = results.record.measurements.items()
    return next((each.reason for case, each in stored if case.workload == results.spec.name), "")


def _on(timeline: Timeline, table: Table) -> Table:
    return replace(table, remark=" · ".join(filter(None, (table.remark, str(timeline.series)))))
