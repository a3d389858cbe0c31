"""A session as an asv environment."""

import json
import sysconfig
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from asv.console import log
from asv.environment import Environment
from asv.util import UserError

from kernreg.asv_plugin.messages import log_progress, user_errors
from kernreg.environment.machine import Machine
from kernreg.history.ranges import Edition, History
from kernreg.history.repository import Repository
from kernreg.measure.session import Measurements, Session
from kernreg.report.summary import other_stack
from kernreg.results.definitions import definitions_of
from kernreg.results.record import Record, Series, Stacks
from kernreg.results.store import Store
from kernreg.workspace import Workspace


class KernregEnvironment(Environment):  # type: ignore[misc]
    """Chosen by `"environment_type": "kernreg"`. Nothing is installed until a case needs it."""

    tool_name = "kernreg"
    installed_commit_hash = None

    @user_errors()
    def __init__(
        self, conf: Any, python: str, requirements: dict[str, str], tagged_env_vars: dict[Any, str]
    ) -> None:
        # The base class would prepare a virtualenv and a build cache that are not used.
        if requirements or tagged_env_vars or python != sysconfig.get_python_version():
            raise UserError(
                "kernreg does not use asv's `matrix`, `pythons` or --python. Put requirements and "
                "variables in library.toml, and choose a Python with KERNREG_PYTHON."
            )
        self._python = python
        self._requirements = requirements
        self._tagged_env_vars = tagged_env_vars
        library = conf.library.built_from()
        cache = Workspace.of(library).cache
        self.session = Session(library, Machine.detect(), cache, log_progress)
        self._store = Store(Path(conf.results_dir), library.name)
        self._saves = conf.saves
        self._prepared = False
        self.history: History | Repository = (
            Repository(library, cache)
            if library.of_commits
            else History.read(Path(conf.repo), library.name)
        )

    @property
    def dir_name(self) -> str:
        return self.session.library.name

    @cached_property
    @user_errors()
    def name(self) -> str:
        self.session.catalog.require_runnable(list(self.session.catalog.cases()))
        series = self.series()
        if series.stack:
            log.info(other_stack(self.session.stack, series, self._stacks))
        return series.env_name

    def series(self, machine: Machine | None = None) -> Series:
        return Series.of(self.session, machine).on(self.session.stack, self._stacks)

    @cached_property
    def _stacks(self) -> Stacks:
        return self._store.stacks(self.session.library)

    @user_errors()
    def create(self) -> None:
        """Reports a mistake in the workloads once. asv's discovery would, for every commit."""
        self._store.check(self.session.catalog.workloads)
        if isinstance(self.history, Repository):
            self._store.line_of(self.history)

    @user_errors()
    def expect(self, commits: Iterable[str]) -> None:
        """Of the commits that asv has chosen, it is sure to measure those that have no results."""
        catalog = self.session.catalog
        if not catalog.can_run_any(catalog.cases()):
            return  # the run will be refused, and naming the series might install torch
        series = self.series()
        editions = map(self.history.resolve, commits)
        self.session.expect(e for e in editions if not self._store.path(e, series).exists())

    @user_errors()
    def define(self) -> None:
        """Takes the place of `Benchmarks.save`, which a kill would leave half done."""
        if self._saves:
            self._store.define(self.session.catalog.workloads)

    def keeper(
        self, edition: Edition, series: Series, *, append: bool
    ) -> Callable[[Measurements], None]:
        """What stores each case as it is measured. asv would wait for the commit's last."""
        if not self._saves:
            return lambda _: None
        if not self._prepared:
            self._store.prepare(self.session.catalog.workloads, self.history)
            self._prepared = True
        earlier = self._store.get(edition, series) if append else Record(edition, series, {})

        def keep(measurements: Measurements) -> None:
            self._store.add(Record(edition, series, measurements).appended_to(earlier))

        return keep

    def install_project(self, conf: Any, repo: Any, commit_hash: str) -> None:
        """The session installs a commit as it measures it, and stores why if it cannot."""

    def run(self, args: list[str], **options: Any) -> Any:
        """Answer the requests that asv would start its benchmark script for."""
        match args[1:]:
            case ["discover", _, result_file]:
                definitions = definitions_of(self.session.catalog.workloads)
                Path(result_file).write_text(json.dumps(list(definitions.values())))
                return ""
            case ["check", _]:
                return "", "", 0  # the catalog is checked as it is made
        raise UserError(f"kernreg cannot answer asv's request {args[1]!r}.")
