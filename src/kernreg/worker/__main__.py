"""A worker: answers requests on an inherited socket until the other end closes."""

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
from kernreg.worker import adopted, describe
from kernreg.worker.messages import (
    WHERE_ARE_YOU,
    Compile,
    Describe,
    Import,
    Load,
    Prepare,
    Probe,
    Problem,
    Request,
    RunScript,
    SetupCache,
    Start,
    Take,
)
from kernreg.worker.origin import pinned, violation
from kernreg.worker.ptx import with_driver_needed

_PR_SET_PDEATHSIG = 1
_ASSEMBLER = "TRITON_PTXAS_PATH"


def answer(request: Request) -> object:
    if isinstance(request, Probe):
        return _dispatch(request)
    conceal(request.suite.named_values)
    is_call = isinstance(request, Take | Prepare | Compile)
    with pinned(origin := request.suite.origin), _same_assembler() if is_call else nullcontext():
        result = _dispatch(request)
    if isinstance(result, Problem):
        result = with_driver_needed(result, set(origin.homes.values()))
    runs_the_library = isinstance(request, Load | Take | Compile | SetupCache | RunScript)
    return (runs_the_library and violation(origin)) or result


@contextmanager
def _same_assembler() -> Iterator[None]:
    """Inductor points Triton at torch's ptxas, which would change the code of later workloads."""
    before = os.environ.get(_ASSEMBLER)
    try:
        yield
    finally:
        os.environ.pop(_ASSEMBLER, None)
        os.environ.update({_ASSEMBLER: before} if before else {})


def _dispatch(request: Request) -> object:
    if isinstance(request, Import | Describe):
        return describe.answer(request)
    if isinstance(request, Compile):
        from kernreg.worker.absent import follow

        return follow.answer(request)
    if isinstance(request, SetupCache | RunScript) or (
        isinstance(request, Load | Start | Take) and request.suite.workdir
    ):
        return adopted.answer(request)
    from kernreg.worker import serve

    return serve.answer(request)


def main() -> None:
    # Even a worker that hangs in a kernel must not outlive its parent and keep the GPU.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    faulthandler.enable()
    faulthandler.register(WHERE_ARE_YOU, chain=True)
    gc.disable()  # until the libraries are imported: collecting meanwhile finds next to nothing
    connection: Connection[object, Request] = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    while True:
        try:
            request = connection.recv()
        except EOFError:
            return
        connection.send(answer(request))


if __name__ == "__main__":
    main()
