"""Installing a library's workloads for each of its releases or commits."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from kernreg.config.library import Library
from kernreg.environment.closure import is_cuda_library
from kernreg.environment.installation import Installation
from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine
from kernreg.measure.discovery import suite_of
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.origin import origin_of
from kernreg.measure.storage import StorageWatch
from kernreg.model.measurement import STACK
from kernreg.model.revision import Revision
from kernreg.model.scripts import Script


class Suites:
    def __init__(
        self, library: Library, machine: Machine, environments: Environments, storage: StorageWatch
    ) -> None:
        self.library = library
        self.torch_varies = library.may_replace_torch
        """If so, each reference of a revision is computed once, and serves every torch."""
        self._machine, self._environments, self._storage = machine, environments, storage

    def installed(
        self, revision: Revision, library: Library | None = None, *, whole: bool = False
    ) -> InstalledSuite:
        """Install the revision. Raises InstallError.

        A baseline gives its own `library`, since it may be a release among commits. With `whole`,
        the revision gets the whole environment that it pins, as an engine needs.
        """
        library = library or self.library
        references = self._environments.scratch(f"{library.name}-{self._machine.name}")
        installation = self._environments.install(library, revision, whole=whole)
        assert installation.site
        self._storage.watch(installation)
        origin = origin_of(library, revision, installation)
        suite = replace(suite_of(library), references=references, origin=origin)
        if self.torch_varies:
            # A reference may call the library, so only torch's own history can share one.
            of_torch = "torch" in library.distributions
            suite = replace(suite, reference_scope="torch" if of_torch else installation.site.name)
        return InstalledSuite(
            suite,
            installation,
            self._environments.jit_cache(installation),
            library.engine.env if whole else library.env,
            self._packages(revision, installation, whole=whole),
            {s.name: (s, _file_of(s, library, installation)) for s in library.scripts},
            partial(self._environments.is_newest, library, revision),
        )

    def lock(self, revision: Revision) -> dict[str, str]:
        """Return the versions in the revision's whole environment, before any override."""
        lock = self._environments.lock(self.library, revision)
        return {pin.name: str(pin.version) for pin in lock}

    def versions(
        self, revision: Revision, more: Iterable[str] = (), *, whole: bool = False
    ) -> dict[str, str]:
        """Return the versions of the dependencies that results record, and of `more` packages."""
        installed = self.installed(revision, whole=whole)
        names = {*map(canonicalize_name, (*STACK, *installed.packages, *more))}
        names -= self.library.distributions
        find = installed.installation.find
        return {name: found.version for name in names if (found := find(name))}

    def _packages(
        self, revision: Revision, installation: Installation, *, whole: bool
    ) -> tuple[str, ...]:
        library = self.library
        given = (library.overrides | revision.overrides).names
        cuda = sorted(filter(is_cuda_library, installation.names()))
        if whole:
            return (*library.engine.kernels, *given, *cuda)
        supplied = self._environments.supplied.get(revision, ())
        needs = (*library.requirements(revision), *library.requires_alone, *supplied)
        brought = {*installation.layered(), *cuda}
        return (*(need.name for need in needs), *given, *sorted(brought))


def _file_of(script: Script, library: Library, installation: Installation) -> Path | None:
    if script.in_workspace:
        return (library.folder / script.path).resolve()
    return installation.script(script.path)
