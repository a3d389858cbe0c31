"""docs/tutorial.md, run as it is written."""

import re

import pytest

from support import ROOT, Bench

GIT = {
    f"GIT_{who}_{what}": "t@example.org"
    for who in ("AUTHOR", "COMMITTER")
    for what in ("NAME", "EMAIL")
}


def without_figures(text):
    return re.sub(r"\b[0-9a-f]{8,}\b|[\d.]+×", "#", " ".join(text.split()))


@pytest.mark.real
@pytest.mark.slow
def test_the_tutorial_runs_and_fits_80_columns(tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text()
    blocks = re.findall(r"```(sh|text)\n(.*?)```", page, re.S)
    script = "".join(f"{body}echo ended $?\n" for kind, body in blocks if kind == "sh")
    said = Bench(tmp_path, GIT)("bash", "-c", script, COLUMNS="80")

    assert re.findall(r"ended (\d+)", said) == ["0", "0", "1", "1", "1", "0"], said
    for expected in (body for kind, body in blocks if kind == "text"):
        assert without_figures(expected) in without_figures(said)
    ours = said.partition("\n# ")[0] + said.rpartition("ended 1")[2]
    # Progress is not wrapped in a pipe, and this line of it grows with the name of the host's CPU.
    ours = re.sub(r" on \S+(?= .* to measure$)", " on NVIDIA-H200", ours, flags=re.M)
    long = [line for line in ours.splitlines() if line[80:] and " " in line.strip()]
    assert [line for line in long if not line.startswith("note: ")] == []  # a terminal wraps those
    assert (tmp_path / "mykernels/report/reproduce.py").exists()
    assert " and avoid " in (tmp_path / "mykernels/html/index.html").read_text()
