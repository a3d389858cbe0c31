"""Slow references, kept on disk for the next process and the next release."""

import hashlib
import os
from pathlib import Path
from typing import Any

import torch

from kernreg.worker.messages import Suite


def reference_file(suite: Suite, workload: str, params: tuple[Any, ...]) -> Path | None:
    """Any edit to the workloads gives another file."""
    if suite.references is None:
        return None
    folders = filter(None, (suite.folder, suite.common))
    code = [path.read_bytes() for each in folders for path in sorted(each.rglob("*.py"))]
    key = hashlib.sha256(repr((code, params)).encode()).hexdigest()[:16]
    return suite.references / f"{workload}-{key}.pt"


def load_reference(path: Path | None, device: str) -> list[torch.Tensor] | None:
    if path is None or not path.exists():
        return None
    return list(torch.load(path, map_location=device, weights_only=True))


def save_reference(path: Path, tensors: list[torch.Tensor]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    torch.save(tensors, draft)
    draft.replace(path)
