"""Read the trace that tracer.c has written of one process, in bounded memory.

The file `launches` has a record of fixed size for each launch. `notes` has a line for each distinct
kernel, for each cudaProfilerStart and Stop, and for each error. The cubins lie beside them.
The files last only for one run, and the same command builds the tracer, so they have no version.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kernreg.binaries.cubin import configs_in
from kernreg.errors import KernregError
from kernreg.model.measurement import Kernel, LaunchConfig
from kernreg.system.symbols import demangled

# CUPTI's activity record of a launch: its start and end in nanoseconds, its kernel's number, and
# the correlation id of the CUDA call that made it.
Activity = tuple[int, int, int, int]
RECORD = struct.Struct("=QQII")
# CUPTI buffers each thread's records separately, so a record may come this many places late.
_WINDOW = 1 << 17


class Untraced(KernregError):
    """The trace lacks some of the program's work."""


class TracedKernel(NamedTuple):
    device: int
    kernel: Kernel


@dataclass
class Process:
    folder: Path
    kernels: list[TracedKernel] = field(default_factory=list)
    switches: list[tuple[int, int]] = field(default_factory=list)
    """The correlation id and time of each cudaProfilerStart and cudaProfilerStop, in turn."""

    @classmethod
    def read(cls, folder: Path) -> "Process":
        if (folder / "full").exists():
            raise Untraced("the trace could not be written. Set TMPDIR to a disk with room")
        process, symbols, sizes = cls(folder), [], []
        # A process that was killed may have left half of its last line.
        for line in (folder / "notes").read_text(errors="replace").split("\n")[:-1]:
            kind, _, rest = line.partition(" ")
            if kind == "untraced":
                raise Untraced(rest)
            if kind == "kernel":
                *numbers, symbol = rest.split(" ", 9)
                sizes.append(list(map(int, numbers)))
                symbols.append(symbol)
                continue
            # A stop with no start ends a range that began with the process. Repeats are ignored.
            if kind == "stop" and not process.switches:
                process.switches.append((0, 0))
            if (kind == "stop") == len(process.switches) % 2:
                call, time = map(int, rest.split())
                process.switches.append((call, time))
        loaded = _machine_code(folder, {*symbols})
        for symbol, name, (device, *launch) in zip(symbols, demangled(symbols), sizes, strict=True):
            config = _config(loaded[symbol], *launch) if any(launch) else None
            process.kernels.append(TracedKernel(device, Kernel(name, 0, 0, config)))
        return process

    def launches(self, device: int) -> Iterator[Activity]:
        """Yield the launches on one GPU, in the order in which they started."""
        wanted = {number for number, kernel in enumerate(self.kernels) if kernel.device == device}
        waiting: list[Activity] = []
        with (self.folder / "launches").open("rb") as file:
            while block := file.read(_WINDOW * RECORD.size):
                records = RECORD.iter_unpack(block[: len(block) - len(block) % RECORD.size])
                waiting += [record for record in records if record[2] in wanted]
                waiting.sort()
                yield from waiting[:-_WINDOW]
                del waiting[:-_WINDOW]
        yield from waiting


def _machine_code(folder: Path, symbols: set[str]) -> dict[str, set[LaunchConfig]]:
    loaded = defaultdict(set)
    for file in folder.glob("*.cubin"):
        with suppress(ValueError):  # A process that was killed may have left half a file.
            for symbol, config in configs_in(file.read_bytes()):
                if symbol in symbols:
                    loaded[symbol].add(config)
    return loaded


def _config(loaded: set[LaunchConfig], registers: int, shared: int, *sizes: int) -> LaunchConfig:
    """Match a launch to one of the loaded kernels with its symbol, if only one fits.

    Triton gives all variants of a kernel one symbol. Registers and block size may tell them apart.
    """
    grid, block = sizes[:3] if sizes[0] else (), sizes[3:]
    for field_name, value in (("registers", registers), ("block", block)):
        loaded = {c for c in loaded if getattr(c, field_name) == value} or loaded
    if len({config.code for config in loaded}) != 1:
        return LaunchConfig("", 0, registers, 0, shared, grid, block)
    return min(loaded)._replace(registers=registers, shared=shared, grid=grid, block=block)
