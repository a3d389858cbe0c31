"""Recording each launch of a call, with its machine code, through CUPTI's callbacks."""

import ctypes as c
import os
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

import torch

from kernreg.binaries.cubin import MachineCode, kernels_in
from kernreg.model.measurement import Count, Launch, LaunchConfig, Params

# These patterns match the names of the driver's functions.
_KERNEL = re.compile(r"cuLaunch(Cooperative)?Kernel(Ex)?(_ptsz)?$")
_COUNTED = {
    Count.LAUNCHES: re.compile(rf"{_KERNEL.pattern}|cuGraphLaunch|cuMem(cpy|set)"),
    Count.SYNCHRONISATIONS: re.compile(r"cu\w+Synchronize|cuMemcpy(?!.*Async)"),
}
_GRAPH = re.compile(r"cuStream(Begin|End)Capture|cuGraphInstantiate")
_FROM_MODULE, _FROM_LIBRARY = "cuModuleGetFunction", "cuKernelGetFunction"
# Grid, block and dynamic shared memory lie side by side in the arguments of every kind of launch.
_SIZES = struct.Struct("7I")
# These are values of CUfunction_attribute in cuda.h.
_SHARED, _LOCAL, _REGISTERS = 1, 3, 4

# These constants and structures follow cupti_callbacks.h.
_DRIVER, _RESOURCE, _MODULE_LOADED, _ON_EXIT = 1, 3, 6, 1
_MOST_FUNCTIONS = 2000
_Callback = c.CFUNCTYPE(None, c.c_void_p, c.c_int, c.c_uint32, c.c_void_p)


class _Module(c.Structure):
    _fields_ = (("id", c.c_uint32), ("size", c.c_size_t), ("cubin", c.c_void_p))


class _Resource(c.Structure):
    _fields_ = (("context", c.c_void_p), ("stream", c.c_void_p), ("module", c.POINTER(_Module)))


class _DriverCall(c.Structure):
    _fields_ = (
        ("site", c.c_int),
        ("function", c.c_char_p),
        ("arguments", c.c_void_p),
        ("status", c.POINTER(c.c_int)),
        ("symbol", c.c_void_p),
    )


class Recording(NamedTuple):
    launches: list[Launch]
    """The kernels in order, including those in CUDA graphs that this process has captured."""
    counts: dict[str, int]


class _RawLaunch(NamedTuple):
    symbol: str
    handle: int
    sizes: tuple[int, ...]


