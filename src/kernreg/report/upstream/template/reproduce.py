"""Checks and times one call of a library. It needs only torch and that library.

python reproduce.py           the version that is installed
python reproduce.py OLD NEW   two folders from `pip install --no-deps --target`, in turns
"""

import collections
import dataclasses
import functools
import importlib
import json
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
import types
import typing

import torch

PROCESSES, INPUT_SETS, CALLS_ON_EACH = 3, 10, 10
SCRATCH = tempfile.TemporaryDirectory()
Skip, WrongOutput = NotImplementedError, AssertionError
Budget = Gpu = Model = Sampling = lambda *arguments, **keywords: None


class Cases:
    def __init__(self, rows: typing.Any) -> None:
        self.rows = rows


class Workload:
    device = "cuda"
    params: typing.Any = ()
    in_place = False
    autograd = None

    def load(self) -> typing.Any:
        return None

    def interpret(self, output: typing.Any) -> typing.Any:
        return output


def import_first(*modules: str) -> types.ModuleType:
    for module in modules:
        try:
            return importlib.import_module(module)
        except ModuleNotFoundError as error:
            if "." not in str(error.name) or not f"{module}.".startswith(f"{error.name}."):
                raise
    raise Skip(f"this version has no module {' or '.join(modules)}")


def unpack(files: dict[str, str]) -> None:
    for name, text in files.items():
        path = pathlib.Path(SCRATCH.name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    sys.path.insert(0, SCRATCH.name)


def value_named(text: str, params: typing.Any) -> typing.Any:
    rows = getattr(params, "rows", params)
    rows = list(rows() if callable(rows) else rows)
    inner = [value for row in rows if isinstance(row, list | tuple) for value in row]
    dtypes = [value for value in vars(torch).values() if isinstance(value, torch.dtype)]
    known = {repr(value): value for value in (*dtypes, torch.inf, -torch.inf, *rows, *inner)}
    if text not in known:
        sys.exit(f"This script cannot make the value {text!r}. Write it into SHAPE, as code.")
    return known[text]


# -- workload --
WORKLOAD: typing.Any = Workload
SHAPE: dict[str, typing.Any] = {}
AUTOGRAD = False
CACHES: dict[str, str] = {}
# -- end --


def set_up() -> tuple[typing.Any, typing.Callable[[], typing.Any]]:
    torch.manual_seed(0)
    workload = WORKLOAD()
    workload.setup(*SHAPE.values())
    method = getattr(workload, next(name for name in dir(workload) if name.startswith("time_")))
    return workload, functools.partial(method, *SHAPE.values())


def ready_calls() -> typing.Iterator[typing.Callable[[], typing.Any]]:
    """On several sets of inputs, since where those lie in memory moves a kernel's time."""
    kept = collections.deque[typing.Any](maxlen=INPUT_SETS if has_room() else 1)
    for _ in range(INPUT_SETS):
        for turn in range(CALLS_ON_EACH):
            if WORKLOAD.in_place or not turn:
                kept.append(set_up())
            workload, call = kept[-1]
            getattr(workload, "before_call", lambda *shape: None)(*SHAPE.values())
            synchronize()
            yield call


def has_room() -> bool:
    return WORKLOAD.device != "cuda" or torch.cuda.max_memory_allocated() < 1 << 30


def synchronize() -> None:
    if WORKLOAD.device == "cuda":
        torch.cuda.synchronize()


def clock(call: typing.Callable[[], typing.Any]) -> tuple[float, float, typing.Any]:
    """The microseconds until it returns and until the GPU is done, and its output."""
    start = time.perf_counter()
    output = call()
    returned = time.perf_counter()
    synchronize()
    return (returned - start) * 1e6, (time.perf_counter() - start) * 1e6, output


def error_of(output: typing.Any, expected: typing.Any) -> float:
    """The largest relative distance of any part. What is random is not checked."""
    if dataclasses.is_dataclass(output):
        output = vars(output)
    if dataclasses.is_dataclass(expected):
        expected = vars(expected)
    if isinstance(expected, dict):
        return max((error_of(output[key], expected[key]) for key in expected), default=0)
    if isinstance(expected, list | tuple):
        return max((error_of(*pair) for pair in zip(output, expected, strict=True)), default=0)
    if not isinstance(expected, torch.Tensor | int | float):
        return 0
    ours, theirs = (
        torch.as_tensor(each).detach().to("cpu", torch.cdouble) for each in (output, expected)
    )
    distance = torch.where(ours == theirs, 0, ours - theirs).abs().nan_to_num(torch.inf).norm()
    return float(distance / theirs.abs().nan_to_num(0, 0).norm().clamp(1e-30))


def kernel_times() -> dict[str, float]:
    """The median of each, in microseconds for one call from a cold L2."""
    size = torch.cuda.get_device_properties(0).L2_cache_size
    other_data, marker = torch.ones(size // 2, device="cuda"), torch.ones(1, device="cuda")
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities, acc_events=True) as profile:
        for call in ready_calls():
            other_data.sum()
            marker.nextafter_(marker)
            call()
            marker.heaviside_(marker)
            synchronize()
    calls, spent = [], None
    kernels = (each for each in profile.events() if each.device_type.name == "CUDA")
    for kernel in sorted(kernels, key=lambda each: each.time_range.start):
        if "nextafter" in kernel.name:
            spent = collections.Counter[str]()
        elif "heaviside" in kernel.name and spent is not None:
            calls.append(spent)
            spent = None
        elif spent is not None:
            spent.update({f"  {kernel.name[:60]}, µs": kernel.time_range.elapsed_us()})
    own = {name: statistics.median(each[name] for each in calls) for name in calls[-1]}
    return {"device time, µs": statistics.median(each.total() for each in calls), **own}


def measure() -> dict[str, float]:
    torch.set_grad_enabled(AUTOGRAD if WORKLOAD.autograd is None else WORKLOAD.autograd)
    WORKLOAD().load()
    workload, call = set_up()
    getattr(workload, "before_call", lambda *shape: None)(*SHAPE.values())
    _, first, output = clock(call)
    figures = {"first call, s": first / 1e6}
    if WORKLOAD.device == "cuda":
        figures["peak memory, MiB"] = torch.cuda.max_memory_allocated() / 2**20
    untouched, _ = set_up()
    getattr(untouched, "before_call", lambda *shape: None)(*SHAPE.values())
    with torch.set_grad_enabled(AUTOGRAD):
        expected = untouched.reference(*SHAPE.values())
    figures["relative error"] = error_of(workload.interpret(output), expected)
    for name in filter(lambda name: name.startswith("track_"), dir(workload)):
        figures[name] = float(getattr(workload, name)(*SHAPE.values()))
    host, wall = zip(*(clock(each)[:2] for each in ready_calls()), strict=True)
    figures |= {"host time, µs": statistics.median(host), "wall time, µs": statistics.median(wall)}
    return (kernel_times() if WORKLOAD.device == "cuda" else {}) | figures


def measure_in(folder: str) -> dict[str, float]:
    """In a process of its own, which imports the library from this folder."""
    if not pathlib.Path(folder).is_dir():
        sys.exit(f"{folder} is no folder. Make it with pip install --no-deps --target.")
    figures = pathlib.Path(SCRATCH.name, "figures.json")
    path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
    # Each version compiles its own kernels.
    cache = str(pathlib.Path(SCRATCH.name, folder.encode().hex()[-200:]))
    env = (
        os.environ
        | {"PYTHONPATH": path}
        | {n: v.replace("{jit}", cache) for n, v in CACHES.items()}
    )
    if subprocess.call([sys.executable, __file__], env=env | {"FIGURES_TO": str(figures)}):
        sys.exit(f"It fails in {folder}, as shown above.")
    return dict(json.loads(figures.read_text()))


def compare(old: str, new: str) -> None:
    runs = [[measure_in(old), measure_in(new)] for _ in range(PROCESSES)]
    print(f"{'':68} {old[-12:]:>12} {new[-12:]:>12}   ratio")
    for name in runs[0][0] | runs[0][1]:
        # Later processes find their kernels compiled.
        rows = runs[:1] if name.startswith("first call") else runs
        then, now = (statistics.median(row[side].get(name, 0) for row in rows) for side in (0, 1))
        print(f"{name:68} {then:12.4g} {now:12.4g}", f"{now / then:7.3f}" if then else "")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        compare(*sys.argv[1:])
    elif sys.argv[1:]:
        sys.exit(__doc__)
    elif "FIGURES_TO" in os.environ:
        pathlib.Path(os.environ["FIGURES_TO"]).write_text(json.dumps(measure()))
    else:
        print("\n".join(f"{name:68} {value:12.4g}" for name, value in measure().items()))
