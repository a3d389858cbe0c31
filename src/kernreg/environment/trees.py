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
# A chain of symbolic links is followed this far.
_MOST_LINKS = 3
_Files = Iterator[tuple[str, Blob]]
_Listing = Callable[["_Wanted"], _Files]


@dataclass(frozen=True)
class Tree:
    files: Mapping[str, Blob]
    subfolder: str
    """The folder among the files that holds the project."""

    @property
    def key(self) -> str:
        return digest(self.subfolder, sorted((p, b.mode, b.hash) for p, b in self.files.items()))


@dataclass(frozen=True)
class Shipment:
    """The files of some commits, for a machine that lacks their repository."""

    trees: Mapping[str, Tree | InstallError]
    contents: Mapping[Blob, bytes]
    head: Revision | None
    """The newest commit of a library with no releases. Listing the workloads may need it."""


class _Wanted:
    """The patterns of the paths that a build takes."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.matches = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)").match
        self._starts = [re.split(r"[*?[]", pattern)[0] for pattern in patterns]

    def may_match_in(self, folder: str) -> bool:
        return any(start.startswith(folder) or folder.startswith(start) for start in self._starts)


class Trees:
    def __init__(self, cache: Path, shipment: Shipment | None = None) -> None:
        self.cache = cache
        self.blobs = Blobs(cache / "blobs")
        self._known = dict(shipment.trees) if shipment else {}
        self._head = shipment and shipment.head
        if shipment:
            self.blobs.adopt(shipment.contents)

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
        pinned = [*(lender[:2] for lender in library.lenders), *filter(None, [library.at_baseline])]
        lent = [(owner, revision) for owner, revision in pinned if revision.is_commit]
        for owner, commit in [*lent, *((library, c) for c in (*commits, head) if c)]:
            try:
                trees[commit.commit] = tree = self.of(owner, commit)
                blobs.update(tree.files.values())
            except InstallError as error:
                trees[commit.commit] = error
        return Shipment(trees, self.blobs.read(blobs) if blobs else {}, head)

    def _read(self, library: Library, commit: Revision) -> Tree:
        repository = Repository(library, self.cache)
        top, choices = repository.folder, library.repo.subfolders
        present = (folder for folder in choices if _has(top, commit.commit, folder))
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
            copied = library.recipe and library.recipe.copy
            expected = copied or [pattern for pattern in patterns if pattern not in DECLARATIONS]
            raise InstallError(f"it has no {' or '.join(start + path for path in expected)}")
        return Tree(files, "" if library.recipe else subfolder)

    def _followed(self, listing: _Listing, wanted: _Wanted, links: int) -> _Files:
        """Replace each symbolic link by the files that it leads to, which a recipe may not name."""
        for path, blob in listing(wanted):
            link = self.blobs.target(blob) if links else ""
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), link))
            outside = target.partition("/")[0] in ("", ".", "..")
            if not link or outside or path.startswith(f"{target}/"):
                yield path, blob
                continue
            behind = _Wanted([glob.escape(target), f"{glob.escape(target)}/*"])
            for other, linked in self._followed(listing, behind, links - 1):
                yield path + other.removeprefix(target), linked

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
        """Yield the tracked files as they are now, and new ones that git does not ignore."""
        index = _entries(git(folder, "ls-files", "-z", "--stage"))
        tracked = {path: (mode, hash_) for mode, hash_, _, path in index}
        new = git(folder, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
        for path in [*tracked, *filter(None, new)]:
            (mode, hash_), file = tracked.get(path, ("", "")), folder / path
            below = f"{prefix}{path.rstrip('/')}/"
            if file.is_symlink() or file.is_file():
                if wanted.matches(prefix + path) and not file.is_relative_to(self.cache):
                    yield prefix + path, self.blobs.add(file)
            elif wanted.may_match_in(below) and is_repository(file):
                yield from self._on_disk(file, origin, below, wanted)
            elif wanted.may_match_in(below) and mode == _SUBMODULE:
                url = _submodule_url(folder, origin, "", path)
                yield from self._submodule(file, url, hash_, below, wanted)

    def _submodule(
        self, place: Path, url: str, pinned: str, prefix: str, wanted: _Wanted
    ) -> _Files:
        """Read the checkout's own copy if that has the pinned commit, and else a mirror."""
        if not (is_repository(place) and _has(place, pinned)):
            if not url:
                return  # git leaves such a folder empty too.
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
                    f"its submodule {prefix[:-1]} cannot be fetched from {mirror.address}: {cause}"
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
    """Read the URL from .gitmodules in a commit, or in git's index if `commit` is empty."""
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
