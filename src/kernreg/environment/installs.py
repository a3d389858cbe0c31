"""Environments in layers, each made once and kept in the cache.

The host gives torch. A virtualenv over it holds what a library's import needs. A stack over that
replaces some packages of both. Each release or commit is a folder of its own, installed without
dependencies, so any two can run side by side. An engine gets a whole environment instead.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

from packaging.requirements import Requirement

from kernreg.config.library import Library
from kernreg.environment import missing
from kernreg.environment.builds import Builder
from kernreg.environment.closure import name_of, satisfies
from kernreg.environment.declared import declared_needs, declared_stack
from kernreg.environment.host import Host, nvcc_version, too_old
from kernreg.environment.installation import Installation
from kernreg.environment.sources import in_bundle
from kernreg.environment.stacks import Stacks
from kernreg.environment.trees import Trees
from kernreg.environment.whole import WholeEnvironment
from kernreg.errors import InstallError, KernregError, Unavailable, stopping_the_command
from kernreg.history.ranges import History
from kernreg.model.measurement import Gpu
from kernreg.model.overrides import Overrides, Pin
from kernreg.model.revision import WORKTREE, Revision
from kernreg.system.files import digest
from kernreg.system.terminal import Progress
from kernreg.system.threads import side_by_side

_NAME_ANOTHER_VERSION = "Name a version that pip can install here."


def why_not_whole(library: Library) -> str:
    """Return the reason why no version of the library can run as an engine, or an empty string."""
    if library.recipe:
        remedy = "--build full" if library.of_commits else "--build wheel"
        return f"a build from [source] has only a part of the engine. Pass {remedy}"
    if in_bundle():
        return "a bundle has only what the kernels import. Run it outside the bundle"
    return ""


class Environments:
    def __init__(
        self, cache: Path, progress: Progress, gpu: Gpu | None = None, trees: Trees | None = None
    ) -> None:
        """Builds from source are compiled for `gpu`."""
        self.cache, self.progress = cache, progress
        self.builder = Builder(cache, progress, gpu, trees)
        self.supplied: dict[Revision, tuple[Requirement, ...]] = {}
        """The declared requirements that each revision has turned out to need."""

    @property
    def host(self) -> Host:
        return self.builder.virtualenvs.host

    def bare(self) -> Installation:
        """Return an environment with torch and kernreg, and no tracked library."""
        return self.builder.virtualenvs.over(self.host)

    def install(self, library: Library, revision: Revision, *, whole: bool = False) -> Installation:
        """Install a revision with what its import needs, or if `whole` with all it requires."""
        library = library.overridden(revision.overrides)
        if whole:
            return self._install_whole(library, revision)
        stacks = self._stacks(library, revision)
        base = stacks.base
        if roots := library.stack_roots(revision, self._own_stack(library, revision, base)):
            with _needed_by(revision):
                base = stacks.install(roots, library.no_deps(revision))
            _require_new_torch(base, revision)
        in_stack = library.is_installed_whole(revision)
        site = base.layers[0] if in_stack else self.builder.site(library, revision, base)
        return replace(base, site=site, layers=(*self._lenders(library, base), *base.layers))

    def install_all(self, library: Library, revisions: Sequence[Revision]) -> list[Revision]:
        """Install revisions in parallel, and return those that worked."""

        def works(step: Callable[[Library, Revision], object], revision: Revision) -> bool:
            try:
                step(library, revision)
            except InstallError:
                return False
            return True

        # What they share comes first. A thread that waited for it would carry on after Ctrl-C.
        ready = [revision for revision in revisions if works(self._stacks, revision)]
        worked = side_by_side(partial(works, self.install), ready, len(revisions))
        return list(compress(ready, worked))

    def lock(self, library: Library, revision: Revision) -> tuple[Pin, ...]:
        """Return the packages of a whole environment before any override, without fetching them."""
        return self._resolve(library.overridden(revision.overrides), revision)[-1]

    def supply(self, library: Library, revision: Revision, reasons: Iterable[str]) -> bool:
        """Install the declared packages whose lack would explain these failures, if there are any.

        Return whether there were. If pip cannot install them, raise InstallError and leave the
        revision as it was.
        """
        if not (errors := " ".join(filter(missing.suggests_a_missing_package, reasons))):
            return False
        library, before = library.overridden(revision.overrides), self.supplied.get(revision, ())
        try:
            declared, installed = self._declared(library, revision)
        except InstallError:
            return False
        listed = {*map(name_of, library.requirements(revision))}
        if not (needs := missing.packages_to_install(declared, installed, listed, errors)):
            return False
        self.supplied[revision] = (*before, *needs)
        try:
            self._virtualenv(library, revision)
        except InstallError:
            self.supplied[revision] = before
            raise
        return True

    def stack_remedies(
        self, library: Library, revision: Revision, reasons: Collection[str]
    ) -> dict[str, str]:
        """Return a remedy for each failure that a torch or triton of the wrong version explains."""
        with suppress(InstallError):
            if reasons:
                declared, installed = self._declared(library, revision)
                return {text: missing.stack_remedy(declared, installed, text) for text in reasons}
        return {}

    def newest(self, library: Library) -> tuple[Library, Revision]:
        """Return the newest release, which needs no repository, or else the newest commit."""
        if not library.has_releases:
            return library, self.builder.trees.head(library)
        if library.of_commits:
            library = Library.load(library.folder).overridden(library.overrides)
        return library, History.read(library.release_list, library.name).resolve("HEAD")

    def is_newest(self, library: Library, revision: Revision) -> bool:
        """Return whether the revision is known to be the newest commit, or the newest release."""
        with suppress(KernregError):
            trees = self.builder.trees
            newest = trees.head(library) if revision.is_commit else self.newest(library)[1]
            return revision.name in (newest.name, WORKTREE)
        return False

    def jit_cache(self, installation: Installation) -> Path:
        """Each installation has its own, because some libraries key compiled code by name alone."""
        site, *layers = (folder.name for folder in installation.path)
        key = digest(self.host.python, self.host.pins, nvcc_version(), *layers)
        return self.cache / "jit" / f"{site}-{key}"

    def scratch(self, name: str) -> Path:
        """Return a folder that lasts for as long as the host's torch does."""
        return self.cache / "scratch" / f"{name}-{digest(self.host.python, self.host.pins)}"

    def _resolve(
        self, library: Library, revision: Revision
    ) -> tuple[WholeEnvironment, Path | None, list[Requirement], tuple[Pin, ...]]:
        """Return an empty environment, the revision's own folder, its requirements and its lock."""
        if reason := why_not_whole(library):
            raise Unavailable(f"Cannot install {revision} whole: {reason}")
        whole = WholeEnvironment(self.builder, self.host, library.overrides.index)
        if pin := library.pin_of(revision):
            site: Path | None = self.builder.site(library, revision, whole.base)
        else:  # A commit is built against the torch that it declares, and its build names the rest.
            site = self.install(library.overridden(Overrides(pinned=True)), revision).site
        assert site
        declared = declared_needs(site, whole.base.markers)
        needs = [pin] if pin else _dependencies(library, declared)
        return whole, site, declared, whole.lock(needs, str(revision))

    def _install_whole(self, library: Library, revision: Revision) -> Installation:
        whole, site, declared, lock = self._resolve(library, revision)
        with stopping_the_command(_NAME_ANOTHER_VERSION):
            whole.fetch(library.overrides.pins)
        others = [pin for pin in lock if pin.name not in library.distributions]
        with _needed_by(revision):
            installed = whole.install(others, library.overrides.pins, declared)
        _require_new_torch(installed, revision)
        lenders = self._lenders(library, whole.base)
        return replace(installed, site=site, layers=(*lenders, *installed.layers))

    def _declared(
        self, library: Library, revision: Revision
    ) -> tuple[list[Requirement], Installation]:
        """Return the declared requirements that kernreg may still change, and the installation."""
        library = library.overridden(revision.overrides)
        installed = self.install(library, revision)
        project = self.builder.declarations(library, revision, installed)
        fixed = {*library.overrides.names, *map(name_of, self.supplied.get(revision, ()))}
        declared = _dependencies(library, declared_needs(project, installed.markers))
        return [need for need in declared if name_of(need) not in fixed], installed

    def _stacks(self, library: Library, revision: Revision) -> Stacks:
        """Make the revision's virtualenv, and fetch the wheels that --with asks for."""
        stacks = Stacks(self.builder, self._virtualenv(library, revision))
        with stopping_the_command(_NAME_ANOTHER_VERSION):
            for pin in library.overrides.pins:
                stacks.find(Requirement(str(pin)))
        return stacks

    def _virtualenv(self, library: Library, revision: Revision) -> Installation:
        listed, supplied = library.requirements(revision), self.supplied.get(revision, ())
        kept = (need for need in listed if name_of(need) not in map(name_of, supplied))
        needs = _dependencies(library, (*kept, *supplied, *library.build_tools))
        no_deps = _dependencies(library, library.requires_alone)
        all_need_it = not supplied and (library.of_commits or listed == library.requirements(None))
        remedy = (
            f"Every release of {library.name} needs these. Make them available to pip, or change "
            "`requires` in its library.toml."
        )
        with stopping_the_command(remedy) if all_need_it else nullcontext():
            return self.builder.virtualenvs.over(self.host, needs, no_deps, library.overrides.index)

    def _own_stack(
        self, library: Library, revision: Revision, base: Installation
    ) -> list[Requirement]:
        """Return the torch that its wheel must have, and for `--with pinned` what it declares."""
        torch = library.torch(revision)
        needs = [torch] if torch and not satisfies(self.host.packages["torch"], torch) else []
        if library.overrides.pinned and not library.is_installed_whole(revision):
            project = self.builder.declarations(library, revision, base)
            return [*declared_stack(project, base.markers), *needs]
        return needs

    def _lenders(self, library: Library, base: Installation) -> list[Path]:
        with stopping_the_command(
            f"Every release of {library.name} runs that library's workloads. Make it installable, "
            f"or change [borrow] in {library.settings_file}."
        ):
            return [self.builder.site(lender, at, base) for lender, at, _ in library.lenders]


def _dependencies(library: Library, needs: Iterable[Requirement]) -> list[Requirement]:
    """Leave out the requirements that name the library itself."""
    return [need for need in needs if name_of(need) not in library.distributions]


def _require_new_torch(installation: Installation, revision: Revision) -> None:
    if refusal := too_old(installation.torch):
        raise Unavailable(f"Cannot measure {revision}: {refusal}. Name a newer one with --with")


@contextmanager
def _needed_by(revision: Revision) -> Iterator[None]:
    try:
        yield
    except InstallError as error:
        whose = "" if str(revision) in str(error) else f" ({revision} needs it)"
        raise InstallError(f"{error}{whose}", error.log, error.fault) from None
