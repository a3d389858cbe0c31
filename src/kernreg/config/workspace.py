"""The folder that holds `benchmarks/`, `results/` and `html/`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kernreg.config.asv_keys import configs_of
from kernreg.config.library import COMMITS, Library
from kernreg.config.settings import FILE_NAME
from kernreg.errors import KernregError, did_you_mean
from kernreg.system.files import files_in

PACKAGE = Path(__file__).resolve().parents[1]


def cache_folder(default: Path) -> Path:
    """KERNREG_CACHE may hold other people's files, so kernreg keeps to one folder inside it."""
    return Path(os.environ.get("KERNREG_CACHE") or default).resolve() / "made-by-kernreg"


def nearest_cache(start: Path) -> Path:
    """Return the cache of the workspace around this folder, or else the user's."""
    with suppress(KernregError):
        return Workspace.find(start).cache
    return cache_folder(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kernreg"))


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(cls, start: Path) -> "Workspace":
        """Return the nearest workspace at or above a folder."""
        start = start.resolve()
        for folder in (start, *start.parents):
            if cls(folder).library_names():
                return cls(folder)
        raise KernregError(
            f"{start} is not in a workspace: there is no benchmarks/*/{FILE_NAME} at or above it. "
            "Change to one, or make one with `kernreg init DIR`."
        )

    @classmethod
    def of(cls, library: Library) -> "Workspace":
        return cls(library.folder.parents[1])

    @property
    def asv_config(self) -> Path:
        return self.root / "asv.conf.json"

    @property
    def results(self) -> Path:
        return self.root / "results"

    @property
    def peaks(self) -> Path:
        return self.results / "peaks.json"

    @property
    def html(self) -> Path:
        return self.root / "html"

    @property
    def cache(self) -> Path:
        """The environments and compiled kernels, which are safe to delete and to share."""
        return cache_folder(self.root / ".kernreg")

    @property
    def kept(self) -> Path:
        """The folder around the cache, for what `kernreg clean` must not delete."""
        return self.cache.parent

    def library_names(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob(f"benchmarks/*/{FILE_NAME}"))

    def history_names(self) -> list[str]:
        """Return the name of each folder of results that the libraries can have."""
        return [name + ending for name in self.library_names() for ending in ("", COMMITS)]

    def library(self, name: str) -> Library:
        """Load a library. A name that ends in `-commits` selects the history of its commits."""
        names = {known.lower(): known for known in self.library_names()}
        wanted = name.lower() if name.lower() in names else name.lower().removesuffix(COMMITS)
        if wanted not in names:
            raise KernregError(
                f"There is no library {name!r} here.{did_you_mean(wanted, names)} "
                f"This workspace has: {', '.join(names.values())}."
            )
        library = Library.load(self.root / "benchmarks" / names[wanted])
        return library if wanted == name.lower() else library.commits()

    def histories(self, libraries: Iterable[Library]) -> Iterator[Library]:
        """Yield each library, followed by the history of its commits if that has results."""
        for library in libraries:
            yield library
            if not library.of_commits and self.results_of(library.commits()).is_dir():
                yield library.commits()

    def results_of(self, library: Library) -> Path:
        return self.results / library.name

    def files_of(self, library: Library) -> dict[str, Path]:
        """Return the files that another host needs to measure the library, by relative path."""
        paths = [folder / path for folder in library.folders for path in files_in(folder)]
        paths += (*library.script_files, *library.model_files)
        paths += (config for config in configs_of(library) if config == self.asv_config)
        if outside := next((path for path in paths if not path.is_relative_to(self.root)), None):
            raise KernregError(
                f"{outside} is outside the workspace, so it cannot be sent to another host. Copy "
                f"it into {library.folder}, or copy the whole repository to the host."
            )
        return {str(path.relative_to(self.root)): path for path in paths}

    def folder_for(self, library: Library, folder: Path) -> Path:
        """Return the history's folder, given the `results_dir` or `html_dir` of an asv config.

        A config names the folder of the releases, and commits go into the one beside it.
        """
        folder = folder.resolve()
        usual = folder.parent in (self.results, self.html) and folder.name == library.folder.name
        return folder.with_name(library.name) if usual else folder
