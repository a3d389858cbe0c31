"""The contents of files, each kept once however many commits have it."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from kernreg.history.git import git
from kernreg.system.files import locked, replacing

_PLAIN, _EXECUTABLE, _LINK = "100644", "100755", "120000"


class Blob(NamedTuple):
    mode: str
    hash: str
    repository: Path
    """The repository to read the blob from, if the cache lacks it."""


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, file: Path) -> Blob:
        """Keep a file under git's hash, so that an unchanged file equals that of its commit."""
        if file.is_symlink():
            mode, content = _LINK, os.fsencode(file.readlink())
        else:
            mode = _EXECUTABLE if file.stat().st_mode & 0o100 else _PLAIN
            content = file.read_bytes()
        hashed = hashlib.sha1(b"blob %d\0" % len(content) + content)
        blob = Blob(mode, hashed.hexdigest(), file.parent)
        self.adopt({blob: content})
        return blob

    def write(self, files: Mapping[str, Blob], folder: Path, *, linked: bool) -> None:
        """Write files into a folder. `linked` ones take no room, and must never be changed."""
        self._fetch(files.values())
        # Symbolic links come last, so that nothing is written through one.
        for path, blob in sorted(files.items(), key=lambda pair: pair[1].mode == _LINK):
            kept, file = self._path(blob), folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            if blob.mode == _LINK:
                file.symlink_to(self.target(blob))
            elif not (linked and hard_link(kept, file)):
                shutil.copyfile(kept, file)
                file.chmod(0o755 if blob.mode == _EXECUTABLE else 0o644)

    def target(self, blob: Blob) -> str:
        """Return the target of a symbolic link, or an empty string for a file."""
        return os.fsdecode(self.read([blob])[blob]) if blob.mode == _LINK else ""

    def read(self, blobs: Collection[Blob]) -> dict[Blob, bytes]:
        self._fetch(blobs)
        return {blob: self._path(blob).read_bytes() for blob in blobs}

    def adopt(self, contents: Mapping[Blob, bytes]) -> None:
        with locked(self._folder):
            for blob, content in contents.items():
                if not self._path(blob).exists():
                    self._keep(blob, content)

    def _fetch(self, wanted: Iterable[Blob]) -> None:
        with locked(self._folder):
            absent = [blob for blob in dict.fromkeys(wanted) if not self._path(blob).exists()]
            for repository in {blob.repository for blob in absent}:
                self._read_from(repository, [b for b in absent if b.repository == repository])

    def _read_from(self, repository: Path, blobs: Collection[Blob]) -> None:
        with tempfile.TemporaryFile(dir=self._folder) as stream:
            hashes = "".join(f"{blob.hash}\n" for blob in blobs).encode()
            git(repository, "cat-file", "--batch=%(objectsize)", stdin=hashes, into=stream)
            stream.seek(0)
            for blob in blobs:
                size = stream.readline().strip()
                if not size.isdigit():
                    raise OSError(f"{repository} lacks the file {blob.hash}. Clone it again.")
                self._keep(blob, stream.read(int(size)))
                stream.readline()

    def _keep(self, blob: Blob, content: bytes) -> None:
        with replacing(self._path(blob)) as draft:
            draft.write_bytes(content)
            draft.chmod(0o555 if blob.mode == _EXECUTABLE else 0o444)

    def _path(self, blob: Blob) -> Path:
        return self._folder / blob.hash[:2] / f"{blob.hash[2:]}.{blob.mode}"


def hard_link(kept: Path, file: Path) -> bool:
    """Return False if the file system has no hard links, or no more for this file."""
    try:
        file.hardlink_to(kept)
    except OSError:
        return False
    return True
