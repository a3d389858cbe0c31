"""The other timers. This runs in the release's environment: `peers.py JOB.pickle`.

It loads every kernel, prints a line, and waits for one before it times anything.
"""

import json
import pickle
import sys
import time
from functools import partial
from pathlib import Path

import torch
from triton.testing import do_bench, do_bench_cudagraph

from kernreg.worker.suite import load_workload
from kernreg.worker.timers.device import flush_l2

LOOP_CALLS = 100


def call_of(suite, workload, params):
    instance = load_workload(suite, workload)()
    torch.manual_seed(0)
    instance.setup(*params)
    call = partial(instance.time_call, *params)
    call()
    torch.cuda.synchronize()
    return call


def event_loop(call):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(LOOP_CALLS // 10):
        call()
    start.record()
    for _ in range(LOOP_CALLS):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / LOOP_CALLS


# Each gives milliseconds.
TIMERS = {
    "event loop": event_loop,
    "do_bench": partial(do_bench, return_mode="median"),
    "do_bench_cudagraph": partial(do_bench_cudagraph, return_mode="median"),
}


def timed(timer, call):
    began = time.perf_counter()
    value = timer(call) / 1e3
    return {"value": value, "cost": time.perf_counter() - began}


def nvbench(calls, limit):
    """Its cold measurement, with its defaults but for the time limit."""
    import cuda.bench

    costs = {}

    def measure(state):
        label = state.get_string("kernel")
        began = time.perf_counter()
        with torch.cuda.stream(torch.cuda.ExternalStream(state.get_stream().addressof())):
            state.exec(lambda launch: calls[label](), batched=False)
        costs[label] = time.perf_counter() - began

    cuda.bench.register(measure).add_string_axis("kernel", list(calls)).set_timeout(limit)
    cuda.bench.run_all_benchmarks(["nvbench", "--device", "0", "--quiet", "--json", "nvbench.json"])
    results = {}
    for state in json.loads(Path("nvbench.json").read_text())["benchmarks"][0]["states"]:
        label = state["axis_values"][0]["value"]
        if state["is_skipped"]:
            raise RuntimeError(f"nvbench skipped {label}: {state['skip_reason']}")
        summaries = {each["tag"]: each for each in state["summaries"]}
        value = float(summaries["nv/cold/time/gpu/median"]["data"][0]["value"])
        results[label] = {"value": value, "cost": costs[label]}
    return results


def under_ncu(suite, kernels, placements):
    """Show Nsight Compute the calls alone, each on new inputs, after a flush, before a marker."""
    marker = torch.zeros(1, device="cuda")
    for workload, params in kernels.values():
        for call in [call_of(suite, workload, params) for _ in range(placements)]:
            flush_l2()
            torch.cuda.synchronize()
            with torch.cuda.profiler.profile():
                call()
                marker.heaviside_(marker)
                torch.cuda.synchronize()


def main(job):
    suite = job["suite"]
    if "placements" in job:
        under_ncu(suite, job["kernels"], job["placements"])
        return
    calls = {label: call_of(suite, *kernel) for label, kernel in job["kernels"].items()}
    for timer in TIMERS.values():
        timer(next(iter(calls.values())))  # or its loading would count as the first kernel's cost
    print("ready", flush=True)
    input()
    results = {
        name: {label: timed(timer, call) for label, call in calls.items()}
        for name, timer in TIMERS.items()
    }
    results["nvbench"] = nvbench(calls, job["nvbench_limit"])
    Path("peers.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(pickle.loads(Path(sys.argv[1]).read_bytes()))
