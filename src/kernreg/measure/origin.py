"""Telling a worker where the version to be measured is, and which other copies to refuse."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.metadata import Distribution
from pathlib import Path

from kernreg.addresses import is_remote, located
from kernreg.config.library import Library
from kernreg.config.scaffold import NOT_A_LIBRARY, modules_in
from kernreg.environment.installation import Installation
from kernreg.history.git import ask
from kernreg.model.revision import Revision
from kernreg.worker.messages import Origin

_RECORDED_MODULE = re.compile(r"(?m)^(\w+)(?:/__init__\.py|\.py|\.[^/,]*so),")


def origin_of(library: Library, revision: Revision, installation: Installation) -> Origin:
    assert installation.site
    assert installation.host
    lent = installation.layers[: len(library.lenders)]
    homes = {name: folder for folder in lent for name in _modules_at(folder)}
    if library.is_installed_whole(revision):
        # The folder also holds its requirements, so only the distribution's own modules count.
        found = installation.find(library.distribution_of(revision))
        assert found
        homes |= homes_of(found)
    else:
        homes |= dict.fromkeys(_modules_at(installation.site), installation.site)

    suites = (library.suite, library.common, *(lender.library.suite for lender in library.lenders))
    tree = _working_tree(library)
    checkout = tuple(path for path in tree if path.name.removesuffix(".py") in homes)
    # A module beside a script is imported from there, unless it is the library itself.
    neighbours = {file.stem for file in library.script_files if tree and file not in checkout}
    others = {*NOT_A_LIBRARY, *(suite.name for suite in suites), *neighbours}
    homes = {name: home for name, home in homes.items() if name not in others}
    hosts = _modules_on_host(frozenset(library.distributions), installation.host.paths)
    scripts = ((library.folder / script.path).resolve() for script in library.scripts)
    return Origin(
        homes,
        frozenset({*homes, *hosts} - others),
        (*installation.path, *homes.values(), installation.python.parents[1]),
        tuple(path for path in checkout if path.name.removesuffix(".py") in homes),
        frozenset(path.stem for path in tree if path.is_dir() and path not in checkout),
        (*suites, *scripts),
    )


def homes_of(distribution: Distribution) -> dict[str, Path]:
    """Return the folder that each top-level module of the distribution is installed in."""
    return dict.fromkeys(_modules_of(distribution), Path(str(distribution.locate_file(""))))


def _modules_at(folder: Path) -> list[str]:
    importable = (p for p in folder.iterdir() if p.suffix in (".py", ".so") or "." not in p.name)
    return [name for path in importable if (name := path.name.partition(".")[0]).isidentifier()]


def _modules_of(distribution: Distribution) -> list[str]:
    return _RECORDED_MODULE.findall(distribution.read_text("RECORD") or "")


@cache
def _modules_on_host(distributions: frozenset[str], paths: Iterable[str]) -> set[str]:
    copies = (c for name in distributions for c in Distribution.discover(name=name, path=[*paths]))
    return {name for copy in copies for name in _modules_of(copy)}


def _working_tree(library: Library) -> list[Path]:
    """Return the top-level packages in the library's checkout, if that is on this machine."""
    if not (library.location and not is_remote(library.location)):
        return []
    top = ask(Path(located(library.location, Path())), "rev-parse", "--show-toplevel")
    projects = [Path(top, folder) for folder in library.repo.subfolders or [""]] if top else []
    copied = library.recipe.copy if library.recipe else {}
    return [
        project / path
        for project in projects
        for path in (*modules_in(project, library.name), *map(Path, copied))
        if (project / path).exists()
    ]
