"""The checks of `kernreg doctor`: whether this machine is fit to measure."""

import os
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from kernreg.environment.host import find_host, too_old
from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine, usable_cores
from kernreg.environment.nvml import Card
from kernreg.errors import KernregError
from kernreg.measure import probes
from kernreg.measure.probes import CACHED, COPY, DEVICE_NOISE, HOST_NOISE, SPIN
from kernreg.model.measurement import (
    FLUSH_MIB,
    Disturbance,
    Measurement,
    Measurements,
    Outcome,
    Timer,
)

_LEAST_BANDWIDTH = 0.6
_MOST_DEVICE_NOISE = 0.01
_MOST_HOST_NOISE = 0.25
_SLOWING_VARIABLES = ("CUDA_LAUNCH_BLOCKING", "TRITON_DEBUG", "TRITON_INTERPRET")
# The timer and the flush have been validated on Hopper. On any other GPU they are checked here.
_VALIDATED = (9, 0)
_MOST_ERROR, _LEAST_SLOWING = 0.1, 0.02
_LARGE_FLUSH_MIB = 1024
_OTHER_TIMER = "Device times cannot be trusted. Try the other KERNREG_TIMER: trace or events."
_WITHHELD = "the driver does not tell"
_REMEDIES = {
    Disturbance.SHARED: "End those that `nvidia-smi` lists, or choose a free card with "
    "CUDA_VISIBLE_DEVICES. Until then results are marked as disturbed.",
    Disturbance.POWER: "End other work on the card. If it is idle, its owner has set a low limit: "
    "see `nvidia-smi -q -d POWER`.",
    Disturbance.HEAT: "Let it cool, and check its cooling: see `nvidia-smi -q -d TEMPERATURE`.",
    Disturbance.BRAKE: "Have its power supply and cooling checked, or use another card.",
}


@dataclass(frozen=True)
class Observation:
    topic: str
    state: str
    remedy: str = ""
    """An observation with a remedy is a problem."""


def check_up(machine: Machine, environments: Environments) -> Iterator[Observation]:
    yield Observation("machine", machine.name)
    yield from _hardware(machine)
    if machine.card:
        yield from card_state(machine.card)
    yield from _host_state()

    try:
        host = find_host()
    except KernregError as error:
        yield Observation("torch", "not found", str(error))
        return
    if host is None:
        remedy = "Set KERNREG_PYTHON to one that has, or let `kernreg run` install it once."
        yield Observation("torch", "no Python on PATH has it", remedy)
        return
    old = too_old(host.packages["torch"])
    yield Observation("torch", f"{', '.join(host.pins)} in {host.executable}", old and f"{old}.")
    if machine.gpu and not old:
        yield from _measurements(machine, environments)


def _hardware(machine: Machine) -> Iterator[Observation]:
    if machine.unused:
        state = "none that torch can use, so only CPU workloads can run"
        yield Observation("GPU", state, machine.unused)
    elif gpu := machine.gpu:
        memory = f", {gpu.memory / 2**30:.0f} GiB" if gpu.memory else ""
        capability = ", capability {}.{}".format(*gpu.capability) if gpu.capability else ""
        yield Observation("GPU", f"{gpu.name}{memory}{capability}")
        yield Observation("driver", gpu.driver)
    else:
        remedy = (
            "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use `kernreg bundle` for a GPU host."
        )
        yield Observation("GPU", "none is visible, so only CPU workloads can run", remedy)


def card_state(card: Card) -> Iterator[Observation]:
    processes, throttles = card.processes(), card.throttles()
    if processes:
        numbers = ", ".join(map(str, processes))
        yield Observation("other processes", f"PID {numbers}", _REMEDIES[Disturbance.SHARED])
    else:
        yield Observation("other processes", _WITHHELD if processes is None else "none")
    for cause in sorted(throttles or ()):
        yield Observation("throttling", f"by {cause}", _REMEDIES[cause])
    if not throttles:
        yield Observation("throttling", _WITHHELD if throttles is None else "none")
    if card.exclusive():
        remedy = "Samples come from several processes. Ask the card's owner for the default mode."
        yield Observation("compute mode", "one process at most", remedy)


def _host_state() -> Iterator[Observation]:
    load, cores = os.getloadavg()[0], os.cpu_count() or usable_cores()
    remedy = "Host and wall times will be slow and noisy. Wait for other work to end."
    yield Observation("host load", f"{load:.1f} on {cores} cores", remedy if load > cores else "")
    for name in _SLOWING_VARIABLES:
        if os.environ.get(name, "") not in ("", "0"):
            yield Observation(name, "is set, and slows every call", "Unset it.")


