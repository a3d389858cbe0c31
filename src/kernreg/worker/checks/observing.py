"""Finding the inputs and the outputs of a call that declares neither."""

import math
import re
from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from kernreg.worker.call import Call
from kernreg.worker.checks.digest import digest_of
from kernreg.worker.checks.outputs import leaves, parts_of
from kernreg.worker.checks.poison import poisoned_allocations
from kernreg.worker.checks.prefilled import is_written, overwrite
from kernreg.worker.reachable import Found, is_array, reachable

_SCRATCH = re.compile(r"(?i)work_?(space|buf)|scratch|(?<![a-z])(te?mp|ws)(?![a-z])")
_UNREADABLE = (TypeError, ValueError, RuntimeError)


class Part(NamedTuple):
    """One part of an output: a returned value, or a buffer that the call writes."""

    form: str
    """Its shape and type."""
    values: torch.Tensor | None
    """None if they cannot be read as numbers."""
    is_buffer: bool = False
    is_aside: bool = False
    """It may be scratch space or a status, which a right kernel is free to change."""
    is_scratch: bool = False
    """Its name or its type says that it is scratch space, so it may even hold NaN."""


class Inputs(NamedTuple):
    """What one call was given."""

    arrays: dict[str, str]
    """The digest of each tensor and array before the call, by its name."""
    numbers: dict[str, str]
    """The floats that the benchmark itself holds, such as a scale."""
    settings: dict[str, str]
    """All other plain values, such as flags, and the numbers within the library's objects."""

    def shared_with(self, other: "Inputs") -> "Inputs":
        return Inputs(*(dict(a.items() & b.items()) for a, b in zip(self, other, strict=True)))


class Seen(NamedTuple):
    inputs: Inputs
    output: dict[str, Part]
    given: set[str]
    """The names of the benchmark's arrays that the call returned."""


class Observer:
    def __init__(self, call: Call, packages: Container[str]) -> None:
        """The code of `packages` is the benchmark's own."""
        self._call, self._packages = call, packages

    def observe(
        self, buffers: Collection[str] | None = None, fills: Mapping[str, float] = {}
    ) -> Seen:
        """Make one call. Any `buffers` are outputs, even if it leaves them as they were.

        Each buffer in `fills` is first filled with that number. For integers, 1 stands for NaN.
        """
        workload = self._call.workload
        # Empty buffers then hold the same in every process, and what stays unwritten shows.
        with poisoned_allocations(workload.device):
            call = self._call.ready()
        found = self._found()
        arrays = {name: each for name, each in found.items() if is_array(each.value)}
        for name in fills.keys() & arrays.keys():
            with suppress(*_UNREADABLE), torch.inference_mode():
                tensor = _writable(arrays[name].value)
                has_it = tensor.is_floating_point() or not math.isnan(fills[name])
                tensor.fill_(fills[name] if has_it else 1)
        before = {name: _digest(each.value) for name, each in arrays.items()}
        gradients = _gradients(arrays.values())
        earlier = {name: _digest(gradient) for name, gradient in gradients.items()}
        with poisoned_allocations(workload.device):
            returned = workload.interpret(call())
        self._call.synchronize()
        changed = {name for name, each in arrays.items() if _digest(each.value) != before[name]}
        buffers = changed if buffers is None else buffers
        numbers: dict[str, str] = {}
        settings: dict[str, str] = {}
        for name, value, is_own in (each for name, each in found.items() if name not in arrays):
            is_number = is_own and isinstance(value, float)
            (numbers if is_number else settings)[name] = repr(value)

        views = {_view(each.value): name for name, each in arrays.items() if each.is_own}
        values = _returned(returned)
        held = {path: views.get(_view(leaf)) for path, leaf in values.items() if is_array(leaf)}
        # A buffer goes by its own name, whether or not the call also returns it.
        values = {path: leaf for path, leaf in values.items() if held.get(path) not in buffers}
        gradients = _gradients(arrays.values())
        values |= {name: g for name, g in gradients.items() if _digest(g) != earlier.get(name)}
        written = [each for name, each in arrays.items() if name in changed or name in buffers]
        given = set(filter(None, held.values()))
        output = _with_buffers(_parts(values, beside_inputs=bool(arrays)), written, given)
        return Seen(Inputs(before, numbers, settings), output, given)

    def prefilled(self, first: Seen) -> list[str]:
        """Return the benchmark's buffers that the call writes, but that held its output already.

        Of integers it tries only those that were returned, for the others may be lengths.
        """
        names = []
        for name, (_, value, is_own) in self._found().items():
            if is_own and is_array(value) and name not in first.output:
                with suppress(*_UNREADABLE):
                    if (name in first.given or "float" in str(value.dtype)) and self._writes(name):
                        names.append(name)
        self._call.warm_up()  # This undoes what calls on a cleared input have left behind.
        return names

    def restore(self, buffers: Mapping[str, torch.Tensor | None]) -> None:
        """Put these values back, since a script goes on to use its buffers."""
        for name, each in self._found().items():
            if (values := buffers.get(name)) is not None:
                with suppress(*_UNREADABLE):
                    overwrite(_writable(each.value), values)

    def _writes(self, name: str) -> bool:
        return is_written(self._call, lambda: _writable(self._found()[name].value))

    def _found(self) -> dict[str, Found]:
        """Values that are reached by the same name are numbered."""
        found, counts = {}, Counter[str]()
        for each in reachable(self._call.workload, self._packages):
            name = each.name.removeprefix("time_call.")
            counts[name] += 1
            name += f" #{counts[name]}" if counts[name] > 1 else ""
            found[name] = each._replace(name=name)
        return found


