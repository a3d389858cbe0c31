"""The workloads with which kernreg measures the machine itself."""

import torch

from kernreg import Workload


class Copy(Workload):
    """A copy that is many times the size of the L2."""

    tolerance = 0

    def setup(self, *params: object) -> None:
        self.source = torch.randn(1 << 27, device=self.device)
        self.target = torch.empty_like(self.source)

    def time_call(self) -> torch.Tensor:
        return self.target.copy_(self.source)

    def reference(self, *params: object) -> torch.Tensor:
        return self.source

    def facts(self, *params: object) -> dict[str, float]:
        return {"bytes": self.source.nbytes + self.target.nbytes}


class Matmul(Workload):
    """As in a model, the values are random. Zeros would draw less power, and run faster."""

    size, dtype = 8192, "bfloat16"

    def setup(self, *params: object) -> None:
        both = torch.randn(2, self.size, self.size, device=self.device)
        self.a, self.b = both.to(getattr(torch, self.dtype)).unbind()

    def time_call(self) -> torch.Tensor:
        return self.a @ self.b.T

    def reference(self, *params: object) -> torch.Tensor:
        return self.a.float() @ self.b.float().T

    def facts(self, *params: object) -> dict[str, float]:
        return {"flops": 2 * self.size**3}


class Float8Matmul(Matmul):
    dtype = "float8_e4m3fn"

    def setup(self, *params: object) -> None:
        super().setup()
        self.one = torch.ones((), device=self.device)

    def time_call(self) -> torch.Tensor:
        scales = self.one, self.one
        return torch._scaled_mm(
            self.a, self.b.T, *scales, out_dtype=torch.bfloat16, use_fast_accum=True
        )


class Multiply(Workload):
    """A kernel of a few microseconds, in which noise shows most."""

    def setup(self, *params: object) -> None:
        self.x = torch.randn(1 << 21, device=self.device)

    def time_call(self) -> torch.Tensor:
        return self.x * 2

    def reference(self, *params: object) -> torch.Tensor:
        return self.x + self.x
