"""Each shared operation's check passes a right kernel in low precision, and no known wrong one.

A kernel here is plain torch, written apart from the reference. `fault` names what it gets wrong.
"""

import importlib
import itertools

import pytest
import torch
from torch.nn import functional

from kernreg import WrongOutput
from kernreg.model.measurement import Outcome
from kernreg.worker.checks import distribution
from support import workloads_of

CHECKS = []


def kernel_of(shapes, *faults):
    def add(kernel):
        CHECKS.extend(
            pytest.param(name, shape, kernel, fault, id=f"{name}-{fault}")
            for (name, shape), fault in itertools.product(shapes.items(), ["", *faults])
        )
        return kernel

    return add


def operation(name, shape):
    workloads_of("torch")
    module, _, name = name.partition(".")
    base = getattr(importlib.import_module(f"common.ops.{module}"), name)
    workload = type(name, (base,), {"device": "cpu", "bind": lambda self, kernel: None})()
    workload.setup(*shape)
    return workload


ATTENTION = {
    "attention.Decode": (3, (300, 2049), 4, 2, 32),
    "attention.Prefill": (3, (1, 70), 4, 2, 32),
    "attention.Extend": (3, (1, 70), (0, 300), 4, 2, 32),
}


@kernel_of({"attention.LatentDecode": (2, 2048, 16, 512, 64)}, "last key", "scale")
@kernel_of(ATTENTION, "last key", "scale", "page order", "KV head")
def attention(w, fault):
    pages, outputs = w.paged(), []
    for request, q in enumerate(w.q.split(w.queries)):
        own = pages.indices[pages.starts[request] : pages.starts[request + 1]]
        assert own.equal(pages.table[request, : len(own)])
        length = 16 * (len(own) - 1) + int(pages.last[request]) - (fault == "last key")
        own = own.sort().values if fault == "page order" else own
        k, v = (cache[own].flatten(0, 1)[:length].transpose(0, 1) for cache in pages[:2])
        k = k.roll(1, 0) if fault == "KV head" else k
        seen = torch.ones(len(q), length, dtype=torch.bool).tril(length - len(q))
        scale = w.scale * (1.05 if fault == "scale" else 1)
        attend = functional.scaled_dot_product_attention
        outputs.append(attend(q.transpose(0, 1), k, v, seen, scale=scale, enable_gqa=True))
    return torch.cat(outputs, 1).transpose(0, 1)


@kernel_of({"attention.MergeStates": (9, 4, 32)}, "base 2")
def merge(w, fault):
    a, b = (2**each if fault else each.exp() for each in w.lses)
    total = a[..., None] * w.outputs[0] + b[..., None] * w.outputs[1]
    return (total / (a + b)[..., None]).bfloat16(), (a + b).log()


@kernel_of({"attention.CacheWrite": (20, 2, 8)}, "last token")
def write(w, fault):
    for cache, new in zip(w.caches, (w.k, w.v), strict=True):
        for token, slot in enumerate(w.slots[: -1 if fault else None]):
            cache[divmod(int(slot), w.page)] = new[token]
    return w.caches


def normed(x, fault):
    x = x - x.mean(-1, keepdim=True) if fault == "centred" else x
    unit = functional.rms_norm(x, x.shape[-1:], eps=1e-6)
    return unit * x[:1].norm() ** -1 * x.norm(dim=-1, keepdim=True) if fault == "one row" else unit


NORM_FAULTS = ("centred", "one row")


@kernel_of({"layers.RmsNorm": (16, 256), "layers.HugeRmsNorm": (16, 256)}, *NORM_FAULTS)
def rms_norm(w, fault):
    return normed(w.x, fault) * w.weight


@kernel_of({"layers.AddRmsNorm": (16, 256)}, *NORM_FAULTS, "old residual")
def add_rms_norm(w, fault):
    total = w.x + w.residual
    return normed(total, fault) * w.weight, w.residual if fault == "old residual" else total


@kernel_of({"layers.L2Norm": (4, 4, 128)}, "mean")
def l2_norm(w, fault):
    return normed(w.x, "") if fault else functional.normalize(w.x)


