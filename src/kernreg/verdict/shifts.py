"""Whether a value has moved between two versions, by the runs that measured them."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache

from kernreg.model.kernels import pooled
from kernreg.model.measurement import Purpose, StepFacts
from kernreg.model.metrics import CORRECTED, Policy
from kernreg.model.revision import UNDATED
from kernreg.model.timeline import Point, Reading
from kernreg.segmentation import Level
from kernreg.stats import Estimate, estimate
from kernreg.verdict.changes import Shift, Verdict
from kernreg.verdict.work import aligned

# Alpha is the chance that noise passes for a change. A comparison needs a smaller one: it tests
# every case at once, with neither a screen's allowance for bias nor an earlier suspicion.
_ALPHA = {Purpose.SCREEN: 1e-3, Purpose.COMPARISON: 1e-4, Purpose.CONFIRMATION: 1e-3}
# A change as large as the margin is ruled out by two one-sided tests, each at half of this.
_ALPHA_OF_SAME = 0.1
# A host that changes its speed, or a GPU that is throttled or shared, seldom does more than this.
_LARGEST_BIAS = math.log(2.5)
# An unsure slowdown is marked from this size on, if it also exceeds the margin and this share of
# the usual bias. At the whole bias, it would go from unmarked to `worse` with no doubt in between.
# At the largest bias this is just over a factor of two, by which a host's speed commonly varies.
_MARKED, _MARKED_SHARE = 0.05, 0.8
_HUGE = 1e300


def shift_between(then: Point, now: Point, policy: Policy, higher_is_better: bool) -> Shift:
    """Test two points that have values. The result depends on their readings and nothing else."""
    if then.level and now.level:
        return _between_levels(then, now, then.level, now.level)
    base, head, confirmations = deciding(then, now)
    test = _Test(base, head, -1 if higher_is_better else 1, confirmations)
    by_clock = test.run(base.samples, head.samples, policy)
    if (then.taken_on or now.taken_on) and base.samples == head.samples:
        return by_clock._replace(verdict=Verdict.SAME)  # Both commits have the same files.
    if not (base.control and head.control and base.control.cpu == head.control.cpu):
        return by_clock

    control = math.sqrt(base.control.value * head.control.value)
    samples = base.control.scaled(base.samples, control), head.control.scaled(head.samples, control)
    uncorrected = by_clock.before, by_clock.after
    corrected = test.run(*samples, CORRECTED)._replace(control=control, uncorrected=uncorrected)
    # A library that slows its whole process slows the control too, which the correction would hide.
    if by_clock.verdict is Verdict.WORSE and corrected.verdict is not Verdict.WORSE:
        return by_clock
    if by_clock.size >= policy.margin and corrected.verdict is Verdict.SAME:
        confounder = "the whole process was slower, the control too"
        return corrected._replace(verdict=Verdict.UNSURE, suspect=True, confounder=confounder)
    return corrected


def deciding(then: Point, now: Point) -> tuple[Reading, Reading, int]:
    """Return the readings that a verdict rests on, and how many confirmations they pool."""
    pairs = list(itertools.product(then.readings, now.readings))
    base, head = max(pairs, key=_strength) if pairs[1:] else pairs[0]
    if confirmations := _confirmations_with(base, head, then, now):
        base, head = map(_pooled, zip(*confirmations, strict=True))
    return base, aligned(head, base), len(confirmations)


def shift_of_part(base: Reading, head: Reading, confirmations: int, policy: Policy) -> Shift:
    """Judge a part of the deciding readings, such as one kernel, by the samples that it has."""
    return _Test(base, head, 1, confirmations).run(base.samples, head.samples, policy)


def step_facts(then: Point, now: Point) -> tuple[StepFacts | None, StepFacts | None]:
    """Return the tokens and layers of each side, if these are times of an engine's step."""
    if not all(any(reading.step for reading in side.readings) for side in (then, now)):
        return None, None
    base, head, _ = deciding(then, now)
    return base.step, head.step


def _in_one_run(base: Reading, head: Reading) -> bool:
    return base.run.id == head.run.id != ""


def _unshared_disturbances(base: Reading, head: Reading) -> list[str]:
    """A disturbance that both sides of one run share slows them alike."""
    shared = base.disturbances & head.disturbances if _in_one_run(base, head) else frozenset()
    return sorted((base.disturbances | head.disturbances) - shared)


def _strength(pair: tuple[Reading, Reading]) -> tuple[object, ...]:
    """The latest undisturbed run of both versions decides, or else their closest separate runs.

    Among separate runs the screens go first, so that confirming one pair moves no other's verdict.
    """
    base, head = pair
    together = _in_one_run(base, head)
    screens = 0 if together else sum(side.run.purpose is Purpose.SCREEN for side in pair)
    undisturbed, same_card = not _unshared_disturbances(base, head), base.card == head.card
    return undisturbed, together, same_card, screens, *sorted((base.taken, head.taken))