class Recorder:
    """The process's one subscriber to CUPTI. It raises OSError if CUPTI is missing or taken."""

    def __init__(self, cuda_version: str) -> None:
        self._cubins: list[dict[str, MachineCode]] = []
        # For each function's handle, the number of cubins that were loaded when it was handed out.
        self._loaded_before: dict[int, int] = {}
        self._called: list[str] = []
        self._launched: list[_RawLaunch] = []
        self._is_recording = False
        # While a graph is being captured, its launches go here, because they do not run yet.
        self._captured: list[_RawLaunch] | None = None
        # Each graph's launches, under its own handle and under that of its executable form.
        self._graphs: dict[int, list[_RawLaunch]] = {}

        self._driver = c.CDLL("libcuda.so.1")
        # RTLD_NOLOAD accepts only the copy of CUPTI that torch has already loaded.
        self._cupti = c.CDLL(f"libcupti.so.{cuda_version.partition('.')[0]}", os.RTLD_NOLOAD)
        self._callback, self._subscriber = _Callback(self._on_event), c.c_void_p()
        if status := self._cupti.cuptiSubscribe(c.byref(self._subscriber), self._callback, None):
            raise OSError(f"CUPTI refuses a subscriber, with status {status}")
        self._cupti.cuptiEnableCallback(1, self._subscriber, _RESOURCE, _MODULE_LOADED)
        self._ids = dict(self._driver_functions())
        self._counted = [f for f in self._ids if any(p.match(f) for p in _COUNTED.values())]
        self._pausable = [_FROM_LIBRARY, *filter(_GRAPH.match, self._ids)]
        self._watch([_FROM_MODULE, *self._pausable])

    def record(self, call: Callable[[], object]) -> Recording:
        self._called, self._launched, self._is_recording = [], [], True
        self._watch(self._counted)
        try:
            call()
        finally:
            self._is_recording = False
            self._watch(self._counted, on=False)
        counts = {
            str(count): sum(bool(pattern.match(name)) for name in self._called)
            for count, pattern in _COUNTED.items()
        }
        return Recording(list(map(self._described, self._launched)), counts)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """CuTe DSL and cuDNN ask for a handle in every call, and that callback would be timed."""
        self._watch(self._pausable, on=False)
        try:
            yield
        finally:
            self._watch(self._pausable)

    def close(self) -> None:
        self._cupti.cuptiUnsubscribe(self._subscriber)

    def _driver_functions(self) -> Iterator[tuple[str, int]]:
        """Yield the name of each function of the driver, with CUPTI's id for it."""
        name = c.c_char_p()
        for number in range(1, _MOST_FUNCTIONS):
            if not self._cupti.cuptiGetCallbackName(_DRIVER, number, c.byref(name)) and name.value:
                yield name.value.decode(), number

    def _watch(self, functions: Iterable[str], *, on: bool = True) -> None:
        for name in functions:
            self._cupti.cuptiEnableCallback(int(on), self._subscriber, _DRIVER, self._ids[name])

    def _on_event(self, _: int, domain: int, number: int, data: int) -> None:
        if domain == _RESOURCE:
            module = _Resource.from_address(data).module.contents
            self._cubins.append(dict(kernels_in(c.string_at(module.cubin, module.size))))
        elif (call := _DriverCall.from_address(data)).site == _ON_EXIT and not call.status.contents:
            self._on_call(call.function.decode(), call.arguments, call.symbol)

    def _on_call(self, function: str, arguments: int, symbol: int) -> None:
        """Handle a successful call of the driver. The addresses are valid only until it returns."""
        first, rest = _pointer_at(arguments), arguments + c.sizeof(c.c_void_p)
        if function == _FROM_MODULE:
            self._loaded_before[_pointer_at(first)] = len(self._cubins)
        elif function == _FROM_LIBRARY:
            self._loaded_before.setdefault(_pointer_at(first), len(self._cubins))
        elif _GRAPH.match(function):
            self._on_graph(function, first, _pointer_at(rest))
        elif self._captured is None:
            self._called.append(function)
        launched = self._launched if self._captured is None else self._captured
        if function.startswith("cuGraphLaunch"):
            launched += self._graphs.get(first, ())
        elif _KERNEL.match(function) and symbol:
            # cuLaunchKernelEx(&sizes, function, …) and cuLaunchKernel(function, sizes…, …)
            handle, sizes_at = (_pointer_at(rest), first) if "Ex" in function else (first, rest)
            sizes = _SIZES.unpack(c.string_at(sizes_at, _SIZES.size))
            launched.append(_RawLaunch(c.string_at(symbol).decode(), handle, sizes))

    def _on_graph(self, function: str, first: int, second: int) -> None:
        """A graph's replay shows no single launches, so they are recorded as it is captured."""
        if "Begin" in function:
            self._captured = []
            self._watch(self._counted)
        elif "End" in function:  # cuStreamEndCapture(stream, &graph)
            self._graphs[_pointer_at(second)], self._captured = self._captured or [], None
            self._watch(self._counted, on=self._is_recording)
        else:  # cuGraphInstantiate(&executable, graph, …)
            self._graphs[_pointer_at(first)] = self._graphs.get(second, [])

    def _described(self, launch: _RawLaunch) -> Launch:
        registers, local, static = (
            self._attribute(launch.handle, which) for which in (_REGISTERS, _LOCAL, _SHARED)
        )
        grid, block, shared = launch.sizes[:3], launch.sizes[3:6], static + launch.sizes[6]
        config = LaunchConfig(*self._code(launch), registers, local, shared, grid, block)
        return Launch(launch.symbol, config)

    def _code(self, launch: _RawLaunch) -> MachineCode:
        """Take the last cubin with this symbol that was loaded before the handle was handed out.

        Triton and CuTe DSL give all variants of a kernel one symbol, and load each as it is needed.
        """
        loaded = self._loaded_before.get(launch.handle)
        codes = [cubin[launch.symbol] for cubin in self._cubins[:loaded] if launch.symbol in cubin]
        is_known = codes and (loaded is not None or len(set(codes)) == 1)
        return codes[-1] if is_known else MachineCode("", 0)

    def _attribute(self, handle: int, which: int) -> int:
        """The handle is a CUfunction or a CUkernel, and only trying both tells which."""
        value = c.c_int()
        arguments = (c.byref(value), which, c.c_void_p(handle))
        if self._driver.cuFuncGetAttribute(*arguments):
            self._driver.cuKernelGetAttribute(*arguments, torch.cuda.current_device())
        return value.value


def _pointer_at(address: int) -> int:
    return c.c_size_t.from_address(address).value


active: Recorder | None = None
# The launches of each workload and shape. They are recorded early on, because the trace that takes
# the device time needs CUPTI for itself.
recorded: dict[tuple[str, Params], Sequence[Launch]] = {}


def start() -> None:
    """Call this before any cubin is loaded. Without CUPTI, as on AMD, nothing is recorded."""
    global active
    if not active and torch.version.cuda and os.environ.get("KERNREG_MACHINE_CODE") != "0":
        with suppress(OSError):
            active = Recorder(torch.version.cuda)
            _stop_when_profiled()


def stop() -> None:
    global active
    if active:
        active.close()
    active = None


@cache
def _stop_when_profiled() -> None:
    """torch's profiler sees no kernel unless it can subscribe. A benchmark may start it too."""
    profile: Any = torch.autograd.profiler.profile
    original = profile._prepare_trace

    def prepare_trace(self: object) -> None:
        stop()
        original(self)

    profile._prepare_trace = prepare_trace