def _measurements(machine: Machine, environments: Environments) -> Iterator[Observation]:
    environments.progress("trying the timer")
    try:
        timer, obstacle = probes.choose_timer(machine.gpu, environments.bare)
    except KernregError as error:
        yield Observation("timer", "none works", str(error))
        return
    remedy = (
        f"Tracing gave: {obstacle}. Events read a few µs more, and name no kernels. Close any "
        "profiler, or use a torch that is built with CUPTI."
    )
    yield Observation("timer", timer, remedy if obstacle else "")
    rated = machine.card.rated_bandwidth() if machine.card else None
    cases = (COPY, DEVICE_NOISE, HOST_NOISE)
    yield from judge(probes.run_probes(cases, machine, environments, timer), rated)
    if machine.gpu and machine.gpu.capability != _VALIDATED:
        yield from check_timer(machine, environments, timer)


def check_timer(
    machine: Machine, environments: Environments, timer: Timer
) -> Iterator[Observation]:
    """Check the timer on a kernel of known length, and the flush on one that fits the cache."""
    run = partial(probes.run_probes, machine=machine, environments=environments, timer=timer)
    taken = run([SPIN, CACHED])
    yield judge_spin(taken[SPIN])
    usual = int(taken[CACHED].facts.get("flush_bytes", 0)) >> 20
    larger = max(3 * usual, _LARGE_FLUSH_MIB)
    warm, colder = (run([CACHED], env={FLUSH_MIB: str(size)})[CACHED] for size in (0, larger))
    yield judge_flush(warm, taken[CACHED], colder, larger)


def judge_spin(spin: Measurement) -> Observation:
    if not spin.samples:
        return Observation("known spin", f"{spin.outcome}: {spin.reason}", _OTHER_TIMER)
    clocked = spin.facts["seconds"]
    state = f"reads {spin.value * 1e3:.2f} ms, and takes {clocked * 1e3:.2f} ms by the host's clock"
    is_off = abs(spin.value / clocked - 1) > _MOST_ERROR
    return Observation("known spin", state, _OTHER_TIMER if is_off else "")


def judge_flush(
    warm: Measurement, cold: Measurement, colder: Measurement, larger: int
) -> Observation:
    """Compare one kernel with no flush, with the usual one, and with one of `larger` MiB."""
    if failed := next((result for result in (warm, cold, colder) if not result.samples), None):
        state = f"{failed.outcome}: {failed.reason}"
        return Observation("cache flush", state, "Free the card's memory.")
    times = [f"{result.value * 1e6:.2f} µs" for result in (warm, cold, colder)]
    state = "a cached kernel takes {}, after a flush {}, and after a larger one {}".format(*times)
    remedy = ""
    if colder.value > (1 + _MOST_ERROR) * cold.value:
        remedy = f"The flush leaves data cached, so times read short. Set {FLUSH_MIB}={larger}."
    elif cold.value < (1 + _LEAST_SLOWING) * warm.value:
        remedy = "The flush has no effect, so device times here are those of a warm cache."
    return Observation("cache flush", state, remedy)


def judge(taken: Measurements, rated: float | None) -> Iterator[Observation]:
    """Judge the results of the test kernels. `rated` is the card's bandwidth in bytes a second."""
    for result in taken.values():
        if result.outcome is not Outcome.OK:
            remedy = "Free the card's memory if it is short. Otherwise suspect the card."
            yield Observation("test kernel", f"{result.outcome}: {result.reason}", remedy)
            return
    for cause in sorted({cause for result in taken.values() for cause in result.disturbances}):
        yield Observation("under load", f"disturbed by {cause}", _REMEDIES[cause])

    copied = taken[COPY].facts["bytes"] / taken[COPY].value
    share = f", {copied / rated:.0%} of the rated" if rated else ""
    slow = rated and copied < _LEAST_BANDWIDTH * rated
    remedy = "Look for other work on the card, and at `nvidia-smi -q -d CLOCK,ECC`."
    yield Observation("copy bandwidth", f"{copied / 1e9:,.0f} GB/s{share}", remedy if slow else "")

    for topic, case, most, busy in (
        ("device noise floor", DEVICE_NOISE, _MOST_DEVICE_NOISE, "card"),
        ("host noise floor", HOST_NOISE, _MOST_HOST_NOISE, "host"),
    ):
        noise, micros = spread(taken[case].samples), taken[case].value * 1e6
        remedy = f"Small changes will not show. Measure when the {busy} is otherwise idle."
        state = f"{noise:.2%} between processes, at {micros:.2f} µs"
        yield Observation(topic, state, remedy if noise > most else "")


def spread(values: Sequence[float]) -> float:
    """Return the standard deviation as a share of the median."""
    return statistics.stdev(values) / statistics.median(values)
