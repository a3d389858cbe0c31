"""A tracked library: its folder under `benchmarks/`, its histories, and what each version needs."""

import os
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from kernreg.addresses import is_remote, located
from kernreg.config.borrowed import Borrowing
from kernreg.config.models import config_file
from kernreg.config.recipe import Recipe, patterns_of
from kernreg.config.settings import FILE_NAME, Settings, build_named
from kernreg.errors import KernregError
from kernreg.model.architecture import QUANT_FILE
from kernreg.model.measurement import STACK, Build
from kernreg.model.overrides import NO_OVERRIDES, Overrides
from kernreg.model.revision import Kind, Revision
from kernreg.model.shaping import Shaping
from kernreg.privacy import conceal

ACKNOWLEDGED = "acknowledged.toml"
ASV_CONFIG, RELEASE_LIST = "asv.conf.json", "releases.txt"
# A library's name with this suffix names the history of its commits.
COMMITS = "-commits"
# The files in a project's source that list its requirements.
REQUIREMENT_FILES = ("requirements.txt", "requirements/common.txt")
DECLARATIONS = ("PKG-INFO", "pyproject.toml", *REQUIREMENT_FILES)

_Value = TypeVar("_Value")


class Lender(NamedTuple):
    """A library whose workloads another library runs, at one fixed revision."""

    library: "Library"
    revision: Revision
    modules: tuple[str, ...]


