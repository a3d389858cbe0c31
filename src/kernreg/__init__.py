"""Find the release or commit that made a GPU kernel slower or wrong.

These are the names that a workload needs. Importing them does not import torch.
"""

from kernreg.engine_step import EngineMemory, EngineStep
from kernreg.model.architecture import Model
from kernreg.model.measurement import Budget, Gpu, StepFact
from kernreg.model.sampling import Sampling
from kernreg.workload import Cases, Skip, Workload, WrongOutput, import_first

__all__ = [
    "Budget",
    "Cases",
    "EngineMemory",
    "EngineStep",
    "Gpu",
    "Model",
    "Sampling",
    "Skip",
    "StepFact",
    "Workload",
    "WrongOutput",
    "import_first",
]
