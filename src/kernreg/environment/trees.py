"""The files that a build takes from a commit or a working tree, with those of its submodules."""

import fnmatch
import glob
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kernreg.config.library import DECLARATIONS, Library
from kernreg.environment.blobs import Blob, Blobs
from kernreg.errors import InstallError, KernregError, Unavailable
from kernreg.history.git import GitError, ask, git, is_repository
from kernreg.history.mirror import Mirror
from kernreg.history.repository import Repository
from kernreg.model.revision import WORKTREE, Revision
from kernreg.system.files import digest

_SUBMODULE = "160000"
# In one chain of symbolic links.
_MOST_LINKS = 3
_Files = Iterator[tuple[str, Blob]]
_Listing = Callable[["_Wanted"], _Files]


@dataclass(frozen=True)
class Tree:
    files: Mapping[str, Blob]
    subfolder: str
    """The project's, among those files."""

    @property
    def key(self) -> str:
        return digest(self.subfolder, sorted((p, b.mode, b.hash) for p, b in self.files.items()))


@dataclass(frozen=True)
class Shipment:
    """The files of some commits, for a machine that lacks their repository."""

    trees: Mapping[str, Tree | InstallError]
    contents: Mapping[Blob, bytes]
    head: Revision | None
    """Of a library with no releases, whose workloads may need it to be listed."""


