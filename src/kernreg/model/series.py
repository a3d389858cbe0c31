"""The machine and the settings under which results can be compared."""

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from kernreg.errors import KernregError
from kernreg.model.measurement import Build, Timer
from kernreg.model.overrides import NO_OVERRIDES, Overrides

# The version of each package of STACK that there is.
Stack = Mapping[str, str]

# For each series, the stacks that its results were measured on.
StacksBySeries = Mapping["Series", Collection[Stack]]

# Of the overrides in a file's name.
_LONGEST = 80
_BUILDS = {Build.WHEEL: "from wheels", Build.SOURCE: "built from source", Build.FULL: "fully built"}
_TIMERS = {
    Timer.TRACE: "timed by tracing",
    Timer.EVENTS: "timed by CUDA events",
    Timer.CPU: "timed by the clock",
}


@dataclass(frozen=True)
class Series:
    """Results are comparable only within one series."""

    machine: Mapping[str, str] = field(hash=False)
    """asv's machine fields."""
    python: str
    timer: Timer
    build: Build = Build.WHEEL
    stack: str = ""
    """The host's torch and triton, unless this machine was first measured with those."""
    overrides: Overrides = NO_OVERRIDES

    def on(self, stack: Stack, stored: StacksBySeries) -> "Series":
        """The series that takes results of this stack."""
        # 3.7 and 3.7.0 are one version, and the stored spelling names the files.
        spelt = next((s.overrides for s in stored if s.overrides == self.overrides), self.overrides)
        own = replace(self, overrides=spelt)
        usual = replace(own, stack="")
        for series in sorted(stored, key=lambda each: each.stack):
            has_it = any(stack.items() <= each.items() for each in stored[series])
            if has_it and replace(series, stack="") == usual:
                return series
        if own.stack or not stored.get(usual):
            return own
        name = "-".join(f"{package}{version}" for package, version in stack.items())
        return replace(own, stack=re.sub(r"[^\w.+-]", "_", name)[:70])

    @property
    def machine_name(self) -> str:
        return self.machine["machine"]

    @property
    def env_name(self) -> str:
        """asv never mixes environments, so what is named here is kept apart."""
        given = re.sub(r"[^\w.+]+", "-", f"with {self.overrides}") if self.overrides else ""
        if len(given) > _LONGEST:
            given = f"{given[:_LONGEST]}-{hashlib.sha1(given.encode()).hexdigest()[:8]}"
        return "-".join(
            filter(None, [f"py{self.python}", *(self.settings | {"with": given}).values()])
        )

    @property
    def settings(self) -> dict[str, str]:
        """A wheel is the usual build, and goes without saying."""
        build = "" if self.build is Build.WHEEL else self.build
        settings = {"timer": self.timer, "build": build, "stack": self.stack}
        settings["with"] = str(self.overrides)
        return {name: value for name, value in settings.items() if value}

    @property
    def in_words(self) -> list[str]:
        """What each part of `env_name` stands for."""
        hosts = f"on a host with {self.stack.replace('-', ' and ')}" if self.stack else ""
        given = f"with {self.overrides}" if self.overrides else ""
        words = [f"in Python {self.python}", _BUILDS[self.build], _TIMERS[self.timer], hosts, given]
        return list(filter(None, words))

    def times_like(self, other: "Series") -> bool:
        """Whether the two can be shown side by side."""
        return replace(self, python=other.python, build=other.build) == other

    def __str__(self) -> str:
        return f"{self.machine_name} ({self.env_name})"


def check_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise KernregError(
            f"{name!r} cannot name a machine's folder. Use letters, digits, '.', '_' and '-'."
        )
