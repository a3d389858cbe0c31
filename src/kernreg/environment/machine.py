"""This machine, named after its GPU (or CPU), because cloud hosts have no lasting name."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from kernreg.environment.nvml import Card
from kernreg.model.measurement import Gpu
from kernreg.model.series import check_name
from kernreg.system.files import digest

_AMD_TOPOLOGY = Path("/sys/class/kfd/kfd/topology/nodes")


@dataclass(frozen=True)
class Machine:
    name: str
    cpu: str
    gpu: Gpu | None
    card: Card | None = None
    """The GPU's sensors. Only NVIDIA's are read."""

    @classmethod
    def detect(cls, name: str | None = None) -> "Machine":
        if name is not None:
            check_name(name)
        cpu, card = _cpu(), Card.find(_first_visible("CUDA_VISIBLE_DEVICES"))
        gpu = card.gpu if card else amd_gpu(_AMD_TOPOLOGY)
        words = re.findall(r"[A-Za-z0-9.]+", gpu.name if gpu else cpu)
        return cls(name or "-".join(words), cpu, gpu, card)

    @property
    def card_id(self) -> str:
        """It tells one GPU from the others of its model."""
        visible = _first_visible("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
        return digest((self.card and self.card.uuid()) or visible)[:8]

    def asv_fields(self) -> dict[str, str]:
        """asv starts a new series when any of these changes, so only the lasting ones are given."""
        hardware = {"gpu": self.gpu.name} if self.gpu else {"cpu": self.cpu}
        return {"machine": self.name, "arch": platform.machine(), **hardware}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def _cpu() -> str:
    model = re.search(r"^model name\s*:(.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    name = re.sub(r"\((R|TM)\)|@.*", "", model[1]) if model else platform.machine()
    return " ".join([*name.split(), f"{usable_cores()}-core"])


def _first_visible(*variables: str) -> str:
    listed = next((os.environ[name] for name in variables if name in os.environ), "0")
    return listed.split(",")[0].strip()


def amd_gpu(topology: Path) -> Gpu | None:
    """The first visible GPU of the amdkfd driver. This has never run on AMD hardware."""
    names = []
    for node in sorted(topology.glob("[0-9]*"), key=lambda node: int(node.name)):
        try:
            fields = dict(re.findall(r"(\w+) (\d+)", (node / "properties").read_text()))
        except OSError:
            continue  # a card that this container may not use
        if target := int(fields.get("gfx_target_version", 0)):
            architecture = f"gfx{target // 10000}{target // 100 % 100:x}{target % 100:x}"
            names.append(f"AMD {architecture} {int(fields['device_id']):x}")
    visible = _first_visible("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    if not visible.isdecimal() or int(visible) >= len(names):
        return None
    return Gpu(names[int(visible)], None, None, driver=f"Linux {platform.release()}")
