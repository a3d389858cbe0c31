"""A kernel to try kernreg on. Delete it, and its line in library.toml, once yours is tracked."""

import torch
import triton
import triton.language as tl


@triton.jit
def rms_norm_kernel(x, weight, out, width, eps, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    at = tl.program_id(0).to(tl.int64) * width + columns
    row = tl.load(x + at, mask=inside, other=0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / width + eps)
    tl.store(out + at, row * scale * tl.load(weight + columns, mask=inside), mask=inside)


def rms_norm(x, weight, eps=1e-6):
    rows, width = x.shape
    out = torch.empty_like(x)
    block = triton.next_power_of_2(width)
    rms_norm_kernel[(rows,)](x, weight, out, width, eps, block, num_warps=8)
    return out