@dataclass(frozen=True)
class Library(Settings):
    """A library's settings, with one of its two histories: its releases or its commits."""

    of_commits: bool = False
    location: str = ""
    """The repository that commits are taken from, which may be a fork or a local clone."""
    overrides: Overrides = NO_OVERRIDES
    shaping: Shaping = field(default_factory=Shaping)
    lenders: tuple[Lender, ...] = ()
    given_config: Path | None = None
    """The config that a command of asv was given."""

    @classmethod
    def load(cls, folder: Path) -> "Library":
        library = cls.read(folder)
        for borrowing in library.borrowings:
            library = library._with_lender(borrowing)
        return library if library.has_releases else library.commits()

    def _with_lender(self, borrowing: Borrowing) -> "Library":
        """Add a lender, with its variables and `requires_alone`. The borrower's variables win."""
        revision, folder = borrowing.revision, self.folder.with_name(borrowing.revision.library)
        if folder == self.folder or not (folder / FILE_NAME).is_file():
            raise KernregError(
                f"Fix [borrow] in {self.settings_file}: there is no other library {folder.name!r}. "
                f"`kernreg init --library {folder.name}` adds one."
            )
        lender = self.read(folder)
        if not (lender.has_releases or revision.is_commit):
            raise KernregError(
                f"Fix [borrow] in {self.settings_file}: {folder.name} has no releases, so `at` "
                "must be the full hash of a commit."
            )
        lender = lender._without(borrowing.without)
        lender = lender.commits() if revision.is_commit else lender
        return replace(
            self,
            lenders=(*self.lenders, Lender(lender, revision, borrowing.modules)),
            requires_alone=(*self.requires_alone, *lender.requires_alone),
            env={**lender.env, **self.env},
            record_env=(*self.record_env, *lender.record_env),
        )

    def _without(self, names: Container[str]) -> "Library":
        def kept(needs: Sequence[Requirement]) -> tuple[Requirement, ...]:
            return tuple(need for need in needs if canonicalize_name(need.name) not in names)

        by_release = {span: kept(needs) for span, needs in self.requires_for.items()}
        common, no_deps = kept(self.requires), kept(self.requires_alone)
        return replace(self, requires=common, requires_for=by_release, requires_alone=no_deps)

    @classmethod
    def of_config(cls, suite: Path, repo: str, folder: Path) -> "Library":
        """Load the library that an asv config in `folder` names by `benchmark_dir` and `repo`."""
        library = cls.load(suite.resolve().parent)
        if Path(repo).name == RELEASE_LIST:
            return library
        return library.commits(located(repo, folder))

    def commits(self, location: str = "") -> "Library":
        """Switch to the history of commits, in this repository or else in the library's own."""
        build, location = Build.SOURCE if self.source else Build.FULL, location or self.repo.url
        if not is_remote(location):
            conceal(folders=[location, located(location, Path())])
        return replace(self, of_commits=True, location=location, build=build, usual_build=build)

    def built_from(self, build: str | None = None) -> "Library":
        """Switch to the given build, or else to that of KERNREG_BUILD if it is set."""
        asked = build or os.environ.get("KERNREG_BUILD") or self.build
        try:
            return replace(self, build=build_named(asked, self.source, self.of_commits))
        except ValueError as error:
            raise KernregError(
                f"Change --build or KERNREG_BUILD for {self.name}: {error}"
            ) from None

    def overridden(self, overrides: Overrides) -> "Library":
        """Add the dependencies of `--with` to those that the library already has."""
        measured = {name for library in self._with_lenders for name in library.distributions}
        if name := min(measured.intersection(overrides.names), default=None):
            raise KernregError(
                f"{name} is not a dependency of {self.name}: its workloads measure it. Name its "
                "version as a release, or in [borrow]."
            )
        return replace(self, overrides=self.overrides | overrides) if overrides else self

    @property
    def name(self) -> str:
        """The name of the history, and so of its folder of results."""
        return self.folder.name + (COMMITS if self.of_commits and self.has_releases else "")

    @property
    def kind(self) -> Kind:
        return Kind.COMMIT if self.of_commits else Kind.RELEASE

    @property
    def settings_file(self) -> Path:
        return self.folder / FILE_NAME

    @property
    def asv_config(self) -> Path:
        return self.folder / ASV_CONFIG

    @property
    def release_list(self) -> Path:
        return self.folder / RELEASE_LIST

    @property
    def acknowledged(self) -> Path:
        return self.folder / ACKNOWLEDGED

    @property
    def common(self) -> Path:
        """The package of code that the workloads of several libraries share."""
        return self.folder.with_name("common")

    @property
    def _with_lenders(self) -> list["Library"]:
        return [self, *(lender.library for lender in self.lenders)]

    @property
    def folders(self) -> list[Path]:
        """The folders of the workspace that are needed to measure the library."""
        owners = self._with_lenders
        elsewhere = (o.suite for o in owners if not o.suite.is_relative_to(o.folder))
        return [self.folder, self.common, *(owner.folder for owner in owners[1:]), *elsewhere]

    @property
    def script_files(self) -> list[Path]:
        """The scripts that lie in the workspace, and the modules beside them."""
        folders = {(self.folder / s.path).parent for s in self.scripts if s.in_workspace}
        return sorted(Path(os.path.normpath(file)) for f in folders for file in f.glob("*.py"))

    @property
    def model_files(self) -> list[Path]:
        """The configs that `[models]` names by relative paths, here and in the lenders."""
        files = (
            config_file(model.name, owner.folder)
            for owner in self._with_lenders
            for model in owner.models
            if not Path(model.name).is_absolute()
        )
        configs = [Path(os.path.normpath(file)) for file in files if file]
        return [*configs, *filter(Path.is_file, (file.with_name(QUANT_FILE) for file in configs))]

    @property
    def own_scripts(self) -> tuple[str, ...]:
        """The folders of each version's source that hold its scripts and their data."""
        return tuple(dict.fromkeys(s.home for s in self.scripts if not s.in_workspace))

    @property
    def at_baseline(self) -> tuple["Library", Revision] | None:
        """The baseline's revision, with the library switched to the history that has it."""
        if not self.baseline:
            return None
        revision, library = self.baseline.revision, self
        if revision.is_commit and not self.of_commits:
            library = self.commits()
        elif self.of_commits and not revision.is_commit:
            library = Library.load(self.folder)
            library = replace(library.overridden(self.overrides), shaping=self.shaping)
        if library.kind is not revision.kind:
            raise KernregError(
                f"Fix [baseline] in {self.settings_file}: {self.name} has no releases, so `at` "
                "must be the full hash of a commit."
            )
        return library, revision

    @property
    def recipe(self) -> Recipe | None:
        """The recipe that the chosen build uses. A wheel and a full build use none."""
        if not self.source or self.build is not Build.SOURCE:
            return None
        more = DECLARATIONS + patterns_of(self.own_scripts)
        return replace(self.source, files=self.source.files + more)

    @property
    def distributions(self) -> set[str]:
        """Every name that the library has had on the index, in canonical form."""
        return {*map(canonicalize_name, (self.distribution, *self.distribution_for.values()))}

    @property
    def pinned_by(self) -> tuple[str, ...]:
        """The engines in the workspace whose releases each pin a version of this library."""
        engines = []
        for file in sorted(self.folder.parent.glob(f"*/{FILE_NAME}")):
            with suppress(KernregError, OSError):  # A command on that library reports the error.
                kernels = Settings.read(file.parent).engine.kernels
                if kernels and self.distributions & {*STACK, *kernels}:
                    engines.append(file.parent.name)
        return tuple(engines)

    def distribution_of(self, release: Revision) -> str:
        return _first(self.distribution_for, release) or self.distribution

    def requirements(self, revision: Revision | None) -> tuple[Requirement, ...]:
        """Return what importing the library and its lenders needs, besides torch.

        Without a revision, return what every revision needs.
        """
        lent = [(*lender.requirements(at), *lender.build_tools) for lender, at, _ in self.lenders]
        if self.recipe and self.recipe.requires is not None:
            return sum(lent, self.recipe.requires)
        spans = self.requires_for.items()
        extra = [needs for span, needs in spans if revision and revision.version in span]
        return sum([*extra, *lent], self.requires)

    def pin_of(self, revision: Revision) -> Requirement | None:
        """Return `NAME==VERSION` if the revision is installed from a wheel on the index."""
        if revision.is_commit or self.recipe or self.wheel_url_for:
            return None
        return Requirement(f"{self.distribution_of(revision)}=={revision.version}")

    def is_installed_whole(self, revision: Revision) -> bool:
        return self.with_requirements and bool(self.pin_of(revision))

    def stack_roots(self, revision: Revision, asked: Sequence[Requirement]) -> list[Requirement]:
        """Return the requirements that replace the host's packages. The last of each name wins."""
        release = self.pin_of(revision) if self.with_requirements else None
        given = (Requirement(str(pin)) for pin in self.overrides.pins)
        needs = filter(None, [*asked, release, *given])
        return list({canonicalize_name(need.name): need for need in needs}.values())

    def no_deps(self, revision: Revision) -> set[str]:
        """Return the distributions that are installed without their own dependencies."""
        library = [] if self.with_requirements else [self.distribution_of(revision)]
        return {*map(canonicalize_name, [*library, *(need.name for need in self.requires_alone)])}

    def replaced(self, revision: Revision | None = None) -> set[str]:
        """Return the packages of STACK that replace the host's, in this revision or in all."""
        if self.with_requirements or (revision and self.torch(revision)):
            return set(STACK)
        return self.overrides.replaced | self.distributions.intersection(STACK)

    @property
    def may_replace_torch(self) -> bool:
        return self.overrides.pinned or "torch" in self.replaced()

    @property
    def build_tools(self) -> tuple[Requirement, ...]:
        return self.recipe.build_requires if self.recipe else ()

    def torch(self, revision: Revision) -> Requirement | None:
        """Return the torch that a release's wheel was built against, or None if any will do."""
        return None if self.recipe or revision.is_commit else _first(self.torch_for, revision)

    def wheel_url(self, release: Revision) -> str | None:
        """Return the wheel's URL with URL_FIELDS unfilled, or None if the wheel is on the index."""
        url = _first(self.wheel_url_for, release)
        # Never fall back on the index, where the same name belongs to an unrelated package.
        if self.wheel_url_for and url is None:
            raise KernregError(f"Fix {self.settings_file}: wheel_url_for lacks {release.name}.")
        return url


def _first(table: Mapping[SpecifierSet, _Value], release: Revision) -> _Value | None:
    return next((value for span, value in table.items() if release.version in span), None)
