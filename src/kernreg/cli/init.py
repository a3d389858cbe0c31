"""`kernreg init`."""

import argparse
import os
import shlex
from pathlib import Path

from kernreg.config import scaffold
from kernreg.config.existing import Existing
from kernreg.config.library import ASV_CONFIG
from kernreg.config.settings import FILE_NAME
from kernreg.errors import KernregError
from kernreg.history.git import ask
from kernreg.system.files import write_text
from kernreg.system.terminal import say
from kernreg.text import counted, some


def init(args: argparse.Namespace) -> int:
    root = args.dir.resolve()
    nearest = next(folder for folder in (root, *root.parents) if folder.is_dir())
    top = ask(nearest, "rev-parse", "--show-toplevel")
    project = Path(top or root)
    declared = "" if args.library or not top else scaffold.declared_name(project)
    modules = scaffold.modules_in(project, args.library or declared or project.name)
    is_own_repository = top and modules and project == root
    name = args.library or (_name_of(modules[0], declared) if is_own_repository else "")
    if args.github and (project != root or not name):
        raise KernregError(
            "--github works only at the top of a library's repository. Change to that folder, and "
            "add --library NAME if it has no Python package."
        )

    enter = "" if root == Path.cwd() else f"cd {shlex.quote(str(args.dir))} && "
    if not name:
        scaffold.write(root, scaffold.all_built_in())
        say(f"Made a workspace with {', '.join(scaffold.built_in_names())}. Next:")
        say(f"  {enter}kernreg run")
        say("For kernels of your own, run `kernreg init --library NAME` in their repository.")
        return 0

    # A repository may be a clone of a built-in library, or may only share that library's name.
    is_known = name.lower() in scaffold.built_in_names()
    name = name.lower() if is_known else name
    is_clone = is_known and bool(top) and scaffold.is_clone_of(name, project)
    is_namesake = bool(top and modules) and _name_of(modules[0], "") == name and not is_clone
    built_in = is_clone or (is_known and bool(args.library) and not is_namesake)
    of_releases = built_in and not is_clone
    files, existing = {}, Existing([], [])
    if not (root / "benchmarks" / name / FILE_NAME).exists():
        place = str(root.relative_to(project))
        if not built_in:
            files = scaffold.own_library(name, modules, place)
        else:
            files = scaffold.built_in_on_commits(name) if is_clone else scaffold.built_in(name)
        existing = _existing(project) if top else existing
        files = scaffold.offering(existing, files, name, place)
    elif not args.github:
        raise KernregError(f"{root} tracks {name} already. `kernreg list {name}` shows how.")
    scaffold.write(root, files | (scaffold.workflows(name) if args.github else {}))
    if files:
        _write_root_config(root, name, files)

    start = enter if top else f"{enter}git init && "
    if files and not built_in:
        taken = ", ".join(map(str, modules)) or "only the example, because no package was found"
        say(f"From each commit it takes {taken}. benchmarks/{name}/{FILE_NAME} sets that.")
    _offer(existing, name)
    if of_releases:
        say(f"benchmarks/{name} tracks the releases of {name}. Next, on a GPU:")
        say(f"  {enter}kernreg run {name}")
        return 0
    say(f"benchmarks/{name} tracks the commits of {name}. Next, on a GPU:")
    say(f"  {start}git add . && git commit -m 'Track the kernels with kernreg'")
    say(f"  kernreg run {name} HEAD")
    say(f"Then change a kernel, and run: kernreg compare {name} HEAD --measure")
    if args.github:
        say("Before you push the workflows, read the comment at the top of each.")
    return 0


def _name_of(module: Path, declared: str) -> str:
    """A built-in library is known by its module, since flashinfer declares flashinfer-python."""
    known = {name.replace("-", "_"): name for name in scaffold.built_in_names()}
    return known.get(module.stem) or declared or module.stem


def _existing(project: Path) -> Existing:
    listed = ask(project, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return Existing.among(project, (listed or "").split("\0"))


def _write_root_config(root: Path, name: str, files: scaffold.Files) -> None:
    if not os.path.lexists(config := root / ASV_CONFIG) or scaffold.is_left_over(config):
        write_text(config, scaffold.root_config(name, files)[ASV_CONFIG])
    else:
        say(f"{ASV_CONFIG} is left as it is. Give asv --config benchmarks/{name}/{ASV_CONFIG}.")


def _offer(existing: Existing, name: str) -> None:
    found = [f"the asv suite in {folder}" for folder in existing.suites]
    if scripts := existing.scripts:
        found.append(f"{counted(len(scripts), 'script')} ({some(scripts)})")
    if found:
        say(
            f"This repository has {' and '.join(found)}. To track any as it is, uncomment its "
            f"lines in benchmarks/{name}/{FILE_NAME}."
        )
