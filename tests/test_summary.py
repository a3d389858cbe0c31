import random
from dataclasses import replace

import pytest

from kernreg.records import Case, Conditions, Disturbance
from kernreg.report.summary import changes, problems
from kernreg.report.units import duration
from kernreg.verdict.steps import steps
from support import ok, record

DEVICE, WALL = Case("m.W.track_gpu_time", ("8",)), Case("m.W.time_call", ("8",))


def history(case, levels, noise, seed=0):
    draw = random.Random(seed).gauss
    return [
        record(str(number), {case: ok(*(level * draw(1, noise) for _ in range(5)))})
        for number, level in enumerate(levels)
    ]


@pytest.mark.parametrize(("case", "noise"), [(DEVICE, 0.013), (WALL, 0.17)])
def test_noise_alone_is_no_step(case, noise):
    assert not list(steps(history(case, [1e-4] * 500, noise)))


def test_a_step_and_its_fix_are_each_a_sentence():
    records = history(DEVICE, [1e-4, 1e-4, 4e-4, 1e-4], noise=0)
    assert changes(records, records) == [
        "1 → 2: W(8): device time 4.00× slower",
        "2 → 3: W(8): device time 4.00× faster",
    ]
    assert changes(records, records[:2]) == []


@pytest.mark.parametrize("after", [ok(9.0), ok(9.0, 9.0, 9.0, version="2")])
def test_one_sample_or_another_workload_version_is_no_step(after):
    records = [record("1", {DEVICE: ok(1.0, 1.0, 1.0)}), record("2", {DEVICE: after})]
    assert not list(steps(records))


def test_a_step_names_what_else_changed():
    before = replace(ok(1.0, 1.0, 1.0), conditions=Conditions(versions={"torch": "2.11"}))
    now = Conditions(versions={"torch": "2.13", "new": "1"}, env={"TRITON_DEBUG": "1"})
    after = replace(ok(2.0, 2.0, 2.0), conditions=now)
    records = [record("1", {DEVICE: before}), record("2", {DEVICE: after})]
    (sentence,) = changes(records, records)
    assert sentence.endswith("changed too: torch 2.11 → 2.13, TRITON_DEBUG unset → 1")


def test_a_disturbed_result_says_so_and_so_does_its_step():
    hot = replace(ok(2.0, 2.0, 2.0), disturbances=(Disturbance.HEAT,))
    records = [record("1", {DEVICE: ok(1.0, 1.0, 1.0)}), record("2", {DEVICE: hot})]
    assert changes(records, records)[0].endswith("; disturbed by the GPU's temperature limit")
    assert problems(records)[0].startswith("disturbed: W on 2: the GPU's temperature limit")


def test_durations_have_three_digits():
    shown = map(duration, [1.38e-6, 99.97e-6, 999.7e-6, 0.0396, 1234.0])
    assert list(shown) == ["1.38 µs", "100 µs", "1.00 ms", "39.6 ms", "1234 s"]
