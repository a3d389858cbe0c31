"""Checking a call against its workload's reference, and telling who is at fault."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from kernreg.model.measurement import Checked, Digests
from kernreg.text import some
from kernreg.worker.attributes import is_tolerance
from kernreg.worker.call import Call, uses_autograd
from kernreg.worker.checks import distribution
from kernreg.worker.checks.digest import digest_of
from kernreg.worker.checks.kept import load_reference, save_reference
from kernreg.worker.checks.outputs import Parts, is_random, leaves, parts_of
from kernreg.worker.checks.poison import poison_tensors, poisoned_allocations
from kernreg.worker.checks.prefilled import holding_the_answer, is_written, overwrite, passes
from kernreg.worker.checks.tolerance import Tolerance, can_fail, has_floats, verify
from kernreg.worker.faults import Mistake
from kernreg.workload import Workload, WrongOutput, wall_metric

_FEWEST_DRAWS = 100
# To see whether a call reads its output: what is put there, and how many values are read back.
_FILLS, _HEAD = (2, -3), 1 << 20
_FILLABLE = (torch.half, torch.bfloat16, torch.float, torch.double, torch.int, torch.long)
_UNREPEATABLE = (
    "it gives another answer each time. It must leave the inputs as they are, and give one of "
    "torch.distributions for a random output."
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

    def __init__(self, call: Call, file: Path | None = None) -> None:
        """A slow reference is kept in `file`."""
        self._call, self._workload, self._file = call, call.workload, file
        self._tolerance = Tolerance.of(call.workload)
        self._expected: Parts = {}
        self.right_at_first = False
        self.digests: Digests | None = None
        if not is_tolerance(call.workload.tolerance):
            raise self._mistake("it sets a tolerance that is no number from 0 on.", "setup")

    def before_timing(self) -> float | None:
        """The larger error of two calls. None if all of the output is random.

        The first shows which tensors are outputs. They are poisoned for the second, so a buffer
        that held the right values beforehand cannot pass.
        """
        kept = load_reference(self._file, self._workload.device)
        self._expected = kept or self._fresh_reference()
        if stray := self._tolerance.strays(self._expected):
            said = (
                f"it has a tolerance for {some(stray)}, and the parts are {some(self._expected)}."
            )
            raise self._mistake(said, "tolerance")
        answers = holding_the_answer(self._workload, self._expected, self._tolerance)
        output = self._poisoned_call()
        with self._diagnosing(""):
            parts = self._parts(output)
            try:
                first = self._verify(parts)
            except WrongOutput:
                if not kept:
                    raise
                # A kept reference can pass an output, but only a fresh one can fail it.
                parts = _copied(parts)
                self._expected = self._fresh_reference()
                first = self._verify(parts)
        bits = self._digest(parts)
        poison_tensors(leaves(output).values())
        self._call.forget_unchanged()
        if self._workload.in_place or hasattr(self._workload, "before_call"):
            self._check_prefilled(output)
        for buffer in answers:
            self._check_unreturned(buffer, output)
        self.right_at_first = True
        self.checked = (
            Checked.REFERENCE if can_fail(self._expected, self._tolerance) else Checked.NO
        )
        del output, parts
        output = self._poisoned_call()
        try:
            with self._diagnosing("once its outputs were poisoned, "):
                second = self._verify(parts := self._parts(output))
        except WrongOutput:
            if self._reads(output):
                raise self._mistake(_NOT_IN_PLACE, wall_metric(type(self._workload))) from None
            raise
        if bits and bits == self._digest(parts):
            self.digests = Digests(self._digest(self._expected), bits)
        del output, parts
        with self._diagnosing("over many calls, "):
            self._check_draws()
        return None if first is None or second is None else max(first, second)

    def after_timing(self) -> None:
        with self._diagnosing("after it was timed, "):
            self._verify(self._parts(self._output()))

    def _check_prefilled(self, output: Any) -> None:
        """Restoring a buffer undoes its poison, so one that starts out right would always pass."""
        unpoisoned = self._passing(output)
        self._call.ready()
        if not (prefilled := self._passing(output) - unpoisoned):
            return
        tensors = {path for path, part in self._expected.items() if isinstance(part, torch.Tensor)}
        is_all = prefilled == tensors - unpoisoned
        # After `interpret`, a part may come from any of the buffers.
        is_raw = type(self._workload).interpret is Workload.interpret
        buffers = [
            t for path, t in leaves(output).items() if is_all or (is_raw and path in prefilled)
        ]
        if buffers and self._agree(self._expected, self._reference_if_any(poisoned=buffers)):
            call = self._call.ready()
            poison_tensors(buffers)
            self._verify_poisoned(call())
        elif is_all:
            raise self._mistake(_CANNOT_FAIL, "setup")

    def _check_unreturned(self, buffer: torch.Tensor, output: Any) -> None:
        """Poison a buffer that held the answer, and that the call does not return as it is.

        The output may be a copy of it, or `interpret` may fetch it.
        """
        if any(leaf is buffer for leaf in leaves(output).values()):
            return
        memory = buffer.data
        # A buffer that the call leaves alone may be an input that equals the answer.
        if output is not None and not is_written(self._call, lambda: memory):
            return
        saved = memory.clone()
        try:
            if self._agree(self._expected, self._reference_if_any(poisoned=[buffer])):
                overwrite(memory, saved)
                call = self._call.ready()
                poison_tensors([memory])
                self._verify_poisoned(call())
        finally:
            overwrite(memory, saved)

    def _verify_poisoned(self, output: Any) -> None:
        try:
            self._verify(self._parts(output))
        except WrongOutput as wrong:
            raise WrongOutput(f"once a buffer that held the answer was poisoned, {wrong}") from None

    def _passing(self, output: Any) -> set[str]:
        """Return the paths of the tensors that agree with the reference as the output is now."""
        passing = set()
        with suppress(Exception):  # `interpret` may refuse poisoned values.
            for path, part in self._parts(output).items():
                if isinstance(wanted := self._expected[path], torch.Tensor) and wanted.numel():
                    passing |= {path} if passes(path, part, wanted, self._tolerance) else set()
        return passing

    def _verify(self, parts: Parts) -> float | None:
        error = verify(parts, self._expected, self._tolerance)
        for path, wanted in self._expected.items():
            if is_random(wanted):
                distribution.require_shape(parts[path], wanted)
        return error

    def _digest(self, parts: Parts) -> str:
        """Of those that the reference has a value for. Empty if any part is random."""
        if any(map(is_random, self._expected.values())):
            return ""
        return digest_of(parts[p] for p, wanted in self._expected.items() if wanted is not None)

    def _check_draws(self) -> None:
        draws: dict[str, list[torch.Tensor]] = {
            path: [] for path, wanted in self._expected.items() if is_random(wanted)
        }
        if not draws:
            return
        if self._workload.draws < _FEWEST_DRAWS:
            raise self._mistake(f"fewer than {_FEWEST_DRAWS} `draws` show nothing.", "draws")
        parts = self._parts(self._output())
        fewest = min(parts[path].numel() for path in draws)
        for _ in range(max(2, math.ceil(self._workload.draws / fewest)) if fewest else 0):
            parts = self._parts(self._output())
            for path, own in draws.items():
                own.append(parts[path].clone())
        for path, own in draws.items():
            wanted = self._expected[path]
            dtype = torch.float32 if distribution.probabilities(wanted) is None else torch.int64
            allowed = self._tolerance.at(path, dtype, beside_floats=has_floats(parts))
            if own:
                distribution.verify(torch.stack(own), wanted, allowed)

    @contextmanager
    def _diagnosing(self, when: str) -> Iterator[None]:
        """A mismatch is the library's only if the reference still gives what it gave."""
        try:
            yield
        except WrongOutput as wrong:
            if not self._agree(self._expected, again := self._reference_if_any()):
                if again and not self._agree(again, self._reference_if_any()):
                    raise self._mistake(_UNREPEATABLE, "reference") from None
                if when:  # a first call had its inputs whole, whatever it did to them
                    said = _NOT_RESTORED if self._workload.in_place else _NOT_IN_PLACE
                    raise self._mistake(said, wall_metric(type(self._workload))) from None
            raise WrongOutput(f"{when}{wrong}") from None

    def _reads(self, output: Any) -> bool:
        """Whether the values that the call writes there depend on those that it finds."""
        if self._workload.in_place or any(map(is_random, self._expected.values())):
            return False
        buffers = [t for t in leaves(output).values() if isinstance(t, torch.Tensor)]
        buffers = [each for each in buffers if each.dtype in _FILLABLE]
        left = []
        with suppress(RuntimeError, ValueError):
            for value in _FILLS:
                with torch.inference_mode():
                    for each in buffers:
                        each.fill_(value)
                self._output()
                left.append(torch.cat([each.flatten()[:_HEAD].double().cpu() for each in buffers]))
            written = (left[0] != _FILLS[0]) | (left[1] != _FILLS[1])
            return bool((written & ~left[0].isclose(left[1], 1e-3, equal_nan=True)).any())
        return False

    def _agree(self, one: Parts, other: Parts) -> bool:
        """Of two references, to within what a second run of one may differ by."""
        try:
            verify(_comparable(one), _comparable(other), self._tolerance)
        except WrongOutput:
            return False
        return True

    def _output(self) -> Any:
        output = self._call.ready()()
        self._call.synchronize()
        return output

    def _poisoned_call(self) -> Any:
        call = self._call.ready()
        with poisoned_allocations(self._workload.device):
            output = call()
        self._call.synchronize()
        return output

    def _parts(self, output: Any) -> Parts:
        own = type(self._workload).interpret is not Workload.interpret
        stage = "interpret" if own else wall_metric(type(self._workload))
        return self._taken_apart(self._workload.interpret(output), stage)

    def _fresh_reference(self) -> Parts:
        expected = self._reference()
        for part in expected.values():
            if _holds_nan(part):
                raise self._mistake("the reference holds NaN.", "reference")
            if is_random(part) and not distribution.can_test(part):
                said = "a distribution must be Categorical or Bernoulli, or have a cdf."
                raise self._mistake(said, "reference")
        if self._file and not any(map(is_random, expected.values())):
            save_reference(self._file, expected)
        return expected

    def _reference(self, poisoned: Sequence[Any] = ()) -> Parts:
        self._call.ready()
        poison_tensors(poisoned)
        self._call.synchronize()
        with torch.set_grad_enabled(uses_autograd(type(self._workload), in_reference=True)):
            whole = self._workload.reference(*self._call.params)
        try:
            self._call.synchronize()
        except RuntimeError as error:
            raise self._mistake(str(error), "reference") from None
        return _copied(self._taken_apart(whole, "reference"))

    def _reference_if_any(self, poisoned: Sequence[Any] = ()) -> Parts:
        """Inputs that were overwritten may be indices that it cannot take."""
        try:
            return self._reference(poisoned)
        except Exception:
            return {}

    def _taken_apart(self, whole: Any, stage: str) -> Parts:
        try:
            return parts_of(whole)
        except TypeError as error:
            raise self._mistake(f"{error}.", stage) from None

    def _mistake(self, message: str, stage: str) -> Mistake:
        return Mistake(message, type(self._workload), stage)


def _copied(parts: Parts) -> Parts:
    return {path: p.clone() if isinstance(p, torch.Tensor) else p for path, p in parts.items()}


def _holds_nan(part: Any) -> bool:
    return isinstance(part, torch.Tensor) and part.is_floating_point() and bool(part.isnan().any())


def _comparable(reference: Parts) -> Parts:
    """With a tensor for each distribution, and with NaN, as of poisoned inputs, equal to itself."""
    parts = {}
    for path, part in reference.items():
        if is_random(part):
            table = distribution.probabilities(part)
            part = distribution.example(part) if table is None else table
        parts[path] = part.float().nan_to_num() if _holds_nan(part) else part
    return parts
