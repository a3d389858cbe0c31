"""Whether a call's output is right."""

from typing import Protocol

from kernreg.model.measurement import Checked, Digests


class Check(Protocol):
    """Of one call. Each step raises WrongOutput, or Mistake if the workload is at fault."""

    right_at_first: bool
    """The very first call was right, so a later fault may come of state that it left."""
    checked: Checked
    """Known once `before_timing` has passed."""
    digests: Digests | None
    """Known then too, if its calls gave the same bits."""

    def before_timing(self) -> float | None:
        """Returns the relative error, if the output has one."""

    def after_timing(self) -> None:
        """After many calls, by which an input may have drifted or a kernel gone wrong."""
