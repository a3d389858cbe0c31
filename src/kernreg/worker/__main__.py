"""A worker: answers requests on an inherited socket until the other end closes."""

import ctypes
import faulthandler
import gc
import os
import signal
import sys
from multiprocessing.connection import Connection

from kernreg.records import Outcome
from kernreg.worker.describe import describe
from kernreg.worker.faults import Mistake, Scene
from kernreg.worker.messages import WHERE_ARE_YOU, Describe, Problem, Request

_PR_SET_PDEATHSIG = 1


def answer(request: Request) -> object:
    if not isinstance(request, Describe):
        from kernreg.worker import serve

        return serve.answer(request)
    try:
        return describe(request)
    except (Exception, SystemExit) as error:
        place = Scene.of_error(error, request.suite.folders).place
        kind = "" if isinstance(error, Mistake | NameError) else type(error).__name__
        said = ": ".join(filter(None, (place, kind, str(error))))
        return Problem(Outcome.FAILED, said, missing_module=isinstance(error, ImportError))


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
