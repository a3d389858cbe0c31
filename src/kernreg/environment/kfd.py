"""An AMD GPU, as the amdkfd driver lists it. This has never run on AMD hardware."""

import os
import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kernreg.model.measurement import Gpu

TOPOLOGY = Path("/sys/class/kfd/kfd/topology/nodes")
# These kinds of heap are the card's own memory.
_VRAM = (1, 2)


class AmdCard(NamedTuple):
    gpu: Gpu
    place: str
    """Its PCI address and render node, which tell it from the host's other cards and partitions."""
    uuid: str
    """The UUID as ROCR_VISIBLE_DEVICES spells it, or an empty string."""


def visible_card() -> AmdCard | None:
    """Return torch's first card. ROCr's variable picks among all cards, and HIP's among those."""
    cards, env = list(_cards()), os.environ
    for listed in (
        env.get("ROCR_VISIBLE_DEVICES"),
        env.get("HIP_VISIBLE_DEVICES", env.get("CUDA_VISIBLE_DEVICES")),
    ):
        cards = cards if listed is None else _picked(cards, listed)
    return next(iter(cards), None)


def _picked(cards: Sequence[AmdCard], listed: str) -> list[AmdCard]:
    """Pick by index or by the start of a UUID. An entry that names no new card ends the list."""
    picked: list[AmdCard] = []
    for entry in (word.strip().upper() for word in listed.split(",")):
        by_uuid = entry.startswith("GPU-")
        found = [
            card
            for at, card in enumerate(cards)
            if (card.uuid.startswith(entry) if by_uuid else entry == str(at))
        ]
        if len(found) != 1 or found[0] in picked:
            break
        picked += found
    return picked


def _cards() -> Iterator[AmdCard]:
    for node in sorted(TOPOLOGY.glob("[0-9]*"), key=lambda node: int(node.name)):
        fields = _properties(node)
        if target := fields.get("gfx_target_version"):
            architecture = f"gfx{target // 10000}{target // 100 % 100:x}{target % 100:x}"
            banks = map(_properties, node.glob("mem_banks/*"))
            memory = sum(b.get("size_in_bytes", 0) for b in banks if b.get("heap_type") in _VRAM)
            name = f"AMD {architecture} {fields.get('device_id', 0):x}"
            place = [fields.get(key) for key in ("domain", "location_id", "drm_render_minor")]
            uuid = f"GPU-{unique:016X}" if (unique := fields.get("unique_id")) else ""
            gpu = Gpu(name, memory or None, None, f"Linux {platform.release()}")
            yield AmdCard(gpu, str(place), uuid)


def _properties(folder: Path) -> dict[str, int]:
    """A card that this container may not use has no properties."""
    with suppress(OSError):
        pairs = re.findall(r"(\w+) (\d+)", (folder / "properties").read_text())
        return {name: int(value) for name, value in pairs}
    return {}
