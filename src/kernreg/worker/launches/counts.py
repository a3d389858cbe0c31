"""What a call asks of Python and of torch's allocator. Unlike its time, that does not vary."""

import sys
from collections.abc import Callable

from kernreg.model.measurement import Count
from kernreg.worker.allocator import allocations


def counts_of(call: Callable[[], object]) -> dict[str, int]:
    events: list[str] = []
    before, profiler = allocations(), sys.getprofile()
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        call()
    finally:
        sys.setprofile(profiler)
    # The last of the calls into C is the one that ends the count.
    counts = {str(Count.PYTHON_CALLS): events.count("call") + events.count("c_call") - 1}
    after = allocations()
    return counts | ({str(Count.ALLOCATIONS): after - before} if after else {})
