"""A user's own program between two environments or commits, through the real commands."""

import signal
import sys
from pathlib import Path

import pytest
from sides import make_side

from repos import Repo
from support import Bench, contents_of, make_wheel, wait_until

pytestmark = pytest.mark.real

FAST, SLOW = "def work(): pass", "import time\ndef work(): time.sleep(0.4)"
PROGRAM = ("--", "python", "-c", "import side; side.work()")


@pytest.fixture
def home(tmp_path):
    """Return a folder that is not a workspace, and has its own package index."""
    (root := tmp_path / "my work").mkdir()
    index = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": (root / "wheels").as_uri()}
    return Bench(root, {**index, "CUDA_VISIBLE_DEVICES": "", "XDG_CACHE_HOME": ""})


def with_sides(bench, old, new):
    return make_side(bench.root / "old", old), make_side(bench.root / "new", new, "2")


def test_two_virtual_environments_are_compared_and_left_as_they_were(home):
    counting = "\nopen('runs', 'a').write('{}')"
    sides = with_sides(home, FAST + counting.format("A"), SLOW + counting.format("B"))
    before = list(map(contents_of, sides))
    said = home("kernreg", "upgrade", "old", "new", *PROGRAM, status=1)
    assert "The program is worse in new than in old: wall time +" in said
    assert "Packages that differ: side 1 → 2." in said
    assert "on wall time alone" in said
    assert "output is unchecked" in said
    assert (home.root / "runs").read_text().startswith("AB" + "ABBAABBAAB")
    assert list(map(contents_of, sides)) == before

    command = ("kernreg", "upgrade", "new", "old", "--format")
    (row,) = home.json(*command, "json", *PROGRAM)
    assert (row["verdict"], row["checked"]) == ("better", "no")
    assert row["interval"][0] < row["ratio"] < row["interval"][1] < 1
    assert row["program"]["packages"] == {"side": ["2", "1"]}
    assert row["reproduce"] == "kernreg upgrade new old -- python -c 'import side; side.work()'"
    assert "- better  wall time" in home(*command, "markdown", *PROGRAM)
    assert "Freed" in home("kernreg", "clean")
    assert not list(home.root.glob("home/.cache/kernreg/*/bytecode/*"))


@pytest.mark.parametrize(("sides", "status"), [(("old", "new"), 1), (("new", "old"), 2)])
def test_a_program_that_fails_on_one_side_is_failed_with_its_output(home, sides, status):
    with_sides(home, FAST, "def work(): print('\\x1b[2Jloading'); raise SystemExit('No luck')")
    said = home("kernreg", "upgrade", *sides, *PROGRAM, status=status)
    assert "failed in new: No luck (the program exited with status 1)" in said
    assert "loading" in said
    assert "\x1b" not in said
    (row,) = home.json("kernreg", "upgrade", *sides, "--format", "json", *PROGRAM, status=status)
    assert row["verdict"] == "failed"
    assert "loading" in row["program"]["output"][sides.index("new")]


DAEMON = """
    import os, signal, subprocess, sys, time
    def note(number, _):
        open("signal", "w").write(str(number)), sys.exit(1)
    def work():
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, note)
        daemon = subprocess.Popen(["/bin/sleep", "600"], start_new_session=True, env={})
        open("pids", "a").write(f"{os.getpid()} {daemon.pid} ")
        time.sleep(float(os.environ["SECONDS_TO_RUN"]))
"""


def started(bench):
    pids = bench.root / "pids"
    return [Path("/proc", pid) for pid in pids.read_text().split()] if pids.exists() else []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_program_gets_the_signal_and_leaves_no_process(home, number):
    with_sides(home, DAEMON, DAEMON)
    process = home.start("kernreg", "upgrade", "old", "new", *PROGRAM, SECONDS_TO_RUN="600")
    wait_until(lambda: started(home))
    process.send_signal(number)
    assert process.wait() == (130 if number == signal.SIGINT else -number)
    wait_until(lambda: not any(map(Path.exists, started(home))))
    if number != signal.SIGKILL:
        assert (home.root / "signal").read_text() == str(number.value)


