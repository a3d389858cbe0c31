"""Checking a call that has no reference against the output of a pinned version.

Nothing says which of its tensors are inputs and which are outputs, so both are inferred. A
mismatch is called wrong only where no other cause is left: the baseline gave one output in every
call of two processes, all of its inputs are here too, and the outputs have the same form. Any
doubt leaves the case unchecked.
"""

import math
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch

from kernreg.model.measurement import Checked, Digests
from kernreg.system.files import replacing
from kernreg.worker.call import Call
from kernreg.worker.checks.digest import digest_of
from kernreg.worker.checks.outputs import Parts, leaves, parts_of
from kernreg.worker.checks.poison import poisoned_allocations
from kernreg.worker.checks.tolerance import Tolerance, has_floats, verify
from kernreg.worker.messages import Take
from kernreg.worker.reachable import reachable
from kernreg.workload import WrongOutput

# Of each tensor this many values are kept, at even steps, and of an output this many parts.
_MOST_VALUES, _MOST_PARTS = 1 << 20, 10_000


class _Seen(NamedTuple):
    """Of one call."""

    before: Counter[str]
    """The digests of all that it could reach."""
    buffers: list[tuple[str, Any]]
    """Those of them that hold its output, each after its digest."""
    written: list[int]
    """The places, among all that it could reach, of what it changed."""
    output: Parts


class BaselineCheck:
    right_at_first = False
    digests: Digests | None = None

    def __init__(self, call: Call, request: Take) -> None:
        self._call, self._request, self._baseline = call, request, request.suite.baseline
        self.checked = Checked.NO

    def before_timing(self) -> None:
        baseline = self._baseline
        file = baseline and baseline.file(self._request.workload, self._request.shape)
        if baseline and file and baseline.keeping:
            self._keep(file)
        elif baseline and file and (kept := _load(file)):
            seen = self._observe()
            try:
                self.checked = Checked.BASELINE if self._agree(seen.output, kept) else Checked.NO
            except WrongOutput as wrong:
                if seen.before >= Counter(kept["inputs"]):
                    raise WrongOutput(
                        f"against the output of {baseline.version}, {wrong}"
                    ) from None
        else:
            self._call.warm_up()

    def after_timing(self) -> None:
        """A call that nobody has vetted may well change its inputs as it is timed."""

    def _keep(self, file: Path) -> None:
        """One process writes a draft, and the next confirms it. An empty file has no output."""
        first = self._observe()
        second = self._observe(first.written)
        own: dict[str, Any] = {"output": first.output}
        draft, repeatable = file.with_suffix(".draft"), False
        earlier = _load(draft)
        with suppress(WrongOutput, NotImplementedError):  # torch cannot compare fp4
            repeatable = all(self._agree(second.output, each) for each in (own, earlier or own))
        if repeatable:
            own["inputs"] = sorted(self._inputs(first, second).elements())
        with replacing(draft if repeatable and not earlier else file) as path:
            torch.save(own if repeatable else {}, path)
        if file.exists():
            draft.unlink(missing_ok=True)

    def _inputs(self, first: _Seen, second: _Seen) -> Counter[str]:
        """What a buffer held before is one too, unless the call overwrites all of it."""
        steady, buffers = first.before & second.before, Counter(own for own, _ in first.buffers)
        if self._call.restores:
            return steady
        overwrites = all(self._ignores(first, each) for each in (0, 1))
        return steady - buffers if overwrites else steady | buffers

    def _ignores(self, first: _Seen, filler: int) -> bool:
        """Is the output the same with its buffers filled beforehand? Floats get NaN."""
        with suppress(WrongOutput, RuntimeError, TypeError, ValueError), ExitStack() as stack:
            for _, array in first.buffers:
                tensor = torch.as_tensor(array, device=getattr(array, "device", "cpu")).detach()
                stack.callback(tensor.data.copy_, tensor.clone())
                tensor.data.fill_(math.nan if tensor.is_floating_point() else filler)
            return self._agree(self._observe(first.written).output, {"output": first.output})
        return False

    def _agree(self, output: Parts, kept: dict[str, Any]) -> bool:
        """False if they cannot be compared. Raises WrongOutput if they differ."""
        if not output or _form(output) != _form(kept["output"]):
            return False
        ours, theirs = _values(output), _values(kept["output"])
        tolerance = Tolerance.of(self._call.workload)
        if tolerance.stated is None and self._baseline and has_floats(ours):
            tolerance = Tolerance(self._baseline.tolerance)
        verify(ours, theirs, tolerance)
        return True

    def _observe(self, written: list[int] | None = None) -> _Seen:
        """A second call changes no buffer, so it is told which the first has `written`."""
        workload = self._call.workload
        # Empty buffers then hold the same in every process, and what stays unwritten shows.
        with poisoned_allocations(workload.device):
            call = self._call.ready()
        arrays = list(reachable(workload, ("__main__", self._request.suite.folder.name)))
        before = list(map(_digest, arrays))
        with poisoned_allocations(workload.device):
            returned = workload.interpret(call())
        self._call.synchronize()
        if written is None:
            written = [at for at, each in enumerate(arrays) if _digest(each) != before[at]]
        output = _output(returned, [arrays[at] for at in written if at < len(arrays)], bool(arrays))
        places = {_address(each) for each in output.values()}
        buffers = [(own, a) for own, a in zip(before, arrays, strict=True) if _address(a) in places]
        return _Seen(Counter(before), buffers, written, _thinned(output))


def _output(returned: Any, written: list[Any], has_arrays: bool) -> dict[str, Any]:
    """The arrays that it returns, or else the one that it writes, or else its numbers.

    Of several that it writes, any may be a workspace. An integer beside arrays may be a status.
    """
    found: dict[str, Any] = {}
    with suppress(TypeError):
        found = leaves(returned)
    arrays = {path: each for path, each in found.items() if hasattr(each, "__array__")}
    kinds = (float,) if has_arrays else (float, int)
    numbers = {path: each for path, each in found.items() if type(each) in kinds}
    output = arrays or (leaves(written) if len(written) == 1 else numbers)
    return output if len(output) <= _MOST_PARTS else {}


def _thinned(output: dict[str, Any]) -> Parts:
    """Each part's shape, and a copy of some of its values. Nothing if any is of no number type."""
    try:
        parts = parts_of(list(output.values()))
    except (TypeError, ValueError, RuntimeError):
        return {}
    steps = (math.ceil(each.numel() / _MOST_VALUES) | 1 for each in parts.values())
    return {
        path: (tuple(part.shape), part.flatten()[::step].to("cpu", copy=True))
        for path, part, step in zip(output, parts.values(), steps, strict=True)
    }


def _values(output: Parts) -> Parts:
    return {path: values for path, (_, values) in output.items()}


def _form(output: Parts) -> dict[str, object]:
    return {path: (shape, values.dtype) for path, (shape, values) in output.items()}


def _digest(array: Any) -> str:
    """One that cannot be read equals no other."""
    try:
        return digest_of(parts_of(array).values())
    except (TypeError, ValueError, RuntimeError):
        return f"at {id(array)}"


def _address(array: Any) -> int:
    """Of its memory, which a view shares."""
    if isinstance(array, torch.Tensor) and array.layout is torch.strided:
        return array.untyped_storage().data_ptr()
    base = getattr(array, "base", None)
    return id(array if base is None else base)


def _load(file: Path) -> dict[str, Any]:
    return dict(torch.load(file, weights_only=True)) if file.exists() else {}
