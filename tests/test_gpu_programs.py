"""Programs that are traced from outside, on a real GPU."""

import os
import sys
import textwrap
from pathlib import Path

import pytest
from sides import make_side

from kernreg.environment.host import find_host
from kernreg.environment.installation import Installation
from kernreg.measure.guard import Guard
from kernreg.measure.programs import ProgramRun, Runner
from kernreg.model.kernels import short_name
from kernreg.model.programs import Counted, Program
from kernreg.tracing.injection import build_tracer
from repos import Repo
from support import Bench

pytestmark = pytest.mark.gpu

START = """
import os, time, torch
def loop(count=50, size=1 << 24):
    x = torch.ones(size, device="cuda")
    for _ in range(count):
        x.sin_(), x.cos_(), x.cos_()
    torch.cuda.synchronize()
"""


def traced(folder, source):
    """Return the summary of one run, and the launches of each operation in it."""
    (folder / "program.py").write_text(START + textwrap.dedent(source))
    program = Program((sys.executable, "program.py"), timeout=200)
    installation = Installation(Path(sys.executable), host=find_host())
    run = Runner(program, installation, os.environ, Guard(None), build_tracer(folder), folder).run()
    assert isinstance(run, ProgramRun), run.output
    assert not run.untraced
    kernels = run.summary.kernels
    return run.summary, {short_name(k.name).split("[")[-1][:3]: k.launches for k in kernels}


def test_a_graph_in_a_child_process_that_is_killed_is_traced_with_its_code(tmp_path):
    source = """
        def serve(done):
            x, graph = torch.randn(1 << 24, device="cuda"), torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                x.sin_(), x.cos_(), x.cos_()
            for _ in range(100):
                graph.replay()
            torch.cuda.synchronize(), time.sleep(0.5), done.set(), time.sleep(100)

        if __name__ == "__main__":
            context = torch.multiprocessing.get_context("spawn")
            (child := context.Process(target=serve, args=[done := context.Event()])).start()
            done.wait(), child.kill()
    """
    summary, launches = traced(tmp_path, source)
    assert launches == {"sin": 1, "cos": 2}
    assert summary.facts.iterations == 98
    assert all(kernel.config.code and kernel.config.instructions for kernel in summary.kernels)


def test_a_forked_child_that_runs_no_exit_handler_loses_no_launch(tmp_path):
    summary, _ = traced(tmp_path, "os.wait() if os.fork() else (loop(), os._exit(0))")
    assert summary.facts.iterations == 48


def test_only_what_is_launched_within_the_profilers_ranges_counts(tmp_path):
    source = """
        x = torch.ones(1 << 26, device="cuda")
        for _ in range(2):
            for _ in range(20): x.sin_()
            torch.cuda.profiler.start()
            for _ in range(3): x.cos_()
            torch.cuda.profiler.stop()
        torch.cuda.synchronize()
    """
    summary, launches = traced(tmp_path, source)
    assert (summary.facts.counted, launches) == (Counted.RANGES, {"cos": 6})


PROFILED = """
def profiled():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        loop()
    (event,) = (event for event in profile.key_averages() if "sin_kernel" in event.key)
    assert event.count == 50
    return event.device_time / 1e6
"""


@pytest.mark.alone
@pytest.mark.parametrize("before", ["", "loop()"])
def test_the_programs_own_profiler_and_the_tracer_see_the_same_times(tmp_path, before):
    source = f"{PROFILED}\n{before}\nprofiled(); print(profiled(), file=open('seen', 'w')); loop()"
    summary, launches = traced(tmp_path, source)
    assert summary.facts.iterations == (198 if before else 148)
    (sin,) = (kernel for kernel in summary.kernels if "sin_kernel" in kernel.name)
    assert sin.seconds == pytest.approx(float((tmp_path / "seen").read_text()), rel=0.05)
    assert launches["cos"] == 2


TUNED_AND_TIMED = """
    import time, side, torch, triton, triton.language as tl

    @triton.autotune([triton.Config({"BLOCK": 1 << n}) for n in (5, 10, 6)], key=[])
    @triton.jit
    def smooth(x, STEPS: tl.constexpr, BLOCK: tl.constexpr):
        at = x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        value = tl.load(at)
        for _ in range(STEPS):
            value = tl.sin(value)
        tl.store(at, value)

    x, end = torch.ones(1 << 24, device="cuda"), None
    while not end or time.time() < end:
        smooth[lambda meta: (len(x) // meta["BLOCK"],)](x, side.STEPS), x.cos_()
        torch.cuda.synchronize()
        end = end or time.time() + 0.1
"""


@pytest.mark.alone
def test_a_tuned_loop_that_runs_for_a_fixed_time_is_worse_by_its_kernel(tmp_path):
    for name, steps in (("old", 20), ("new", 30)):
        make_side(tmp_path / name, f"STEPS = {steps}", with_torch=True)
    (tmp_path / "program.py").write_text(textwrap.dedent(TUNED_AND_TIMED))
    command = (
        "upgrade",
        "old",
        "new",
        "--runs",
        "2",
        "--rounds",
        "1",
        "--",
        "python",
        "program.py",
    )
    print(said := Bench(tmp_path)("kernreg", *command, status=1))
    assert "worse  device time" in said
    assert "worse  smooth" in said
    assert "different amounts of work" in said
    assert "Machine code: it has changed in 1 of 2 kernels." in said


def test_scripts_that_time_by_events_or_by_the_profiler_have_a_history(tmp_path):
    scripts = {
        "whole.py": f"{START}{PROFILED}\nprofiled()",
        "both.py": f"{START}{PROFILED}\nprofiled()\nimport triton\ntriton.testing.do_bench(loop)",
    }
    tables = "".join(f'[[script]]\npath = "{name}"\nprocesses = 1\n' for name in scripts)
    bench = Bench.with_toy(tmp_path, "", {"1.0": {"toy/__init__.py": ""}}, tables).assume_peaks()
    Repo(tmp_path / "benchmarks/toy").write(scripts)
    bench("kernreg", "run", "toy", "1.0", "--no-publish", "--no-confirm")
    results = {str(case): own for case, own in bench.records()["1.0"].measurements.items()}
    assert {name: own.reason for name, own in results.items() if not own.samples} == {}
    kernels = results["whole.track_gpu_time(the whole script)"].kernels
    assert sorted(kernel.launches for kernel in kernels) == [1, 2]
