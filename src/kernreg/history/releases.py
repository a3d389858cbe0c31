"""A library's release list: `releases.txt`, one version and upload time a line."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from packaging.version import Version

from kernreg.documents import parse_date
from kernreg.errors import KernregError
from kernreg.files import read_text, require_format, write_text
from kernreg.text import clipped

FORMAT = 1


@dataclass(frozen=True)
class Release:
    library: str
    version: Version
    date: datetime
    """Of its first upload."""
    yanked: bool = False
    """Withdrawn since it was listed. Ranges leave it out, but its results keep their name."""

    @property
    def commit(self) -> str:
        """The hash by which asv knows it. No other release has a part in it."""
        return hashlib.sha1(f"{self.library} {self.version}".encode()).hexdigest()

    @property
    def name(self) -> str:
        return str(self.version)

    label = name

    def __str__(self) -> str:
        return f"{self.library} {self.version}"


def read_releases(path: Path, library: str) -> list[Release]:
    """The listed releases, lowest version first."""
    if not path.is_file():
        raise KernregError(f"{path} is missing. Run `kernreg refresh {library}` to write it.")
    releases: dict[Version, Release] = {}
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if stated := re.fullmatch(r"\s*format\s+(\d{1,9})\s*(#.*)?", line, re.IGNORECASE):
            require_format(int(stated[1]), FORMAT, path)
        elif words := line.partition("#")[0].split():
            try:
                release = _parse(library, words)
            except ValueError:
                raise KernregError(
                    f"{path}, line {number}: expected a version and a date from 1970 on, such as "
                    f"'0.5.3 2025-10-06', but found {clipped(line.strip(), 80)!r}."
                ) from None
            if releases.setdefault(release.version, release) != release:
                raise KernregError(
                    f"{path}, line {number}: {release.version} is listed twice. Keep one line."
                )
    return [releases[version] for version in sorted(releases)]


def _parse(library: str, words: list[str]) -> Release:
    version, date, *flags = words
    if [flag.lower() for flag in flags] not in ([], ["yanked"]):
        raise ValueError(flags)
    return Release(library, Version(version), parse_date(date), yanked=bool(flags))


def write_releases(path: Path, releases: Iterable[Release]) -> None:
    lines = ["# Versions and their upload times. `kernreg refresh` rewrites this file."]
    lines.append(f"format {FORMAT}")
    for release in sorted(releases, key=lambda release: release.version):
        flag = " yanked" if release.yanked else ""
        lines.append(f"{release.version!s:<14} {release.date:%Y-%m-%dT%H:%M:%SZ}{flag}")
    write_text(path, "\n".join(lines) + "\n")


def refreshed(listed: Iterable[Release], published: Iterable[Release]) -> list[Release]:
    """The list after a look at the index.

    A listed release stays for good, with its date, because results may refer to it. One that
    the index does not have is left as it is: a mirror may be behind.
    """
    releases = {release.version: release for release in listed}
    for release in published:
        if release.version in releases:
            releases[release.version] = replace(releases[release.version], yanked=release.yanked)
        elif not release.yanked:
            releases[release.version] = release
    return [releases[version] for version in sorted(releases)]
