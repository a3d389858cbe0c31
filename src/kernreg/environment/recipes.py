"""Following a recipe: moving source files into place, or running a build over them."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from importlib.metadata import Distribution
from pathlib import Path

from packaging.utils import canonicalize_name

from kernreg import limits
from kernreg.config.library import ACKNOWLEDGED, ASV_CONFIG, RELEASE_LIST, Library
from kernreg.config.settings import FILE_NAME, WORKLOADS
from kernreg.environment.installation import OWN_SCRIPTS, Installation, Variables, write_metadata
from kernreg.errors import Fault, InstallError
from kernreg.model.revision import Revision
from kernreg.system import cleanup
from kernreg.system.files import contents, digest

# One version serves all commits, so that equal files build alike.
COMMIT_VERSION = "0.0.0"
_AN_ERROR = re.compile(r"(?i)error:")


def recipe_key(library: Library) -> str:
    """Return a digest of the recipe, and of the library's files that its script could read."""
    if not (recipe := library.recipe and library.source):
        return ""
    settings = (FILE_NAME, ACKNOWLEDGED, ASV_CONFIG, RELEASE_LIST, WORKLOADS)
    return digest(recipe.files, recipe.copy, recipe.script and contents(library.folder, settings))


def keep_scripts(library: Library, source: Path, site: Path) -> None:
    """Copy the project's benchmark scripts. Links would not do, as a script may write to them."""
    for path in library.own_scripts:
        old, new = source / path, site / OWN_SCRIPTS / path
        new.parent.mkdir(parents=True, exist_ok=True)
        if old.is_dir():
            shutil.copytree(old, new, True, copy_function=shutil.copyfile, dirs_exist_ok=True)
        elif old.is_file():
            shutil.copyfile(old, new)


def move_into_place(places: Mapping[str, str], source: Path, site: Path) -> None:
    """If two paths have the same place, the first that exists takes it."""
    for old, new in sorted(places.items(), key=lambda pair: pair[1].count("/")):
        if (source / old).exists() and not (site / new).exists():
            (site / new).parent.mkdir(parents=True, exist_ok=True)
            (source / old).rename(site / new)
    # A missing package gets a module that raises, or the host's copy would be measured instead.
    for old, new in places.items():
        if not (site / new).exists() and (name := new.removesuffix(".py")).isidentifier():
            absent = f"raise ModuleNotFoundError({f'the source has no {old}'!r}, name={name!r})\n"
            (site / f"{name}.py").write_text(absent, encoding="utf-8")


def add_metadata(library: Library, revision: Revision, site: Path) -> None:
    """Let the library ask `importlib.metadata` for its version, by any of its names."""
    version = COMMIT_VERSION if revision.is_commit else revision.name
    packages = (folder.name for folder in site.iterdir() if (folder / "__init__.py").exists())
    for name in map(canonicalize_name, {library.distribution_of(revision), *packages}):
        if not any(Distribution.discover(name=name, path=[str(site)])):
            write_metadata(site, name, version)


def run_script(
    library: Library, script: Path, source: Path, site: Path, base: Installation, env: Variables
) -> None:
    """Run the recipe's script, which fills `site` with what a worker will import."""
    # The folder that holds `common` stays off the path, where it would hide the libraries.
    with cleanup.scratch() as path:
        (path / library.common.name).symlink_to(library.common)
        env = {**env, "PYTHONPATH": os.pathsep.join(map(str, [path, *base.layers]))}
        run_build(library, [base.python, "-P", script, source, site], source, site, env)


def run_build(
    library: Library, command: Sequence[str | Path], source: Path, site: Path, env: Variables
) -> None:
    """Run a build within its time limit, and keep its output in a log beside `site`."""
    log, script = Path(f"{site}.log"), library.recipe and library.recipe.script
    seconds = library.build_timeout or (limits.SCRIPT_BUILD if script else limits.FULL_BUILD)
    cause = ""
    with log.open("wb") as output:
        try:
            status = cleanup.run(command, seconds, env=env, cwd=source, stdout=output)[0]
        except subprocess.TimeoutExpired:
            status = 1
            cause = (
                f"{script or 'pip'} did not end within {seconds} s, which `build_timeout` in "
                f"{library.settings_file} can raise"
            )
    if status:
        printed = log.read_text(errors="replace").replace(f"{source}{os.sep}", "").strip()
        printed = printed or cause or f"status {status}"
        lines = printed.splitlines()
        cause = cause or next(filter(_AN_ERROR.search, lines), lines[-1])
        fault = Fault.MACHINE if -status in cleanup.FROM_OUTSIDE else Fault.LIBRARY
        raise InstallError(f"{cause.strip()} (the output is in {log})", printed, fault)
