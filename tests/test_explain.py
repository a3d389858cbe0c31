"""`kernreg explain`: its report, its script, and the source that it finds."""

import ast
import re
import subprocess
import sys
import textwrap
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from test_machine_code import CONFIG, launching

from kernreg.cli import explain
from kernreg.errors import Fault
from kernreg.model.measurement import Case, Frame, Kernel, Outcome
from kernreg.report.upstream.kernel_source import SourceDiff, source_diffs
from kernreg.system.files import write_text
from kernreg.verdict.attribution import KernelChange
from stored import DEVICE, problem, sampled
from support import SERIES, make_wheel

T = 1e-4
WITHOUT_KERNREG = "import sys; sys.modules['kernreg'] = None"
TRITON = "import triton\n\n@triton.jit\ndef combine(x):\n    return {}\n\nSPLITS = {}\n"
CUDA = """
    template <int N> __global__ void __launch_bounds__(128) combine(float* x);
    template <int N>
    __global__ void __launch_bounds__(128) combine(float* x) {{
        if (N) {{ x[0] = {}; }}
    }}
    void launch() {{ combine<1><<<{}, 1>>>(0); }}
"""


def script_output(toy, *versions):
    """With the library's wheels unpacked, in a Python that cannot import kernreg."""
    for version in versions:
        options = ("--no-deps", "--target", version, f"toy=={version}", "helper")
        toy(sys.executable, "-m", "pip", "install", "-q", *options)
        write_text(toy.root / version / "sitecustomize.py", WITHOUT_KERNREG)
    script = toy.root / "out/reproduce.py"
    fewer = script.read_text().replace("range(100)", "range(5)").replace("range(3)", "range(1)")
    script.write_text(fewer)
    rows = toy(sys.executable, script, *versions).splitlines()[1:]
    return {row[:68].strip(): list(map(float, row[68:].split())) for row in rows}


def test_a_slowdown_is_measured_written_up_and_shown_by_its_script(toy):
    said = toy("kernreg", "explain", "toy", "1.0", "1.3", "-b", "time_call", "-o", "out", status=1)
    assert re.search(r"(?m)^# double: up to .* slower \(toy 1.0 → 1.3\)$", said)
    assert "pip install --no-deps --target 1.0 toy==1.0" in said
    script = (toy.root / "out/reproduce.py").read_text()
    assert ("class Double:" in script, "reference" in script) == (True, False)
    assert len(toy.records()) == 2
    figures = script_output(toy, "1.0", "1.3")
    assert figures["wall time, µs"][1] > 30_000 > figures["wall time, µs"][0]


@pytest.mark.slow
def test_a_script_brings_all_that_its_workload_imports(toy):
    shared = {
        "common/__init__.py": "",
        "common/sizes.py": "import kernreg\nclass Base(kernreg.Workload): ...\nTEXT = ''''''\n",
        "toy/workloads/base.py": "from common import sizes\nfrom kernreg import Skip as No\n",
    }
    for name, text in shared.items():
        write_text(toy.root / "benchmarks" / name, text)
    toy.edit("import torch", "import torch\nfrom .base import sizes\nfrom time import time")
    toy.edit("Double(Workload)", "Double(sizes.Base)")
    toy.edit("[8, 64]", "[torch.Size([8])]")
    toy.edit("8 * n", "8")
    said = toy("kernreg", "explain", "toy", "1.0", "1.2", "-b", "time_call", "-o", "out", status=1)
    assert "double: gives wrong output" in said
    assert script_output(toy, "1.0", "1.2")["relative error"] == [0, 0.5]


@pytest.mark.slow
def test_a_script_makes_the_values_that_a_model_gave(toy):
    rows = "[(torch.bfloat16, -torch.inf)]"
    shapes = f"presets = {{'llama-3.1-8b': 1}}; shapes_for = classmethod(lambda c, m: {rows})"
    toy.edit("params = [8, 64]", shapes)
    toy.edit('["n"]', '["dtype", "mask"]')
    toy.edit("self, n)", "self, dtype, mask)")
    toy.edit("randn(n)", "ones(8, dtype=dtype)")
    toy.edit("8 * n", "8")
    toy("kernreg", "explain", "toy", "1.0", "1.2", "-b", "time_call", "-o", "out", status=1)
    assert script_output(toy, "1.0", "1.2")["relative error"] == [0, 0.5]