@kernel_of({"layers.GatedRmsNorm": (4, 4, 128)}, "gate first")
def gated_norm(w, fault):
    gate = functional.silu(w.gate)
    return w.weight * (normed(w.x * gate, "") if fault else normed(w.x, "") * gate)


@kernel_of({"layers.SiluAndMul": (16, 64)}, "GELU")
def silu_and_mul(w, fault):
    return (functional.gelu if fault else functional.silu)(w.x[:, :64]) * w.x[:, 64:]


@kernel_of({"layers.Rotary": (16, 4, 2, 32)}, "position", "interleaved")
def rotary(w, fault):
    angles = (w.positions + (fault == "position"))[:, None, None] / 1e4 ** (torch.arange(16) / 16)
    cos, sin = angles.cos().bfloat16(), angles.sin().bfloat16()
    for x in (w.q, w.k):
        a, b = (x[..., ::2], x[..., 1::2]) if fault == "interleaved" else x.chunk(2, -1)
        x.copy_(torch.cat([a * cos - b * sin, b * cos + a * sin], -1))
    return w.q, w.k


def quantized(x, group, dtype, fault=""):
    largest, groups = 127 if dtype == torch.int8 else 448, x.float().unflatten(-1, (-1, group))
    peaks = groups.abs().amax(-1, keepdim=True).clamp(min=0 if fault == "empty row" else 1e-10)
    exact = groups * (largest / (peaks.max() if fault == "one scale" else peaks))
    if fault == "truncated" and dtype != torch.int8:
        exact = (exact.view(torch.int32) >> 20 << 20).view(torch.float32)
    elif fault != "truncated" and dtype == torch.int8:
        exact = exact.round()
    scales = peaks.where(~exact.isnan().any(-1, keepdim=True), torch.nan) / largest
    return exact.flatten(-2).to(dtype), scales[..., 0]


@kernel_of(
    {f"quantization.{name}": (16, 1024) for name in ("PerTokenInt8", "PerTokenFp8", "PerGroupFp8")},
    *("truncated", "one scale", "empty row"),
)
def quantize(w, fault):
    return quantized(w.x, w.group or 1024, getattr(torch, w.codes), fault)


