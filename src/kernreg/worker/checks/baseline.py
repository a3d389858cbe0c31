"""Checking a call that has no reference against the output of a pinned version.

An output is wrong if it has NaN where the baseline's had none, or if it differs on equal inputs.
It counts as checked only if all of its values were compared, and agreed. All else is unchecked.
"""

import math
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch

from kernreg.model.measurement import Checked, Digests
from kernreg.system.files import replacing
from kernreg.text import clipped, some
from kernreg.worker.call import Call
from kernreg.worker.checks.observing import Inputs, Observer, Part, Seen
from kernreg.worker.checks.tolerance import PIECE, Tolerance, can_fail, has_floats, verify
from kernreg.worker.messages import Take
from kernreg.workload import WrongOutput


class _Kept(NamedTuple):
    """What the baseline's call was given and gave, less all that varied between its calls."""

    inputs: Inputs
    output: dict[str, Part]
    """A part has no values if those were not repeatable."""
    finite: list[str]
    """The parts that never held NaN or an infinity."""
    overwritten: list[str]
    """The buffers whose earlier contents do not matter. They are poisoned before a check."""


class BaselineCheck:
    right_at_first = False
    digests: Digests | None = None

    def __init__(self, call: Call, request: Take) -> None:
        self._call, self._request, self._baseline = call, request, request.suite.baseline
        self._observer = Observer(call, ("__main__", *(f.name for f in request.suite.folders)))
        self.checked = Checked.NO

    def before_timing(self) -> None:
        baseline = self._baseline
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
        """A call that nobody has vetted may well change its inputs as it is timed."""

    def _check(self, kept: _Kept) -> Checked:
        buffers = [name for name, part in kept.output.items() if part.is_buffer]
        essential = _essential(kept.output)
        # Scratch space may rightly be left unwritten, so its poison must not look like a fault.
        fills = {name: math.nan if name in essential else 0 for name in kept.overwritten}
        seen = self._observer.observe(buffers, fills)
        for name in filter(seen.output.__contains__, kept.finite):
            part, is_essential = seen.output[name], name in essential
            if (is_essential or not part.is_scratch) and not _is_sound(part, is_essential):
                raise WrongOutput(f"{_named(name)} has values that are unwritten, NaN or infinite")
        try:
            self._require_agreement(seen.output, kept.output, essential)
        except WrongOutput as wrong:
            then, now = kept.inputs, seen.inputs
            has_arrays = Counter(now.arrays.values()) >= Counter(then.arrays.values())
            if not has_arrays or _changes(then.numbers, now.numbers):
                return Checked.NO
            settings = some(_changes(then.settings, now.settings))
            hint = f": {settings}" if settings else ", if this version has changed a default"
            raise WrongOutput(f"{wrong}. Its inputs may differ too{hint}") from None
        values = {name: kept.output[name].values for name in essential}
        compared = all(each is not None for each in values.values())
        # Any other part that differs may be scratch space or a wrong output, so it proves nothing.
        rest = (
            self._agree(seen.output.get(n), kept.output.get(n))
            for n in seen.output | kept.output
            if n not in essential
        )
        proven = compared and can_fail(values, self._tolerance) and all(rest)
        return Checked.BASELINE if proven else Checked.NO

    def _require_agreement(
        self, output: dict[str, Part], expected: dict[str, Part], essential: list[str]
    ) -> None:
        extra = [name for name, part in output.items() if not (part.is_buffer or part.is_aside)]
        for name in [*essential, *(name for name in extra if essential and name not in expected)]:
            forms = [
                parts[name].form if name in parts else "missing" for parts in (output, expected)
            ]
            if forms[0] != forms[1]:
                raise WrongOutput(f"{_named(name)} is {forms[0]}, and was {forms[1]}")
        names = [name for name in essential if expected[name].values is not None]
        ours, theirs = ({n: parts[n].values for n in names} for parts in (output, expected))
        verify(ours, theirs, self._tolerance_for(ours))

    def _keep(self, file: Path) -> None:
        """One process writes a draft, and the next keeps what it has in common with that."""
        first = self._observer.observe()
        output = _copied(first.output)
        buffers = [name for name, part in output.items() if part.is_buffer]
        second = self._observer.observe(buffers)
        kept = self._common(_as_kept(first, output), _as_kept(second, second.output))
        if all(part.values is not None for part in kept.output.values()):
            kept = self._with_buffers(kept, first, buffers)
        draft = file.with_suffix(".draft")
        if earlier := _load(draft):
            kept = self._common(kept, earlier)
        with replacing(file if earlier else draft) as path:
            _save(kept, path)
        if earlier:
            draft.unlink(missing_ok=True)

    def _with_buffers(self, kept: _Kept, first: Seen, buffers: list[str]) -> _Kept:
        """Add the buffers that were filled beforehand, and find those that the call overwrites."""
        if prefilled := self._observer.prefilled(first):
            buffers = [*buffers, *prefilled]
            output = _copied(self._observer.observe(buffers).output)
            kept = kept._replace(output=output, finite=_finite(output))
        overwritten = [name for name in buffers if self._overwrites(name, buffers, kept.output)]
        # A buffer that starts out right and cannot be poisoned would pass without any call.
        for name in {*prefilled} - {*overwritten}:
            kept.output[name] = kept.output[name]._replace(values=None)
        # What a buffer held before the call is an input, unless all of it is overwritten.
        arrays = kept.inputs.arrays | {name: first.inputs.arrays[name] for name in buffers}
        inputs = {name: digest for name, digest in arrays.items() if name not in overwritten}
        return kept._replace(inputs=kept.inputs._replace(arrays=inputs), overwritten=overwritten)

    def _overwrites(self, name: str, buffers: list[str], expected: dict[str, Part]) -> bool:
        """Return whether the output stays the same, whatever this buffer holds beforehand."""
        for filler in (math.nan, 0):
            output = {}
            with suppress(Exception):  # The call reads the buffer, and has refused its contents.
                output = self._observer.observe(buffers, {name: filler}).output
            if not all(self._agree(output.get(other), part) for other, part in expected.items()):
                self._observer.restore({n: expected[n].values for n in buffers})
                return False
        return True

    def _common(self, one: _Kept, other: _Kept) -> _Kept:
        output = {}
        if {n: p.form for n, p in one.output.items()} == {
            n: p.form for n, p in other.output.items()
        }:
            for name, part in one.output.items():
                repeatable = self._agree(other.output[name], part)
                output[name] = part if repeatable else part._replace(values=None)
        # A buffer that is not repeatable may hold garbage, which is finite only by chance.
        steady = [n for n, part in output.items() if part.values is not None or not part.is_buffer]
        return _Kept(
            one.inputs.shared_with(other.inputs),
            output,
            [name for name in steady if name in one.finite and name in other.finite],
            [name for name in one.overwritten if name in other.overwritten],
        )

    def _agree(self, part: Part | None, expected: Part | None) -> bool:
        if not (part and expected) or part.values is None or expected.values is None:
            return False
        with suppress(WrongOutput, NotImplementedError):  # torch cannot compare fp4.
            ours = {"": part.values}
            verify(ours, {"": expected.values}, self._tolerance_for(ours))
            return part.form == expected.form
        return False

    @property
    def _tolerance(self) -> Tolerance:
        own = Tolerance.of(self._call.workload)
        return Tolerance(self._baseline.tolerance) if own.stated is None and self._baseline else own

    def _tolerance_for(self, parts: dict[str, Any]) -> Tolerance:
        """The tolerance of [baseline] is for floats, so integers by themselves must be equal."""
        return self._tolerance if has_floats(parts) else Tolerance.of(self._call.workload)