def test_a_program_has_a_time_limit_and_its_daemons_end_with_each_run(home):
    with_sides(home, DAEMON.replace("time.sleep", "float"), DAEMON)
    command = ("kernreg", "upgrade", "old", "new", "--timeout", "2", *PROGRAM)
    assert "failed in new: timed out after 2 s" in home(*command, status=1, SECONDS_TO_RUN="600")
    assert len(started(home)) == 6
    assert not any(map(Path.exists, started(home)))


def test_blame_names_the_package_among_those_that_kernreg_installed(home):
    entry = "[console_scripts]\nwork = side:work\n"
    for version, source in (("1", FAST), ("2", SLOW)):
        files = {"side.py": source, f"side-{version}.dist-info/entry_points.txt": entry}
        make_wheel(home.root / "wheels", "side", version, files, ["idle"])
        make_wheel(home.root / "wheels", "idle", version, {"idle.py": ""})
        (home.root / f"{version}.txt").write_text(f"side=={version}\n-c c{version}.txt\n")
        (home.root / f"c{version}.txt").write_text(f"idle=={version}\n")
    said = home("kernreg", "upgrade", "1.txt", "2.txt", "--", "work", status=1)
    assert "Packages that differ: idle 1 → 2, side 1 → 2." in said
    assert "Blame: side." in said

    # A pin lies over the host's packages, and outranks a checkout in the working folder.
    (home.root / "side.py").write_text(FAST)
    program = ("--", "python", "-c", "import packaging, side; side.work()")
    said = home("kernreg", "upgrade", "side==1", "side==2", *program, status=1)
    assert "Blame: side." in said


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["old", "new", "--", "absent"], "old has no command absent"),
        (["old", "new", "--", sys.executable, "-V"], "does not have the packages of old"),
        (["old", "new", "--", "timeout", "9", "old/bin/python"], "not have the packages of new"),
        (["old", "new", "--", "python", "copy/run.py"], "Both sides would import side from"),
        (["old", "new", "--", "pytest"], "does not have the packages of old"),
        (["old", "new", "--"], "name a program after --"),
        (["old", "home", "--", "true"], "home is not a virtual environment"),
        (["old", "fork.txt", "--", "true"], "comes from an address"),
        (["old", "side==9", "--", "true"], "Cannot install side==9"),
        (["old", "new", "--model", "x", "--", "true"], "--model does not go with a program"),
        (["old", "new", "--runs", "3"], "--runs goes only with a program"),
        (["old", "new", "--runs", "1", "--", "true"], "Give --runs 2 or more"),
        (["old", "new", "--timeout", "0", "--", "true"], "is not a number of seconds"),
    ],
)
def test_a_mistake_in_the_command_is_named(home, words, error):
    Bench.real = False
    with_sides(home, FAST, FAST)
    Repo(home.root).write({"copy/side.py": FAST})
    (home.root / "fork.txt").write_text("side @ https://example.invalid/side.zip")
    assert error in home("kernreg", "upgrade", *words, status=2)


def test_compare_and_bisect_run_the_program_on_each_commit_and_not_on_the_checkout(tmp_path):
    repo = Repo.create(tmp_path / "mine")
    project = '[project]\nname = "side"\nversion = "1"\n'
    for at in range(6):
        source = f"{SLOW if at >= 4 else FAST}\n# {at}"
        repo.commit(f"Commit {at}", {"side/__init__.py": source, "pyproject.toml": project})
    bench = Bench(repo.root, {"CUDA_VISIBLE_DEVICES": "", "PIP_NO_INDEX": "1"})
    bench("kernreg", "init")
    command = ("kernreg", "compare", "side", "HEAD~2", "HEAD", "--measure", *PROGRAM)
    assert f"The program is worse in {repo.hashes[5][:8]}" in bench(*command, status=1)
    said = bench("kernreg", "bisect", "side", "HEAD~5", "HEAD", *PROGRAM, status=1)
    assert f"First bad commit: {repo.hashes[4]} Commit 4" in said
    assert not list(repo.root.glob("results/*/*/*.json"))
