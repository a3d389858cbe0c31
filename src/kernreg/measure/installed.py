"""A suite of workloads, installed for one release or commit."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from kernreg.environment.installation import Installation
from kernreg.errors import InstallError
from kernreg.measure import process
from kernreg.measure.conditions import worker_env
from kernreg.model.scripts import Script
from kernreg.system.files import digest
from kernreg.worker.messages import BaselineOutputs, Suite

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class InstalledSuite:
    suite: Suite
    installation: Installation
    jit: Path
    """The folder in which its workers cache compiled code."""
    env: Mapping[str, str] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    """The packages whose versions are recorded with each result."""
    scripts: Mapping[str, tuple[Script, Path | None]] = field(default_factory=dict)
    """Each script by its name, with its file. The file is None if this version lacks it."""
    is_newest: Callable[[], bool] = bool
    versions: dict[str, str] = field(default_factory=dict)
    """The versions of `packages`, filled in once a worker has started. Copies share this dict."""

    @property
    def variables(self) -> dict[str, str]:
        return worker_env(self.env, self.jit)

    def worker(self) -> "closing[process.Worker]":
        return closing(process.launch(self.installation, self.variables))

    def with_suite(self, **fields: Any) -> "InstalledSuite":
        return replace(self, suite=replace(self.suite, **fields))

    def baseline_of(self, workload: str) -> BaselineOutputs | None:
        """A script has kept outputs for each text of its file, since an edit may change them."""
        outputs, (script, file) = self.suite.baseline, self.scripts.get(workload, (None, None))
        if not (outputs and script and file):
            return outputs
        return replace(outputs, folder=outputs.folder / digest(file.read_bytes(), script.args))


def retry_with_packages(
    attempt: Callable[[], _Result], supply: Callable[[_Result], bool], first: _Result | None = None
) -> _Result:
    """Repeat an attempt for as long as `supply` finds and installs a package that it lacked.

    `first` is the result of an attempt that has been made already. If a package cannot be
    installed, the last result stands.
    """
    result = attempt() if first is None else first
    while True:
        try:
            if not supply(result):
                return result
        except InstallError:
            return result
        result = attempt()