def test_a_script_asks_for_a_value_that_it_cannot_make(stored, monkeypatch):
    monkeypatch.setattr(stored, "_claim", lambda cases: None)
    stored.bench.edit("[8, 64]", "[8, type('V', (), {'__repr__': lambda _: 'Layout(8)'})()]")
    stored.add({Case(DEVICE.benchmark, ("Layout(8)",)): [T, 2 * T]})
    stored("explain", "toy", "1", "2", "-o", "out", status=1)
    script = stored.bench.root / "out/reproduce.py"
    script.write_text(script.read_text().replace("_: 'Layout(8)'", "_: 'other'"))
    assert "'Layout(8)'. Write it into SHAPE" in stored.bench(sys.executable, script, status=1)


def test_a_slower_kernel_is_named_with_its_machine_code_and_its_source(stored, monkeypatch):
    root = stored.bench.root
    for version, body in (("1", "x"), ("2", "x + 0  # ``` <b>")):
        make_wheel(root / "wheels", "toy", version, {"toy/k.py": TRITON.format(body, 8)})
    for name, value in stored.bench.env.items():
        monkeypatch.setenv(name, value)
    stored.add({DEVICE: [launching(T), launching(1.07 * T, code="bbb", local=2296)]})
    stored("explain", "toy", "1", "2", status=1)
    report = (root / "kernreg-explain/toy-1-2/report.md").read_text()
    assert "96 more bytes of local memory" in report
    fences = {t.info: t.content for t in MarkdownIt().parse(report) if t.type == "fence"}
    assert "-    return x\n+    return x + 0  # ``` <b>" in fences["diff"]
    assert fences["diff"] in (root / "kernreg-explain/toy-1-2/source.diff").read_text()


@pytest.mark.parametrize(
    ("later", "answer"),
    [
        ([], "**Present in 2, the newest release measured on Box.**"),
        ([3 * T], "**Still present in 3, the newest release measured on Box.** There, from 1 to 3"),
        ([T, T], "**Fixed by 3, and not present in 4, the newest release measured on Box.**"),
        ([2 * T, problem(Outcome.FAILED, fault=Fault.MACHINE)], "**Still present in 3, "),
        ([T, 6 * T], "**Fixed by 3, but worse again in 4, the newest release measured on Box.**"),
        (
            [problem(Outcome.WRONG)],
            "**Present in 2, the newest release that runs it on Box.** Later, in 3 the case gives",
        ),
    ],
)
def test_the_issue_says_whether_the_newest_release_still_has_it(stored, later, answer):
    stored.add({DEVICE: [T, 2 * T, *later]})
    elsewhere = replace(SERIES, machine={**SERIES.machine, "machine": "other", "gpu": "Other"})
    stored.add({DEVICE: [T, T, None, None, T / 2]}, elsewhere)
    said = stored("explain", "toy", "1", "2", status=1)
    assert answer in said
    assert "The latest release, 20, is not measured on that GPU." in said
    assert "On Other, from 1 to 5, device time goes 100 µs → 50.0 µs (2.00× faster" in said
    assert "Unconfirmed" in said


@pytest.mark.parametrize("fails", [False, True])
def test_the_issue_stays_under_60_lines_whatever_the_results_hold(stored, monkeypatch, fails):
    def kernels(seconds):
        return tuple(Kernel(f"k{n}\nx", 1, seconds / 9, config=CONFIG) for n in range(9))

    lines = [f"+line {number}" for number in range(500)]
    diffs = [SourceDiff(f"k{number}", "k.py", lines) for number in range(9)]
    monkeypatch.setattr(explain, "_source_diffs", lambda *_: diffs)
    frames = (Frame("toy/k.py", 1, "f", "g()"),) * 100
    broken = problem(Outcome.FAILED, "an error\n" * 100, traceback=frames)
    good, slow = (replace(sampled(value), kernels=kernels(value)) for value in (T, 2 * T))
    track = [good, broken if fails else slow]
    stored.add({Case(DEVICE.benchmark, (str(size),)): track for size in range(100, 140)})
    stored("explain", "toy", "1", "2", "-o", "out", status=1)
    report = (stored.bench.root / "out/report.md").read_text()
    assert 25 < len(report.splitlines()) < 60
    assert ("g()" in report) is fails


def test_a_failure_of_the_machine_is_not_written_up(stored):
    stored.add({DEVICE: [T, problem(Outcome.FAILED, fault=Fault.MACHINE)]})
    assert "by the machine's fault" in stored("explain", "toy", "1", "2", "-o", "out", status=2)
    assert not (stored.bench.root / "out").exists()


