"""Telling pip which wheel of a release is wanted."""

import json
import os
import re
from urllib.parse import unquote

from packaging.utils import parse_wheel_filename

from kernreg.config.library import Library
from kernreg.errors import Unavailable
from kernreg.history.index import Index
from kernreg.model.revision import Revision


def wheel_for(library: Library, release: Revision, python: str, torch: str, arch: str) -> str:
    """A pin or a URL. `torch` is its `__version__`, such as 2.9.1+cu128."""
    template = library.wheel_url(release)
    if template is None:
        return f"{library.distribution_of(release)}=={release.version}"

    built = re.match(r"(\d+\.\d+)[^+]*(?:\+cu(\d+)(\d))?", torch)
    if not built or ("{cuda}" in template and not built[2]):
        raise Unavailable(
            f"Cannot install {release}: its wheels are each for one CUDA build of torch, such as "
            f"2.9.1+cu128, and this is {torch or 'not known (`kernreg bundle` takes --torch)'}"
        )
    url = template.format(
        version=release.version,
        python=python.replace(".", ""),
        torch=built[1],
        cuda=f"{built[2]}.{built[3]}",
        arch=arch,
    )
    if not Index.configured().disabled:
        return url
    # The same file, from pip's folders of wheels.
    name, version, *_ = parse_wheel_filename(unquote(url.rpartition("/")[2]))
    return f"{name}=={version}"


def omitted_by_bundle() -> list[str]:
    """Inside a bundle, the patterns of the files that its releases' wheels lack."""
    return list(json.loads(os.environ.get("KERNREG_BUNDLE_OMITS") or "[]"))
