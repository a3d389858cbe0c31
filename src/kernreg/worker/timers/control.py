"""The control: a fixed call that is timed after each call of a workload, to show the CPU's speed.

That speed varies by up to a factor of two, and host time with it. Like a library's launch, the
control is part Python and part driver. It uses neither torch nor triton, so it stays the same when
they change. Stored times are scaled by it, so never edit it.
"""

import ctypes as c
from collections.abc import Callable
from functools import cache

_PTX = b".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry nothing() { ret; }\n"


@cache
def control_call() -> Callable[[], None] | None:
    """Return the control, or None if there is no NVIDIA driver."""
    try:
        driver = c.CDLL("libcuda.so.1")
    except OSError:
        return None
    module, kernel = c.c_void_p(), c.c_void_p()
    if driver.cuModuleLoadData(c.byref(module), _PTX):
        return None
    driver.cuModuleGetFunction(c.byref(kernel), module, b"nothing")

    def control() -> None:
        table = {}
        for number in range(20):
            table[number, str(number)] = _first(number, 2, flag=isinstance(number, int))
        driver.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, None, None)

    return control


def _first(one: int, other: int, third: int = 1, *, flag: bool = False, **rest: object) -> int:
    return one
