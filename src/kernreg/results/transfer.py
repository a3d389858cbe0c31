"""Results as one zip file, to carry from a GPU host to the workspace that keeps them."""

import json
import zipfile
import zlib
from pathlib import Path

from kernreg.config.workspace import Workspace
from kernreg.errors import KernregError, Unreadable
from kernreg.history import commits, tags
from kernreg.history.commits import commits_text, parse_commits, read_commits
from kernreg.model.caveats import Caveats
from kernreg.model.peaks import Peaks
from kernreg.model.record import Record
from kernreg.model.revision import Revision
from kernreg.model.series import check_name
from kernreg.results.codec import as_text, parse
from kernreg.results.peaks import BANDWIDTHS, parse_peaks, peak_tables, read_peaks
from kernreg.results.store import Store, orphans
from kernreg.system.documents import MISSHAPEN
from kernreg.system.files import replacing, require_format, require_own

FORMAT = 1
MAX_BYTES = 1 << 30
_MANIFEST = "manifest.json"
_LISTS = (commits.FILE_NAME, tags.FILE_NAME)
# The lists of commits and of tags, by library and file name.
Lists = dict[tuple[str, str], list[Revision]]


def export_results(workspace: Workspace, target: Path, caveats: Caveats) -> int:
    """Write all results to a zip file, and return the number of records in it."""
    require_own(target, _MANIFEST)
    stores = [Store(workspace.results / name, name) for name in workspace.history_names()]
    caveats.notes += orphans(workspace).values()
    for store in stores:
        store.fold_journals()
    records = {path: as_text(record) for store in stores for path, record in store.read_all()}
    lists = [path for s in stores for name in _LISTS if (path := s.folder / name).exists()]
    for store in stores:
        caveats.add(store.caveats())
    if not records:
        caveats.raise_errors()
        raise KernregError("There are no results to export. `kernreg run` measures some.")
    peaks = peak_tables(read_peaks(workspace.peaks))
    peaks["peaks"] = peaks.pop(BANDWIDTHS)
    files = records | {path: commits_text(read_commits(path, path.parent.name)) for path in lists}
    manifest = {"format": FORMAT, "files": len(files), **peaks}
    with (
        replacing(target) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(_MANIFEST, json.dumps(manifest))
        for path, text in files.items():
            archive.writestr(str(path.relative_to(workspace.results)), text)
    return len(records)


def read_archive(source: Path) -> tuple[list[Record], Lists, dict[str, Peaks]]:
    file = source.open("rb")  # A failure to open the file is no sign of damage.
    try:
        with file, zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise KernregError(f"{source} unpacks to over 1 GiB. Copy results/ itself instead.")
            manifest = json.loads(archive.read(_MANIFEST))
            require_format(manifest["format"], FORMAT, source)
            peaks = parse_peaks({**manifest, BANDWIDTHS: manifest.get("peaks", {})})
            records, lists = [], {}
            for name in (name for name in archive.namelist() if name != _MANIFEST):
                content, place = archive.read(name), f"{name} in {source}"
                if name.startswith("/") or ".." in name.split("/"):
                    raise KernregError(f"{source} is refused: {name!r} leaves its folder.")
                library, _, rest = name.partition("/")
                text = content.decode("utf-8-sig")
                if rest in _LISTS:
                    lists[library, rest] = parse_commits(text, library, place)
                else:
                    records.append(parse(text, place))
        if len(records) + len(lists) != manifest["files"]:  # No checksum covers a zip's directory.
            raise ValueError("a file is missing")
        for record in records:  # These names become paths.
            check_name(record.series.machine_name)
            check_name(record.series.env_name)
    except (
        Unreadable,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
        *MISSHAPEN,
        OSError,
        RuntimeError,  # A flipped bit may ask for a password or an unknown compression.
    ):
        raise KernregError(
            f"{source} is damaged, or was not written by a bundle or `kernreg export`. "
            "Copy it from the GPU host again."
        ) from None
    return records, lists, peaks
