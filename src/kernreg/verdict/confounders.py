"""What else can part results of separate runs, with no sign of it among either's processes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import stdev

from kernreg.model.timeline import Point
from kernreg.verdict.changes import Change, Verdict

# How far apart two cards of one model can time one kernel, and a restless host can put a result.
_OF_A_CARD, _OF_A_RESTLESS_HOST = 0.1, 0.25
# A host is restless if the control spreads this much between the processes of one result.
_RESTLESS = 0.07


def leeway(point: Point) -> float:
    """How far off a restless host may have put it, which cannot move the wait for the device."""
    if not (control := point.control) or len(control.seconds) < 2 or point.value <= control.waiting:
        return 0.0
    restless = stdev(map(math.log, control.seconds)) > _RESTLESS
    return restless * _OF_A_RESTLESS_HOST * (1 - control.waiting / point.value)


def confounded(change: Change, then: Sequence[Point], now: Sequence[Point]) -> Change:
    """Unsure, if one card or one run can account for the move between these two sets of results."""
    old, new = ({point.card for point in side if point.card} for side in (then, now))
    if min(len(old), len(new)) == 1 and old.isdisjoint(new) and change.size < _OF_A_CARD:
        return _unsure(change, "The two sides ran on different cards")

    if change.shift and change.shift.control and then[-1].counts == now[0].counts:
        for point, *others in (then, now):
            if not others and change.size < leeway(point):
                return _unsure(change, f"The one run of {point.revision.label} had a restless host")
    return change


def widened(step: Change, then: Sequence[Point], now: Sequence[Point]) -> Change:
    """A card can cancel a small step, which then shows between equal code on two cards."""
    last, first = then[-1], now[0]
    if step.size < _OF_A_CARD and last.card and first.card and last.code == first.code:
        return replace(step, then=_end(then[::-1], first.card), now=_end(now, last.card))
    return step


def _end(outwards: Sequence[Point], card: str) -> Point:
    """Of a side of a step: its nearest calm result on this card, if that is of other code."""
    edge = outwards[0]
    nearest = next((p for p in outwards if p.card == card and p.doubts <= edge.doubts), edge)
    return edge if nearest.may_be_code_of(edge) else nearest


def _unsure(change: Change, cause: str) -> Change:
    remedy = f"{cause}, which can account for this much. Measure both again in one run."
    return replace(change, verdict=Verdict.UNSURE, remedy=remedy)
