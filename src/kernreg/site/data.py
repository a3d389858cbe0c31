"""The documents that the pages' scripts load. Each is small, however long the history is."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

from kernreg.model.kernels import by_short_name, family_of, short_name
from kernreg.model.kinds import KernelKind, kind_of
from kernreg.model.measurement import STEP_TIME, Case, Measurement, Metric
from kernreg.model.revision import Revision
from kernreg.model.timeline import Point, Timeline
from kernreg.report import blame
from kernreg.report.changes import measuring, metric_name
from kernreg.report.coverage import unchecked
from kernreg.report.details import labelled
from kernreg.report.entry import Entry
from kernreg.report.stacks import setting
from kernreg.site.addresses import series_key, shape_key, workload_of
from kernreg.site.project import Project
from kernreg.site.tones import is_confirmed, tone_of
from kernreg.verdict.budgets import limit_in
from kernreg.verdict.changes import Change

Json = dict[str, Any]
# The parts of an engine's step, in the order of a shape's "parts".
STEP_PARTS = [*KernelKind, "time off the device"]


class SeriesData:
    """`store` writes a document into a file, and returns that file's address."""

    def __init__(self, project: Project, timeline: Timeline, store: Callable[[Any], str]) -> None:
        self._project, self._timeline, self._store = project, timeline, store
        self._places = {revision: place for place, revision in enumerate(timeline.revisions)}
        self._numbers = {case: number for number, case in enumerate(timeline.tracks)}
        self._benchmarks: dict[str, list[Case]] = defaultdict(list)
        for case in sorted(timeline.tracks, key=_order):
            self._benchmarks[case.benchmark].append(case)
        self._changes: dict[Case, list[tuple[Entry, Change]]] = defaultdict(list)
        for finding in project.answers[timeline.machine].findings:
            for change in finding.changes if finding.timeline is timeline else ():
                self._changes[change.case].append((Entry(finding), change))

    def for_comparison(self, pairs: dict[str, str]) -> Json:
        """`pairs` has the file of each pair. The cases are listed in the order of their numbers."""
        labels = {
            case: label
            for cases in self._benchmarks.values()
            for case, label in zip(cases, self._labels(cases)[0], strict=True)
        }
        cases = [
            {
                "name": str(case),
                "workload": self._project.title(workload_of(case)),
                "metric": self._metric(case),
                "shape": labels[case],
                "unit": self._timeline.definitions[case.benchmark].unit,
                "budget": self._budget(case),
                "page": self._project.case_page(self._timeline, case),
            }
            for case in self._timeline.tracks
        ]
        files = {"cases": self._store(cases), "pairs": self._store(pairs)}
        return {**self._common, **files, "commands": self._commands([])}

    def for_workload(self, workload: str) -> Json:
        """The page opens on the workload's costliest finding, if it has one."""
        metrics = [
            {"key": case.metric, "label": self._metric(case), "history": self._history(cases)}
            for cases in self._benchmarks.values()
            if workload_of(case := cases[0]) == workload
        ]
        entries = self._project.workloads[workload][self._timeline.machine].entries
        openings = (
            {"metric": lead.case.metric, "shape": shape_key(lead.case), "version": lead.after.name}
            for lead in (entry.lead for entry in entries if entry.timeline is self._timeline)
        )
        return {**self._common, "metrics": metrics, "opening": next(openings, {})}

    @cached_property
    def _common(self) -> Json:
        timeline = self._timeline
        return {
            "key": series_key(timeline),
            "machine": timeline.machine,
            "label": _label(timeline, self._project.answers[timeline.machine].timelines),
            "versions": self._store(list(map(self._version, timeline.revisions))),
        }

    def _version(self, revision: Revision) -> Json:
        timeline = self._timeline
        points, results = timeline.points_at(revision), timeline.details[revision]()
        snapshot = [_snapshot_entry(points.get(c), results.get(c)) for c in timeline.tracks]
        return {
            "key": revision.name,
            "label": revision.label,
            "about": self._project.versions.get(revision.name, ""),
            "unchecked": unchecked(timeline, points.items()),
            "setting": " ".join(setting(timeline.series, {revision: results})),
            "snapshot": self._store(snapshot),
        }

    def _history(self, cases: Sequence[Case]) -> str:
        """Store the history of one benchmark's cases."""
        definition = self._timeline.definitions[benchmark := cases[0].benchmark]
        labels, fixed = self._labels(cases)
        document = {
            "unit": definition.unit,
            "higherIsBetter": definition.higher_is_better,
            "fixed": fixed if cases[1:] else "",
            "commands": self._commands([benchmark]),
            "shapes": list(map(self._shape, cases, labels)),
        }
        return self._store(document)

    def _shape(self, case: Case, label: str) -> Json:
        """Its "points" and "parts" have an item for each version of the series."""
        points: list[list[float] | None] = [None] * len(self._places)
        remarks: dict[tuple[str, str], list[int]] = defaultdict(list)
        parts, tokens = list(points), None
        for point in self._timeline.tracks[case]:
            place = self._places[point.revision]
            if not point.samples:
                remarks[point.outcome, point.reason].append(place)
                continue
            points[place] = list(map(_rounded, (point.value, *point.interval)))
            for cause in point.disturbances:
                remarks["disturbed", cause].append(place)
            if case.is_call_time and point.readings and (step := point.readings[0].step):
                parts[place] = _parts_of_step(case, point)
                tokens = step.tokens if case.metric == STEP_TIME else None
        return {
            "key": shape_key(case),
            "label": label,
            "points": points,
            "parts": parts if any(parts) else [],
            "tokens": tokens,
            "remarks": [{"tone": t, "reason": r, "at": at} for (t, r), at in remarks.items()],
            "steps": [self._step(entry, change) for entry, change in self._changes[case]],
            "budget": self._budget(case),
            "deviceCase": self._numbers.get(
                Case(f"{case.workload}.{Metric.GPU_TIME}", case.params)
            ),
            "graph": self._graph(case) if self._project.has_graphs else "",
        }

    def _step(self, entry: Entry, change: Change) -> Json:
        timeline, shift, places = self._timeline, change.shift, self._places
        return {
            "at": places[change.after],
            "from": change.before and places[change.before],
            "fixedAt": change.fixed_in and places[change.fixed_in],
            "verdict": change.verdict,
            "tone": tone_of(timeline, change),
            "words": "over budget" if change.over_budget else change.verdict,
            "shift": shift and [shift.before, shift.after],
            "interval": shift and shift.interval,
            "confirmed": is_confirmed(timeline, change),
            "why": entry.explain(change),
            "blame": blame.of_stored(timeline, change, entry.finding.cause_of(change)),
            "note": change.note,
        }

    def _graph(self, case: Case) -> str:
        """Return the address of the case on asv's site."""
        choice = {f"p-{name}": value for name, value in self._timeline.params_of(case).items()}
        query = urlencode({"machine": self._timeline.machine, **choice})
        return f"{quote(self._project.name)}/index.html#{quote(case.benchmark)}?{query}"

    def _metric(self, case: Case) -> str:
        """In a plain asv project, the methods of one class may time quite different things."""
        return case.metric if self._timeline.plain else metric_name(self._timeline, case)

    def _labels(self, cases: Sequence[Case]) -> tuple[list[str], str]:
        """Return a label for each case's shape, and the parameters that they all share."""
        names = self._timeline.definitions[cases[0].benchmark].param_names
        varying, fixed = labelled(names, (case.params for case in cases))
        return [", ".join(map(" ".join, params.items())) or fixed for params in varying], fixed

    def _budget(self, case: Case) -> float | None:
        limit = limit_in(self._timeline, case)
        return limit.value if limit else None

    def _commands(self, benchmarks: Sequence[str]) -> dict[str, list[str]]:
        bases = {"pair": "{base}", "alone": ""}
        return {
            k: measuring(self._timeline, base, "{head}", benchmarks) for k, base in bases.items()
        }


