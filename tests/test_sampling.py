"""The stopping rules, on made-up values and a made-up clock."""

import itertools
import math
import random
import statistics
import time
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kernreg import Sampling, Workload
from kernreg.model.measurement import Timer
from kernreg.stats import trimmed_mean
from kernreg.worker.timers import device, host, sampling
from kernreg.worker.timers.sampling import collect, standard_error, warm_up_length
from kernreg.worker.timers.spans import DeviceTime
from support import trial_of


@pytest.fixture
def run(monkeypatch):
    """Collect values that take a millisecond each. Return those kept, and the number made."""
    made = []
    monkeypatch.setattr(sampling, "time", SimpleNamespace(perf_counter=lambda: len(made) / 1000))

    def run(values, **settings):
        def batch(turns):
            before = len(made)
            for _ in turns:
                made.append(next(values))
            return made[before:]

        made.clear()
        return collect(batch, [float], Sampling(**settings)), len(made)

    return run


def noisy(level, noise, seed=0):
    draw = random.Random(seed).gauss
    return (level * draw(1, noise) for _ in itertools.count())


def test_quiet_values_stop_at_once_and_noisy_ones_at_the_target(run):
    assert run(noisy(1, 0.001), seconds=10)[1] == 32
    kept, made = run(noisy(1, 0.2), seconds=10)
    assert 200 < made < 2000
    assert standard_error(kept) <= 0.01 * trimmed_mean(kept)


def test_time_ends_a_sample_that_stays_noisy_but_not_before_the_fewest_calls(run):
    assert run(noisy(1, 0.5), seconds=0.05)[1] == 50
    assert run(noisy(1, 0.5), seconds=0, min_calls=70)[1] == 70
    assert run(noisy(1, 0), seconds=0, min_calls=1) == ([1], 1)


def test_no_batch_begins_for_a_last_few_calls(run):
    assert run(noisy(1, 0.5), seconds=0.04)[1] == 32


@pytest.fixture
def timed(monkeypatch):
    """Time calls and controls that take these seconds. Return the times and the total."""
    spent = [0.0]
    for module in (sampling, host):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: spent[0]))

    def spender(seconds):
        def spend():
            spent[0] += next(seconds)

        return spend

    def timed(calls, controls, rule, **options):
        call, control = spender(calls), spender(controls)
        return host.time_calls(lambda: call, lambda: None, rule, control, **options), spent[0]

    return timed


def test_a_host_that_changes_speed_within_a_sample_leaves_the_ratio_to_the_control(timed):
    slowness = random.Random(0).choices([1, 1.7], k=1000)
    calls = (30e-6 * each for each in slowness)
    controls = (10e-6 * each for each in slowness)
    times, spent = timed(calls, controls, Sampling(seconds=1))
    assert times.host / times.control == pytest.approx(3)
    assert 30e-6 < times.host < 51e-6
    assert spent < 0.01


def test_a_noisy_control_hides_no_warm_up_of_a_call_that_waits_for_the_device(timed):
    calls = itertools.chain([1.1e-3] * 14, noisy(1e-3, 0.002))
    times, _ = timed(calls, noisy(10e-6, 0.15), Sampling(seconds=0.05), blocking=True)
    assert times.wall == pytest.approx(1e-3, rel=0.005)


@pytest.mark.parametrize("average", [min, max, statistics.fmean])
def test_the_control_does_not_depend_on_a_workloads_average(timed, average):
    controls = itertools.cycle([10e-6] * 30 + [80e-6, 5e-6])
    times, _ = timed(noisy(20e-6, 0.01), controls, Sampling(average=average))
    assert times.control == pytest.approx(10e-6, rel=0.01)


@pytest.mark.parametrize("slow", [8, 20, 60, 300])
def test_a_warm_up_of_any_length_is_left_out(run, slow):
    ramp = (1 + 2 * max(0, 1 - n / slow) for n in itertools.count())
    kept, _ = run(map(float.__mul__, noisy(1, 0.01), map(float, ramp)), seconds=10)
    assert trimmed_mean(kept) == pytest.approx(1, abs=0.015)


def test_a_late_disturbance_is_not_taken_for_the_steady_state(run):
    kept, _ = run(itertools.chain([1.0] * 26, itertools.repeat(1.5)), seconds=0.03)
    assert trimmed_mean(kept) == 1


@pytest.mark.parametrize("settings", [{"min_calls": 0}, {"seconds": math.inf}, {"noise": -1}])
def test_a_rule_that_cannot_end_with_a_value_is_refused(settings):
    with pytest.raises(ValueError, match="Sampling needs"):
        Sampling(**settings)


def test_steady_values_are_seldom_cut():
    series = (list(itertools.islice(noisy(1, 0.05, seed), 64)) for seed in range(300))
    assert sum(warm_up_length(values, 0.002) > 0 for values in series) <= 9


def test_the_standard_error_is_that_of_the_trimmed_mean():
    draw = random.Random(0).lognormvariate
    samples = [[draw(0, 0.5) for _ in range(40)] for _ in range(500)]
    actual = statistics.stdev(map(trimmed_mean, samples))
    assert statistics.mean(map(standard_error, samples)) == pytest.approx(actual, rel=0.1)


def test_the_trimmed_mean_resolves_less_than_one_clock_tick():
    ticks = [32 * round(value / 32) for value in itertools.islice(noisy(1390, 0.015), 400)]
    assert abs(statistics.median(ticks) - 1390) >= 14
    assert abs(trimmed_mean(ticks) - 1390) < 4


@given(st.lists(st.floats(1e-7, 100), min_size=5))
def test_one_outlier_cannot_move_the_trimmed_mean_out_of_range(values):
    assert min(values) * 0.999 <= trimmed_mean([*values, 1e9]) <= max(values) * 1.001


@pytest.mark.parametrize(("first", "later", "copies"), [(0.1, 0, 6), (0.1, 0.1, 2), (0.6, 0, 1)])
def test_device_time_moves_to_new_equal_inputs_only_if_they_are_quick(
    monkeypatch, first, later, copies
):
    seen, ended = [], []

    class Identity(Workload):
        device = "cpu"

        def setup(self):
            time.sleep(later if seen else first)
            self.x = torch.randn(4)

        def time_call(self):
            seen.append(self.x)

        def reference(self):
            return self.x

        def teardown(self):
            ended.append(self)

    def timer(calls, sampling, launches):
        return DeviceTime(len([call() for call in itertools.islice(calls, 12)]))

    monkeypatch.setattr("kernreg.worker.call._QUICK_SETUP", 0.05)
    monkeypatch.setitem(device.TIMERS, Timer.TRACE, timer)
    sample = trial_of(Identity(), metrics=("track_gpu_time",)).sample()
    assert sample.values == {"track_gpu_time": 12}
    assert len({x.data_ptr() for x in seen}) == len(ended) == copies
    assert all(x.equal(seen[0]) for x in seen)
