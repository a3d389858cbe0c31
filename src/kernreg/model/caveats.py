"""The errors, notes and missing measurements that a report states besides its findings."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from kernreg.errors import Fault, KernregError, explained


@dataclass
class Caveats:
    errors: list[str] = field(default_factory=list)
    """Reasons why the findings may be wrong or incomplete. Any error gives exit status 2."""
    notes: list[str] = field(default_factory=list)
    """What the report does not cover, and what has changed without being worse."""
    pending: list[str] = field(default_factory=list)
    """Questions that need another measurement. While there are any, the exit status is not 0."""

    def add(self, other: "Caveats") -> None:
        self.errors += [error for error in other.errors if error not in self.errors]
        self.notes += [note for note in other.notes if note not in self.notes]
        self.pending += other.pending

    @contextmanager
    def collecting_errors(self) -> Iterator[None]:
        """Record an error in the body and go on, so that one library cannot stop the others."""
        try:
            yield
        except (KernregError, OSError) as error:
            self.add(Caveats([explained(error)]))

    def status(self, faults: Collection[Fault]) -> int:
        """Return the exit status, given who is at fault for each open finding."""
        if Fault.LIBRARY in faults and not self.errors:
            return 1
        return 2 if faults or self.errors or self.pending else 0

    def raise_errors(self) -> None:
        """End a command that has no report in which to show its errors."""
        if self.errors:
            raise KernregError("\n".join(self.errors))
