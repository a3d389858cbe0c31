"""One worker process, seen from the outside."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self

from kernreg.environment.installation import Installation
from kernreg.records import Outcome
from kernreg.worker.messages import Problem, Request


class Worker:
    """A crash or a hang is answered with a fatal Problem, like any other failure."""

    def __init__(self, installation: Installation, env: Mapping[str, str]) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="kernreg-", ignore_cleanup_errors=True)
        self._log = Path(self._scratch.name, "log")
        self._log_read = 0
        self._timeout = self._deadline = 0.0
        self._connection, theirs = Pipe()
        with theirs, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [installation.python, "-P", "-m", "kernreg.worker", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._scratch.name,
                env=installation.environ(env),
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    def send(self, request: Request, timeout: float) -> None:
        self._timeout, self._deadline = timeout, time.monotonic() + timeout
        self._log_read = self._log.stat().st_size
        with contextlib.suppress(OSError):  # it has died, and `receive` will say how
            self._connection.send(request)

    def receive(self) -> Any:
        try:
            if self._connection.poll(max(0, self._deadline - time.monotonic())):
                return self._connection.recv()
            reason = f"timed out after {self._timeout:g} s"
        except (EOFError, OSError):
            reason = self._cause_of_death()
        return Problem(Outcome.FAILED, reason, fatal=True)

    def ask(self, request: Request, timeout: float) -> Any:
        self.send(request, timeout)
        return self.receive()

    def kill(self) -> None:
        """End it and any compiler that it started, without waiting."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        # ninja gives each compiler a group of its own, but leaves it in the worker's session.
        for pid in (int(path.name) for path in Path("/proc").glob("[0-9]*")):
            with contextlib.suppress(OSError):
                if os.getsid(pid) == self.pid:
                    os.killpg(os.getpgid(pid), signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._connection.close()
        self._scratch.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _cause_of_death(self) -> str:
        try:
            code = self._process.wait(timeout=30)
        except subprocess.TimeoutExpired:
            return "the worker stopped answering"
        how = f"died ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
        said = self._log.read_bytes()[self._log_read :].decode(errors="replace")
        # faulthandler prints the innermost frame first; a traceback prints its error last.
        _, crashed, stack = said.partition("(most recent call first):")
        lines = stack.strip().splitlines()[:1] if crashed else said.strip().splitlines()[-1:]
        return ": ".join([f"the worker {how}", *lines])