@kernel_of(
    {f"gemm.{name}": (16, 256, 4096) for name in ("ScaledFp8", "BlockFp8", "BlockInt8")},
    *("last tile", "scales"),
)
def gemm(w, fault):
    a_scales, b_scales = w.a_scales.expand(-1, 32), w.b_scales.expand(-1, 32)
    b_scales = b_scales.roll(int(fault == "scales"), 0).repeat_interleave(256 // len(b_scales), 0)
    tiles = zip(w.a.float().split(128, 1), w.b.float().split(128, 1), strict=True)
    sums = [a @ b.T * a_scales[:, [k]] * b_scales[:, k] for k, (a, b) in enumerate(tiles)]
    return sum(sums[: -1 if fault == "last tile" else None]).bfloat16()


@kernel_of({"gemm.W4A16": (16, 64, 512)}, "zero point")
def w4a16(w, fault):
    weights = (w.b.view(64, 4, 128).bfloat16() - (7 if fault else 8)) * w.b_scales[..., None]
    return functional.linear(w.a, weights.flatten(1))


@kernel_of(
    dict.fromkeys(("moe.FusedMoe", "moe.BlockFp8Moe"), (6, 12, 8, 128, 256)),
    *("last expert", "equal shares", "gate and up"),
)
def moe(w, fault):
    def project(x, weights, scales):
        if scales is None:
            return weights[expert] @ x
        codes, sizes = quantized(x, 128, weights.dtype)
        wide = weights[expert].float() * torch.kron(scales[expert], torch.ones(128, 128))
        return (wide @ (codes.float() * sizes.repeat_interleave(128))).bfloat16()

    total = torch.zeros_like(w.x)
    for token, rank in itertools.product(range(6), range(8 - (fault == "last expert"))):
        expert = w.chosen[token, rank]
        gate, up = project(w.x[token], w.w1, w.w1_scales).chunk(2)
        gate, up = (up, gate) if fault == "gate and up" else (gate, up)
        share = 1 / 8 if fault == "equal shares" else w.shares[token, rank]
        total[token] += share * project(functional.silu(gate) * up, w.w2, w.w2_scales)
    return total


@kernel_of({"delta_net.DeltaRuleStep": (3, 1, 2, 4, 16, 8)}, "no correction", "head order")
@kernel_of(
    {"delta_net.ChunkedDeltaRule": (2, 70, 2, 4, 16, 8)},
    *("no correction", "head order", "no decay", "state lost"),
)
def delta_rule(w, fault):
    out, states = torch.empty_like(w.v), w.state.clone()
    for request, head in itertools.product(range(len(out)), range(4)):
        own, state = head % 2 if fault == "head order" else head // 2, states[request, head]
        q, k = (functional.normalize(x[request, :, own]).float() for x in (w.q, w.k))
        for at, beta in enumerate(w.beta[request, :, head]):
            state *= 1 if fault == "no decay" else w.log_decay[request, at, head].exp()
            state *= not (fault == "state lost" and at == 64)
            known = state @ k[at] * (fault != "no correction")
            state += torch.outer(beta * (w.v[request, at, head] - known), k[at])
            out[request, at, head] = state @ q[at] / 4
    return out, states


@kernel_of({"delta_net.CausalConv1d": (2, 9, 8, 4)}, "state ignored", "reversed")
def conv1d(w, fault):
    seen = torch.cat([w.state * (fault != "state ignored"), w.x], 1)
    weight = w.weight.flip(1) if fault == "reversed" else w.weight
    out = functional.conv1d(seen.mT, weight[:, None], groups=8).mT
    return functional.silu(out), seen[:, -3:]


@pytest.mark.parametrize(("name", "shape", "kernel", "fault"), CHECKS)
def test_a_workers_check(take, name, shape, kernel, fault):
    workloads_of("torch")
    source = f"""
        from common.ops import {name.partition(".")[0]}
        from kernreg import Cases
        from {__name__} import {kernel.__name__} as kernel

        class W({name}):
            device, params, presets = "cpu", Cases([{shape}]), {{}}
            def bind(self, _):
                return lambda: kernel(self, {fault!r})
    """
    answer = take(source, shape=tuple(map(repr, shape)), metrics=("track_error",))
    if fault:
        assert answer.outcome is Outcome.WRONG, answer
    else:
        assert "track_error" in answer.values, answer
        assert min(answer.facts.values()) > 0


@pytest.mark.parametrize(("top_k", "top_p"), [(50, None), (None, 0.9), (50, 0.9)])
def test_a_sampler_must_keep_its_cut_offs(top_k, top_p):
    def draws(k, p, temperature=1.0):
        ranked, tokens = (workload.logits / temperature).topk(k or 5000)
        chances = ranked.softmax(-1)
        chances[:, 1:][chances.cumsum(-1)[:, :-1] >= (p or 2)] = 0
        return tokens.gather(-1, chances.multinomial(2500, replacement=True)).T

    torch.manual_seed(0)
    workload = operation("sampling.Sampling", (8, 5000))
    workload.top_k, workload.top_p = top_k, top_p
    expected = workload.reference()
    distribution.verify(draws(top_k, top_p), expected, workload.tolerance)
    for wrong in (draws(None, None), draws(1, None), draws(top_k, top_p, 0.5)):
        with pytest.raises(WrongOutput):
            distribution.verify(wrong, expected, workload.tolerance)


def test_flops_count_what_the_causal_mask_leaves():
    shape = (1, 2, 3, 4, 2, 8)
    assert operation("attention.Extend", shape).facts(*shape)["flops"] == (4 + 5) * 4 * 8 * 2 * 2


def test_an_extension_knows_its_new_tokens():
    prefix, new = operation("attention.Extend", (2, (1, 2), (0, 3), 2, 1, 8)).slots()
    assert (prefix.tolist(), new.tolist()) == ([1, 2, 3], [0, 4, 5])
