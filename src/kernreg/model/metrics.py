"""The table of metrics: what each is called, and how far it moves when the code does not.

Changes and spreads are differences of natural logarithms, so 0.01 is about 1%. The programs in
evaluation/ measure the noise behind these figures.
"""

import math
from dataclasses import dataclass, replace

from kernreg.model.measurement import STEP_TIME, Metric


@dataclass(frozen=True)
class Policy:
    """The thresholds by which one kind of value is judged."""

    smallest: float
    """A smaller change is never reported."""
    margin: float
    """Two versions are the same once a change of this size is ruled out."""
    noise_floor: float
    """The least spread between processes that is assumed, since a few samples can agree by luck."""
    screen_bias: float = 0.0
    """How far a screen can be off for equal code, even if the processes of each version agree."""
    run_bias: float = 0.0
    """The further bias, in seconds, if the two versions were measured in separate runs."""
    card_bias: float = 0.0
    """The further bias if the two versions were measured on different cards of one model."""
    resolution: float = 0.0
    """The seconds by which processes differ, however short the call is."""
    zero: float = 1e-18
    """A value below this counts as zero."""

    def margin_at(self, seconds: float) -> float:
        """Return the margin for a call of this length. It is at least ten times the resolution."""
        return max(self.margin, 10 * self.resolution / max(seconds, self.resolution, self.zero))


# Wall and host time without a control, and any metric of the user's.
CLOCK = Policy(smallest=0.05, margin=0.25, noise_floor=0.03, screen_bias=0.15, run_bias=100e-6)
# Wall and host time once the control has corrected them for the speed of the CPU.
CORRECTED = replace(CLOCK, margin=0.15, noise_floor=0.015, run_bias=0)
DEVICE = Policy(
    smallest=0.01,
    margin=0.02,
    noise_floor=0.002,
    screen_bias=0.015,
    run_bias=0.1e-6,
    card_bias=0.1,
    resolution=0.018e-6,
)
# Wall and device time of an engine's step. A kernel's sample averages over many placements of its
# buffers, but an engine's process has one, and a step can be 3% slower in one than in another.
STEP = replace(DEVICE, margin=0.05, noise_floor=0.008, screen_bias=0.02)
# One kernel within a step, whose time also depends on its neighbours. The resolution holds for
# each of its launches.
KERNEL = replace(
    DEVICE, smallest=math.log(1.1), noise_floor=0.008, screen_bias=0.05, resolution=0.05e-6
)
# One kernel within a program. A change under 10% is named too, once a second run confirms it.
PROGRAM_KERNEL = replace(KERNEL, smallest=0.03, margin=0.05)
# The wall time of a program's steady state on a GPU, which has none of the noise of its start.
STEADY_WALL = replace(CLOCK, margin=0.15, noise_floor=0.015)


@dataclass(frozen=True)
class MetricInfo:
    title: str
    unit: str
    policy: Policy
    needs_gpu: bool = False


METRICS: dict[str, MetricInfo] = {
    Metric.GPU_TIME: MetricInfo("device time", "seconds", DEVICE, needs_gpu=True),
    STEP_TIME: MetricInfo("step time", "seconds", STEP),
    Metric.HOST_TIME: MetricInfo("host time", "seconds", CLOCK, needs_gpu=True),
    Metric.FIRST_CALL: MetricInfo(
        "first call", "seconds", Policy(smallest=0.2, margin=0.4, noise_floor=0.05, screen_bias=0.4)
    ),
    Metric.PEAK_MEMORY: MetricInfo(
        "peak memory",
        "bytes",
        Policy(smallest=0.01, margin=0.02, noise_floor=0.001, zero=1),
        needs_gpu=True,
    ),
    # Summing in another order changes the error a little, so only a doubling is reported.
    Metric.ERROR: MetricInfo(
        "error",
        "relative error",
        Policy(smallest=math.log(2), margin=1, noise_floor=0.01, zero=1e-6),
    ),
}


def info_of(metric: str) -> MetricInfo:
    """Wall time and the user's own metrics are not in the table, and get the policy CLOCK."""
    return METRICS.get(metric) or MetricInfo(metric.removeprefix("track_"), "", CLOCK)
