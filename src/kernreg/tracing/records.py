"""Reading what tracer.c has written of one process, in bounded memory.

The file `launches` has a record of fixed size for each launch. `notes` has a line for each distinct
kernel, for each start and stop of the profiler, and for any trouble. The cubins lie beside them.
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

# A launch has its start and end in nanoseconds, its kernel's number, and the number of the call of
# CUDA that made it.
Record = tuple[int, int, int, int]
RECORD = struct.Struct("=QQII")
# CUPTI delivers each thread's records apart, so a record may come up to this many places late.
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
    """The calls of CUDA that started and stopped the profiler, in turn, each with its time."""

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
            if kind == "stop" and not process.switches:
                process.switches.append((0, 0))
            if (kind == "stop") == len(process.switches) % 2:
                call, time = map(int, rest.split())
                process.switches.append((call, time))
        loaded = _machine_code(folder, {*symbols})
        for symbol, name, (device, *own) in zip(symbols, demangled(symbols), sizes, strict=True):
            config = _config(loaded[symbol], *own) if any(own) else None
            process.kernels.append(TracedKernel(device, Kernel(name, 0, 0, config)))
        return process

    def launches(self, device: int) -> Iterator[Record]:
        """Yield those on one GPU, in the order in which they started."""
        wanted = {number for number, own in enumerate(self.kernels) if own.device == device}
        waiting: list[Record] = []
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
    """Triton gives all variants of a kernel one symbol. Registers and block may tell them apart."""
    grid, block = sizes[:3] if sizes[0] else (), sizes[3:]
    for field_name, value in (("registers", registers), ("block", block)):
        loaded = {c for c in loaded if getattr(c, field_name) == value} or loaded
    code = next(iter(loaded))[:4] if len({c.code for c in loaded}) == 1 else ("", 0, 0, 0)
    return LaunchConfig(code[0], code[1], registers, code[3], shared, grid, block)
