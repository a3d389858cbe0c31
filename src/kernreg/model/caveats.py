"""What a report must say besides its findings."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from kernreg.errors import Fault, KernregError, explained


@dataclass
class Caveats:
    errors: list[str] = field(default_factory=list)
    """Why its findings may be wrong or incomplete. With any, the exit status is 2."""
    notes: list[str] = field(default_factory=list)
    """What it does not cover, and what has changed without being worse."""
    pending: list[str] = field(default_factory=list)
    """What is not known for want of a measurement. With any, the exit status is never 0."""

    def add(self, other: "Caveats") -> None:
        self.errors += [each for each in other.errors if each not in self.errors]
        self.notes += [each for each in other.notes if each not in self.notes]
        self.pending += other.pending

    @contextmanager
    def collecting_errors(self) -> Iterator[None]:
        """An error in the body becomes a doubt, so that one library's does not cost the rest."""
        try:
            yield
        except (KernregError, OSError) as error:
            self.add(Caveats([explained(error)]))

    def status(self, faults: Collection[Fault]) -> int:
        """The exit status, given whose the open findings are. What is unknown is never a 0."""
        if Fault.LIBRARY in faults and not self.errors:
            return 1
        return 2 if faults or self.errors or self.pending else 0

    def raise_errors(self) -> None:
        """For the end of a command that has no report to hold them."""
        if self.errors:
            raise KernregError("\n".join(self.errors))
