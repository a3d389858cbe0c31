"""A release's files: the wheel that pip is to take, or its source distribution."""

import fnmatch
import json
import os
import re
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from packaging.utils import parse_wheel_filename

from kernreg.config.library import Library
from kernreg.errors import Unavailable
from kernreg.history.index import Index
from kernreg.model.revision import Revision
from kernreg.system import cleanup

# A bundle sets this variable for the command that it runs.
_BUNDLE_OMITS = "KERNREG_BUNDLE_OMITS"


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
    tags = {"python": python.replace(".", ""), "torch": built[1], "cuda": f"{built[2]}.{built[3]}"}
    url = template.format(version=release.name, arch=arch, **tags)
    if not Index().disabled:
        return url
    # The same file, from pip's folders of wheels.
    name, version, *_ = parse_wheel_filename(unquote(url.rpartition("/")[2]))
    return f"{name}=={version}"


def in_bundle() -> bool:
    return _BUNDLE_OMITS in os.environ


def omitted_by_bundle() -> list[str]:
    """Inside a bundle, the patterns of the files that its releases' wheels lack."""
    return list(json.loads(os.environ.get(_BUNDLE_OMITS) or "[]"))


def fetch_source(library: Library, release: Revision, folder: Path) -> None:
    """Unpack the files that the recipe names. pip would run the release's setup.py to get them."""
    assert library.recipe
    with cleanup.scratch() as scratch:
        distribution = library.distribution_of(release)
        archive = Index().source_archive(distribution, release.version, scratch)
        if archive is None:
            raise Unavailable("it has no source distribution")
        try:
            with tarfile.open(archive, "r|gz") as tar:
                for member in tar:
                    path = PurePosixPath(*PurePosixPath(member.name).parts[1:])
                    wanted = any(fnmatch.fnmatch(str(path), each) for each in library.recipe.files)
                    if wanted and member.isfile() and ".." not in path.parts:
                        content = tar.extractfile(member)
                        assert content is not None
                        (folder / path).parent.mkdir(parents=True, exist_ok=True)
                        with (folder / path).open("wb") as copy:
                            shutil.copyfileobj(content, copy)
        except (tarfile.TarError, zlib.error, EOFError):
            raise Unavailable(f"{archive.name} is damaged") from None
    folder.mkdir(parents=True, exist_ok=True)
