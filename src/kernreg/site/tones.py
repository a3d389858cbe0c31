"""The classes of site.css that give a change its colour."""

from kernreg.model.timeline import Timeline
from kernreg.verdict.changes import Change, Shift
from kernreg.verdict.cost import Cost, Severity


def tone_of(timeline: Timeline, change: Change, shift: Shift | None = None) -> str:
    """Return the classes of the change, or of what is left of it at a later `shift`."""
    classes = ["acknowledged" if change.note else change.verdict]
    classes.append(Severity.of(timeline, change, shift).name.lower())
    if Cost.of(timeline, change) is Cost.HOST:
        classes.append("host")
    if is_confirmed(timeline, change) is False:
        classes.append("unconfirmed")
    return " ".join(classes)


def is_confirmed(timeline: Timeline, change: Change) -> bool | None:
    """Return None if the change is of a kind that is never measured side by side."""
    return change.shift.confirmed if change.shift and not timeline.plain else None
