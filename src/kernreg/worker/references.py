"""Slow references, kept on disk for the next process and the next release."""

from pathlib import Path
from typing import Any

import torch

from kernreg.files import digest, replacing
from kernreg.worker.messages import Suite


def reference_file(suite: Suite, workload: str, params: tuple[Any, ...]) -> Path | None:
    """Any edit to the workloads gives another file."""
    if suite.references is None:
        return None
    code = [path.read_bytes() for each in suite.folders for path in sorted(each.rglob("*.py"))]
    return suite.references / f"{workload}-{digest(code, params)}.pt"


def load_reference(path: Path | None, device: str) -> list[torch.Tensor] | None:
    if path is None or not path.exists():
        return None
    return list(torch.load(path, map_location=device, weights_only=True))


def save_reference(path: Path, tensors: list[torch.Tensor]) -> None:
    with replacing(path) as draft:
        torch.save(tensors, draft)
