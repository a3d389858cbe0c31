"""Environments in three layers, each made once and kept in the cache.

The host gives torch. A virtualenv over it holds what a library's import needs. Each release or
commit is a folder of its own, installed without dependencies, so any two can run side by side.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import compress
from pathlib import Path

from kernreg.config.library import Library
from kernreg.environment.builds import Builder
from kernreg.environment.host import Host, nvcc_version
from kernreg.environment.installation import Installation
from kernreg.environment.trees import Trees
from kernreg.environment.virtualenvs import Virtualenvs
from kernreg.errors import InstallError, KernregError
from kernreg.history.ranges import History
from kernreg.model.measurement import Gpu
from kernreg.model.revision import Revision
from kernreg.system import cleanup
from kernreg.system.files import digest
from kernreg.system.terminal import Progress


class Environments:
    def __init__(
        self, cache: Path, progress: Progress, gpu: Gpu | None = None, trees: Trees | None = None
    ) -> None:
        """Builds from source are for `gpu`."""
        self.cache, self.progress = cache, progress
        self._virtualenvs = Virtualenvs(cache, progress)
        self._trees = trees or Trees(cache)
        self.builder = Builder(self._virtualenvs, self._trees, gpu)

    @property
    def host(self) -> Host:
        return self._virtualenvs.host

    def bare(self) -> Installation:
        """torch and kernreg, with no tracked library."""
        return self._over(self.host, self._virtualenvs.python(self.host))

    def install_all(self, library: Library, revisions: Sequence[Revision]) -> list[Revision]:
        """Install these side by side. Returns those that worked; `install` says why one did not."""

        def works(step: Callable[[Library, Revision], object], revision: Revision) -> bool:
            try:
                step(library, revision)
            except InstallError:
                return False
            return True

        # What they share comes first. A thread that waited for it would carry on after Ctrl-C.
        ready = [revision for revision in revisions if works(self._python_for, revision)]
        with ThreadPoolExecutor(len(revisions)) as threads:
            installs = [threads.submit(works, self.install, revision) for revision in ready]
            try:
                return list(compress(ready, [each.result() for each in installs]))
            finally:
                while wait(installs, timeout=0.1).not_done:  # after Ctrl-C, or an error
                    cleanup.kill_all()

    def install(self, library: Library, revision: Revision) -> Installation:
        bare = self._over(self._host_for(library, revision), self._python_for(library, revision))
        return replace(bare, site=self.builder.site(library, revision, bare))

    def install_newest(self, library: Library) -> Installation:
        """A release if there are any, which takes no repository."""
        if not library.has_releases:
            return self.install(library, self._trees.head(library))
        if library.of_commits:
            library = Library.load(library.folder)
        history = History.read(library.release_list, library.name)
        return self.install(library, history.resolve("HEAD"))

    def jit_cache(self, library: Library, revision: Revision, site: Path) -> Path:
        """One for each content, because some libraries key compiled code by name alone."""
        host = self._host_for(library, revision)
        return self.cache / "jit" / f"{site.name}-{digest(host.python, host.pins, nvcc_version())}"

    def scratch(self, name: str) -> Path:
        """A folder that lasts for as long as the host's torch does."""
        return self.cache / "scratch" / f"{name}-{digest(self.host.python, self.host.pins)}"

    def _over(self, host: Host, python: Path) -> Installation:
        """Without bytecode every worker would compile torch again, and the host is not ours."""
        bytecode = None if host.has_bytecode else self.cache / "bytecode"
        return Installation(python, None, bytecode, host)

    def _python_for(self, library: Library, revision: Revision) -> Path:
        host, needs = self._host_for(library, revision), library.requirements(revision)
        tools = library.build_tools
        try:
            return self._virtualenvs.python(host, (*needs, *tools), library.requires_alone)
        except InstallError as error:
            shared = library.of_commits or library.recipe or needs == library.requires
            if host is not self.host or not shared:
                raise
            raise KernregError(
                f"{error}\nEvery release of {library.name} needs these. Make them available to "
                "pip, or change `requires` in its library.toml."
            ) from None

    def _host_for(self, library: Library, revision: Revision) -> Host:
        torch = library.torch(revision)
        if torch is None or self.host.has(torch):
            return self.host
        return self._virtualenvs.own_host(str(torch), self.host.executable, f"{revision} needs it")
