"""Finding the inputs and the outputs of a call that declares neither."""

import math
import re
from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from kernreg.worker.call import Call
from kernreg.worker.checks.outputs import digest_of, leaves, parts_of
from kernreg.worker.checks.prefilled import is_written
from kernreg.worker.memory import overwrite, poisoned_allocations
from kernreg.worker.reachable import Found, is_array, reachable

_SCRATCH = re.compile(r"(?i)work_?(space|buf)|scratch|(?<![a-z])(te?mp|ws)(?![a-z])")
_UNREADABLE = (TypeError, ValueError, RuntimeError)


class OutputPart(NamedTuple):
    """One part of an output: a returned value, a gradient, or a buffer that the call writes."""

    form: str
    """The type and shape, such as `float32[64, 64]`."""
    values: torch.Tensor | None
    """None if the part cannot be read as numbers."""
    is_buffer: bool = False
    may_vary: bool = False
    """The part may be scratch space or a status, which a right kernel is free to change."""
    is_scratch: bool = False
    """The part's name or type marks it as scratch space, so it may even hold NaN."""


Output = dict[str, OutputPart]


class Inputs(NamedTuple):
    """The values that a call can reach, by their names."""

    arrays: dict[str, str]
    """The digest of each tensor and array before the call."""
    numbers: dict[str, str]
    """The floats that the benchmark itself holds, such as a scale."""
    settings: dict[str, str]
    """All other plain values, such as flags, and the numbers within the library's objects."""


class Observation(NamedTuple):
    inputs: Inputs
    output: Output
    returned_arrays: set[str]
    """The names of the benchmark's own arrays that the call returned."""


class Observer:
    def __init__(self, call: Call, own_packages: Container[str]) -> None:
        self._call, self._own_packages = call, own_packages

    def observe(
        self, buffers: Collection[str] | None = None, fills: Mapping[str, float] = {}
    ) -> Observation:
        """Make one call. The named `buffers` count as outputs, even if it leaves them unchanged.

        Each buffer in `fills` is first filled with that number. For integers, 1 stands for NaN.
        """
        workload = self._call.workload
        # With poison, `torch.empty` holds the same in every process, and unwritten values show.
        with poisoned_allocations(workload.device):
            call = self._call.ready()
        found = self._find()
        arrays = {name: item for name, item in found.items() if is_array(item.value)}
        for name in fills.keys() & arrays.keys():
            with suppress(*_UNREADABLE), torch.inference_mode():
                tensor = _writable(arrays[name].value)
                fits = tensor.is_floating_point() or not math.isnan(fills[name])
                tensor.fill_(fills[name] if fits else 1)
        inputs = Inputs({name: _digest(array.value) for name, array in arrays.items()}, {}, {})
        for name, value, is_own in found.values():
            if name not in arrays:
                is_number = is_own and isinstance(value, float)
                (inputs.numbers if is_number else inputs.settings)[name] = repr(value)
        old_gradients = {name: _digest(grad) for name, grad in _gradients(arrays.values()).items()}

        with poisoned_allocations(workload.device):
            returned = _returned(workload.interpret(call()))
        self._call.synchronize()

        changed = {name for name in arrays if _digest(arrays[name].value) != inputs.arrays[name]}
        buffers = changed if buffers is None else buffers
        own = {_view(array.value): name for name, array in arrays.items() if array.is_own}
        aliases = {path: own.get(_view(leaf)) for path, leaf in returned.items() if is_array(leaf)}
        # A buffer goes by its own name, whether or not the call also returns it.
        values = {path: leaf for path, leaf in returned.items() if aliases.get(path) not in buffers}
        for name, gradient in _gradients(arrays.values()).items():
            if _digest(gradient) != old_gradients.get(name):
                values[name] = gradient
        output = _parts(values, has_inputs=bool(arrays))
        written = [array for name, array in arrays.items() if name in changed or name in buffers]
        returned_arrays = set(filter(None, aliases.values()))
        return Observation(inputs, _with_buffers(output, written, returned_arrays), returned_arrays)

    def prefilled(self, first: Observation) -> list[str]:
        """Return the benchmark's buffers that the call writes, but that held its output already.

        Arrays of integers are tried only if they were returned, since the others may be lengths.
        """
        names = []
        for name, value, is_own in self._find().values():
            if is_own and is_array(value) and name not in first.output:
                with suppress(*_UNREADABLE):
                    may_be_output = name in first.returned_arrays or "float" in str(value.dtype)
                    if may_be_output and self._writes(name):
                        names.append(name)
        self._call.warm_up()  # This undoes what calls on a cleared input have left behind.
        return names

    def restore(self, buffers: Mapping[str, torch.Tensor | None]) -> None:
        """Put these values back, since a script goes on to use its buffers."""
        for name, array, _ in self._find().values():
            if (values := buffers.get(name)) is not None:
                with suppress(*_UNREADABLE):
                    overwrite(_writable(array), values)

    def _writes(self, name: str) -> bool:
        return is_written(self._call, lambda: _writable(self._find()[name].value))

    def _find(self) -> dict[str, Found]:
        """Return all that the call can reach. Values that share a name are numbered."""
        found, counts = {}, Counter[str]()
        for item in reachable(self._call.workload, self._own_packages):
            name = item.name.removeprefix("time_call.")
            counts[name] += 1
            name += f" #{counts[name]}" if counts[name] > 1 else ""
            found[name] = item._replace(name=name)
        return found


def _gradients(arrays: Iterable[Found]) -> dict[str, torch.Tensor]:
    graph_leaves = (array for array in arrays if getattr(array.value, "is_leaf", False))
    return {f"{name}.grad": t.grad for name, t, _ in graph_leaves if t.grad is not None}


def _returned(output: Any) -> dict[str, Any]:
    try:
        found = leaves(output)
    except TypeError:
        found = {"[0]": output}
    return {path: leaf for path, leaf in found.items() if not isinstance(leaf, str | bytes | None)}


def _parts(values: dict[str, Any], *, has_inputs: bool) -> Output:
    """A returned integer may be a status, and a float beside an array may be a time."""
    varying = (int, float) if any(map(is_array, values.values())) else (int,) if has_inputs else ()
    return {path: _part(leaf, may_vary=isinstance(leaf, varying)) for path, leaf in values.items()}


def _with_buffers(parts: Output, written: list[Found], returned: set[str]) -> Output:
    """If the call returns a tensor, any other buffer may be scratch space, whatever its name."""
    sizes = (part.values.numel() for part in parts.values() if part.values is not None)
    returns_tensor = any(size > 1 for size in sizes) or any(b.name in returned for b in written)
    has_output = any(b.is_own for b in written) or not all(p.may_vary for p in parts.values())
    for name, value, is_own in written:
        # The integers in the library's objects are counters and raw bytes.
        if is_own or "float" in str(value.dtype) or not has_output:
            is_scratch = "uint8" in str(value.dtype) or bool(_SCRATCH.search(name))
            may_vary = name not in returned and (is_scratch or returns_tensor or not is_own)
            parts[name] = _part(value, may_vary)._replace(is_buffer=True, is_scratch=is_scratch)
    return parts


def _part(leaf: Any, may_vary: bool) -> OutputPart:
    try:
        (values,) = parts_of(leaf).values()
        form = f"{str(values.dtype).removeprefix('torch.')}{list(values.shape)}"
    except (*_UNREADABLE, AttributeError):
        return OutputPart("an object", None, may_vary=may_vary)
    return OutputPart(form, values, may_vary=may_vary)


def _writable(array: Any) -> torch.Tensor:
    """Writing through `data` does not invalidate a graph that autograd has retained."""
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
