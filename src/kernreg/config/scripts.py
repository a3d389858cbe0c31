"""Reading the `[[script]]` tables of library.toml."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from kernreg import limits
from kernreg.config.schema import Table
from kernreg.model.scripts import Script, metric_for, name_for


def parse_scripts(tables: Sequence[Mapping[str, Any]], folder: Path) -> tuple[Script, ...]:
    scripts = tuple(_script(table, folder) for table in tables)
    for name in _repeated([script.name for script in scripts]):
        raise ValueError(f"two scripts are named {name}. Give one of them a `name`.")
    return scripts


def _script(entries: Mapping[str, Any], folder: Path) -> Script:
    with Table(entries) as table:
        path = PurePosixPath(table.text("path"))
        script = Script(
            name=table.text("name", name_for(path.name)),
            path=str(path),
            in_workspace=(folder / path).is_file(),
            args=table.list_of("args", str),
            keys=table.list_of("keys", str),
            lower=table.list_of("lower", str),
            higher=table.list_of("higher", str),
            version=table.text("version", Script.version),
            processes=table.get("processes", int, Script.processes),
            timeout=table.get("timeout", int, None),
        )
    if path.suffix != ".py" or path.is_absolute() or not str(path).isprintable():
        raise ValueError("a [[script]] needs the relative `path` of a Python file.")
    if ".." in path.parts and not script.in_workspace:
        raise ValueError(f"there is no script {folder / path}.")
    if not script.name or script.name != name_for(script.name):
        raise ValueError(f"the `name` of {path} may have only letters, digits and inner '_'.")
    if not all(map(str.isprintable, (*script.args, *script.keys, *script.columns.values()))):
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
