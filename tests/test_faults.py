"""Faults, each injected for real: in a kernel, a signal, a disk and a second run."""

import itertools
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from evaluation import kills
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.pool import Pool, Slot
from kernreg.model.measurement import Outcome
from kernreg.system.files import write_text
from support import Bench, measured, wait_until

pytestmark = pytest.mark.real

FAULTS = """
    import os, signal, subprocess, time
    from pathlib import Path

    import torch
    from torch.utils.file_baton import FileBaton
    from kernreg import Workload

    class Faulty(Workload):
        params = ["crash", "hang", "raise", "shm", "killed", "memory", "unfit", "fine"]
        param_names = ["fault"]
        device = "cpu"
        processes = 2
        timeout = int(os.environ.get("PATIENCE", 3))

        def setup(self, fault):
            print("chatter on stdout does not disturb the worker")
            lock = Path(os.environ["TORCH_EXTENSIONS_DIR"], "extension", "lock")
            lock.parent.mkdir(parents=True, exist_ok=True)
            self.baton = FileBaton(lock)
            self.baton.wait()
            if fault == "unfit":
                raise NotImplementedError("not for this release")

        def time_call(self, fault):
            if fault == "crash":
                os.kill(os.getpid(), signal.SIGSEGV)
            assert not hasattr(torch, "hoard")
            if fault == "memory":
                torch.hoard = torch.empty(1 << 20)
                torch.empty(1 << 60, dtype=torch.uint8)
            if fault == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            if fault == "shm":
                Path("/dev/full").write_text("a disk that kernreg does not use")
            if fault == "hang":
                self.baton.try_acquire()
                compiler = subprocess.Popen(["sleep", "1000"], process_group=0)
                Path(os.environ["HOME"], "pids").write_text(f"{os.getpid()} {compiler.pid}")
                time.sleep(1000)
            if fault == "raise":
                raise ValueError("<script>[bold]x[/bold]\\x1b[0m in /home/someone/lib/a.py")
            return torch.ones(2)

        def reference(self, fault):
            return torch.ones(2)

        def track_pid(self, fault):
            return os.getpid()

        def track_typo(self, fault):
            return {}["typo"]
"""


def test_a_fault_costs_one_case_and_samples_come_from_different_processes(tmp_path):
    bench = Bench.with_toy(tmp_path, FAULTS, {"1": {"toy.py": ""}})
    output = bench("kernreg", "run", "-b", "time_call|pid|typo", status=2)
    record = bench.records()["1"]
    crash, hang, error, unfit = (
        measured(record, "Faulty.time_call", fault) for fault in ("crash", "hang", "raise", "unfit")
    )
    assert {crash.outcome, hang.outcome, error.outcome} == {Outcome.FAILED}
    assert crash.reason.startswith("the worker died (Segmentation fault)")
    assert "in time_call (ops.py, line" in crash.reason
    assert "workloads/ops.py" in [frame.file for frame in crash.traceback]
    assert hang.reason.startswith("timed out after 3 s, in time_call (ops.py, line")
    assert error.reason.startswith("ValueError: <script>[bold]x[/bold] [0m in a.py, in time_call")
    assert {crash.fault, hang.fault, error.fault} == {"library"}
    assert "can't allocate memory" in measured(record, "Faulty.time_call", "memory").reason
    killed = measured(record, "Faulty.time_call", "killed")
    assert "out of memory" in killed.reason
    assert (killed.provisional, killed.fault) == (True, "machine")
    assert measured(record, "Faulty.time_call", "shm").provisional
    assert (unfit.outcome, unfit.reason) == (Outcome.SKIPPED, "not for this release")
    assert len(set(measured(record, "Faulty.track_pid", "fine").samples)) == 2
    typo = measured(record, "Faulty.track_typo", "fine").reason
    assert typo == "the workload's mistake in track_typo (ops.py, line 52): KeyError: 'typo'"
    assert error.reason in output
    assert "Cause: the worker died" in (bench.root / "html/kernreg/toy/index.html").read_text()


def test_a_lock_that_a_killed_run_left_is_removed_and_one_in_use_is_not(tmp_path):
    stale, held = (tmp_path / name / "lock" for name in "ab")
    for path in (stale, held):
        write_text(path, "")
    env = {"TORCH_EXTENSIONS_DIR": str(tmp_path)}
    Pool([Slot(InstalledSuite(None, None, tmp_path / "elsewhere", env), [])], room=1)
    assert stale.exists()  # The folder is not kernreg's.
    with held.open():
        Pool([Slot(InstalledSuite(None, None, tmp_path, env), [])], room=1)
    assert (stale.exists(), held.exists()) == (False, True)


def are_gone(pids):
    lines = [Path("/proc", pid, "cmdline") for pid in pids]
    return not any(line.exists() and line.read_text() for line in lines)


