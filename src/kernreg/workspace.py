"""The folder that holds `benchmarks/`, `results/` and `html/`."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from kernreg.errors import KernregError, did_you_mean
from kernreg.library import FILE_NAME, Library

PACKAGE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(cls, start: Path) -> "Workspace":
        """The nearest workspace at or above a folder."""
        start = start.resolve()
        for folder in (start, *start.parents):
            if cls(folder).library_names():
                return cls(folder)
        raise KernregError(
            f"{start} is not in a workspace: there is no benchmarks/*/{FILE_NAME} at or above it. "
            "Change to one, or make one with `kernreg init DIR`."
        )

    @classmethod
    def create(cls, root: Path) -> "Workspace":
        """A new workspace with the libraries that ship with kernreg."""
        # A wheel carries the starter files; an editable install finds them in its checkout.
        starter = PACKAGE / "starter" if (PACKAGE / "starter").is_dir() else PACKAGE.parents[1]
        for name in ("asv.conf.json", "benchmarks"):
            if (root / name).exists():
                raise KernregError(f"{root / name} already exists. Name a new folder.")
        shutil.copytree(
            starter / "benchmarks",
            root / "benchmarks",
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        shutil.copyfile(starter / "asv.conf.json", root / "asv.conf.json")
        (root / "results").mkdir(exist_ok=True)
        with (root / ".gitignore").open("a", encoding="utf-8") as ignored:
            ignored.write("\n/.kernreg/\n/html/\n/kernreg-bundle/\n__pycache__/\n")
        return cls(root.resolve())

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
        """Environments and compiled kernels: safe to delete, and to share between workspaces."""
        return Path(os.environ.get("KERNREG_CACHE") or self.root / ".kernreg").resolve()

    def library_names(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob(f"benchmarks/*/{FILE_NAME}"))

    def library(self, name: str) -> Library:
        names = {known.lower(): known for known in self.library_names()}
        if name.lower() not in names:
            raise KernregError(
                f"There is no library {name!r} here.{did_you_mean(name.lower(), names)} "
                f"This workspace has: {', '.join(names.values())}."
            )
        return Library.load(self.root / "benchmarks" / names[name.lower()])

    def libraries(self) -> list[Library]:
        return [self.library(name) for name in self.library_names()]