def _confirmations_with(
    base: Reading, head: Reading, then: Point, now: Point
) -> list[tuple[Reading, Reading]]:
    """If these two are a confirmation, return all confirmations of the same suspicion.

    A later screen or comparison raises a suspicion of its own, and another card is another test.
    """
    if not (_in_one_run(base, head) and base.run.purpose is Purpose.CONFIRMATION):
        return []
    readings = (*then.readings, *now.readings)
    others = (r.taken for r in readings if r.run.purpose is not Purpose.CONFIRMATION)
    raised = max((taken for taken in others if taken < base.taken), default=UNDATED)
    return [
        (old, new)
        for old, new in itertools.product(then.readings, now.readings)
        if _in_one_run(old, new) and old.run.purpose is Purpose.CONFIRMATION
        if old.taken > raised and (old.card, old.step) == (base.card, base.step)
        if (old.disturbances, new.disturbances) == (base.disturbances, head.disturbances)
    ]


def _pooled(readings: Sequence[Reading]) -> Reading:
    readings = [readings[0], *(aligned(reading, readings[0]) for reading in readings[1:])]
    samples = tuple(sample for reading in readings for sample in reading.samples)
    controls = [reading.control for reading in readings if reading.control]
    seconds = tuple(second for control in controls for second in control.seconds)
    control = controls[0]._replace(seconds=seconds) if len(seconds) == len(samples) else None
    kernels = pooled([reading.kernels for reading in readings])
    return readings[0]._replace(samples=samples, control=control, kernels=kernels)


class _Test:
    """Yuen's t test on the logarithms of two readings, widened by the bias between their runs."""

    def __init__(self, base: Reading, head: Reading, sign: int, confirmations: int) -> None:
        self._confirmations = confirmations
        self._sign, self._together = sign, _in_one_run(base, head)
        self._purpose = base.run.purpose if self._together else Purpose.SCREEN
        self._other_card = base.card != head.card
        self._disturbances = _unshared_disturbances(base, head)

    def run(self, base: Sequence[float], head: Sequence[float], policy: Policy) -> Shift:
        old, before = _estimate(tuple(base), policy)
        new, after = _estimate(tuple(head), policy)
        difference = new.minus(old)
        lower = max(min(abs(before), abs(after)), policy.zero)
        size, margin = self._sign * difference.value, policy.margin_at(lower)
        bias, (unusual_bias, confounder) = (
            self._usual_bias(policy, lower),
            self._unusual_bias(policy),
        )
        half_width = math.hypot(difference.half_width(_ALPHA[self._purpose]), bias + unusual_bias)

        loose = difference.half_width(_ALPHA_OF_SAME)
        # A screen's few samples need only hint at a move, since a false suspect costs little.
        hint = difference.error if self._purpose is Purpose.SCREEN else loose
        suspect = abs(size) >= max(policy.smallest, hint)
        if abs(size) >= max(policy.smallest, half_width):
            verdict = Verdict.WORSE if size > 0 else Verdict.BETTER
        elif abs(size) + loose <= margin and not (suspect or self._disturbances):
            verdict = Verdict.SAME
        else:
            verdict = Verdict.UNSURE
        return Shift(
            verdict,
            before,
            after,
            size,
            half_width,
            confirmed=self._purpose is not Purpose.SCREEN and not self._disturbances,
            confirmations=self._confirmations,
            suspect=suspect,
            marked=size >= max(_MARKED, margin, _MARKED_SHARE * bias),
            may_reach_margin=size + loose > margin or bool(confounder),
            confounder=confounder,
        )

    def _usual_bias(self, policy: Policy, value: float) -> float:
        """Return how far apart runs of this kind can put equal code."""
        if self._purpose is not Purpose.SCREEN:
            return 0
        apart = 0 if self._together else policy.run_bias / value
        return min(policy.screen_bias + apart, _LARGEST_BIAS)

    def _unusual_bias(self, policy: Policy) -> tuple[float, str]:
        """Return the further bias of a disturbance or of another card, and that cause in words."""
        if self._disturbances:
            return _LARGEST_BIAS, f"a run was disturbed by {' and '.join(self._disturbances)}"
        if self._other_card and policy.card_bias:
            return policy.card_bias, "the two versions ran on different cards"
        return 0, ""


@lru_cache(1 << 14)  # The site compares each version with many others.
def _estimate(samples: tuple[float, ...], policy: Policy) -> tuple[Estimate, float]:
    """Return the estimate of the samples' logarithm, and the value that it stands for."""
    # asinh is a logarithm that can also take zero and negative values.
    scaled = [math.asinh(max(-_HUGE, min(sample / policy.zero, _HUGE))) for sample in samples]
    jitter = policy.resolution / max(abs(samples[0]), policy.resolution, policy.zero)
    logarithm = estimate(scaled, math.hypot(policy.noise_floor, jitter))
    # The last digits are dropped, since they are the rounding errors of the logarithm.
    return logarithm, float(f"{math.sinh(logarithm.value) * policy.zero:.12g}")


def _between_levels(then: Point, now: Point, old: Level, new: Level) -> Shift:
    """Plain asv takes a result in one process, so the noise is told from its neighbours."""
    size = new.position - old.position
    if old.differs_from(new):
        verdict = Verdict.WORSE if size > 0 else Verdict.BETTER
    else:
        close = math.isclose(then.value, now.value, rel_tol=old.smallest)
        verdict = Verdict.SAME if close else Verdict.UNSURE
    return Shift(verdict, old.value, new.value, size, old.half_width(new))
