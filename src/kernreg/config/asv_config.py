"""Reading an asv config, which may have comments."""

from pathlib import Path
from typing import Any

import json5

from kernreg.system.documents import parse_edited
from kernreg.system.files import read_text


def read_config(path: Path) -> Any:
    return parse_edited(read_text(path), path, json5.loads)