def _label(timeline: Timeline, siblings: Sequence[Timeline]) -> str:
    """Say what sets the series apart from the others of its GPU. It is empty if there are none."""

    def traits(own: Timeline) -> Iterator[str]:
        yield from own.series.in_words if own.series else [own.environment]
        yield "tags" if own.of_tags else "the tracked branch"

    shared = set.intersection(*(set(traits(sibling)) for sibling in siblings))
    own = ", ".join(trait for trait in traits(timeline) if trait not in shared)
    return own or ("on the host's own stack" if siblings[1:] else "")


def _order(case: Case) -> tuple[str, bool, bool, bool]:
    """Within a workload, a step's time comes first, and then device time and wall time."""
    times = case.metric != STEP_TIME, case.metric != Metric.GPU_TIME, not case.is_wall_time
    return workload_of(case), *times


def _parts_of_step(case: Case, point: Point) -> list[float] | None:
    """Return the seconds of each of STEP_PARTS, if the step was traced."""
    if not (kernels := point.readings[0].kernels):
        return None
    kinds = [sum(k.seconds for k in kernels if kind_of(k.name) is kind) for kind in KernelKind]
    off_device = max(0, point.value - sum(kinds)) if case.is_wall_time else 0
    return list(map(_rounded, [*kinds, off_device]))


def _snapshot_entry(point: Point | None, result: Measurement | None) -> Json | list[Any] | None:
    """A value becomes a list, which is shorter than an object. `resultIn` in choice.js reads it."""
    if not (point and point.samples):
        return point and {"outcome": point.outcome, "reason": point.reason}
    name = family_of if any(reading.step for reading in point.readings) else short_name
    kernels = by_short_name(result.kernels, name).items() if result else ()
    launches = [[short, k.name, k.launches, _rounded(k.seconds), k.config] for short, k in kernels]
    return [_rounded(point.value), launches]


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")
