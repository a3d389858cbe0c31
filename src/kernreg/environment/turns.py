"""Taking turns on a GPU, so that two runs never time on it at once."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from kernreg.environment.machine import Machine
from kernreg.system.files import locked
from kernreg.system.terminal import Progress

# TMPDIR would not do, because a batch system gives each job its own.
_FOR_ALL_USERS = Path("/tmp")


@contextmanager
def turn(machine: Machine, progress: Progress, workspace: Path) -> Iterator[None]:
    """Lock the GPU against all other runs on this host. With no GPU, lock the workspace."""
    folder = workspace
    if machine.gpu:
        folder = _FOR_ALL_USERS / f"kernreg-gpu-{machine.card_id}"
        with suppress(FileExistsError):
            folder.mkdir()
            folder.chmod(0o755)
    waiting = partial(progress, f"waiting for another run on the {machine.name}")
    with locked(folder, waiting):
        yield
