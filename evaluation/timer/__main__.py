"""Put kernreg's timer beside its peers on a GPU, and measure what a release costs.

Run it in a workspace that has sglang: python -m evaluation.timer
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.errors import KernregError
from kernreg.history.ranges import History
from kernreg.model.measurement import Metric

from . import agreement, costs, tables
from .harness import Failure, Harness

PARTS = ("kernreg", "unrecorded", "peers", "ncu")
PARTS += ("release", "asv", "shapes", "growth", "compare")
_DEVICE_TIMES, _TIMES = r"verify_attention.*gpu_time", r"verify_attention.*(time_call|_time)"


def attention_only(sglang, folder, *more):
    """A copy of the library, with no workloads but verify attention and those in `more`."""
    copy = shutil.copytree(
        sglang.folder, folder / sglang.name, ignore=shutil.ignore_patterns("*.py")
    )
    shutil.copytree(sglang.common, folder / sglang.common.name)
    own = ("__init__.py", "find.py", "verify_attention.py")
    for path in (*map(sglang.suite.joinpath, own), *more):
        shutil.copy(path, copy / "workloads")
    return Library.load(copy)


def parts(workspace, scratch, args):
    """For each part, the function that takes its figures."""
    sglang = workspace.library("sglang")
    history = History.read(sglang.release_list, sglang.name)
    release = history.resolve(args.release)
    copies = (
        attention_only(sglang, scratch / "plain"),
        attention_only(sglang, scratch / "extended", Path(__file__).with_name("kernels.py")),
    )
    plain, extended = (Harness(each, release, workspace.cache) for each in copies)

    cases = list(plain.session.catalog.cases())
    plain.session.catalog.require_runnable(cases)
    subset = plain.session.catalog.select([r"time_call\((1024|16384),"])
    hundred = extended.session.catalog.select([r"Many\."])
    many = [c for c in hundred if c.metric != Metric.FIRST_CALL and int(c.params[0]) < 1064]
    few = [case for case in many if int(case.params[0]) < 1028]

    def comparisons():
        ends = list(map(history.resolve, args.pair))
        plain.session.upcoming = list(ends)  # Both are installed and compiled side by side.
        plain.session.measure(ends[:1], [c for c in cases if c.metric == Metric.ERROR], quick=True)
        itself = (release.name, release.name)
        pairs = [(*args.pair, _DEVICE_TIMES), (*itself, _DEVICE_TIMES), (*itself, _TIMES)]
        return [costs.comparison_cost(*each) for each in pairs]

    print(f"{release} on {plain.session.machine.name}, by {plain.session.timer}")
    return {
        "kernreg": lambda: agreement.kernreg_runs(extended, args.runs),
        "unrecorded": lambda: agreement.unrecorded_runs(extended, args.runs),
        "shapes": lambda: costs.release_cost(extended, hundred),
        "compare": comparisons,
        "peers": lambda: agreement.peer_runs(extended, args.runs, args.nvbench_limit),
        "ncu": lambda: agreement.ncu_times(extended),
        "release": lambda: costs.release_cost(plain, cases),
        "asv": lambda: costs.plain_asv_cost(plain, subset),
        "growth": lambda: costs.growth(extended, few, many),
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m evaluation.timer", description=__doc__)
    parser.add_argument("--release", default="HEAD", help="of sglang (default: %(default)s)")
    meaning = "the releases whose comparison is timed (default: %(default)s)"
    parser.add_argument("--pair", nargs=2, default=["0.5.16", "0.5.17"], help=meaning)
    parser.add_argument("--runs", type=int, choices=range(2, 51), default=5, metavar="N")
    parser.add_argument("--nvbench-limit", type=float, default=1.0, metavar="SECONDS")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    args = parser.parse_args()

    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        take = parts(Workspace.find(Path.cwd()), Path(scratch), args)
        for part in args.only:
            print(f"measuring: {part}", file=sys.stderr, flush=True)
            try:
                figures[part] = take[part]()
            except Failure as failure:
                print(f"error: {failure}", file=sys.stderr)
            if args.json:
                args.json.write_text(json.dumps({"format": 1, **figures}, indent=1) + "\n")
    print(f"\n{tables.render(figures)}")
    return 0 if figures.keys() == set(args.only) else 2


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KernregError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
