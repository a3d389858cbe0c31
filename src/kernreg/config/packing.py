"""What a bundle leaves out of a library's wheels: the `bundle_` keys of library.toml."""

import fnmatch
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from kernreg.config.schema import Table


@dataclass(frozen=True)
class Omission:
    """Files that some releases do not load on some GPUs."""

    gpu: str
    """A pattern of architectures, such as sm9?."""
    releases: SpecifierSet
    files: tuple[str, ...]

    @classmethod
    def parse(cls, entries: Mapping[str, Any]) -> "Omission":
        with Table(entries) as table:
            gpu, releases = table.text("gpu", "*").lower(), SpecifierSet(table.text("releases"))
            return cls(gpu, releases, table.list_of("files", str))

    def holds(self, version: Version, gpu: str) -> bool:
        """Whether the rule applies. If the GPU is unknown, only a rule for all GPUs does."""
        return fnmatch.fnmatch(gpu, self.gpu) and self.releases.contains(version, prereleases=True)


@dataclass(frozen=True)
class Packing:
    omits: tuple[str, ...]
    rules: tuple[Omission, ...]
    strips: tuple[str, ...]

    @classmethod
    def parse(cls, table: Table) -> "Packing":
        rules = tuple(map(Omission.parse, table.list_of("bundle_omits_for", dict)))
        return cls(table.list_of("bundle_omits", str), rules, table.list_of("bundle_strips", str))

    def omitted(self, version: Version, gpu: str) -> list[str]:
        rules = (rule for rule in self.rules if rule.holds(version, gpu))
        return [*self.omits, *(pattern for rule in rules for pattern in rule.files)]
