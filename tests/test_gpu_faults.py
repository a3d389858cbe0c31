"""Two faults of real releases, each of which returns quickly and raises nothing."""

import pytest

from kernreg.environment.machine import Machine
from kernreg.model.measurement import Case, Outcome
from support import Bench

pytestmark = [pytest.mark.gpu, pytest.mark.index, pytest.mark.slow]

UNGATED = """

class Ungated(Nvfp4):
    processes = 1

    @classmethod
    def unsupported(cls, gpu):
        return None
"""


def test_fp4_quantize_writes_nothing_on_hopper(tmp_path):
    if Machine.detect().gpu.capability != (9, 0):
        pytest.skip("needs Hopper")
    bench = Bench.with_libraries(tmp_path)
    with (tmp_path / "benchmarks/flashinfer/workloads/token_cat.py").open("a") as workloads:
        workloads.write(UNGATED)
    bench("kernreg", "run", "flashinfer", "0.5.3", "-b", r"token_cat.*time_call\(17\)")

    results = bench.records("flashinfer")["0.5.3"].measurements
    gated, ungated = (
        results[Case(f"token_cat.{w}.time_call", ("17",))] for w in ("Nvfp4", "Ungated")
    )
    assert gated.outcome is Outcome.SKIPPED
    assert "needs compute capability 10.0" in gated.reason
    assert (ungated.outcome, ungated.samples) == (Outcome.WRONG, ())
    assert f"{17 * 24576} of {17 * 24576} output values are unwritten" in ungated.reason


def test_vllms_awq_leaves_a_third_of_12_columns_unwritten(tmp_path):
    bench = Bench.with_libraries(tmp_path)
    bench.set_params("vllm", rows=[128], columns=[12, 16])
    cases = r"awq\.(Cuda|Triton)\.time_call"
    bench("kernreg", "run", "vllm", "0.35.0", "--build", "source", "-b", cases)

    results = bench.records("vllm")["0.35.0"].measurements
    wrong = results.pop(Case("awq.Cuda.time_call", ("128", "12")))
    assert (wrong.outcome, wrong.samples) == (Outcome.WRONG, ())
    assert "4096 of 12288 output values are unwritten" in wrong.reason
    assert [each.outcome for each in results.values()] == [Outcome.OK] * 3
    assert "wrong: Cuda on 0.35.0" in bench("kernreg", "show", "vllm", status=1)
