"""Comparing an output with its reference."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from kernreg.text import clipped, some
from kernreg.worker.checks.outputs import Parts, is_random, leaves
from kernreg.workload import Workload, WrongOutput, sets

# Compared in pieces, because a float64 copy of a large output would not fit beside it.
PIECE = 1 << 24
# One bad element barely moves the norm of a large tensor, so each has a limit of its own:
# this many tolerances of the reference's largest value.
_ELEMENT_TOLERANCES = 10
# Integers of up to this many bytes hold quantised values. Wider ones are indices and counts.
_QUANTISED_BYTES = 2


_Allclose = tuple[float, float] | None


@dataclass(frozen=True)
class Tolerance:
    stated: Any = None
    """What the workload sets: a number, numbers that are nested as the output is, or nothing."""
    allclose: _Allclose = None

    @classmethod
    def of(cls, workload: Workload) -> "Tolerance":
        stated = workload.allclose or sets(workload, "tolerance")
        return cls(workload.tolerance if stated else None, workload.allclose)

    @property
    def _by_path(self) -> dict[str, Any]:
        return {} if hasattr(self.stated, "__float__") else leaves(self.stated or ())

    def strays(self, parts: Parts) -> list[str]:
        """The paths that it names, and that no part has."""
        return [start for start in self._by_path if not any(p.startswith(start) for p in parts)]

    def at(self, path: str, dtype: torch.dtype, *, beside_floats: bool) -> float:
        """For one part of an output."""
        stated = self.stated
        if hasattr(stated, "__float__"):
            index = dtype is torch.bool or dtype.itemsize > _QUANTISED_BYTES
            # The error of token ids is no rounding, so a number meant for floats is not theirs.
            return 0 if index and beside_floats and not dtype.is_floating_point else float(stated)
        for start, own in self._by_path.items():
            if path.startswith(start):
                return float(own)
        usual: Any = Workload.tolerance
        return usual if dtype.is_floating_point else 0


def verify(output: Parts, expected: Parts, tolerance: Tolerance) -> float | None:
    """The largest relative error, ‖output − reference‖ / ‖reference‖, among the tensors.

    Random parts are left to `distribution.verify`, and if all are, there is no error.
    """
    if output.keys() != expected.keys():
        raise WrongOutput(
            f"the output has parts {some(output)}, and the reference {some(expected)}"
        )
    beside_floats, errors = has_floats(output), []
    for path, want in expected.items():
        got, of_part = output[path], f"in part {path}, " * (len(expected) > 1)
        tensors = isinstance(got, torch.Tensor), isinstance(want, torch.Tensor) or is_random(want)
        if not all(tensors):
            if any(tensors) or got != want:
                raise WrongOutput(
                    f"{of_part}the output is {_shown(got)}, and the reference {_shown(want)}"
                )
            errors.append(0.0)
        elif not is_random(want):
            allowed = tolerance.at(path, got.dtype, beside_floats=beside_floats)
            try:
                errors.append(_verify_one(got, want, allowed, tolerance.allclose))
            except WrongOutput as wrong:
                raise WrongOutput(f"{of_part}{wrong}") from None
    return max(errors, default=None)


def can_fail(expected: Parts, tolerance: Tolerance) -> bool:
    """Return False if there is no value to compare, or if even zeros would pass for every part."""

    def is_telling(path: str, part: object) -> bool:
        if not isinstance(part, torch.Tensor):
            return part is not None
        allowed = tolerance.at(path, part.dtype, beside_floats=has_floats(expected))
        return bool(part.numel()) and (allowed < 1 or bool(tolerance.allclose))

    return any(is_telling(path, part) for path, part in expected.items())


def has_floats(output: Parts) -> bool:
    return any(isinstance(p, torch.Tensor) and p.is_floating_point() for p in output.values())


def _shown(part: object) -> str:
    return "a tensor" if isinstance(part, torch.Tensor) else clipped(repr(part), 60)


def _verify_one(
    output: torch.Tensor, expected: torch.Tensor, tolerance: float, allclose: _Allclose
) -> float:
    if output.shape != expected.shape:
        shapes = (tuple(each.shape) for each in (output, expected))
        raise WrongOutput("the output has shape {}, and the reference {}".format(*shapes))
    if not output.numel() or _equal(output, expected):
        return 0.0
    # float64 rounds large integers, so equality is asked of them as they are.
    if not (tolerance or output.is_floating_point() or expected.is_floating_point()):
        if differing := int((output.long() != expected.to(output.device).long()).sum()):
            raise WrongOutput(
                f"{differing} of {output.numel()} output values differ from the reference, and "
                "integers must be equal unless the workload sets a tolerance for them"
            )
        return 0.0
    error_squares = reference_squares = worst = largest = 0.0
    not_finite = not_close = 0
    for got, want in zip(*(t.flatten().split(PIECE) for t in (output, expected)), strict=True):
        got, want = got.double(), want.to(got.device).double()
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
    return error


def _equal(output: torch.Tensor, expected: torch.Tensor) -> bool:
    return output.dtype == expected.dtype and output.equal(expected.to(output.device))
