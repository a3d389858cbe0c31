"""`kernreg clean`."""

import argparse
from pathlib import Path

from kernreg.config.workspace import nearest_cache
from kernreg.environment.cache import empty
from kernreg.report import units
from kernreg.system.terminal import say


def clean(args: argparse.Namespace) -> int:
    folder = nearest_cache(Path.cwd())
    say(f"Freed {units.size(empty(folder))} in {folder}. A run makes again what it needs.")
    return 0
