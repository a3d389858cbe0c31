"""What the pages' scripts load, a little at a time, however long the history is."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

from kernreg.model.kernels import by_short_name, family_of, short_name
from kernreg.model.measurement import STEP_TIME, Case, Measurement, Metric
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point, Timeline
from kernreg.report import blame
from kernreg.report.changes import explain, measuring
from kernreg.report.coverage import unchecked
from kernreg.report.details import labelled
from kernreg.report.stacks import setting
from kernreg.site.comparisons import comparisons
from kernreg.site.project import Project, key_of, metric_of, shape_of, workload_of
from kernreg.verdict.budgets import limit_in
from kernreg.verdict.causes import cause_of
from kernreg.verdict.changes import Change
from kernreg.verdict.cost import Severity

Json = dict[str, Any]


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
                "name": str(case),
                "workload": self._project.title(workload_of(case)),
                "metric": metric_of(self._timeline, case),
                "shape": label,
                "unit": self._timeline.definitions[case.benchmark].unit,
                "budget": self._budget(case),
                "retired": self._timeline.is_retired(case),
                "page": self._project.case_page(self._timeline, case),
            }
            for cases in self._benchmarks.values()
            for case, label in zip(cases, self._labels(cases)[0], strict=True)
        ]
        pairs = {key: self._store(doc) for key, doc in comparisons(self._project, self._timeline)}
        files = {"cases": self._store(cases), "pairs": self._store(pairs)}
        return {**self._common, **files, "commands": self._commands([])}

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
        rows: list[list[Point | None]] = [[None] * len(self._numbers) for _ in self._places]
        for case, track in timeline.tracks.items():
            for point in track:
                rows[self._places[point.revision]][self._numbers[case]] = point
        for revision, row in zip(timeline.revisions, rows, strict=True):
            details, points = timeline.details[revision](), zip(timeline.tracks, row, strict=True)
            yield [point and _entry(point, details.get(case)) for case, point in points]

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
        readings = (reading for point in self._timeline.tracks[case] for reading in point.readings)
        tokens = (reading.step.tokens for reading in readings if reading.step)
        return {
            "key": shape_of(case),
            "label": label,
            "points": points,
            "remarks": [{"tone": t, "reason": r, "at": at} for (t, r), at in remarks.items()],
            "steps": list(map(self._step, self._project.changes(self._timeline, case))),
            "budget": self._budget(case),
            "tokens": next(tokens, None) if case.metric == STEP_TIME else None,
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
            "why": explain(self._timeline, change, cause),
            "severity": Severity.of(self._timeline, change).name.lower(),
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
        limit = limit_in(self._timeline, case)
        return limit.value if limit else None

    def _commands(self, names: Sequence[str]) -> Mapping[str, list[str]]:
        return {
            "pair": measuring(self._timeline, "{base}", "{head}", names),
            "alone": measuring(self._timeline, "", "{head}", names),
        }


def _order(case: Case) -> tuple[str, bool, bool, bool]:
    times = case.metric != STEP_TIME, case.metric != Metric.GPU_TIME, not case.is_wall_time
    return workload_of(case), *times


def _entry(point: Point, detail: Measurement | None) -> Json | list[Any]:
    """A value is a list, which is shorter, and any other outcome an object."""
    if not point.samples:
        return {"outcome": point.outcome, "reason": point.reason}
    name = family_of if any(reading.step for reading in point.readings) else short_name
    kernels = by_short_name(detail.kernels, name).items() if detail else ()
    launches = [[short, k.name, k.launches, _brief(k.seconds), k.config] for short, k in kernels]
    return [_brief(point.value), launches]


def _brief(value: float) -> float:
    return float(f"{value:.6g}")
