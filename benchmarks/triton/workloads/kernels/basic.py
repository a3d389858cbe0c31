"""This folder has no `__init__.py`, so listing the workloads needs no triton."""

import triton
import triton.language as tl


@triton.jit
def column_max(tiles, out, columns, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    row, start = tl.program_id(0), tl.program_id(1) * WIDTH
    tile = tiles.load([row * ROWS, start])
    tl.store(out + row * columns + start + tl.arange(0, WIDTH), tl.max(tile, axis=0))


@triton.jit
def matmul(a, b, out, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """out = a @ b.T, for n and k that are whole numbers of blocks."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    inside, depth = rows[:, None] < m, tl.arange(0, BK)
    a_block = a + rows[:, None] * k + depth[None, :]
    b_block = b + columns[None, :] * k + depth[:, None]
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, k, BK):
        total = tl.dot(tl.load(a_block, mask=inside, other=0), tl.load(b_block), total)
        a_block += BK
        b_block += BK
    tl.store(out + rows[:, None] * n + columns[None, :], total, mask=inside)
