"""The tables of library.toml that name one fixed version: `[borrow.LIBRARY]` and `[baseline]`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from kernreg.config.schema import Table
from kernreg.model.revision import HASH, Kind, Revision


@dataclass(frozen=True)
class Borrowing:
    """The use of another library's workloads."""

    revision: Revision
    """The version of the lending library. Its `library` is the name of that library's folder."""
    modules: tuple[str, ...]
    """The modules of workloads to borrow. If there are none, all are borrowed."""
    without: frozenset[str]
    """The lender's requirements that these modules do not need."""

    @classmethod
    def parse(cls, name: str, entries: Mapping[str, Any]) -> "Borrowing":
        with Table(entries) as table:
            at, modules = table.text("at"), table.list_of("modules", str)
            without = frozenset(map(canonicalize_name, table.list_of("without", str)))
        if "." in name or "/" in name:
            raise ValueError(f"{name!r} cannot be borrowed from: its name has a '.' or a '/'.")
        return cls(_fixed_revision(name, at, f"[borrow.{name}]"), modules, without)


@dataclass(frozen=True)
class Baseline:
    """The version whose outputs stand in for a missing reference."""

    revision: Revision
    tolerance: float | None

    @classmethod
    def parse(cls, entries: Mapping[str, Any], library: str) -> "Baseline":
        with Table(entries) as table:
            at, tolerance = table.text("at"), table.get("tolerance", object, None)
        if tolerance is None or (isinstance(tolerance, int | float) and 0 <= tolerance < math.inf):
            return cls(_fixed_revision(library, at, "[baseline]"), tolerance)
        raise ValueError("tolerance must be a relative error of 0 or more, such as 0.01.")


def _fixed_revision(library: str, at: str, table: str) -> Revision:
    if HASH.fullmatch(at.lower()):
        return Revision(library, Kind.COMMIT, at.lower())
    try:
        return Revision(library, Kind.RELEASE, str(Version(at)))
    except InvalidVersion:
        raise ValueError(
            f"{table} needs `at`: a version, or the full hash of a commit. A name that can move "
            "would change the kernels in the middle of a history."
        ) from None
