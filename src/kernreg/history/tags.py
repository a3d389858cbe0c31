"""The tags that are versions. They are listed beside the results, to name and order commits."""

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
    """Sort by version, but never before an ancestor. Of a commit's tags the highest counts."""
    by_hash = {commit.name: commit for commit in sorted(tagged, key=_version)}
    graph, order = TopologicalSorter({**dict.fromkeys(by_hash, ()), **parents}), []
    ready: list[tuple[list[Version], str]] = []
    graph.prepare()
    while graph.is_active():
        for name in graph.get_ready():
            heappush(ready, ([_version(by_hash[name])] if name in by_hash else [], name))
        order.append(heappop(ready)[1])
        graph.done(order[-1])
    return [by_hash[name] for name in order if name in by_hash]


def merged(stored: Sequence[Revision], seen: Sequence[Revision]) -> list[Revision]:
    """Merge two lists in the order of the longer. If a tag has moved, the `seen` one counts."""
    tags = {commit.tag for commit in seen}
    stored = [commit for commit in stored if commit in seen or commit.tag not in tags]
    order, others = sorted((named(stored, seen), list(seen)), key=len)[::-1]
    for commit in (commit for commit in others if commit not in order):
        lower = [at for at, known in enumerate(order, 1) if _version(known) < _version(commit)]
        order.insert(max(lower, default=0), commit)
    return order


def _version(tagged: Revision) -> Version:
    return Version(tagged.tag)


def read_tags(folder: Path, library: str) -> list[Revision]:
    return with_tags_split_off(read_commits(folder / FILE_NAME, library))


def with_tags_split_off(listed: Sequence[Revision]) -> list[Revision]:
    """tags.txt is a list of commits, in which each subject starts with the commit's tag."""
    rows = ((commit, *commit.subject.partition(" ")) for commit in listed)
    return [replace(c, tag=tag, subject=subject) for c, tag, _, subject in rows if version_of(tag)]


def write_tags(folder: Path, tagged: Sequence[Revision]) -> None:
    listed = [replace(commit, subject=f"{commit.tag} {commit.subject}") for commit in tagged]
    write_commits(folder / FILE_NAME, listed, "The tags that are versions")


def named(commits: Sequence[Revision], tagged: Sequence[Revision]) -> list[Revision]:
    """Give each commit its tag, if it has one."""
    tags = {commit: commit.tag for commit in tagged}
    return [replace(commit, tag=tags[commit]) if commit in tags else commit for commit in commits]
