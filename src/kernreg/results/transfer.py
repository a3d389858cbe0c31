"""Results as one file, to carry from a GPU host to the workspace that keeps them."""

import json
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from kernreg.environment.machine import check_name
from kernreg.environment.virtualenvs import Environments
from kernreg.errors import KernregError
from kernreg.files import require_format
from kernreg.measure.catalog import Catalog
from kernreg.results.peaks import add_peaks, parse_peaks, read_peaks
from kernreg.results.record import Record
from kernreg.results.store import Store, parse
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
    """Cases left out, because they are of another version of their workload."""


def export_results(workspace: Workspace, target: Path) -> int:
    """Write all results to a zip file. Returns the number of records in it."""
    stores = (Store(workspace.results / name) for name in workspace.library_names())
    paths = [path for store in stores for path in store.paths()]
    if not paths:
        raise KernregError("There are no results to export. `kernreg run` measures some.")
    manifest = {"format": FORMAT, "peaks": read_peaks(workspace.peaks)}
    target.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest))
        for path in paths:
            archive.write(path, path.relative_to(workspace.results))
    return len(paths)


def merge_results(
    workspace: Workspace, source: Path, environments: Environments
) -> dict[str, Merged]:
    """Add an exported file's results. All are checked first: a refused file changes nothing."""
    records, peaks = _read_archive(source)
    catalogs = {
        name: Catalog.discover(workspace.library(name), None, environments)
        for name in dict.fromkeys(record.release.library for record in records)
    }
    stores = {name: Store(workspace.results / c.library.name) for name, c in catalogs.items()}
    for name, catalog in catalogs.items():
        stores[name].define(catalog)
    add_peaks(workspace.peaks, peaks)

    merged = {name: Merged() for name in catalogs}
    for record in records:
        name = record.release.library
        versions = {spec.name: spec.version for spec in catalogs[name].workloads.values()}
        current = record.only(
            case
            for case, each in record.measurements.items()
            if versions.get(case.workload, each.version) == each.version
        )
        merged[name].changed += stores[name].add(current)
        merged[name].outdated += len(record.measurements) - len(current.measurements)
    return merged


def _read_archive(source: Path) -> tuple[list[Record], dict[str, float]]:
    try:
        with zipfile.ZipFile(source) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise KernregError(f"{source} unpacks to over 1 GiB. Copy results/ itself instead.")
            manifest = json.loads(archive.read(_MANIFEST))
            require_format(manifest["format"], FORMAT, source)
            peaks = parse_peaks(manifest.get("peaks", {}))
            names = [name for name in archive.namelist() if name != _MANIFEST]
            records = [parse(archive.read(name), f"{name} in {source}") for name in names]
        for record in records:  # these become paths
            check_name(record.series.machine_name)
            check_name(record.series.env_name)
    except (zipfile.BadZipFile, zlib.error, LookupError, TypeError, ValueError):
        raise KernregError(
            f"{source} is damaged, or was not written by a bundle or `kernreg export`. "
            "Copy it from the GPU host again."
        ) from None
    return records, peaks
