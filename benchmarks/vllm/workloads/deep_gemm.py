"""The block FP8 GEMM that vllm prefers on Hopper, by the copy of DeepGEMM in its wheel."""

import sys
from pathlib import Path

import torch

from common import stack
from common.ops import gemm
from kernreg import Skip

from .kernels import module


class BlockFp8(gemm.DeepBlockFp8):
    """DeepGEMM's fp8_gemm_nt. Below 32 rows, the engine may prefer flashinfer's kernel."""

    title = "DeepGEMM block FP8 GEMM"

    def load(self):
        folder = Path(module("third_party").__file__).with_name("deep_gemm")
        stable_abi = any(folder.glob("*.abi3.so"))
        if reason := stack.no_nvcc() or (not stable_abi and stack.other_torch("vllm")):
            raise Skip(reason)
        # vllm would prefer a DeepGEMM of the host's, and would hide why its own does not import.
        sys.modules.setdefault("deep_gemm", None)
        module("third_party.deep_gemm")
        # VLLM_USE_DEEP_GEMM only steers the engine's choice. This function does not read it.
        return module("utils.deep_gemm").fp8_gemm_nt

    def bind(self, kernel):
        a, b = (self.a, self.a_scales), (self.b, self.b_scales)

        def call():
            out = self.a.new_empty(len(self.a), len(self.b), dtype=torch.bfloat16)
            kernel(a, b, out, is_deep_gemm_e8m0_used=False)
            return out

        return call
