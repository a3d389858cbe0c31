"""The verdict on one case between two versions. Every command and every page gets it here."""

from dataclasses import replace

from kernreg.errors import Fault
from kernreg.model.measurement import Case, Outcome
from kernreg.model.metrics import CLOCK, STEADY_WALL, STEP, info_of
from kernreg.model.timeline import Point, Timeline
from kernreg.model.units import parse_unit
from kernreg.verdict.budgets import limit_in
from kernreg.verdict.changes import OF_OUTCOME, UNPROVEN, Change, Shift, Verdict
from kernreg.verdict.shifts import deciding, shift_between, step_facts
from kernreg.verdict.work import MARK_IT, has_grown_elsewhere, why_not_comparable


class Judge:
    """Judges one case, with the metric, the direction and the budget that its timeline gives it."""

    def __init__(self, timeline: Timeline, case: Case) -> None:
        definition, self._policy = timeline.definitions[case.benchmark], info_of(case.metric).policy
        if case.is_call_time and timeline.is_step(case):
            self._policy = STEP
        elif self._policy is CLOCK:
            # That policy's bias is in seconds, and a user's metric may have any unit.
            unit = parse_unit(definition.unit)
            bias = CLOCK.run_bias / unit.scale if unit.is_time else 0
            self._policy = replace(CLOCK, run_bias=bias)
        self._case, self._higher_is_better = case, definition.higher_is_better
        self._limit, self._retired = limit_in(timeline, case), timeline.is_retired(case)
        self._is_users_command = bool(timeline.program)

    def __call__(self, then: Point | None, now: Point) -> Change | None:
        """Return None if there is nothing to say, as when the case is new, or skipped by both."""
        change = self._verdict(then, now)
        base_failed = then and (then.outcome, then.fault) == (Outcome.FAILED, Fault.LIBRARY)
        if change and base_failed and self._is_users_command:
            # A command that fails on the base may be mistyped, and says nothing of the head.
            return replace(change, verdict=Verdict.FAILED, fault=Fault.WORKLOAD, remedy="")
        return change

    def _verdict(self, then: Point | None, now: Point) -> Change | None:
        if now.outcome is not Outcome.OK:
            return self._breakage(then, now)
        change = self._with_value(then, now)
        if not (self._limit and self._limit.is_broken_by(now.value)):
            return change

        shift = change.shift if change else None
        was_over = bool(then and then.samples and self._limit.is_broken_by(then.value))
        return replace(
            self._change(Verdict.WORSE, then, now, shift),
            over_budget=(now.value, self._limit.value),
            preexisting=was_over and not (shift and shift.verdict is Verdict.WORSE),
        )

    def _breakage(self, then: Point | None, now: Point) -> Change | None:
        if now.outcome is Outcome.SKIPPED and not (then and then.samples):
            return None
        fault = now.fault
        if now.outcome is Outcome.SKIPPED and "--with" in now.reason:
            fault = Fault.MACHINE  # The host lacks a dependency, and the library has lost nothing.
        if fault is Fault.WORKLOAD and then and then.samples:
            # If the same workload code ran on the earlier version, it is the library that changed.
            old, new = (side.details()[self._case].conditions.workloads for side in (then, now))
            fault = Fault.LIBRARY if old and old == new else fault
        preexisting = bool(then and (then.outcome, then.fault) == (now.outcome, now.fault))
        change = self._change(OF_OUTCOME[now.outcome], then, now)
        return replace(change, preexisting=preexisting, fault=fault)

    def _with_value(self, then: Point | None, now: Point) -> Change | None:
        """Judge a later version that has a value."""
        if not then or then.outcome is Outcome.SKIPPED:
            return None
        if then.outcome is Outcome.OK:
            return self._between_values(then, now)
        if then.outcome is Outcome.FAILED and then.provisional:
            remedy = f"Fix this, and measure {then.revision.label} again: {then.reason}"
        elif not now.fixes(then):
            remedy = f"It was wrong, and is now unchecked. {UNPROVEN}"
        else:
            return self._change(Verdict.BETTER, then, now)
        return self._change(Verdict.UNSURE, then, now, remedy=remedy)

    def _between_values(self, then: Point, now: Point) -> Change:
        old, new = step_facts(then, now)
        if old and new and old.layers != new.layers:
            remedy = (
                f"The two are not comparable: {old.layers} layers ran in {then.revision.label}, "
                f"and {new.layers} in {now.revision.label}. Measure both versions side by side."
            )
            return self._incomparable(then, now, remedy)
        if now.is_program:
            return self._between_programs(then, now)
        shift = shift_between(then, now, self._policy, self._higher_is_better)
        return self._change(shift.verdict, then, now, shift, _remedy(then, shift))

    def _between_programs(self, then: Point, now: Point) -> Change:
        (base, head, _), is_wall_time = deciding(then, now), self._case.is_wall_time
        policy = STEP if not is_wall_time else STEADY_WALL if head.kernels else self._policy
        shift = shift_between(then, now, policy, higher_is_better=False)
        if remedy := why_not_comparable(base, head, shift.verdict, is_wall_time=is_wall_time):
            return self._incomparable(then, now, remedy)
        if not (is_wall_time or shift.verdict is Verdict.WORSE) and has_grown_elsewhere(base, head):
            remedy = f"The kernels outside the part that counts take much longer. {MARK_IT}"
            return self._incomparable(then, now, remedy)
        return self._change(shift.verdict, then, now, shift, _remedy(then, shift))

    def _incomparable(self, then: Point, now: Point, remedy: str) -> Change:
        return replace(self._change(Verdict.UNSURE, then, now, remedy=remedy), incomparable=True)

    def _change(
        self,
        verdict: Verdict,
        then: Point | None,
        now: Point,
        shift: Shift | None = None,
        remedy: str = "",
    ) -> Change:
        return Change(self._case, verdict, then, now, shift, remedy=remedy, retired=self._retired)


def _remedy(then: Point, shift: Shift) -> str:
    if shift.verdict is not Verdict.UNSURE:
        return ""
    if then.level:
        return "The history is too noisy to tell. `asv continuous` measures both versions again."
    if shift.confirmed and then.is_program:
        return "It is too noisy to tell. More runs, or a longer program, may settle it."
    if shift.confirmed:
        return "It is too noisy to tell. With more --rounds, --measure takes more samples."
    cause = f"It may be no change, since {shift.confounder}. " if shift.confounder else ""
    return f"{cause}Measuring both versions side by side would settle it."
