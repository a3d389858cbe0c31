"""Reading the results of any asv project, without running its plugins or fetching anything."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from kernreg.config.asv_config import read_config
from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.errors import KernregError
from kernreg.history.git import GitError, ask, first_parents, is_repository
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case, Metric, Outcome
from kernreg.model.revision import HASH, Kind, Revision
from kernreg.model.specs import Definitions
from kernreg.model.timeline import Point, Reading, Timeline, Tracks
from kernreg.model.units import is_possible
from kernreg.privacy import scrub_name
from kernreg.results.asv_settings import AsvSettings, matching
from kernreg.results.codec import ASV_FORMAT
from kernreg.results.store import Store
from kernreg.segmentation import History, segment
from kernreg.system.documents import MISSHAPEN, read_stored
from kernreg.system.terminal import Say
from kernreg.text import printable, some

_MACHINE_FIELDS = ("arch", "cpu", "num_cpu", "os", "ram")


@dataclass(frozen=True)
class AsvProject:
    """An asv config. Its relative paths start at the config's folder, as they do for asv."""

    config: Path
    name: str
    results: Path
    repo: Path
    branches: tuple[str | None, ...]
    library: Library | None
    """The library, if this is the config of one of kernreg's libraries."""
    commit_url: str
    """The address of a commit's page, up to the hash."""
    settings: AsvSettings

    @classmethod
    def load(cls, config: Path) -> "AsvProject":
        if not config.is_file():
            raise KernregError(f"{config} is not a file. Name an asv.conf.json.")
        table = read_config(config)
        try:
            name = str(table.get("project", "project"))
            local = config.parent / Path(table.get("repo") or name).expanduser()
            results, library = config.parent / table.get("results_dir", "results"), None
            if table.get("environment_type") == "kernreg":
                suite = config.parent / table.get("benchmark_dir", "benchmarks")
                library = Library.of_config(suite, table.get("repo", ""), config.parent)
                results = Workspace.of(library).folder_for(library, results)
            return cls(
                config,
                name,
                results,
                # asv mirrors a remote repository into a folder with the project's name.
                local if local.exists() else config.parent / name,
                tuple(branch and str(branch) for branch in table.get("branches") or [None]),
                library,
                str(table.get("show_commit_url") or ""),
                AsvSettings.of(table, config),
            )
        except (ValueError, TypeError, AttributeError, RuntimeError) as error:
            raise KernregError(f"Fix {config}, which is not an asv config: {error}") from None

    def resolve(self, name: str, measured: Collection[Revision]) -> Revision:
        """Find a measured commit by the start of its hash, or by any name in the repository."""
        full = next(reversed(_subjects(self.repo, name)), name.lower())
        found = [revision for revision in measured if revision.name in (name, full)]
        found = found or [r for r in measured if r.is_commit and r.name.startswith(full)]
        if len(found) != 1:
            many, verb = ("Several commits", "match") if found else ("No commit", "matches")
            raise KernregError(
                f"{many} with results in {self.results} {verb} {name!r}. Give a hash that "
                f"`asv show --config {self.config}` lists."
            )
        return found[0]

    def subjects(self) -> dict[str, str]:
        """Return the subject of each commit on the config's branches, oldest first."""
        listings = (_subjects(self.repo, branch) for branch in self.branches)
        return {commit: subject for listing in listings for commit, subject in listing.items()}


@dataclass(frozen=True)
class _Environment:
    """An asv environment on one machine. Only results from the same one are comparable."""

    machine: str
    name: str
    fields: frozenset[tuple[str, str]]

    def label(self, others: Iterable["_Environment"]) -> str:
        """Return the name, with the fields that tell it from environments of the same name."""
        namesakes = (e for e in others if (e.machine, e.name) == (self.machine, self.name))
        shared = self.fields.intersection(*(namesake.fields for namesake in namesakes))
        return ", ".join([self.name, *map(" ".join, sorted(self.fields - shared))])


