"""Small libraries as real wheels, in real workspaces, driven through the real commands."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
import zipfile
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from unittest.mock import Mock

import pytest

import in_process
from kernreg.config import scaffold
from kernreg.config.workspace import Workspace
from kernreg.environment.machine import Machine
from kernreg.measure.discovery import suite_of
from kernreg.model.measurement import Case, Measurement, Outcome, Timer
from kernreg.model.peaks import Peak
from kernreg.model.record import Record
from kernreg.model.revision import Kind, Revision
from kernreg.model.series import Series
from kernreg.results.peaks import add_peaks
from kernreg.results.store import Store
from kernreg.worker.call import Instances
from kernreg.worker.messages import Suite, Take
from kernreg.worker.suite import load_workloads
from kernreg.worker.trial import Trial

ROOT = Path(__file__).resolve().parents[1]
FROZEN = ROOT / "tests/frozen/workspace"
BIN = Path(sys.executable).parent
# Results of github.com/pv/numpy-bench, which states no licence and so is not in this repository.
NUMPY_BENCH = Path(os.environ.get("NUMPY_BENCH") or ROOT.parent / "shared/data/numpy-bench")
needs_numpy_bench = pytest.mark.skipif(not NUMPY_BENCH.is_dir(), reason="needs $NUMPY_BENCH")
# Whatever is still running when its test ends is killed.
STARTED = []
EPOCH = datetime(2026, 1, 1, tzinfo=UTC)
SERIES = Series({"machine": "box", "arch": "x86_64", "gpu": "Box"}, "3.12", Timer.TRACE)

# Workers are most of the tests' time. Much of torch's import is for parts that no CPU toy uses.
LEAN_TORCH = """
import sys, types
unused = "_meta_registrations _native distributions export masked quantization nn.intrinsic nn.qat"
for name in f"{unused} nn.quantizable nn.quantized".split():
    sys.modules[f"torch.{name}"] = types.ModuleType(f"torch.{name}")
