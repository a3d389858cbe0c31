"""Regular expressions from users, which cannot crash a command or hold it up."""

import re
import time
from collections.abc import Callable, Sequence

from kernreg import limits
from kernreg.errors import KernregError
from kernreg.text import clipped

OMISSION = "…"
"""A table prints this in place of a part of a long name."""


class Pattern:
    def __init__(self, text: str, source: str, flags: int = 0, *, at_start: bool = False) -> None:
        """`source` says where it was given. Raises ValueError if it is no regular expression."""
        self.text, self._source = text, source
        self._found: dict[str, bool] = {}
        self._seconds_left: float = limits.MATCHING
        try:
            compiled = re.compile(text, flags)
            self._search = compiled.match if at_start else compiled.search
        except RecursionError:
            raise ValueError("is no regular expression: it is nested too deep") from None
        except (re.error, OverflowError, ValueError) as error:
            raise ValueError(f"is no regular expression: {error}") from None

    def matches(self, name: str) -> bool:
        if name not in self._found:
            try:
                with limits.cpu_limit(self._seconds_left):
                    began = time.thread_time()
                    self._found[name] = bool(self._search(name))
                    self._seconds_left -= time.thread_time() - began
            except TimeoutError:
                raise KernregError(
                    f"Fix {self._source}: matching {clipped(self.text)!r} takes over "
                    f"{limits.MATCHING} s. Take out any repeat within a repeat, as in (.*)*."
                ) from None
        return self._found[name]


def matcher(texts: Sequence[str]) -> Callable[[object], bool]:
    """Return a test of whether a case matches any -b, as a pattern or as a report prints it."""
    patterns = []
    for text in texts:
        try:
            patterns.append(Pattern(text, "-b"))
        except ValueError as error:
            raise KernregError(f"-b {clipped(text)!r} {error}. Correct the pattern.") from None

    def matches(case: object) -> bool:
        name = str(case)
        benchmark, bracket, params = name.partition("(")
        # Reports print a shape with its metric and without.
        printed = name, f"{benchmark.rpartition('.')[0]}{bracket}{params}"
        return any(
            pattern.matches(name) or any(_quotes(pattern.text, form) for form in printed)
            for pattern in patterns
        )

    return matches if patterns else lambda _: True


def _quotes(text: str, printed: str) -> bool:
    return "(" in text and all(part in printed for part in text.split(OMISSION))
