"""What the pages' scripts load, a little at a time, however long the history is."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from kernreg.model.kernels import by_short_name
from kernreg.model.measurement import Case, Checked, Measurement, Metric, Outcome
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point, Timeline
from kernreg.report import blame
from kernreg.report.changes import explain, measuring
from kernreg.report.coverage import unchecked
from kernreg.report.details import labelled
from kernreg.report.stacks import setting
from kernreg.site.project import Project, key_of, metric_of, shape_of, workload_of
from kernreg.verdict.budgets import limit_in
from kernreg.verdict.causes import cause_of
from kernreg.verdict.changes import Change
from kernreg.verdict.confounders import leeway
from kernreg.verdict.inputs import ComparisonInputs, comparison_inputs
from kernreg.verdict.noise import controlled, noise_in
from kernreg.verdict.troubles import Gravity

Json = dict[str, Any]


class _Cell(NamedTuple):
    point: Point
    inputs: ComparisonInputs | None
    controlled: tuple[int, float, ComparisonInputs] | None
    """A number for its model of CPU, and its value and inputs at the usual speed of that."""


class SeriesData:
    """`store` writes a document as a file, and gives that file's address."""

    def __init__(self, project: Project, timeline: Timeline, store: Callable[[Any], str]) -> None:
        self._project, self._timeline, self._store = project, timeline, store
        self._places = {revision: at for at, revision in enumerate(timeline.revisions)}
        self._numbers = {case: number for number, case in enumerate(timeline.tracks)}
        self._benchmarks: dict[str, list[Case]] = defaultdict(list)
        for case in sorted(timeline.tracks, key=_order):
            self._benchmarks[case.benchmark].append(case)

    def for_comparison(self) -> Json:
        cases = [
            {
                "number": self._numbers[case],
                "workload": self._project.title(workload_of(case)),
                "metric": metric_of(self._timeline, case),
                "isCall": self._timeline.plain or case.is_call_time,
                "shape": label,
                "unit": self._timeline.definitions[case.benchmark].unit,
                "budget": self._budget(case),
                "higherIsBetter": self._timeline.definitions[case.benchmark].higher_is_better,
                "retired": self._timeline.retires(case),
                "page": self._project.case_page(self._timeline, case),
            }
            for cases in self._benchmarks.values()
            for case, label in zip(cases, self._labels(cases)[0], strict=True)
        ]
        return {**self._common, "cases": self._store(cases), "commands": self._commands([])}

    def for_workload(self, workload: str) -> Json:
        metrics = [
            {
                "key": cases[0].metric,
                "label": metric_of(self._timeline, cases[0]),
                "history": self._store(self._history(cases)),
            }
            for cases in self._benchmarks.values()
            if workload_of(cases[0]) == workload
        ]
        return {**self._common, "metrics": metrics}

    @cached_property
    def _common(self) -> Json:
        versions = list(map(self._version, self._timeline.revisions, self._snapshots()))
        return {
            "key": key_of(self._timeline),
            "machine": self._timeline.machine,
            "label": self._project.label(self._timeline),
            "versions": self._store(versions),
        }

    @cached_property
    def _unchecked(self) -> dict[Revision, str]:
        points = defaultdict(list)
        for case, track in self._timeline.tracks.items():
            for point in track:
                points[point.revision].append((case, point))
        return {r: unchecked(self._timeline, own, self._project.title) for r, own in points.items()}

    def _version(self, revision: Revision, snapshot: Sequence[object]) -> Json:
        timeline = self._timeline
        return {
            "unchecked": self._unchecked.get(revision, ""),
            "key": revision.name,
            "label": revision.label,
            "about": self._project.known.get(revision.name, ""),
            "setting": " ".join(setting(timeline.series, {revision: timeline.details[revision]()})),
            "snapshot": self._store(snapshot),
        }

    def _snapshots(self) -> Iterator[list[Any]]:
        """For each revision, an entry for each case by its number. data.js reads them."""
        timeline = self._timeline
        columns = list(map(self._column, timeline.tracks))
        for revision, *row in zip(timeline.revisions, *columns, strict=True):
            details = timeline.details[revision]()
            cells = zip(timeline.tracks, row, strict=True)
            yield [cell and _entry(cell, details.get(case)) for case, cell in cells]

    def _column(self, case: Case) -> Iterator[_Cell | None]:
        """For each revision in turn, so that a long history is never held in this form."""
        track, tests = self._timeline.tracks[case], len(self._timeline.tracks)
        inputs = comparison_inputs(track, noise_in(self._timeline, case), tests)
        coming = next(cells := map(_Cell, track, inputs, _controlled(track, tests)), None)
        for revision in self._timeline.revisions:
            here = coming and coming.point.revision == revision
            yield coming if here else None
            if here:
                coming = next(cells, None)

    def _history(self, cases: Sequence[Case]) -> Json:
        """Of one benchmark."""
        benchmark = cases[0].benchmark
        labels, fixed = self._labels(cases)
        return {
            "unit": self._timeline.definitions[benchmark].unit,
            "higherIsBetter": self._timeline.definitions[benchmark].higher_is_better,
            "fixed": fixed if cases[1:] else "",
            "commands": self._commands([benchmark]),
            "shapes": list(map(self._shape, cases, labels)),
        }

    def _shape(self, case: Case, label: str) -> Json:
        points: list[list[float] | None] = [None] * len(self._places)
        remarks: dict[tuple[str, str], list[int]] = defaultdict(list)
        for point in self._timeline.tracks[case]:
            at = self._places[point.revision]
            if point.samples:
                points[at] = list(map(_brief, (point.value, *point.interval)))
            else:
                remarks[point.outcome, point.reason].append(at)
            for cause in point.disturbances if point.samples else ():
                remarks["disturbed", cause].append(at)
        device = Case(f"{case.workload}.{Metric.GPU_TIME}", case.params)
        return {
            "key": shape_of(case),
            "label": label,
            "points": points,
            "remarks": [{"tone": t, "reason": r, "at": at} for (t, r), at in remarks.items()],
            "steps": list(map(self._step, self._project.changes(self._timeline, case))),
            "budget": self._budget(case),
            "deviceCase": self._numbers.get(device),
            "graph": self._graph(case),
        }

    def _step(self, change: Change) -> Json:
        shift, places, cause = change.shift, self._places, cause_of(change)
        return {
            "at": places[change.after],
            "from": change.before and places[change.before],
            "verdict": change.verdict,
            "shift": shift and [shift.before, shift.after],
            "interval": shift and shift.interval,
            "overBudget": bool(change.over_budget),
            "fixedAt": change.fixed_in and places[change.fixed_in],
            "why": explain(self._timeline, change, cause, given=True),
            "gravity": Gravity.of(self._timeline, change).name.lower(),
            "blame": blame.of_stored(self._timeline, change, cause),
            "note": change.note,
        }

    def _graph(self, case: Case) -> str:
        """The case on asv's site."""
        if not self._project.has_graphs:
            return ""
        choice = {f"p-{name}": value for name, value in self._timeline.params_of(case).items()}
        query = urlencode({"machine": self._timeline.machine, **choice})
        return f"{self._project.graphs}#{quote(case.benchmark)}?{query}"

    def _labels(self, cases: Sequence[Case]) -> tuple[list[str], str]:
        names = self._timeline.definitions[cases[0].benchmark].param_names
        varying, fixed = labelled(names, (case.params for case in cases))
        return [", ".join(map(" ".join, each.items())) or fixed for each in varying], fixed

    def _budget(self, case: Case) -> float | None:
        limit = limit_in(self._timeline, case, self._project.catalog.workloads)
        return limit.value if limit else None

    def _commands(self, names: Sequence[str]) -> Mapping[str, list[str]]:
        return {
            "pair": measuring(self._timeline, "{base}", "{head}", names),
            "alone": measuring(self._timeline, "", "{head}", names),
        }


