"""What passes against a baseline's output, what is wrong, and what stays unchecked."""

import pytest

from kernreg.model.measurement import Outcome
from support import Bench

HEAD = """
import torch
from kernreg import Workload, import_first

class _Base(Workload):
    device, processes, first_calls = "cpu", 1, 0

    def setup(self):
        self.toy, self.x = import_first("toy"), torch.randn(64, 64)
        self.a, self.b, self.workspace = (torch.zeros(64, 64) for _ in range(3))
        self.prepare(getattr(self.toy, type(self).__name__))

    def prepare(self, f): ...
"""
LIBRARY = "import random, torch\nclass Cache:\n    def __init__(self): self.k = torch.zeros(64, 64)"
NAN = "float('nan')"
WRONG, PASSES, UNCHECKED = ("wrong", "baseline"), ("ok", "baseline"), ("ok", "no")
# ruff: noqa: E501
# For each workload: more setup, its call's arguments, both versions' function, and the outcome.
CASES = {
    "Column": ("self.x = torch.randn(512, 6144)", "x", "return x * 2", f"y = x * 2; y[:, -1] = {NAN}; return y", WRONG),
    "OneValue": ("self.x = torch.randn(512, 6144)", "x", "return x * 2", "y = x * 2; y[0, 1] = 99; return y", WRONG),
    "BesideSum": ("", "x, a", "a.copy_(x); return x.sum()", f"a.fill_({NAN}); return x.sum()", WRONG),
    "Shape": ("", "x", "return x * 2", "return (x * 2)[:1]", WRONG),
    "Half": ("", "x", "return x * 2", "return (x * 2).half()", WRONG),
    "HalfNan": ("", "x", "return x * 2", f"return torch.full_like(x, {NAN}).half()", WRONG),
    "Nothing": ("", "x", "return x * 2", "return None", WRONG),
    "Pair": ("", "x", "return x * 2", "return x * 2, x * 3", WRONG),
    "BothBuffers": ("", "x, a, b", "a.copy_(x); b.copy_(x)", f"a.zero_(); b.fill_({NAN})", WRONG),
    "OneBuffer": ("", "x, a, b", "a.copy_(x); b.copy_(x)", "a.copy_(x); b.copy_(-x)", WRONG),
    "Prefilled": ("self.a = self.x.clone()", "x, a", "a.copy_(x)", "a[:32].copy_(x[:32])", WRONG),
    "WarmedUp": ("f(self.x, self.a)", "x, a", "a.copy_(x); return x.sum()", "a.copy_(-x); return x.sum()", WRONG),
    "RandomNan": ("", "x", "return x * random.SystemRandom().random() ** -9", f"return x * {NAN}", WRONG),
    "Equal": ("", "x, a", "a.copy_(x); return x.sum()", "a.copy_(x); return x.sum()", PASSES),
    "ReturnsBuffer": ("", "x, a", "a.copy_(x)", "return a.copy_(x)", PASSES),
    "UsesBuffer": ("", "x", "return x.clone()", "return x", PASSES),
    "Scratch": ("", "x, workspace", "workspace.copy_(x); return x * 2", "workspace.fill_(1); return x * 2", UNCHECKED),
    "SplitK": ("", "x, a", "a.copy_(x); return x * 2", "a[:8].copy_(x[8:16]); return x * 2", UNCHECKED),
    "BesideTensor": ("", "x, a", "a.copy_(x); return x * 2", f"a.fill_({NAN}); return x * 2", WRONG),
    "InObject": ("self.cache = self.toy.Cache()", "x, cache", "cache.k.copy_(x); return x * 2", f"cache.k.fill_({NAN}); return x * 2", WRONG),
    "Gradient": ("self.x.requires_grad_(); self.before_call = lambda: setattr(self.x, 'grad', None)", "x", "x.grad = x * 3; return x * 2", f"x.grad = x * {NAN}; return x * 2", WRONG),
    "Flag": ("self.is_new = self.toy.SCALE > 2", "x", "return x * 2", "return x * 3", WRONG),
    "Scalar": ("self.scale = self.toy.SCALE", "x, scale", "return x * scale", "return x * scale", UNCHECKED),
    "Setting": ("self.mode = self.toy.MODE", "x, mode", "return x * len(mode)", "return x * len(mode)", WRONG),
    "Empty": ("", "x", "return x[:0] * 2", "return x[:0] * 3", UNCHECKED),
}  # fmt: skip


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    workloads, sources = HEAD, ["SCALE, MODE = 2.0, 'a'", "SCALE, MODE = 3.0, 'bb'"]
    for name, (setup, names, *bodies, _) in CASES.items():
        arguments = ", ".join(f"self.{each}" for each in names.split(", "))
        workloads += f"class {name}(_Base):\n    def prepare(self, f): {setup or '...'}\n"
        workloads += f"    def time_call(self): return self.toy.{name}({arguments})\n"
        sources = [
            f"{text}\ndef {name}({names}): {body}"
            for text, body in zip(sources, bodies, strict=True)
        ]
    releases = {f"1.{n}": {"toy.py": f"{LIBRARY}\n{text}"} for n, text in enumerate(sources)}
    bench = Bench.with_toy(
        tmp_path_factory.mktemp("toy"), workloads, releases, '[baseline]\nat = "1.0"'
    )
    bench("kernreg", "run", "-b", "time_call", "--no-publish")
    return {
        version: {
            case.workload.removeprefix("ops."): each for case, each in record.measurements.items()
        }
        for version, record in bench.records().items()
    }


@pytest.mark.parametrize("name", CASES)
def test_an_output_is_compared_with_the_baselines(results, name):
    assert results["1.0"][name].outcome is Outcome.OK
    assert (results["1.1"][name].outcome, results["1.1"][name].checked) == CASES[name][-1]


def test_the_baseline_passes_its_own_check(results):
    unchecked = {name for name, each in results["1.0"].items() if each.checked == "no"}
    assert unchecked == {"RandomNan", "Empty"}


def test_a_reason_names_the_buffer_and_any_input_that_may_differ(results):
    assert "the tensor a has values that are unwritten, NaN" in results["1.1"]["BesideSum"].reason
    assert "is float16[64, 64], and was float32[64, 64]" in results["1.1"]["Half"].reason
    assert results["1.1"]["Setting"].reason.endswith("Its inputs may differ too: mode 'a' → 'bb'")
