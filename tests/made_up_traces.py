"""Writing what the tracer would, for launches that are made up. Programs import this file too."""

import struct
import tempfile
from pathlib import Path

START, STOP = "start", "stop"


def write_trace(folder, launches, *, idle=1, device=0):
    """A launch is a name and its microseconds, and perhaps a grid. A lone number is a pause."""
    process, numbers, records, notes = Path(tempfile.mkdtemp(dir=folder)), {}, [], []
    clock = 10**18
    for call, launch in enumerate(launches, 1):
        if launch in (START, STOP):
            notes.append(f"{launch} {call} {clock}\n")
        elif not isinstance(launch, tuple):
            clock += round(1000 * launch)
        else:
            name, microseconds, grid = (*launch, 1)[:3]
            if (name, grid) not in numbers:
                numbers[name, grid] = len(numbers)
                notes.append(f"kernel {device} 32 0 {grid} 1 1 128 1 1 {name}\n")
            end = clock + round(1000 * microseconds)
            records.append(struct.pack("=QQII", clock, end, numbers[name, grid], call))
            clock = end + round(1000 * idle)
    (process / "notes").write_text("".join(notes))
    (process / "launches").write_bytes(b"".join(records))
    return process
