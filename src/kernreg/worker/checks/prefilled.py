"""Finding the buffers that hold the answer before the call, and so would pass any check."""

import itertools
from collections.abc import Callable
from contextlib import suppress

import torch

from kernreg.worker.call import Call
from kernreg.worker.checks.digest import digest_of
from kernreg.worker.checks.outputs import Parts, parts_of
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


def is_written(call: Call, find: Callable[[], torch.Tensor]) -> bool:
    """Clear a tensor for one call, and return whether the call writes to it.

    It gets zeros, because poison in an input of indices could crash the kernel. `find` returns it
    once the call is ready, since `setup` may have made it anew.
    """
    run, tensor = call.ready(), find()
    original = tensor.clone()
    try:
        overwrite(tensor, torch.zeros_like(tensor))
        cleared = digest_of(parts_of(tensor).values())
        with suppress(Exception):  # The tensor is an input, and the call has refused the zeros.
            run()
        call.synchronize()
        return digest_of(parts_of(tensor).values()) != cleared
    finally:
        overwrite(tensor, original)


def overwrite(tensor: torch.Tensor, values: torch.Tensor) -> None:
    with torch.inference_mode():  # An inference tensor can be written in no other mode.
        tensor.copy_(values)


def _starts_alike(tensor: torch.Tensor, wanted: torch.Tensor) -> bool:
    """This quick and lenient test spares most inputs a comparison of all their values."""
    with suppress(RuntimeError):
        if tensor.shape == wanted.shape and wanted.numel() and 0 not in tensor.stride():
            row = (0,) * (wanted.ndim - 1)
            starts = (each.detach()[row].flatten()[:_FIRST_VALUES] for each in (tensor, wanted))
            got, want = (start.cpu().double() for start in starts)
            return bool(torch.where(got == want, 0, got - want).norm() <= want.norm() / 2)
    return False
