"""Importing vllm's kernels."""

import importlib

from kernreg import Skip, import_first


def module(name):
    """Import one of vllm's modules, or skip if this is the bare package of build_awq.py."""
    if not hasattr(importlib.import_module("vllm"), "__version__"):
        raise Skip("a build from source has the AWQ op alone; this needs a wheel or --build full")
    return import_first(f"vllm.{name}")


def custom_ops():
    """Import the module that registers `torch.ops._C`."""
    return module("_custom_ops")


def fp8_utils():
    return module("model_executor.layers.quantization.utils.fp8_utils")
