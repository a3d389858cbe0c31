"""Reasons why a library's compiled extension cannot be used on this host."""

import os
import re
import shutil
from importlib import metadata
from pathlib import Path

import torch


def requirements(distribution):
    try:
        return metadata.requires(distribution) or []
    except metadata.PackageNotFoundError:  # A commit has no metadata.
        return []


def other_torch(distribution):
    """An extension that does not keep to torch's stable ABI needs the torch that it was built for.

    Under another torch it may load all the same, and then crash.
    """
    for requirement in requirements(distribution):
        pin = re.fullmatch(r"torch==(\d+\.\d+\.)\d+", requirement)
        if pin and not torch.__version__.startswith(pin[1]):
            return f"it needs the torch that this release pins: add --with {requirement}"
    return None


def no_nvcc():
    """Look for the CUDA toolkit where DeepGEMM does."""
    named = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    if named or shutil.which("nvcc") or Path("/usr/local/cuda").exists():
        return None
    return "it needs nvcc: install the CUDA toolkit, or set CUDA_HOME"
