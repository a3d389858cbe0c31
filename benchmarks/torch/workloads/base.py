"""What torch's workloads share. Neither their inputs nor their references are torch's work."""

import torch

from kernreg import Workload


class _Torch(Workload):
    compile_ahead = True
    first_calls = 0  # its kernels come compiled


def array(values):
    """Convert to NumPy's float32, which holds each value of an input exactly."""
    return values.detach().float().cpu().numpy()


def tensor(values):
    return torch.from_numpy(values.copy())


def softmax(scores):
    import numpy as np  # Listing the workloads must need nothing installed.

    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def sigmoid(x):
    import numpy as np

    return 1 / (1 + np.exp(-x))


def rms_normed(x, eps):
    return x / ((x * x).mean(-1, keepdims=True) + eps) ** 0.5
