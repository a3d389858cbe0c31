"""What it costs to compare two engines, and whether their steps are timed truly. It needs a GPU.

python -m evaluation.engines upgrade     times `upgrade --measure` between two releases of vllm
python -m evaluation.engines latency     holds a decode step against vllm's own `bench latency`
python -m evaluation.engines itself 10   compares a release with itself ten times

Run `kernreg run vllm 0.23.0,0.24.0 --model llama-3.1-8b -b engine` first, to install and compile.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from kernreg.config.workspace import Workspace
from kernreg.environment.machine import Machine
from kernreg.history.ranges import History
from kernreg.measure.conditions import worker_env
from kernreg.measure.session import Session
from kernreg.model.measurement import STEP_TIME, Case
from kernreg.model.presets import preset
from kernreg.results.store import Store

OLD, NEW, MODEL = "0.23.0", "0.24.0", "llama-3.1-8b"
STEP = Case(f"engine.Decode.{STEP_TIME}", (repr(MODEL), "32", "1024", "{}"))
# The steps between these two lengths of output have the context of the steps that kernreg times.
PROMPT, OUTPUTS = 976, (8, 136)
# vllm's benchmark would compile this sampler, and not use it.
BENCH_ENV = {"VLLM_USE_FLASHINFER_SAMPLER": "0"}


def kernreg(*words):
    command = [sys.executable, "-m", "kernreg", *words, "--measure", "--model", MODEL]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)


def upgrade(_):
    began = time.perf_counter()
    done = kernreg("upgrade", f"vllm=={OLD}", f"vllm=={NEW}")
    print(f"{done.stdout}\nStatus {done.returncode} after {time.perf_counter() - began:.0f} s.")


def bench_latency(prompt, output):
    """Return vllm's arguments for the config.json of the working folder, with dummy weights."""
    return (
        "bench latency --model . --load-format dummy --skip-tokenizer-init --disable-detokenize "
        f"--max-num-seqs 32 --batch-size 32 --input-len {prompt} --output-len {output} "
        "--max-model-len 8192 --num-iters-warmup 2 --num-iters 5 --output-json out.json "
        "--gpu-memory-utilization 0.25 --kv-cache-memory-bytes 8000000000"
    ).split()


def release_of(library):
    return History.read(library.release_list, library.name).resolve(NEW)


def installed_release(library):
    session = Session(library, Machine.detect(), lambda *_: None)
    return session.suites.installed(release_of(library), whole=True)


def latency(_):
    library, machine = Workspace.find(Path()).library("vllm"), Machine.detect()
    release, installed = release_of(library), installed_release(library)
    env = installed.installation.environ(worker_env(installed.env, installed.jit)) | BENCH_ENV
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(preset(MODEL).config)
        for output in OUTPUTS:
            vllm = [installed.installation.python, "-m", "vllm.entrypoints.cli.main"]
            command = [*vllm, *bench_latency(PROMPT, output)]
            subprocess.run(command, cwd=folder, env=env, stdout=sys.stderr, check=True)
            latencies = json.loads(Path(folder, "out.json").read_text())["latencies"]
            seconds.append(statistics.median(latencies))
    theirs = (seconds[1] - seconds[0]) / (OUTPUTS[1] - OUTPUTS[0])
    records = Store.of(library).all_of(release, machine.name)
    ours = next(r.measurements[STEP].value for r in records if r and STEP in r.measurements)
    print(f"bench latency: {theirs * 1e6:.0f} µs a step. kernreg: {ours * 1e6:.0f} µs.")
    print(f"They differ by {ours / theirs - 1:+.1%}.")


def itself(args):
    verdicts = Counter()
    for _ in range(args.count):
        done = kernreg("compare", "vllm", NEW, NEW, "-b", args.bench, "--all", "--format", "json")
        rows = json.loads(done.stdout)
        verdicts[" and ".join(sorted({row["verdict"] for row in rows}))] += 1
        print([(row["verdict"], row["ratio"]) for row in rows], dict(verdicts), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["upgrade", "latency", "itself"])
    parser.add_argument("count", type=int, nargs="?", default=10)
    parser.add_argument("-b", "--bench", default=r"^engine\.", help="the steps that `itself` takes")
    args = parser.parse_args()
    globals()[args.part](args)
