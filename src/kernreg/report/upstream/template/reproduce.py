"""The measurements of a script for upstream. `script.py` fills in the names in capitals."""

import collections
import os
import pathlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

import torch

SHAPE: Any = ...
CACHES: Any = ...
WORKLOAD: Any = ...
FIGURES: Any = ...
AUTOGRAD: Any = ...
PROCESSES: Any = ...


def set_up() -> Any:
    torch.manual_seed(0)
    workload = WORKLOAD()
    workload.setup(*SHAPE.values())
    return workload


def ready() -> Any:
    """Yield the workload for 100 calls, on new inputs every tenth: their addresses move times."""
    large = torch.cuda.is_available() and torch.cuda.max_memory_allocated() > 2**30
    kept: Any = collections.deque(maxlen=1 if large else 10)
    for call in range(100):
        if WORKLOAD.in_place or call % 10 == 0:
            kept.append(set_up())
        kept[-1].before_call(*SHAPE.values())
        yield kept[-1]


def clock(workload: Any) -> tuple[float, float]:
    """Return the microseconds until one call returns, and until the GPU has finished it."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    workload.time_call(*SHAPE.values())
    returned = time.perf_counter()
    torch.cuda.synchronize()
    return (returned - start) * 1e6, (time.perf_counter() - start) * 1e6


def first_call() -> dict[str, float]:
    WORKLOAD().load()
    return {"first call, s": clock(next(ready()))[1] / 1e6}


def peak_memory() -> dict[str, float]:
    workload = next(ready())
    torch.cuda.reset_peak_memory_stats()
    clock(workload)
    return {"peak memory, MiB": torch.cuda.max_memory_allocated() / 2**20}


def clock_times() -> dict[str, float]:
    clock(next(ready()))  # The first call may compile.
    host, wall = zip(*map(clock, ready()), strict=True)
    return {"host time, µs": statistics.median(host), "wall time, µs": statistics.median(wall)}


def device_times() -> dict[str, float]:
    """Return the median time of each kernel in one call, which starts with a cold L2 cache."""
    other_data = torch.ones(torch.cuda.get_device_properties(0).L2_cache_size // 2, device="cuda")
    marker, cuda = torch.ones(1, device="cuda"), torch.profiler.ProfilerActivity.CUDA
    with torch.profiler.profile(activities=[cuda], acc_events=True) as profile:
        for workload in ready():
            torch.cuda.synchronize()
            other_data.sum()
            marker.nextafter_(marker)  # These two rare kernels enclose the call in the trace.
            workload.time_call(*SHAPE.values())
            marker.heaviside_(marker)
    calls, spent = [], collections.Counter[str]()
    kernels = (event for event in profile.events() if event.device_type.name == "CUDA")
    for kernel in sorted(kernels, key=lambda event: event.time_range.start):
        if "nextafter" in kernel.name:
            spent = collections.Counter()
        elif "heaviside" in kernel.name:
            calls.append(spent.copy())
        else:
            spent[f"  {kernel.name[:60]}, µs"] += kernel.time_range.elapsed_us()
    by_kernel = {name: statistics.median(call[name] for call in calls) for name in calls[-1]}
    return {"device time, µs": statistics.median(call.total() for call in calls), **by_kernel}


def error() -> dict[str, float]:
    workload = next(ready())
    output = workload.interpret(workload.time_call(*SHAPE.values()))
    with torch.enable_grad():
        return {"relative error": distance(output, next(ready()).reference(*SHAPE.values()))}


def distance(output: Any, expected: Any) -> float:
    """Return the largest relative distance of any part. A random part is not checked."""
    output, expected = (
        vars(x) if hasattr(x, "__dataclass_fields__") else x for x in (output, expected)
    )
    if isinstance(expected, dict):
        return max((distance(output[key], expected[key]) for key in expected), default=0)
    if isinstance(expected, list | tuple):
        return max((distance(*pair) for pair in zip(output, expected, strict=True)), default=0)
    if not isinstance(expected, torch.Tensor | int | float):
        return 0
    got, right = (torch.as_tensor(x).detach().to("cpu", torch.cdouble) for x in (output, expected))
    difference = torch.where(got == right, 0, got - right).abs().nan_to_num(torch.inf).norm()
    return float(difference / right.abs().nan_to_num(0, 0).norm().clamp(1e-30))


def own_metric() -> dict[str, float]:
    workload = next(ready())
    clock(workload)
    return {"track_own": float(workload.track_own(*SHAPE.values()))}


def measure() -> None:
    torch.set_grad_enabled(AUTOGRAD)
    for name, value in FIGURES.items():
        print(f"{name:68} = {value:.5g}")


def measure_in(folder: str, cache: str) -> dict[str, float]:
    """Run this script on the library in a folder. Each version compiles into its own cache."""
    if not pathlib.Path(folder).is_dir():
        sys.exit(f"{folder} is no folder. Make it with pip install --no-deps --target.")
    env = os.environ | {name: path.replace("{jit}", cache) for name, path in CACHES.items()}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, env.get("PYTHONPATH")]))
    printed = subprocess.check_output([sys.executable, __file__], env=env, text=True)
    return {name: float(value) for name, value in re.findall(r"(?m)^(.{68}) = (.+)$", printed)}


def compare(old: str, new: str) -> None:
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        runs = [(measure_in(old, one), measure_in(new, other)) for _ in range(PROCESSES)]
    print(f"{'':68} {old[-12:]:>12} {new[-12:]:>12}   ratio")
    for name in runs[0][0] | runs[0][1]:
        then, now = (statistics.median(run[side].get(name, 0) for run in runs) for side in (0, 1))
        print(f"{name} {then:12.5g} {now:12.5g}", f"{now / then:7.3f}" if then else "")


if __name__ == "__main__":
    compare(*sys.argv[1:]) if sys.argv[1:] else measure()
