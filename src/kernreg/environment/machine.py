"""This machine, named after its GPU (or CPU), because cloud hosts have no lasting name."""

import os
import platform
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kernreg.environment import kfd
from kernreg.environment.host import Host, find_host
from kernreg.environment.nvml import Card
from kernreg.errors import KernregError
from kernreg.model.measurement import Gpu
from kernreg.model.series import check_name
from kernreg.system.files import digest

# Older cards are left out of newer builds of torch.
_SURE_CAPABILITY = (7, 5)
_REMEDY = "To use it, set KERNREG_PYTHON to a Python whose torch can."


@dataclass(frozen=True)
class Machine:
    name: str
    cpu: str
    gpu: Gpu | None
    card: Card | None = None
    """The GPU's sensors. Only NVIDIA's are read."""
    card_id: str = ""
    """A digest that tells this GPU from the others of its model."""
    unused: str = ""
    """The reason why a visible GPU is not used, as a sentence."""

    @classmethod
    def detect(cls, name: str | None = None, *, needs_torch: bool = True) -> "Machine":
        """A user's program may bring its own torch, or none, so the host's need not fit the GPU."""
        if name is not None:
            check_name(name)
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
        cpu, card, amd = _cpu(), Card.find(visible), kfd.visible_card()
        host, unused = None, ""
        with suppress(KernregError):  # The error is raised again if anything is measured.
            host = find_host() if needs_torch and (card or amd) else None
        if card and not (why := _why_not_nvidia(card, host)):
            card_id = _id(card.uuid() or visible)
            return cls(name or _named(card.gpu.name), cpu, card.gpu, card, card_id)
        if card:
            unused = f"The {card.gpu.name} is not used, because {why}."
        if amd and not (why := _why_not_amd(host)):
            return cls(name or _named(amd.gpu.name), cpu, amd.gpu, card_id=_id(amd.place))
        if amd and not card:
            unused = f"The {amd.gpu.name} is not used, because {why}."
        return cls(name or _named(cpu), cpu, None, unused=unused and f"{unused} {_REMEDY}")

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


def _why_not_nvidia(card: Card, host: Host | None) -> str:
    """torch takes seconds to ask, so it is asked only where its build or the card is in doubt."""
    if not host:
        return ""  # kernreg will install a torch for it.
    if not host.cuda:
        return f"torch {host.torch} is not built for CUDA"
    new_enough = (card.gpu.capability or (0, 0)) >= _SURE_CAPABILITY
    sure = new_enough and card.cuda_major() >= int(host.cuda.partition(".")[0])
    return "" if sure else host.gpu_refusal()


def _why_not_amd(host: Host | None) -> str:
    """A CPU's integrated graphics are listed like any card, and few builds of torch run on them."""
    if not host:
        return "" if os.environ.get("KERNREG_TORCH") else "no Python here has a torch for ROCm"
    return host.gpu_refusal() if host.hip else f"torch {host.torch} is not built for ROCm"


def _named(hardware: str) -> str:
    return "-".join(re.findall(r"[A-Za-z0-9.]+", hardware))


def _id(text: str) -> str:
    return digest(text)[:8]
