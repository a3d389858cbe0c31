"""A plain asv project with made-up results, and what kernreg and asv each find in it."""

import json
import os
import random
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from .planted import STEP

COMMITS, SERIES = 2000, 500
COLUMNS = ["result", "params", "version", "stats_ci_99_a", "stats_ci_99_b"]
CONFIG = {
    "version": 1,
    "project": "made-up",
    "repo": "repo",
    "branches": ["main"],
    "environment_type": "virtualenv",
}
MACHINE = {"machine": "box"}


@dataclass(frozen=True)
class Step:
    series: int
    at: int
    """The first point after it."""
    worse: bool = True
    fixed_at: int | None = None


@dataclass(frozen=True)
class Project:
    config: Path
    commits: list[str]

    @classmethod
    def write(cls, folder, histories, subject="A change", unit="seconds"):
        """Each history is a list of values, each with the width of its 99% interval."""
        commits = make_repository(folder / "repo", len(histories[0]), subject)
        names = [f"bench.time_{number}" for number in range(len(histories))]
        definition = {"params": [], "param_names": [], "unit": unit, "version": "1"}
        definitions = {name: {"name": name, "type": "time", **definition} for name in names}
        _write(folder / "asv.conf.json", CONFIG)
        _write(folder / "results/benchmarks.json", {**definitions, "version": 2})
        _write(folder / "results/box/machine.json", {**MACHINE, "version": 1})
        for at, commit in enumerate(commits):
            points = (history[at] for history in histories)
            rows = ([[x], [], "1", [x - width / 2], [x + width / 2]] for x, width in points)
            document = {
                "version": 2,
                "commit_hash": commit,
                "date": 1000 * at,
                "env_name": "env",
                "params": MACHINE,
                "python": "3",
                "requirements": {},
                "result_columns": COLUMNS,
                "results": dict(zip(names, rows, strict=True)),
            }
            _write(folder / f"results/box/{commit[:8]}-env.json", document)
        return cls(folder / "asv.conf.json", commits)

    def kernreg(self):
        """Its steps, and the seconds and bytes that it took to find them."""
        command = [sys.executable, "-m", "kernreg", "regressions", "--config", self.config]
        began = time.perf_counter()
        with subprocess.Popen([*command, "--format", "json"], stdout=subprocess.PIPE) as process:
            output = process.stdout.read()
            usage = os.wait4(process.pid, 0)[2]
        seconds, at = time.perf_counter() - began, {c: n for n, c in enumerate(self.commits)}.get
        steps = [
            Step(
                _number(r["benchmark"]), at(r["after"]), r["verdict"] == "worse", at(r["fixed_in"])
            )
            for r in json.loads(output)
        ]
        return steps, seconds, usage.ru_maxrss * 1024

    def asv(self):
        """The regressions that its site lists."""
        command = [sys.executable, "-m", "asv", "publish", "--no-pull", "--config", self.config]
        subprocess.run(command, check=True, capture_output=True)
        listed = json.loads((self.config.parent / "html/regressions.json").read_text())
        entries = listed["regressions"]
        return [Step(_number(entry[0]), jump[1]) for entry in entries for jump in entry[-1]]


def long_project(folder, series=SERIES):
    """Normal noise of 1%, with a step somewhere in every fifth series. Also gives those places."""
    draw = random.Random(0)
    starts = [draw.randrange(2, COMMITS) if n % 5 == 0 else COMMITS for n in range(series)]
    histories = [
        [(draw.gauss(STEP if at >= start else 1, 0.01), 0.01) for at in range(COMMITS)]
        for start in starts
    ]
    return Project.write(folder, histories), starts


def make_repository(folder, count, subject):
    """Returns its commits, oldest first."""
    stream = "".join(
        f"commit refs/heads/main\ncommitter kernreg <> {at + 1} +0000\ndata <<END\n{subject}\nEND\n"
        for at in range(count)
    )
    subprocess.run(["git", "init", "-q", "-b", "main", folder], check=True)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=stream.encode(), check=True)
    listing = subprocess.check_output(["git", "rev-list", "--reverse", "main"], cwd=folder)
    return listing.decode().split()


def _number(benchmark):
    return int(benchmark.rpartition("_")[2])


def _write(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
