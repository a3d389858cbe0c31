"""`kernreg list`, `refresh` and `init`."""

import argparse
import math
import shlex
from pathlib import Path

from kernreg.cli.arguments import Commands, add_command, here, named_or_all
from kernreg.environment.machine import Machine
from kernreg.environment.virtualenvs import Environments
from kernreg.history.index import Index
from kernreg.history.ranges import History
from kernreg.history.releases import read_releases, refreshed, write_releases
from kernreg.measure.catalog import Catalog
from kernreg.report.summary import by_series
from kernreg.report.terminal import Tracker
from kernreg.results.store import Store
from kernreg.verdict.budgets import budgets_on
from kernreg.workspace import Workspace


def register(commands: Commands) -> None:
    for parser in (
        add_command(commands, "list", list_workloads, "show what can run here, and why not"),
        add_command(commands, "refresh", refresh, "update release lists from pip's index"),
    ):
        parser.add_argument("library", nargs="?", help="default: all")
    parser = add_command(commands, "init", init, "make a workspace with the built-in libraries")
    parser.add_argument("dir", type=Path, nargs="?", default=Path(), help="default: this folder")


def list_workloads(args: argparse.Namespace) -> int:
    workspace, machine = here(), Machine.detect()
    libraries = named_or_all(workspace, args.library)
    environments = Environments(workspace.cache, Tracker())
    print(f"This machine: {machine.name}{'' if machine.gpu else ', no GPU'}")
    for library in libraries:
        releases = History.read(library.release_list, library.name).releases
        first, last = releases[0].version, releases[-1].version
        print(f"\n{library.name}: {len(releases)} releases, {first} to {last}")
        for series, records in by_series(Store(workspace.results / library.name).records()).items():
            print(f"  {len(records)} measured on {series}")
        for spec in Catalog.discover(library, machine.gpu, environments).workloads.values():
            state = f"cannot run: {spec.obstacle}" if spec.obstacle else "can run"
            shapes = math.prod(map(len, spec.params))
            print(f"  {spec.name}, {shapes} shape{'s' * (shapes > 1)}, {state}")
            if spec.summary:
                print(f"    {spec.summary}")
            if models := ", ".join(dict.fromkeys(budget.gpu for budget in spec.budgets)):
                applies = "includes" if budgets_on(machine.asv_fields(), spec) else "leaves out"
                print(f"    It has budgets for {models}, which {applies} this machine.")
    return 0


def refresh(args: argparse.Namespace) -> int:
    index = Index.configured()
    for library in named_or_all(here(), args.library):
        path = library.release_list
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


def init(args: argparse.Namespace) -> int:
    workspace = Workspace.create(args.dir)
    print(f"Made a workspace with {', '.join(workspace.library_names())}. Next:")
    print(f"  cd {shlex.quote(str(args.dir))} && kernreg run")
    return 0
