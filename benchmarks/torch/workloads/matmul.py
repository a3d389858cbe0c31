"""A linear layer, at a decode step's thin shape and at a prefill's square one."""

import torch

from common import gpus
from common.inputs import Inputs
from kernreg import Cases

from .base import _Torch, array, sigmoid, tensor


class _Linear(_Torch):
    param_names = ("m", "n", "k")
    params = Cases([(16, 14336, 4096), (4096, 4096, 4096)])

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, 2 * model.intermediate, model.hidden) for tokens in (16, 4096)]

    def setup(self, m, n, k):
        inputs = Inputs(self.device)
        self.x, self.weight = inputs.normal(m, k), inputs.normal(n, k, scale=k**-0.5)


class Bf16(_Linear):
    """torch.matmul in bf16."""

    title = "matmul"

    def time_call(self, *shape):
        return torch.matmul(self.x, self.weight.T)

    def reference(self, *shape):
        return tensor(array(self.x) @ array(self.weight).T)


class ScaledFp8(_Linear):
    """torch._scaled_mm in FP8, with a scale for each row and each column."""

    title = "scaled matmul"
    quantized = True

    @classmethod
    def unsupported(cls, gpu):
        return gpus.below(gpu, (8, 9), " for FP8")

    def setup(self, m, n, k):
        inputs = Inputs(self.device)
        self.x, self.weight = (inputs.normal(rows, k, dtype="float8_e4m3fn") for rows in (m, n))
        self.scales = [1 + inputs.normal(*s, dtype="float32", scale=0.2) for s in ((m, 1), (1, n))]

    def time_call(self, *shape):
        return torch._scaled_mm(self.x, self.weight.T, *self.scales, out_dtype=torch.bfloat16)

    def reference(self, *shape):
        by_row, by_column = map(array, self.scales)
        return tensor(array(self.x) @ array(self.weight).T * by_row * by_column)


class Backward(_Linear):
    """The backward pass of a linear layer and a SiLU, for the input and the weight."""

    title = "backward pass"

    def setup(self, m, n, k):
        super().setup(m, n, k)
        self.leaves = self.x.requires_grad_(), self.weight.requires_grad_()
        self.y = torch.nn.functional.silu(self.x @ self.weight.T)
        self.dy = Inputs(self.device).normal(n, m).T.contiguous()

    def time_call(self, *shape):
        return torch.autograd.grad(self.y, self.leaves, self.dy, retain_graph=True)

    def reference(self, *shape):
        x, weight = map(array, self.leaves)
        gate = sigmoid(z := x @ weight.T)
        dz = array(self.dy) * gate * (1 + z * (1 - gate))
        return tensor(dz @ weight), tensor(dz.T @ x)
