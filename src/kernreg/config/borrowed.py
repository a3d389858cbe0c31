"""`[borrow.LIBRARY]` in library.toml: another library's workloads, at one fixed revision."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from kernreg.config.schema import Schema, check_types
from kernreg.model.revision import HASH, Kind, Revision

_SCHEMA: Schema = {"at": (str, None), "modules": (list, str), "without": (list, str)}


@dataclass(frozen=True)
class Borrowing:
    revision: Revision
    """Of the lending library, which it names by its folder."""
    modules: tuple[str, ...]
    """Of that library's workloads. Empty for all."""
    without: frozenset[str]
    """Of that library's requirements, those that these modules do not need."""

    @classmethod
    def parse(cls, name: str, table: Mapping[str, Any]) -> "Borrowing":
        check_types(table, _SCHEMA)
        if "." in name or "/" in name:
            raise ValueError(f"{name!r} cannot be borrowed from, for its name has a '.' or a '/'.")
        revision = pinned_revision(name, table.get("at", ""), f"[borrow.{name}]")
        without = frozenset(map(canonicalize_name, table.get("without", [])))
        return cls(revision, tuple(table.get("modules", [])), without)


def pinned_revision(library: str, at: str, table: str) -> Revision:
    """Raises ValueError, which names the `table` that it is from."""
    if HASH.fullmatch(at.lower()):
        return Revision(library, Kind.COMMIT, at.lower())
    try:
        return Revision(library, Kind.RELEASE, str(Version(at)))
    except InvalidVersion:
        raise ValueError(
            f"{table} needs `at`: a version, or the full hash of a commit. A name that can move "
            "would change the kernels in the middle of a history."
        ) from None
