"""The workloads with which kernreg measures the machine itself."""

import time

import torch

from kernreg import Sampling, Workload
from kernreg.worker.timers.device import flush_bytes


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
    """A large GEMM on random values, since zeros would draw less power and run faster."""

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

    processes = 5  # This probe measures the spread between processes.

    def setup(self, *params: object) -> None:
        self.x = torch.randn(1 << 21, device=self.device)

    def time_call(self) -> torch.Tensor:
        return self.x * 2

    def reference(self, *params: object) -> torch.Tensor:
        return self.x + self.x


class Cached(Workload):
    """A kernel whose input fits the L2, and which a flush should therefore slow."""

    processes = 2

    def setup(self, *params: object) -> None:
        size = torch.cuda.get_device_properties(self.device).L2_cache_size
        self.x = torch.rand(size // 16, device=self.device)

    def time_call(self) -> torch.Tensor:
        return self.x.sum()

    def reference(self, *params: object) -> torch.Tensor:
        return self.x.double().sum()

    def facts(self, *params: object) -> dict[str, float]:
        return {"flush_bytes": flush_bytes()}


class Spin(Workload):
    """A kernel so long that the host's clock tells its time as well as any timer."""

    processes = 2
    device_sampling = Sampling(seconds=0, min_calls=3)

    def setup(self, *params: object) -> None:
        # This is 17 ms at 2 GHz. RDNA 3 and 4 count the cycles of a clock of about 100 MHz.
        self.cycles = 1 << 25

    def time_call(self) -> None:
        torch.cuda._sleep(self.cycles)

    def facts(self, *params: object) -> dict[str, float]:
        return {"seconds": min(self._clocked() for _ in range(3))}

    def _clocked(self) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        self.time_call()
        torch.cuda.synchronize()
        return time.perf_counter() - start
