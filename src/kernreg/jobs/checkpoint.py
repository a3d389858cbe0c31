"""What a bisection has found so far, kept in a file so that it can resume."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from kernreg.model.measurement import Case
from kernreg.system.documents import MISSHAPEN
from kernreg.system.files import write_text
from kernreg.verdict.bisection import BisectStep, Mark, Symptom
from kernreg.verdict.changes import Verdict

FORMAT = 2


class Checkpoint:
    def __init__(self, path: Path) -> None:
        """A missing or damaged file gives an empty checkpoint, as all can be measured again."""
        self._path = path
        self.symptom: Symptom | None = None
        self.others: Sequence[Case] = ()
        """The other cases that went bad between the ends, with one metric for each finding."""
        self.steps: dict[int, BisectStep] = {}
        """The steps by their position among the revisions. The good end has 0."""
        self.measured = 0
        """How many steps took a build or a measurement."""
        with suppress(OSError, *MISSHAPEN):
            self._restore(json.loads(path.read_bytes()))

    def start(self, symptom: Symptom, others: Sequence[Case], last: int) -> None:
        self.symptom, self.others = symptom, others
        good, bad = symptom.codes or ("", "")
        self.steps = {
            0: BisectStep(Mark.GOOD, code=good),
            last: BisectStep(Mark.BAD, "", symptom.size, 0, bad),
        }
        self._save()

    def add(self, at: int, step: BisectStep, *, measured: bool) -> None:
        self.steps[at] = step
        self.measured += measured
        self._save()

    def distrust_code(self) -> Symptom:
        """Forget the steps that were not timed, and time all further ones."""
        assert self.symptom
        self.symptom = replace(self.symptom, codes=())
        self.steps = {at: step for at, step in self.steps.items() if step.timed}
        self._save()
        return self.symptom

    def close(self) -> None:
        self._path.unlink(missing_ok=True)

    def _save(self) -> None:
        names = ("symptom", "others", "steps", "measured")
        document = {"format": FORMAT, **{name: getattr(self, name) for name in names}}
        write_text(self._path, json.dumps(document, default=asdict))

    def _restore(self, document: Any) -> None:
        if document["format"] == FORMAT:
            saved, others = document["symptom"], list(map(_case, document["others"]))
            case, verdict = _case(saved["case"]), Verdict(saved["verdict"])
            codes = tuple(saved["codes"])
            symptom = Symptom(case, verdict, saved["size"], saved["failure"], codes)
            steps = {int(at): BisectStep(Mark(s[0]), *s[1:]) for at, s in document["steps"].items()}
            measured = int(document["measured"])
            self.symptom, self.others, self.steps, self.measured = symptom, others, steps, measured


def _case(fields: Any) -> Case:
    return Case(fields["benchmark"], tuple(fields["params"]), fields["standalone"])
