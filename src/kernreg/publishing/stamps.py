"""Stamps, which spare a publication the pages that have not changed.

A stamp is a digest of all that a folder of pages is made from. The folder holds a file that is
named after the stamp and the folder's own contents, so a page that is lost breaks the stamp too.
"""

from collections.abc import Iterable
from pathlib import Path

from kernreg.config.workspace import PACKAGE, Workspace
from kernreg.privacy import scrub
from kernreg.site.project import Project
from kernreg.system.files import digest, files_in, write_text
from kernreg.text import printable

_PREFIX = ".published-"


def of_library(workspace: Workspace, project: Project, *shared: object) -> str:
    """Return the stamp of a library's pages. Its tables and pins may come from other libraries."""
    library = workspace.library(project.name)
    sources = map(_files, (PACKAGE, library.folder, workspace.results_of(library)))
    from_others = list(project.tables.values()), library.pinned_by
    return digest(*sources, project.catalog, project.caveats, from_others, shared)


def of_site(workspace: Workspace, *shared: object) -> str:
    sources = map(_files, (PACKAGE, workspace.root / "benchmarks", workspace.results))
    return digest(*sources, _sizes(workspace.html), shared)


def stamp_file(folder: Path, stamp: str) -> Path:
    """Return the file that exists if the folder was made under this stamp, and is unchanged."""
    return folder / f"{_PREFIX}{digest(stamp, _sizes(folder))}"


def put(folder: Path, stamp: str, notes: Iterable[str] = ()) -> None:
    """The file keeps the publication's notes, so that they can be repeated."""
    for old in folder.glob(f"{_PREFIX}*"):
        old.unlink()
    write_text(stamp_file(folder, stamp), "".join(f"{printable(scrub(n))}\n" for n in notes))


def stamped_folders(html: Path) -> set[Path]:
    return {file.parent for file in html.glob(f"*/{_PREFIX}*")}


def _files(folder: Path) -> list[tuple[Path, int, int]]:
    statuses = ((path, (folder / path).stat()) for path in files_in(folder))
    return [(path, status.st_size, status.st_mtime_ns) for path, status in statuses]


def _sizes(folder: Path) -> list[tuple[Path, int]]:
    """Times are left out, because the pages that are kept get copied."""
    return [(path, size) for path, size, _ in _files(folder) if not path.name.startswith(_PREFIX)]
