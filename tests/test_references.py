"""The built-in workloads' references, each against a slow and literal statement of its formula."""

import itertools
import math
import struct

import pytest
import torch
from torch.nn import functional

from support import on_cpu, workloads_of


@pytest.fixture
def nvfp4():
    workloads_of("flashinfer")
    from common import nvfp4

    return nvfp4


def test_verify_attention():
    shape = context, draft, *_ = (10, 3, 4, 2, 8)
    workload = on_cpu("sglang", "verify_attention.Extend", shape)
    k, v = torch.cat([workload.k_cache, workload.k]), torch.cat([workload.v_cache, workload.v])
    for token in range(draft):
        seen = context + token + 1
        qkv = (x.double().transpose(0, 1) for x in (workload.q[[token]], k[:seen], v[:seen]))
        expected = functional.scaled_dot_product_attention(*qkv, enable_gqa=True)
        torch.testing.assert_close(workload.reference(*shape)[token], expected[:, 0])


@pytest.mark.parametrize(("name", "shape"), [("Cuda", (6, 3)), ("CudaGrouped", (6, 3, 2))])
def test_awq(name, shape):
    workload = on_cpu("vllm", f"awq.{name}", shape)
    assert workload.qweight.min() < 0 < workload.qweight.max()  # all 32 bits are used
    output, group = workload.reference(*shape), 6 // len(workload.scales)
    for row, column, (j, nibble) in itertools.product(
        range(6), range(3), enumerate([0, 4, 1, 5, 2, 6, 3, 7])
    ):
        words = workload.qweight[row, column], workload.qzeros[row // group, column]
        weight, zero = (int(f"{int(word) % 2**32:08x}"[7 - nibble], 16) for word in words)
        exact = (weight - zero) * float(workload.scales[row // group, 8 * column + j])
        assert output[row, 8 * column + j] == struct.unpack("e", struct.pack("e", exact))[0]


def test_turboquants_quality_figures():
    quality = workloads_of("lmcache")["turboquant.Encode"].facts.__globals__["quality"]
    original = torch.randn(2, 3, 8, 16, generator=torch.Generator().manual_seed(0)) + 1
    restored = original.round()
    distance = (original - restored).abs()
    assert quality(original, restored) == pytest.approx(
        {
            "correlation": float(torch.stack([original, restored]).flatten(1).corrcoef()[0, 1]),
            "mean_error": float(distance.mean()),
            "max_error": float(distance.max()),
        }
    )


@pytest.mark.parametrize(("rows", "columns"), [(17, 64), (128, 128), (130, 80), (257, 16)])
def test_nvfp4s_layout(nvfp4, rows, columns):
    x = torch.randn(rows, columns, generator=torch.Generator().manual_seed(rows))
    packed, scales = nvfp4.quantize(x, 0.625)
    across = math.ceil(columns / 64)
    assert (packed.dtype, packed.shape) == (torch.uint8, (rows, columns // 2))
    assert (scales.dtype, scales.shape) == (torch.uint8, (math.ceil(rows / 128) * 128, across * 4))

    expected = torch.zeros(scales.numel())
    for m, k in itertools.product(range(rows), range(columns // 16)):
        place = m // 128 * across * 512 + k // 4 * 512 + m % 32 * 16 + m % 128 // 32 * 4 + k % 4
        expected[place] = 0.625 * x[m, 16 * k : 16 * k + 16].abs().max() / 6
    assert scales.flatten().equal(expected.to(torch.float8_e4m3fn).view(torch.uint8))

    values, padding = nvfp4.dequantize(packed, scales, 0.625)
    assert len(padding) == scales.numel() - rows * columns // 16
    assert not padding.any()
    assert float((values - x).norm() / x.norm()) == pytest.approx(0.095, abs=0.006)


def test_nvfp4s_codes_ties_and_nibble_order(nvfp4):
    x = [6, -6, 0.5, -1.5, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 5.1, 0.26, -2.4, 0, 3]
    packed, scales = nvfp4.quantize(torch.tensor([x, [0] * 16]), 1.0)
    assert bytes(packed[0].tolist()).hex() == "f7b120426476c150"
    expected = [6, -6, 0.5, -1.5, 0, 1, 1, 2, 2, 4, 4, 6, 0.5, -2, 0, 3]
    assert nvfp4.dequantize(packed, scales, 1.0)[0].tolist() == [expected, [0] * 16]


def test_decode_attention():
    shape = batch, context, *_ = (2, 5, 4, 2, 8)
    workload = on_cpu("sglang", "decode_attention.Grouped", shape)
    k, v = (x.double().view(batch, context, 2, 8).transpose(1, 2) for x in (workload.k, workload.v))
    q = workload.q.double()[:, :, None]
    expected = functional.scaled_dot_product_attention(q, k, v, enable_gqa=True)
    torch.testing.assert_close(workload.reference(*shape), expected[:, :, 0])


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("attention.Math", (2, 1, 6, 3, 8)),
        ("attention.Default", (1, 6, 6, 3, 8)),
        ("convolution.Conv2d", (4, (5, 6))),
        ("convolution.Conv3d", (4, (3, 5, 6))),
        *((f"matmul.{name}", (16, 32, 48)) for name in ("Bf16", "ScaledFp8", "Backward")),
        *((f"norms.{name}", (3, 64)) for name in ("Rms", "Layer", "Compiled")),
        *((f"sampling.{name}", (2, 99)) for name in ("Softmax", "Cumsum", "Sort", "TopK")),
    ],
)
def test_numpy_gives_what_torch_does(name, shape):
    workload = on_cpu("torch", name, shape)
    workload.function = workload.time_call.__globals__.get("_norm_and_silu")  # not compiled
    outputs = workload.interpret(workload.time_call(*shape))
    both = (
        [each] if torch.is_tensor(each) else each for each in (outputs, workload.reference(*shape))
    )
    for output, reference in zip(*both, strict=True):
        assert output.shape == reference.shape
        assert (output - reference).norm() <= min(0.006, workload.tolerance or 1) * reference.norm()


def test_large_inputs_are_not_drawn_for_kernels_that_are_only_compiled(monkeypatch):
    workloads_of("torch")
    from common import inputs

    def large_and_small():
        stream = inputs.Inputs("cpu")
        return stream.normal(3, 4), stream.normal(8)

    monkeypatch.setattr(inputs, "_PIECE", 8)
    monkeypatch.setattr(torch, "empty", torch.zeros)
    large, small = large_and_small()
    monkeypatch.setenv("KERNREG_COMPILE_ONLY", "1")
    unfilled, same = large_and_small()
    assert large.all()
    assert unfilled.equal(torch.zeros_like(large))
    assert same.equal(small)


def test_inputs_are_splitmix64_whatever_torchs_generator_does():
    workloads_of("torch")
    from common.inputs import Inputs

    def literal(index):
        word = index
        for multiplier, shift in [
            (0x9E3779B97F4A7C15, 30),
            (0xBF58476D1CE4E5B9, 27),
            (0x94D049BB133111EB, 31),
        ]:
            word = word * multiplier % 2**64
            word ^= word >> shift
        return sum(struct.unpack("<4h", struct.pack("<Q", word))) * math.sqrt(3) / 2**16

    inputs = Inputs("cpu")
    drawn = torch.cat([inputs.normal(2, 5, dtype="float32").flatten() for _ in range(2)])
    assert drawn.tolist() == pytest.approx([literal(n) for n in range(1, 21)], rel=1e-6)
    many = inputs.normal(100_000, dtype="float32", scale=2)
    assert (float(many.mean()), float(many.std())) == pytest.approx((0, 2), abs=0.02)
