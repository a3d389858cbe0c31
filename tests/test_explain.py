"""`kernreg explain`: its report, its script, and the source that it finds."""

import ast
import subprocess
import sys
import textwrap
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from test_machine_code import CONFIG, launching

from kernreg.model.measurement import Case, Kernel
from kernreg.report.upstream.kernel_source import source_diffs
from kernreg.system.files import write_text
from kernreg.verdict.attribution import KernelChange
from stored import DEVICE, sampled
from support import make_wheel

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
    script.write_text(
        script.read_text().replace("CALLS_ON_EACH = 3, 10, 10", "CALLS_ON_EACH = 1,3,3")
    )
    rows = toy(sys.executable, script, *versions).splitlines()[1:]
    return {row[:68].strip(): list(map(float, row[68:].split())) for row in rows}


def test_a_slowdown_is_measured_written_up_and_shown_by_its_script(toy):
    said = toy("kernreg", "explain", "toy", "1.0", "1.3", "-b", "time_call", "-o", "out", status=1)
    assert "# toy 1.3: ops.Double up to" in said
    assert "| helper | 3.0 | 3.0 |" in said
    assert "pip install --no-deps --target 1.0 toy==1.0" in said
    assert "class Double(Workload)" in (toy.root / "out/report.md").read_text()
    assert len(toy.records()) == 2
    figures = script_output(toy, "1.0", "1.3")
    assert figures["wall time, µs"][1] > 30_000 > figures["wall time, µs"][0]
    assert figures["relative error"] == [0, 0]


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
    assert "ops.Double gives wrong output" in said
    assert script_output(toy, "1.0", "1.2")["relative error"] == [0, 0.5]


@pytest.mark.slow
def test_a_script_makes_the_values_that_a_model_gave_or_asks_for_them(toy):
    rows = "[(torch.bfloat16, -torch.inf)]"
    shapes = f"presets = {{'llama-3.1-8b': 1}}; shapes_for = classmethod(lambda c, m: {rows})"
    toy.edit("params = [8, 64]", shapes)
    toy.edit('["n"]', '["dtype", "mask"]')
    toy.edit("self, n)", "self, dtype, mask)")
    toy.edit("randn(n)", "ones(8, dtype=dtype)")
    toy.edit("8 * n", "8")
    toy("kernreg", "explain", "toy", "1.0", "1.2", "-b", "time_call", "-o", "out", status=1)
    assert script_output(toy, "1.0", "1.2")["relative error"] == [0, 0.5]
    script = toy.root / "out/reproduce.py"
    script.write_text(script.read_text().replace("'torch.bfloat16'", "'Layout(8)'"))
    assert "'Layout(8)'. Write it into SHAPE" in toy(sys.executable, script, status=1)


def test_stored_launches_stand_side_by_side_with_their_source(stored, monkeypatch):
    root = stored.bench.root
    for version, body in (("1", "x"), ("2", "x + 0  # ``` <b>")):
        make_wheel(root / "wheels", "toy", version, {"toy/k.py": TRITON.format(body, 8)})
    for name, value in stored.bench.env.items():
        monkeypatch.setenv(name, value)
    stored.add({DEVICE: [launching(T), launching(1.07 * T, code="bbb", local=2296)]})
    stored("explain", "toy", "1", "2", status=1)
    report = (root / "kernreg-explain/toy-1-2/report.md").read_text()
    assert "96 more bytes of local memory" in report
    assert (
        "| combine | 2 | 107 µs | bbb | 3,616 | 255 | 2,296 | 1,024 | 8×2×1 | 128×1×1 |" in report
    )
    fences = {t.info: t.content for t in MarkdownIt().parse(report) if t.type == "fence"}
    assert "-    return x\n+    return x + 0  # ``` <b>" in fences["diff"]
    assert fences["python"] == (root / "kernreg-explain/toy-1-2/reproduce.py").read_text()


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
