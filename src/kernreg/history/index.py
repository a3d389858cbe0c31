"""The package index that the user's pip is configured with."""

import ast
import base64
import hashlib
import json
import shutil
import ssl
import subprocess
import sys
import urllib.error
import urllib.request
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from kernreg.config.library import Library
from kernreg.errors import KernregError, Unavailable
from kernreg.history.remote_wheel import RemoteWheel, runs_on
from kernreg.model.revision import Kind, Revision
from kernreg.system.documents import MISSHAPEN, parse_date

_PIP_DEFAULT = "https://pypi.org/simple"
_ACCEPTED = "application/vnd.pypi.simple.v1+json, */*;q=0.1"
_TIMEOUT = 20


class _NotFound(Exception):
    pass


@dataclass(frozen=True)
class Index:
    url: str
    cert: str | None
    disabled: bool
    """pip is told to use folders of wheels alone."""
    folders: tuple[Path, ...] = ()
    """Those of pip's find-links that are on this machine."""

    @classmethod
    def configured(cls) -> "Index":
        command = [sys.executable, "-m", "pip", "config", "list"]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        config = dict(line.split("=", 1) for line in lines if "=" in line)

        def setting(name: str) -> str | None:
            keys = (f"{section}.{name}" for section in (":env:", "install", "global"))
            return next((ast.literal_eval(config[key]) for key in keys if key in config), None)

        disabled = (setting("no-index") or "").lower() in {"1", "true", "yes", "on"}
        links = map(urlsplit, (setting("find-links") or "").split())
        folders = tuple(Path(unquote(link.path)) for link in links if link.scheme in ("", "file"))
        return cls(setting("index-url") or _PIP_DEFAULT, setting("cert"), disabled, folders)

    def __str__(self) -> str:
        """The address without its credentials."""
        parts = urlsplit(self.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")

    def page(self, distribution: str) -> bytes | None:
        """The distribution's page; None if the index answers that it has none."""
        try:
            with self._open(self._address(distribution)) as response:
                return response.read()
        except _NotFound:
            return None

    def releases(self, library: Library) -> list[Revision]:
        """The library's final releases from its first supported one on, yanked ones marked."""
        releases = []
        for name in dict.fromkeys([*library.distribution_for.values(), library.distribution]):
            page = self.page(name)
            if page is None:
                raise KernregError(
                    f"{self} has no distribution {name!r}. "
                    f"Check `distribution` in the library.toml of {library.name}."
                )
            try:
                for version, files in _by_version(json.loads(page)["files"]).items():
                    release = Revision(library.name, Kind.RELEASE, str(version))
                    final = version >= library.first and not version.is_prerelease
                    if final and library.distribution_of(release) == name:
                        date = min(map(_upload_time, files))
                        yanked = all(file.get("yanked", False) is not False for file in files)
                        releases.append(replace(release, date=date, yanked=yanked))
            except MISSHAPEN:
                raise KernregError(
                    f"{self} does not give upload times as JSON (PEP 700). Set PIP_INDEX_URL to an "
                    f"index that does, or edit {library.release_list} by hand."
                ) from None
        return releases

    def wheel(self, need: Requirement, markers: Mapping[str, str]) -> RemoteWheel | None:
        """The one that pip is likely to take. None unless the index gives its size."""
        page = None if self.disabled else self.page(need.name)
        with suppress(*MISSHAPEN):
            files = _by_version(json.loads(page or "")["files"])
            for version in sorted(need.specifier.filter(files), reverse=True):
                for file in files[version]:
                    if file["filename"].endswith(".whl") and runs_on(file["filename"], markers):
                        url = urljoin(self._address(need.name), file["url"])
                        ranges = partial(self._range, url)
                        return RemoteWheel(file["filename"], int(file["size"]), ranges)
        return None

    def source_archive(self, distribution: str, version: Version, scratch: Path) -> Path | None:
        """A source distribution from pip's folders, or else downloaded into `scratch`."""
        for path in (path for folder in self.folders for path in sorted(folder.glob("*.tar.gz"))):
            if _is_source(path.name, distribution, version):
                return path
        page = None if self.disabled else self.page(distribution)
        try:
            files = json.loads(page)["files"] if page else []
            file = next(f for f in files if _is_source(f["filename"], distribution, version))
            url, wanted = urljoin(self._address(distribution), file["url"]), file["hashes"]
        except StopIteration:
            return None
        except MISSHAPEN:
            raise KernregError(
                f"{self} does not list files as JSON (PEP 691). Download {distribution}'s source "
                "distributions into a folder, and name that in PIP_FIND_LINKS."
            ) from None

        path = scratch / f"{distribution}-{version}.tar.gz"
        with path.open("w+b") as copy:
            try:
                with self._open(url) as response:
                    shutil.copyfileobj(response, copy)
            except _NotFound:
                return None
            copy.seek(0)
            found = hashlib.file_digest(copy, "sha256").hexdigest()
        if found != wanted.get("sha256", found):
            raise Unavailable(f"The download of {path.name} is damaged. Run the command again")
        return path

    def _range(self, url: str, start: int, stop: int) -> bytes:
        """Empty if the server would send all of the file."""
        with suppress(_NotFound), self._open(url, Range=f"bytes={start}-{stop - 1}") as response:
            return (
                response.read(stop - start)
                if response.status == HTTPStatus.PARTIAL_CONTENT
                else b""
            )
        return b""

    def _address(self, distribution: str) -> str:
        return f"{self}/{canonicalize_name(distribution)}/"

    @contextmanager
    def _open(self, url: str, **headers: str) -> Iterator[HTTPResponse]:
        try:
            request = urllib.request.Request(url, None, {"Accept": _ACCEPTED, **headers})
            parts = urlsplit(self.url)
            if parts.username and urlsplit(url)[:2] == urlsplit(str(self))[:2]:
                login = unquote(f"{parts.username}:{parts.password or ''}").encode()
                request.add_unredirected_header(
                    "Authorization", f"Basic {base64.b64encode(login).decode()}"
                )
            context = ssl.create_default_context(cafile=self.cert)
            with urllib.request.urlopen(request, timeout=_TIMEOUT, context=context) as response:
                yield response
        except (OSError, ValueError, HTTPException) as error:
            if isinstance(error, urllib.error.HTTPError) and error.code == 404:
                raise _NotFound from None
            raise KernregError(
                f"Cannot reach the package index at {self} ({getattr(error, 'reason', error)}). "
                "Check the network and pip's index-url. On an offline host, use `kernreg bundle`."
            ) from None


def _is_source(file_name: str, distribution: str, version: Version) -> bool:
    try:
        named = parse_sdist_filename(file_name)
    except ValueError:
        return False
    return file_name.endswith(".tar.gz") and named == (canonicalize_name(distribution), version)


def _upload_time(file: dict[str, Any]) -> datetime:
    return parse_date(file["upload-time"]).replace(microsecond=0)


def _by_version(files: list[dict[str, Any]]) -> dict[Version, list[dict[str, Any]]]:
    grouped = defaultdict(list)
    for file in files:
        name = file["filename"]
        try:
            parse = parse_wheel_filename if name.endswith(".whl") else parse_sdist_filename
            parsed = parse(name)
        except ValueError:
            continue  # an egg or an installer, which pip would not take either
        grouped[parsed[1]].append(file)
    return grouped
