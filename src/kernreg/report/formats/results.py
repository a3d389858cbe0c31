"""The JSON and Markdown of `kernreg show`."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from kernreg.privacy import scrub_tree
from kernreg.report.details import Results
from kernreg.report.formats.markup import escaped, fenced, table_head, table_row
from kernreg.report.sheet import Sheet
from kernreg.report.stacks import stack_of
from kernreg.results.notes import kernel_json, traceback_json
from kernreg.text import inert
from kernreg.verdict.budgets import limit_of

FORMAT = 1


def results_json(sheets: Iterable[Sheet]) -> str:
    rows = [row for sheet in sheets for results, _ in sheet.workloads for row in _rows(results)]
    return json.dumps(scrub_tree(rows), indent=2)


def sheet_markdown(sheet: Sheet) -> str:
    parts = [f"## {escaped(sheet.heading)}\n"]
    for table in sheet.tables():
        remark = f"; {escaped(table.remark)}" if table.remark else ""
        parts += [f"\n**{escaped(table.title)}**{remark}\n", table_head(*table.headings)]
        parts += (table_row(*(cell.text for cell in row)) for row in table.cells())
    if remarks := sheet.remarks:
        parts.append("\n" + fenced(inert("\n".join(remarks))))
    return "".join(parts)


def _rows(results: Results) -> Iterator[dict[str, Any]]:
    spec, record = results.spec, results.record
    units = {metric.name: metric.unit for metric in spec.metrics}
    for case, result in record.measurements.items():
        if spec.is_current(case, result):
            limit = limit_of(case, spec, record.series)
            yield {
                "library": record.revision.library,
                "version": record.revision.name,
                "machine": record.series.machine_name,
                "environment": record.series.env_name,
                "stack": stack_of(record.revision, record.series, {case: result}),
                "benchmark": case.benchmark,
                "params": dict(zip(spec.param_names, case.params, strict=True)),
                "retired": not spec.has(case.params),
                "outcome": result.outcome,
                "checked": result.actual_check,
                "reason": result.reason or None,
                "traceback": traceback_json(result.traceback),
                "value": result.value if result.samples else None,
                "unit": units.get(case.metric, ""),
                "samples": result.samples,
                "percentiles": result.percentiles,
                "budget": limit and limit.value,
                "facts": result.facts,
                "kernels": list(map(kernel_json, result.kernels)),
                "counts": result.counts,
                "disturbances": result.disturbances,
                "format": FORMAT,
            }
