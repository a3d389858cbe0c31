"""What a bisection has found so far, kept in a file so that it can resume."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kernreg.model.measurement import Case
from kernreg.system.documents import MISSHAPEN
from kernreg.system.files import write_text
from kernreg.verdict.bisection import Mark, Step, Symptom
from kernreg.verdict.changes import Verdict

FORMAT = 1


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
        document = {
            name: getattr(self, name) for name in ("symptom", "others", "steps", "measured")
        }
        write_text(self._path, json.dumps({"format": FORMAT, **document}, default=_fields))

    def _restore(self, document: Any) -> None:
        if document["format"] != FORMAT:
            return
        ours = document["symptom"]
        symptom = Symptom(
            _case(ours["case"]), Verdict(ours["verdict"]), ours["size"], ours["failure"]
        )
        steps = {
            int(at): Step(Mark(step["mark"]), step["why"], step["size"], step["reach"])
            for at, step in document["steps"].items()
        }
        others, measured = list(map(_case, document["others"])), int(document["measured"])
        self.symptom, self.others, self.steps, self.measured = symptom, others, steps, measured


def _case(fields: Any) -> Case:
    return Case(fields["benchmark"], tuple(fields["params"]))


def _fields(record: Any) -> dict[str, Any]:
    return {"reach" if key == "half_width" else key: each for key, each in asdict(record).items()}