def plain_asv_timelines(project: AsvProject, caveats: Caveats) -> list[Timeline]:
    """Return one timeline for each machine, environment and branch."""
    store = Store(project.results)
    paths, definitions = store.paths(), store.benchmarks.stored()
    for name, definition in definitions.items():
        for higher in matching(project.settings.higher_is_better, name)[:1]:
            definitions[name] = replace(definition, declared_higher=higher)
    if paths and not definitions:
        raise KernregError(
            f"{project.results} has no benchmarks.json. `asv run --bench just-discover` writes it."
        )
    tracks: dict[_Environment, Tracks] = defaultdict(lambda: defaultdict(list))
    dates: dict[_Environment, dict[Revision, tuple[float, float]]] = defaultdict(dict)
    unclaimed: set[str] = set()
    for path in paths:
        with caveats.collecting_errors():
            document = read_stored(path)
            try:
                if document["version"] != ASV_FORMAT:
                    raise KernregError(
                        f"{path} is not in asv's format {ASV_FORMAT}. If older, run `asv update`."
                    )
                name, (env, machine) = str(document["commit_hash"]), _environment(document, path)
                # A plugin of asv may give versions in place of hashes.
                kind = Kind.COMMIT if HASH.fullmatch(name) else Kind.RELEASE
                revision = Revision(project.name, kind, name)
                points = list(_points(document, revision, definitions, unclaimed))
                date = float(document.get("date") or 0)
                dates[env][revision] = date, _started(document)
            except MISSHAPEN:
                raise KernregError(
                    f"{path} is damaged, or is not a results file of asv. Restore it or move it "
                    "away."
                ) from None
            for case, point in points:
                tracks[env][case].append(point._replace(machine=machine))
    if unclaimed:
        caveats.notes.append(
            "Left out, as asv does: results of a name, version or parameter value that "
            f"benchmarks.json no longer has, in {some(sorted(unclaimed))}."
        )

    measured = {revision for dated in dates.values() for revision in dated}
    orders = _orders(project, measured, caveats.notes.append) if measured else {}
    options = ("--config", str(project.config))
    timelines = []
    for env, (branch, order) in itertools.product(tracks, orders.items()):
        label = env.label(tracks) + (f", branch {branch}" if order and project.branches[1:] else "")
        timeline = Timeline(project.name, env.machine, label, definitions, {}, None, options)
        revisions = order or sorted(dates[env], key=dates[env].__getitem__)
        if (timeline := timeline.with_tracks(tracks[env], revisions)).tracks:
            timelines.append(_segmented(timeline, project, branch, caveats))
    return timelines


def _segmented(
    timeline: Timeline, project: AsvProject, branch: str | None, caveats: Caveats
) -> Timeline:
    """Split each history into levels. If several settings match a case, the most lenient holds."""
    settings, revisions = project.settings, timeline.revisions

    @cache
    def up_to(name: str | None) -> frozenset[Revision]:
        if name is None:
            return frozenset(revisions)
        if earlier := _subjects(project.repo, name):
            return frozenset(revision for revision in revisions if revision.name in earlier)
        for at, revision in enumerate(revisions):
            if revision.name.startswith(name.lower()):
                return frozenset(revisions[: at + 1])
        note = f"regressions_first_commits names {printable(name)}, which is not found."
        caveats.add(Caveats(notes=[f"{note} It is ignored."]))
        return frozenset()

    histories, waived = {}, {}
    for case, track in timeline.tracks.items():
        entry = f"{case}@{branch or 'HEAD'}"
        if not any(len(point.samples) > 1 for point in track):
            measured = [point for point in track if point.samples]
            definition = timeline.definitions[case.benchmark]
            histories[case] = History(
                [point.value for point in measured],
                [point.width for point in measured],
                definition.unit,
                max(matching(settings.thresholds, entry), default=None),
                definition.higher_is_better,
            )
        if firsts := matching(settings.first_commits, entry):
            waived[case] = max(map(up_to, firsts), key=len)

    tracks = dict(timeline.tracks)
    for case, levels in zip(histories, map(iter, segment(list(histories.values()))), strict=True):
        tracks[case] = [p._replace(level=next(levels)) if p.samples else p for p in tracks[case]]
    return replace(timeline, tracks=tracks, waived=waived)


