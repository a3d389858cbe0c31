"""Fetching the files of a release or commit: its wheel, its source distribution or its tree."""

import fnmatch
import json
import os
import platform
import re
import shutil
import sys
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from packaging.utils import parse_wheel_filename

from kernreg.config.library import Library
from kernreg.environment.pip import NO_DEPS, WHEELS_ONLY, pip
from kernreg.environment.trees import Trees
from kernreg.errors import Unavailable
from kernreg.history.index import Index
from kernreg.model.revision import Revision
from kernreg.system import cleanup

# A bundle sets this variable for the command that it runs.
_BUNDLE_OMITS = "KERNREG_BUNDLE_OMITS"


def wheel_for(library: Library, release: Revision, python: str, torch: str, arch: str) -> str:
    """Return a pin or a URL for pip. `torch` is a `torch.__version__`, such as 2.9.1+cu128."""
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
    # Offline, pip finds the same file in its folders of wheels.
    name, version, *_ = parse_wheel_filename(unquote(url.rpartition("/")[2]))
    return f"{name}=={version}"


def in_bundle() -> bool:
    return _BUNDLE_OMITS in os.environ


def omitted_by_bundle() -> list[str]:
    """Return the patterns of the files that the wheels of the running bundle lack."""
    return list(json.loads(os.environ.get(_BUNDLE_OMITS) or "[]"))


def source_files(library: Library, revision: Revision, trees: Trees, folder: Path) -> Path:
    """Put the revision's files in `folder` without building them. Return the project's folder."""
    if revision.is_commit:
        tree = trees.of(library, revision)
        trees.blobs.write(tree.files, folder, linked=bool(library.recipe and library.recipe.copy))
        return folder / tree.subfolder
    if library.recipe:
        fetch_source(library, revision, folder)
    else:
        python = "{}.{}".format(*sys.version_info)
        wheel = wheel_for(library, revision, python, "", platform.machine())
        pip("install", *NO_DEPS, WHEELS_ONLY, "--target", folder, wheel, wanted=str(revision))
    return folder


def fetch_source(library: Library, release: Revision, folder: Path) -> None:
    """Unpack the files that the recipe names. pip would run the release's setup.py to get them."""
    assert library.recipe
    folder.mkdir(parents=True, exist_ok=True)
    with cleanup.scratch() as scratch:
        archive = Index().source_archive(library.distribution_of(release), release.version, scratch)
        try:
            with tarfile.open(archive, "r|gz") as tar:
                for member in filter(tarfile.TarInfo.isfile, tar):
                    path = PurePosixPath(*PurePosixPath(member.name).parts[1:])
                    wanted = any(fnmatch.fnmatch(str(path), glob) for glob in library.recipe.files)
                    if wanted and ".." not in path.parts and (content := tar.extractfile(member)):
                        (folder / path).parent.mkdir(parents=True, exist_ok=True)
                        with (folder / path).open("wb") as copy:
                            shutil.copyfileobj(content, copy)
        except (tarfile.TarError, zlib.error, EOFError):
            raise Unavailable(f"{archive.name} is damaged. Replace it where pip finds it") from None
