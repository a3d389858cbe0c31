"""All that is needed to start a process which can import one release or commit."""

import itertools
import os
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import Distribution
from pathlib import Path

from packaging.utils import canonicalize_name

from kernreg.environment.closure import Markers, markers_for
from kernreg.environment.host import Host, built_with
from kernreg.model.measurement import TRITONS
from kernreg.system.files import write_text

Variables = Mapping[str, str]
# In a build from source, the folder of the benchmark scripts that came with it.
OWN_SCRIPTS = ".scripts"
# With these, as in NVIDIA's containers, every triton would use the host's assembler and libdevice.
_TRITON_TOOL = re.compile(r"TRITON_(PTXAS\w*|CUOBJDUMP|NVDISASM|LIBDEVICE)_PATH")


@dataclass(frozen=True)
class Installation:
    python: Path
    site: Path | None = None
    bytecode: Path | None = None
    """Where to keep all bytecode, if not beside its source."""
    host: Host | None = field(default=None, compare=False)
    """Whose packages it has, unless a layer has others."""
    layers: tuple[Path, ...] = ()
    """On the path after `site`: the libraries that lend workloads, and a stack."""
    index: tuple[str, ...] = ()
    """The options that tell pip where its packages come from, besides pip's own settings."""

    @property
    def path(self) -> list[Path]:
        """What comes before the virtualenv."""
        return list(dict.fromkeys(filter(None, (self.site, *self.layers))))

    @property
    def markers(self) -> Markers:
        assert self.host
        return markers_for(self.host.python, platform.machine())

    def find(self, name: str) -> Distribution | None:
        """As a worker would."""
        places = itertools.product(self.whole_path, TRITONS if name == "triton" else [name])
        found = (each for at, own in places for each in Distribution.discover(name=own, path=[at]))
        return next(found, None)

    def script(self, path: str) -> Path | None:
        """One that is installed with the library, or was kept from its source."""
        places = (self.site / path, self.site / OWN_SCRIPTS / path) if self.site else ()
        return next(filter(Path.is_file, places), None)

    def names(self) -> set[str]:
        """Of all its distributions."""
        return _distributions_in(map(Path, self.whole_path))

    def distributions(self) -> dict[str, Distribution]:
        """Return all that a process would find, by their canonical names."""
        found = [*Distribution.discover(path=self.whole_path)][::-1]
        whole = (own for own in found if own.read_text("METADATA") or own.read_text("PKG-INFO"))
        return {canonicalize_name(str(own.name)): own for own in whole}

    def layered(self) -> set[str]:
        """Of the distributions in its layers."""
        return _distributions_in(self.layers)

    @property
    def torch(self) -> str:
        """Its `__version__`."""
        for file in filter(Path.exists, (each / "torch" / "version.py" for each in self.path)):
            return built_with(file.read_text(), "__version__")
        return self.host.torch if self.host else ""

    def environ(self, extra: Variables) -> dict[str, str]:
        """All the variables of such a process."""
        own_triton = any((each / "triton").is_dir() for each in self.path)
        scripts = [layer / "bin" for layer in self.layers if (layer / "bin").is_dir()]
        env = {
            **{k: v for k, v in os.environ.items() if not (own_triton and _TRITON_TOOL.match(k))},
            "PATH": os.pathsep.join(map(str, [self.python.parent, *scripts, *os.get_exec_path()])),
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
            **extra,
        }
        if self.path:
            env["PYTHONPATH"] = os.pathsep.join(map(str, self.path))
        if self.bytecode:
            env["PYTHONPYCACHEPREFIX"] = str(self.bytecode)
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # or each worker would compile what it imports
        return env

    @property
    def whole_path(self) -> list[str]:
        virtualenv = self.python.parents[1].glob("lib/*/site-packages")
        return [*map(str, (*self.path, *virtualenv)), *(self.host.paths if self.host else ())]


def write_metadata(folder: Path, name: str, version: str) -> None:
    """The least by which a distribution counts as installed there."""
    info = folder / f"{name.replace('-', '_')}-{version}.dist-info"
    write_text(info / "METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")


def _distributions_in(folders: Iterable[Path]) -> set[str]:
    infos = (each for folder in folders for each in folder.glob("*.dist-info"))
    return {canonicalize_name(each.name.partition("-")[0]) for each in infos}
