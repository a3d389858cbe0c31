"""Choosing the timer that works on this machine."""

import os
from collections.abc import Callable
from contextlib import closing

from kernreg.environment.installation import Installation
from kernreg.errors import KernregError
from kernreg.measure import process
from kernreg.model.measurement import Gpu, Timer
from kernreg.worker.messages import Probe, Problem

_TIMEOUT = 300


def choose_timer(gpu: Gpu | None, stack: Callable[[], Installation]) -> tuple[Timer, str]:
    """The timer, and why tracing does not work if that is the case.

    Each is tried on the torch of `stack`, in a process of its own, for it may crash or hang.
    """
    asked = os.environ.get("KERNREG_TIMER", "").lower()
    if asked not in ("", Timer.TRACE, Timer.EVENTS):
        raise KernregError(f"KERNREG_TIMER is {asked!r}. Set it to trace or events, or unset it.")
    if not gpu:
        return Timer.CPU, ""

    problem: Problem | None = None
    for timer in [Timer(asked)] if asked else [Timer.TRACE, Timer.EVENTS]:
        earlier = problem
        with closing(process.launch(stack(), {})) as worker:
            problem = worker.ask(Probe(timer), _TIMEOUT)
        if problem is None:
            return timer, earlier.reason if earlier else ""
    assert problem is not None
    raise KernregError(
        f"{stack().host} cannot time the {gpu.name} by {timer}: {problem.reason}. "
        "Set KERNREG_PYTHON to a Python whose torch can, or hide the GPU with "
        "CUDA_VISIBLE_DEVICES=''."
    )
