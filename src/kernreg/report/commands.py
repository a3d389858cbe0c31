"""The commands that measure a change again."""

import re
import shlex
from collections.abc import Iterable

from kernreg.model.timeline import Timeline
from kernreg.text import printable
from kernreg.verdict.changes import Change


def reproduce(timeline: Timeline, change: Change, names: Iterable[str] = ()) -> str:
    """The command that measures these benchmarks or workloads; by default the change's own."""
    before, after = change.before.label if change.before else "", change.after.label
    words = measuring(timeline, before, after, names or [change.case.benchmark])
    return printable(shlex.join(words))


def measuring(timeline: Timeline, before: str, after: str, names: Iterable[str]) -> list[str]:
    """A command's words. With no `before`, it measures `after` alone."""
    patterns = dict.fromkeys(rf"^{re.escape(name)}\b" for name in names)
    if timeline.plain:
        words = ["asv", "continuous", before, after] if before else ["asv", "run", f"{after}^!"]
    elif before:
        words = ["kernreg", "compare", timeline.project, before, after, "--measure"]
    else:
        words = ["kernreg", "run", timeline.project, after, "--force"]
    return [*words, *(word for pattern in patterns for word in ("-b", pattern)), *timeline.options]
