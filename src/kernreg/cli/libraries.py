"""`kernreg list` and `kernreg refresh`."""

import argparse
import math

from kernreg.addresses import without_logins
from kernreg.cli.arguments import Commands, add_command, here, named_or_all
from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine
from kernreg.history.index import Index
from kernreg.history.ranges import History
from kernreg.history.releases import read_releases, refreshed, write_releases
from kernreg.library import Library
from kernreg.measure.catalog import Catalog
from kernreg.report.summary import by_series
from kernreg.report.terminal import Tracker
from kernreg.results.store import Store
from kernreg.text import counted
from kernreg.verdict.budgets import budgets_on


def register(commands: Commands) -> None:
    for parser in (
        add_command(commands, "list", list_workloads, "show what can run here, and why not"),
        add_command(commands, "refresh", refresh, "update release lists from pip's index"),
    ):
        parser.add_argument("library", nargs="?", help="default: all")


def list_workloads(args: argparse.Namespace) -> int:
    workspace, machine = here(), Machine.detect()
    libraries = named_or_all(workspace, args.library)
    environments = Environments(workspace.cache, Tracker())
    print(f"This machine: {machine.name}{'' if machine.gpu else ', no GPU'}")
    for library in libraries:
        print(f"\n{library.name}: {_extent(library)}")
        for each in workspace.histories([library]):
            kind = " of its commits" * (each is not library)
            for series, records in by_series(Store.of(workspace, each).records()).items():
                print(f"  {len(records)}{kind} measured on {series}")
        for spec in Catalog.discover(library, machine.gpu, environments).workloads.values():
            state = f"cannot run: {spec.obstacle}" if spec.obstacle else "can run"
            shapes = math.prod(map(len, spec.params))
            print(f"  {spec.name}, {counted(shapes, 'shape')}, {state}")
            if spec.summary:
                print(f"    {spec.summary}")
            if models := ", ".join(dict.fromkeys(budget.gpu for budget in spec.budgets)):
                applies = "includes" if budgets_on(machine.asv_fields(), spec) else "leaves out"
                print(f"    It has budgets for {models}, which {applies} this machine.")
    return 0


def _extent(library: Library) -> str:
    if library.of_commits:
        return f"the commits of {without_logins(library.location) or 'any --repo'}"
    releases = History.read(library.release_list, library.name).editions
    return f"{len(releases)} releases, {releases[0].name} to {releases[-1].name}"


def refresh(args: argparse.Namespace) -> int:
    index = Index.configured()
    for library in named_or_all(here(), args.library):
        path = library.release_list
        if library.of_commits:
            print(f"{library.name}: each run reads its commits from git.")
            continue
        if library.wheel_url_for:
            print(f"{library.name}: its releases are on no index. Add new ones to {path}.")
            continue
        listed = read_releases(path, library.name) if path.exists() else []
        releases = refreshed(listed, index.releases(library))
        write_releases(path, releases)
        print(
            f"{library.name}: {len(releases)} releases, {len(releases) - len(listed)} of them new"
        )
    return 0
