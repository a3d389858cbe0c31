"""The parent of a user's program, which times it and then kills whatever it has left running.

This runs as a script: `supervisor.py TIMEOUT COMMAND...`. The program's environment is the first
line of its input, as JSON. Each further line names a signal for the program. When the input
closes, as it does if kernreg is killed, the program ends too. The program's output goes to standard
error, and the supervisor prints its status and its seconds.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36


def _children() -> list[int]:
    children = []
    for name in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(name))
    return children


def _relay_signals(group: int) -> None:
    with suppress(OSError):
        for line in sys.stdin:
            os.killpg(group, int(line))
        os.killpg(group, signal.SIGKILL)


def _supervise(timeout: float, command: list[str]) -> tuple[int | None, float]:
    """Return the program's status, which is None if it ran out of time, and its seconds."""
    # A daemon that leaves its parent becomes a child of this process, and so can be found.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    env, began = json.loads(sys.stdin.readline()), time.perf_counter()
    try:
        program = subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr, process_group=0
        )
    except OSError as error:
        print(error, file=sys.stderr)
        return 127, 0
    threading.Thread(target=_relay_signals, args=[program.pid], daemon=True).start()
    signal.signal(signal.SIGALRM, lambda *_: program.kill())
    signal.setitimer(signal.ITIMER_REAL, timeout)
    status, seconds = program.wait(), time.perf_counter() - began
    while children := _children():
        for child in children:
            with suppress(OSError):
                os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    return (status if seconds < timeout else None), seconds


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        os.write(1, json.dumps(_supervise(float(sys.argv[1]), sys.argv[2:])).encode())
    os._exit(0)  # The thread that reads the input would hold up the usual exit.
