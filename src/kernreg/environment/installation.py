"""All that is needed to start a process which can import one release or commit."""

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
# A build from source keeps the project's own benchmark scripts in this folder.
OWN_SCRIPTS = ".scripts"
# With these, as in NVIDIA's containers, every triton would use the host's assembler and libdevice.
_TRITON_TOOL = re.compile(r"TRITON_(PTXAS\w*|CUOBJDUMP|NVDISASM|LIBDEVICE)_PATH")


@dataclass(frozen=True)
class Installation:
    python: Path
    site: Path | None = None
    """The folder with the library's own files."""
    bytecode: Path | None = None
    """The folder for all bytecode, if that is not to lie beside its source."""
    host: Host | None = field(default=None, compare=False)
    """The Python whose packages are visible wherever no layer replaces them."""
    layers: tuple[Path, ...] = ()
    """The folders that follow `site` on the path: libraries that lend workloads, and a stack."""
    index: tuple[str, ...] = ()
    """The options that tell pip where its packages come from, besides pip's own settings."""

    @property
    def path(self) -> list[Path]:
        """The folders that come before the virtualenv on the path."""
        return list(dict.fromkeys(filter(None, (self.site, *self.layers))))

    @property
    def markers(self) -> Markers:
        assert self.host
        return markers_for(self.host.python, platform.machine())

    def find(self, name: str) -> Distribution | None:
        """Return the copy of a distribution that a worker would import."""
        for folder in self.sys_path:
            for alias in TRITONS if name == "triton" else [name]:
                for found in Distribution.discover(name=alias, path=[folder]):
                    return found
        return None

    def script(self, path: str) -> Path | None:
        """Return a script that is installed with the library, or was kept from its source."""
        places = (self.site / path, self.site / OWN_SCRIPTS / path) if self.site else ()
        return next(filter(Path.is_file, places), None)

    def names(self) -> set[str]:
        """Return the canonical names of all its distributions."""
        return _distributions_in(map(Path, self.sys_path))

    def distributions(self) -> dict[str, Distribution]:
        """Return all distributions that a process would find, by their canonical names."""
        found = [*Distribution.discover(path=self.sys_path)][::-1]
        intact = (d for d in found if d.read_text("METADATA") or d.read_text("PKG-INFO"))
        return {canonicalize_name(str(package.name)): package for package in intact}

    def layered(self) -> set[str]:
        """Return the canonical names of the distributions in its layers."""
        return _distributions_in(self.layers)

    @property
    def torch(self) -> str:
        """The `torch.__version__` that a worker would see."""
        for file in filter(Path.exists, (folder / "torch" / "version.py" for folder in self.path)):
            return built_with(file.read_text(), "__version__")
        return self.host.torch if self.host else ""

    def environ(self, extra: Variables) -> dict[str, str]:
        """Return all the variables for a process of this installation."""
        own_triton = any((folder / "triton").is_dir() for folder in self.path)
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
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # Each worker would compile all of its imports.
        return env

    @property
    def sys_path(self) -> list[str]:
        virtualenv = self.python.parents[1].glob("lib/*/site-packages")
        return [*map(str, (*self.path, *virtualenv)), *(self.host.paths if self.host else ())]


def write_metadata(folder: Path, name: str, version: str) -> None:
    """Write the least metadata by which a distribution counts as installed in the folder."""
    info = folder / f"{name.replace('-', '_')}-{version}.dist-info"
    write_text(info / "METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")


def _distributions_in(folders: Iterable[Path]) -> set[str]:
    infos = (info for folder in folders for info in folder.glob("*.dist-info"))
    return {canonicalize_name(info.name.partition("-")[0]) for info in infos}
