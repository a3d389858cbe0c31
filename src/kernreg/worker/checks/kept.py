"""Slow references, kept on disk for the next process and the next release."""

from pathlib import Path

import torch

from kernreg.system.files import code_digest, digest, replacing
from kernreg.worker.checks.outputs import Parts
from kernreg.worker.messages import Suite

# Of what a file holds.
_LAYOUT = 2


def reference_file(
    suite: Suite, workload: str, shape: tuple[str, ...], *, always: bool
) -> Path | None:
    """Any edit to the workloads gives another file. One kept `always` serves any release."""
    if suite.references is None or not (always or suite.keeps_all_for):
        return None
    code = code_digest(*suite.folders)
    scope = [] if always else [suite.keeps_all_for, *(each.version for each in suite.borrowed)]
    return suite.references / f"{workload}-{digest(_LAYOUT, code, shape, *scope)}.pt"


def load_reference(path: Path | None, device: str) -> Parts | None:
    if path is None or not path.exists():
        return None
    return dict(torch.load(path, map_location=device, weights_only=True))


def save_reference(path: Path, parts: Parts) -> None:
    with replacing(path) as draft:
        torch.save(parts, draft)
