"""The workloads of library.py: 45 shapes whose code never changes, and 6 that get slower."""

import torch

from kernreg import Workload, import_first


class _Kernels(Workload):
    compile_ahead, first_calls = True, 0

    def load(self):
        return import_first("toy")

    def make(self, rows, columns):
        self.toy, self.x = self.load(), torch.randn(rows, columns, device=self.device)


class Equal(_Kernels):
    param_names = ("call", "rows", "columns")
    params = (["double", "layer", "softmax"], [16, 64, 256, 1024, 4096], [256, 1024, 2048])

    def setup(self, call, rows, columns):
        self.make(rows, columns)
        self.inputs = [self.x]
        if call == "layer":
            self.inputs.append(torch.randn(columns, columns, device=self.device) / columns**0.5)

    def time_call(self, call, rows, columns):
        return getattr(self.toy, call)(*self.inputs)

    def reference(self, call, rows, columns):
        exact = [tensor.double() for tensor in self.inputs]
        return 2 * self.x if call == "double" else getattr(self.toy, call)(*exact)


class Device(_Kernels):
    param_names, params = ("blocks",), ([264, 1056, 2112],)

    def setup(self, blocks):
        self.make(blocks, 1024)

    def time_call(self, blocks):
        return self.toy.churn(self.x, 6400)

    def reference(self, blocks):
        return 2 * self.x


class Host(_Kernels):
    param_names, params = ("checks",), ([2000, 3000, 4000],)

    def setup(self, checks):
        self.make(16, 64)

    def time_call(self, checks):
        return self.toy.checked(self.x, checks)

    def reference(self, checks):
        return 2 * self.x
