"""Find the release or commit that made a GPU kernel slower or wrong."""

import argparse
import importlib.metadata
import io
import sys
import traceback
from collections.abc import Sequence

from kernreg.cli import (
    bisect,
    clean,
    compare,
    doctor,
    init,
    libraries,
    offline,
    regressions,
    run,
    show,
    site,
)
from kernreg.errors import KernregError, explained
from kernreg.system.progress import complain

_MODULES = (run, compare, regressions, bisect, show, libraries, init, doctor, site, offline, clean)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="kernreg", description=__doc__)
    parser.add_argument(
        "--version", action="version", version=importlib.metadata.version("kernreg")
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in _MODULES:
        module.register(commands)
    words = list(sys.argv[1:] if argv is None else argv)
    # argparse lets options stand between optional arguments only in a parser with no subcommands.
    own = commands.choices.get(words[0]) if words else None
    args = own.parse_intermixed_args(words[1:]) if own else parser.parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        return int(args.command(args))
    except (KernregError, OSError) as error:
        complain(explained(error))
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except Exception:
        # Python would exit with 1, which is the status of a regression.
        traceback.print_exc()
        return 2
