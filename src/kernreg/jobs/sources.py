"""The stored histories that a command reads: a library's, or those of any asv project."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kernreg.config.library import ACKNOWLEDGED, Library
from kernreg.config.workspace import Workspace
from kernreg.environment.installs import Environments
from kernreg.errors import KernregError
from kernreg.measure.discovery import discover
from kernreg.model.catalog import Catalog
from kernreg.model.caveats import Caveats
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.results.plain_asv import AsvProject, plain_asv_timelines
from kernreg.results.store import Store
from kernreg.results.timelines import stored_timelines
from kernreg.system.terminal import Tracker


class Source(NamedTuple):
    timelines: Sequence[Timeline]
    acknowledged: Path
    of_commits: bool | None = None
    """Whether it is the history of commits, if releases and commits share the acknowledgements."""


def described(library: Library, caveats: Caveats, patterns: Sequence[str] = ()) -> Catalog:
    """List the workloads, for a command that measures nothing. Import errors go to `caveats`."""
    environments = Environments(Workspace.of(library).cache, Tracker())
    catalog = discover(library, None, environments, patterns=patterns)
    caveats.add(Caveats(catalog.errors))
    caveats.notes += catalog.left_out
    return catalog


def library_source(
    library: Library,
    caveats: Caveats,
    patterns: Sequence[str],
    results: Path | None = None,
    named: Sequence[Revision] = (),
) -> Source:
    """The `named` commits are included even if they are off the tracked branch."""
    store = Store(results, library.name) if results else Store.of(library)
    if store.paths():
        store.use_catalog(described(library, caveats, patterns))
    timelines = [t for t in stored_timelines(library, store, named=named) if t.tracks]
    caveats.add(store.caveats())
    caveats.notes += store.branch.strays() if library.of_commits and not named else []
    kind = library.of_commits if library.has_releases else None
    return Source(timelines, library.acknowledged, kind)


def project_source(project: AsvProject, caveats: Caveats, patterns: Sequence[str]) -> Source:
    if project.library:
        return library_source(project.library, caveats, patterns, project.results)
    return Source(plain_asv_timelines(project, caveats), project.config.with_name(ACKNOWLEDGED))


def on_machine(timelines: Sequence[Timeline], machine: str | None) -> list[Timeline]:
    chosen = [t for t in timelines if machine is None or t.machine.lower() == machine.lower()]
    if timelines and not chosen:
        known = ", ".join(sorted({timeline.machine for timeline in timelines}))
        raise KernregError(
            f"No results are stored for the machine {machine!r}. Name one of: {known}."
        )
    return chosen
