"""Finding sgl-kernel's compiled ops."""

import importlib.util
from pathlib import Path

from kernreg import Skip, import_first


def op(name, hint=""):
    # The package's source is read before its import, so a release without the op need not load.
    package = Path(importlib.util.find_spec("sgl_kernel").origin)
    if name not in package.read_text():
        raise Skip(f"this build has no {name}{hint}")
    return getattr(import_first("sgl_kernel"), name)
