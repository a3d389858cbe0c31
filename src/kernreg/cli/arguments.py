"""What several commands share: how one is declared, and how releases are chosen."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from kernreg.asv_plugin.commands import project_name
from kernreg.errors import KernregError
from kernreg.history.ranges import History
from kernreg.history.releases import Release
from kernreg.library import Library
from kernreg.records import Build
from kernreg.workspace import Workspace

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
DEFAULT_RANGE = "HEAD~4..HEAD"


def add_command(
    commands: Commands, name: str, function: Callable[[argparse.Namespace], int], summary: str
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(command=function)
    return parser


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("library", nargs="?", help="default: the project of ./asv.conf.json")
    parser.add_argument(
        "range",
        nargs="?",
        help=f"versions and ranges, such as 0.5.13,0.5.20..HEAD (default: {DEFAULT_RANGE})",
    )
    add_bench(parser, "only the cases whose names match")
    add_build(parser)


def add_build(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--build", metavar="|".join(Build), help="what to install from (default: the library's own)"
    )


def add_bench(parser: argparse.ArgumentParser, meaning: str) -> None:
    meaning += "; may be repeated"
    parser.add_argument("-b", "--bench", action="append", default=[], metavar="REGEX", help=meaning)


def here() -> Workspace:
    return Workspace.find(Path.cwd())


def selection(workspace: Workspace, args: argparse.Namespace) -> tuple[Library, list[Release]]:
    name, spec = args.library, args.range
    a_library = name in workspace.library_names()
    if name and spec is None and not a_library and re.match(r"(?i)head|v?\d|\.\.", name):
        name, spec = None, name
    library = workspace.library(_default_library(workspace) if name is None else name)
    history = History.read(library.release_list, library.name)
    return library.built_from(args.build), history.select(DEFAULT_RANGE if spec is None else spec)


def named_or_all(workspace: Workspace, name: str | None) -> list[Library]:
    return [workspace.library(name)] if name else workspace.libraries()


def _default_library(workspace: Workspace) -> str:
    if workspace.asv_config.exists():
        return project_name(workspace.asv_config)
    names = workspace.library_names()
    if len(names) > 1:
        raise KernregError(f"Name a library: {', '.join(names)}.")
    return names[0]