def _essential(output: dict[str, Part]) -> list[str]:
    """Return the parts that a right kernel cannot change. A lone buffer is one, whatever it is."""
    names = [name for name, part in output.items() if not part.is_aside]
    buffers = [name for name, part in output.items() if part.is_buffer]
    return names or (buffers if len(buffers) == 1 else [])


def _named(part: str) -> str:
    return f"the returned value {part}" if part.startswith("[") else f"the tensor {part}"


def _changes(before: dict[str, str], after: dict[str, str]) -> list[str]:
    differing = (name for name in sorted(before) if after.get(name, before[name]) != before[name])
    return [
        f"{name} {clipped(before[name], 40)} → {clipped(after[name], 40)}" for name in differing
    ]


def _as_kept(seen: Seen, output: dict[str, Part]) -> _Kept:
    return _Kept(seen.inputs, output, _finite(output), [])


def _copied(output: dict[str, Part]) -> dict[str, Part]:
    return {
        name: part
        if part.values is None
        else part._replace(values=part.values.to("cpu", copy=True))
        for name, part in output.items()
    }


def _finite(output: dict[str, Part]) -> list[str]:
    return [name for name, part in output.items() if _is_sound(part, finite=True)]


def _is_sound(part: Part, finite: bool) -> bool:
    """Return whether it has no NaN, and if it must be `finite`, no infinity either."""
    if part.values is None or not part.values.is_floating_point():
        return True
    with suppress(NotImplementedError):  # torch cannot convert fp4.
        pieces = (piece.double() for piece in part.values.flatten().split(PIECE))
        return all((piece.isfinite() if finite else ~piece.isnan()).all() for piece in pieces)
    return False


def _save(kept: _Kept, file: Path) -> None:
    """Save plain tuples, because `weights_only` loads no class of kernreg's."""
    output = {name: tuple(part) for name, part in kept.output.items()}
    torch.save((tuple(kept.inputs), output, kept.finite, kept.overwritten), file)


def _load(file: Path) -> _Kept | None:
    if not file.exists():
        return None
    inputs, output, *names = torch.load(file, weights_only=True, mmap=True)
    return _Kept(Inputs(*inputs), {name: Part(*part) for name, part in output.items()}, *names)
