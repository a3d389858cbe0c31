"""What a history costs: one release, the same under plain asv, and ten times the cases."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pynvml

from kernreg.model.measurement import Metric, Outcome

from .harness import Failure

_PHASES = {
    "starting": "starting workers",
    "loading": "loading kernels and the timer",
    "checking": "checks, host and wall time",
    "taking": "device time",
    "timing": "first calls",
    "ending": "ending workers",
}
# What asv needs in an environment that it did not make.
_ASV_RUNNER = ("asv_runner", "importlib_metadata", "zipp")
_UNITS = {"ms": 1e-3, "s": 1, "m": 60}


def release_cost(harness, cases):
    """With a warm JIT cache, which a first pass over the checks makes sure of."""
    errors = [case for case in cases if case.metric == Metric.ERROR]
    harness.session.measure([harness.release], errors, quick=True)
    measured, seconds = harness.measure(cases)
    phases = Counter()
    for activity, took in harness.activities().items():
        phases[_PHASES[activity.split()[0]]] += took
    taken = [each for each in measured.values() if each.outcome is Outcome.OK]
    return {
        "seconds": seconds,
        "phases": phases,
        "cases": len(taken),
        "samples": sum(len(each.samples) for each in taken),
    }


def comparison_cost(base, head, pattern):
    """The whole command, from its start to its end."""
    words = ["compare", "sglang", base, head, "--measure", "--format", "json", "-b", pattern]
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "kernreg", *words], capture_output=True)
    if done.returncode not in (0, 1):
        raise Failure(f"The comparison failed: {done.stderr.decode()}")
    return {
        "pair": f"{base} and {head}",
        "seconds": time.perf_counter() - began,
        "rounds": len(re.findall(rb"(?:Measuring|Confirming) \d+ case", done.stderr)),
        "verdicts": Counter(row["verdict"] for row in json.loads(done.stdout)),
    }


def plain_asv_cost(harness, cases):
    """The seconds for each of these `time_` cases, by asv's own count and with its fork server."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "site").mkdir()
        for package in _ASV_RUNNER:
            (folder / "site" / package).symlink_to(Path(find_spec(package).origin).parent)
        python, env = harness.process(folder / "site")
        config = {
            "version": 1,
            "repo": ".",
            "environment_type": "virtualenv",
            "benchmark_dir": str(harness.library.suite),
        }
        (folder / "asv.conf.json").write_text(json.dumps(config))
        chosen = [f"--bench=^{re.escape(str(case))}$" for case in cases]
        options = [
            f"--environment=existing:{python}",
            "--attribute=rounds=1",
            "--durations=all",
            *chosen,
        ]
        # asv takes PYTHONPATH off a benchmark's path, unless ASV_PYTHONPATH says otherwise.
        variables = {**env, "HOME": name, "ASV_PYTHONPATH": env["PYTHONPATH"]}
        for arguments in (["machine", "--yes"], ["run", *options]):
            command = [sys.executable, "-m", "asv", *arguments]
            done = subprocess.run(command, cwd=name, env=variables, capture_output=True, text=True)
            if done.returncode:
                raise Failure(f"Plain asv failed: {done.stdout}{done.stderr}")
    rows = re.findall(r"\.time_\w+ +([\d.]+)(ms|s|m) *$", done.stdout, re.MULTILINE)
    if not rows:
        raise Failure(f"Plain asv gave no durations: {done.stdout}")
    return {
        "cases": len(cases),
        "seconds": sum(float(number) * _UNITS[unit] for number, unit in rows) / len(cases),
    }


def growth(harness, few, many):
    """The seconds, and the most memory held between cases, for each of the two lists."""
    results = []
    for cases in (few, many):
        readings = []
        harness.watcher = lambda readings=readings: readings.append(_memory(harness))
        _, seconds = harness.measure(cases)
        harness.watcher = None
        host, device = map(max, zip(*readings, strict=True))
        results.append({"cases": len(cases), "seconds": seconds, "host": host, "device": device})
    return results


def _memory(harness):
    """Bytes that this process and its workers hold, and bytes in use on the GPU."""
    own = str(os.getpid())
    kib = 0
    for path in Path("/proc").glob("[0-9]*/status"):
        try:
            status = dict(re.findall(r"(\w+):\s+(\d+)", path.read_text()))
        except OSError:
            continue  # it has just ended
        if own in (status["Pid"], status["PPid"]):
            kib += int(status.get("VmRSS", 0))
    card = harness.session.machine.card
    return kib << 10, pynvml.nvmlDeviceGetMemoryInfo(card.device).used if card else 0
