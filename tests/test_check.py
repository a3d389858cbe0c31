"""The output check, on the CPU. test_gpu.py has its counterpart."""

import math
import re
import subprocess

import pytest
import torch

from kernreg import Skip, Workload, import_first
from kernreg.measure.conditions import portable
from kernreg.records import Timer
from kernreg.worker.check import WrongOutput, verify
from kernreg.worker.serve import _problem
from kernreg.worker.trial import Trial


def error_of(kernel, dtype=torch.float32, file=None, **attributes):
    class Doubling(Workload):
        device = "cpu"

        def setup(self):
            self.x = torch.arange(1, 101).to(dtype)
            self.out = self.x * 2

        def time_call(self):
            return kernel(self.x, self.out)

        def reference(self):
            return self.x * 2

    return Trial(type("Doubling", (Doubling,), attributes)(), (), Timer.CPU, file).error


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
        error_of(lambda x, out: out.abs_().neg_(), **decode)


def test_a_kept_reference_can_pass_an_output_but_not_fail_it(tmp_path):
    computed = []

    def check(factor, right):
        def reference(self):
            computed.append(right)
            return self.x * right

        return error_of(lambda x, out: x * factor, file=tmp_path / "kept.pt", reference=reference)

    assert check(2, right=2) == check(2, right=2) == check(3, right=3) == check(3, right=3) == 0
    assert computed == [2, 3]
    with pytest.raises(WrongOutput):
        check(4, right=3)


def test_a_failed_compilation_keeps_its_cause_and_is_tried_again():
    wrapped = RuntimeError(f"Build failed: {'-Dflag ' * 999} cannot find -lcudart")
    wrapped.__cause__ = subprocess.CalledProcessError(1, "make")
    stored = portable(_problem(wrapped).reason)
    assert len(stored) == 600
    assert re.fullmatch("RuntimeError: Build failed.*….*cannot find -lcudart", stored)
    errors = [wrapped, RuntimeError("Could not find nvcc"), ValueError("head_dim is odd")]
    assert [_problem(error).provisional for error in errors] == [True, True, False]


def test_a_call_that_returns_nothing_is_told_what_to_return():
    with pytest.raises(TypeError, match="must return a tensor"):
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
    with pytest.raises(ValueError, match="the reference holds NaN"):
        verify(masked, [masked * 0], 1)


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
