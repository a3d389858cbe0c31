"""A session as an asv environment."""

import json
import sysconfig
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import Any

from asv.console import log
from asv.environment import Environment
from asv.util import UserError

from kernreg.asv_plugin.messages import log_progress, user_errors
from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.environment.machine import Machine
from kernreg.environment.overrides import overrides_of
from kernreg.history.ranges import History
from kernreg.history.repository import Repository
from kernreg.jobs.planner import Planner
from kernreg.jobs.sink import StoreSink
from kernreg.measure.listing import list_cases
from kernreg.measure.session import Session
from kernreg.model.record import Record
from kernreg.results.definitions import definitions_of
from kernreg.results.store import Store


class KernregEnvironment(Environment):  # type: ignore[misc]
    """A config selects this by `"environment_type": "kernreg"`. It installs only on demand."""

    tool_name = "kernreg"
    installed_commit_hash = None

    @user_errors()
    def __init__(
        self, conf: Any, python: str, requirements: dict[str, str], tagged_env_vars: dict[Any, str]
    ) -> None:
        # The base class would prepare a virtualenv and a build cache that are not used.
        if tagged_env_vars or python != sysconfig.get_python_version():
            raise UserError(
                "kernreg takes only `req` from asv's `matrix`, and neither `pythons` nor --python. "
                "Put variables in library.toml, and choose a Python with KERNREG_PYTHON."
            )
        self._python = python
        self._requirements, self._tagged_env_vars = requirements, tagged_env_vars
        library = conf.library.built_from().overridden(
            overrides_of(starmap(_requirement, requirements.items()))
        )
        self.session = Session(library, Machine.detect(conf.machine), log_progress, conf.patterns)
        self.sink = _AsvSink(Store(Path(conf.results_dir), library.name), library, conf)
        self.planner = Planner(self.session, self.sink, log.info)
        self._conf, self._prepared = conf, False
        self.history: History | Repository = (
            Repository(library, Workspace.of(library).cache)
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
        return self.planner.series.env_name

    @user_errors()
    def create(self) -> None:
        """Report a mistake in the workloads once. asv's discovery would do so for every commit."""
        self.session.catalog = self.sink.store.use_catalog(self.session.catalog)
        self.sink.store.benchmarks.check()
        self._conf.errors = self.session.catalog.errors
        if isinstance(self.history, Repository):
            self.sink.store.branch.seen_in(self.history)

    @user_errors()
    def expect(self, commits: list[str]) -> None:
        """Plan the commits that have no results, which asv will measure unless it runs `find`."""
        ends, searches = commits[:1] + commits[-1:], self._conf.searches
        revisions = list(map(self.history.resolve, ends if searches else commits))
        self.create()
        list_cases(self.session, revisions, stored=self.sink.store)
        self._conf.errors = (catalog := self.session.catalog).errors
        for note in catalog.left_out:
            log.warning(note)
        # A run that can measure nothing will be refused, and naming the series might install torch.
        if not searches and catalog.can_run_any(cases := list(catalog.cases())):
            series, path = self.planner.series, self.sink.store.path
            unstored = (revision for revision in revisions if not path(revision, series).exists())
            self.planner.plan(unstored, cases)

    @user_errors()
    def prepare(self) -> None:
        """Replace `Benchmarks.save`, which a kill would leave half done."""
        if self._conf.saves and not self._prepared:
            self.sink.prepare(self.session.catalog, self.history)
            self._prepared = True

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
                return "", "", 0  # The workloads were checked when they were listed.
        raise UserError(f"kernreg cannot answer asv's request {args[1]!r}.")


def _requirement(name: str, version: object) -> str:
    """Turn an entry of asv's matrix into a requirement. An empty version means the newest."""
    operator = "==" if str(version)[:1].isalnum() else ""
    return f"{name.removeprefix('pip+')}{operator}{version}"


class _AsvSink(StoreSink):
    """asv decides which commits to measure, and whether results are saved or appended."""

    def __init__(self, store: Store, library: Library, conf: Any) -> None:
        super().__init__(store, library, force=True)
        self._saves = conf.saves
        self.earlier: Record | None = None
        """With --append-samples, the stored record that the new samples are appended to."""

    def add(self, record: Record) -> None:
        if self._saves:
            super().add(record.appended_to(self.earlier) if self.earlier else record)
