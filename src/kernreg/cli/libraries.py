"""`kernreg list` and `kernreg refresh`."""

import argparse
from collections import Counter

from kernreg.cli.arguments import conclude, here, named_or_all
from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine
from kernreg.history.index import Index
from kernreg.history.ranges import History
from kernreg.history.releases import read_releases, refreshed, write_releases
from kernreg.measure.discovery import discover
from kernreg.model.catalog import Catalog
from kernreg.model.caveats import Caveats
from kernreg.results.store import Store
from kernreg.system.terminal import Tracker, remark, say
from kernreg.text import counted
from kernreg.verdict.budgets import budgets_on

_MOST_SHAPES = 8


def list_workloads(args: argparse.Namespace) -> int:
    workspace, machine = here(), Machine.detect()
    libraries = named_or_all(workspace, args, caveats := Caveats())
    environments = Environments(workspace.cache, Tracker())
    say(f"This machine: {machine.name}{'' if machine.gpu else ', no GPU'}")
    if machine.unused:
        say(machine.unused)
    if model := libraries and libraries[0].shaping.model:
        say(f"The model: {model}")
    for library in libraries:
        with caveats.collecting_errors():
            say(f"\n{library.name}: {_extent(library)}")
            _list_results(workspace, library, caveats)
            catalog = discover(library, machine.gpu, environments)
            _list_workloads(catalog, machine)
            caveats.add(Caveats(catalog.errors))
    return conclude(caveats)


def _list_results(workspace: Workspace, library: Library, caveats: Caveats) -> None:
    for history in workspace.histories([library]):
        store, kind = Store.of(history), "" if history is library else " of its commits"
        for series, count in Counter(record.series for record in store.records()).items():
            say(f"  {count}{kind} measured on {series}")
        caveats.add(store.caveats())


def _list_workloads(catalog: Catalog, machine: Machine) -> None:
    for note in catalog.model_notes:
        say(f"  {note}")
    for spec in catalog.workloads.values():
        if spec.inapplicable:
            say(f"  {spec.name} does not apply: {spec.inapplicable}")
            continue
        state = f"cannot run: {spec.obstacle}" if spec.obstacle else "can run"
        state += "" if spec.has_reference else ", has no reference"
        shapes = "shapes by version" if spec.per_version else counted(len(spec.shapes), "shape")
        say(f"  {spec.name}, {shapes}, {state}")
        if spec.summary:
            say(f"    {spec.summary}")
        if catalog.narrowed:
            for shape in spec.shapes[:_MOST_SHAPES]:
                say(f"    {', '.join(map(' '.join, zip(spec.param_names, shape, strict=True)))}")
        if models := ", ".join(dict.fromkeys(budget.gpu for budget in spec.budgets)):
            applies = "includes" if budgets_on(machine.asv_fields(), spec) else "leaves out"
            say(f"    It has budgets for {models}, which {applies} this machine.")


def _extent(library: Library) -> str:
    if library.of_commits:
        return f"the commits of {library.location or 'any --repo'}"
    releases = History.read(library.release_list, library.name).revisions
    return f"{len(releases)} releases, {releases[0].name} to {releases[-1].name}"


def refresh(args: argparse.Namespace) -> int:
    index, caveats = Index(), Caveats()
    for library in named_or_all(here(), args, caveats):
        path = library.release_list
        if library.of_commits:
            say(f"{library.name}: each run reads its commits from git.")
            continue
        if library.wheel_url_for:
            say(f"{library.name}: its releases are on no index. Add new ones to {path}.")
            continue
        listed = read_releases(path, library.name) if path.exists() else []
        releases = refreshed(listed, index.releases(library))
        write_releases(path, releases)
        say(f"{library.name}: {len(releases)} releases, {len(releases) - len(listed)} of them new")
    for reason in dict.fromkeys(index.unanswered):
        remark(f"Releases may be missing, because one index gave no list: {reason}")
    caveats.raise_errors()
    return 0
