"""The rules of a bisection, on made-up steps and samples."""

import math
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_machine_code import launching

from kernreg.jobs.checkpoint import Checkpoint
from kernreg.jobs.search import Search
from kernreg.model.measurement import Conditions, Disturbance, Outcome, Purpose, Run
from kernreg.model.specs import Definition
from kernreg.model.timeline import Timeline
from kernreg.results.timelines import points_of
from kernreg.verdict.bisection import BisectStep, Mark, Symptom, bounds, next_place
from kernreg.verdict.changes import Verdict
from kernreg.verdict.judge import Judge
from stored import DEVICE, problem, sampled
from support import SERIES, ok, record, release

DEFINITIONS = {DEVICE.benchmark: Definition(("n",), "seconds", "1", (("8",),))}
TIMELINE = Timeline("toy", "box", "py", DEFINITIONS, {}, SERIES)


def walk(length, culprit, broken):
    steps = {0: BisectStep(Mark.GOOD), length: BisectStep(Mark.BAD)}
    while (at := next_place(steps)) is not None:
        assert at not in steps
        steps[at] = BisectStep(
            Mark.SKIPPED if at in broken else Mark.BAD if at >= culprit else Mark.GOOD
        )
    return steps


@given(st.integers(1, 300), st.data())
def test_only_skipped_commits_stay_beside_the_culprit(length, data):
    culprit = data.draw(st.integers(1, length))
    broken = data.draw(st.sets(st.integers(0, length))) - {0, length}
    low, high = bounds(walk(length, culprit, broken))
    assert low < culprit <= high
    assert set(range(low + 1, high)) <= broken


def test_one_broken_commit_among_32_costs_at_most_one_step():
    for culprit in range(1, 32):
        for broken in range(1, 31):
            assert len(walk(31, culprit, {broken})) - 2 <= 6


def test_a_long_run_of_broken_commits_is_jumped_over():
    assert len(walk(1000, 900, set(range(400, 600)))) - 2 < 25


def judged(base, head):
    """Return the verdict on two results of one comparison."""
    conditions = Conditions(run=Run("one", Purpose.COMPARISON))
    sides = (record("1", {DEVICE: replace(side, conditions=conditions)}) for side in (base, head))
    return Judge(TIMELINE, DEVICE)(*(points_of(side)[DEVICE] for side in sides))


def search(times, draw, tmp_path, spread=0.002, codes=None, timed=None):
    """Run the real search and judge, with made-up samples in the place of workers."""
    line = [release(str(number)) for number in range(len(times))]

    def taken(revision):
        at = line.index(revision)
        kernels = launching(times[at], code=codes[at]).kernels if codes else ()
        samples = (times[at] * draw.lognormvariate(0, spread) for _ in range(8))
        return replace(ok(*samples), kernels=kernels)

    def judge(base, head, cases, undecided):
        if timed is not None:
            timed.append(int(head.name))
        changes = [judged(taken(base), taken(head))]
        return [judged(taken(base), taken(head))] if undecided(changes) else changes

    pairs = SimpleNamespace(judge=judge, cases=[DEVICE], timeline=TIMELINE)
    pairs.measure_alone = lambda revision, case, quick: taken(revision)
    pairs.install_error = lambda *_: None
    checkpoint = Checkpoint(tmp_path / "checkpoint.json")
    searching = Search(pairs, str, line, checkpoint, lambda *_: None)
    searching.ends()
    answer = searching.narrow(checkpoint.symptom)
    checkpoint.close()
    return [int(revision.name) for revision, _ in answer.candidates], bool(answer.confirmed)


def test_three_percent_is_placed_under_noise_and_never_misplaced(tmp_path):
    draw, named = random.Random(0), 0
    for _ in range(100):
        culprit = draw.randrange(1, 32)
        times = [1e-4 * (1.03 if at >= culprit else 1) for at in range(32)]
        candidates, confirmed = search(times, draw, tmp_path, spread=0.006)
        assert culprit in candidates
        named += confirmed and len(candidates) == 1
    assert named >= 95


def test_a_lesser_slowdown_on_the_way_is_passed_over(tmp_path):
    times = [1e-4] * 5 + [1.05e-4] * 15 + [2e-4] * 12
    assert search(times, random.Random(0), tmp_path) == ([20], True)


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ("a" * 21 + "b" * 11, [31, 21]),
        ("a" * 10 + "b" * 11 + "c" * 11, [31, 15, 21]),
        ("a" * 32, [31, 15, 23, 19, 21, 20, 21]),
        ("a" * 5 + "b" * 27, [31, 5, 15, 23, 19, 21, 20, 21]),
    ],
    ids=["the code tells", "a third code", "the arguments changed", "the code misleads"],
)
def test_a_commit_is_timed_only_where_its_code_does_not_tell(tmp_path, codes, expected):
    times, timed = [1e-4] * 21 + [1.1e-4] * 11, []
    assert search(times, random.Random(0), tmp_path, codes=codes, timed=timed) == ([21], True)
    assert timed == expected


def test_a_checkpoint_keeps_codes(tmp_path):
    path, symptom = (
        tmp_path / "checkpoint.json",
        Symptom(DEVICE, Verdict.WORSE, 0.1, "", ("a", "b")),
    )
    (written := Checkpoint(path)).start(symptom, [], 9)
    written.add(4, BisectStep(Mark.GOOD, code="a", timed=False), measured=True)
    assert (Checkpoint(path).symptom, Checkpoint(path).steps) == (symptom, written.steps)


def test_a_slow_creep_is_blamed_on_no_commit(tmp_path):
    times = [1e-4 * 1.003**at for at in range(32)]
    candidates, confirmed = search(times, random.Random(0), tmp_path)
    assert not confirmed
    assert len(candidates) > 20


@pytest.mark.parametrize(
    ("reason", "mark"), [("RuntimeError: bad shape", Mark.BAD), ("SyntaxError: (", Mark.SKIPPED)]
)
def test_another_kind_of_failure_is_not_the_one_that_is_sought(reason, mark):
    symptom = Symptom(DEVICE, Verdict.FAILED, failure="RuntimeError")
    assert symptom.by_outcome(problem(Outcome.FAILED, reason)).mark is mark


def test_a_disturbed_step_decides_nothing():
    change = judged(sampled(1e-4), sampled(2e-4, disturbances=(Disturbance.SHARED,)))
    step = Symptom(DEVICE, Verdict.WORSE, math.log(2)).by_shift(change)
    assert (step.mark, step.why) == (Mark.SKIPPED, "disturbed by another process on the GPU")


@pytest.mark.parametrize("text", ["", "[]", '{"format": 3}', '{"format": 2, "symptom": 3}'])
def test_a_damaged_checkpoint_starts_afresh(tmp_path, text):
    (tmp_path / "checkpoint.json").write_text(text)
    assert Checkpoint(tmp_path / "checkpoint.json").symptom is None
