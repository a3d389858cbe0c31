"""What several commands share: how the library, its versions and its workloads are chosen."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kernreg.asv_plugin.commands import configured_library
from kernreg.cli.shaping import shaped, shaping_of
from kernreg.config.asv_keys import unobeyed_keys
from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.environment.installs import Environments
from kernreg.environment.overrides import overrides_of
from kernreg.errors import KernregError
from kernreg.history.ranges import DEFAULT_RANGE, History
from kernreg.history.repository import Repository
from kernreg.measure.discovery import discover
from kernreg.model.catalog import Catalog
from kernreg.model.caveats import Caveats
from kernreg.results.store import orphans
from kernreg.system.terminal import Tracker, remark


def here() -> Workspace:
    return Workspace.find(Path.cwd())


def selection(
    workspace: Workspace, args: argparse.Namespace, *pip_options: str
) -> tuple[Library, str]:
    """The library and the range. Either may be left out."""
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
    """With all that can be measured. A remote repository is fetched."""
    if not library.of_commits:
        return History.read(library.release_list, library.name)
    repository = Repository(library, workspace.cache, remark)
    repository.fetch(remark)
    return repository


def named_or_all(workspace: Workspace, args: argparse.Namespace, caveats: Caveats) -> list[Library]:
    """Of all, one whose settings cannot be read becomes a doubt."""
    if args.library:
        return [shaped(workspace.library(args.library), args)]
    if args.params:
        raise KernregError("Each library has parameters of its own. Name one, or drop --param.")
    libraries, shaping = [], shaping_of(args)
    caveats.notes += orphans(workspace).values()
    for each in workspace.library_names():
        with caveats.going_on():
            libraries.append(replace(workspace.library(each), shaping=shaping))
    return libraries


def described(library: Library, caveats: Caveats, patterns: Sequence[str] = ()) -> Catalog:
    """Its workloads, for a command that measures nothing. A module that fails becomes a doubt."""
    environments = Environments(Workspace.of(library).cache, Tracker())
    catalog = discover(library, None, environments, patterns=patterns)
    caveats.add(Caveats(catalog.doubts))
    caveats.notes += catalog.left_out
    return catalog


def conclude(caveats: Caveats) -> int:
    """For a command that has no report to hold them."""
    for note in caveats.notes:
        remark(note)
    caveats.require_none()
    return 0


def _is_range(word: str) -> bool:
    return bool(re.search(r"(?i)^(head$|new$|v?\d|[0-9a-f]{7,}$)|\.\.|[~^,]", word))


def _default_library(workspace: Workspace) -> Library:
    if workspace.asv_config.exists():
        return configured_library(workspace)
    names = workspace.library_names()
    if len(names) > 1:
        raise KernregError(f"Name a library: {', '.join(names)}.")
    return workspace.library(names[0])
