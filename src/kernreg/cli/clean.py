"""`kernreg clean`."""

import argparse

from kernreg.cli.arguments import here
from kernreg.environment.cache import empty
from kernreg.report import units
from kernreg.system.terminal import say


def clean(args: argparse.Namespace) -> int:
    folder = here().cache
    say(f"Freed {units.size(empty(folder))} in {folder}. A run makes again what it needs.")
    return 0
