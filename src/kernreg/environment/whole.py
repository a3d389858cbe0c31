"""A whole environment: every package that `pip install` would give a user.

pip resolves the versions once, and the lock with its answer stays in the cache. A release then
keeps its environment, whatever is published later, and needs no index to be installed again.
"""

import json
import platform
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from kernreg.environment.builds import Builder
from kernreg.environment.cache import once
from kernreg.environment.closure import applying, closure, name_of, satisfies
from kernreg.environment.host import TORCH_EXTENSIONS, Host
from kernreg.environment.installation import Installation
from kernreg.environment.machine import usable_cores
from kernreg.environment.pip import WHEELS_ONLY, pip
from kernreg.environment.stacks import Stacks, is_built_for
from kernreg.errors import Unavailable
from kernreg.model.overrides import Overrides, Pin
from kernreg.system import cleanup
from kernreg.system.files import digest
from kernreg.system.threads import side_by_side

_RESOLVE = ("install", "--dry-run", "--ignore-installed")
_MOST_DOWNLOADS = 8


class WholeEnvironment:
    def __init__(
        self, builder: Builder, host: Host, index: Sequence[str], *, over_host: bool = False
    ) -> None:
        """The host's other packages are hidden by default: engines pick kernels by what imports."""
        self._builder, self._python, self._over_host = builder, host.python, over_host
        self._visible = host if over_host else replace(host, paths=(), packages={})
        self.base = replace(builder.virtualenvs.over(self._visible), host=host, index=tuple(index))
        """An empty virtualenv. It finds the host's packages, so that they need no download."""
        self._stacks = Stacks(builder, self.base)

    def lock(self, needs: Iterable[Requirement], label: str) -> tuple[Pin, ...]:
        """Return a pin for each of the `needs`, and for all that they require."""
        if not (texts := sorted(map(str, needs))):
            return ()

        def resolve(folder: Path) -> None:
            self._builder.progress(f"resolving the requirements of {label}")
            run = partial(pip, python=self.base.python, wanted=f"{label} with its requirements")
            with cleanup.scratch() as scratch:
                command = (*_RESOLVE, f"--report={scratch / 'report'}", *self.base.index, *texts)
                try:
                    run(*command, WHEELS_ONLY)
                except Unavailable:  # A release may pin a package that has only its source.
                    run(*command, "--prefer-binary")
                report = json.loads((scratch / "report").read_bytes())
            found = (item["metadata"] for item in report["install"])
            pins = sorted(Pin(canonicalize_name(m["name"]), Version(m["version"])) for m in found)
            folder.mkdir()
            (folder / "requirements.txt").write_text("".join(f"{pin}\n" for pin in pins))

        key = digest(texts, self._python, platform.machine(), *self.base.index)
        folder = once(self._builder.cache / "locks" / key, resolve)
        return Overrides.parse((folder / "requirements.txt").read_text()).pins

    def fetch(self, pins: Iterable[Pin]) -> list[Distribution]:
        """Fetch wheels in parallel. The host's copy is used if it has exactly that version."""

        def get(pin: Pin) -> Distribution:
            hosts = self.base.find(pin.name)
            if hosts and Version(hosts.version) == pin.version and _lists_its_files(hosts):
                return hosts
            return self._stacks.fetch(pin, or_source=True)

        return side_by_side(get, pins, min(2 * usable_cores(), _MOST_DOWNLOADS))

    def install(
        self, lock: Sequence[Pin], given: Sequence[Pin], declared: Iterable[Requirement]
    ) -> Installation:
        """Install every package of the lock, with the `given` versions in place of the locked ones.

        A given version brings other versions of its requirements where the locked ones do not fit.
        It keeps the extras that the library has `declared`, or that another package asks of it.
        """
        pins, fixed = {pin.name: pin for pin in (*lock, *given)}, {pin.name for pin in given}
        members = dict(zip(pins, self.fetch(pins.values()), strict=True))

        def find(need: Requirement) -> Distribution:
            member = members.get(name_of(need))
            if member and (name_of(need) in fixed or satisfies(member.version, need)):
                return member
            return self._stacks.find(need)

        if changed := {pin.name for pin in given if pin not in lock}:
            texts = (text for member in members.values() for text in member.requires or ())
            asked = (*declared, *applying(texts, self.base.markers))
            roots = [
                *map(Requirement, sorted(changed)),
                *(n for n in asked if name_of(n) in changed),
            ]
            members |= closure(roots, find, self.base.markers)
        if torch := members.get("torch"):
            for name in (name for name in TORCH_EXTENSIONS if name not in fixed):
                present = members.get(name) or (self._over_host and self.base.find(name))
                if present and not is_built_for(present, torch.version):
                    members |= self._stacks.extension_for(torch, name)
        installed = self._stacks.link(members, whole=True)
        return replace(installed, host=self._visible)


def _lists_its_files(distribution: Distribution) -> bool:
    """Only files that the RECORD lists can be linked, and an editable install lists none."""
    is_editable = '"editable"' in (distribution.read_text("direct_url.json") or "")
    return bool(distribution.read_text("RECORD")) and not is_editable
