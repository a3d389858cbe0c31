"""Check and complete asv's config. To track commits, it only has to name a git `repo`."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from asv.console import log
from asv.util import UserError

from kernreg.addresses import is_web_address
from kernreg.asv_plugin.direction import follow_directions, is_higher_better
from kernreg.asv_plugin.messages import user_errors
from kernreg.config.asv_keys import unobeyed_keys
from kernreg.config.library import ASV_CONFIG, Library
from kernreg.config.schema import line_of
from kernreg.config.workspace import Workspace
from kernreg.errors import KernregError
from kernreg.history.repository import Repository
from kernreg.model.measurement import Case
from kernreg.patterns import Pattern, matcher
from kernreg.privacy import public_link
from kernreg.results.store import Store
from kernreg.text import clipped, inert

_MEASURING = ("Run", "Continuous", "Find")
_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("project", "repo", "benchmark_dir", "results_dir", "html_dir"), (str, "text")),
    **dict.fromkeys(("project_url", "show_commit_url"), (str | None, "text")),
    **dict.fromkeys(("regressions_thresholds", "regressions_first_commits"), (dict, "an object")),
    "matrix": (dict, "an object"),
    "branches": (list, "a list"),
}
# asv matches patterns with no time limit, so each pattern is first tried on this case.
_TYPICAL = Case("verify_attention.Extend.track_gpu_time", ("1024", "4", "16", "2", "256"))
_BY_PATTERN = {"regressions_thresholds": int | float, "regressions_first_commits": str | None}


def complete_for(command: Any) -> None:
    """Have one of asv's commands complete its config first."""
    stock = command.run_from_conf_args

    def run(conf: Any, args: Namespace, **options: Any) -> Any:
        if conf.environment_type == "kernreg" and not hasattr(conf, "library"):
            _complete(conf, args, measures=command.__name__ in _MEASURING)
            conf.searches = command.__name__ == "Find"
            conf.saves = not (getattr(args, "dry_run", False) or getattr(args, "skip_save", False))
            follow_directions(Path(conf.results_dir))
            if conf.searches and not args.invert:
                with user_errors():
                    args.invert = is_higher_better(conf.library, args.bench)
        status = stock(conf, args, **options)
        if errors := getattr(conf, "errors", None):
            raise UserError(inert("\n".join(errors)))
        return status

    command.run_from_conf_args = run


def check_config(conf: Any, path: Path) -> None:
    """Refuse values that asv would crash on, and take any login out of the config's links."""

    def mistake(key: str, why: str) -> KernregError:
        line = f", line {line_of(path, key)}" if path.exists() else ""
        return KernregError(f"Fix {path}{line}: {key} {why}.")

    for key, (kind, wanted) in _TYPES.items():
        if not isinstance(getattr(conf, key), kind):
            raise mistake(key, f"must be {wanted}")
    for table in ("req", "env", "env_nobuild"):
        if not isinstance(conf.matrix.get(table, {}), dict):
            raise mistake("matrix", f'must have an object as its "{table}"')
    for key, kind in _BY_PATTERN.items():
        for pattern, value in getattr(conf, key).items():
            try:
                Pattern(pattern, f"{key} in {path}").matches(str(_TYPICAL))
            except ValueError as error:
                raise mistake(key, f"has {clipped(pattern)!r}, which {error}") from None
            if not isinstance(value, kind):
                raise mistake(key, f"cannot have {value!r}")
    for key in ("project_url", "show_commit_url"):
        setattr(conf, key, public_link(getattr(conf, key) or ""))


@user_errors()
def _complete(conf: Any, args: Namespace, *, measures: bool) -> None:
    check_config(conf, Path(args.config or ASV_CONFIG))
    bench = getattr(args, "bench", None) or []
    conf.patterns = [bench] if isinstance(bench, str) else bench
    for pattern in conf.patterns:
        matcher([pattern])(_TYPICAL)
    library = Library.of_config(Path(conf.benchmark_dir), conf.repo, Path())
    if (path := Path(args.config or ASV_CONFIG)).exists():
        library = replace(library, given_config=path.resolve())
    for note in unobeyed_keys(library, by_asv=True) if measures else ():
        log.warning(note)
    if library.of_commits:
        if branch := conf.branches[0]:
            library = replace(library, repo=replace(library.repo, branch=branch))
        workspace = Workspace.of(library)
        repository = Repository(library, workspace.cache, log.info)
        if measures and not getattr(args, "no_pull", False):
            repository.fetch(log.warning)
        # asv would clone beside the config, and take master for the branch.
        conf.dvcs, conf.repo = "git", str(repository.folder)
        conf.branches = [repository.branch, *conf.branches[1:]]
        conf.results_dir = str(workspace.folder_for(library, Path(conf.results_dir)))
        conf.html_dir = str(workspace.folder_for(library, Path(conf.html_dir)))
        if not is_web_address(conf.show_commit_url) and repository.home:
            conf.show_commit_url = f"{repository.home}/commit/"
    conf.library, conf.machine = library, args.machine if measures else None
    store = Store(Path(conf.results_dir), library.name)
    if measures:
        store.describe_machines()
    store.prepare_for_asv()
