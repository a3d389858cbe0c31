"""A worker: answers requests on an inherited socket until the other end closes."""

import ctypes
import faulthandler
import gc
import os
import signal
import sys
import traceback
from multiprocessing.connection import Connection

from kernreg.records import Outcome
from kernreg.worker.describe import describe
from kernreg.worker.messages import Describe, Problem, Request

_PR_SET_PDEATHSIG = 1


def answer(request: Request) -> object:
    if not isinstance(request, Describe):
        from kernreg.worker import serve

        return serve.answer(request)
    try:
        return describe(request)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        folders = tuple(map(str, request.suite.folders))
        own = [frame for frame in frames if frame.filename.startswith(folders)]
        place = f"{own[-1].filename}, line {own[-1].lineno}: " if own else ""
        missing = isinstance(error, ImportError)
        return Problem(Outcome.FAILED, f"{place}{error}", missing_module=missing)


def main() -> None:
    # Even a worker that hangs in a kernel must not outlive its parent and keep the GPU.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    faulthandler.enable()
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