@pytest.mark.parametrize("name", ["report.md", "reproduce.py"])
def test_a_file_that_was_edited_is_not_written_over(stored, name):
    stored.add({DEVICE: [T, 2 * T]})
    stored("explain", "toy", "1", "2", "-o", "out", status=1)
    path = stored.bench.root / "out" / name
    path.write_text(edited := f"# Mine\n{path.read_text()}")
    assert "or was edited since" in stored("explain", "toy", "1", "2", "-o", "out", status=2)
    assert path.read_text() == edited


def test_stored_text_stays_text_and_a_missing_wheel_is_no_obstacle(stored, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    value = "exit('<img src=x>')"
    stored.bench.edit("[8, 64]", f"[8, type('V', (), {{'__repr__': lambda _: {value!r}}})()]")
    kernels = [(Kernel("<img src=x>|@me", 1, each, config=CONFIG),) for each in (T, 2 * T)]
    track = [replace(sampled(each[0].seconds), kernels=each) for each in kernels]
    monkeypatch.setattr(stored, "_claim", lambda cases: None)
    stored.add({Case(DEVICE.benchmark, (value,)): track})
    said = stored("explain", "toy", "1", "2", "-o", "out", status=1)
    assert "The source could not be had" in said
    assert "<img" not in MarkdownIt().enable("table").render(said.partition("note:")[0])
    script = ast.parse((stored.bench.root / "out/reproduce.py").read_text())
    assert "exit" not in {node.id for node in ast.walk(script) if isinstance(node, ast.Name)}


def test_with_no_change_nothing_is_written(stored):
    stored.add({DEVICE: [T, T]})
    assert "nothing to explain" in stored("explain", "toy", "1", "2", status=0)
    assert not (stored.bench.root / "kernreg-explain").exists()


@pytest.mark.parametrize("output", ["notes", "notes/within"])
def test_a_file_in_the_way_is_named_before_anything_is_measured(stored, output):
    (stored.bench.root / "notes").write_text("mine")
    said = stored("explain", "toy", "1", "2", "--measure", "-o", output, status=2)
    assert "notes is a file. Name a folder with -o." in said
    assert (stored.bench.root / "notes").read_text() == "mine"


def test_a_script_says_how_it_is_used(stored):
    stored.add({DEVICE: [2 * T, T]})
    assert "2.00× faster" in stored("explain", "toy", "1", "2", "-o", "out", status=0)
    command = [sys.executable, "out/reproduce.py", "absent", "folders"]
    assert "absent is no folder" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.parametrize(("text", "suffix"), [(TRITON, "py"), (textwrap.dedent(CUDA), "cuh")])
def test_a_kernels_own_diff_is_given_or_else_that_of_its_file(tmp_path, text, suffix):
    def changed(old, new, name="void ns::combine<1>(float*)"):
        for folder, fields in (("a/old", old), ("b/moved", new)):
            write_text(tmp_path / folder / f"k.{suffix}", text.format(*fields))
        kernel = Kernel(name, 1, T)
        (diff,) = source_diffs([KernelChange(kernel, kernel)], tmp_path / "a", tmp_path / "b")
        return diff.path, diff.of_file, "".join(s for s in diff.lines[2:] if s.startswith("+"))

    path, of_file, added = changed((1, 8), (77, 99))
    assert (path, of_file, "77" in added, "99" in added) == (
        f"moved/k.{suffix}",
        False,
        True,
        False,
    )
    _, of_file, added = changed((1, 8), (1, 99))
    assert (of_file, "99" in added) == (True, True)
    assert changed((1, 8), (1, 8)) == (path, True, "")
    assert changed((1, 8), (2, 8), name="nvjet_tst") == ("", False, "")


@pytest.mark.parametrize(
    ("metric", "figure"), [("track_first_call", "first call, s"), ("track_size", "track_size")]
)
def test_a_script_measures_the_metric_that_changed(stored, metric, figure):
    own = 'device = "cpu"\n    def track_size(self, n): return n\n    def setup'
    stored.bench.edit("def setup", own)
    stored.add({Case(f"ops.W.{metric}", ("8",)): [1.0, 9.0]})
    stored("explain", "toy", "1", "2", "-o", "out", status=1)
    (line,) = stored.bench(sys.executable, "out/reproduce.py").splitlines()
    assert line.partition("=")[0].strip() == figure
