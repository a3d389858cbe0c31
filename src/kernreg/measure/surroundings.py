"""The Python, the commands and the variables with which a user's program runs on one side."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernreg.environment.installation import Installation
from kernreg.errors import KernregError
from kernreg.measure.conditions import with_caches
from kernreg.measure.installed import InstalledSuite
from kernreg.system import homes

# With this, Triton tunes in the first run, which does not count, and keeps its choices.
_TUNED_ONCE = {"TRITON_CACHE_AUTOTUNING": "1"}
_PYTHON = re.compile(r"python[\d.]*")
_INTERPRETER = re.compile(rb"#!\s*(\S+)")
_CALL_ENTRY_POINT = (
    "import pkgutil, sys; del sys.argv[0]; sys.exit(pkgutil.resolve_name(sys.argv.pop(1))())"
)


@dataclass(frozen=True)
class Surroundings:
    installation: Installation
    jit: Path
    env: Mapping[str, str] = field(default_factory=dict)
    homes: Mapping[str, Path] = field(default_factory=dict)
    """The modules that must come from the installation, even if the working folder has a copy."""

    @classmethod
    def of(cls, installed: InstalledSuite) -> "Surroundings":
        modules = installed.suite.origin.homes
        return cls(installed.installation, installed.jit, installed.env, modules)

    def variables(self, commands: Path) -> dict[str, str]:
        """Return the program's variables, and fill the empty folder `commands` for its PATH."""
        installation = self.installation
        env = _TUNED_ONCE | installation.environ(with_caches(self.env, self.jit))
        env["VIRTUAL_ENV"] = str(installation.python.parents[1])
        if installation.path:
            self._write_commands(commands)
            env["PATH"] = f"{commands}{os.pathsep}{env['PATH']}"
            if inherited := os.environ.get("PYTHONPATH"):
                env["PYTHONPATH"] += f"{os.pathsep}{inherited}"
        return env | homes.variable(self.homes)

    def require_own(self, command: Sequence[str], env: Mapping[str, str], side: str) -> None:
        """Refuse a command that starts another Python, which lacks the side's packages."""
        if not (found := shutil.which(command[0], path=env["PATH"])):
            raise KernregError(
                f"{side} has no command {command[0]}. Install it there, or give its path."
            )
        # A wrapper, such as `env` or `timeout`, names the real command among its arguments.
        later = (shutil.which(word, path=env["PATH"]) for word in command[1:])
        for executable in filter(None, (found, *later)):
            python, own = _python_of(executable), self.installation.python
            if python and python.parent.resolve() != own.parent.resolve():
                raise KernregError(
                    f"{Path(executable).name} starts {python}, which does not have the packages of "
                    f"{side}. Use plain `python`, or install the command on both sides."
                )
            if python or Path(executable).parent == Path(env["PATH"].partition(os.pathsep)[0]):
                return  # The rest are the arguments of the side's own command.

    def _write_commands(self, folder: Path) -> None:
        """An installed command names the Python that installed it, so each gets a new script."""
        for distribution in self.installation.distributions().values():
            for entry in distribution.entry_points.select(group="console_scripts"):
                python, script = str(self.installation.python), folder / Path(entry.name).name
                target = entry.value.partition("[")[0].replace(" ", "")
                words = [python, "-P", "-c", _CALL_ENTRY_POINT, entry.name, target]
                script.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
                script.chmod(0o755)


def _python_of(executable: str) -> Path | None:
    """Return the Python that this file is, or that its first line names."""
    with Path(executable).open("rb") as file:
        named = _INTERPRETER.match(file.readline(4096))
    python = Path(os.fsdecode(named[1]) if named else executable)
    return python if _PYTHON.fullmatch(python.name) else None
