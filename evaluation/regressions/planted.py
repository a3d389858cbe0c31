"""Steps of known place and size, planted in real noise."""

import csv
import gzip
import statistics
from collections import defaultdict
from dataclasses import dataclass

POINTS = 12
STEP = 1.1
_WINDOW, _BLOCK, _QUIET = 100, 20, 0.015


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
        """Of the series, those in which the planted step is found; with none planted, any step."""
        return len({step.series for step in steps if self._answers(step)}) / series

    def _answers(self, step):
        if step.worse != self.worse or not self.slowed:
            return step.worse == self.worse
        fix = self.slowed.stop
        fixed = step.fixed_at is not None and abs(step.fixed_at - fix) <= self.slack
        return abs(step.at - self.slowed.start) <= self.slack and fixed == (fix < POINTS)


ALARMS = Question("series with no step that raise an alarm", range(0))
QUESTIONS = (
    Question("found at the newest of 12 points", range(11, 12)),
    Question("found inside 12 points, within one place", range(6, 12), slack=1),
    Question("found with its fix, when it lasts 4 of 12 points", range(4, 8), slack=1),
    ALARMS,
    Question("series with no step that show an improvement", range(0), worse=False),
)


def quiet_histories(data):
    """Twelve-point stretches of quiet windows, in three groups.

    A window of 100 results is quiet if the medians of its five blocks agree within 1.5%. kernreg's
    constants are chosen on the "first" stretch of each series, and on the "others" of half of the
    series. Those of the other half are "held out".
    """
    groups = defaultdict(list)
    values, widths = (_columns(data / f"i7_{name}.csv.gz") for name in ("seconds", "ci99_width"))
    for series, columns in enumerate(zip(values, widths, strict=True)):
        points = [(float(x), float(width or 0)) for x, width in zip(*columns, strict=True) if x]
        windows = filter(_quiet, _stretches(points, _WINDOW))
        for number, history in enumerate(h for w in windows for h in _stretches(w, POINTS)):
            groups[("others", "held out")[series % 2] if number else "first"].append(history)
    return groups


def _columns(path):
    with gzip.open(path, "rt", newline="") as file:
        _, *rows = csv.reader(file)
    return list(zip(*rows, strict=True))[2:]


def _stretches(points, length):
    return [points[at : at + length] for at in range(0, len(points) - length + 1, length)]


def _quiet(window):
    medians = [statistics.median(x for x, _ in block) for block in _stretches(window, _BLOCK)]
    return max(medians) - min(medians) <= _QUIET * statistics.median(medians)
