"""What a bundle leaves out of a library's wheels: the `bundle_` keys of library.toml."""

import fnmatch
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from kernreg.config.schema import Schema, check_types

PACKING_KEYS: Schema = {
    "bundle_omits": (list, str),
    "bundle_omits_for": (list, dict),
    "bundle_strips": (list, str),
}
_RULE: Schema = {"gpu": (str, None), "releases": (str, None), "files": (list, str)}


@dataclass(frozen=True)
class Omission:
    """Files that some releases do not load on some GPUs."""

    gpu: str
    """A pattern of architectures, such as sm9?."""
    releases: SpecifierSet
    files: tuple[str, ...]

    @classmethod
    def parse(cls, table: Mapping[str, Any]) -> "Omission":
        check_types(table, _RULE)
        releases = SpecifierSet(table.get("releases", ""))
        return cls(table.get("gpu", "*").lower(), releases, tuple(table.get("files", [])))

    def holds(self, version: Version, gpu: str) -> bool:
        """If the GPU is not known, only a rule for every GPU does."""
        return fnmatch.fnmatch(gpu, self.gpu) and self.releases.contains(version, prereleases=True)


@dataclass(frozen=True)
class Packing:
    omits: tuple[str, ...]
    rules: tuple[Omission, ...]
    strips: tuple[str, ...]

    @classmethod
    def parse(cls, table: Mapping[str, Any]) -> "Packing":
        omits, rules, strips = (table.get(key, []) for key in PACKING_KEYS)
        return cls(tuple(omits), tuple(map(Omission.parse, rules)), tuple(strips))

    def omitted(self, version: Version, gpu: str) -> list[str]:
        holding = (rule for rule in self.rules if rule.holds(version, gpu))
        return [*self.omits, *(pattern for rule in holding for pattern in rule.files)]
