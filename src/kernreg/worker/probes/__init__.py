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


class Multiply(Workload):
    """A kernel of a few microseconds, in which noise shows most."""

    def setup(self, *params: object) -> None:
        self.x = torch.randn(1 << 21, device=self.device)

    def time_call(self) -> torch.Tensor:
        return self.x * 2

    def reference(self, *params: object) -> torch.Tensor:
        return self.x + self.x
