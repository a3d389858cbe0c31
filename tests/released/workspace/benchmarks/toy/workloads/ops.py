import torch

from kernreg import Budget, Gpu, Sampling, Skip, Workload, WrongOutput, import_first


class _Toy(Workload):
    device = "cpu"
    processes = 2
    first_calls = 0

    def load(self):
        return import_first("toy.ops")


class Double(_Toy):
    """Twice a vector."""

    title = "doubling"
    version = "2"
    param_names = ("n", "sizes")
    params = ([8, 16], [{8, 16}])
    first_calls = 1
    timeout = 60
    allclose = (1e-3, 1e-5)
    keep_reference = True
    compile_ahead = True
    sampling = device_sampling = Sampling(seconds=0.01, noise=0.05, min_calls=3)
    budgets = (Budget("Box", 1e-3, "track_gpu_time", where={"n": 64}),)
    traffic = "bytes"

    @classmethod
    def unsupported(cls, gpu: Gpu):
        return None

    def setup(self, n, sizes):
        self.double, self.x = self.load().double, torch.randn(n)

    def time_call(self, n, sizes):
        return self.double(self.x)

    def reference(self, n, sizes):
        return [self.x + self.x]

    def facts(self, n, sizes):
        return {"bytes": 8 * n}

    def track_length(self, n, sizes):
        return len(self.x)

    def teardown(self, n, sizes):
        del self.x


class InPlace(_Toy):
    in_place = True
    inplace = True

    def setup(self):
        self.double, self.x = self.load().double, torch.randn(8)

    def time_call(self):
        return self.double(self.x, self.inplace)

    def reference(self):
        return self.x + self.x


class Quantize(_Toy):
    param_names = ("kind",)
    params = ("int8", "int4")
    baseline = "ops.InPlace"

    def setup(self, kind):
        if kind == "int4":
            raise Skip("it has no int4")
        self.quantize, self.x = self.load().quantize, torch.randn(64)
        self.tolerance = 0.05

    def time_call(self, kind):
        return self.quantize(self.x)

    def interpret(self, output):
        if output[1] <= 0:
            raise WrongOutput("the scale is not positive")
        return output

    def reference(self, kind):
        scale = self.x.abs().max() / 127
        return (self.x / scale).round().to(torch.int8), scale
