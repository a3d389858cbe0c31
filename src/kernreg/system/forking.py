"""Work that keeps a core busy in Python, spread over processes."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait

# Each process copies much of its parent's memory, so their number is kept low.
_MOST_PROCESSES = 4

Job = Callable[[], object]


def run_forked(jobs: Sequence[Job]) -> None:
    """Run jobs whose only effect is to write files, and which can safely be run again.

    A job that fails is run again in this process, so that its error is raised as usual. Each job
    has a process of its own and no queue to wait on, so none stays behind if this one is killed.
    """
    width = min(len(os.sched_getaffinity(0)), _MOST_PROCESSES)
    is_done = _run_in_processes(jobs, width) if min(width, len(jobs)) > 1 else [False] * len(jobs)
    for job, done in zip(jobs, is_done, strict=True):
        if not done:
            job()


def _run_in_processes(jobs: Sequence[Job], width: int) -> list[bool]:
    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=_run_quietly, args=[job]) for job in jobs]
    try:
        for process in processes:
            while len(running := [p.sentinel for p in processes if p.is_alive()]) >= width:
                wait(running)
            process.start()
        for process in processes:
            process.join()
    finally:
        for process in processes:
            if process.is_alive():
                process.kill()
                process.join()
    return [process.exitcode == 0 for process in processes]


def _run_quietly(job: Job) -> None:
    try:
        job()
    except (Exception, KeyboardInterrupt):
        raise SystemExit(1) from None
