"""Shorter names for a script's cases. A harness may put a dozen constants into each."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from kernreg.patterns import OMISSION

_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")


def abridged(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the names without the values that they all share, and those values."""
    split = [
        (what, _values(listed)) for what, _, listed in (name.partition(": ") for name in names)
    ]
    first = split[0][1] if len(set(names)) > 1 else []
    shared = [value for value in first if "=" in value and all(value in own for _, own in split)]
    if not shared:
        return list(names), []

    def short(values: list[str]) -> str:
        runs = itertools.groupby(values, shared.__contains__)
        return ", ".join(OMISSION if is_shared else ", ".join(run) for is_shared, run in runs)

    return [f"{what}: {short(values)}" for what, values in split], shared


def _values(listed: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    values: list[str] = []
    for piece in listed.split(", "):
        if values and _is_open(values[-1]):
            values[-1] += f", {piece}"
        else:
            values.append(piece)
    return values


def _is_open(text: str) -> bool:
    counts = Counter(_QUOTED.sub("", text))
    return bool(counts["'"] or counts['"']) or counts["("] + counts["["] > counts[")"] + counts["]"]
