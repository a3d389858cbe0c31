"""What plain asv benchmarks and scripts have in common."""

import random
import sys

from kernreg.model.measurement import Outcome
from kernreg.model.specs import DEVICE_METRICS
from kernreg.worker.messages import Problem

OFF_GPU = {each.name: Problem(Outcome.SKIPPED, "runs on the CPU") for each in DEVICE_METRICS}


def seed() -> None:
    """The global generators of what is imported, so that every version gets the same inputs."""
    random.seed(0)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
