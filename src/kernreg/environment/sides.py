"""The environment of one side of an upgrade, for a program to run in."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from kernreg.config.sides import read_side
from kernreg.environment.builds import Builder
from kernreg.environment.host import Host, find_host
from kernreg.environment.installation import Installation
from kernreg.environment.locks import locked
from kernreg.environment.stacks import Stacks, with_paths_of_pth_files
from kernreg.environment.trees import Trees
from kernreg.environment.virtualenvs import Virtualenvs
from kernreg.errors import KernregError
from kernreg.model.overrides import Pin
from kernreg.system.terminal import Progress


class Side:
    """One side of an upgrade: a virtual environment, a file of requirements, or a pin.

    A virtual environment is used as it is. A file gets an environment with only what it requires.
    A pin is installed over the host's packages, which the program may need too.
    """

    def __init__(self, text: str, cache: Path, progress: Progress) -> None:
        self.name, self._cache, self._progress = text, cache, progress
        self.requirements = None if os.path.isdir(text) else read_side(text)  # noqa: PTH112
        self._needs = self.requirements.needs() if self.requirements else []
        if not (self.requirements or Path(text, "bin", "python").exists()):
            raise KernregError(
                f"{text} is no virtual environment. Name the folder that holds bin/ and lib/."
            )

    def install(self, given: Sequence[Pin] = ()) -> Installation:
        """The `given` versions replace the side's own. Raises InstallError."""
        bytecode = self._cache / "bytecode"  # Python would write it into the user's folders.
        if not self.requirements:
            return Installation(Path(self.name, "bin", "python").absolute(), bytecode=bytecode)
        virtualenvs, host = Virtualenvs(self._cache, self._progress), self._host
        is_pin = not os.path.exists(self.name)  # noqa: PTH110
        seen = host if is_pin else host.without_packages
        bare = Installation(virtualenvs.python(seen), None, None if host.has_bytecode else bytecode)
        bare = replace(bare, host=host, index=tuple(self.requirements.index))
        lock = locked(self._cache, self._needs, bare, self.name, self._progress)
        wanted = (Pin(pin.name, v) for pin in lock if isinstance(v := self._wanted(pin), Version))
        constrained = [pin for pin in wanted if pin.name not in self.requirements.installed]
        stacks = Stacks(self._cache, Builder(virtualenvs, Trees(self._cache), None), bare)
        stack = stacks.whole(lock, [*constrained, *given], self._needs, over_host=is_pin)
        return replace(bare, host=seen, layers=tuple(with_paths_of_pth_files(stack)))

    def _wanted(self, pin: Pin) -> object:
        return self.requirements and self.requirements.wanted.get(pin.name)

    @cached_property
    def _host(self) -> Host:
        host = find_host() or Host.inspect(sys.executable)
        assert host
        return host
