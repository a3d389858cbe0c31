"""Retakes and doctor's findings, with a stand-in for the driver: a test cannot overheat a GPU."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import pynvml
import pytest

from kernreg.environment.nvml import Card
from kernreg.measure import checkup, guard
from kernreg.measure.guard import Guard, strangers
from kernreg.model.measurement import Disturbance, Gpu, Outcome
from kernreg.worker.messages import Problem, Sample
from support import Bench, ok

HOT, IDLE = pynvml.nvmlClocksThrottleReasonSwThermalSlowdown, pynvml.nvmlClocksThrottleReasonGpuIdle
CARD = Card(Gpu("Card", None, (9, 0), "1"), None, None)


@pytest.fixture
def driver(monkeypatch):
    """`bits` are the throttle reasons of the readings to come. After them the card is idle."""
    state = SimpleNamespace(bits=[], pids=[7])
    answers = {
        "CurrentClocksThrottleReasons": lambda _: state.bits.pop(0) if state.bits else IDLE,
        "ComputeRunningProcesses": lambda _: [SimpleNamespace(pid=pid) for pid in state.pids],
        "ComputeMode": lambda _: 0,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", answer)
    monkeypatch.setattr(guard, "PAUSES", (0, 0))
    monkeypatch.setattr(guard, "FRESH", 0)
    return state


def watch(watcher, **options):
    """Return the number of the attempt that was kept, and what disturbed it."""
    attempts = itertools.count(1)
    answer, seen = watcher.watch(lambda: Sample({"n": next(attempts)}), lambda: [7], **options)
    return answer.values["n"], seen


@pytest.mark.parametrize(("bits", "kept"), [([], 1), ([HOT, 0], 2), ([0, HOT], 2), ([HOT] * 4, 3)])
def test_a_sample_is_retaken_until_the_card_is_clear_on_both_sides(driver, bits, kept):
    driver.bits = list(bits)
    assert watch(Guard(CARD)) == (kept, set())


def test_a_lasting_disturbance_is_marked_and_causes_no_retake_until_it_clears(driver):
    watcher, driver.pids = Guard(CARD), [7, 8]
    assert watch(watcher, repeatable=False) == (1, {Disturbance.SHARED})
    assert watch(watcher) == (3, {Disturbance.SHARED})
    assert watch(watcher) == (1, {Disturbance.SHARED})
    driver.bits = [HOT]
    assert watch(watcher) == (2, {Disturbance.SHARED})
    driver.pids = [7]
    assert watch(watcher) == (1, set())
    driver.pids = [7, 8]
    assert watch(watcher)[0] == 3


def test_one_reading_ends_a_turn_and_opens_the_next(driver, monkeypatch):
    monkeypatch.setattr(guard, "FRESH", 60)
    watcher, driver.bits = Guard(CARD), [0, HOT, 0]
    seen = [watch(watcher, repeatable=False)[1] for _ in range(3)]
    assert seen == [{Disturbance.HEAT}, {Disturbance.HEAT}, set()]


def test_a_long_sample_is_not_retaken_for_the_power_that_it_draws(driver, monkeypatch):
    power = pynvml.nvmlClocksThrottleReasonSwPowerCap
    driver.bits = [0, power]
    assert watch(Guard(CARD)) == (2, set())
    monkeypatch.setattr(guard, "LONG_TURN", 0)
    driver.bits = [0, power]
    assert watch(Guard(CARD)) == (1, {Disturbance.POWER})
    driver.bits = [0, power | HOT]
    assert watch(Guard(CARD)) == (2, set())


def test_memory_that_runs_out_beside_another_process_is_not_the_librarys_fault(driver):
    short = Problem(Outcome.FAILED, "out of memory", fatal=True, out_of_memory=True)
    for driver.pids, fault in (([7], "library"), ([7, 8], "machine")):
        assert Guard(CARD).watch(lambda: short, lambda: [7])[0].fault == fault


def test_a_wrong_output_gets_no_second_chance(driver):
    driver.bits, answers = [HOT], iter([Problem(Outcome.WRONG, "no"), Sample({})])
    assert Guard(CARD).watch(lambda: next(answers), lambda: [7])[0].outcome is Outcome.WRONG


@pytest.mark.parametrize(
    ("listed", "count"),
    [([], 0), ([1, 2], 0), ([1, 9], 1), ([501, 502], 0), ([501, 502, 503], 1), ([0, 0, 0], 1)],
)
def test_other_processes_are_found_inside_a_container_too(listed, count):
    assert strangers(listed, own=[1, 2]) == count


def test_a_driver_that_tells_nothing_disturbs_nothing(driver, monkeypatch):
    def refuse(_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    for name in ("CurrentClocksThrottleReasons", "ComputeRunningProcesses"):
        monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", refuse)
    assert watch(Guard(CARD)) == (1, set())
    assert {finding.state for finding in checkup.card_state(CARD)} == {"the driver does not tell"}


def problems(findings):
    return {finding.topic: finding.state for finding in findings if finding.remedy}


def test_doctor_names_other_processes_and_throttles(driver):
    driver.bits = [HOT]
    assert problems(checkup.card_state(CARD)) == {
        "other processes": "PID 7",
        "throttling": "by the GPU's temperature limit",
    }


def test_doctor_judges_bandwidth_and_noise():
    probes = {
        checkup.COPY: replace(ok(1e-3), facts={"bytes": 2e9}),
        checkup.DEVICE_NOISE: ok(5e-6, 5.01e-6, 5.02e-6),
        checkup.HOST_NOISE: ok(9e-6, 10e-6, 11e-6),
    }
    assert not problems(checkup.judge(probes, rated=2.5e12))
    assert not problems(checkup.judge(probes, rated=None))
    probes[checkup.DEVICE_NOISE] = ok(4.9e-6, 5e-6, 5.1e-6)
    assert problems(checkup.judge(probes, rated=5e12)) == {
        "copy bandwidth": "2,000 GB/s, 40% of the rated",
        "device noise floor": "2.00% between processes, at 5.00 µs",
    }
    probes[checkup.COPY] = replace(ok(), outcome=Outcome.FAILED, reason="out of memory")
    assert problems(checkup.judge(probes, rated=5e12)) == {"test kernel": "failed: out of memory"}


def test_doctor_works_with_no_gpu_and_no_workspace(tmp_path):
    bench = Bench(tmp_path, {"CUDA_VISIBLE_DEVICES": "", "CUDA_LAUNCH_BLOCKING": "1"})
    output = bench("kernreg", "doctor", status=1)
    assert "! GPU" in output
    assert "kernreg bundle" in output
    assert "! CUDA_LAUNCH_BLOCKING" in output
    assert "torch==" in output
    assert "! torch" in bench("kernreg", "doctor", status=1, KERNREG_PYTHON="/bin/true")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
