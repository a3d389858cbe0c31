"""Building a release from its source distribution, by the library's own script."""

import fnmatch
import shutil
import subprocess
import tarfile
import tempfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from kernreg.errors import InstallError
from kernreg.history.index import Index
from kernreg.history.releases import Release
from kernreg.library import Library, Recipe


def fetch_source(library: Library, recipe: Recipe, release: Release, folder: Path) -> None:
    """Unpack the files that the recipe names. pip would run the release's setup.py to get them."""
    with tempfile.TemporaryDirectory(prefix="kernreg-source-") as scratch:
        distribution = library.distribution_of(release.version)
        archive = Index.configured().source_archive(distribution, release.version, Path(scratch))
        if archive is None:
            raise InstallError(f"Cannot build {release}: it has no source distribution")
        try:
            with tarfile.open(archive, "r|gz") as tar:
                for member in tar:
                    path = PurePosixPath(*PurePosixPath(member.name).parts[1:])
                    wanted = any(fnmatch.fnmatch(str(path), each) for each in recipe.files)
                    if wanted and member.isfile() and ".." not in path.parts:
                        content = tar.extractfile(member)
                        assert content is not None
                        (folder / path).parent.mkdir(parents=True, exist_ok=True)
                        with (folder / path).open("wb") as copy:
                            shutil.copyfileobj(content, copy)
        except (tarfile.TarError, zlib.error, EOFError):
            raise InstallError(f"Cannot build {release}: {archive.name} is damaged") from None
    folder.mkdir(parents=True, exist_ok=True)


def run_recipe(
    recipe: Recipe, release: Release, source: Path, site: Path, python: Path, env: Mapping[str, str]
) -> None:
    """Have the script fill `site` with what a worker will import. Its output is kept beside."""
    site.mkdir()
    log = Path(f"{site}.log")
    with log.open("wb") as output:
        command = list(map(str, [python, "-P", recipe.script, source, site]))
        status = subprocess.call(
            command, env=env, cwd=source, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    if status:
        lines = log.read_text(errors="replace").strip().splitlines() or [f"status {status}"]
        cause = next((line for line in lines if "error:" in line.lower()), lines[-1])
        raise InstallError(f"Cannot build {release}: {cause.strip()} (the output is in {log})")
