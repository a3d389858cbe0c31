"""Which keys of a library's asv configs kernreg obeys, and what to use in place of the others."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernreg import limits
from kernreg.config.asv_config import read_config
from kernreg.config.library import ASV_CONFIG, Library
from kernreg.config.schema import line_of
from kernreg.errors import KernregError

_TIMEOUT = "default_benchmark_timeout"
_OBEYED = (
    *("version", "project", "project_url", "show_commit_url", "hash_length", "plugins"),
    *("environment_type", "dvcs", "repo", "benchmark_dir", "results_dir", "html_dir", _TIMEOUT),
)
# Only asv's own commands obey these keys. Each has advice for kernreg's commands.
_ASV_ONLY = {
    **dict.fromkeys(("matrix", "include", "exclude"), "Use --with."),
    "branches": "Set `branch` under [repo] in library.toml.",
    **dict.fromkeys(
        ("regressions_thresholds", "regressions_first_commits"), "Use acknowledged.toml."
    ),
}
_INSTEAD = {
    **dict.fromkeys(("build_command", "install_command"), "Use [source] in library.toml."),
    "install_timeout": "Set `build_timeout` in library.toml.",
    "repo_subdir": "Set `subfolders` under [repo] in library.toml.",
    "pythons": "Set KERNREG_PYTHON.",
}


def configs_of(library: Library) -> dict[Path, dict[str, Any]]:
    """Return the config given to asv, the library's own, and the root's if it names the library."""
    configs = {}
    for path in filter(None, (library.given_config, library.asv_config)):
        if path.exists() and isinstance(table := read_config(path), dict):
            configs[path] = table
    # The workspace's config may be another library's, so a mistake in it must not stop this one.
    with suppress(KernregError, OSError, LookupError, TypeError):
        table = read_config(path := library.folder.parents[1] / ASV_CONFIG)
        if (path.parent / table["benchmark_dir"]).resolve().parent == library.folder:
            configs[path] = table
    return configs


def default_timeout(library: Library) -> float | None:
    """Return the seconds for a benchmark that sets no `timeout`, if a config gives them."""
    for path, table in configs_of(library).items():
        if (seconds := table.get(_TIMEOUT)) is not None:
            if type(seconds) not in (int, float) or not 0 < seconds < limits.LONGEST_TIMEOUT:
                raise KernregError(
                    f"Fix {path}, line {line_of(path, _TIMEOUT)}: {_TIMEOUT} must be a number of "
                    "seconds, under a week."
                )
            return float(seconds)
    return None


def unobeyed_keys(library: Library, *, by_asv: bool) -> Iterator[str]:
    """Yield a note on each key that the running command ignores. `by_asv` means it is asv's."""
    for path, table in configs_of(library).items():
        for key in (key for key, value in table.items() if value and key not in _OBEYED):
            if key not in _ASV_ONLY:
                yield f"kernreg does not obey {key} in {path}. {_INSTEAD.get(key, 'Remove it.')}"
            elif not by_asv:
                yield f"Only asv's own commands obey {key} in {path}. {_ASV_ONLY[key]}"
