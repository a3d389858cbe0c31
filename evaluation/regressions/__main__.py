"""Put `kernreg regressions` beside asv's own detector, on real noise, and time it at scale.

python -m evaluation.regressions FOLDER
"""

import argparse
import random
import tempfile
from pathlib import Path

from .planted import ALARMS, POINTS, QUESTIONS, quiet_histories
from .project import COMMITS, SERIES, Project, long_project


def rates(histories, scratch, *, asv=True):
    """For each question, the shares of kernreg and of asv."""
    found = {}
    for question in QUESTIONS:
        if question.slowed not in found:
            planted = list(map(question.plant, histories))
            project = Project.write(Path(tempfile.mkdtemp(dir=scratch)), planted)
            found[question.slowed] = project.kernreg()[0], project.asv() if asv else []
        yield question, [question.share(steps, len(histories)) for steps in found[question.slowed]]


def alarms_on_normal_noise(spread, scratch):
    draw = random.Random(0)
    histories = [[(draw.lognormvariate(0, spread), 0) for _ in range(POINTS)] for _ in range(1000)]
    project = Project.write(Path(tempfile.mkdtemp(dir=scratch)), histories)
    return [ALARMS.share(steps, len(histories)) for steps in (project.kernreg()[0], project.asv())]


def scale(scratch):
    project, starts = long_project(scratch / "scale")
    steps, seconds, memory = project.kernreg()
    exact = sum(step.at == starts[step.series] for step in steps)
    return (
        f"{COMMITS} commits by {SERIES} series: {seconds:.0f} s and {memory / 1e6:.0f} MB. "
        f"{exact} of {SERIES // 5} steps at their commit, and {len(steps) - exact} other findings."
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m evaluation.regressions", description=__doc__)
    parser.add_argument("data", type=Path, help="has i7_seconds.csv.gz and i7_ci99_width.csv.gz")
    data = parser.parse_args().data
    try:
        histories = quiet_histories(data)["held out"]
    except OSError as error:
        parser.error(f"{error}. docs/evaluation.md describes the files.")
    with tempfile.TemporaryDirectory() as scratch:
        print(scale(Path(scratch)), flush=True)
        print("\n| alarms on 12 points of normal noise | kernreg | asv |\n|---|---|---|")
        for spread in (0.02, 0.05, 0.2):
            ours, theirs = alarms_on_normal_noise(spread, scratch)
            print(f"| {spread:.0%} | {ours:.1%} | {theirs:.1%} |", flush=True)
        print(f"\n| {len(histories)} stretches | kernreg | asv |\n|---|---|---|")
        for question, (ours, theirs) in rates(histories, scratch):
            print(f"| {question.title} | {ours:.2%} | {theirs:.2%} |", flush=True)


if __name__ == "__main__":
    main()