def _subjects(repository: Path, branch: str | None) -> dict[str, str]:
    """Return the subjects of a branch's first parents, oldest first, or none in a shallow clone.

    Without a branch, use git's default branch as asv does, or else main, master or HEAD.
    """
    shallow = is_repository(repository) and ask(repository, "rev-parse", "--is-shallow-repository")
    if shallow == "false":
        default = ask(repository, "config", "init.defaultBranch") or "main"
        for name in [branch, f"origin/{branch}"] if branch else [default, "main", "master", "HEAD"]:
            with suppress(GitError):
                return {commit: subject for commit, _, subject in first_parents(repository, name)}
    return {}


def _environment(
    document: Mapping[str, Any], path: Path
) -> tuple[_Environment, tuple[tuple[str, str], ...]]:
    """Return a file's environment, and its machine's fields, which may change within a series."""
    params = {name: str(value or "") for name, value in document.get("params", {}).items()}
    machine = tuple((name, params.pop(name)) for name in _MACHINE_FIELDS if name in params)
    variables = {name: str(value or "") for name, value in (document.get("env_vars") or {}).items()}
    name, environment = params.get("machine", path.parent.name), str(document.get("env_name", ""))
    return _Environment(name, environment, frozenset((params | variables).items())), machine


def _started(document: Mapping[str, Any]) -> float:
    """Return when the file was measured. This puts commits of the same date in order."""
    row = next(iter(document["results"].values()), None) or ()
    return float(dict(zip(document["result_columns"], row, strict=False)).get("started_at") or 0)


def _points(
    document: Mapping[str, Any], revision: Revision, definitions: Definitions, unclaimed: set[str]
) -> Iterator[tuple[Case, Point]]:
    """Yield a file's points. Add to `unclaimed` each benchmark that has results left out."""
    for benchmark, cells in document["results"].items():
        # asv leaves out the empty columns at the end of a row.
        row = dict(zip(document["result_columns"], cells or (), strict=False))
        axes = row.get("params") or []
        definition = definitions.get(benchmark)
        if not definition or not definition.covers(axes, row.get("version")):
            unclaimed.add(benchmark)
            continue
        # Only kernreg's device timer is known to give one sample from each process.
        samples = row.get("samples") if benchmark.endswith(f".{Metric.GPU_TIME}") else None
        columns = (row.get("result"), row.get("stats_ci_99_a"), row.get("stats_ci_99_b"), samples)
        filled = [column or itertools.repeat(None) for column in columns]
        for params, *cell in zip(itertools.product(*axes), *filled, strict=False):
            params = tuple(scrub_name(str(value)) for value in params)
            if definition.still_has(params):
                case = Case(benchmark, params)
                yield case, _point(revision, case.metric, definition.unit, *cell)
            else:
                unclaimed.add(benchmark)


def _point(
    revision: Revision, metric: str, unit: str, value: Any, low: Any, high: Any, samples: Any
) -> Point:
    if value is None or math.isinf(value):
        return Point(revision, Outcome.FAILED)
    if math.isnan(value):
        return Point(revision, Outcome.SKIPPED)
    if not is_possible(value, metric, unit):
        return Point(revision, Outcome.FAILED, reason=f"{value:g} {unit} is impossible")
    width = 0 if low is None or high is None else high - low
    kept = tuple(samples) if samples and all(map(math.isfinite, samples)) else (value,)
    readings = (Reading(kept),) if metric == Metric.GPU_TIME else ()
    return Point(revision, Outcome.OK, kept, readings, width=width if 0 < width < math.inf else 0.0)


def _orders(
    project: AsvProject, measured: set[Revision], remark: Say
) -> dict[str | None, list[Revision]]:
    """Return the measured revisions of each branch. An empty list means: sort them by date."""
    orders = {}
    for branch in project.branches:
        ranks = {name: rank for rank, name in enumerate(_subjects(project.repo, branch))}
        if on_branch := [revision for revision in measured if revision.name in ranks]:
            orders[branch] = sorted(on_branch, key=lambda revision: ranks[revision.name])
    if not orders:
        remark(
            f"The commits of {project.name} go by date, because no full git repository here has "
            "them on the config's branches."
        )
        return {project.branches[0]: []}
    placed = {revision.name for order in orders.values() for revision in order}
    if others := {revision.name for revision in measured} - placed:
        remark(
            f"Left out, as asv does: {len(others)} of the measured commits, such as "
            f"{min(others)[:8]}, which are not on the config's branches. Fetch any that should be."
        )
    return orders
