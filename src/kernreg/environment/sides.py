"""The environment of one side of an upgrade, for a program to run in."""

import os
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from kernreg.config.sides import read_side
from kernreg.environment.builds import Builder
from kernreg.environment.host import any_host
from kernreg.environment.installation import Installation
from kernreg.environment.whole import WholeEnvironment
from kernreg.errors import KernregError
from kernreg.model.overrides import Pin
from kernreg.system.terminal import Progress


class Side:
    """One side of an upgrade: a virtual environment, a file of requirements, or a pin.

    A virtual environment is used as it is. A file gets an environment with only what it requires.
    A pin is installed over the host's packages, which the program may need too.
    """

    def __init__(self, text: str, cache: Path, progress: Progress) -> None:
        self.name, self._builder = text, Builder(cache, progress)
        self.requirements = None if os.path.isdir(text) else read_side(text)  # noqa: PTH112
        self._needs = self.requirements.needs() if self.requirements else []
        if not (self.requirements or Path(text, "bin", "python").exists()):
            raise KernregError(
                f"{text} is not a virtual environment. Name the folder that holds bin/ and lib/."
            )

    def install(self, given: Sequence[Pin] = ()) -> Installation:
        """Install the side with the `given` versions in place of its own. Raises InstallError."""
        if not (side := self.requirements):
            bytecode = self._builder.cache / "bytecode"  # The user's folders are left untouched.
            return Installation(Path(self.name, "bin", "python").absolute(), bytecode=bytecode)
        is_pin = not os.path.exists(self.name)  # noqa: PTH110
        whole = WholeEnvironment(self._builder, any_host(), side.index, over_host=is_pin)
        lock = whole.lock(self._needs, self.name)
        limited = ((name, side.wanted.get(name)) for name, _ in lock if name not in side.installed)
        constraints = [Pin(name, wanted) for name, wanted in limited if isinstance(wanted, Version)]
        return whole.install(lock, [*constraints, *given], self._needs)
