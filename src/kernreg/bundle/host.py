"""What `--host-has` says of the GPU host's packages."""

from collections.abc import Iterable
from contextlib import suppress

from packaging.requirements import InvalidRequirement, Requirement

from kernreg.environment.closure import name_of, satisfies
from kernreg.environment.pip import exact_version


class HostPackages:
    def __init__(self, words: Iterable[str]) -> None:
        """Names or pins. `pip freeze` prints other words too, which say nothing of an index."""
        self.versions: dict[str, str] = {}
        for word in words:
            with suppress(InvalidRequirement):
                need = Requirement(word)
                self.versions[name_of(need)] = str(exact_version(need) or "")

    def meets(self, need: Requirement) -> bool:
        """A name with no version meets only a requirement with none."""
        version = self.versions.get(name_of(need))
        return satisfies(version, need) if version else version == "" and not need.specifier

    def may_meet(self, need: Requirement) -> bool:
        """A name with no version is taken on trust."""
        return self.versions.get(name_of(need)) == "" or self.meets(need)
