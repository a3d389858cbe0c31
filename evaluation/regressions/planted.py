"""Steps of known place and size, planted in real noise."""

import csv
import gzip
import random
from dataclasses import dataclass
from statistics import median

POINTS = 12
STEP = 1.1
# The results before and after a stretch agree if their medians are within this ratio, which is
# half of the smallest change that kernreg and asv report.
_AGREEMENT = 1.025
# kernreg's constants were chosen on the even-numbered series alone.
TUNING, HELD_OUT = slice(0, None, 2), slice(1, None, 2)


@dataclass(frozen=True)
class Question:
    title: str
    slowed: range
    slack: int = 0
    """By how many places a step may be missed."""
    worse: bool = True

    def plant(self, history):
        factors = (STEP if at in self.slowed else 1 for at in range(POINTS))
        return [(x * by, width * by) for (x, width), by in zip(history, factors, strict=True)]

    def share(self, steps, series):
        """Return the share of these series that show the planted step, or any if there is none."""
        return len({step.series for step in steps if self._answers(step)} & {*series}) / len(series)

    def _answers(self, step):
        if step.worse != self.worse or not self.slowed:
            return step.worse == self.worse
        fix = self.slowed.stop
        fixed = step.fixed_at is not None and abs(step.fixed_at - fix) <= self.slack
        return abs(step.at - self.slowed.start) <= self.slack and fixed == (fix < POINTS)


ALARMS = Question("a regression is reported", range(0))
IMPROVEMENTS = Question("an improvement is reported", range(0), worse=False)
PLANTED = (
    Question("found at the newest of 12 points", range(11, 12)),
    Question("found inside 12 points, within one place", range(6, 12), slack=1),
    Question("found with its fix, when it lasts 4 of 12 points", range(4, 8), slack=1),
)


@dataclass(frozen=True)
class Stretch:
    history: list[tuple[float, float]]
    """Twelve consecutive values, each with the width of its 99% interval."""
    step_free: bool
    """Whether the twelve results before it agree with the twelve after it."""


def sample_stretches(data, half, count):
    """Draw stretches at random from every offset of every series in one half of the data.

    NumPy's history has real steps, and no labels for them. Only the results around a stretch decide
    whether it counts as step-free, so its own outliers never exclude it. A real change that is
    undone within the stretch goes unnoticed, and counts against the detector that reports it.
    """
    values, widths = (_columns(data / f"i7_{name}.csv.gz") for name in ("seconds", "ci99_width"))
    places = []
    for columns in zip(values[half], widths[half], strict=True):
        points = [(float(x), float(width or 0)) for x, width in zip(*columns, strict=True) if x]
        places += [(points, start) for start in range(len(points) - POINTS + 1)]
    return [
        Stretch(points[start : start + POINTS], _surroundings_agree(points, start))
        for points, start in random.Random(0).sample(places, min(count, len(places)))
    ]


def _surroundings_agree(points, start):
    if not POINTS <= start <= len(points) - 2 * POINTS:
        return False
    sides = points[start - POINTS : start], points[start + POINTS : start + 2 * POINTS]
    low, high = sorted(median(value for value, _ in side) for side in sides)
    return high <= _AGREEMENT * low


def _columns(path):
    with gzip.open(path, "rt", newline="") as file:
        _, *rows = csv.reader(file)
    return list(zip(*rows, strict=True))[2:]
