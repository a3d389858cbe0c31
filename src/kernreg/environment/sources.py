"""A release's source distribution."""

import fnmatch
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath

from kernreg.config.library import Library
from kernreg.errors import Unavailable
from kernreg.history.index import Index
from kernreg.model.revision import Revision
from kernreg.system import cleanup


def fetch_source(library: Library, release: Revision, folder: Path) -> None:
    """Unpack the files that the recipe names. pip would run the release's setup.py to get them."""
    assert library.recipe
    with cleanup.scratch() as scratch:
        distribution = library.distribution_of(release)
        archive = Index.configured().source_archive(distribution, release.version, scratch)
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
