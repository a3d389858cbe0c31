"""The output check, on the CPU. test_gpu.py has its counterpart."""

import math
from contextlib import nullcontext
from dataclasses import make_dataclass

import pytest
import torch

from kernreg import Skip, Workload, WrongOutput, import_first
from kernreg.worker.checks.outputs import parts_of
from kernreg.worker.checks.tolerance import Tolerance
from kernreg.worker.faults import Mistake
from support import trial_of


def verify(output, expected, tolerance=None):
    return Tolerance(tolerance).verify(parts_of(output), parts_of(expected))


def error_of(kernel, dtype=torch.float32, references=None, **attributes):
    class Doubling(Workload):
        device = "cpu"

        def setup(self):
            self.x = torch.arange(1, 101).to(dtype)
            self.out = self.x * 2

        def time_call(self):
            return kernel(self.x, self.out)

        def reference(self):
            return self.x * 2

    return trial_of(type("Doubling", (Doubling,), attributes)(), references=references).error


def test_right_kernels_pass():
    assert error_of(lambda x, out: torch.add(x, x, out=out)) == 0
    assert error_of(lambda x, out: x.mul_(2), in_place=True) == 0
    assert error_of(torch.inference_mode()(lambda x, out: x * 2.002)) == pytest.approx(1e-3, 0.01)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8, torch.complex64])
@pytest.mark.parametrize(
    "kernel",
    [
        pytest.param(lambda x, out: out, id="writes nothing to a buffer that was right"),
        pytest.param(lambda x, out: torch.empty_like(x), id="writes nothing to a new buffer"),
        pytest.param(lambda x, out: x.zero_(), id="destroys its input"),
        pytest.param(lambda x, out: x[1:] * 2, id="has another shape"),
        pytest.param(lambda x, out: (x * 2, x), id="has another output"),
    ],
)
def test_faulty_kernels_are_wrong(kernel, dtype):
    with pytest.raises(WrongOutput):
        error_of(kernel, dtype)


def test_uninitialised_scratch_memory_shows():
    with pytest.raises(WrongOutput, match="100 of 100 output values are unwritten"):
        error_of(lambda x, out: x * 2 + 0 * torch.empty_like(x))
    assert torch.get_deterministic_debug_mode() == 0


def test_allclose_finds_a_small_value_that_the_norm_passes_over():
    def kernel(x, out):
        return x * 2 + 0.01 * (x == 1)

    assert error_of(kernel) < 1e-5
    with pytest.raises(WrongOutput, match=r"1 of 100 output values are beyond rtol 0\.001"):
        error_of(kernel, allclose=(1e-3, 1e-5))


def test_an_encoded_output_is_checked_as_interpreted_and_poisoned_as_it_is():
    decode = {"interpret": lambda self, output: -output}
    assert error_of(lambda x, out: torch.mul(x, -2, out=out), **decode) == 0
    with pytest.raises(WrongOutput, match="poisoned"):
        error_of(lambda x, out: out, interpret=lambda self, output: output.abs())


def test_a_kept_reference_can_pass_an_output_but_not_fail_it(tmp_path):
    computed = []

    def check(factor, right):
        def reference(self):
            computed.append(right)
            return self.x * right

        return error_of(
            lambda x, out: x * factor, references=tmp_path, keep_reference=True, reference=reference
        )

    assert check(2, right=2) == check(2, right=2) == check(3, right=3) == check(3, right=3) == 0
    assert computed == [2, 3]
    with pytest.raises(WrongOutput):
        check(4, right=3)


def test_a_call_that_returns_nothing_is_told_what_to_return():
    with pytest.raises(Mistake, match="must return a tensor"):
        error_of(lambda x, out: None)


def test_one_bad_value_in_a_large_output_is_wrong():
    expected = torch.ones(1_000_000)
    output = expected.clone()
    output[-1] = 0
    with pytest.raises(WrongOutput, match="one value is off by 1"):
        verify(output, [expected], tolerance=0.01)


def test_no_part_of_a_value_is_overlooked():
    rotation, large = torch.tensor([1 + 1j]), torch.tensor([2**60])
    for output, expected in [(rotation.conj(), rotation), (large + 1, large)]:
        assert verify(expected, [expected], 0) == 0
        with pytest.raises(WrongOutput):
            verify(output, [expected], 0)


def test_special_values():
    masked = torch.tensor([-math.inf, 1.0])
    assert verify(masked, [masked], 0) == verify(torch.zeros(3), [torch.zeros(3)], 0) == 0
    with pytest.raises(WrongOutput):
        verify(-masked, [masked], 100)
    with pytest.raises(Mistake, match="the reference holds NaN"):
        error_of(lambda x, out: x, reference=lambda self: masked * 0)


