"""A measurer that returns made-up runs, so that commands and jobs are tested with no worker."""

import random
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import timedelta

from kernreg.environment.machine import Machine
from kernreg.measure.session import Session
from kernreg.measure.suites import Suites
from kernreg.model.measurement import Conditions, Gpu, Measurement, Metric, Outcome, Purpose, Run
from support import EPOCH, SERIES

BOX = Machine("box", "Xeon", Gpu("Box", 80 << 30, (9, 0), "580"))


@dataclass
class Measurer:
    """It stands in for `Session.measure`. Everything above that is kernreg's own code."""

    truth: dict = field(default_factory=dict)
    """For each case, a value or a measurement for each release from 1 on. Others take 100 µs."""
    screen_errors: dict = field(default_factory=dict)
    """The factor by which a screen misreads a case, by the case and the release."""
    spread: float = 0.002
    card: str = "a"
    runs: list = field(default_factory=list)
    """The purpose, the releases and the cases of each run so far."""
    draw: random.Random = field(default_factory=lambda: random.Random(0))

    def install(self, monkeypatch):
        def measure(session, revisions, cases, purpose=Purpose.SCREEN, keep=None, **_):
            return self.measure(session.catalog, revisions, cases, purpose, keep)

        monkeypatch.setattr(Machine, "detect", lambda name=None: BOX)
        monkeypatch.setattr(Machine, "asv_fields", lambda _: dict(SERIES.machine))
        monkeypatch.setattr(Suites, "installed", lambda *_, **__: None)
        monkeypatch.setattr(Suites, "versions", lambda *_, **__: {})
        stand_ins = {"measure": measure, "series": SERIES, "stack": {}, "peaks": lambda _: {}}
        stand_ins |= {"turn": nullcontext, "content": lambda _, revision: revision.name}
        for name, stand_in in stand_ins.items():
            monkeypatch.setattr(Session, name, stand_in)
        return self

    def measure(self, catalog, revisions, cases, purpose, keep):
        names = tuple(revision.name for revision in revisions)
        self.runs.append((purpose, names, list(cases)))
        run = Run(f"run{len(self.runs)}", purpose, names)
        conditions = Conditions(versions={"card": self.card}, run=run)
        taken = EPOCH + timedelta(days=100, minutes=len(self.runs))
        sides = []
        for at, revision in enumerate(revisions):
            fields = {"conditions": conditions, "taken": taken + timedelta(seconds=at)}
            results = {c: self._result(catalog, revision, c, purpose) for c in cases}
            sides.append({case: replace(result, **fields) for case, result in results.items()})
            if keep:
                keep(revision, sides[-1])
        return sides

    def confirmations(self):
        return [run[1:] for run in self.runs if run[0] is Purpose.CONFIRMATION]

    def _result(self, catalog, revision, case, purpose):
        value = self.truth[case][int(revision.name) - 1] if case in self.truth else 1e-4
        if isinstance(value, Measurement):
            return value
        if purpose is Purpose.SCREEN:
            value *= self.screen_errors.get((case, revision.name), 1)
        spec = catalog.workloads[case.workload].sampled_for(purpose)
        count = spec.first_calls if case.metric == Metric.FIRST_CALL else spec.processes
        spread = self.spread if case in self.truth else 0
        samples = tuple(value * self.draw.lognormvariate(0, spread) for _ in range(count))
        return Measurement(Outcome.OK, "1", EPOCH, samples)