def _order(case: Case) -> tuple[str, bool, bool]:
    return workload_of(case), case.metric != Metric.GPU_TIME, not case.is_wall_time


def _controlled(
    track: Sequence[Point], tests: int
) -> Iterator[tuple[int, float, ComparisonInputs] | None]:
    hosts = {point.control.cpu: point for point in track if point.control}
    noises = [noise for point in hosts.values() if (noise := controlled(track, point))]
    columns = (comparison_inputs(track, noise, tests) for noise in noises)
    for point, *row in zip(track, *columns, strict=True):
        yield next(((n, noises[n].value(point), own) for n, own in enumerate(row) if own), None)


def _entry(cell: _Cell, detail: Measurement | None) -> Json | list[Any]:
    """A value is a list, which is shorter, and any other outcome an object."""
    point, inputs, finer = cell
    if not inputs:
        untried = point.outcome is Outcome.FAILED and bool(detail and detail.provisional)
        said = {"outcome": point.outcome, "reason": point.reason, "fault": point.fault}
        return said | {"untried": untried, "unchecked": point.checked is Checked.NO}
    kernels = by_short_name(detail.kernels) if detail else {}
    entry = [
        _brief(point.value),
        _rounded(inputs),
        sorted(point.doubts),
        [[short, k.name, k.launches, _brief(k.seconds), k.config] for short, k in kernels.items()],
    ]
    host = _brief(leeway(point)), ",".join(map(str, point.counts))
    controlled = finer and [finer[0], _brief(finer[1]), _rounded(finer[2]), *host]
    optional = [point.code, controlled, point.checked is Checked.NO, point.card]
    while optional and not optional[-1]:
        optional.pop()
    return entry + optional


def _rounded(inputs: ComparisonInputs) -> list[float]:
    position, *rest = inputs
    return [round(position, 6), *(float(f"{each:.4g}") for each in rest)]


def _brief(value: float) -> float:
    return float(f"{value:.6g}")
