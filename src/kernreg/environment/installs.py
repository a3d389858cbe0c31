"""Environments in layers, each made once and kept in the cache.

The host gives torch. A virtualenv over it holds what a library's import needs. A stack over that
replaces some of the packages of both. Each release or commit is a folder of its own, installed
without dependencies, so any two can run side by side.

An inference engine is installed whole: its stack has all that it requires, and hides the host.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

from packaging.requirements import Requirement

from kernreg.config.library import Library
from kernreg.environment.builds import Builder
from kernreg.environment.closure import name_of, satisfies
from kernreg.environment.declared import declared_needs, declared_stack
from kernreg.environment.distributions import in_bundle
from kernreg.environment.host import Host, nvcc_version, too_old
from kernreg.environment.installation import Installation
from kernreg.environment.locks import locked
from kernreg.environment.stacks import Stacks, with_paths_of_pth_files
from kernreg.environment.trees import Trees
from kernreg.environment.virtualenvs import Virtualenvs
from kernreg.environment.wanting import is_for_want_of_a_package, unmet_stack, wanted
from kernreg.errors import InstallError, KernregError, Unavailable
from kernreg.history.ranges import History
from kernreg.model.measurement import Gpu
from kernreg.model.overrides import Overrides, Pin
from kernreg.model.revision import WORKTREE, Revision
from kernreg.system.files import digest
from kernreg.system.terminal import Progress
from kernreg.system.threads import side_by_side


def why_not_whole(library: Library) -> str:
    """Return the reason why no version of it can run as an engine. It is empty if they can."""
    if library.recipe:
        remedy = "--build full" if library.of_commits else "--build wheel"
        return f"a build from [source] has only a part of the engine. Pass {remedy}"
    if in_bundle():
        return "a bundle has only what the kernels import. Run it outside the bundle"
    return ""


@contextmanager
def _fetching_given_versions() -> Iterator[None]:
    """A version that cannot be had is a mistake in the command, and no revision's failure."""
    try:
        yield
    except InstallError as error:
        raise KernregError(f"{error}\nName a version that pip can install here.") from None


