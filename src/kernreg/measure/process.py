"""One worker process, seen from the outside."""

import contextlib
import signal
import subprocess
import time
from collections.abc import Mapping
from multiprocessing import Pipe
from typing import Any, Self

from kernreg import janitor
from kernreg.environment.installation import Installation
from kernreg.records import Outcome
from kernreg.worker.messages import Problem, Request

# No kernel raises these. A batch system sends them to every process of a job that it ends.
_FROM_OUTSIDE = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)


class Worker:
    """A crash or a hang is answered with a fatal Problem, like any other failure."""

    def __init__(self, installation: Installation, env: Mapping[str, str]) -> None:
        self._leftovers = contextlib.ExitStack()
        scratch = self._leftovers.enter_context(janitor.scratch())
        self._log = scratch / "log"
        self._log_read = 0
        self._timeout = self._deadline = 0.0
        self._connection, theirs = Pipe()
        with theirs, self._log.open("wb") as log:
            self._process = janitor.start(
                [installation.python, "-P", "-m", "kernreg.worker", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdout=log,
                stderr=log,
                cwd=scratch,
                env=installation.environ(env),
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
        except (EOFError, OSError):
            reason = self._cause_of_death()
            from_outside = -(self._process.returncode or 0) in _FROM_OUTSIDE
            return Problem(Outcome.FAILED, reason, fatal=True, provisional=from_outside)
        return Problem(Outcome.FAILED, f"timed out after {self._timeout:g} s", fatal=True)

    def ask(self, request: Request, timeout: float) -> Any:
        self.send(request, timeout)
        return self.receive()

    def kill(self) -> None:
        """End it and any compiler that it started, without waiting."""
        janitor.kill(self.pid)

    def close(self) -> None:
        janitor.end(self._process)
        self._connection.close()
        self._leftovers.close()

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
        if code == -signal.SIGKILL:
            how += ", as when the host runs out of memory"
        said = self._log.read_bytes()[self._log_read :].decode(errors="replace")
        # faulthandler prints the innermost frame first; a traceback prints its error last.
        _, crashed, stack = said.partition("(most recent call first):")
        lines = stack.strip().splitlines()[:1] if crashed else said.strip().splitlines()[-1:]
        return ": ".join([f"the worker {how}", *lines])
