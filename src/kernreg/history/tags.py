"""A repository's versions, listed beside its results, where they name commits and order them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from pathlib import Path

from packaging.version import Version

from kernreg.history.commits import read_commits, write_commits
from kernreg.model.revision import Revision

FILE_NAME = "tags.txt"


def version_of(tag: str) -> Version | None:
    with suppress(ValueError):
        return Version(tag)
    return None


def in_order(tagged: Iterable[Revision], parents: Mapping[str, Sequence[str]]) -> list[Revision]:
    """By version, but never before an ancestor. A commit with several tags has the highest."""
    latest = {each.name: each for each in sorted(tagged, key=_version)}
    graph, order = TopologicalSorter({**dict.fromkeys(latest, ()), **parents}), []
    ready: list[tuple[list[Version], str]] = []
    graph.prepare()
    while graph.is_active():
        for name in graph.get_ready():
            heappush(ready, ([_version(latest[name])] if name in latest else [], name))
        order.append(heappop(ready)[1])
        graph.done(order[-1])
    return [latest[name] for name in order if name in latest]


def merged(stored: Sequence[Revision], seen: Sequence[Revision]) -> list[Revision]:
    """In the order of the longer list. Where a tag has moved, what is seen counts."""
    tags = {each.tag for each in seen}
    stored = [each for each in stored if each in seen or each.tag not in tags]
    order, others = sorted((named(stored, seen), list(seen)), key=len)[::-1]
    for each in (each for each in others if each not in order):
        lower = [at for at, known in enumerate(order, 1) if _version(known) < _version(each)]
        order.insert(max(lower, default=0), each)
    return order


def _version(tagged: Revision) -> Version:
    return Version(tagged.tag)


def read_tags(folder: Path, library: str) -> list[Revision]:
    """Empty if the folder has no list."""
    return untangled(read_commits(folder / FILE_NAME, library))


def untangled(listed: Sequence[Revision]) -> list[Revision]:
    """The file has the format of a list of commits, with each tag ahead of its subject."""
    pairs = ((each, each.subject.partition(" ")) for each in listed)
    return [replace(e, tag=tag, subject=rest) for e, (tag, _, rest) in pairs if version_of(tag)]


def write_tags(folder: Path, tagged: Sequence[Revision]) -> None:
    listed = [replace(each, subject=f"{each.tag} {each.subject}") for each in tagged]
    write_commits(folder / FILE_NAME, listed, "The tags that are versions")


def named(commits: Sequence[Revision], tagged: Sequence[Revision]) -> list[Revision]:
    tags = {each: each.tag for each in tagged}
    return [replace(each, tag=tags[each]) if each in tags else each for each in commits]
