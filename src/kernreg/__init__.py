"""Find the release or commit that made a GPU kernel slower or wrong.

These are the names that a workload needs. Importing them does not import torch.
"""

from kernreg.model.architecture import Model
from kernreg.model.measurement import Budget, Gpu
from kernreg.model.sampling import Sampling
from kernreg.workload import Cases, Skip, Workload, WrongOutput, import_first

__all__ = [
    "Budget",
    "Cases",
    "Gpu",
    "Model",
    "Sampling",
    "Skip",
    "Workload",
    "WrongOutput",
    "import_first",
]
