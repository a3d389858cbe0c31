"""The version of every package in a release's own environment, as pip resolves them.

A lock is made once and kept in the cache. A release then keeps its environment, whatever is
published later, and needs no index to be installed again.
"""

import json
import platform
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from kernreg.environment.cache import once
from kernreg.environment.installation import Installation
from kernreg.environment.pip import pip
from kernreg.errors import Unavailable
from kernreg.model.overrides import Overrides, Pin
from kernreg.system import cleanup
from kernreg.system.files import digest
from kernreg.system.terminal import Progress

_FILE_NAME = "requirements.txt"
_RESOLVE = ("install", "--dry-run", "--ignore-installed")


def locked(
    cache: Path, needs: Iterable[Requirement], bare: Installation, label: str, progress: Progress
) -> tuple[Pin, ...]:
    """Return a pin for each of the `needs` and for all that they require, for `bare`'s Python."""
    assert bare.host
    texts = sorted(map(str, needs))
    key = digest(texts, bare.host.python, platform.machine(), *bare.index)

    def resolve(folder: Path) -> None:
        progress(f"resolving the requirements of {label}")
        with cleanup.scratch() as scratch:
            report, wanted = scratch / "report.json", f"{label} with its requirements"
            run = partial(pip, *_RESOLVE, "--report", report, python=bare.python, wanted=wanted)
            try:
                run("--only-binary=:all:", *bare.index, *texts)
            except Unavailable:  # A release may pin a package that has only its source.
                run("--prefer-binary", *bare.index, *texts)
            found = (item["metadata"] for item in json.loads(report.read_bytes())["install"])
        pins = (Pin(canonicalize_name(item["name"]), Version(item["version"])) for item in found)
        folder.mkdir()
        (folder / _FILE_NAME).write_text("".join(f"{pin}\n" for pin in sorted(pins)))

    if not texts:
        return ()
    folder = once(cache / "locks" / key, resolve)
    return Overrides.parse((folder / _FILE_NAME).read_text()).pins