"""


def make_wheel(folder, name, version, files, requires=()):
    if name == "toy" and not Machine.detect().gpu:
        files = {"sitecustomize.py": LEAN_TORCH, **files}
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {need}\n" for need in requires)
    files = {
        **{
            p: textwrap.dedent(text) if isinstance(text, str) else text for p, text in files.items()
        },
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


@dataclass
class Bench:
    """A workspace, as a user with no terminal and an empty home would drive it."""

    real = False
    """Commands and workers are processes of their own, as they always are with `start`."""
    side_by_side = False
    """Its kernreg commands share the GPU with those of other tests."""
    virtualenvs = None
    """A folder that the toys share. Making them anew would take each test over a second."""

    root: Path
    env: dict = field(default_factory=dict)

    @classmethod
    def with_toy(cls, root, workloads, releases, settings="", *, bare=False):
        """`releases` maps a version to its wheel's files, or to None if it has no wheel."""
        folder = root / "benchmarks" / "toy"
        (folder / "workloads").mkdir(parents=True)
        (folder / "workloads" / "__init__.py").touch()
        (folder / "workloads" / "ops.py").write_text(textwrap.dedent(workloads))
        (folder / "library.toml").write_text(f"format = 1\n{textwrap.dedent(settings)}")
        dated = (f"{v} {EPOCH + timedelta(n):%Y-%m-%d}\n" for n, v in enumerate(releases))
        (folder / "releases.txt").write_text("".join(dated))
        for place in (".", "benchmarks/{}"):
            config = (ROOT / place.format("diffusers") / "asv.conf.json").read_text()
            (root / place.format("toy") / "asv.conf.json").write_text(
                config.replace("diffusers", "toy")
            )
        (root / "wheels").mkdir()
        for version, files in releases.items():
            if files is not None:
                make_wheel(root / "wheels", "toy", version, files, requires=["never-installed"])
        if not bare:
            (root / ".kernreg/made-by-kernreg").mkdir(parents=True)
            (root / ".kernreg/made-by-kernreg/envs").symlink_to(cls.virtualenvs)
        return cls(root, {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": (root / "wheels").as_uri()})

    @classmethod
    def with_libraries(cls, root):
        """The libraries that ship with kernreg, and no results."""
        scaffold.write(root, scaffold.all_built_in())
        return cls(root)

    @classmethod
    def frozen(cls, root):
        """Return a copy of the workspace with real results, which tests/frozen describes."""
        shutil.copytree(FROZEN, root, dirs_exist_ok=True)
        return cls(root)

    def set_params(self, library, **params):
        """As a user would: `[params]` is the last table of each library.toml."""
        with (self.root / "benchmarks" / library / "library.toml").open("a") as settings:
            settings.writelines(f"{name} = {json.dumps(each)}\n" for name, each in params.items())

    def assume_peaks(self):
        """Store made-up peaks of this GPU, which spares the first run the time to measure them."""
        peaks = {Peak.BYTES: 4e12, Peak.BFLOAT16: 8e14}
        add_peaks(self.root / "results/peaks.json", {Machine.detect().name: peaks})
        return self

    def edit(self, old, new, name="workloads/ops.py"):
        path = self.root / "benchmarks/toy" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def declare(self, attribute):
        """Set an attribute of the toy's workload."""
        self.edit("first_calls = 1", f"{attribute}; first_calls = 1")

    def environ(self, **extra):
        (self.root / "home").mkdir(exist_ok=True)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("KERNREG_")}
        path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
        return {**inherited, "HOME": str(self.root / "home"), "PATH": path, **self.env, **extra}

    def start(self, *command, stderr=subprocess.STDOUT, **env):
        process = subprocess.Popen(
            [*self._program(str(command[0])), *map(str, command[1:])],
            cwd=self.root,
            env=self.environ(**env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )
        STARTED.append(process)
        return process

    def _program(self, name):
        if name == "kernreg" and self.side_by_side:
            return [sys.executable, "-P", str(ROOT / "tests/side_by_side.py")]
        # A GPU host may have the packages on PYTHONPATH, without their scripts.
        if name in in_process.PROGRAMS and not (BIN / name).exists():
            return [sys.executable, "-P", "-m", name]
        return [name]

    def __call__(self, *command, status=0, **env):
        ended, output, _ = self._run(command, env, merged=True)
        assert "Traceback" not in output, output
        assert ended == status, output
        return output

    def json(self, *command, status=0, **env):
        ended, output, remarks = self._run(command, env, merged=False)
        assert ended == status, remarks + output
        return json.loads(output)

    def _run(self, command, env, *, merged):
        if command[0] in in_process.PROGRAMS and not self.real:
            words = list(map(str, command))
            return in_process.run(words, self.root, self.environ(**env), merged=merged)
        process = self.start(
            *command, stderr=subprocess.STDOUT if merged else subprocess.PIPE, **env
        )
        said = process.communicate()
        return process.returncode, *said

    def records(self, library="toy", build=None):
        records = Store(self.root / "results" / library).records()
        return {r.revision.label: r for r in records if build in (None, r.series.build)}

    def asv_file(self, version, library="toy"):
        record = self.records(library)[version]
        path = Store(self.root / "results" / library).path(record.revision, record.series)
        return json.loads(path.read_text())


def documented_checks():
    """The workloads of docs/checks.md, as one file."""
    return "\n".join(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs/checks.md").read_text(), re.S)
    )


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@cache
def workloads_of(library):
    """A built-in library's classes. Each library's package has the same name, so it is dropped."""
    suite = suite_of(Workspace(ROOT).library(library))
    try:
        return load_workloads(suite, suite.modules)
    finally:
        for module in [name for name in sys.modules if name.partition(".")[0] == "workloads"]:
            del sys.modules[module]


def on_cpu(library, name, shape):
    """A built-in workload with its inputs, and without its library."""
    attributes = {"device": "cpu", "load": lambda self: Mock()}
    workload = type("OnCpu", (workloads_of(library)[name],), attributes)()
    workload.setup(*shape)
    return workload


def trial_of(workload, params=(), metrics=(), references=None):
    """Set an instance of a workload up in this process, as a worker does."""
    suite = Suite(FROZEN, {}, references=references)
    request = Take(suite, "W", (), metrics, Timer.TRACE, check=not metrics)
    return Trial(Instances(workload, params), request)


def measured(record, benchmark, *params):
    """One measurement of the toy library, whose workloads are in `ops.py`."""
    return record.measurements[Case(f"ops.{benchmark}", tuple(map(repr, params)))]


def release(version, library="toy", **fields):
    return Revision(library, Kind.RELEASE, version, EPOCH, **fields)


def ok(*samples, day=0, version="1"):
    return Measurement(Outcome.OK, version, EPOCH + timedelta(day), samples)


def record(version, measurements, series=SERIES):
    return Record(release(version), series, measurements)
