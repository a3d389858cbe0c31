"""Each launch of a call, with the machine code that it runs. A process has one recorder at most."""

import ctypes as c
import os
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

import torch

from kernreg.binaries.cubin import MachineCode, kernels_in
from kernreg.model.measurement import Count, Launch, LaunchConfig
from kernreg.worker.launches.cupti import DriverCall, Subscription

# Of the driver's functions.
_KERNEL = re.compile(r"cuLaunch(Cooperative)?Kernel(Ex)?(_ptsz)?$")
_COUNTED = {
    Count.LAUNCHES: re.compile(rf"{_KERNEL.pattern}|cuGraphLaunch|cuMem(cpy|set)"),
    Count.SYNCHRONISATIONS: re.compile(r"cu\w+Synchronize|cuMemcpy(?!.*Async)"),
}
_FROM_MODULE, _FROM_LIBRARY = "cuModuleGetFunction", "cuKernelGetFunction"
_GRAPH = re.compile(r"cuStream(Begin|End)Capture|cuGraphInstantiate")
# Grid, block and dynamic shared memory lie side by side in the arguments of every kind of launch.
_SIZES = struct.Struct("7I")
# The driver's numbers for a function's attributes.
_SHARED, _LOCAL, _REGISTERS = 1, 3, 4


class Recording(NamedTuple):
    launches: list[Launch]
    """Of kernels, in order, with those of each CUDA graph that was captured in this process."""
    counts: dict[str, int]


class _Seen(NamedTuple):
    symbol: str
    handle: int
    sizes: tuple[int, ...]


class Recorder:
    def __init__(self, cuda: str) -> None:
        self._cubins: list[dict[str, MachineCode]] = []
        self._loaded_before: dict[int, int] = {}
        """For a function's handle, how many cubins there were when it was handed out."""
        self._functions: list[str] = []
        self._kernels: list[_Seen] = []
        self._is_recording = False
        self._captured: list[_Seen] | None = None
        """The launches of the graph that is being captured, which do not run yet."""
        self._graphs: dict[int, list[_Seen]] = {}
        """The launches of each graph, by its handle and by that of its executable form."""
        self._driver = c.CDLL("libcuda.so.1")
        self._cupti = Subscription(cuda, self._on_cubin, self._on_call)
        self._standing = [_FROM_LIBRARY, *filter(_GRAPH.match, self._cupti.functions)]
        self._cupti.watch([_FROM_MODULE, *self._standing])
        self._work = [
            name for name in self._cupti.functions if any(p.match(name) for p in _COUNTED.values())
        ]

    def record(self, call: Callable[[], object]) -> Recording:
        self._functions, self._kernels, self._is_recording = [], [], True
        self._cupti.watch(self._work)
        try:
            call()
        finally:
            self._is_recording = False
            self._cupti.watch(self._work, on=False)
        counts = {
            str(count): sum(bool(pattern.match(name)) for name in self._functions)
            for count, pattern in _COUNTED.items()
        }
        return Recording(list(map(self._launch, self._kernels)), counts)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """CuTe DSL and cuDNN ask for a handle in every call, and a callback would be timed."""
        self._cupti.watch(self._standing, on=False)
        try:
            yield
        finally:
            self._cupti.watch(self._standing)

    def close(self) -> None:
        self._cupti.close()

    def _on_cubin(self, cubin: bytes) -> None:
        self._cubins.append(dict(kernels_in(cubin)))

    def _on_call(self, call: DriverCall) -> None:
        first, rest = _pointer_at(call.arguments), call.arguments + c.sizeof(c.c_void_p)
        if call.function == _FROM_MODULE:
            self._loaded_before[_pointer_at(first)] = len(self._cubins)
        elif call.function == _FROM_LIBRARY:
            self._loaded_before.setdefault(_pointer_at(first), len(self._cubins))
        elif _GRAPH.match(call.function):
            self._on_graph(call.function, first, _pointer_at(rest))
        elif self._captured is None:
            self._functions.append(call.function)
        launched = self._kernels if self._captured is None else self._captured
        if call.function.startswith("cuGraphLaunch"):
            launched += self._graphs.get(first, ())
        elif _KERNEL.match(call.function) and call.symbol:
            # cuLaunchKernelEx(&sizes, function, …) and cuLaunchKernel(function, sizes…, …)
            handle, at = (_pointer_at(rest), first) if "Ex" in call.function else (first, rest)
            sizes = _SIZES.unpack(c.string_at(at, _SIZES.size))
            launched.append(_Seen(c.string_at(call.symbol).decode(), handle, sizes))

    def _on_graph(self, function: str, first: int, second: int) -> None:
        """A replay launches nothing that can be seen, so a graph is watched as it is captured."""
        if "Begin" in function:
            self._captured = []
            self._cupti.watch(self._work)
        elif "End" in function:  # cuStreamEndCapture(stream, &graph)
            self._graphs[_pointer_at(second)], self._captured = self._captured or [], None
            self._cupti.watch(self._work, on=self._is_recording)
        else:  # cuGraphInstantiate(&executable, graph, …)
            self._graphs[_pointer_at(first)] = self._graphs.get(second, [])

    def _launch(self, seen: _Seen) -> Launch:
        *sizes, dynamic = seen.sizes
        registers, local, static = (
            self._attribute(seen.handle, which) for which in (_REGISTERS, _LOCAL, _SHARED)
        )
        grid, block = tuple(sizes[:3]), tuple(sizes[3:])
        config = LaunchConfig(*self._code(seen), registers, local, static + dynamic, grid, block)
        return Launch(seen.symbol, config)

    def _code(self, seen: _Seen) -> MachineCode:
        """Triton and CuTe DSL give all variants of a kernel one symbol, and load each as needed."""
        loaded = self._loaded_before.get(seen.handle)
        codes = [cubin[seen.symbol] for cubin in self._cubins[:loaded] if seen.symbol in cubin]
        told = codes and (loaded is not None or len(set(codes)) == 1)
        return codes[-1] if told else MachineCode("", 0)

    def _attribute(self, handle: int, which: int) -> int:
        """A handle is of a function, or of a kernel that no context owns."""
        value = c.c_int()
        arguments = (c.byref(value), which, c.c_void_p(handle))
        if self._driver.cuFuncGetAttribute(*arguments):
            self._driver.cuKernelGetAttribute(*arguments, torch.cuda.current_device())
        return value.value


active: Recorder | None = None


def start() -> None:
    """Before anything is loaded. Without CUPTI, as on AMD's GPUs, launches go unrecorded."""
    global active
    if not active and torch.version.cuda and os.environ.get("KERNREG_MACHINE_CODE") != "0":
        with suppress(OSError):
            active = Recorder(torch.version.cuda)
            _give_way_to_the_profiler()


@cache
def _give_way_to_the_profiler() -> None:
    """A benchmark may use torch's profiler itself, which needs CUPTI to get any kernel."""
    profile: Any = torch.autograd.profiler.profile
    prepare = profile._prepare_trace

    def prepared(self: object) -> None:
        stop()
        prepare(self)

    profile._prepare_trace = prepared


def stop() -> None:
    global active
    if active:
        active.close()
    active = None


def _pointer_at(address: int) -> int:
    return c.c_size_t.from_address(address).value