@pytest.mark.parametrize(("program", "how"), [("kernreg", signal.SIGINT), ("asv", signal.SIGKILL)])
@pytest.mark.slow
def test_a_killed_run_keeps_its_cases_and_leaves_nothing_behind(tmp_path, program, how):
    workloads = FAULTS.replace('"crash", "hang"', '"first", "hang"').replace("es = 2", "es = 1")
    bench = Bench.with_toy(tmp_path, workloads, {"1": {"toy.py": ""}})
    (tmp_path / "tmp").mkdir()
    env = {"PATIENCE": "100", "TMPDIR": str(tmp_path / "tmp")}
    run = bench.start(program, "run", "-b", "time_call.*(first|hang)", **env)
    note = bench.root / "home/pids"
    wait_until(lambda: note.exists() and note.read_text())
    run.send_signal(how)
    assert "Traceback" not in run.communicate()[0]
    wait_until(lambda: are_gone(note.read_text().split()) and not any(tmp_path.glob("tmp/*")))
    assert [case.params for case in bench.records()["1"].measurements] == [("'first'",)]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_builds_end_with_their_run(planted, how):
    bench, repo = planted
    script = "import os, time\nopen(os.environ['HOME'] + f'/{os.getpid()}', 'w')\ntime.sleep(1000)"
    (bench.root / "benchmarks/toy/build.py").write_text(script)
    run = bench.start("kernreg", "run", "toy", "HEAD~2..HEAD", "--repo", repo.root)
    wait_until(lambda: len(list(bench.root.glob("home/[0-9]*"))) == 2)
    run.send_signal(how)
    run.communicate(timeout=20)
    wait_until(lambda: are_gone(path.name for path in bench.root.glob("home/[0-9]*")))
    assert not bench.records("toy-commits")


@pytest.mark.slow
def test_seeded_kills_lose_only_the_case_in_flight(tmp_path):
    by_way, faults = kills.evaluate(tmp_path, points=3, seed=1, commits=1)
    assert list(by_way.values()) == [1, 1, 1]
    assert not faults


SPY = """
    import os, time
    from pathlib import Path

    import torch
    from kernreg import Workload

    class Spy(Workload):
        params, param_names = [1, 2, 3], ["n"]
        device = os.environ.get("DEVICE", "cpu")
        processes, first_calls = 1, 0

        def setup(self, n):
            self.began = time.time()
            if n == 2 and (place := os.environ.get("FILL")):
                try:
                    Path(place, "filler").write_bytes(bytes(1 << 20))
                except OSError:
                    if "jit" in place:
                        raise

        def time_call(self, n):
            return torch.ones(2, device=self.device)

        def reference(self, n):
            return torch.ones(2, device=self.device)

        def track_visit(self, n):
            time.sleep(0.2)
            with open(os.environ["VISITS"], "a") as log:
                print(self.began, time.time(), os.getppid(), n, file=log)
            return 1
"""
RUN = "kernreg run -b visit"


def visits(path):
    return sorted(tuple(map(float, line.split())) for line in path.read_text().splitlines())


def can_mount():
    command = ["unshare", "--map-root-user", "--mount", "mount", "-t", "tmpfs", "small", "/mnt"]
    return shutil.which("unshare") and not subprocess.run(command, capture_output=True).returncode


@pytest.mark.skipif(not can_mount(), reason="needs the right to mount a small disk")
@pytest.mark.parametrize("folder", ["results", ".kernreg/made-by-kernreg/jit"])
@pytest.mark.slow
def test_a_full_disk_blames_no_kernel_and_tears_no_file(tmp_path, folder):
    bench = Bench.with_toy(tmp_path, SPY, {"1": {"toy.py": ""}})
    script = f"""
        mkdir -p {folder} && mount -t tmpfs -o size=64k small {folder}
        FILL=$PWD/{folder} {RUN}; echo "status $?"
        rm {folder}/filler && {RUN} && cp -r results kept
    """
    command = ("unshare", "--map-root-user", "--mount", "sh", "-c", script)
    output = bench(*command, VISITS=str(tmp_path / "visits"))
    assert "run the command again. The stored results are intact.\nstatus 2" in output
    assert [n for *_, n in visits(tmp_path / "visits")].count(1) == 1
    shutil.copytree(tmp_path / "kept", tmp_path / "results", dirs_exist_ok=True)
    assert [each.outcome for each in bench.records()["1"].measurements.values()] == ["ok"] * 3


def assert_turns(path, count):
    seen = visits(path)
    assert (len(seen), len({run for _, _, run, _ in seen})) == (count, 2)
    assert all(one[1] <= other[0] for one, other in itertools.pairwise(seen))


def test_two_runs_take_turns_and_measure_nothing_twice(tmp_path):
    bench = Bench.with_toy(tmp_path, SPY, {"1": {"toy.py": ""}})
    commands = (("kernreg", "run", "-b", rf"visit\([{shapes}]") for shapes in ("12", "23"))
    runs = [bench.start(*command, VISITS=str(tmp_path / "visits")) for command in commands]
    output = "".join(run.communicate()[0] for run in runs)
    assert [run.returncode for run in runs] == [0, 0], output
    assert_turns(tmp_path / "visits", 3)
    assert len(bench.records()["1"].measurements) == 3
    assert (tmp_path / "html/toy/index.json").exists()


@pytest.mark.gpu
@pytest.mark.alone
def test_two_workspaces_never_time_on_one_gpu_at_once(tmp_path):
    benches = [Bench.with_toy(tmp_path / name, SPY, {"1": {"toy.py": ""}}) for name in "ab"]
    for bench in benches:
        bench.assume_peaks()
    env = {"VISITS": str(tmp_path / "visits"), "DEVICE": "cuda"}
    runs = [
        bench.start(program, "run", "-b", "visit|gpu_time", **env)
        for bench, program in zip(benches, ("kernreg", "asv"), strict=True)
    ]
    assert "aiting for another run" in "".join(run.communicate()[0] for run in runs)
    assert_turns(tmp_path / "visits", 6)
    for bench in benches:
        assert not any(each.disturbances for each in bench.records()["1"].measurements.values())
