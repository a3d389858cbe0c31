"""Running a command, and turning what it raises into a message and a status."""

import gc
import io
import pkgutil
import sys
import traceback
from collections.abc import Sequence

from kernreg.cli.parser import parse
from kernreg.errors import KernregError, explained
from kernreg.system.terminal import complain


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(50_000)  # By default the collector takes a quarter of the start-up time.
    args = parse(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        return int(pkgutil.resolve_name(args.function)(args))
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