class _Wanted:
    """Patterns of paths."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.matches = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)").match
        self._starts = [re.split(r"[*?[]", pattern)[0] for pattern in patterns]

    def may_match_in(self, folder: str) -> bool:
        return any(a.startswith(folder) or folder.startswith(a) for a in self._starts)


class Trees:
    def __init__(self, cache: Path, shipment: Shipment | None = None) -> None:
        self.cache = cache
        self._blobs = Blobs(cache / "blobs")
        self._known = dict(shipment.trees) if shipment else {}
        self._head = shipment and shipment.head
        if shipment:
            self._blobs.adopt(shipment.contents)

    def of(self, library: Library, commit: Revision) -> Tree:
        """A working tree is read once, so that a later edit changes no measurement."""
        tree = self._known.get(commit.commit) or self._read(library, commit)
        if isinstance(tree, InstallError):
            raise tree
        if commit.commit == WORKTREE:
            self._known[WORKTREE] = tree
        return tree

    def head(self, library: Library) -> Revision:
        return self._head or Repository(library, self.cache).resolve("HEAD")

    def ship(self, library: Library, commits: Sequence[Revision]) -> Shipment:
        trees: dict[str, Tree | InstallError] = {}
        blobs: set[Blob] = set()
        head = None if library.has_releases else self.head(library)
        pinned = [*(each[:2] for each in library.lenders), *filter(None, [library.at_baseline])]
        lent = [(owner, revision) for owner, revision in pinned if revision.is_commit]
        for owner, commit in [*lent, *((library, each) for each in (*commits, head) if each)]:
            try:
                trees[commit.commit] = tree = self.of(owner, commit)
                blobs.update(tree.files.values())
            except InstallError as error:
                trees[commit.commit] = error
        return Shipment(trees, self._blobs.read(blobs) if blobs else {}, head)

    def write(self, tree: Tree, folder: Path, *, linked: bool) -> None:
        self._blobs.write(tree.files, folder, linked=linked)

    def _read(self, library: Library, commit: Revision) -> Tree:
        repository = Repository(library, self.cache)
        top, choices = repository.folder, library.repo.subfolders
        present = (each for each in choices if _has(top, commit.commit, each))
        if (subfolder := next(present, None) if choices else "") is None:
            raise InstallError(f"it has no folder {' or '.join(choices)}")

        # A full build may reach outside its project's folder. A recipe takes what it names.
        start = f"{subfolder}/" if subfolder and library.recipe else ""
        patterns = library.recipe.files if library.recipe else ["*"]
        wanted = _Wanted([start + pattern for pattern in patterns])
        listing = (
            partial(self._on_disk, top, repository.origin, "")
            if commit.commit == WORKTREE
            else partial(self._committed, top, repository.origin, commit.commit, "")
        )
        found = self._followed(listing, wanted, _MOST_LINKS if library.recipe else 0)
        files = {path.removeprefix(start): blob for path, blob in found}
        if not files.keys() - set(DECLARATIONS if library.recipe else ()):
            named = library.recipe and library.recipe.copy
            own = named or [each for each in patterns if each not in DECLARATIONS]
            raise InstallError(f"it has no {' or '.join(start + each for each in own)}")
        return Tree(files, "" if library.recipe else subfolder)

    def _followed(self, listing: _Listing, wanted: _Wanted, links: int) -> _Files:
        """With the files that a symbolic link leads to in its place, for they may not be taken."""
        for path, blob in listing(wanted):
            leads = self._blobs.target(blob) if links else ""
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), leads))
            outside = target.partition("/")[0] in ("", ".", "..")
            if not leads or outside or path.startswith(f"{target}/"):
                yield path, blob
                continue
            there = _Wanted([glob.escape(target), f"{glob.escape(target)}/*"])
            for other, each in self._followed(listing, there, links - 1):
                yield path + other.removeprefix(target), each

    def _committed(
        self, folder: Path, origin: str, commit: str, prefix: str, wanted: _Wanted
    ) -> _Files:
        for mode, _, hash_, path in _entries(git(folder, "ls-tree", "-rz", "--full-tree", commit)):
            if mode != _SUBMODULE:
                if wanted.matches(prefix + path):
                    yield prefix + path, Blob(mode, hash_, folder)
            elif wanted.may_match_in(below := f"{prefix}{path}/"):
                url = _submodule_url(folder, origin, commit, path)
                yield from self._submodule(folder / path, url, hash_, below, wanted)

    def _on_disk(self, folder: Path, origin: str, prefix: str, wanted: _Wanted) -> _Files:
        """Tracked files as they are now, and new ones that git does not ignore."""
        index = _entries(git(folder, "ls-files", "-z", "--stage"))
        tracked = {path: (mode, hash_) for mode, hash_, _, path in index}
        new = git(folder, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
        for path in [*tracked, *filter(None, new)]:
            (mode, hash_), file = tracked.get(path, ("", "")), folder / path
            below = f"{prefix}{path.rstrip('/')}/"
            if file.is_symlink() or file.is_file():
                if wanted.matches(prefix + path) and not file.is_relative_to(self.cache):
                    yield prefix + path, self._blobs.add(file)
            elif wanted.may_match_in(below) and is_repository(file):
                yield from self._on_disk(file, origin, below, wanted)
            elif wanted.may_match_in(below) and mode == _SUBMODULE:
                url = _submodule_url(folder, origin, "", path)
                yield from self._submodule(file, url, hash_, below, wanted)

    def _submodule(
        self, place: Path, url: str, pinned: str, prefix: str, wanted: _Wanted
    ) -> _Files:
        """From the checkout's own copy if that has the pinned commit, and else from a mirror."""
        if not (is_repository(place) and _has(place, pinned)):
            if not url:
                return  # git leaves such a folder empty too
            mirror = Mirror(url, self.cache)
            try:
                mirror.clone()
                if not _has(mirror.folder, pinned):
                    with suppress(GitError):
                        mirror.fetch()
                    mirror.fetch(f"{pinned}:refs/kernreg/{pinned}")
            except KernregError as error:
                cause = error.__context__ or error
                raise Unavailable(
                    f"its submodule {prefix[:-1]} cannot be had from {mirror.address}: {cause}"
                ) from None
            place = mirror.folder
        yield from self._committed(place, url, pinned, prefix, wanted)


def _entries(listing: str) -> Iterator[tuple[str, ...]]:
    for entry in filter(None, listing.split("\0")):
        fields, _, path = entry.partition("\t")
        if ".." in path.split("/"):
            raise InstallError(f"the path {path} leaves the repository")
        yield (*fields.split(), path)


def _has(folder: Path, commit: str, path: str = "") -> bool:
    if commit == WORKTREE:
        return bool(git(folder, "ls-files", "--cached", "--others", "--exclude-standard", path))
    return ask(folder, "cat-file", "-e", f"{commit}:{path}") is not None


def _submodule_url(folder: Path, origin: str, commit: str, path: str) -> str:
    """With no commit, as the index has it."""
    listed = ask(folder, "config", "-z", "--list", "--blob", f"{commit}:.gitmodules") or ""
    settings = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
    keys = (key for key, value in settings.items() if key.endswith(".path") and value == path)
    url = settings.get(f"{next(keys, '').removesuffix('.path')}.url", "")
    if not url.startswith(("./", "../")):
        return url
    base, separator = origin.rstrip("/"), "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            cut = max(base.rfind("/"), base.rfind(":"))
            base, separator = base[:cut], base[cut]
    return base + separator + url
