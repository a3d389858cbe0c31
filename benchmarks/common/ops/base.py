"""What every operation has in common."""

import itertools
from abc import abstractmethod

import torch

from common import gpus
from common.inputs import Inputs
from kernreg import Workload

DECODE, PREFILL = TOKENS = (16, 4096)
DENSE = {"llama-3.1-8b": 1, "llama-3.1-70b": 4}
MOE, MLA, HYBRID = {"qwen3-30b-a3b": 1}, {"deepseek-v3": 8}, {"qwen3-next-80b-a3b": 1}
FP8 = "float8_e4m3fn"


class Operation(Workload):
    """A library's subclass has `load`, which gives its kernel, and `bind`, which calls that."""

    dtype = arithmetic = "bfloat16"
    capability = (8, 0)
    portable = False
    """True if the kernel also runs on other GPUs than NVIDIA's."""
    compile_ahead = True
    first_calls = 1
    traffic = "bytes"

    @classmethod
    def unsupported(cls, gpu):
        return None if cls.portable and not gpu.capability else gpus.below(gpu, cls.capability)

    @abstractmethod
    def make(self, *shape):
        """Put the inputs on `self`."""

    @abstractmethod
    def bind(self, kernel):
        """Return a function of no arguments, which makes the call and returns its output."""

    def setup(self, *shape):
        self._inputs = Inputs(self.device)
        self.make(*shape)
        self.call = self.bind(self.load())

    def time_call(self, *shape):
        return self.call()

    def normal(self, *shape, dtype=None, scale=1.0):
        return self._inputs.normal(*shape, dtype=dtype or self.dtype, scale=scale)

    def around(self, middle, *shape):
        """Return positive float32 values, which differ from `middle` by about a quarter."""
        return middle * (1 + self.normal(*shape, dtype="float32", scale=0.25))

    def shuffled(self, *shape):
        """Return a random permutation along the last axis."""
        return self.normal(*shape, dtype="float32").argsort(stable=True)

    def int32(self, values):
        return torch.tensor(list(values), dtype=torch.int32, device=self.device)

    def bounds(self, lengths):
        """Return the offset at which each of these lengths starts, and where the last ends."""
        return self.int32(itertools.accumulate(lengths, initial=0))


def lengths_of(batch, length):
    """Return each request's length. Several lengths are taken in turn, for a ragged batch."""
    lengths = [length] if isinstance(length, int) else length
    return list(itertools.islice(itertools.cycle(lengths), batch))


def size_of(*tensors):
    return sum(tensor.nbytes for tensor in tensors)
