"""asv's machine, detected where asv would prompt for it or read `~/.asv-machine.json`."""

from pathlib import Path
from typing import Any

from asv import machine as asv_machine
from asv.commands.compare import Compare

from kernreg.asv_plugin.messages import user_errors
from kernreg.environment.machine import Machine

_asv_load = asv_machine.Machine.load
_asv_compare = Compare.run


@user_errors()
def load(machine_name: str | None = None, **options: Any) -> Any:
    if "force_interactive" in options:  # `asv machine`, which edits the user's file
        return _asv_load(machine_name=machine_name, **options)
    loaded = asv_machine.Machine()
    vars(loaded).update(Machine.detect(machine_name).asv_fields())
    return loaded


def save(self: Any, results_dir: str) -> None:
    """A machine is stored with its first result, so that a refused run leaves no trace."""


def compare(conf: Any, machine: str | None = None, **options: Any) -> Any:
    """Where results of several machines are stored, this machine's are the default."""
    here = Machine.detect().name
    if machine is None and Path(conf.results_dir, here).is_dir():
        machine = here
    return _asv_compare(conf=conf, machine=machine, **options)
