"""Comparing an output with its reference, within a tolerance."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from kernreg.text import clipped, some
from kernreg.worker.checks.outputs import Parts, is_random, leaves
from kernreg.worker.suite import overrides
from kernreg.workload import Workload, WrongOutput

# Tensors are compared in pieces, because a float64 copy of a large output would not fit beside it.
PIECE = 1 << 24
# One bad element barely moves the norm of a large tensor, so each element has a limit as well:
# this many times the tolerance, times the reference's largest value.
_ELEMENT_TOLERANCES = 10
# Integers of up to this many bytes hold quantised values. Wider ones are indices and counts.
_QUANTISED_BYTES = 2


@dataclass(frozen=True)
class Tolerance:
    stated: Any = None
    """The workload's own `tolerance`: a number, numbers nested as the output is, or None."""
    allclose: tuple[float, float] | None = None

    @classmethod
    def of(cls, workload: Workload) -> "Tolerance":
        is_stated = workload.allclose or overrides(workload, "tolerance")
        return cls(workload.tolerance if is_stated else None, workload.allclose)

    @property
    def by_path(self) -> dict[str, Any]:
        """The entries of a nested tolerance. Each applies to the parts whose paths start so."""
        return {} if hasattr(self.stated, "__float__") else leaves(self.stated or ())

    def at(self, path: str, dtype: torch.dtype, output: Parts) -> float:
        """Return the tolerance for one part of the output."""
        if hasattr(self.stated, "__float__"):
            # A token id that is off by 100 has a tiny relative error, so a number that is meant
            # for the output's floats must not apply to it.
            is_index = dtype is torch.bool or dtype.itemsize > _QUANTISED_BYTES
            is_exact = is_index and not dtype.is_floating_point and has_floats(output)
            return 0 if is_exact else float(self.stated)
        for prefix, tolerance in self.by_path.items():
            if path.startswith(prefix):
                return float(tolerance)
        default: Any = Workload.tolerance
        return default if dtype.is_floating_point else 0

    def verify(self, output: Parts, expected: Parts) -> float | None:
        """Return the parts' largest ‖output − reference‖ / ‖reference‖, or raise WrongOutput.

        Random parts are left to `distribution.verify`. If all parts are random, return None.
        """
        if output.keys() != expected.keys():
            raise WrongOutput(
                f"the output has parts {some(output)}, and the reference {some(expected)}"
            )
        errors = []
        for path, want in expected.items():
            got = output[path]
            is_tensor = isinstance(got, torch.Tensor)
            try:
                if is_tensor and isinstance(want, torch.Tensor):
                    errors.append(self._error(got, want, self.at(path, got.dtype, output)))
                elif not (is_tensor and is_random(want)):
                    if is_tensor or isinstance(want, torch.Tensor) or got != want:
                        raise WrongOutput(
                            f"the output is {_shown(got)}, and the reference {_shown(want)}"
                        )
                    errors.append(0.0)
            except WrongOutput as wrong:
                where = f"in part {path}, " if len(expected) > 1 else ""
                raise WrongOutput(f"{where}{wrong}") from None
        return max(errors, default=None)

    def accepts(self, output: Parts, expected: Parts) -> bool:
        try:
            self.verify(output, expected)
        except WrongOutput:
            return False
        return True

    def can_fail(self, expected: Parts) -> bool:
        """Return False if there is no value to compare, or if all zeros would pass."""
        return any(
            part.numel() and (self.at(path, part.dtype, expected) < 1 or self.allclose)
            if isinstance(part, torch.Tensor)
            else part is not None
            for path, part in expected.items()
        )

    def _error(self, output: torch.Tensor, expected: torch.Tensor, tolerance: float) -> float:
        if output.shape != expected.shape:
            shapes = tuple(output.shape), tuple(expected.shape)
            raise WrongOutput("the output has shape {}, and the reference {}".format(*shapes))
        size, same_type = output.numel(), output.dtype == expected.dtype
        if not size or (same_type and output.equal(expected.to(output.device))):
            return 0.0
        # float64 rounds large integers, so those are compared as they are.
        if not (tolerance or output.is_floating_point() or expected.is_floating_point()):
            if differing := int((output.long() != expected.to(output.device).long()).sum()):
                raise WrongOutput(
                    f"{differing} of {size} output values differ from the reference, and "
                    "integers must be equal unless the workload sets a tolerance for them"
                )
            return 0.0
        error_squares = reference_squares = worst = largest = 0.0
        not_finite = not_close = 0
        rtol, atol = self.allclose or (0, 0)
        for got, want in zip(*(t.flatten().split(PIECE) for t in (output, expected)), strict=True):
            got, want = got.double(), want.to(got.device).double()
            difference = torch.where(got == want, 0.0, got - want).abs()  # Equal infinities agree.
            finite = want.nan_to_num(posinf=0.0, neginf=0.0).abs()
            not_finite += int((~difference.isfinite()).sum())
            if self.allclose:
                not_close += int((difference > rtol * finite + atol).sum())
            error_squares += float(difference.square().sum())
            reference_squares += float(finite.square().sum())
            worst, largest = max(worst, float(difference.max())), max(largest, float(finite.max()))

        if not_finite:
            raise WrongOutput(
                f"{not_finite} of {size} output values are unwritten, NaN or infinite"
            )
        error = math.sqrt(error_squares / (reference_squares or 1.0))
        if error > tolerance:
            raise WrongOutput(f"the relative error is {error:.3g}, and {tolerance:g} is allowed")
        if worst > _ELEMENT_TOLERANCES * tolerance * (largest or 1.0):
            raise WrongOutput(
                f"one value is off by {worst:.3g}, where the largest is {largest:.3g}"
            )
        if not_close:
            raise WrongOutput(
                f"{not_close} of {size} output values are beyond rtol {rtol:g} and atol {atol:g}"
            )
        return error


def has_floats(output: Parts) -> bool:
    return any(isinstance(p, torch.Tensor) and p.is_floating_point() for p in output.values())


def _shown(part: object) -> str:
    return "a tensor" if isinstance(part, torch.Tensor) else clipped(repr(part), 60)
