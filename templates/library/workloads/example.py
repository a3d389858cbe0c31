"""Copy this file for each kernel of your own."""

import torch

from kernreg import Skip, Workload


class RmsNorm(Workload):
    """The example's Triton kernel, on bf16 rows."""

    title = "RMSNorm"
    param_names = ("tokens", "width")
    params = ([256, 16384], [4096])
    compile_ahead = True
    traffic = "bytes"

    def load(self):
        # Import the kernel here, not at the top: each commit has its own copy of it.
        try:
            from example_kernel import rms_norm
        except ModuleNotFoundError as error:
            if error.name != "example_kernel":
                raise
            raise Skip("this commit has no example kernel") from None
        return rms_norm

    def setup(self, tokens, width):
        self.rms_norm = self.load()
        self.x = torch.randn(tokens, width, dtype=torch.bfloat16, device=self.device)
        self.weight = torch.randn(width, dtype=torch.bfloat16, device=self.device)

    def time_call(self, tokens, width):
        return self.rms_norm(self.x, self.weight)

    def reference(self, tokens, width):
        x = self.x.float()
        return x / (x.square().mean(-1, keepdim=True) + 1e-6).sqrt() * self.weight

    def facts(self, tokens, width):
        return {"bytes": 2 * self.x.nbytes}
