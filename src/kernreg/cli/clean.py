"""`kernreg clean`."""

import argparse

from kernreg.cli.arguments import Commands, add_command, here
from kernreg.environment.cache import empty
from kernreg.report import units
from kernreg.system.terminal import say


def register(commands: Commands) -> None:
    add_command(commands, "clean", clean, "delete the cached environments, builds and kernels")


def clean(args: argparse.Namespace) -> int:
    folder = here().cache
    say(f"Freed {units.size(empty(folder))} in {folder}. A run makes again what it needs.")
    return 0
