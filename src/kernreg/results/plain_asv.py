"""The results of any asv project, read without running its plugins or fetching its repository."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import json5

from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.errors import KernregError
from kernreg.history.git import GitError, ask, first_parents, is_repository
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case, Metric, Outcome
from kernreg.model.revision import HASH, Kind, Revision
from kernreg.model.specs import Definitions
from kernreg.model.timeline import Point, Timeline, Tracks
from kernreg.results.codec import ASV_FORMAT
from kernreg.results.store import Store
from kernreg.system.documents import MISSHAPEN, parse_edited, read_stored
from kernreg.system.files import read_text
from kernreg.system.terminal import Say
from kernreg.text import some


def read_config(path: Path) -> Any:
    return parse_edited(read_text(path), path, json5.loads)


@dataclass(frozen=True)
class AsvProject:
    """What an asv config says, with its paths taken from the config's folder as asv takes them."""

    config: Path
    name: str
    results: Path
    repo: Path
    branches: tuple[str | None, ...]
    library: Library | None
    """If it is the config of one of kernreg's libraries."""
    commit_url: str
    """With a hash after it, the address of a commit's page."""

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
                results = Workspace.of(library).apart(library, results)
            return cls(
                config,
                name,
                results,
                # asv mirrors a remote repository into a folder with the project's name.
                local if local.exists() else config.parent / name,
                tuple(each and str(each) for each in table.get("branches") or [None]),
                library,
                str(table.get("show_commit_url") or ""),
            )
        except (ValueError, TypeError, AttributeError, RuntimeError) as error:
            raise KernregError(f"Fix {config}, which is not an asv config: {error}") from None

    def subjects(self) -> dict[str, str]:
        """Of the commits on its branches, oldest first."""
        listings = (_subjects(self.repo, branch) for branch in self.branches)
        return {commit: subject for each in listings for commit, subject in each.items()}


@dataclass(frozen=True)
class _Setting:
    """Results are comparable only within one."""

    machine: str
    environment: str
    fields: frozenset[tuple[str, str]]

    def label(self, all_: Iterable["_Setting"]) -> str:
        """The environment's name, with the fields that tell it from its namesakes."""
        names = (self.machine, self.environment)
        shared = self.fields.intersection(
            *(each.fields for each in all_ if (each.machine, each.environment) == names)
        )
        return ", ".join([self.environment, *map(" ".join, sorted(self.fields - shared))])


def plain_asv_timelines(project: AsvProject, caveats: Caveats) -> list[Timeline]:
    """One for each machine, environment and branch."""
    store = Store(project.results)
    paths, definitions = store.paths(), store.benchmarks.stored()
    if paths and not definitions:
        raise KernregError(
            f"{project.results} has no benchmarks.json. `asv run --bench just-discover` writes it."
        )
    tracks: dict[_Setting, Tracks] = defaultdict(lambda: defaultdict(list))
    dates: dict[_Setting, dict[Revision, tuple[float, float]]] = defaultdict(dict)
    unclaimed: set[str] = set()
    for path in paths:
        with caveats.going_on():
            document = read_stored(path)
            try:
                if document["version"] != ASV_FORMAT:
                    raise KernregError(
                        f"{path} is not in asv's format {ASV_FORMAT}. If older, run `asv update`."
                    )
                name, setting = str(document["commit_hash"]), _setting(document, path)
                # A plugin of asv may give versions in place of hashes.
                kind = Kind.COMMIT if HASH.fullmatch(name) else Kind.RELEASE
                revision = Revision(project.name, kind, name)
                points = list(_points(document, revision, definitions, unclaimed))
                date = float(document.get("date") or 0)
                dates[setting][revision] = date, _started(document)
            except MISSHAPEN:
                raise KernregError(
                    f"{path} is damaged, or is not a results file of asv. Restore it or move it "
                    "away."
                ) from None
            for case, point in points:
                tracks[setting][case].append(point)
    if unclaimed:
        caveats.notes.append(
            "Left out, as asv does: results of a name, version or parameter value that "
            f"benchmarks.json no longer has, in {some(sorted(unclaimed))}."
        )

    measured = {revision for own in dates.values() for revision in own}
    orders = _orders(project, measured, caveats.notes.append) if measured else {}
    options = ("--config", str(project.config))
    timelines = (
        Timeline(
            project.name, s.machine, s.label(tracks) + branch, definitions, {}, None, options
        ).holding(own, order or sorted(dates[s], key=dates[s].__getitem__))
        for s, own in tracks.items()
        for branch, order in orders.items()
    )
    return [timeline for timeline in timelines if timeline.tracks]


