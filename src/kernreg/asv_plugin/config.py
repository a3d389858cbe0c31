"""Completing a config, so that a git repository as its `repo` is all that commits take."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from asv.console import log

from kernreg.addresses import is_web_address
from kernreg.asv_plugin.messages import user_errors
from kernreg.history.repository import Repository
from kernreg.library import Library
from kernreg.results.store import Store
from kernreg.workspace import Workspace

_MEASURING = ("Run", "Continuous", "Find")


def complete_for(command: Any) -> None:
    """Have one of asv's commands complete its config first."""
    stock = command.run_from_conf_args

    def run(conf: Any, args: Namespace, **options: Any) -> Any:
        if conf.environment_type == "kernreg" and not hasattr(conf, "library"):
            fetch = command.__name__ in _MEASURING and not getattr(args, "no_pull", False)
            _complete(conf, fetch)
            conf.saves = not (getattr(args, "dry_run", False) or getattr(args, "skip_save", False))
        return stock(conf, args, **options)

    command.run_from_conf_args = run


@user_errors()
def _complete(conf: Any, fetch: bool) -> None:
    library = Library.of_config(Path(conf.benchmark_dir), conf.repo, Path())
    if library.of_commits:
        if branch := conf.branches[0]:
            library = replace(library, repo=replace(library.repo, branch=branch))
        workspace = Workspace.of(library)
        repository = Repository(library, workspace.cache, log.info)
        if fetch:
            repository.fetch(log.warning)
        # asv would clone beside the config, and take master for the branch.
        conf.dvcs, conf.repo = "git", str(repository.folder)
        conf.branches = [repository.branch, *conf.branches[1:]]
        conf.results_dir = str(workspace.apart(library, Path(conf.results_dir)))
        conf.html_dir = str(workspace.apart(library, Path(conf.html_dir)))
        if not is_web_address(conf.show_commit_url or "") and repository.home:
            conf.show_commit_url = f"{repository.home}/commit/"
    conf.library = library
    Store(Path(conf.results_dir), library.name).mend()
