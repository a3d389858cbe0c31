"""Checking a call against its workload's reference, and telling whose fault a mismatch is."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from kernreg.model.measurement import Checked, Digests
from kernreg.system.files import code_digest, digest, replacing
from kernreg.text import some
from kernreg.worker.attributes import is_tolerance
from kernreg.worker.call import Call, uses_autograd
from kernreg.worker.checks import distribution
from kernreg.worker.checks.outputs import Parts, digest_of, is_random, leaves, parts_of
from kernreg.worker.checks.prefilled import holding_the_answer, is_written
from kernreg.worker.checks.tolerance import Tolerance
from kernreg.worker.faults import Mistake
from kernreg.worker.memory import overwrite, poison_tensors, poisoned_allocations
from kernreg.worker.messages import Take
from kernreg.worker.suite import wall_metric
from kernreg.workload import Workload, WrongOutput

# Raise this when the contents of a kept reference's file change.
_FILE_VERSION = 2
_FEWEST_DRAWS = 100
# To see whether a call reads its output buffers, they are filled with each of these numbers in
# turn, and their first values are compared.
_FILLS, _FIRST_VALUES = (2, -3), 1 << 20
_FILLABLE = (torch.half, torch.bfloat16, torch.float, torch.double, torch.int, torch.long)

_UNREPEATABLE = (
    "the reference gives another answer each time. It must leave the inputs as they are, and "
    "return one of torch.distributions for a random output."
)
_NOT_IN_PLACE = "the call changes or returns its inputs. If it is meant to, set `in_place = True`."
_CANNOT_FAIL = (
    "the output agrees with the reference before the call is made, so its check cannot fail. "
    "Choose inputs that the call changes by more than the tolerance."
)
_NOT_RESTORED = (
    "the call changes inputs that `setup` does not make anew. Make them there, or reset them in "
    "`before_call`."
)


class ReferenceCheck:
    checked = Checked.REFERENCE
    first_call_was_right = False
    digests: Digests | None = None
    """They are set only if two calls gave the same bits."""

    def __init__(self, call: Call, request: Take) -> None:
        self._call, self._workload, self._class = call, call.workload, type(call.workload)
        self._method = wall_metric(self._class)
        self._interprets = self._class.interpret is not Workload.interpret
        self._file = _reference_file(request, call.workload.keep_reference)
        self._tolerance = Tolerance.of(call.workload)
        self._expected: Parts = {}
        if not is_tolerance(call.workload.tolerance):
            raise Mistake("its tolerance must be a number, 0 or more.", self._class, "setup")

    def before_timing(self) -> float | None:
        """Check two calls, and return the larger error, or None if all of the output is random.

        The first call shows which tensors are outputs. They are poisoned for the second, so that a
        buffer which held the right values beforehand cannot pass.
        """
        first_error, first_digest = self._check_first_call()
        self.first_call_was_right = True
        if not self._tolerance.can_fail(self._expected):
            self.checked = Checked.NO
        second_error = self._check_second_call(first_digest)
        with self._diagnosing("over many calls, "):
            self._check_draws()
        if first_error is None or second_error is None:
            return None
        return max(first_error, second_error)

    def after_timing(self) -> None:
        """Check one more call, since an input may have drifted or a kernel gone wrong by now."""
        with self._diagnosing("after it was timed, "):
            self._verify(self._parts(self._call.run()))

    def _check_first_call(self) -> tuple[float | None, str]:
        kept = None
        if self._file and self._file.exists():
            kept = torch.load(self._file, map_location=self._workload.device, weights_only=True)
        self._expected = kept or self._fresh_reference()
        paths = list(self._expected)
        if stray := [s for s in self._tolerance.by_path if not any(p.startswith(s) for p in paths)]:
            message = f"it has a tolerance for {some(stray)}, and the parts are {some(paths)}."
            raise Mistake(message, self._class, "tolerance")
        answers = holding_the_answer(self._workload, self._expected, self._tolerance)
        output = self._poisoned_call()
        with self._diagnosing(""):
            parts = self._parts(output)
            try:
                error = self._verify(parts)
            except WrongOutput:
                if not kept:
                    raise
                # A kept reference can pass an output, but only a fresh one can fail it.
                parts = _cloned(parts)
                self._expected = self._fresh_reference()
                error = self._verify(parts)
        output_digest = self._digest(parts)
        poison_tensors(leaves(output).values())
        self._call.forget_unchanged()
        if self._workload.in_place or hasattr(self._workload, "before_call"):
            self._check_restored_buffers(output)
        for buffer in answers:
            self._check_unreturned_buffer(buffer, output)
        return error, output_digest

    def _check_second_call(self, first_digest: str) -> float | None:
        output = self._poisoned_call()
        try:
            with self._diagnosing("once its outputs were poisoned, "):
                error = self._verify(parts := self._parts(output))
        except WrongOutput:
            if self._reads(output):
                raise Mistake(_NOT_IN_PLACE, self._class, self._method) from None
            raise
        if first_digest and first_digest == self._digest(parts):
            self.digests = Digests(self._digest(self._expected), first_digest)
        return error

    def _check_restored_buffers(self, output: Any) -> None:
        """Restoring a buffer undoes its poison, so one that starts out right would always pass."""
        unpoisoned = self._passing(output)
        self._call.ready()
        if not (prefilled := self._passing(output) - unpoisoned):
            return
        tensors = {path for path, part in self._expected.items() if isinstance(part, torch.Tensor)}
        all_prefilled = prefilled == tensors - unpoisoned
        # After `interpret`, there is no telling which buffer a part has come from.
        buffers = [
            leaf
            for path, leaf in leaves(output).items()
            if all_prefilled or (path in prefilled and not self._interprets)
        ]
        if buffers and self._reference_ignores(buffers):
            self._check_with_poisoned(buffers)
        elif all_prefilled:
            raise Mistake(_CANNOT_FAIL, self._class, "setup")

    def _check_unreturned_buffer(self, buffer: torch.Tensor, output: Any) -> None:
        """Poison a buffer that held the answer, in case the output is copied or read from it."""
        if any(leaf is buffer for leaf in leaves(output).values()):
            return
        memory = buffer.data
        # A buffer that the call leaves alone may be an input that equals the answer.
        if output is not None and not is_written(self._call, lambda: memory):
            return
        saved = memory.clone()
        try:
            if self._reference_ignores([buffer]):
                overwrite(memory, saved)
                self._check_with_poisoned([memory])
        finally:
            overwrite(memory, saved)

    def _reference_ignores(self, buffers: Sequence[Any]) -> bool:
        return self._same_reference(self._expected, self._reference_if_any(poisoned=buffers))

    def _check_with_poisoned(self, buffers: Sequence[Any]) -> None:
        call = self._call.ready()
        poison_tensors(buffers)
        output = call()
        try:
            self._verify(self._parts(output))
        except WrongOutput as wrong:
            raise WrongOutput(f"once a buffer that held the answer was poisoned, {wrong}") from None

    def _passing(self, output: Any) -> set[str]:
        """Return the paths of the output's tensors that agree with the reference right now."""
        passing = set()
        with suppress(Exception):  # `interpret` may refuse poisoned values.
            for path, part in self._parts(output).items():
                if isinstance(wanted := self._expected[path], torch.Tensor) and wanted.numel():
                    with suppress(WrongOutput, RuntimeError):
                        self._tolerance.verify({path: part.detach()}, {path: wanted})
                        passing.add(path)
        return passing

    def _check_draws(self) -> None:
        if not (random := self._random_parts()):
            return
        if self._workload.draws < _FEWEST_DRAWS:
            raise Mistake(f"`draws` must be at least {_FEWEST_DRAWS}.", self._class, "draws")
        parts = self._parts(self._call.run())
        if not (per_call := min(parts[path].numel() for path in random)):
            return
        draws: dict[str, list[torch.Tensor]] = {path: [] for path in random}
        for _ in range(max(2, math.ceil(self._workload.draws / per_call))):
            parts = self._parts(self._call.run())
            for path in random:
                draws[path].append(parts[path].clone())
        for path, wanted in random.items():
            dtype = torch.float32 if distribution.probabilities(wanted) is None else torch.int64
            tolerance = self._tolerance.at(path, dtype, parts)
            distribution.verify(torch.stack(draws[path]), wanted, tolerance)

    def _random_parts(self) -> Parts:
        return {path: part for path, part in self._expected.items() if is_random(part)}

    def _verify(self, parts: Parts) -> float | None:
        error = self._tolerance.verify(parts, self._expected)
        for path, wanted in self._random_parts().items():
            distribution.require_shape(parts[path], wanted)
        return error

    def _digest(self, parts: Parts) -> str:
        """Digest the parts that the reference has a value for. A random output has no digest."""
        if self._random_parts():
            return ""
        return digest_of(parts[p] for p, wanted in self._expected.items() if wanted is not None)

    @contextmanager
    def _diagnosing(self, when: str) -> Iterator[None]:
        """Blame the library for a mismatch only if the reference still gives its first answer."""
        try:
            yield
        except WrongOutput as wrong:
            if not self._same_reference(self._expected, again := self._reference_if_any()):
                if again and not self._same_reference(again, self._reference_if_any()):
                    raise Mistake(_UNREPEATABLE, self._class, "reference") from None
                if when:  # The first call had intact inputs, whatever it then did to them.
                    message = _NOT_RESTORED if self._workload.in_place else _NOT_IN_PLACE
                    raise Mistake(message, self._class, self._method) from None
            raise WrongOutput(f"{when}{wrong}") from None

    def _reads(self, output: Any) -> bool:
        """Return whether what the call writes to its output depends on what was there before."""
        if self._workload.in_place or self._random_parts():
            return False
        tensors = (leaf for leaf in leaves(output).values() if isinstance(leaf, torch.Tensor))
        buffers = [tensor for tensor in tensors if tensor.dtype in _FILLABLE]

        def after_filling(value: int) -> torch.Tensor:
            with torch.inference_mode():
                for buffer in buffers:
                    buffer.fill_(value)
            self._call.run()
            return torch.cat([b.flatten()[:_FIRST_VALUES].double().cpu() for b in buffers])

        with suppress(RuntimeError, ValueError):
            one, other = map(after_filling, _FILLS)
            written = (one != _FILLS[0]) | (other != _FILLS[1])
            return bool((written & ~one.isclose(other, 1e-3, equal_nan=True)).any())
        return False

    def _poisoned_call(self) -> Any:
        call = self._call.ready()
        with poisoned_allocations(self._workload.device):
            output = call()
        self._call.synchronize()
        return output

    def _parts(self, output: Any) -> Parts:
        method = "interpret" if self._interprets else self._method
        return self._parts_from(method, self._workload.interpret(output))

    def _parts_from(self, method: str, returned: Any) -> Parts:
        try:
            return parts_of(returned)
        except TypeError as error:
            raise Mistake(f"{error}.", self._class, method) from None

    def _fresh_reference(self) -> Parts:
        expected = self._reference()
        for part in expected.values():
            if _holds_nan(part):
                raise Mistake("the reference holds NaN.", self._class, "reference")
            if is_random(part) and not distribution.can_test(part):
                message = "a distribution must be Categorical or Bernoulli, or have a cdf."
                raise Mistake(message, self._class, "reference")
        if self._file and not any(map(is_random, expected.values())):
            with replacing(self._file) as draft:
                torch.save(expected, draft)
        return expected

    def _reference(self, poisoned: Sequence[Any] = ()) -> Parts:
        self._call.ready()
        poison_tensors(poisoned)
        self._call.synchronize()
        with torch.set_grad_enabled(uses_autograd(self._class, in_reference=True)):
            returned = self._workload.reference(*self._call.params)
        try:
            self._call.synchronize()
        except RuntimeError as error:
            raise Mistake(str(error), self._class, "reference") from None
        return _cloned(self._parts_from("reference", returned))

    def _reference_if_any(self, poisoned: Sequence[Any] = ()) -> Parts:
        """Return no parts if the reference raises, as it may on indices that were overwritten."""
        with suppress(Exception):
            return self._reference(poisoned)
        return {}

    def _same_reference(self, one: Parts, other: Parts) -> bool:
        return self._tolerance.accepts(_comparable(one), _comparable(other))


def _reference_file(request: Take, for_all_versions: bool) -> Path | None:
    """Return where the reference is kept, if it is. Any edit to the workloads changes the name."""
    suite = request.suite
    if suite.references is None or not (for_all_versions or suite.reference_scope):
        return None
    lenders = [borrowed.version for borrowed in suite.borrowed]
    scope = [] if for_all_versions else [suite.reference_scope, *lenders]
    key = digest(_FILE_VERSION, code_digest(*suite.folders), request.shape, *scope)
    return suite.references / f"{request.workload}-{key}.pt"


def _cloned(parts: Parts) -> Parts:
    return {path: p.clone() if isinstance(p, torch.Tensor) else p for path, p in parts.items()}


def _holds_nan(part: Any) -> bool:
    return isinstance(part, torch.Tensor) and part.is_floating_point() and bool(part.isnan().any())


def _comparable(reference: Parts) -> Parts:
    """Replace each distribution by a tensor, and NaN, which poisoned inputs cause, by zero."""
    parts = {}
    for path, part in reference.items():
        if is_random(part):
            table = distribution.probabilities(part)
            part = distribution.example(part) if table is None else table
        parts[path] = part.float().nan_to_num() if _holds_nan(part) else part
    return parts
