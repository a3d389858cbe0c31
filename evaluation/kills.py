"""Kills `kernreg run` at seeded moments, and checks what each kill leaves behind.

    python -m evaluation.kills [--points 50] [--seed 0]

A run that is killed is started again, until it ends by itself. Then a new workspace begins, with an
empty cache. Each commit raises a metric, so the kills also meet confirmations. It uses the GPU if
there is one.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from kernreg.environment.machine import Machine
from kernreg.model.measurement import Purpose
from kernreg.results import journal
from kernreg.results.store import Store

SETTINGS = """format = 1
releases = false
repo.url = "../../repo"
source.copy = { "toy.py" = "toy.py" }
"""
WORKLOADS = """
import os
import torch
from kernreg import Workload

def note(metric, n):
    import toy
    with open(os.environ["KILLS_LOG"], "a") as log:
        log.write(f"{{toy.NUMBER}} {{metric}} {{n}}\\n")
    return 1

class Double(Workload):
    params, param_names = list(range(1, 9)), ["n"]
    device, processes, first_calls = "{device}", 2, 0

    def setup(self, n):
        import toy
        self.double, self.x = toy.double, torch.ones(n, device=self.device)
    def time_call(self, n):
        return self.double(self.x)
    def reference(self, n):
        return self.x + self.x
    def track_mark(self, n):
        import toy
        return note("track_mark", n) * 2**toy.NUMBER
    def track_gpu_time(self, n):
        return note("track_gpu_time", n) * super().track_gpu_time(n)
