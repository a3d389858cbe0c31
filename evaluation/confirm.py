"""Measures each open regression of the stored history again, with both releases side by side.

python -m evaluation.confirm LIBRARY... [--narrow]

Outcomes go to confirmed.json, and a case that is settled there is left out. With --narrow, the
releases within a step are run first, which takes the machine that the history is of.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

from kernreg.config.workspace import Workspace
from kernreg.results.branch import stored_history
from kernreg.system.files import write_text

FORMAT = 1
OUTCOMES = Path(__file__).with_name("confirmed.json")
SMALLEST = 1.03
_KEY = ("library", "before", "after", "benchmark", "params")


def kernreg(*words, **options):
    return subprocess.run([sys.executable, "-m", "kernreg", *words], check=False, **options)


def report(*words):
    """Its rows that are of a case. A command that cannot do its job prints none."""
    printed = kernreg(*words, "--format=json", stdout=subprocess.PIPE).stdout
    return [row for row in json.loads(printed or "[]") if not row["doubt"]]


def key_of(row):
    return json.dumps([row[name] for name in _KEY])


def place_of(row):
    return key_of(row), row["machine"]


def read_outcomes(file):
    return json.loads(file.read_bytes())["cases"] if file.exists() else []


def settles(outcome, row):
    """Another GPU can repeat a step, but not refute it: its memory may be what limits it there."""
    refutes = outcome["verdict"] in ("same", "better") and outcome["machine"] == row["machine"]
    return key_of(outcome) == key_of(row) and (outcome["verdict"] == "worse" or refutes)


def unconfirmed(library, file):
    """The cases of each step that no second measurement has settled."""
    outcomes = read_outcomes(file)
    steps = defaultdict(list)
    for row in report("regressions", library):
        is_open = row["verdict"] == "worse" and not (row["fixed_in"] or row["retired"])
        if is_open and row["ratio"] >= SMALLEST and not any(settles(e, row) for e in outcomes):
            steps[row["before"], row["after"]].append(row)
    return steps


def _pattern(row, metric):
    workload, shape = row["benchmark"].rpartition(".")[0], ", ".join(row["params"].values())
    return f"--bench=^{re.escape(workload)}\\.{metric}{re.escape(f'({shape})' if shape else '')}$"


def narrow(library, file):
    """With every metric of each shape, since host time is judged by device time too."""
    history = stored_history(Workspace(Path.cwd()).library(library))
    for step, rows in unconfirmed(library, file).items():
        if len(history.select(within := "..".join(step))) > 1:
            patterns = dict.fromkeys(_pattern(row, r"(?!track_first_call)\w+") for row in rows)
            kernreg("run", library, within, *patterns, "--no-publish")


def confirm(library, step, rows, file):
    patterns = (_pattern(row, row["benchmark"].rpartition(".")[2]) for row in rows)
    stored, today = {place_of(row): row["ratio"] for row in rows}, str(datetime.now(UTC).date())
    outcomes = {place_of(each): each for each in read_outcomes(file)}
    for row in report("compare", library, *step, "--measure", "--rounds=2", *patterns):
        kept = {name: row[name] for name in (*_KEY, "machine", "verdict", "ratio", "interval")}
        outcomes[place_of(row)] = {**kept, "stored": stored.get(place_of(row)), "date": today}
        print(*step, row["benchmark"], *row["params"].values(), row["verdict"], row["ratio"])
    lines = ",\n".join(json.dumps(outcomes[key]) for key in sorted(outcomes))
    write_text(file, f'{{"format": {FORMAT}, "cases": [\n{lines}\n]}}\n')


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("libraries", nargs="+")
    parser.add_argument("--narrow", action="store_true")
    args = parser.parse_args()
    for library in args.libraries:
        if args.narrow:
            narrow(library, OUTCOMES)
        for step, rows in unconfirmed(library, OUTCOMES).items():
            confirm(library, step, rows, OUTCOMES)


if __name__ == "__main__":
    main()
