"""`kernreg compare --measure`: real workers of two releases, taking turns."""

import itertools

import pytest
from conftest import ops

from support import make_wheel

SPY = """
import os
quiet = double
def double(x):
    with open(os.environ["CALLS"], "a") as calls:
        calls.write(f"{version} {os.getpid()}\\n")
    return quiet(x)
"""


@pytest.mark.real
@pytest.mark.slow
def test_the_releases_take_turns_in_one_stored_run(toy):
    toy.declare("processes = 1")
    for version, seconds in (("1.0", 0.002), ("1.3", 0.02)):
        files = ops(seconds=seconds)
        files["toy/__init__.py"] = f"from . import ops\nexec({SPY!r}, vars(ops))\n"
        files["toy/__init__.py"] += f"ops.version = {version!r}\n"
        make_wheel(toy.root / "wheels", "toy", version, files)
    calls = toy.root / "calls"
    command = ("kernreg", "compare", "toy", "v1.0", "HEAD", "--measure", "--format", "json")
    rows = toy.json(*command, "-b", r"\(8\)", "--rounds", "1", status=1, CALLS=str(calls))

    verdicts = {row["benchmark"].rpartition(".")[2]: row for row in rows}
    assert verdicts.keys() == {"time_call", "track_error", "track_first_call"}
    assert verdicts["track_error"]["verdict"] == "same"
    slower = verdicts["time_call"]
    assert (slower["verdict"], slower["before"], slower["after"]) == ("worse", "1.0", "1.3")
    assert 1 < slower["interval"][0] < slower["ratio"] < slower["interval"][1]

    turns = [line.split() for line, _ in itertools.groupby(calls.read_text().splitlines())]
    assert len({pid for _, pid in turns}) == 8
    assert [version for version, _ in turns] == [f"1.{minor}" for minor in "033003" + "03"]
    results = (result for record in toy.records().values() for _, result in record.results)
    (run,) = {result.conditions.run for result in results}
    assert (run.purpose, run.versions) == ("comparison", ("1.0", "1.3"))


def test_a_wrong_head_is_a_verdict_and_one_that_does_not_install_is_an_error(measured_toy):
    measured_toy.declare("processes = 1")
    command = ("kernreg", "compare", "toy", "--measure", "-b", r"time_call\(8\)")
    said = measured_toy(*command, "1.0", "1.2", status=1)
    assert "wrong  ops.Double(8): gives wrong output (1.0 → 1.2" in said
    assert "toy 1.1" in measured_toy(*command, "1.0", "1.1", status=2).splitlines()[-1]
