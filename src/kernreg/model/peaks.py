"""The most that a machine does in a second, as test kernels have measured it."""

from collections.abc import Mapping
from enum import StrEnum


class Peak(StrEnum):
    BYTES = "bytes"
    """Read and written by a large copy."""
    BFLOAT16 = "bfloat16"
    """The FLOPs of a large matmul."""
    FLOAT8 = "float8"


Peaks = Mapping[Peak, float]
