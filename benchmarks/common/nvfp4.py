"""NVFP4 in plain torch: 4-bit floats (e2m1), with one 8-bit scale (e4m3) for each 16 of them.

The layout is as flashinfer's source has it. It has never been compared with Blackwell's output.
"""

import torch

BLOCK = 16
_MAGNITUDES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
_SIGN = 8
_LARGEST_SCALE = 448


def quantize(x, global_scale):
    """Return packed values [M, K/2], the even one in the low nibble, and their tiled scales."""
    blocks = x.float().unflatten(-1, (-1, BLOCK))
    scales = global_scale * blocks.abs().amax(-1) / _MAGNITUDES[-1]
    scales = scales.clamp(max=_LARGEST_SCALE).to(torch.float8_e4m3fn)
    scaled = (blocks * global_scale / scales.float()[..., None]).nan_to_num().flatten(1)

    magnitudes = torch.tensor(_MAGNITUDES, device=x.device)
    midpoints = (magnitudes[1:] + magnitudes[:-1]) / 2
    down, up = (
        torch.bucketize(scaled.abs(), midpoints, right=right, out_int32=True)
        for right in (False, True)
    )
    codes = torch.where(down % 2 == 0, down, up)  # a tie goes to the even code
    codes = (codes + _SIGN * scaled.signbit()).to(torch.uint8)
    return codes[:, 0::2] | codes[:, 1::2] << 4, _tiled(scales.view(torch.uint8))


def dequantize(packed, tiled, global_scale):
    """Return the values, and the scales that pad the tiles, which should all be zero."""
    rows, blocks = len(packed), 2 * packed.shape[1] // BLOCK
    scales = _untiled(tiled, blocks).view(torch.float8_e4m3fn).float()
    padding = torch.cat([scales[rows:].flatten(), scales[:rows, blocks:].flatten()])

    magnitudes = torch.tensor(_MAGNITUDES, device=packed.device)
    codes = torch.stack([packed & 15, packed >> 4], dim=-1).view(rows, blocks, BLOCK)
    values = torch.cat([magnitudes, -magnitudes])[codes.int()]
    return (values * scales[:rows, :blocks, None] / global_scale).flatten(1), padding


def _tiled(scales):
    """A tile holds 128 rows of 4 blocks. In it, rows that lie 32 apart are neighbours."""
    rows, blocks = scales.shape
    padded = torch.nn.functional.pad(scales, (0, -blocks % 4, 0, -rows % 128))
    return padded.view(-1, 4, 32, padded.shape[1] // 4, 4).transpose(1, 3).reshape(padded.shape)


def _untiled(tiled, blocks):
    across = -(-blocks // 4)
    return tiled.reshape(-1, across, 32, 4, 4).transpose(1, 3).reshape(-1, 4 * across)
