"""What every part of the evaluation runs on: one release, and a session that keeps a log."""

import itertools
import time
from dataclasses import dataclass, field
from pathlib import Path

from kernreg.config.library import Library
from kernreg.environment.machine import Machine
from kernreg.environment.trees import Trees
from kernreg.measure.conditions import worker_env
from kernreg.measure.session import Session
from kernreg.model.measurement import Outcome
from kernreg.model.revision import Revision


class Failure(Exception):
    """A part could not take its figures."""


@dataclass
class Harness:
    library: Library
    release: Revision
    cache: Path
    log: list = field(default_factory=list)
    """When each activity of the last measurement began."""
    watcher: object = None
    """Called between activities."""

    def __post_init__(self):
        self.session = Session(self.library, Machine.detect(), self._note, trees=Trees(self.cache))

    def measure(self, cases):
        """The measurements, and the seconds that they took."""
        _ = self.session.timer  # once for a run, not for each release
        self.log.clear()
        began = time.perf_counter()
        (measured,) = self.session.measure([self.release], cases)
        self._note("done")
        for case, each in measured.items():
            if each.outcome in (Outcome.FAILED, Outcome.WRONG):
                raise Failure(f"{case} is {each.outcome}: {each.reason}")
        return measured, time.perf_counter() - began

    def activities(self):
        """The seconds that each activity of the last measurement took."""
        return {name: end - began for (name, began), (_, end) in itertools.pairwise(self.log)}

    def process(self, *paths):
        """The Python and the variables of a process like a worker, with more on its path."""
        installed = self.session.suites.installed(self.release)
        env = installed.installation.environ(worker_env(installed.env, installed.jit))
        env["PYTHONPATH"] = ":".join([env["PYTHONPATH"], *map(str, paths)])
        return installed.installation.python, env

    def _note(self, activity, done=0.0):
        self.log.append((activity, time.perf_counter()))
        if self.watcher:
            self.watcher()
