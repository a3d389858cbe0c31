"""Small kernels with fixed block sizes, so that only the compiler can change their code."""

import math

import torch

from common import gpus
from common.inputs import Inputs
from kernreg import Cases, Skip, Workload, import_first


class _Basic(Workload):
    compile_ahead = True
    traffic = "bytes"

    def load(self):
        from .kernels import basic

        return basic


class Matmul(_Basic):
    """A bf16 linear layer by tl.dot, for a decode step and for a prefill."""

    title = "matmul"
    param_names = ("m", "n", "k")
    params = Cases([(16, 14336, 4096), (4096, 4096, 4096)])

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, 2 * model.intermediate, model.hidden) for tokens in (16, 4096)]

    @classmethod
    def unsupported(cls, gpu):
        return gpus.below(gpu, (8, 0), " for bf16") if gpu.capability else None

    def setup(self, m, n, k):
        if n % 128 or k % 64:
            raise Skip("n must be a multiple of 128, and k of 64")
        inputs = Inputs(self.device)
        self.a, self.b = inputs.normal(m, k), inputs.normal(n, k, scale=k**-0.5)
        self.out = self.a.new_empty(m, n)
        self.blocks = (128, 128, 64) if m > 64 else (16, 64, 64)
        self.kernel = self.load().matmul[math.ceil(m / self.blocks[0]), n // self.blocks[1]]

    def time_call(self, m, n, k):
        self.kernel(self.a, self.b, self.out, m, n, k, *self.blocks, num_warps=4, num_stages=3)
        return self.out

    def reference(self, m, n, k):
        return self.a.double() @ self.b.double().T

    def facts(self, m, n, k):
        return {"bytes": self.a.nbytes + self.b.nbytes + self.out.nbytes, "flops": 2 * m * n * k}


class ColumnMax(_Basic):
    """The maximum down each tile of a matrix, loaded by tensor descriptor (triton issue 9703)."""

    title = "descriptor reduction"
    param_names = ("size", "tile_rows", "dtype")
    params = Cases([(8192, 16, "bfloat16"), (8192, 32, "bfloat16"), (8192, 32, "float32")])
    tolerance = 0
    _WIDTH = 128

    @classmethod
    def unsupported(cls, gpu):
        return gpus.below(gpu, (9, 0), " for tensor descriptors")

    def setup(self, size, tile_rows, dtype):
        descriptor = import_first("triton.tools.tensor_descriptor").TensorDescriptor
        self.x = Inputs(self.device).normal(size, size, dtype=dtype)
        self.tiles = descriptor.from_tensor(self.x, [tile_rows, self._WIDTH])
        self.out = torch.empty_like(self.x[::tile_rows], memory_format=torch.contiguous_format)
        self.kernel = self.load().column_max[size // tile_rows, size // self._WIDTH]

    def time_call(self, size, tile_rows, dtype):
        self.kernel(self.tiles, self.out, size, tile_rows, self._WIDTH, num_warps=4)
        return self.out

    def reference(self, size, tile_rows, dtype):
        return self.x.view(-1, tile_rows, size).amax(1)

    def facts(self, *shape):
        return {"bytes": self.x.nbytes + self.out.nbytes}
