"""AWQ dequantisation by sgl-kernel's compiled op."""

import importlib.util
from pathlib import Path

from common import awq, gpus
from kernreg import Skip, import_first


class _Cuda:
    @classmethod
    def unsupported(cls, gpu):
        return gpus.below(gpu, (8, 0))

    def load(self):
        # Read and not imported: the import needs the release's own torch.
        package = Path(importlib.util.find_spec("sgl_kernel").origin)
        if "awq_dequantize" not in package.read_text():
            raise Skip("this release has no awq_dequantize; it lives on in sglang, as awq.Jit")
        return import_first("sgl_kernel").awq_dequantize


class Cuda(_Cuda, awq.OneGroup):
    """sgl_kernel.awq_dequantize (to 0.4.6), with one group for the whole matrix."""

    title = "CUDA AWQ"
    baseline = "vllm:awq.Cuda"


class CudaGrouped(_Cuda, awq.Grouped):
    """sgl_kernel.awq_dequantize (to 0.4.6), with groups of 128 rows."""

    title = "grouped CUDA AWQ"
    baseline = "vllm:awq.CudaGrouped"
