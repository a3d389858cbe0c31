"""Shorter names for a script's cases. A harness may put a dozen constants into each."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from kernreg.patterns import OMISSION

_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")


def abridged(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Each without the values that all of them have, and those values."""
    split = [(what, _values(told)) for what, _, told in (name.partition(": ") for name in names)]
    first = split[0][1] if len(set(names)) > 1 else []
    shared = [each for each in first if "=" in each and all(each in own for _, own in split)]
    if not shared:
        return list(names), []

    def short(values: list[str]) -> str:
        runs = itertools.groupby(values, shared.__contains__)
        return ", ".join(OMISSION if is_shared else ", ".join(run) for is_shared, run in runs)

    return [f"{what}: {short(values)}" for what, values in split], shared


def _values(told: str) -> list[str]:
    """A comma within brackets or quotes parts nothing."""
    values: list[str] = []
    for piece in told.split(", "):
        if values and _is_open(values[-1]):
            values[-1] += f", {piece}"
        else:
            values.append(piece)
    return values


def _is_open(text: str) -> bool:
    counts = Counter(_QUOTED.sub("", text))
    return bool(counts["'"] or counts['"']) or counts["("] + counts["["] > counts[")"] + counts["]"]
