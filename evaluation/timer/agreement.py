"""The same kernels under kernreg, under its peers, and under Nsight Compute."""

import csv
import json
import os
import pickle
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from kernreg.environment.pip import pip
from kernreg.model.measurement import Case, Metric
from kernreg.stats import trimmed_mean

from .harness import Failure

TINY, BEHIND_PYTHON = "128 KiB multiply", "the same after 150 µs of Python"
KERNELS = {
    TINY: ("kernels.Multiply", [128, 0]),
    BEHIND_PYTHON: ("kernels.Multiply", [128, 150]),
    "8 MiB multiply": ("kernels.Multiply", [8 << 10, 0]),
    "512 MiB multiply": ("kernels.Multiply", [512 << 10, 0]),
    "4096³ bf16 product": ("kernels.Product", [4096]),
    "split-KV, 1k context": ("verify_attention.SplitKV", [1024, 4, 16, 2, 256]),
    "0 µs spin": ("kernels.Spin", [0]),
    "10 µs spin": ("kernels.Spin", [10]),
    "100 µs spin": ("kernels.Spin", [100]),
}
NVBENCH = "cuda-bench==0.3.0"
_PEERS = Path(__file__).with_name("peers.py")
_PLACEMENTS = 10


def kernreg_runs(harness, runs):
    """For each run and kernel: the stored value, its samples, host time, and a worker's cost."""
    metrics = (Metric.GPU_TIME, Metric.HOST_TIME)
    shapes = {label: (name, tuple(map(repr, params))) for label, (name, params) in KERNELS.items()}
    cases = {
        label: [Case(f"{name}.{metric}", params) for metric in metrics]
        for label, (name, params) in shapes.items()
    }
    results = []
    for _ in range(runs):
        measured, _ = harness.measure([case for pair in cases.values() for case in pair])
        took = harness.activities()
        results.append({})
        for label, (device, host) in cases.items():
            samples = measured[device].samples
            results[-1][label] = {
                "value": measured[device].value,
                "samples": samples,
                "host": measured[host].value,
                "cost": took[f"taking device time of {Case(*shapes[label])}"] / len(samples),
                "disturbances": measured[device].disturbances,
            }
    return results


def unrecorded_runs(harness, runs):
    """As `kernreg_runs`, in processes that never watch what is loaded and launched."""
    with mock.patch.dict(os.environ, KERNREG_MACHINE_CODE="0"):
        return kernreg_runs(harness, runs)


def peer_runs(harness, runs, nvbench_limit):
    """Each run is a process. They load side by side, and then take turns."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        python, env = harness.process(scratch / "site")
        options = ("--no-deps", "--target", scratch / "site")
        pip("install", *options, NVBENCH, python=python, wanted=NVBENCH)
        command = [python, "-P", _PEERS, write_job(harness, scratch, nvbench_limit=nvbench_limit)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        peers = [
            stack.enter_context(subprocess.Popen(command, cwd=scratch, env=env, **pipes))
            for _ in range(runs)
        ]
        if not all("ready\n" in peer.stdout for peer in peers):
            raise Failure("The peers did not load, for the reason above.")
        results = []
        for peer in peers:
            said = peer.communicate("go\n")[0]
            if peer.returncode:
                raise Failure(f"A peer failed, for the reason above. {said}")
            results.append(json.loads((scratch / "peers.json").read_text()))
        return results


def ncu_times(harness):
    """Its own cache control would also flush between the kernels of one call, so it is off."""
    if not shutil.which("ncu"):
        raise Failure("Put Nsight Compute's ncu on PATH.")
    python, env = harness.process()
    with tempfile.TemporaryDirectory() as name:
        log, job = Path(name, "ncu.csv"), write_job(harness, Path(name), placements=_PLACEMENTS)
        options = [
            *("--clock-control", "none", "--cache-control", "none", "--profile-from-start", "off"),
            *("--metrics", "gpu__time_duration.sum", "--print-units", "base", "--csv"),
            *("--kernel-name-base", "demangled", "--print-kernel-base", "demangled"),
        ]
        command = ["ncu", *options, "--log-file", log, python, "-P", _PEERS, job]
        status = subprocess.call(command, cwd=name, env={**env, "LC_ALL": "C"})
        calls = ncu_calls(log.read_text())
        if status or len(calls) != _PLACEMENTS * len(KERNELS):
            raise Failure(f"ncu saw {len(calls)} calls. It said: {log.read_text()[:2000]}")
    return {
        label: trimmed_mean(calls[_PLACEMENTS * place :][:_PLACEMENTS])
        for place, label in enumerate(KERNELS)
    }


def ncu_calls(log):
    """The seconds of each call: the sum of the kernels before a marker."""
    calls, nanoseconds = [], 0.0
    for row in csv.DictReader(line for line in log.splitlines() if line.startswith('"')):
        if "heaviside" in row["Kernel Name"]:
            calls.append(nanoseconds / 1e9)
            nanoseconds = 0.0
        else:
            nanoseconds += float(row["Metric Value"].replace(",", ""))
    return calls


def write_job(harness, folder, **settings):
    """The peers get the very suite that kernreg's workers get, and so load the same workloads."""
    path, suite = folder / "job.pickle", harness.session.suites.installed(harness.release).suite
    path.write_bytes(pickle.dumps({"suite": suite, "kernels": KERNELS, **settings}))
    return path
