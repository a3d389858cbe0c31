"""Files in the site, whose names tell whether its pages are current and whole."""

from collections.abc import Iterable
from pathlib import Path

from kernreg.config.workspace import PACKAGE, Workspace
from kernreg.privacy import scrub
from kernreg.site.project import Project
from kernreg.system.files import digest, files_in, write_text
from kernreg.text import printable

_PREFIX = ".published-"


def of_library(workspace: Workspace, project: Project, *shared: object) -> str:
    """Its tables may hold another library's results."""
    library = workspace.library(project.name)
    sources = map(_state, (PACKAGE, library.folder, workspace.results_of(library)))
    own = (project.catalog, list(project.tables.values()), project.caveats)
    return digest(*sources, own, shared)


def holds(folder: Path, stamp: str) -> bool:
    """Whether the pages in it were made under this stamp, and are as they were then."""
    return (folder / _name(folder, stamp)).exists()


def put(folder: Path, stamp: str, notes: Iterable[str] = ()) -> None:
    for old in folder.glob(f"{_PREFIX}*"):
        old.unlink()
    write_text(folder / _name(folder, stamp), "".join(f"{printable(scrub(n))}\n" for n in notes))


def stamped_in(html: Path) -> set[Path]:
    return {each.parent for each in html.glob(f"*/{_PREFIX}*")}


def of_whole(workspace: Workspace, *shared: object) -> str:
    sources = map(_state, (PACKAGE, workspace.root / "benchmarks", workspace.results))
    return digest(*sources, _sizes(workspace.html), shared)


def notes_under(folder: Path, stamp: str) -> list[str]:
    return (folder / _name(folder, stamp)).read_text("utf-8").splitlines()


def _name(folder: Path, stamp: str) -> str:
    return f"{_PREFIX}{digest(stamp, _sizes(folder))}"


def _state(folder: Path) -> list[tuple[Path, int, int]]:
    files = ((path, (folder / path).stat()) for path in files_in(folder))
    return [(path, each.st_size, each.st_mtime_ns) for path, each in files]


def _sizes(folder: Path) -> list[tuple[Path, int]]:
    """Pages that are kept get copied, and with that another time."""
    return [(path, size) for path, size, _ in _state(folder) if not path.name.startswith(_PREFIX)]
