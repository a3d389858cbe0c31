"""Fetching packages from the npm registry, without Node.js. They are checked and cached."""

import base64
import hashlib
import io
import os
import re
import tarfile
import urllib.request
from collections.abc import Iterable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from kernreg.errors import KernregError
from kernreg.system.files import read_text, replacing

_DEFAULT_REGISTRY = "https://registry.npmjs.org"
_TIMEOUT = 10
_MOST_BYTES = 16 << 20


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    integrity: str
    """The archive's SHA-512, in base 64."""

    def read(self, paths: Iterable[str], cache: Path, *, download: bool = True) -> dict[str, bytes]:
        """Return the contents of these files of the package, by their paths."""
        with tarfile.open(fileobj=io.BytesIO(self._archive(cache, download))) as archive:
            members = {path: archive.extractfile(f"package/{path}") for path in paths}
            return {path: member.read() for path, member in members.items() if member}

    def _archive(self, cache: Path, download: bool) -> bytes:
        path = cache / f"{self.name}-{self.version}.tgz"
        if path.is_file() and self._matches(archive := path.read_bytes()):
            return archive
        if not download:
            raise KernregError(f"{path.name} is not in the cache")
        archive = _download(f"{self.name}/-/{path.name}")
        if not self._matches(archive):
            raise KernregError(f"the download of {path.name} does not match its hash")
        with replacing(path) as draft:
            draft.write_bytes(archive)
        return archive

    def _matches(self, archive: bytes) -> bool:
        return base64.b64encode(hashlib.sha512(archive).digest()).decode() == self.integrity


def _download(path: str) -> bytes:
    if _setting("offline").lower() in ("true", "1"):
        raise KernregError("npm is set to stay offline")
    registry = (_setting("registry") or _DEFAULT_REGISTRY).rstrip("/")
    registry = re.sub(r"(?<=//).*@", "", registry)  # A login is neither sent nor shown.
    try:
        with urllib.request.urlopen(f"{registry}/{path}", timeout=_TIMEOUT) as response:
            return bytes(response.read(_MOST_BYTES))
    except (OSError, ValueError, HTTPException) as error:
        raise KernregError(f"{registry} answered: {getattr(error, 'reason', error)}") from None


def _setting(name: str) -> str:
    """Return one of npm's settings, from the environment or else from ~/.npmrc."""
    variables = {key.lower(): value for key, value in os.environ.items()}
    if value := variables.get(f"npm_config_{name}"):
        return value
    npmrc = Path.home() / ".npmrc"
    text = read_text(npmrc) if npmrc.is_file() else ""
    values = re.findall(rf"""(?mi)^\s*{name}\s*=\s*["']?([^\s"';#]+)""", text)
    return values[-1] if values else ""
