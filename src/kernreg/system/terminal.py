"""The terminal: plain text, notes, errors and progress."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, Protocol

from rich import progress
from rich.console import Console
from rich.text import Text

from kernreg.privacy import redact
from kernreg.system.wrapping import width_of, wrapped
from kernreg.text import inert, printable

_QUIET_SECONDS = 30
# Tables in a pipe get this width. Other lines are not wrapped there.
_PIPED_WIDTH = 120


Say = Callable[[str], None]


class Progress(Protocol):
    def __call__(self, activity: str, done: float = 0.0) -> None:
        """Report what starts now, and the share of the current item that is already done."""


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit with 1, which is the status of a regression."""
        self.quiet = True
        _discard(self.file)

    def render_str(self, text: str, **options: Any) -> Text:
        """Everything that is printed passes through here, including the cells of tables."""
        return super().render_str(inert(redact(text)), **options)


def console(*, stderr: bool = False) -> Console:
    """Names and errors come from elsewhere, so nothing that is printed is read as markup."""
    plain = _Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    plain.width = width_of(plain.file) or _PIPED_WIDTH
    return plain


def say(text: str, style: str | None = None) -> None:
    _print(console(), text, style)


def emit(text: str, end: str = "\n") -> None:
    """Print JSON or Markdown exactly as it is."""
    _write(text + end, sys.stdout)


def remark(text: str) -> None:
    _tell(f"note: {printable(text)}")


def complain(text: str) -> None:
    _tell(f"error: {inert(text)}")


def _discard(stream: IO[str]) -> None:
    """Send a stream to /dev/null once its reader has gone, as after `| head`."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _print(out: Console, text: str, style: str | None = None) -> None:
    out.print(wrapped(inert(redact(text)), width_of(out.file)), style=style)


def _tell(line: str) -> None:
    _write(wrapped(redact(line), width_of(sys.stderr)) + "\n", sys.stderr)


def _write(text: str, stream: IO[str]) -> None:
    try:
        print(text, end="", file=stream, flush=True)
    except BrokenPipeError:  # A closed pipe must not change the exit status.
        _discard(stream)


class Tracker:
    """Progress through a list of items: a live bar on a terminal, and plain lines in a log."""

    def __init__(self, write: Say | None = None) -> None:
        """Lines go to `write`, or else to standard error."""
        self._console = console(stderr=True)
        self._write = write or partial(_print, self._console)
        self._bar = progress.Progress(
            progress.BarColumn(bar_width=20),
            progress.TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            # A thread that redrew the bar during measurements would disturb host times.
            auto_refresh=False,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("", total=1)
        self._item = ""
        self._finished = self._total = 0
        self._started = self._last_line = time.monotonic()

    def __enter__(self) -> "Tracker":
        if self._console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def expect(self, total: int) -> None:
        self._finished, self._total, self._started = 0, total, time.monotonic()

    @contextmanager
    def item(self, name: str) -> Iterator[None]:
        self._item, began = f"{name}: ", time.monotonic()
        yield
        self._item = ""
        self._finished += 1
        took = _rough(time.monotonic() - began)
        self.say(f"[{self._finished}/{self._total}] {name} took {took}{self._left(0)}")

    def __call__(self, activity: str, done: float = 0.0) -> None:
        text = f"{self._item}{activity}{self._left(done)}"
        share = (self._finished + done) / (self._total or 1)
        self._bar.update(self._task, description=inert(text), completed=share, refresh=True)
        quiet = time.monotonic() - self._last_line > _QUIET_SECONDS
        if not self._console.is_terminal and (quiet or not done):
            self.say(text)

    def say(self, line: str) -> None:
        self._last_line = time.monotonic()
        self._write(line)

    def _left(self, done: float) -> str:
        items_done = self._finished + done
        if items_done < 0.3 or items_done >= self._total:
            return ""
        pace = (time.monotonic() - self._started) / items_done
        return f", about {_rough(pace * (self._total - items_done))} left"


def _rough(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
