"""The GPU host that a bundle is for, as the options of `kernreg bundle` describe it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from kernreg.environment.closure import Markers, markers_for, name_of, satisfies
from kernreg.environment.pip import WHEELS_ONLY, exact_version, pip


@dataclass(frozen=True)
class OfflineHost:
    python: str
    arch: str
    glibc: int
    """The minor version: 35 for glibc 2.35."""
    packages: Mapping[str, str] = field(default_factory=dict)
    """The version of each package that the host has. It is empty if only the name was given."""
    torch: str = ""
    """`torch.__version__`, for libraries that have a wheel for each torch."""
    gpu: str = ""
    """The GPU's architecture, such as sm90, if that is known."""

    @property
    def markers(self) -> Markers:
        return markers_for(self.python, self.arch)

    @property
    def pip_options(self) -> list[str]:
        # pip takes each manylinux tag literally, so every older one is named too.
        tags = [f"manylinux_2_{minor}" for minor in range(self.glibc, 4, -1)] + ["manylinux2014"]
        platforms = [f"--platform={tag}_{self.arch}" for tag in [*tags, "linux"]]
        return [WHEELS_ONLY, f"--python-version={self.python}", *platforms]

    def download(self, folder: Path, *arguments: str, wanted: str) -> None:
        """Run `pip download` for the host's Python and platform, and not this machine's."""
        pip("download", *self.pip_options, "-d", folder, *arguments, wanted=wanted)

    def has(self, need: Requirement) -> bool:
        """A package of unknown version satisfies only a requirement that names no version."""
        version = self.packages.get(name_of(need))
        return satisfies(version, need) if version else version == "" and not need.specifier


def packages_in(words: Iterable[str]) -> dict[str, str]:
    """Read names and pins, and skip the other words that `pip freeze` prints."""
    versions = {}
    for word in words:
        with suppress(InvalidRequirement):
            need = Requirement(word)
            versions[name_of(need)] = str(exact_version(need) or "")
    return versions
