"""How often a whole `kernreg run` is wrong on a GPU, what it finds, and how long it takes.

    python -m evaluation.confirmations [--beside SOURCE]

It runs ten releases of library.py. SOURCE is the `src` folder of another kernreg, which then sweeps
the same releases on the same card.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path
from statistics import median

from kernreg.config.workspace import Workspace
from kernreg.jobs.sources import library_source
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Metric, Purpose
from kernreg.verdict.findings import findings_in, verdicts_between

HERE = Path(__file__).parent
_PLANTED = {"ops.Device": Metric.GPU_TIME, "ops.Host": Metric.HOST_TIME}


def make_workspace(root, releases):
    library = root / "benchmarks/toy"
    (library / "workloads").mkdir(parents=True)
    (library / "workloads/__init__.py").touch()
    shutil.copy(HERE / "workloads.py", library / "workloads/ops.py")
    (library / "library.toml").write_text("format = 1\n")
    listed = "".join(f"1.{number} 2026-01-{number + 1:02}\n" for number in range(releases))
    (library / "releases.txt").write_text(f"format 1\n{listed}")
    (root / "wheels").mkdir()
    for number in range(releases):
        source = (HERE / "library.py").read_text().replace("RELEASE = 0", f"RELEASE = {number}")
        with zipfile.ZipFile(root / f"wheels/toy-1.{number}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("toy.py", source)
            info = f"toy-1.{number}.dist-info"
            wheel.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: toy\nVersion: 1.{number}\n"
            )
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
    return root


def sweep(root, releases, bench, source=None):
    """Return the seconds of a whole run, which installs and compiles too."""
    env = {**os.environ, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": (root / "wheels").as_uri()}
    env.pop("KERNREG_CACHE", None)
    if source:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(source), env.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "kernreg", "run", "toy", f"HEAD~{releases}..HEAD"]
    began = time.perf_counter()
    with (root / "report").open("w") as report:
        subprocess.run(
            [*command, "-b", bench, "--no-publish"], cwd=root, env=env, stdout=report, check=True
        )
    return time.perf_counter() - began


def tally(root):
    """Return the figures of a run, by their titles."""
    (timeline,) = library_source(Workspace(root).library("toy"), Caveats(), ()).timelines
    pairs = itertools.pairwise(timeline.revisions)
    changes = [change for pair in pairs for change in verdicts_between(timeline, *pair)]
    equal = [change for change in changes if change.case.workload not in _PLANTED]
    figures = {}
    for metric in dict.fromkeys(change.case.metric for change in equal):
        own = [change for change in equal if change.case.metric == metric]
        confirmed = sum(change.shift.confirmed for change in own)
        verdicts = dict(Counter(str(change.verdict) for change in own))
        figures[f"equal code, {metric}"] = f"{verdicts}, {confirmed} of them by a confirmation"
    false = sum(change.verdict in ("worse", "better") for change in equal)
    figures["equal code, false `worse` or `better`"] = f"{false} of {len(equal):,}"
    findings = findings_in([timeline.only(lambda case: case.workload not in _PLANTED)], ())
    figures["equal code, findings of `kernreg regressions`"] = len(findings)
    for workload, metric in _PLANTED.items():
        own = [c for c in changes if (c.case.workload, c.case.metric) == (workload, metric)]
        found = sum(change.verdict == "worse" and change.shift.confirmed for change in own)
        ratio = median(change.shift.ratio for change in own) if own else 1
        figures[f"more {metric}, confirmed"] = f"{found} of {len(own)}, at a median of {ratio:.3f}×"
    readings = (r for track in timeline.tracks.values() for p in track for r in p.readings)
    runs = Counter(run.purpose for run in {reading.run for reading in readings})
    figures["runs"] = f"{runs[Purpose.SCREEN]} screens, {runs[Purpose.CONFIRMATION]} confirmations"
    return figures


def main():
    parser = argparse.ArgumentParser(prog="python -m evaluation.confirmations", description=__doc__)
    parser.add_argument("--beside", type=Path, metavar="SOURCE")
    parser.add_argument("--releases", type=int, choices=range(2, 29), default=10, metavar="N")
    parser.add_argument("-b", "--bench", default=".", help="only the cases that match")
    parser.add_argument("--keep", type=Path, help="write the results to this zip file")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = make_workspace(Path(scratch, "own"), args.releases)
        seconds = sweep(root, args.releases, args.bench)
        if args.keep:
            shutil.make_archive(str(args.keep.with_suffix("")), "zip", root, "results")
        for title, figure in tally(root).items():
            print(f"{title}: {figure}")
        print(f"the run, with its confirmations: {seconds:.0f} s", flush=True)
        if args.beside:
            other = make_workspace(Path(scratch, "other"), args.releases)
            seconds = sweep(other, args.releases, args.bench, args.beside.resolve())
            print(f"the other kernreg's run: {seconds:.0f} s")


if __name__ == "__main__":
    main()
