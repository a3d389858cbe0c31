"""How truly a whole program is compared, and what tracing costs.

python -m evaluation.programs planted 20   makes one of twenty kernels 5% slower, each in turn
python -m evaluation.programs itself 20    compares that program with itself
python -m evaluation.programs overhead 2   runs `vllm bench latency` with and without the tracer
python -m evaluation.programs memory       summarises a trace of ten million launches, on a CPU
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from dataclasses import replace
from pathlib import Path

from evaluation.engines import BENCH_ENV, MODEL, bench_latency, installed_release
from kernreg.config.workspace import Workspace
from kernreg.measure.guard import Guard
from kernreg.measure.programs import Runner
from kernreg.measure.surroundings import Surroundings
from kernreg.model.presets import preset
from kernreg.model.programs import Program
from kernreg.tracing.injection import build_tracer
from kernreg.tracing.records import RECORD
from kernreg.tracing.summary import summarise

KERNELS = 20


def comparisons(folder, planted_kernels):
    """Yield the verdicts on the two times, and each kernel that is called worse or better."""
    program, source = folder / "twenty", Path(__file__).with_name("twenty.cu")
    subprocess.run(["nvcc", "-O2", "-arch=native", "-o", program, source], check=True)
    for side in ("old", "new"):
        venv.create(folder / side)
    for kernel in planted_kernels:
        (folder / "new/planted").write_text(str(kernel))
        command = ["-m", "kernreg", "upgrade", "old", "new", "--format", "json", "--", program]
        done = subprocess.run([sys.executable, *command], cwd=folder, capture_output=True)
        assert done.stdout, done.stderr
        rows = json.loads(done.stdout)
        changed = {
            own["kernels"][0]["after"]["name"].split("(")[0]: (own["verdict"], own["ratio"])
            for row in rows
            for own in row["program"]["kernels"]
            if own["verdict"] in ("worse", "better")
        }
        times = [row["verdict"] for row in rows]
        print(f"Planted {kernel}: status {done.returncode}, {times}, {changed}", flush=True)
        yield times, {name: verdict for name, (verdict, _) in changed.items()}


def planted(count, folder):
    kernels = [number % KERNELS for number in range(count)]
    found = (changed for _, changed in comparisons(folder, kernels))
    named = sum(own == {f"void stage<{n}>": "worse"} for n, own in zip(kernels, found, strict=True))
    print(f"The planted kernel, and no other, was named in {named} of {count} comparisons.")


def itself(count, folder):
    results = list(comparisons(folder, [-1] * count))
    false = sum(bool(changed or {*times} & {"worse", "better"}) for times, changed in results)
    same = sum({*times} == {"same"} for times, _ in results)
    print(f"{false} of {count} comparisons had a false verdict, and {same} were `same`.")


def overhead(count, folder):
    """With 128 tokens after a prompt of 32, nearly all of the latency is that of decode steps."""
    surroundings = Surroundings.of(installed_release(Workspace.find(Path()).library("vllm")))
    (folder / "config.json").write_text(preset(MODEL).config)
    env = surroundings.variables(Path(tempfile.mkdtemp(dir=folder))) | BENCH_ENV
    program = Program(("vllm", *bench_latency(32, 128)))
    plain = Runner(program, surroundings.installation, env, Guard(None), None, folder)
    runners, seconds = (plain, replace(plain, tracer=build_tracer(folder))), ([], [])
    for turn in range(count):
        for at in (0, 1)[:: -1 if turn % 2 else 1]:
            run = runners[at].run()
            assert hasattr(run, "summary"), run
            seconds[at].extend(json.loads((folder / "out.json").read_text())["latencies"])
    without, traced = map(statistics.median, seconds)
    print(f"A generation takes {without:.4f} s, and {traced:.4f} s when it is traced.")
    print(f"Tracing adds {traced / without - 1:+.1%}.")


def memory(_, folder):
    (process := folder / "process").mkdir()
    notes = (f"kernel 0 32 0 1 1 1 32 1 1 stage{number}\n" for number in range(KERNELS))
    (process / "notes").write_text("".join(notes))
    with (process / "launches").open("wb") as file:
        for at in range(10_000_000):
            file.write(RECORD.pack(5000 * at + 1, 5000 * at + 4001, at % KERNELS, at))
    began = time.perf_counter()
    iterations = summarise(folder, 50).facts.iterations
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{iterations:,} iterations took {time.perf_counter() - began:.0f} s and {peak:.0f} MiB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["planted", "itself", "overhead", "memory"])
    parser.add_argument("count", type=int, nargs="?", default=KERNELS)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        globals()[args.part](args.count, Path(scratch))