"""
SHAPES, SCREEN_PROCESSES, CONFIRMATION_PROCESSES = 8, 2, 6
WAYS = ("kill -9", "kill -9 of all its processes", "Ctrl-C")


class Workspace:
    def __init__(self, root, commits):
        self.commits, self.root, self.log = commits, root, root / "log"
        self.on_gpu = bool(Machine.detect().gpu)
        screens = commits * SCREEN_PROCESSES * (1 + self.on_gpu)
        self.notes = SHAPES * (screens + 2 * (commits - 1) * CONFIRMATION_PROCESSES)
        suite = root / "benchmarks/toy/workloads"
        suite.mkdir(parents=True)
        (suite / "__init__.py").touch()
        (suite / "ops.py").write_text(WORKLOADS.format(device="cuda" if self.on_gpu else "cpu"))
        suite.with_name("library.toml").write_text(SETTINGS)
        config = {"version": 1, "repo": "../../repo", "plugins": [".kernreg.asv_plugin"]}
        suite.with_name("asv.conf.json").write_text(json.dumps(config))
        git = ["git", "-C", root / "repo", "-c", "user.name=kernreg", "-c", "user.email="]
        (root / "repo").mkdir()
        subprocess.run([*git, "init", "-q"], check=True, capture_output=True)
        for number in range(commits):
            (root / "repo/toy.py").write_text(f"NUMBER = {number}\ndouble = lambda x: 2 * x\n")
            subprocess.run([*git, "add", "."], check=True)
            subprocess.run([*git, "commit", "-qm", str(number)], check=True)

    def start(self):
        self.log.write_text("")
        env = {k: v for k, v in os.environ.items() if k != "KERNREG_CACHE"}
        env |= {"KILLS_LOG": str(self.log), "NPM_CONFIG_OFFLINE": "true"}
        command = [sys.executable, "-m", "kernreg", "run", "toy"]
        with (self.root / "output").open("w") as output:
            return subprocess.Popen(command, cwd=self.root, env=env, stdout=output, stderr=output)

    def noted(self):
        return [tuple(line.split()) for line in self.log.read_text().splitlines()]

    def stored(self):
        """Return each result by its commit, metric, shape and run. A torn file raises an error."""
        for path in self.root.glob("results/**/*.json"):
            json.loads(path.read_text())
        records = map(journal.read, Store(self.root / "results/toy").paths())
        return {
            (record.revision.subject, case.metric, *case.params, each.conditions.run): each
            for record in records
            for case, each in record.results
            if not each.provisional
        }

    def processes(self):
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if f"KILLS_LOG={self.log}\0".encode() in path.read_bytes():
                    found.append(int(path.parent.name))
        return found


def samples_in(results):
    """Count the samples of the metrics that write to the log, by commit, metric and shape."""
    noted = (key for key in results if key[1] in ("track_mark", "track_gpu_time"))
    return Counter(key[:3] for key in noted for _ in results[key].samples)


def screens_in(results):
    return Counter(key[:3] for key in results if key[3].purpose is Purpose.SCREEN)


def confirmations_in(results):
    """Count, for each shape, the confirmations of the raised metric that have both sides stored."""
    sides = Counter(key[2:] for key in results if key[1] == "track_mark")
    return Counter(shape for (shape, _), count in sides.items() if count == 2)


def interrupt(workspace, run, draw, way):
    """Among the samples, or up to seconds after one, where it installs, imports or publishes."""
    left = workspace.notes - samples_in(workspace.stored()).total()
    notes = draw.choice([0, draw.randint(1, max(1, left)), draw.randint(1, max(1, left))])
    delay = draw.uniform(0, draw.choice([0.05, 2]) if notes else 3)
    while len(workspace.noted()) < notes and run.poll() is None:
        time.sleep(0.002)
    time.sleep(delay)
    if run.poll() is not None:
        return False
    others = [pid for pid in workspace.processes() if pid != run.pid] if way == WAYS[1] else []
    for pid in [*others, run.pid]:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGINT if way == WAYS[2] else signal.SIGKILL)
    return True


def faults(workspace, before, run):
    """What the run, however it ended, did against the guarantees."""
    run.wait(timeout=30)
    deadline = time.monotonic() + 10
    while workspace.processes() and time.monotonic() < deadline:
        time.sleep(0.02)
    if workspace.processes():
        yield "a process is left"
    now, noted = workspace.stored(), workspace.noted()
    if any(now.get(key) != each for key, each in before.items()):
        yield "a stored case was lost or changed"
    screens, confirmations = screens_in(now), confirmations_in(now)
    if any(count > 1 for count in (*screens.values(), *confirmations.values())):
        yield "a case was measured twice"
    lost = Counter(noted) - (samples_in(now) - samples_in(before))
    if any(key[1:] != noted[-1][1:] for key in lost):
        yield "more than the case in flight was lost"
    if any(each.outcome not in ("ok", "skipped") for each in now.values()):
        yield "the kill was stored as a failure"
    timed = sum(key[1] == "time_call" for key in screens)
    if run.returncode == 0 and timed != workspace.commits * SHAPES:
        yield "a finished run lacks cases"
    if run.returncode == 0 and workspace.commits > 1 and len(confirmations) != SHAPES:
        yield "a finished run lacks confirmations"
    if run.returncode == 0 and list(workspace.root.glob("results/**/.*")):
        yield "a draft is left"


def evaluate(folder, points, seed, commits=2):
    """The kills by their way, and every fault. The last workspace is run to its end."""
    draw, kills, found = random.Random(seed), Counter(), []
    while kills.total() < points:
        workspace, ended = Workspace(Path(tempfile.mkdtemp(dir=folder)), commits), False
        while not ended:
            before, way = workspace.stored(), WAYS[kills.total() % len(WAYS)]
            run = workspace.start()
            ended = kills.total() == points or not interrupt(workspace, run, draw, way)
            kills[way] += not ended
            if ended and run.wait():
                found.append(f"a run failed: {(workspace.root / 'output').read_text()}")
            found += faults(workspace, before, run)
    return kills, found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--points", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        kills, found = evaluate(Path(folder), args.points, args.seed)
    print(f"On {Machine.detect().name}:", ", ".join(f"{n} by {way}" for way, n in kills.items()))
    print("\n".join(found) or "No fault.")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