class Environments:
    def __init__(
        self, cache: Path, progress: Progress, gpu: Gpu | None = None, trees: Trees | None = None
    ) -> None:
        """Builds from source are for `gpu`."""
        self.cache, self.progress = cache, progress
        self._virtualenvs = Virtualenvs(cache, progress)
        self._trees = trees or Trees(cache)
        self.builder = Builder(self._virtualenvs, self._trees, gpu)
        self.supplied: dict[Revision, tuple[Requirement, ...]] = {}
        """Of what each revision declares, that which it has turned out to need."""

    @property
    def host(self) -> Host:
        return self._virtualenvs.host

    def bare(self) -> Installation:
        """torch and kernreg, with no tracked library."""
        return self._over_host(self._virtualenvs.python(self.host))

    def install_all(self, library: Library, revisions: Sequence[Revision]) -> list[Revision]:
        """Install these side by side. Returns those that worked; `install` says why one did not."""

        def works(step: Callable[[Library, Revision], object], revision: Revision) -> bool:
            try:
                step(library, revision)
            except InstallError:
                return False
            return True

        # What they share comes first. A thread that waited for it would carry on after Ctrl-C.
        ready = [revision for revision in revisions if works(self._stacks_for, revision)]
        worked = side_by_side(partial(works, self.install), ready, len(revisions))
        return list(compress(ready, worked))

    def install(self, library: Library, revision: Revision, *, whole: bool = False) -> Installation:
        """With `whole`, it gets all that it requires, at the versions that pip picks for it."""
        library = library.overridden(revision.overrides)
        if whole:
            return self._whole(library, revision)
        stacks = self._stacks_for(library, revision)
        bare = stacks.base
        if roots := library.stack_roots(revision, self._asked_by(library, revision, bare)):
            try:
                stack = stacks.folder(roots, library.no_deps(revision))
            except InstallError as error:
                whose = f" ({revision} needs it)" * (str(revision) not in str(error))
                raise InstallError(f"{error}{whose}", error.log, error.fault) from None
            bare = replace(bare, layers=tuple(with_paths_of_pth_files(stack)))
            if refusal := too_old(bare.torch):
                raise Unavailable(f"Cannot measure {revision}: {refusal}")
        in_stack = library.is_installed_whole(revision)
        site = bare.layers[0] if in_stack else self.builder.site(library, revision, bare)
        return replace(bare, site=site, layers=(*self._lenders(library, bare), *bare.layers))

    def lock(self, library: Library, revision: Revision) -> tuple[Pin, ...]:
        """Return the packages of its whole environment before any override, and fetch none."""
        return self._resolved(library.overridden(revision.overrides), revision)[-1]

    def _resolved(
        self, library: Library, revision: Revision
    ) -> tuple[Installation, Path, list[Requirement], tuple[Pin, ...]]:
        """Return an empty virtualenv, the release's own folder, what it declares, and its lock."""
        if reason := why_not_whole(library):
            raise Unavailable(f"Cannot install {revision} whole: {reason}")
        bare = self._over_host(self._virtualenvs.python(self._hidden_host), library.overrides.index)
        if pin := library.pin_of(revision):
            site: Path | None = self.builder.site(library, revision, bare)
        else:  # It is built against the torch that it declares, and then tells the rest.
            site = self.install(library.overridden(Overrides(pinned=True)), revision).site
        assert site
        declared = declared_needs(site, bare.markers)
        needs = [pin] if pin else [n for n in declared if name_of(n) not in library.distributions]
        return bare, site, declared, locked(self.cache, needs, bare, str(revision), self.progress)

    @property
    def _hidden_host(self) -> Host:
        """The host's other packages stay hidden, since an engine picks kernels by what imports."""
        return self.host.without_packages

    def _whole(self, library: Library, revision: Revision) -> Installation:
        bare, site, declared, lock = self._resolved(library, revision)
        stacks = Stacks(self.cache, self.builder, bare)
        with _fetching_given_versions():
            stacks.exactly(library.overrides.pins)
        others = [pin for pin in lock if pin.name not in library.distributions]
        try:
            stack = stacks.whole(others, library.overrides.pins, declared)
        except InstallError as error:
            raise InstallError(f"{error} ({revision} needs it)", error.log, error.fault) from None
        layers = (*self._lenders(library, bare), *with_paths_of_pth_files(stack))
        installed = replace(bare, site=site, layers=layers, host=self._hidden_host)
        if refusal := too_old(installed.torch):
            raise Unavailable(f"Cannot measure {revision}: {refusal}")
        return installed

    def supply(self, library: Library, revision: Revision, reasons: Iterable[str]) -> bool:
        """Install what it declares, and has failed for want of. True if there was any.

        Raises InstallError if that cannot be had, and then leaves the revision as it was.
        """
        if not (said := " ".join(filter(is_for_want_of_a_package, reasons))):
            return False
        library, before = library.overridden(revision.overrides), self.supplied.get(revision, ())
        try:
            declared, installed = self._declared(library, revision)
        except InstallError:
            return False
        ours = {*map(name_of, library.requirements(revision))}
        if not (needs := wanted(declared, installed, ours, said)):
            return False
        self.supplied[revision] = (*before, *needs)
        try:
            self._python(library, revision)
        except InstallError:
            self.supplied[revision] = before
            raise
        return True

    def stack_remedies(
        self, library: Library, revision: Revision, reasons: Collection[str]
    ) -> dict[str, str]:
        """For each failure that is for want of the torch or triton that it declares."""
        with suppress(InstallError):
            if reasons:
                declared, installed = self._declared(library, revision)
                return {reason: unmet_stack(declared, installed, reason) for reason in reasons}
        return {}

    def _declared(
        self, library: Library, revision: Revision
    ) -> tuple[list[Requirement], Installation]:
        """Its requirements, less those that are measured, chosen or supplied; and what it has."""
        library = library.overridden(revision.overrides)
        installed = self.install(library, revision)
        project = self.builder.declarations(library, revision, installed)
        supplied = map(name_of, self.supplied.get(revision, ()))
        fixed = {*library.distributions, *library.overrides.names, *supplied}
        declared = declared_needs(project, installed.markers)
        return [need for need in declared if name_of(need) not in fixed], installed

    def newest(self, library: Library) -> tuple[Library, Revision]:
        """A release if there are any, which takes no repository."""
        if not library.has_releases:
            return library, self._trees.head(library)
        if library.of_commits:
            library = Library.load(library.folder).overridden(library.overrides)
        return library, History.read(library.release_list, library.name).resolve("HEAD")

    def is_newest(self, library: Library, revision: Revision) -> bool:
        """Of its own kind. False if that cannot be told."""
        with suppress(KernregError):
            newest = self._trees.head(library) if revision.is_commit else self.newest(library)[1]
            return revision.name in (newest.name, WORKTREE)
        return False

    def jit_cache(self, installation: Installation) -> Path:
        """One for each content, because some libraries key compiled code by name alone."""
        site, *layers = (each.name for each in installation.path)
        key = digest(self.host.python, self.host.pins, nvcc_version(), *layers)
        return self.cache / "jit" / f"{site}-{key}"

    def scratch(self, name: str) -> Path:
        """A folder that lasts for as long as the host's torch does."""
        return self.cache / "scratch" / f"{name}-{digest(self.host.python, self.host.pins)}"

    def _over_host(self, python: Path, index: tuple[str, ...] = ()) -> Installation:
        """Without bytecode every worker would compile torch again, and the host is not ours."""
        bytecode = None if self.host.has_bytecode else self.cache / "bytecode"
        return Installation(python, None, bytecode, self.host, index=index)

    def _stacks_for(self, library: Library, revision: Revision) -> Stacks:
        """Over its virtualenv, and with the wheels that every revision is to have."""
        bare = self._over_host(self._python(library, revision), library.overrides.index)
        stacks = Stacks(self.cache, self.builder, bare)
        with _fetching_given_versions():
            for pin in library.overrides.pins:
                stacks.find(Requirement(str(pin)))
        return stacks

    def _python(self, library: Library, revision: Revision) -> Path:
        def untracked(needs: Iterable[Requirement]) -> list[Requirement]:
            return [n for n in needs if name_of(n) not in library.distributions]

        listed, own = library.requirements(revision), self.supplied.get(revision, ())
        needs = [*(need for need in listed if name_of(need) not in map(name_of, own)), *own]
        needs, alone = untracked((*needs, *library.build_tools)), untracked(library.requires_alone)
        try:
            return self._virtualenvs.python(self.host, needs, alone, library.overrides.index)
        except InstallError as error:
            if own or (not library.of_commits and listed != library.requirements(None)):
                raise
            raise KernregError(
                f"{error}\nEvery release of {library.name} needs these. Make them available to "
                "pip, or change `requires` in its library.toml."
            ) from None

    def _asked_by(
        self, library: Library, revision: Revision, bare: Installation
    ) -> list[Requirement]:
        """The torch that its wheel cannot do without, and if `pinned` what it declares."""
        torch = library.torch(revision)
        needs = [torch] if torch and not satisfies(self.host.packages["torch"], torch) else []
        if library.overrides.pinned and not library.is_installed_whole(revision):
            project = self.builder.declarations(library, revision, bare)
            return [*declared_stack(project, bare.markers), *needs]
        return needs

    def _lenders(self, library: Library, bare: Installation) -> list[Path]:
        try:
            return [self.builder.site(e.library, e.revision, bare) for e in library.lenders]
        except InstallError as error:
            raise KernregError(
                f"{error}\nEvery release of {library.name} runs its workloads. Mend that, or "
                f"change [borrow] in {library.settings_file}."
            ) from None
