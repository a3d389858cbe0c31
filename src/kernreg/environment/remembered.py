"""The installation that last listed a library's workloads, for commands that install nothing."""

import json
from contextlib import suppress
from pathlib import Path

from kernreg.config.library import Library
from kernreg.environment.cache import built_at
from kernreg.environment.installation import Installation
from kernreg.errors import KernregError
from kernreg.system.documents import MISSHAPEN, read_stored
from kernreg.system.files import digest, require_format, write_text

FORMAT = 1


def remember(cache: Path, library: Library, installed: Installation) -> None:
    paths = {"python": installed.python, "bytecode": installed.bytecode, "path": installed.path}
    write_text(_file(cache, library), json.dumps({"format": FORMAT, **paths}, default=str))


def remembered(cache: Path, library: Library) -> Installation | None:
    """Return None if the installation is gone or its file is damaged. The next run rewrites it."""
    file = _file(cache, library)
    with suppress(KernregError, OSError, *MISSHAPEN):
        document = read_stored(file)
        require_format(document["format"], FORMAT, file)
        python, (site, *layers) = Path(document["python"]), map(Path, document["path"])
        bytecode = Path(document["bytecode"]) if document["bytecode"] else None
        if built_at(site) and built_at(python.parents[1]):
            return Installation(python, site, bytecode, layers=tuple(layers))
    return None


def _file(cache: Path, library: Library) -> Path:
    return cache / "scratch" / f"listed-{digest(library.folder)}.json"
