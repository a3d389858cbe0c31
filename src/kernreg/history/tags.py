"""A repository's versions, listed beside its results, where they name commits and order them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from kernreg.history.commits import read_commits, write_commits
from kernreg.model.revision import Revision

FILE_NAME = "tags.txt"


def version_of(tag: str) -> Version | None:
    with suppress(ValueError):
        return Version(tag)
    return None


def in_order(tagged: Iterable[Revision]) -> list[Revision]:
    """By version. A commit with several tags has the last."""
    versions = [(version, each) for each in tagged if (version := version_of(each.tag))]
    latest = {each.name: (v, each) for v, each in sorted(versions, key=lambda pair: pair[0])}
    return [each for _, each in sorted(latest.values(), key=lambda pair: pair[0])]


def read_tags(folder: Path, library: str) -> list[Revision]:
    """Empty if the folder has no list."""
    return untangled(read_commits(folder / FILE_NAME, library))


def untangled(listed: Sequence[Revision]) -> list[Revision]:
    """The file has the format of a list of commits, with each tag ahead of its subject."""
    pairs = ((each, each.subject.partition(" ")) for each in listed)
    return in_order(replace(each, tag=tag, subject=rest) for each, (tag, _, rest) in pairs)


def write_tags(folder: Path, tagged: Sequence[Revision]) -> None:
    listed = [replace(each, subject=f"{each.tag} {each.subject}") for each in tagged]
    write_commits(folder / FILE_NAME, listed, "The tags that are versions")


def named(commits: Sequence[Revision], tagged: Sequence[Revision]) -> list[Revision]:
    tags = {each: each.tag for each in tagged}
    return [replace(each, tag=tags[each]) if each in tags else each for each in commits]
