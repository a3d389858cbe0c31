"""What several commands share: how one is declared, and how releases and commits are chosen."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from kernreg.asv_plugin.commands import project_name
from kernreg.config.library import COMMITS, Library
from kernreg.config.workspace import Workspace
from kernreg.environment.installs import Environments
from kernreg.errors import KernregError
from kernreg.history.ranges import DEFAULT_RANGE, History
from kernreg.history.repository import Repository
from kernreg.measure.discovery import discover
from kernreg.model.catalog import Catalog
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Build
from kernreg.results.store import orphans
from kernreg.system.progress import remark
from kernreg.system.terminal import Tracker

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
ROUNDS = 3


def add_command(
    commands: Commands, name: str, function: Callable[[argparse.Namespace], int], summary: str
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(command=function, repo=None)
    return parser


def add_selection(parser: argparse.ArgumentParser, ranges: str) -> None:
    parser.add_argument("library", nargs="?", help="default: the project of ./asv.conf.json")
    parser.add_argument("range", nargs="?", help=f"{ranges} (default: {DEFAULT_RANGE})")
    add_bench(parser, "only the cases whose names match")


def add_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--repo",
        type=_location,
        metavar="URL_OR_PATH",
        help=f"take this git repository's commits; LIBRARY{COMMITS} takes those of its own",
    )
    add_build(parser)


def add_build(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--build", metavar="|".join(Build), help="how to install it (default: the library's own)"
    )


def add_bench(parser: argparse.ArgumentParser, meaning: str) -> None:
    meaning += "; may be repeated"
    parser.add_argument("-b", "--bench", action="append", default=[], metavar="REGEX", help=meaning)


def add_rounds(parser: argparse.ArgumentParser, meaning: str, default: int | None = ROUNDS) -> None:
    meaning += f" (default: {ROUNDS})"
    parser.add_argument("--rounds", type=_rounds, default=default, metavar="N", help=meaning)


def here() -> Workspace:
    return Workspace.find(Path.cwd())


def selection(workspace: Workspace, args: argparse.Namespace) -> tuple[Library, str]:
    """The library and the range. Either may be left out."""
    name, spec = args.library, args.range
    if name and spec is None and name not in workspace.library_names() and _is_range(name):
        name, spec = None, name
    library = chosen_library(workspace, _default_library(workspace) if name is None else name, args)
    return library, DEFAULT_RANGE if spec is None else spec


def chosen_library(workspace: Workspace, name: str, args: argparse.Namespace) -> Library:
    library = workspace.library(name)
    return (library.commits(args.repo) if args.repo else library).built_from(args.build)


def open_history(workspace: Workspace, library: Library) -> History | Repository:
    """With all that can be measured. A remote repository is fetched."""
    if not library.of_commits:
        return History.read(library.release_list, library.name)
    repository = Repository(library, workspace.cache, remark)
    repository.fetch(remark)
    return repository


def named_or_all(workspace: Workspace, name: str | None, caveats: Caveats) -> list[Library]:
    """Of all, one whose settings cannot be read becomes a doubt."""
    if name:
        return [workspace.library(name)]
    libraries = []
    caveats.notes += orphans(workspace).values()
    for each in workspace.library_names():
        with caveats.going_on():
            libraries.append(workspace.library(each))
    return libraries


def described(library: Library, caveats: Caveats) -> Catalog:
    """Its workloads, for a command that measures nothing. A module that fails becomes a doubt."""
    catalog = discover(library, None, Environments(Workspace.of(library).cache, Tracker()))
    caveats.add(Caveats(catalog.doubts))
    return catalog


def conclude(caveats: Caveats) -> int:
    """For a command that has no report to hold them."""
    for note in caveats.notes:
        remark(note)
    caveats.require_none()
    return 0


def _is_range(word: str) -> bool:
    return bool(re.search(r"(?i)^(head$|new$|v?\d|[0-9a-f]{7,}$)|\.\.|[~^,]", word))


def _default_library(workspace: Workspace) -> str:
    if workspace.asv_config.exists():
        return project_name(workspace.asv_config)
    names = workspace.library_names()
    if len(names) > 1:
        raise KernregError(f"Name a library: {', '.join(names)}.")
    return names[0]


def _location(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it takes the address or the path of a repository")
    return text


def _rounds(text: str) -> int:
    if not re.fullmatch(r"0*[1-9]\d{0,3}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 9999")
    return int(text)
