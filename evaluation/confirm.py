"""Measures each open regression of the stored history again, with both releases side by side.

python -m evaluation.confirm LIBRARY... [--narrow | --tally]

Outcomes go to confirmed.json, and a case that is settled there is left out. With --narrow, the
releases within a step are run first, which takes the machine that the history is of. --tally
measures nothing, and only prints the count of cases that every run ends with.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter, defaultdict
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from kernreg.config.workspace import Workspace
from kernreg.results.branch import stored_history
from kernreg.system.files import write_text

FORMAT = 1
OUTCOMES = Path(__file__).with_name("confirmed.json")
SMALLEST = 1.03
_KEY = ("library", "before", "after", "benchmark", "params")


class Standing(StrEnum):
    REPEATED = "repeated"
    REPEATED_WITHIN = "repeated between closer releases"
    REFUTED = "refuted"
    UNDECIDED = "undecided"
    NOT_MEASURED = "not measured again"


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


def standing(row, outcomes, places):
    """Of an open step. Another GPU can repeat it, but not refute it: its limits may differ."""
    first, last = places[row["before"]], places[row["after"]]
    inner = [
        each
        for each in outcomes
        if all(each[name] == row[name] for name in ("library", "benchmark", "params"))
        and first <= places[each["before"]] < places[each["after"]] <= last
    ]
    own = [each for each in inner if key_of(each) == key_of(row)]
    for found, measured in ((Standing.REPEATED, own), (Standing.REPEATED_WITHIN, inner)):
        if any(each["verdict"] == "worse" for each in measured):
            return found
    if any(each["machine"] == row["machine"] and _rules_out(each, row) for each in own):
        return Standing.REFUTED
    return Standing.UNDECIDED if inner else Standing.NOT_MEASURED


def _rules_out(outcome, row):
    """`same` alone does not, for the margin of a host time is wider than many a step."""
    return bool(outcome["interval"]) and outcome["interval"][1] < row["ratio"]


def history_of(library):
    return stored_history(Workspace(Path.cwd()).library(library))


def standings(library, file):
    outcomes = read_outcomes(file)
    places = {revision.name: at for at, revision in enumerate(history_of(library).revisions)}
    for row in report("regressions", library):
        is_open = row["verdict"] == "worse" and not (row["fixed_in"] or row["retired"])
        if is_open and row["ratio"] >= SMALLEST:
            yield row, standing(row, outcomes, places)


def unconfirmed(library, file):
    """The cases of each step that no second measurement has settled."""
    steps = defaultdict(list)
    for row, found in standings(library, file):
        if found in (Standing.UNDECIDED, Standing.NOT_MEASURED):
            steps[row["before"], row["after"]].append(row)
    return steps


def tally(libraries, file):
    yield f"| library | {' | '.join(Standing)} |"
    yield "|---" * (len(Standing) + 1) + "|"
    for library in libraries:
        counts = Counter(found for _, found in standings(library, file))
        yield f"| {library} | {' | '.join(str(counts[each]) for each in Standing)} |"


def _pattern(row, metric):
    workload, shape = row["benchmark"].rpartition(".")[0], ", ".join(row["params"].values())
    return f"--bench=^{re.escape(workload)}\\.{metric}{re.escape(f'({shape})' if shape else '')}$"


def narrow(library, file):
    """With every metric of each shape, since host time is judged by device time too."""
    history = history_of(library)
    for step, rows in unconfirmed(library, file).items():
        if len(history.select(within := "..".join(step))) > 1:
            patterns = dict.fromkeys(_pattern(row, r"(?!track_first_call)\w+") for row in rows)
            kernreg("run", library, within, *patterns, "--no-publish")


def confirm(library, step, rows, file):
    patterns = (_pattern(row, row["benchmark"].rpartition(".")[2]) for row in rows)
    stored, today = {place_of(row): row["ratio"] for row in rows}, str(datetime.now(UTC).date())
    outcomes = {place_of(each): each for each in read_outcomes(file)}
    for row in report("compare", library, *step, "--measure", *patterns):
        kept = {name: row[name] for name in (*_KEY, "machine", "verdict", "ratio", "interval")}
        outcomes[place_of(row)] = {**kept, "stored": stored.get(place_of(row)), "date": today}
        print(*step, row["benchmark"], *row["params"].values(), row["verdict"], row["ratio"])
    lines = ",\n".join(json.dumps(outcomes[key]) for key in sorted(outcomes))
    write_text(file, f'{{"format": {FORMAT}, "cases": [\n{lines}\n]}}\n')


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("libraries", nargs="+")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--narrow", action="store_true")
    mode.add_argument("--tally", action="store_true")
    args = parser.parse_args()
    for library in () if args.tally else args.libraries:
        if args.narrow:
            narrow(library, OUTCOMES)
        for step, rows in unconfirmed(library, OUTCOMES).items():
            confirm(library, step, rows, OUTCOMES)
    print(*tally(args.libraries, OUTCOMES), sep="\n")


if __name__ == "__main__":
    main()
