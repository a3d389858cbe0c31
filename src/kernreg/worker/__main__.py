"""The worker's main loop, which answers requests on an inherited socket until that is closed."""

import ctypes
import faulthandler
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from multiprocessing.connection import Connection

from kernreg.privacy import conceal
from kernreg.worker import describe, existing, origin
from kernreg.worker import messages as m
from kernreg.worker.ptx import with_driver_needed

_PR_SET_PDEATHSIG = 1
_ASSEMBLER = "TRITON_PTXAS_PATH"


def answer(request: m.Request) -> object:
    if isinstance(request, m.Probe):
        return _dispatch(request)
    suite = request.suite
    conceal(suite.named_values)
    makes_calls = isinstance(request, m.Take | m.Prepare | m.Compile)
    with origin.pinned(suite.origin), _restoring_assembler() if makes_calls else nullcontext():
        result = _dispatch(request)
    if isinstance(result, m.Problem):
        result = with_driver_needed(result, set(suite.origin.homes.values()))
    if isinstance(request, m.Load | m.Take | m.Compile | m.SetupCache | m.RunScript):
        return origin.violation(suite.origin) or result
    return result


@contextmanager
def _restoring_assembler() -> Iterator[None]:
    """Inductor points Triton at torch's ptxas, which would change the code of later workloads."""
    before = os.environ.get(_ASSEMBLER)
    try:
        yield
    finally:
        os.environ.pop(_ASSEMBLER, None)
        if before:
            os.environ[_ASSEMBLER] = before


def _dispatch(request: m.Request) -> object:
    """The modules that import torch are imported only once a request needs them."""
    if isinstance(request, m.Import | m.Describe):
        return describe.answer(request)
    if isinstance(request, m.Compile):
        from kernreg.worker import dry_run

        return dry_run.answer(request)
    if isinstance(request, m.SetupCache | m.RunScript) or (
        isinstance(request, m.Load | m.Start | m.Take) and request.suite.workdir
    ):
        return existing.answer(request)
    from kernreg.worker import serve

    return serve.probe(request.timer) if isinstance(request, m.Probe) else serve.answer(request)


def main() -> None:
    # Even a worker that hangs in a kernel must not outlive its parent and keep the GPU.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    faulthandler.enable()
    faulthandler.register(m.DUMP_STACK, chain=True)
    gc.disable()  # Collecting slows the imports and finds next to nothing. Start enables it again.
    connection: Connection[object, m.Request] = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    while True:
        try:
            request = connection.recv()
        except EOFError:
            return
        connection.send(answer(request))


if __name__ == "__main__":
    main()
