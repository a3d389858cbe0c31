"""Results as one file, to carry from a GPU host to the workspace that keeps them."""

import json
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

from kernreg.documents import MISSHAPEN
from kernreg.environment.installs import Environments
from kernreg.environment.machine import check_name
from kernreg.errors import KernregError, Unreadable
from kernreg.files import replacing, require_format
from kernreg.history import commits
from kernreg.history.commits import Commit, parse_commits
from kernreg.library import Library
from kernreg.measure.catalog import Catalog
from kernreg.results.caveats import Caveats
from kernreg.results.codec import parse
from kernreg.results.peaks import add_peaks, parse_peaks, read_peaks
from kernreg.results.record import Record, Stacks
from kernreg.results.store import Store, orphans
from kernreg.workspace import Workspace

FORMAT = 1
MAX_BYTES = 1 << 30
_MANIFEST = "manifest.json"


@dataclass
class Merged:
    """What a merge did for one library."""

    changed: int = 0
    """Records."""
    outdated: int = 0
    """Cases of another version of their workload, which are kept and not judged."""


def export_results(workspace: Workspace, target: Path, caveats: Caveats) -> int:
    """Write all results to a zip file. Returns the number of records in it."""
    stores = [Store(workspace.results / name, name) for name in workspace.history_names()]
    caveats.notes += orphans(workspace).values()
    paths = [path for store in stores for path, _ in store.each()]
    lists = [store.commit_list for store in stores if store.commit_list.exists()]
    for store in stores:
        caveats.add(store.caveats())
    if not paths:
        caveats.require_none()
        raise KernregError("There are no results to export. `kernreg run` measures some.")
    manifest = {"format": FORMAT, "files": len(paths + lists), "peaks": read_peaks(workspace.peaks)}
    with (
        replacing(target) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        archive.writestr(_MANIFEST, json.dumps(manifest))
        for path in paths + lists:
            archive.write(path, path.relative_to(workspace.results))
    return len(paths)


def merge_results(
    workspace: Workspace, source: Path, environments: Environments
) -> dict[str, Merged]:
    """Add an exported file's results. All are checked first: a refused file changes nothing."""
    records, lines, peaks = _read_archive(source)
    catalogs = {
        name: Catalog.discover(workspace.library(name), None, environments)
        for name in dict.fromkeys(record.edition.library for record in records)
    }
    for record in records:
        if (
            isinstance(record.edition, Commit)
            != catalogs[record.edition.library].library.of_commits
        ):
            raise KernregError(
                f"{source} has {record.edition}, but that name has the other kind of history "
                "here. Give its library.toml the same `releases` in both workspaces."
            )
    stores = {name: Store.of(workspace, c.library, c.workloads) for name, c in catalogs.items()}
    for name in lines.keys() & stores.keys():
        stores[name].require_related(lines[name], source)
    stacks = {name: stores[name].stacks(catalog.library) for name, catalog in catalogs.items()}
    records = [
        _placed(r, catalogs[r.edition.library].library, stacks[r.edition.library]) for r in records
    ]
    for record in records:
        stores[record.edition.library].get(record.edition, record.series)  # which must be whole
    for name, series in {(record.edition.library, record.series) for record in records}:
        stores[name].admit(series)
    for name, catalog in catalogs.items():
        stores[name].check(catalog.workloads)
    for name, catalog in catalogs.items():
        stores[name].define(catalog.workloads)
        if line := lines.get(name):
            stores[name].extend_line(line)
    add_peaks(workspace.peaks, peaks)

    merged = {name: Merged() for name in catalogs}
    for record in records:
        name = record.edition.library
        versions = {spec.name: spec.version for spec in catalogs[name].workloads.values()}
        merged[name].changed += stores[name].add(record)
        merged[name].outdated += sum(
            versions.get(case.workload, each.version) != each.version
            for case, each in record.measurements.items()
        )
    return merged


def _placed(record: Record, library: Library, stored: Stacks) -> Record:
    """Another workspace may have begun with another torch or triton."""
    stacks = record.host_stacks(library)
    return replace(record, series=record.series.on(stacks[0], stored)) if stacks else record


def _read_archive(source: Path) -> tuple[list[Record], dict[str, list[Commit]], dict[str, float]]:
    file = source.open("rb")  # an error here is not damage
    try:
        with file, zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise KernregError(f"{source} unpacks to over 1 GiB. Copy results/ itself instead.")
            manifest = json.loads(archive.read(_MANIFEST))
            require_format(manifest["format"], FORMAT, source)
            peaks = parse_peaks(manifest.get("peaks", {}))
            records, lines = [], {}
            for name in (name for name in archive.namelist() if name != _MANIFEST):
                content, place = archive.read(name), f"{name} in {source}"
                if name.startswith("/") or ".." in name.split("/"):
                    raise KernregError(f"{source} is refused, for {name!r} leaves its folder.")
                library, _, rest = name.partition("/")
                if rest == commits.FILE_NAME:
                    lines[library] = parse_commits(content.decode("utf-8-sig"), library, place)
                else:
                    records.append(parse(content.decode("utf-8-sig"), place))
        if len(records) + len(lines) != manifest["files"]:
            raise ValueError("no checksum covers a zip's list of files")
        for record in records:  # these become paths
            check_name(record.series.machine_name)
            check_name(record.series.env_name)
    except (
        Unreadable,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
        *MISSHAPEN,
        OSError,
        RuntimeError,  # a flipped bit may claim a password, or an unknown compression
    ):
        raise KernregError(
            f"{source} is damaged, or was not written by a bundle or `kernreg export`. "
            "Copy it from the GPU host again."
        ) from None
    return records, lines, peaks
