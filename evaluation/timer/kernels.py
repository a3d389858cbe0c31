"""The kernels on which the timers are compared. They join a copy of sglang's attention."""

import time

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import globaltimer

from kernreg import Workload


class Multiply(Workload):
    """Twice a vector of float32, after some microseconds of Python."""

    param_names = ("kib", "python_us")
    params = ([128, 8 << 10, 512 << 10], [0, 150])
    compile_ahead = True

    def setup(self, kib, python_us):
        self.x = torch.randn(kib << 8, device=self.device)
        self.out = torch.empty_like(self.x)

    def time_call(self, kib, python_us):
        until = time.perf_counter() + python_us / 1e6
        while time.perf_counter() < until:
            pass
        return torch.mul(self.x, 2, out=self.out)

    def reference(self, kib, python_us):
        return self.x + self.x


class Many(Multiply):
    """Any number of cases that cost the same."""

    params = (list(range(1024, 1124)), [0])


class Product(Workload):
    """A square matrix product in bf16."""

    param_names = ("n",)
    params = ([4096],)
    compile_ahead = True

    def setup(self, n):
        self.a, self.b = torch.randn(2, n, n, dtype=torch.bfloat16, device=self.device)

    def time_call(self, n):
        return self.a @ self.b

    def reference(self, n):
        return self.a.float() @ self.b.float()


@triton.jit(do_not_specialize=["nanoseconds"])
def _spin(out, nanoseconds):
    until = globaltimer() + nanoseconds
    while globaltimer() < until:
        pass
    tl.store(out, 1.0)


class Spin(Workload):
    """One warp that watches the GPU's own clock for a known time."""

    param_names = ("us",)
    params = ([0, 10, 100],)
    compile_ahead = True

    def setup(self, us):
        self.out = torch.empty(1, device=self.device)

    def time_call(self, us):
        _spin[(1,)](self.out, us * 1000, num_warps=1)
        return self.out

    def reference(self, us):
        return torch.ones(1)
