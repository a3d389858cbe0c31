"""Comparing an output with its reference."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from kernreg.worker.workload import WrongOutput

# Compared in pieces, because a float64 copy of a large output would not fit beside it.
_PIECE = 1 << 24
# One bad element barely moves the norm of a large tensor, so each has a limit of its own:
# this many tolerances of the reference's largest value.
_ELEMENT_TOLERANCES = 10


def as_tensors(value: object) -> list[torch.Tensor]:
    items: list[Any] = list(value) if isinstance(value, tuple | list) else [value]
    if not items or not all(isinstance(item, torch.Tensor) for item in items):
        raise TypeError(
            "the time_ method and reference must return a tensor or a tuple of tensors, "
            f"not {type(value).__name__}"
        )
    return [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in items]


def verify(
    output: object,
    expected: Sequence[torch.Tensor],
    tolerance: float,
    allclose: tuple[float, float] | None = None,
) -> float:
    """The largest relative error, ‖output − reference‖ / ‖reference‖, among the tensors."""
    tensors, expected = as_tensors(output), as_tensors(expected)
    shapes, wanted = ([tuple(tensor.shape) for tensor in each] for each in (tensors, expected))
    if shapes != wanted:
        raise WrongOutput(f"the output has shapes {shapes}, and the reference {wanted}")
    pairs = zip(tensors, expected, strict=True)
    return max(_verify_one(*pair, tolerance, allclose) for pair in pairs)


def _verify_one(
    output: torch.Tensor,
    expected: torch.Tensor,
    tolerance: float,
    allclose: tuple[float, float] | None,
) -> float:
    if not output.numel() or _equal(output, expected):
        return 0.0
    error_squares = reference_squares = worst = largest = 0.0
    not_finite = not_close = 0
    for got, want in zip(*(t.flatten().split(_PIECE) for t in (output, expected)), strict=True):
        got, want = got.double(), want.to(got.device).double()
        if want.isnan().any():
            raise ValueError("the reference holds NaN")
        difference = torch.where(got == want, 0.0, got - want).abs()  # equal infinities agree
        finite = want.nan_to_num(posinf=0.0, neginf=0.0).abs()
        not_finite += int((~difference.isfinite()).sum())
        if allclose:
            not_close += int((difference > allclose[0] * finite + allclose[1]).sum())
        error_squares += float(difference.square().sum())
        reference_squares += float(finite.square().sum())
        worst, largest = max(worst, float(difference.max())), max(largest, float(finite.max()))

    if not_finite:
        raise WrongOutput(
            f"{not_finite} of {output.numel()} output values are unwritten, NaN or infinite"
        )
    error = math.sqrt(error_squares / (reference_squares or 1.0))
    if error > tolerance:
        raise WrongOutput(f"the relative error is {error:.3g}, and {tolerance:g} is allowed")
    if worst > _ELEMENT_TOLERANCES * tolerance * (largest or 1.0):
        raise WrongOutput(f"one value is off by {worst:.3g}, where the largest is {largest:.3g}")
    if allclose and not_close:
        raise WrongOutput(
            f"{not_close} of {output.numel()} output values are beyond "
            f"rtol {allclose[0]:g} and atol {allclose[1]:g}"
        )
    # float64 rounds large integers, so equality is asked of them as they are.
    if tolerance == 0 and not output.is_floating_point() and output.dtype == expected.dtype:
        raise WrongOutput("the output differs from the reference")
    return error


def _equal(output: torch.Tensor, expected: torch.Tensor) -> bool:
    return output.dtype == expected.dtype and output.equal(expected.to(output.device))