def _gradients(arrays: Iterable[Found]) -> dict[str, torch.Tensor]:
    leaves_of_graph = (each for each in arrays if getattr(each.value, "is_leaf", False))
    return {f"{name}.grad": t.grad for name, t, _ in leaves_of_graph if t.grad is not None}


def _returned(whole: Any) -> dict[str, Any]:
    try:
        found = leaves(whole)
    except TypeError:
        found = {"[0]": whole}
    return {path: leaf for path, leaf in found.items() if not isinstance(leaf, str | bytes | None)}


def _parts(values: dict[str, Any], *, beside_inputs: bool) -> dict[str, Part]:
    """An integer may be a status, and a float beside an array may be a time."""
    aside = (int, float) if any(map(is_array, values.values())) else (int,) if beside_inputs else ()
    return {path: _part(leaf, is_aside=isinstance(leaf, aside)) for path, leaf in values.items()}


def _with_buffers(parts: dict[str, Part], written: list[Found], given: set[str]) -> dict[str, Part]:
    """Beside a returned tensor, any other buffer may be scratch space that has no such name."""
    sizes = (part.values.numel() for part in parts.values() if part.values is not None)
    returns_tensor = any(size > 1 for size in sizes) or any(each.name in given for each in written)
    has_output = any(each.is_own for each in written) or not all(p.is_aside for p in parts.values())
    for name, value, is_own in written:
        # The integers in the library's objects are counters and raw bytes.
        if is_own or "float" in str(value.dtype) or not has_output:
            is_scratch = "uint8" in str(value.dtype) or bool(_SCRATCH.search(name))
            is_aside = name not in given and (is_scratch or returns_tensor or not is_own)
            parts[name] = _part(value, is_aside)._replace(is_buffer=True, is_scratch=is_scratch)
    return parts


def _part(leaf: Any, is_aside: bool) -> Part:
    try:
        (values,) = parts_of(leaf).values()
        form = f"{str(values.dtype).removeprefix('torch.')}{list(values.shape)}"
    except (*_UNREADABLE, AttributeError):
        return Part("an object", None, is_aside=is_aside)
    return Part(form, values, is_aside=is_aside)


def _writable(array: Any) -> torch.Tensor:
    """Writing through `data` leaves a graph valid that autograd has retained."""
    return array.data if isinstance(array, torch.Tensor) else torch.from_numpy(array)


def _digest(array: Any) -> str:
    """An array that cannot be read gets a digest that equals no other."""
    try:
        return digest_of(parts_of(array).values())
    except _UNREADABLE:
        return f"at {id(array)}"


def _view(array: Any) -> object:
    """Return a key that is equal for two views of the same values."""
    if not isinstance(array, torch.Tensor):
        return array.ctypes.data, array.shape, array.strides, array.dtype
    if array.layout is not torch.strided:
        return id(array)
    return array.data_ptr(), array.shape, array.stride(), array.dtype
