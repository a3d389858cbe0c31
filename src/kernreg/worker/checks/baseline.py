"""Checking a call that has no reference against the output of the library's baseline version.

An output is wrong if it has NaN where the baseline's had none, or if it differs on equal inputs.
It counts as checked only if all of its values were compared, and agreed. All else is unchecked.
"""

import math
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch

from kernreg.model.measurement import Checked
from kernreg.system.files import replacing
from kernreg.text import clipped, some
from kernreg.worker.call import Call
from kernreg.worker.checks.observing import Inputs, Observation, Observer, Output, OutputPart
from kernreg.worker.checks.outputs import Parts
from kernreg.worker.checks.tolerance import PIECE, Tolerance, has_floats
from kernreg.worker.messages import Take
from kernreg.workload import WrongOutput


class _Kept(NamedTuple):
    """The inputs and the output of the baseline's call, without all that varied between calls."""

    inputs: Inputs
    output: Output
    """A part whose values were not repeatable has None in their place."""
    finite: list[str]
    """The parts that never held NaN or an infinity."""
    overwritten: list[str]
    """The buffers whose earlier contents do not matter. They are poisoned before a check."""


class BaselineCheck:
    checked, first_call_was_right, digests = Checked.NO, False, None

    def __init__(self, call: Call, request: Take) -> None:
        self._call, self._request = call, request
        self._observer = Observer(call, ("__main__", *(f.name for f in request.suite.folders)))
        self._tolerance = self._for_integers = Tolerance.of(call.workload)
        if request.suite.baseline and self._tolerance.stated is None:
            self._tolerance = Tolerance(request.suite.baseline.tolerance)

    def before_timing(self) -> None:
        baseline = self._request.suite.baseline
        file = baseline and baseline.file(self._request.workload, self._request.shape)
        if baseline and file and baseline.keeping:
            self._keep(file)
        elif baseline and file and (kept := _load(file)):
            try:
                self.checked = self._check(kept)
            except WrongOutput as wrong:
                raise WrongOutput(f"against the output of {baseline.version}, {wrong}") from None
        else:
            self._call.warm_up()

    def after_timing(self) -> None:
        """Check nothing, because such a call may rightly change its inputs as it is timed."""

    def _check(self, kept: _Kept) -> Checked:
        essential = _essential(kept.output)
        # Scratch space may rightly be left unwritten, so its poison must not look like a fault.
        fills = {name: math.nan if name in essential else 0 for name in kept.overwritten}
        inputs, output, _ = self._observer.observe(_buffers(kept.output), fills)
        for name in filter(output.__contains__, kept.finite):
            part, is_essential = output[name], name in essential
            if (is_essential or not part.is_scratch) and not _is_sound(part, finite=is_essential):
                raise WrongOutput(f"{_named(name)} has values that are unwritten, NaN or infinite")
        try:
            self._verify(output, kept.output, essential)
        except WrongOutput as wrong:
            same_arrays = Counter(inputs.arrays.values()) >= Counter(kept.inputs.arrays.values())
            if not same_arrays or _changes(kept.inputs.numbers, inputs.numbers):
                return Checked.NO
            settings = some(_changes(kept.inputs.settings, inputs.settings))
            hint = f": {settings}" if settings else ", if this version has changed a default"
            raise WrongOutput(f"{wrong}. Its inputs may differ too{hint}") from None
        values = {name: kept.output[name].values for name in essential}
        # Any other part that differs may be scratch space or a wrong output, so it proves nothing.
        others = [name for name in output | kept.output if name not in essential]
        is_proven = (
            all(tensor is not None for tensor in values.values())
            and self._tolerance.can_fail(values)
            and all(self._agree(output.get(name), kept.output.get(name)) for name in others)
        )
        return Checked.BASELINE if is_proven else Checked.NO

    def _verify(self, output: Output, expected: Output, essential: list[str]) -> None:
        returned = [name for name, part in output.items() if not (part.is_buffer or part.may_vary)]
        added = [name for name in returned if essential and name not in expected]
        for name in [*essential, *added]:
            now, then = (o[name].form if name in o else "missing" for o in (output, expected))
            if now != then:
                raise WrongOutput(f"{_named(name)} is {now}, and was {then}")
        names = [name for name in essential if expected[name].values is not None]
        self._compare(*({name: o[name].values for name in names} for o in (output, expected)))

    def _compare(self, parts: Parts, expected: Parts) -> None:
        """The tolerance in [baseline] is for floats, so integers by themselves must be equal."""
        (self._tolerance if has_floats(parts) else self._for_integers).verify(parts, expected)

    def _agree(self, part: OutputPart | None, expected: OutputPart | None) -> bool:
        if part and expected and part.values is not None and expected.values is not None:
            with suppress(WrongOutput, NotImplementedError):  # torch cannot compare fp4.
                self._compare({"": part.values}, {"": expected.values})
                return part.form == expected.form
        return False

    def _keep(self, file: Path) -> None:
        """Save what two processes have in common. The first leaves a draft for the second."""
        first = self._observer.observe()
        output = _on_cpu(first.output)
        second = self._observer.observe(_buffers(output))
        kept = self._common(
            _Kept(first.inputs, output, _finite(output), []),
            _Kept(second.inputs, second.output, _finite(second.output), []),
        )
        if all(part.values is not None for part in kept.output.values()):
            kept = self._with_buffers(kept, first)
        draft = file.with_suffix(".draft")
        if earlier := _load(draft):
            _save(self._common(kept, earlier), file)
            draft.unlink(missing_ok=True)
        else:
            _save(kept, draft)

    def _with_buffers(self, kept: _Kept, first: Observation) -> _Kept:
        """Add the buffers that were filled beforehand, and find those that the call overwrites."""
        prefilled = self._observer.prefilled(first)
        buffers = [*_buffers(first.output), *prefilled]
        if prefilled:
            output = _on_cpu(self._observer.observe(buffers).output)
            kept = kept._replace(output=output, finite=_finite(output))
        overwritten = [name for name in buffers if self._overwrites(name, buffers, kept.output)]
        # A buffer that starts out right and cannot be poisoned would pass without any call.
        for name in {*prefilled} - {*overwritten}:
            kept.output[name] = kept.output[name]._replace(values=None)
        # What a buffer held before the call is an input, unless all of it is overwritten.
        arrays = kept.inputs.arrays | {name: first.inputs.arrays[name] for name in buffers}
        arrays = {name: digest for name, digest in arrays.items() if name not in overwritten}
        return kept._replace(inputs=kept.inputs._replace(arrays=arrays), overwritten=overwritten)

    def _overwrites(self, buffer: str, buffers: list[str], expected: Output) -> bool:
        """Return whether the output stays the same, whatever this buffer holds beforehand."""
        for filler in (math.nan, 0):
            output = {}
            with suppress(Exception):  # The call reads the buffer, and has refused its contents.
                output = self._observer.observe(buffers, {buffer: filler}).output
            if not all(self._agree(output.get(name), part) for name, part in expected.items()):
                self._observer.restore({name: expected[name].values for name in buffers})
                return False
        return True

    def _common(self, one: _Kept, other: _Kept) -> _Kept:
        output = {}
        forms = [{name: part.form for name, part in k.output.items()} for k in (one, other)]
        if forms[0] == forms[1]:
            for name, part in one.output.items():
                is_repeatable = self._agree(other.output[name], part)
                output[name] = part if is_repeatable else part._replace(values=None)
        # A buffer that is not repeatable may hold garbage, which is finite only by chance.
        steady = [n for n, part in output.items() if part.values is not None or not part.is_buffer]
        inputs = zip(one.inputs, other.inputs, strict=True)
        return _Kept(
            Inputs(*(dict(ours.items() & theirs.items()) for ours, theirs in inputs)),
            output,
            [name for name in steady if name in one.finite and name in other.finite],
            [name for name in one.overwritten if name in other.overwritten],
        )


