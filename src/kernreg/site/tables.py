"""Which tables the site shows, of the newest results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kernreg.records import Case
from kernreg.report import details
from kernreg.report.details import Results
from kernreg.report.findings import metric_name
from kernreg.report.sheet import Cell, Row, Sheet
from kernreg.report.shelf import Shelf
from kernreg.results.timeline import Timeline
from kernreg.site.project import Project
from kernreg.verdict.budgets import budgets_on, limit_of
from kernreg.worker.messages import WorkloadSpec


@dataclass(frozen=True)
class Table:
    sheet: Sheet
    project: Project
    workload: str


def workload_sheets(shelf: Shelf, timeline: Timeline, spec: WorkloadSpec) -> list[Sheet]:
    if not (results := shelf.newest(spec, timeline)):
        return []
    sheets = details.sheets(results, shelf.baseline(results))
    return [_on(timeline, sheet) for sheet in sheets]


def side_by_side(shelf: Shelf, projects: Sequence[Project]) -> list[Table]:
    """Of two workloads that are each other's baseline, one table is enough."""
    tables: dict[object, Table] = {}
    for project in projects:
        for timeline in reversed(project.series):  # the longest history has the last word
            for names, workload, sheet in _comparisons(shelf, project, timeline):
                tables[names, timeline.machine] = Table(_on(timeline, sheet), project, workload)
        for name, spec in project.workloads.items():
            if spec.budgets:
                tables[project, name] = Table(_budgets(shelf, project, spec), project, name)
    return sorted(tables.values(), key=lambda table: (not table.sheet.rows, len(table.sheet.rows)))


def _comparisons(
    shelf: Shelf, project: Project, timeline: Timeline
) -> Iterator[tuple[frozenset[str], str, Sheet]]:
    kin: dict[object, list[Results]] = defaultdict(list)
    for name, spec in project.workloads.items():
        if not (results := shelf.newest(spec, timeline)):
            continue
        if spec.baseline:
            other = spec.baseline if ":" in spec.baseline else f"{project.name}:{spec.baseline}"
            names = frozenset([f"{project.name}:{name}", other])
            yield names, name, _against(results, shelf.baseline(results))
        elif any(map(results.facts, results.shapes)):
            kin[name.rpartition(".")[0], spec.param_names, results.revision].append(results)
    for each in kin.values():
        names = frozenset(f"{project.name}:{results.spec.name}" for results in each)
        yield names, each[0].spec.name, details.outputs(each)


def _against(results: Results, baseline: Results | None) -> Sheet:
    if baseline and (sheet := details.against(results, baseline)).rows:
        return sheet
    reason = "its baseline has no results for these shapes" if results.shapes else _skip(results)
    return Sheet(f"{results} against its baseline", [], f"No figures: {reason}")


def _budgets(shelf: Shelf, project: Project, spec: WorkloadSpec) -> Sheet:
    """A row for each budget, measured or not, and one for each machine that has none."""
    units = {metric.name: metric.unit for metric in spec.metrics}
    newest = {t: results for t in project.series if (results := shelf.newest(spec, t))}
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
            if budget in budgets_on(results.series.machine, spec)
            for cells in _judged(timeline, results, replace(spec, budgets=(budget,)))
        ] or [row | {"state": Cell("not measured")}]
    rows += [
        {"GPU": Cell(timeline.machine), "state": Cell("no budget", aside=_skip(results))}
        for timeline, results in newest.items()
        if not budgets_on(results.series.machine, spec)
    ]
    return Sheet(f"{spec.title} of {project.name} against its budget", rows, spec.summary)


def _judged(timeline: Timeline, results: Results, spec: WorkloadSpec) -> Iterator[Row]:
    """The cases that the one budget of `spec` holds for."""
    for shape, metrics in results.shapes.items():
        for metric, each in metrics.items():
            case = Case(f"{spec.name}.{metric}", shape)
            if (limit := limit_of(case, spec, results.series)) is not None:
                within = "within budget" if each.samples and each.value < limit else "over budget"
                measured = Cell.of(each, timeline.definitions[case.benchmark].unit)
                yield {
                    "shape": Cell(details.labelled(spec.param_names, [shape])[1]),
                    "version": Cell(str(results.revision), aside=str(results.series)),
                    metric_name(timeline, case): measured,
                    "state": Cell(within if each.samples else each.outcome),
                }


def _skip(results: Results) -> str:
    """Why it was skipped, if it was."""
    if results.shapes:
        return ""
    stored = results.revision.details().items()
    return next((each.reason for case, each in stored if case.workload == results.spec.name), "")


def _on(timeline: Timeline, sheet: Sheet) -> Sheet:
    return replace(sheet, remark=" · ".join(filter(None, (sheet.remark, str(timeline.series)))))
