"""Finding the buffers that hold the answer before the call, and so would pass any check."""

import itertools
from contextlib import suppress

import torch

from kernreg.worker.checks.outputs import Parts
from kernreg.worker.checks.tolerance import Tolerance, verify
from kernreg.worker.reachable import reachable
from kernreg.workload import Workload, WrongOutput

_FIRST_VALUES = 4096


def holding_the_answer(
    workload: Workload, expected: Parts, tolerance: Tolerance
) -> list[torch.Tensor]:
    """Return the workload's own tensors that agree with a part of the reference already."""
    packages = {owner.__module__.partition(".")[0] for owner in type(workload).__mro__}
    own = itertools.takewhile(lambda found: found.is_own, reachable(workload, packages))
    tensors = [value for _, value, _ in own if issubclass(type(value), torch.Tensor)]
    return [
        tensor
        for tensor in tensors
        for path, wanted in expected.items()
        if isinstance(wanted, torch.Tensor) and _starts_alike(tensor, wanted)
        if passes(path, tensor, wanted, tolerance)
    ]


def passes(path: str, tensor: torch.Tensor, wanted: torch.Tensor, tolerance: Tolerance) -> bool:
    with suppress(WrongOutput, RuntimeError):
        verify({path: tensor.detach()}, {path: wanted}, tolerance)
        return True
    return False


def _starts_alike(tensor: torch.Tensor, wanted: torch.Tensor) -> bool:
    """This quick and lenient test spares most inputs a comparison of all their values."""
    with suppress(RuntimeError):
        if tensor.shape == wanted.shape and wanted.numel() and 0 not in tensor.stride():
            row = (0,) * (wanted.ndim - 1)
            starts = (each.detach()[row].flatten()[:_FIRST_VALUES] for each in (tensor, wanted))
            got, want = (start.cpu().double() for start in starts)
            return bool(torch.where(got == want, 0, got - want).norm() <= want.norm() / 2)
    return False
