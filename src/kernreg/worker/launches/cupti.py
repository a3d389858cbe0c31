"""CUPTI's callbacks, through ctypes: each cubin as it is loaded, and each call of the driver."""

import ctypes as c
import os
from collections.abc import Callable, Collection
from functools import cached_property
from typing import NamedTuple

_DRIVER, _RESOURCE, _MODULE_LOADED, _ON_EXIT = 1, 3, 6, 1
_MOST_FUNCTIONS = 2000
_Callback = c.CFUNCTYPE(None, c.c_void_p, c.c_int, c.c_uint32, c.c_void_p)


class _Module(c.Structure):
    _fields_ = (("id", c.c_uint32), ("size", c.c_size_t), ("cubin", c.c_void_p))


class _Resource(c.Structure):
    _fields_ = (("context", c.c_void_p), ("stream", c.c_void_p), ("module", c.POINTER(_Module)))


class _Call(c.Structure):
    _fields_ = (
        ("site", c.c_int),
        ("function", c.c_char_p),
        ("arguments", c.c_void_p),
        ("status", c.POINTER(c.c_int)),
        ("symbol", c.c_void_p),
    )


class DriverCall(NamedTuple):
    """One that has succeeded. Its addresses are valid until the callback returns."""

    function: str
    arguments: int
    symbol: int
    """Of a launch's kernel."""


class Subscription:
    """A process can have one. Raises OSError if a profiler has it, or if CUPTI is not there."""

    def __init__(
        self, cuda: str, on_cubin: Callable[[bytes], None], on_call: Callable[[DriverCall], None]
    ) -> None:
        """Of the CUPTI that torch has loaded, which was built for this version of `cuda`."""
        self._cupti = c.CDLL(f"libcupti.so.{cuda.partition('.')[0]}", os.RTLD_NOLOAD)
        self._on_cubin, self._on_call = on_cubin, on_call
        self._callback, self._handle = _Callback(self._dispatch), c.c_void_p()
        if status := self._cupti.cuptiSubscribe(c.byref(self._handle), self._callback, None):
            raise OSError(f"CUPTI refuses a subscriber, with status {status}")
        self._cupti.cuptiEnableCallback(1, self._handle, _RESOURCE, _MODULE_LOADED)

    @cached_property
    def functions(self) -> dict[str, int]:
        """All of the driver's, each with CUPTI's number for it."""
        name, numbers = c.c_char_p(), {}
        for number in range(1, _MOST_FUNCTIONS):
            if not self._cupti.cuptiGetCallbackName(_DRIVER, number, c.byref(name)) and name.value:
                numbers[name.value.decode()] = number
        return numbers

    def watch(self, functions: Collection[str], *, on: bool = True) -> None:
        for name in functions:
            self._cupti.cuptiEnableCallback(int(on), self._handle, _DRIVER, self.functions[name])

    def close(self) -> None:
        self._cupti.cuptiUnsubscribe(self._handle)

    def _dispatch(self, _: int, domain: int, number: int, data: int) -> None:
        if domain == _RESOURCE:
            module = _Resource.from_address(data).module.contents
            self._on_cubin(c.string_at(module.cubin, module.size))
        elif (call := _Call.from_address(data)).site == _ON_EXIT and not call.status.contents:
            self._on_call(DriverCall(call.function.decode(), call.arguments, call.symbol))
