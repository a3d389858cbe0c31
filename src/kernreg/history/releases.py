"""A library's release list: `releases.txt`, one version and upload time a line."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from kernreg.errors import KernregError
from kernreg.model.revision import UNDATED, Kind, Revision
from kernreg.system.documents import parse_date
from kernreg.system.files import read_text, require_format, write_text
from kernreg.text import clipped

FORMAT = 1
_UNDATED = "undated"
_HEADING = "# Versions and their upload times. `kernreg refresh` rewrites this file."


def read_releases(path: Path, library: str) -> list[Revision]:
    """Return the listed releases, lowest version first."""
    if not path.is_file():
        raise KernregError(f"{path} is missing. Run `kernreg refresh {library}` to write it.")
    releases: dict[Version, Revision] = {}
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if stated := re.fullmatch(r"\s*format\s+(\d{1,9})\s*(#.*)?", line, re.IGNORECASE):
            require_format(int(stated[1]), FORMAT, path)
        elif words := line.partition("#")[0].split():
            try:
                release = _parse(library, words)
            except ValueError:
                raise KernregError(
                    f"{path}, line {number}: expected a version and a date from 1970 on, such as "
                    f"'0.5.3 2025-10-06', but found {clipped(line.strip(), 80)!r}. Correct it."
                ) from None
            first = releases.setdefault(release.version, release)
            if (first.date, first.yanked) != (release.date, release.yanked):
                raise KernregError(
                    f"{path}, line {number}: {release.version} is listed twice. Keep one line."
                )
    return [releases[version] for version in sorted(releases)]


def _parse(library: str, words: list[str]) -> Revision:
    version, date, *flags = words
    name = str(Version(version))
    if [flag.lower() for flag in flags] not in ([], ["yanked"]):
        raise ValueError(flags)
    uploaded = UNDATED if date.lower() == _UNDATED else parse_date(date)
    return Revision(library, Kind.RELEASE, name, uploaded, yanked=bool(flags))


def write_releases(path: Path, releases: Iterable[Revision]) -> None:
    """Write the list, and keep the user's comments beside their release or at the top."""
    top, remarks = [_HEADING], {}
    for line in read_text(path).splitlines() if path.exists() else ():
        entry, mark, comment = line.partition("#")
        if mark and (words := entry.split()) and words[0].lower() != "format":
            remarks[Version(words[0])] = f"  #{comment}"
        elif mark and line != _HEADING:
            top.append(f"#{comment}")
    lines = [*top, f"format {FORMAT}"]
    for release in sorted(releases, key=lambda release: release.version):
        flag = " yanked" if release.yanked else ""
        date = _UNDATED if release.date == UNDATED else f"{release.date:%Y-%m-%dT%H:%M:%SZ}"
        lines.append(f"{release.version!s:<14} {date}{flag}{remarks.get(release.version, '')}")
    write_text(path, "\n".join(lines) + "\n")


def refreshed(listed: Iterable[Revision], published: Iterable[Revision]) -> list[Revision]:
    """Update the list with the releases that the index has `published`.

    A listed release stays for good, with its date, because results may refer to it. If the index
    lacks it, it is left unchanged, because a mirror may be behind.
    """
    releases = {release.version: release for release in listed}
    for release in published:
        if old := releases.get(release.version):
            date = release.date if old.date == UNDATED else old.date
            releases[release.version] = replace(old, date=date, yanked=release.yanked)
        elif not release.yanked:
            releases[release.version] = release
    return [releases[version] for version in sorted(releases)]
