"""A GPU's peak bandwidth and arithmetic rates, as test kernels have measured them."""

from collections.abc import Mapping
from enum import StrEnum


class Peak(StrEnum):
    BYTES = "bytes"
    """The bytes per second that a large copy reads and writes."""
    BFLOAT16 = "bfloat16"
    """The FLOP/s of a large matmul."""
    FLOAT8 = "float8"


Peaks = Mapping[Peak, float]
