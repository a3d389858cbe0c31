"""Finding the buffers that hold the answer before the call, and so would pass any check."""

import itertools
from collections.abc import Callable
from contextlib import suppress

import torch

from kernreg.worker.call import Call
from kernreg.worker.checks.outputs import Parts, digest_of, parts_of
from kernreg.worker.checks.tolerance import Tolerance
from kernreg.worker.memory import overwrite
from kernreg.worker.reachable import reachable
from kernreg.workload import Workload

_FIRST_VALUES = 4096


def holding_the_answer(
    workload: Workload, expected: Parts, tolerance: Tolerance
) -> list[torch.Tensor]:
    """Return the workload's own tensors that already agree with a part of the reference."""
    packages = {owner.__module__.partition(".")[0] for owner in type(workload).__mro__}
    own = itertools.takewhile(lambda found: found.is_own, reachable(workload, packages))
    tensors = [found.value for found in own if issubclass(type(found.value), torch.Tensor)]
    answers = []
    for tensor, (path, wanted) in itertools.product(tensors, expected.items()):
        with suppress(RuntimeError):  # torch cannot compare some types, such as fp4.
            is_candidate = isinstance(wanted, torch.Tensor) and _starts_alike(tensor, wanted)
            if is_candidate and tolerance.accepts({path: tensor.detach()}, {path: wanted}):
                answers.append(tensor)
    return answers


def _starts_alike(tensor: torch.Tensor, wanted: torch.Tensor) -> bool:
    """This quick and lenient test spares most inputs a comparison of all their values."""
    if tensor.shape != wanted.shape or not wanted.numel() or 0 in tensor.stride():
        return False
    first_row = (0,) * (wanted.ndim - 1)
    starts = (t.detach()[first_row].flatten()[:_FIRST_VALUES] for t in (tensor, wanted))
    got, want = (start.cpu().double() for start in starts)
    return bool(torch.where(got == want, 0, got - want).norm() <= want.norm() / 2)


def is_written(call: Call, find: Callable[[], torch.Tensor]) -> bool:
    """Clear a tensor for one call, and return whether the call writes to it.

    It gets zeros, because poison in an input of indices could crash the kernel. `find` returns the
    tensor once the call is ready, since `setup` may have made it anew.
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
