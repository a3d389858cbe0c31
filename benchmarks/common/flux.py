"""How FLUX.1-schnell is asked for an image, and how that is timed."""

import statistics

from kernreg import Sampling, Workload

PROMPT = "A cat holding a sign that says hello world"
GUIDANCE = 3.5


class FullSize(Workload):
    """The two checked images are the warm-up, and a sample is the mean of five more."""

    processes = 3
    first_calls = 1
    sampling = Sampling(seconds=0, min_calls=5, average=statistics.mean)
    device_sampling = Sampling(seconds=0, min_calls=1)
    keep_reference = True
