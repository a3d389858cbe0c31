"""`[[script]]` and `[baseline]` in library.toml, for benchmarks that have no reference."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from kernreg import limits
from kernreg.config.borrowed import pinned_revision
from kernreg.config.schema import Schema, check_types
from kernreg.model.revision import Revision
from kernreg.model.scripts import Script, metric_for, name_for

_LISTS = ("args", "keys", "lower", "higher")
_SCRIPT: Schema = {
    **dict.fromkeys(("path", "name", "version"), (str, None)),
    **dict.fromkeys(_LISTS, (list, str)),
    **dict.fromkeys(("processes", "timeout"), (int, None)),
}
_BASELINE: Schema = {"at": (str, None), "tolerance": (object, None)}


@dataclass(frozen=True)
class Baseline:
    """The version whose outputs stand in for a missing reference."""

    revision: Revision
    tolerance: float | None

    @classmethod
    def parse(cls, table: Mapping[str, Any], library: str) -> "Baseline":
        check_types(table, _BASELINE)
        tolerance = table.get("tolerance")
        if tolerance is not None and not (
            isinstance(tolerance, int | float) and 0 <= tolerance < math.inf
        ):
            raise ValueError("tolerance must be a relative error from 0 on, such as 0.01.")
        return cls(pinned_revision(library, table.get("at", ""), "[baseline]"), tolerance)


def parse_scripts(tables: Sequence[Mapping[str, Any]], folder: Path) -> tuple[Script, ...]:
    """Raises ValueError."""
    scripts = tuple(_script(table, folder) for table in tables)
    for name in _repeated([each.name for each in scripts]):
        raise ValueError(f"two scripts are named {name}. Give one of them a `name`.")
    return scripts


def _script(table: Mapping[str, Any], folder: Path) -> Script:
    check_types(table, _SCRIPT)
    path = PurePosixPath(table.get("path", ""))
    if path.suffix != ".py" or path.is_absolute() or not str(path).isprintable():
        raise ValueError("a [[script]] needs the relative `path` of a Python file.")
    in_workspace = (folder / path).is_file()
    if ".." in path.parts and not in_workspace:
        raise ValueError(f"there is no script {folder / path}.")
    lists = {key: tuple(table.get(key, ())) for key in _LISTS}
    fields: dict[str, Any] = {"name": name_for(path.name), **table, **lists, "path": str(path)}
    script = Script(in_workspace=in_workspace, **fields)

    if not script.name or script.name != name_for(script.name):
        raise ValueError(f"the `name` of {path} must be of letters, digits and inner underscores.")
    if not all(
        each.isprintable() for each in (*script.args, *script.keys, *script.columns.values())
    ):
        raise ValueError(f"the arguments and columns of {path} may have no control character.")
    if script.keys and not script.columns:
        raise ValueError(f"{path} has `keys`, so it needs columns in `lower` or `higher`.")
    for name in _repeated([metric_for(c) for c in (*script.keys, *script.lower, *script.higher)]):
        raise ValueError(f"{path} has the column {name.removeprefix('track_')} twice. Keep one.")
    if not 1 <= script.processes <= limits.PROCESSES:
        raise ValueError(f"processes must be 1 to {limits.PROCESSES}.")
    if script.timeout is not None and not 0 < script.timeout < limits.LONGEST_TIMEOUT:
        raise ValueError("timeout must be a number of seconds, under a week.")
    return script


def _repeated(names: Sequence[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