def test_token_ids_must_be_equal_unless_the_workload_sets_a_tolerance():
    logits = torch.randn(8, 128_256, generator=torch.Generator().manual_seed(0))

    def off_by_100(x, out):
        return logits.argmax(-1) + 100

    right = {"reference": lambda self: logits.argmax(-1)}
    with pytest.raises(WrongOutput, match="8 of 8 output values differ"):
        error_of(off_by_100, **right)
    assert 0 < error_of(off_by_100, **right, tolerance=0.01) < 0.01


IDS, WEIGHTS = torch.arange(1000, 2000), torch.ones(1000)
CODES, MASK = torch.full([1000], 100, dtype=torch.int8), torch.ones(100_000, dtype=torch.bool)


@pytest.mark.parametrize(
    ("output", "expected", "tolerance", "right"),
    [
        (IDS.int(), IDS, None, True),
        (IDS.int() + 1, IDS, None, False),
        (IDS + 1, IDS.double(), None, False),
        (IDS.bfloat16(), IDS, None, True),
        (IDS.to(torch.uint32), IDS, None, True),
        (WEIGHTS.to_sparse(), WEIGHTS.numpy()[::-1], None, True),
        (MASK.index_fill(0, IDS[:1], False), MASK, None, False),
        ((WEIGHTS * 1.001, IDS), (WEIGHTS, IDS), None, True),
        ((WEIGHTS, IDS + 1), (WEIGHTS, IDS), 0.01, False),
        ((WEIGHTS, IDS + 1), (WEIGHTS, IDS), (0, 0.01), True),
        ((WEIGHTS * 1.001, IDS), (WEIGHTS, IDS), (0, 0.01), False),
        ((WEIGHTS, CODES + 1), (WEIGHTS, CODES), 0.02, True),
        ((WEIGHTS, CODES + 1), (WEIGHTS, CODES), None, False),
        ({"a": [WEIGHTS * 1.1], "b": IDS}, {"b": IDS, "a": (WEIGHTS,)}, {"a": 0.2}, True),
        ({"a": [WEIGHTS * 1.1], "b": IDS}, {"a": [WEIGHTS], "b": IDS}, {"b": 0.2}, False),
        ({"a": WEIGHTS}, {"b": WEIGHTS}, None, False),
        ((WEIGHTS, None), (WEIGHTS, None), None, True),
        ((WEIGHTS, None), (WEIGHTS, WEIGHTS), None, False),
        ((WEIGHTS, WEIGHTS), (WEIGHTS, None), None, False),
        ((WEIGHTS.numpy(), 3, 0.5, "fa3"), (WEIGHTS, 3, 0.501, "fa3"), None, True),
        ((WEIGHTS, 1001), (WEIGHTS, 1000), None, False),
        ((WEIGHTS, "fa3"), (WEIGHTS, "fa2"), None, False),
        (make_dataclass("Out", ["lse"])(WEIGHTS), {"lse": WEIGHTS}, None, True),
        (make_dataclass("Out", ["lse"])(WEIGHTS * 2), {"lse": WEIGHTS}, None, False),
    ],
)
def test_each_part_of_an_output_is_checked_by_its_own_rule(output, expected, tolerance, right):
    with nullcontext() if right else pytest.raises(WrongOutput):
        assert verify(output, expected, tolerance) < 0.2


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x.numpy(),
        lambda x: x.view(torch.uint32),
        lambda x: x.view(torch.uint8).view(torch.float4_e2m1fn_x2),
        lambda x: x.view(torch.uint8).view(torch.float8_e4m3fn),
    ],
)
def test_outputs_of_any_type_are_poisoned(wrap):
    unwrap = {"interpret": lambda self, x: torch.as_tensor(x).view(torch.uint8).view(torch.float32)}
    assert error_of(lambda x, out: wrap(torch.add(x, x, out=out)), **unwrap) == 0
    with pytest.raises(WrongOutput, match="poisoned"):
        error_of(lambda x, out: wrap(out), **unwrap)


def test_a_tolerance_for_no_part_is_refused():
    with pytest.raises(Mistake, match=r"tolerance for \['values'\], and the parts are \[0\]"):
        error_of(lambda x, out: x * 2, tolerance={"values": 1e-6})


def test_every_tensor_of_a_nested_output_is_poisoned():
    def nested(self):
        return {"new": self.x * 2, "rest": (None, [self.x * 2] * 2)}

    for dtype in (torch.float32, torch.int32):
        with pytest.raises(WrongOutput, match=r"poisoned, in part \['rest'\]\[1\]\[0\]"):
            error_of(
                lambda x, out: {"new": x * 2, "rest": (None, [out, out])}, dtype, reference=nested
            )


def test_only_an_absent_module_is_a_skip(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/old.py").touch()
    (tmp_path / "lib/broken.py").write_text("import lib.helper")
    monkeypatch.syspath_prepend(tmp_path)
    assert import_first("lib.new.ops", "lib.old").__name__ == "lib.old"
    with pytest.raises(Skip, match="no module ops"):
        import_first("lib.new.ops")
    for module in ("lib.broken", "not_installed.ops"):
        with pytest.raises(ModuleNotFoundError):
            import_first(module, "lib.old")
