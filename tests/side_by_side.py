"""The `kernreg` command, for GPU tests that run at the same time as others.

Such a test is mostly the start of processes, during which the GPU is idle. Its commands therefore
neither wait for their turn on the GPU, nor watch it for other processes, nor load it to measure its
peaks. The tests that are marked `alone` cover those three with the real command.
"""

import sys
from pathlib import Path
from unittest.mock import patch

from kernreg.cli.main import main
from kernreg.environment import turns
from kernreg.measure.guard import Guard
from kernreg.measure.session import Session

if __name__ == "__main__":
    with (
        patch.object(turns, "_FOR_ALL_USERS", Path.home()),  # Each test has a home of its own.
        patch.object(Guard, "_disturbances", lambda self, own: set()),
        patch.object(Session, "peaks", lambda self: {}),
    ):
        sys.exit(main())
