"""What a bisection has found so far, kept in a file so that it can resume."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from operator import itemgetter
from pathlib import Path
from typing import Any

from kernreg.model.measurement import Case
from kernreg.system.documents import MISSHAPEN
from kernreg.system.files import write_text
from kernreg.verdict.bisection import Mark, Step, Symptom
from kernreg.verdict.changes import Verdict

FORMAT = 1
_STEP = ("mark", "why", "size", "reach")


class Checkpoint:
    def __init__(self, path: Path) -> None:
        """Empty unless the file is there and whole: all that it holds can be measured again."""
        self._path = path
        self.symptom: Symptom | None = None
        self.others: Sequence[Case] = ()
        """The further cases that went bad between the ends, in one metric for each finding."""
        self.steps: dict[int, Step] = {}
        """By their places, from 0 for the good end."""
        self.measured = 0
        """How many steps took a build or a measurement."""
        with suppress(OSError, *MISSHAPEN):
            self._restore(json.loads(path.read_bytes()))

    def start(self, symptom: Symptom, others: Sequence[Case], last: int) -> None:
        self.symptom, self.others = symptom, others
        self.steps = {0: Step(Mark.GOOD), last: Step(Mark.BAD, size=symptom.size)}
        self._save()

    def add(self, at: int, step: Step, *, measured: bool) -> None:
        self.steps[at] = step
        self.measured += measured
        self._save()

    def close(self) -> None:
        self._path.unlink(missing_ok=True)

    def _save(self) -> None:
        steps = {at: dict(zip(_STEP, step, strict=True)) for at, step in self.steps.items()}
        document = {name: getattr(self, name) for name in ("symptom", "others", "measured")}
        text = json.dumps({"format": FORMAT, "steps": steps, **document}, default=asdict)
        write_text(self._path, text)

    def _restore(self, document: Any) -> None:
        if document["format"] == FORMAT:
            ours, others = document["symptom"], list(map(_case, document["others"]))
            case, verdict = _case(ours["case"]), Verdict(ours["verdict"])
            symptom = Symptom(case, verdict, ours["size"], ours["failure"])
            rows = {int(at): itemgetter(*_STEP)(each) for at, each in document["steps"].items()}
            steps = {at: Step(Mark(mark), *rest) for at, (mark, *rest) in rows.items()}
            measured = int(document["measured"])
            self.symptom, self.others, self.steps, self.measured = symptom, others, steps, measured


def _case(fields: Any) -> Case:
    return Case(fields["benchmark"], tuple(fields["params"]))