def _subjects(repository: Path, branch: str | None) -> dict[str, str]:
    """Of a branch's own commits, oldest first. Empty if any is missing.

    With no branch it takes git's default one, as asv does, or else main, master or HEAD.
    """
    whole = is_repository(repository) and ask(repository, "rev-parse", "--is-shallow-repository")
    if whole == "false":
        default = ask(repository, "config", "init.defaultBranch") or "main"
        for name in [branch, f"origin/{branch}"] if branch else [default, "main", "master", "HEAD"]:
            with suppress(GitError):
                return {commit: subject for commit, _, subject in first_parents(repository, name)}
    return {}


def _setting(document: Mapping[str, Any], path: Path) -> _Setting:
    params = document.get("params", {})
    fields = {**params, **(document.get("env_vars") or {})}
    return _Setting(
        str(params.get("machine", path.parent.name)),
        str(document.get("env_name", "")),
        frozenset((name, str(value or "")) for name, value in fields.items()),
    )


def _started(document: Mapping[str, Any]) -> float:
    """When it was measured, which orders commits of one date."""
    row = next(iter(document["results"].values()), None) or ()
    return float(dict(zip(document["result_columns"], row, strict=False)).get("started_at") or 0)


def _points(
    document: Mapping[str, Any], revision: Revision, definitions: Definitions, unclaimed: set[str]
) -> Iterator[tuple[Case, Point]]:
    """`unclaimed` gains the benchmarks of which something is left out."""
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
            params = tuple(map(str, params))
            if definition.still_has(params):
                yield Case(benchmark, params), _point(revision, *cell)
            else:
                unclaimed.add(benchmark)


def _point(revision: Revision, value: Any, low: Any, high: Any, samples: Any) -> Point:
    if value is None or math.isinf(value):
        return Point(revision, Outcome.FAILED)
    if math.isnan(value):
        return Point(revision, Outcome.SKIPPED)
    width = 0 if low is None or high is None else high - low
    kept = tuple(samples) if samples and all(map(math.isfinite, samples)) else (value,)
    return Point(revision, Outcome.OK, kept, (), width if 0 < width < math.inf else 0.0)


def _orders(project: AsvProject, measured: set[Revision], remark: Say) -> dict[str, list[Revision]]:
    """The revisions of each branch, by what the branch adds to an environment's name.

    Empty where they must go by date.
    """
    orders = {}
    for branch in project.branches:
        ranks = {name: rank for rank, name in enumerate(_subjects(project.repo, branch))}
        if own := [revision for revision in measured if revision.name in ranks]:
            label = f", branch {branch}" if len(project.branches) > 1 else ""
            orders[label] = sorted(own, key=lambda revision: ranks[revision.name])
    if not orders:
        remark(
            f"The commits of {project.name} go by date, for no full git repository here has them "
            "on the config's branches."
        )
        return {"": []}
    placed = {revision.name for order in orders.values() for revision in order}
    if others := {revision.name for revision in measured} - placed:
        remark(
            f"Left out, as asv does, for not being on the config's branches: {len(others)} of the "
            f"measured commits, such as {min(others)[:8]}. Fetch them if they belong there."
        )
    return orders
