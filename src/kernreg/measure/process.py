"""Starting one worker process, asking it, and explaining its crashes and hangs."""

import contextlib
import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from kernreg.environment.installation import Installation
from kernreg.errors import Fault
from kernreg.model.measurement import Frame
from kernreg.system import cleanup
from kernreg.worker.faults import FailureSite, machine_failure
from kernreg.worker.messages import DUMP_STACK, Prepare, Probe, Problem, Request, RunScript, Take

# A child of a dead worker may keep the socket open, so the worker itself is polled this often.
_WATCH_SECONDS = 0.2
_STACK_SECONDS = 3
_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')


class Worker:
    """A worker answers one request at a time. If it crashes or hangs, that is a fatal Problem."""

    def __init__(self, installation: Installation, env: Mapping[str, str]) -> None:
        self._leftovers = contextlib.ExitStack()
        scratch = self._leftovers.enter_context(cleanup.scratch())
        self._log = scratch / "log"
        self._log_read = 0
        self._timeout = self._deadline = 0.0
        self._request: Request | None = None
        self._connection, theirs = Pipe()
        with theirs, self._log.open("wb") as log:
            self._process = cleanup.start(
                [installation.python, "-P", "-m", "kernreg.worker", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdout=log,
                stderr=log,
                cwd=scratch,
                env=installation.environ(env),
            )
        self.pid = self._process.pid

    def send(self, request: Request, timeout: float) -> None:
        self._timeout, self._deadline = timeout, time.monotonic() + timeout
        self._request, self._log_read = request, self._log.stat().st_size
        with contextlib.suppress(OSError):  # The worker has died, and `receive` will say how.
            self._connection.send(request)

    def receive(self) -> Any:
        with contextlib.suppress(EOFError, OSError):
            while not self._connection.poll(_WATCH_SECONDS):
                if self._process.poll() is not None:
                    return self._death()
                if time.monotonic() > self._deadline:
                    return self._hang()
            return self._connection.recv()
        return self._death()

    def ask(self, request: Request, timeout: float) -> Any:
        self.send(request, timeout)
        return self.receive()

    def kill(self) -> None:
        """End the worker and any compiler that it started, without waiting."""
        cleanup.kill(self.pid)

    def close(self) -> None:
        cleanup.end(self._process)
        self._connection.close()
        self._leftovers.close()

    def _hang(self) -> Problem:
        self._process.send_signal(DUMP_STACK)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_STACK_SECONDS)
        problem = self._failure(f"timed out after {self._timeout:g} s", _stack(self._output()))
        return replace(problem, timed_out=True)

    def _death(self) -> Problem:
        try:
            code = self._process.wait(timeout=30)
        except subprocess.TimeoutExpired:
            return self._failure("the worker stopped answering", [])
        how = f"died ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
        if code == -signal.SIGKILL:
            how += ", as when the host runs out of memory"
        stack = _stack(output := self._output())
        last = [] if stack else output.strip().splitlines()[-1:]
        cause = ": ".join([f"the worker {how}", *last])
        if -code in cleanup.FROM_OUTSIDE:
            return machine_failure(cause)
        return self._failure(cause, stack)

    def _failure(self, cause: str, stack: Sequence[Frame]) -> Problem:
        request = self._request
        folders: list[Path] = [] if isinstance(request, Probe | None) else request.suite.folders
        site = FailureSite.of(stack, folders)
        fault = site.fault
        # A kernel that hangs or faults shows in the next line that waits for it, even kernreg's.
        if fault is Fault.MACHINE and isinstance(request, Take | Prepare | Probe | RunScript):
            fault = Fault.LIBRARY
        return replace(site.failure(cause, fault), fatal=True)

    def _output(self) -> str:
        return self._log.read_bytes()[self._log_read :].decode(errors="replace")


def launch(installation: Installation, env: Mapping[str, str]) -> Worker:
    """Start a worker, which the caller must close. Tests replace this function."""
    return Worker(installation, env)


def _stack(output: str) -> list[Frame]:
    """Return the main thread's frames, outermost first. faulthandler prints them last, reversed."""
    _, dumped, stack = output.rpartition("(most recent call first):")
    frames = [Frame(file, int(line), name) for file, line, name in _FRAME.findall(stack)]
    return frames[::-1] if dumped else []
