"""Holds `regressions`, `compare`, `upgrade`, `explain` and the site against each other.

    python -m evaluation.agreement

It takes every pair of neighbouring releases in the workspace's results, and needs no GPU.
"""

import contextlib
import io
import itertools
import json
import re
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from kernreg.cli import explain
from kernreg.cli.main import main as kernreg
from kernreg.config.workspace import Workspace
from kernreg.model.measurement import Case
from kernreg.results.store import Store

_CHANGED = ("worse", "better", "wrong", "failed", "lost")
# The site gives these groups of its own to cases with one of those verdicts.
_SITE_GROUPS = {"doubtful": "unsure", "unknown": "failed"}


def run(*words):
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()),
    ):
        return kernreg(words), out.getvalue()


def rows(*words):
    """Return the status, and the rows by their series and case."""
    status, printed = run(*words, "--format", "json")
    found = (row for row in json.loads(printed or "[]") if not row["doubt"])
    return status, [(_key(row), row) for row in found]


def _key(row):
    case = Case(row["benchmark"], tuple(row["params"].values()))
    return f"{row['machine']}.{row['environment']}", str(case)


def site_verdicts(html, library):
    """Return what the comparison page shows, by the pair, and then by the series and the case."""

    def load(path):
        return json.loads((html / path).read_text().partition(" = ")[2].rstrip(";\n"))

    page = (html / "kernreg" / library / "compare.html").read_text()
    shown = {}
    for series in json.loads(re.search(r'id="page"[^>]*>(.*?)</script>', page, re.S)[1])["series"]:
        versions = [version["key"] for version in load(series["versions"])]
        cases = [case["name"] for case in load(series["cases"])]
        for places, path in load(series["pairs"]).items():
            pair = tuple(versions[int(place)] for place in places.split("-"))
            for finding in load(path)["findings"]:
                verdict = _SITE_GROUPS.get(finding["group"], finding["group"])
                for number, *_ in finding["rows"]:
                    shown.setdefault(pair, {})[series["key"], cases[number]] = verdict
    return shown


def disagreements(root):
    """Return the number of cases that were compared, and a line on each disagreement."""
    workspace, compared, found = Workspace(root), 0, []
    with contextlib.chdir(root), tempfile.TemporaryDirectory() as scratch:
        run("publish")
        for name in workspace.library_names():
            if not (workspace.html / "kernreg" / name / "compare.html").exists():
                continue
            site = site_verdicts(workspace.html, name)
            history = rows("regressions", name)[1]
            for pair in _neighbours(workspace, name):
                count, lines = _of_pair(workspace.library(name), pair, history, site, Path(scratch))
                compared += count
                found += (f"{name} {' → '.join(pair)}: {line}" for line in lines)
    return compared, found


def _neighbours(workspace, name):
    pairs = {}
    records = Store.of(workspace.library(name)).records()
    for series in dict.fromkeys(record.series for record in records):
        names = (record.revision.name for record in records if record.series == series)
        pairs |= dict.fromkeys(itertools.pairwise(names))
    return pairs


def _of_pair(library, pair, history, site, scratch):
    status, listed = rows("compare", library.name, *pair)
    verdicts, lines = dict(listed), []

    def hold(source, key, verdict):
        if key in verdicts and verdicts[key]["verdict"] != verdict:
            lines.append(f"{key} is {verdicts[key]['verdict']}, but {verdict} in {source}")

    for machine in {row["machine"] for row in verdicts.values()}:
        for key, row in rows("compare", library.name, *pair, "--machine", machine)[1]:
            hold("compare --machine", key, row["verdict"])

    apart = _measured_between(library, pair)
    steps = {key: row for key, row in history if (row["before"], row["after"]) == pair}
    for key, row in steps.items():
        hold("regressions", key, row["verdict"])
    for key, row in verdicts.items():
        is_news = row["verdict"] in _CHANGED and not _is_standing(row)
        if is_news and key not in apart and not _is_in_history(key, row, history):
            lines.append(f"{key} is {row['verdict']}, which regressions does not show")
        if not row["retired"] and key[0] in {series for series, _ in site.get(pair, ())}:
            # The site lists a case that the machine lost among those that it could not measure.
            is_unmeasured = (row["verdict"], row["fault"]) == ("lost", "machine")
            shown = site[pair].get(key)
            hold("the site", key, "lost" if is_unmeasured and shown == "failed" else shown)

    for version in pair:
        distribution = min(library.distributions)
        (scratch / version).write_text(f"{distribution}=={version}")
    upgrade = "upgrade", *(str(scratch / version) for version in pair)
    upgraded = dict(rows(*upgrade)[1])
    if library.engine.kernels:  # An engine's upgrade judges kernel workloads only if -b asks.
        upgraded |= rows(*upgrade, "-b", r"^(?!engine\.)")[1]
    for key, row in verdicts.items():
        if not _is_standing(row) and (upgraded or row["verdict"] in _CHANGED):
            hold("upgrade", key, upgraded.get(key, {}).get("verdict"))

    # The source of a kernel has no part in the verdict, and would take a download.
    with patch.object(explain, "_source_diffs", return_value=[]):
        explained, said = run("explain", library.name, *pair, "-o", str(scratch / "explained"))
    news = [row for row in verdicts.values() if row["verdict"] in _CHANGED and row["before"]]
    news = [row for row in news if row["fault"] in (None, "library")]
    expected = any(not (_is_standing(row) or row["retired"]) for row in news)
    if (explained, said.startswith("# ")) != (status, expected):
        lines.append(f"compare ends with {status}, and explain with {explained}: {said[:80]}")
    return len(verdicts), lines


def _measured_between(library, pair):
    """Two neighbours of one history may have a release between them in another.

    `regressions` judges the steps of that history, and says nothing about the pair itself.
    """
    records = Store.of(library).records()
    order = list(dict.fromkeys(record.revision.name for record in records))
    between = order[order.index(pair[0]) + 1 : order.index(pair[1])]
    return {
        (f"{record.series.machine_name}.{record.series.env_name}", str(case))
        for record in records
        if record.revision.name in between
        for case, result in record.measurements.items()
        if result.samples
    }


def _is_standing(row):
    return any(line.startswith("It was so in") for line in row["why"])


def _is_in_history(key, row, history):
    """A history tells of a breakage once, and of its end as a fix."""
    own = [step for step_key, step in history if step_key == key]
    if row["ratio"] is not None:
        return any((s["before"], s["after"]) == (row["before"], row["after"]) for s in own)
    return row["verdict"] == "better" or any(step["verdict"] == row["verdict"] for step in own)


def main():
    compared, found = disagreements(Workspace.find(Path.cwd()).root)
    print(*found, f"{len(found)} disagreements on {compared:,} verdicts.", sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
