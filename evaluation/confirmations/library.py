"""A library of small kernels. Each of its releases is this file, with its own `RELEASE`.

`churn` does 2% more work on the device in each release, and `checked` 10% more on the host.
Nothing else changes.
"""

import torch
import triton
import triton.language as tl

RELEASE = 0
DEVICE_STEP, HOST_STEP = 1.02, 1.1


@triton.jit(do_not_specialize=["turns"])
def _churn(x, out, turns, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at)
    total = value
    for _ in range(turns):
        total = total * 0.5 + value
    tl.store(out + at, total)


def double(x, turns=32):
    out = torch.empty_like(x)
    _churn[(x.numel() // 1024,)](x, out, turns, 1024)
    return out


def churn(x, turns):
    return double(x, round(turns * DEVICE_STEP**RELEASE))


def _validate(number):
    return isinstance(number, int) and number >= 0


def checked(x, checks):
    """Its Python is nearly all of its host time, and the launch the rest."""
    for number in range(round(checks * HOST_STEP**RELEASE)):
        _validate(number)
    return x + x


def layer(x, w):
    hidden = torch.nn.functional.layer_norm(x, x.shape[1:])
    return x + torch.nn.functional.silu(hidden @ w) * hidden


def softmax(x):
    return torch.softmax(x, dim=1)
