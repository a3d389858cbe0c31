"""The cases and the output that a script leaves in its working folder, even if it crashes."""

import pickle
import re
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kernreg.model.measurement import Outcome, Params
from kernreg.worker import state
from kernreg.worker.messages import Problem, Sample

PRINTED, ERRORS, _CASES = ".kernreg-printed", ".kernreg-errors", ".kernreg-cases"
_HARDWARE = re.compile(
    r"(?i)\b(GPUs?|CUDA|ROCm|HIP|NVIDIA|AMD|devices?|hardware|capability|sm_?\d+\w*"
    r"|gfx\d+\w*|Ampere|Ada|Hopper|Blackwell|[ABH][12]00|MI\d+\w*)\b"
)
_NEED = re.compile(r"(?i)requir|\bneed|\bonly\b|support|available|\bskip|\bno (GPU|CUDA)|not found")
_TROUBLE = re.compile(
    r"(?i)match|differs?\b|disagree|incorrect|wrong|\bfail|toleran|\b[ar]tol"
    r"|error: .*\barguments?\b"
)
# This is narrower than _TROUBLE, since a script that succeeds may well speak of its tolerance.
_FAILURE = re.compile(r"(?i)^\W*(error|fatal|usage)\b|(?<!\b0 )(?<!\bnone )\bfailed\b(?!:? *0\b)")
_FALLBACK = re.compile(r"(?i)fall(ing|s)? ?back")

# None stands for a case that has begun, and has not ended.
CaseResults = dict[Params, Sample | Problem | None]


def add_case(folder: Path, shape: Params, result: Sample | Problem | None) -> None:
    with (folder / _CASES).open("ab") as file:
        file.write(pickle.dumps((shape, result)))


def read_cases(folder: Path) -> CaseResults:
    cases: CaseResults = {}
    ends = (FileNotFoundError, EOFError, pickle.UnpicklingError)
    with suppress(*ends), (folder / _CASES).open("rb") as file:
        while True:
            cases.update([pickle.load(file)])
    return cases


def last_line(folder: Path) -> str:
    """Return the last line of stderr or stdout. Prefer one about trouble, then about hardware."""
    texts = ((folder / name).read_text("utf-8", "replace") for name in (ERRORS, PRINTED))
    lines = [line.strip() for text in texts for line in text.strip().splitlines()[-1:]]
    lines.sort(key=lambda line: (not _TROUBLE.search(line), not asks_for_other_hardware(line)))
    return lines[0] if lines else ""


def reports_failure(words: str) -> bool:
    """Return True if the words begin as an error does, or say that something has failed."""
    return bool(_FAILURE.search(words))


def asks_for_other_hardware(words: str) -> bool:
    """Return True if the words ask for other hardware, and tell of no failure or fallback."""
    asks = _HARDWARE.search(words) and _NEED.search(words)
    return bool(asks) and not (_TROUBLE.search(words) or _FALLBACK.search(words))


def problem_in(error: BaseException, file: Path) -> Problem:
    """Return the problem with the script's line. The script counts as part of the library."""
    problem = state.problem_after(error, ())
    own = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)]
    place = f"{file.name}, line {own[-1].lineno}" if own else ""
    if problem.outcome is Outcome.FAILED and place not in problem.reason:
        return replace(problem, reason=f"{problem.reason} ({place})")
    return problem
