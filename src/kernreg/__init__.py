"""Find the release or commit that made a GPU kernel slower or wrong.

These are the names that a workload needs. Importing them does not import torch.
"""

from kernreg.records import Budget, Gpu
from kernreg.worker.sampling import Sampling
from kernreg.worker.workload import Skip, Workload, WrongOutput, import_first

__all__ = ["Budget", "Gpu", "Sampling", "Skip", "Workload", "WrongOutput", "import_first"]
