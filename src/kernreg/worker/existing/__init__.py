"""Benchmarks that were not written for kernreg: plain asv benchmarks, and scripts.

Each has a worker to itself, since it may change anything in its process.
"""

import contextlib

from kernreg.worker import state
from kernreg.worker.existing import asv_benchmarks, script
from kernreg.worker.messages import Load, RunScript, SetupCache, Start, Take


def answer(request: Load | Start | Take | SetupCache | RunScript) -> object:
    suite = request.suite
    assert suite.workdir
    try:
        with contextlib.chdir(suite.workdir):
            match request:
                case Start():
                    state.freeze_heap()
                    return state.versions(request.packages)
                case RunScript():
                    return script.run(request)
                case Load():
                    asv_benchmarks.load(request)
                case SetupCache():
                    asv_benchmarks.named(suite, request.workload).keep_cache()
                case Take():
                    return asv_benchmarks.named(suite, request.workload).take(request)
        return None
    except Exception as error:
        return state.problem_after(error, suite.folders)
    finally:
        if isinstance(request, Take):
            state.release_memory()
