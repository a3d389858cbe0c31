"""Split the histories of a plain asv project into flat levels with steps between them."""

from kernreg.segmentation.history import History
from kernreg.segmentation.levels import Level, segment

__all__ = ["History", "Level", "segment"]
