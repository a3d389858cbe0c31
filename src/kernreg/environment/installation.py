"""All that is needed to start a process which can import one release or commit."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kernreg.environment.host import Host

Variables = Mapping[str, str]


@dataclass(frozen=True)
class Installation:
    python: Path
    site: Path | None = None
    bytecode: Path | None = None
    """Where to keep all bytecode, if not beside its source."""
    host: Host | None = field(default=None, compare=False)
    """Whose torch it has."""

    def environ(self, extra: Variables) -> dict[str, str]:
        """All the variables of such a process."""
        env = {
            **os.environ,
            "PATH": os.pathsep.join([str(self.python.parent), *os.get_exec_path()]),
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
            **extra,
        }
        if self.site:
            env["PYTHONPATH"] = str(self.site)
        if self.bytecode:
            env["PYTHONPYCACHEPREFIX"] = str(self.bytecode)
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # or each worker would compile what it imports
        return env
