"""Turning a command's arguments into a library, its history and its versions."""

import argparse
import re
from dataclasses import replace
from pathlib import Path

from kernreg.addresses import is_remote
from kernreg.asv_plugin.commands import configured_library
from kernreg.cli.parser import ROUNDS
from kernreg.cli.shaping import shaped, shaping_of
from kernreg.config.asv_keys import unobeyed_keys
from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.environment.overrides import overrides_of
from kernreg.errors import KernregError
from kernreg.history.ranges import DEFAULT_RANGE, History
from kernreg.history.repository import Repository
from kernreg.jobs.comparison import Comparer
from kernreg.model.caveats import Caveats
from kernreg.model.revision import WORKTREE, Revision
from kernreg.results.branch import stored_history
from kernreg.results.store import orphans
from kernreg.system.terminal import remark


def here() -> Workspace:
    return Workspace.find(Path.cwd())


def selection(
    workspace: Workspace, args: argparse.Namespace, *pip_options: str
) -> tuple[Library, str]:
    """Return the library and the range. The user may have left out either."""
    name, spec = args.library, args.range
    if name and spec is None and name not in workspace.library_names() and _is_range(name):
        name, spec = None, name
    library = _default_library(workspace) if name is None else workspace.library(name)
    library = _as_asked(library, args, *pip_options)
    return library, DEFAULT_RANGE if spec is None else spec


def chosen_library(workspace: Workspace, name: str, args: argparse.Namespace) -> Library:
    return _as_asked(workspace.library(name), args)


def _as_asked(library: Library, args: argparse.Namespace, *pip_options: str) -> Library:
    for note in unobeyed_keys(library, by_asv=False):
        remark(note)
    library = shaped(library, args)
    library = (library.commits(args.repo) if args.repo else library).built_from(args.build)
    return library.overridden(overrides_of(args.overrides, *pip_options))


def open_history(workspace: Workspace, library: Library) -> History | Repository:
    """Return every version that can be measured. A remote repository is fetched first."""
    if not library.of_commits:
        return History.read(library.release_list, library.name)
    repository = Repository(library, workspace.cache, remark)
    repository.fetch(remark)
    return repository


def named_or_all(workspace: Workspace, args: argparse.Namespace, caveats: Caveats) -> list[Library]:
    """Return the named library, or else all. An unreadable one among all adds an error."""
    if args.library:
        return [shaped(workspace.library(args.library), args)]
    if args.params:
        raise KernregError("Each library has parameters of its own. Name one, or drop --param.")
    libraries, shaping = [], shaping_of(args)
    caveats.notes += orphans(workspace).values()
    for name in workspace.library_names():
        with caveats.collecting_errors():
            libraries.append(replace(workspace.library(name), shaping=shaping))
    return libraries


def comparer_of(args: argparse.Namespace) -> Comparer:
    return Comparer(args.bench, args.machine, args.rounds or ROUNDS, Caveats())


def sides_of(
    workspace: Workspace, library: Library, args: argparse.Namespace, *, builds: bool
) -> tuple[History | Repository, Revision, Revision]:
    """Return the history, the base and the head. A command that `builds` needs the repository."""
    overrides = list(map(overrides_of, (args.base_with, args.head_with)))
    for given in overrides:
        library.overridden(given)  # This refuses a --base-with that names the library itself.
    uses_git = builds or args.repo or (library.location and not is_remote(library.location))
    history = open_history(workspace, library) if uses_git else stored_history(library)
    if builds and isinstance(history, Repository) and history.is_checkout:
        head = args.head or (WORKTREE if history.has_changes else "HEAD")
        if head.upper() == "HEAD" and history.has_changes:
            remark("Uncommitted changes are not measured. To measure them, leave out HEAD.")
    else:
        head = args.head or (args.base if args.base_with or args.head_with else None)
        if head is None or WORKTREE in (args.base.upper(), head.upper()):
            raise KernregError(
                "Name a second version or commit. To compare with uncommitted changes, add "
                "--measure and give the checkout as --repo."
            )
    base, head = (
        replace(history.resolve(name), overrides=given)
        for name, given in zip((args.base, head), overrides, strict=True)
    )
    return history, base, head


def conclude(caveats: Caveats) -> int:
    """Print the notes and raise the errors of a command that has no report to show them in."""
    for note in (*caveats.notes, *caveats.pending):
        remark(note)
    caveats.raise_errors()
    return 0


def _is_range(word: str) -> bool:
    return bool(re.search(r"(?i)^(head$|new$|v?\d|[0-9a-f]{7,}$)|\.\.|[~^,]", word))


def _default_library(workspace: Workspace) -> Library:
    if workspace.asv_config.exists():
        return configured_library(workspace)
    names = workspace.library_names()
    if len(names) > 1:
        raise KernregError(f"This workspace has no default. Name a library: {', '.join(names)}.")
    return workspace.library(names[0])
