"""The machine and the settings under which results can be compared."""

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from kernreg.errors import KernregError
from kernreg.model.measurement import Build, Timer
from kernreg.model.overrides import NO_OVERRIDES, Overrides

# The version of each package of STACK that is installed.
Stack = Mapping[str, str]

# For each series, the stacks that its results were measured on.
StacksBySeries = Mapping["Series", Collection[Stack]]

# The most characters that the overrides take up in a file's name.
_LONGEST_OVERRIDES = 80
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
    """The host's torch and triton. It is empty for the first stack that the machine measured on."""
    overrides: Overrides = NO_OVERRIDES

    def on(self, stack: Stack, stored: StacksBySeries) -> "Series":
        """Return the series in which to store results that were measured on this stack."""
        # 3.7 and 3.7.0 are one version, and the stored spelling names the files.
        spelt = next((s.overrides for s in stored if s.overrides == self.overrides), self.overrides)
        wanted = replace(self, overrides=spelt)
        first = replace(wanted, stack="")
        for series in sorted(stored, key=lambda series: series.stack):
            has_stack = any(stack.items() <= known.items() for known in stored[series])
            if has_stack and replace(series, stack="") == first:
                return series
        if wanted.stack or not stored.get(first):
            return wanted
        name = "-".join(f"{package}{version}" for package, version in stack.items())
        return replace(wanted, stack=re.sub(r"[^\w.+-]", "_", name)[:70])

    @property
    def machine_name(self) -> str:
        return self.machine["machine"]

    @property
    def env_name(self) -> str:
        """The name of asv's environment. asv never mixes the results of two environments."""
        given = re.sub(r"[^\w.+]+", "-", f"with {self.overrides}") if self.overrides else ""
        if len(given) > _LONGEST_OVERRIDES:
            given = f"{given[:_LONGEST_OVERRIDES]}-{hashlib.sha1(given.encode()).hexdigest()[:8]}"
        settings = self.settings | {"with": given}
        return "-".join(filter(None, [f"py{self.python}", *settings.values()]))

    @property
    def settings(self) -> dict[str, str]:
        """The settings that name the series. The default build, from a wheel, is left out."""
        build = "" if self.build is Build.WHEEL else self.build
        settings = {"timer": self.timer, "build": build, "stack": self.stack}
        settings["with"] = str(self.overrides)
        return {name: value for name, value in settings.items() if value}

    @property
    def in_words(self) -> list[str]:
        """A phrase for each part of `env_name`."""
        hosts = f"on a host with {self.stack.replace('-', ' and ')}" if self.stack else ""
        given = f"with {self.overrides}" if self.overrides else ""
        words = [f"in Python {self.python}", _BUILDS[self.build], _TIMERS[self.timer], hosts, given]
        return list(filter(None, words))

    def times_like(self, other: "Series") -> bool:
        """Whether the two series differ at most in their Python and their build."""
        return replace(self, python=other.python, build=other.build) == other

    def __str__(self) -> str:
        return f"{self.machine_name} ({self.env_name})"


def check_name(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise KernregError(
            f"{name!r} cannot name a machine's folder. Use letters, digits, '.', '_' and '-'."
        )