def _buffers(output: Output) -> list[str]:
    return [name for name, part in output.items() if part.is_buffer]


def _essential(output: Output) -> list[str]:
    """Return the parts that a right kernel cannot change. With no other, a lone buffer is one."""
    names, buffers = [name for name, part in output.items() if not part.may_vary], _buffers(output)
    return names or (buffers if len(buffers) == 1 else [])


def _named(part: str) -> str:
    return f"the returned value {part}" if part.startswith("[") else f"the tensor {part}"


def _changes(before: dict[str, str], after: dict[str, str]) -> list[str]:
    return [
        f"{name} {clipped(value, 40)} → {clipped(after[name], 40)}"
        for name, value in sorted(before.items())
        if after.get(name, value) != value
    ]


def _on_cpu(output: Output) -> Output:
    """Return a copy of the output that later calls cannot overwrite."""
    copies = {n: p.values.to("cpu", copy=True) for n, p in output.items() if p.values is not None}
    return {name: part._replace(values=copies.get(name)) for name, part in output.items()}


def _finite(output: Output) -> list[str]:
    return [name for name, part in output.items() if _is_sound(part, finite=True)]


def _is_sound(part: OutputPart, *, finite: bool) -> bool:
    """Return whether the part has no NaN, and if it must be `finite`, no infinity either."""
    if part.values is None or not part.values.is_floating_point():
        return True
    with suppress(NotImplementedError):  # torch cannot convert fp4.
        pieces = (piece.double() for piece in part.values.flatten().split(PIECE))
        return all((piece.isfinite() if finite else ~piece.isnan()).all() for piece in pieces)
    return False


def _save(kept: _Kept, file: Path) -> None:
    """Save plain tuples, because `weights_only` loads no class of kernreg's."""
    output = {name: tuple(part) for name, part in kept.output.items()}
    with replacing(file) as path:
        torch.save((tuple(kept.inputs), output, kept.finite, kept.overwritten), path)


def _load(file: Path) -> _Kept | None:
    if not file.exists():
        return None
    inputs, output, *names = torch.load(file, weights_only=True, mmap=True)
    return _Kept(
        Inputs(*inputs), {name: OutputPart(*part) for name, part in output.items()}, *names
    )
