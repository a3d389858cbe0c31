"""One run of a user's program, which gets the terminal's signals and leaves no process behind."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from kernreg.errors import KernregError
from kernreg.model.programs import Program
from kernreg.tracing import supervisor

_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
# After one of these signals, the program gets this many seconds to end by itself.
_GRACE = 10
_OUTPUT_BYTES = 8000


class Ending(NamedTuple):
    status: int | None
    """The status is None if the program ran out of time, and negative if a signal ended it."""
    seconds: float
    output: str
    """The end of all that the program printed."""
    was_suspended: bool


def run(program: Program, env: Mapping[str, str], log: Path, cwd: Path | None = None) -> Ending:
    """Run the program with no input, and with its output in the file `log`."""
    command = [sys.executable, "-I", "-S", supervisor.__file__, str(program.timeout)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command += program.command
    with (
        log.open("w+b") as output,
        subprocess.Popen(
            command, 0, stderr=output, cwd=cwd, start_new_session=True, **pipes
        ) as parent,  # type: ignore[call-overload]
    ):

        def tell(message: object) -> None:
            with suppress(BrokenPipeError):
                parent.stdin.write(f"{json.dumps(message)}\n".encode())

        tell(dict(env))
        with _relayed(tell, parent.wait) as suspensions:
            answer = parent.stdout.read()
        output.seek(max(0, log.stat().st_size - _OUTPUT_BYTES))
        printed = output.read().decode(errors="replace")
    if not answer:
        raise KernregError(f"The process that watches the program was killed. {printed}".strip())
    status, seconds = json.loads(answer)
    return Ending(status, seconds, printed, bool(suspensions))


@contextmanager
def _relayed(tell: Callable[[int], None], wait: Callable[[float], object]) -> Iterator[list[int]]:
    """Pass each signal on to the program, then handle it as usual. Yield a list of suspensions."""
    suspensions: list[int] = []
    usual = {number: signal.getsignal(number) for number in (*_ENDING_SIGNALS, signal.SIGTSTP)}
    relayed = [number for number in usual if usual[number] != signal.SIG_IGN]
    relayed = relayed if threading.current_thread() is threading.main_thread() else []

    def relay(number: int, _: object) -> None:
        signal.signal(number, usual[signal.Signals(number)])
        tell(signal.SIGSTOP if number == signal.SIGTSTP else number)
        if number in _ENDING_SIGNALS:
            with suppress(subprocess.TimeoutExpired):
                wait(_GRACE)
        os.kill(os.getpid(), number)  # After Ctrl-Z, this returns once kernreg is continued.
        signal.signal(number, relay)
        suspensions.append(number)
        tell(signal.SIGCONT)

    for number in relayed:
        signal.signal(number, relay)
    try:
        yield suspensions
    finally:
        for number in relayed:
            signal.signal(number, usual[number])
