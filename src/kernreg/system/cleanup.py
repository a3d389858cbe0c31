"""Child processes and scratch folders that do not outlive this process, even after `kill -9`.

A second process runs this file, and is told whenever one of them is created or removed. When its
input closes, it removes those that are left.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

# No kernel or compiler raises these. A batch system sends them to all of a job that it ends.
FROM_OUTSIDE = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)

_sessions: set[int] = set()
_telling = threading.Lock()


def start(command: Sequence[str | Path], **options: Any) -> "subprocess.Popen[bytes]":
    """Start a process in a session of its own, out of reach of Ctrl-C. `end` must follow."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
    _sessions.add(process.pid)
    _tell(process.pid, True)
    return process


def end(process: "subprocess.Popen[bytes]") -> None:
    kill(process.pid)
    process.wait()
    _sessions.discard(process.pid)
    _tell(process.pid, False)


def run(
    command: Sequence[str | Path], timeout: float | None = None, **options: Any
) -> tuple[int, str]:
    """Return the status, and the output unless `stdout` takes it. Raises TimeoutExpired."""
    # A pipe would stay open for as long as any process that the command leaves behind.
    with tempfile.TemporaryFile() as output:
        process = start(command, **{"stdout": output, "stderr": subprocess.STDOUT, **options})
        try:
            process.wait(timeout)
        finally:
            end(process)
        output.seek(0)
        return process.returncode, output.read().decode(errors="replace")


def kill(session: int) -> None:
    """Kill every process group of a session, since ninja gives each compiler its own group."""
    with suppress(OSError):
        os.killpg(session, signal.SIGKILL)
    for pid in (int(name) for name in os.listdir("/proc") if name.isdecimal()):  # noqa: PTH208
        with suppress(OSError):
            if os.getsid(pid) == session:
                os.killpg(os.getpgid(pid), signal.SIGKILL)


def kill_all() -> None:
    for session in list(_sessions):
        kill(session)


@contextmanager
def scratch(parent: Path | None = None) -> Iterator[Path]:
    folder = tempfile.mkdtemp(prefix="kernreg-", dir=parent)
    _tell(folder, True)
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _tell(folder, False)


def _tell(thing: int | str, exists: bool) -> None:
    with _telling, suppress(BrokenPipeError):
        _cleaner().write(json.dumps([thing, exists]).encode() + b"\n")


@cache
def _cleaner() -> IO[bytes]:
    theirs, ours = os.pipe()
    actions = [(os.POSIX_SPAWN_DUP2, theirs, 0), *((os.POSIX_SPAWN_CLOSE, n) for n in (1, 2))]
    command = [sys.executable, "-I", "-S", __file__]
    os.posix_spawn(sys.executable, command, os.environ, file_actions=actions, setsid=True)
    os.close(theirs)
    return open(ours, "wb", buffering=0, closefd=False)


def _serve() -> None:
    latest = dict(map(json.loads, sys.stdin))
    left = [thing for thing, exists in latest.items() if exists]
    for session in (thing for thing in left if isinstance(thing, int)):
        kill(session)
    for folder in (thing for thing in left if isinstance(thing, str)):
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _serve()
