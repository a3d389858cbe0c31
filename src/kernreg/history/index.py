"""The package indexes and folders that pip is configured with, asked through pip's own code.

So each of pip's settings holds: logins, proxies, certificates, retries and further indexes. pip's
commands would give no upload time, and would run a source distribution to download it. This is
the one module that imports pip's internals, and it does so only once an index is needed.
"""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from kernreg.addresses import without_logins
from kernreg.config.library import Library
from kernreg.errors import KernregError, Unavailable
from kernreg.model.revision import UNDATED, Kind, Revision
from kernreg.system.documents import MISSHAPEN, parse_date
from kernreg.text import clipped

PIP_OPTIONS = ("--disable-pip-version-check", "--no-input", "--retries", "2")


@dataclass(frozen=True)
class _File:
    link: Any
    """pip's `Link` to the file."""
    version: Version
    uploaded: datetime | None


class Index:
    def __init__(self) -> None:
        from pip._internal.commands import create_command

        self.unanswered: list[str] = []
        """The errors of the sources that were skipped because another one answered."""
        self._command: Any = create_command("install")
        try:
            self._options = self._command.parse_args(list(PIP_OPTIONS))[0]
        except SystemExit:  # pip has printed the cause.
            raise KernregError(
                "pip cannot read its settings. Correct the one that it names above."
            ) from None

    @property
    def disabled(self) -> bool:
        """Whether pip is told to use only folders of wheels."""
        return bool(self._options.no_index)

    def files(self, distribution: str) -> list[_File]:
        """Return the files of every source that answers.

        If there are none and a source has failed, raise Unavailable for a refusal, and a plain
        KernregError if there was no answer at all.
        """
        from pip._internal.index.collector import LinkCollector, parse_links

        collector = LinkCollector.create(self._session, self._options)
        uploaded: dict[str, datetime] = {}

        def links_of(location: Any) -> list[Any]:
            if not (page := collector.fetch_response(location)):
                return []
            uploaded.update(_upload_times(page.content))
            try:
                return list(parse_links(page))
            except MISSHAPEN:
                cause = f"{_public(page.url)} is not a package index. Check `pip config list`"
                raise Unavailable(cause) from None

        with _failures() as failures:
            found = collector.collect_sources(canonicalize_name(distribution), links_of)
            sources = filter(None, (*found.find_links, *found.index_urls))
            links: list[Any] = [
                link for s in sources for link in (*s.page_candidates(), *s.file_links())
            ]
        named = ((link, _version_of(link.filename, distribution)) for link in links)
        files = [
            _File(link, version, uploaded.get(link.filename)) for link, version in named if version
        ]
        if failures and not files:
            raise _error(*failures[0])
        self.unanswered += (str(_error(*failure)) for failure in failures)
        return files

    def releases(self, library: Library) -> list[Revision]:
        """Return the final releases from the library's first supported one on, yanked ones too."""
        releases = []
        for name in dict.fromkeys([*library.distribution_for.values(), library.distribution]):
            by_version = defaultdict(list)
            for file in self.files(name):
                by_version[Version(file.version.public)].append(file)
            if not by_version:
                raise KernregError(
                    f"pip finds no distribution {name!r}. Check `distribution` in "
                    f"{library.settings_file}, and `pip config list`."
                )
            for version, files in by_version.items():
                release = Revision(library.name, Kind.RELEASE, str(version))
                final = version >= library.first and not version.is_prerelease
                if final and library.distribution_of(release) == name:
                    date = min((file.uploaded for file in files if file.uploaded), default=UNDATED)
                    yanked = all(file.link.is_yanked for file in files)
                    releases.append(replace(release, date=date, yanked=yanked))
        return releases

    def source_archive(self, distribution: str, version: Version, scratch: Path) -> Path:
        """Return the path of a source distribution, downloading it into `scratch` if need be."""
        from pip._internal.exceptions import PipError
        from pip._internal.network.utils import HEADERS, raise_for_status, response_chunks
        from pip._vendor.urllib3.exceptions import HTTPError

        links = (file.link for file in self.files(distribution) if file.version == version)
        if not (link := next((link for link in links if link.filename.endswith(".tar.gz")), None)):
            raise Unavailable("it has no source distribution. Pass --build wheel")
        if link.is_file:
            return Path(link.file_path)
        path, url = scratch / f"{distribution}-{version}.tar.gz", link.url_without_fragment
        with path.open("w+b") as copy, _failures():
            try:
                response = self._session.get(url, headers=HEADERS, stream=True)
                raise_for_status(response)
                copy.writelines(response_chunks(response))
            except (PipError, OSError, HTTPError) as error:
                raise Unavailable(f"{path.name} cannot be downloaded: {_public(error)}") from None
            copy.seek(0)
            if link.hash and hashlib.file_digest(copy, link.hash_name).hexdigest() != link.hash:
                raise Unavailable(f"The download of {path.name} is damaged. Run the command again")
        return path

    @cached_property
    def _session(self) -> Any:
        return self._command._build_session(self._options)


@contextmanager
def _failures() -> Iterator[list[tuple[str, object]]]:
    """Collect each page that pip fails to fetch, with the reason. pip only logs such failures."""
    failures: list[tuple[str, object]] = []

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if str(record.msg).startswith("Could not fetch URL") and isinstance(record.args, tuple):
                link, reason = record.args
                if _status(reason) != 404 and not str(link).startswith("file:"):
                    failures.append((getattr(link, "url", ""), reason))

    log, handler = logging.getLogger("pip"), Handler()
    level, log.propagate = log.level, False
    log.setLevel(logging.DEBUG)
    log.addHandler(handler)
    try:
        yield failures
    except OSError as error:  # pip raises this if a certificate file is missing.
        if "TLS" not in str(error):
            raise
        raise KernregError(
            f"pip cannot use its settings: {error}. Check `pip config list`."
        ) from None
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _error(url: str, reason: object) -> KernregError:
    index = _public(url.rstrip("/").rpartition("/")[0])
    if _status(reason):
        return Unavailable(f"{index} answers {_public(reason)}")
    return KernregError(
        f"Cannot reach the package index at {index} ({_public(reason)}). Check the network and "
        "`pip config list`. On an offline host, use `kernreg bundle`."
    )


def _status(reason: object) -> int | None:
    return getattr(getattr(reason, "response", None), "status_code", None)


def _public(text: object) -> str:
    return clipped(without_logins(str(text)), 300)


def _upload_times(page: bytes) -> dict[str, datetime]:
    """Return the upload time of each file. Only a JSON page has them (PEP 700)."""
    times = {}
    with suppress(*MISSHAPEN):
        for file in json.loads(page)["files"]:
            with suppress(*MISSHAPEN):
                times[file["filename"]] = parse_date(file["upload-time"]).replace(microsecond=0)
    return times


def _version_of(file_name: str, distribution: str) -> Version | None:
    """Return None for another project's file, an egg or an installer, as pip ignores them too."""
    with suppress(ValueError):
        parse = parse_wheel_filename if file_name.endswith(".whl") else parse_sdist_filename
        name, version, *_ = parse(file_name)
        return version if name == canonicalize_name(distribution) else None
    return None
