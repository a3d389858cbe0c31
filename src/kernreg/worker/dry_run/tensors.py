"""Making torch report a GPU that is absent. Its tensors lie on the CPU, and claim to be on it."""

import contextlib
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kernreg.model.targets import Target

_GPU = torch.device("cuda", 0)
_ANSWERS = {"is_cuda": True, "is_cpu": False, "device": _GPU, "get_device": 0}
# These functions hand a tensor's values to Python, or give a result whose shape depends on them.
_READS = {"item", "tolist", "numpy", "equal", "allclose", "is_nonzero"}
_READS |= {"__array__", "__bool__", "__contains__", "__float__", "__index__", "__int__"}
_READS |= {"argwhere", "bincount", "masked_select", "nonzero", "unique", "unique_consecutive"}


class AbsentGpu(TorchFunctionMode):
    def __init__(self, on_read: Callable[[], None]) -> None:
        self._on_read = on_read

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")
        if name in _ANSWERS and args and isinstance(args[0], torch.Tensor):
            return _ANSWERS[name]
        if name in ("cuda", "pin_memory"):
            return args[0]
        if name in _READS or _is_shaped_by_values(name, args, kwargs or {}):
            self._on_read()
        options = dict(kwargs or {})
        if function is not torch.device:
            options |= {key: _on_cpu(options[key]) for key in options.keys() & {"device"}}
            options.pop("pin_memory", None)
        return function(*(map(_on_cpu, args) if name == "to" else args), **options)


def _is_shaped_by_values(name: str, args: Any, kwargs: Any) -> bool:
    """These functions read values only when they get a mask, or counts in a tensor."""
    if name == "__getitem__":
        indices = args[1] if isinstance(args[1], tuple) else args[1:]
        return any(getattr(index, "dtype", None) is torch.bool for index in indices)
    if name == "repeat_interleave" and "output_size" not in kwargs:
        return isinstance(kwargs.get("repeats", args[:2][-1]), torch.Tensor)
    return name == "where" and len(args) + len(kwargs) == 1


def _on_cpu(device: Any) -> Any:
    is_gpu = isinstance(device, str | torch.device) and str(device).startswith("cuda")
    return "cpu" if is_gpu or type(device) is int else device


def install(target: Target, mode: AbsentGpu) -> None:
    """Call this before the library is imported, since many query the GPU during their import."""
    major, minor = target.gpu.capability or (9, int(target.arch[4]))
    card = SimpleNamespace(
        name=target.name,
        major=major,
        minor=minor,
        gcnArchName=target.arch,
        multi_processor_count=target.multiprocessors,
        total_memory=target.gpu.memory,
        warp_size=32 if target.sm else 64,
        shared_memory_per_block_optin=target.shared,
    )
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "current_stream": SimpleNamespace(cuda_stream=0),
        "get_device_capability": (major, minor),
        "get_device_name": target.name,
        "get_device_properties": card,
        "mem_get_info": (card.total_memory,) * 2,
        **dict.fromkeys(["_lazy_init", "set_device", "synchronize"]),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    vars(torch.cuda)["device"] = type("device", (contextlib.nullcontext,), {})
    cuda = torch.version.cuda or "13.0"
    vars(torch.version).update(cuda=cuda if target.sm else None, hip=None if target.sm else "7.2.0")
    _register_for_the_cpu(mode)


def _register_for_the_cpu(mode: AbsentGpu) -> None:
    """Register a library's CUDA ops for the CPU too, and turn the mode back on inside them."""
    register: Any = torch.library.Library.impl

    def impl(library: Any, op: Any, function: Any, dispatch_key: str = "", **options: Any) -> Any:
        @functools.wraps(function)
        def in_mode(*args: Any, **kwargs: Any) -> Any:
            with mode:
                return function(*args, **kwargs)

        if (dispatch_key or library.dispatch_key) == "CUDA" and library.ns != "aten":
            with contextlib.suppress(RuntimeError):  # The op has a kernel for the CPU already.
                register(library, op, in_mode, "CPU", **options)
        return register(library, op, function, dispatch_key, **options)

    torch.library.Library.impl = impl  # type: ignore[method-assign, assignment]
