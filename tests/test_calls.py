"""Calls that change their inputs, take gradients or draw at random. test_gpu_calls.py has more."""

import math

import pytest
import torch

from kernreg import WrongOutput
from kernreg.errors import Fault
from kernreg.model.measurement import Outcome
from kernreg.worker.checks import distribution
from kernreg.worker.messages import Sample
from support import Bench, documented_checks, make_wheel

EXAMPLES = ["Router", "SiluInPlace", "SoftmaxBackward", "TopKSampling"]
WORKLOAD = """
    import time, types, torch, lib
    from kernreg import Workload

    class W(Workload):
        device = "cpu"
        {attributes}
        def setup(self): {setup}
        def time_call(self): {call}
        def reference(self): {reference}
"""


def test_the_documented_examples_run(tmp_path):
    few = "".join(f"\n{name}.processes = {name}.first_calls = 1" for name in EXAMPLES)
    bench = Bench.with_toy(tmp_path, documented_checks() + few, {"1": None})
    make_wheel(tmp_path / "wheels", "toy", "1", {"sitecustomize.py": ""})  # with all of torch
    bench("kernreg", "run", "-b", "time_call|error|Backward.*first_call")
    outcomes = {str(case): m.outcome for case, m in bench.records()["1"].measurements.items()}
    assert outcomes.pop("ops.TopKSampling.track_error") == "skipped"
    assert list(outcomes.values()) == ["ok"] * 8


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("Router", "top.indices,", "top.indices.flip(-1),", "in part ['experts']"),
        ("Router", "top.values.softmax(-1)", "top.values.softmax(-1) * 1.001", "['weights']"),
        ("SiluInPlace", "functional.silu", "functional.relu", "relative error"),
        ("SoftmaxBackward", "backward(self.dy)", "backward(self.dy * 1.01)", "relative error"),
        ("TopKSampling", "topk(50)", "topk(51)", "probability of zero"),
        ("TopKSampling", "topk(50)", "topk(40)", "distribution of"),
        ("TopKSampling", "topk(50)", "topk(1)", "the same values"),
        ("TopKSampling", "top.values / 0.7", "top.values / 0.9", "distribution of"),
        ("TopKSampling", "choice = ", "torch.manual_seed(1); choice = ", "generator that is stuck"),
        ("TopKSampling", ".squeeze(-1)", ".squeeze(-1).roll(1)", "probability of zero"),
        ("TopKSampling", ".squeeze(-1)", "", "has shape (256, 1)"),
    ],
)
def test_a_fault_in_a_documented_example_is_wrong(take, name, old, new, said):
    assert documented_checks().count(old) == 1
    problem = take(documented_checks().replace(old, new), name=name)
    assert problem.outcome is Outcome.WRONG
    assert said in problem.reason


@pytest.mark.parametrize(
    ("setup", "x"),
    [
        ("self.x = torch.ones(8)", "self.x"),
        ("self.all = [{'x': torch.ones(4, 8)[1]}]", "self.all[0]['x']"),
        ("self.layer = torch.nn.LayerNorm(8)", "self.layer.weight"),
        ("x = torch.ones(8); self.get = lambda: x", "self.get()"),
        ("self.x = torch.inference_mode()(torch.ones)(8)", "self.x"),
    ],
)
def test_every_call_finds_the_inputs_as_they_were(take, setup, x):
    library = """
        import torch
        seen = []
        @torch.inference_mode()
        def halve(x):
            seen.append(float(x[0]))
            return x.mul_(0.5)
    """
    fields = {"setup": setup, "call": f"return lib.halve({x})", "reference": f"return {x} / 2"}
    assert isinstance(
        take(WORKLOAD.format(attributes="in_place = True", **fields), library), Sample
    )
    import lib

    assert len(lib.seen) > 10
    assert set(lib.seen) == {1}


def test_an_input_that_the_call_replaces_is_put_back(take):
    fields = {"setup": "self.x = torch.ones(8)", "reference": "return self.x / 2"}
    call = "self.x = self.x / 2; return self.x"
    assert isinstance(
        take(WORKLOAD.format(attributes="in_place = True", call=call, **fields)), Sample
    )


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        ("self.x.relu_()", "workload"),
        ("self.x.mul_(self.x > 0)", "workload"),
        ("self.right", "library"),
        ("self.right.mul_(0).add_(self.x.relu())", "library"),
    ],
)
def test_a_forgotten_in_place_is_told_from_an_unwritten_buffer(take, call, fault):
    setup = "self.x = torch.randn(8); self.saved = self.x.clone(); self.right = self.x.relu()"
    fields = {"setup": setup, "call": f"return {call}", "reference": "return self.saved.relu()"}
    found = take(WORKLOAD.format(attributes="", **fields))
    assert (found.fault, found.outcome) == (fault, "wrong" if fault == "library" else "failed")


@pytest.mark.parametrize(("size", "right"), [(1000, True), (0, False)])
def test_one_distribution_may_stand_for_many_values(take, size, right):
    call, reference = (
        f"return torch.rand({size}) < 0.3",
        "return torch.distributions.Bernoulli(0.3)",
    )
    taken = take(WORKLOAD.format(attributes="", setup="pass", call=call, reference=reference))
    assert isinstance(taken, Sample) if right else taken.outcome is Outcome.WRONG


def test_restoring_is_not_timed(take):
    fields = {"setup": "self.x = torch.ones(8)", "reference": "return self.x * 2"}
    hook = "in_place = True; before_call = lambda self: time.sleep(0.02)"
    sample = take(WORKLOAD.format(attributes=hook, call="return self.x.mul_(2)", **fields))
    assert sample.values["time_call"] < 0.02


@pytest.mark.parametrize(
    ("attributes", "setup", "call"),
    [
        ("", "", "return torch.autograd.grad((self.x**2).sum(), self.x)"),
        ("", "", "(self.x**2).sum().backward(); return self.x.grad"),
        (
            "",
            "self.y = (self.x**2).sum()",
            "self.y.backward(retain_graph=True); return self.x.grad",
        ),
        ("", "self.x.grad = torch.zeros(8)", "(self.x**2).sum().backward(); return self.x.grad"),
        ("", "", "return [torch.autograd.grad((x**2).sum(), x)[0] for x in [self.x]]"),
        (
            "",
            "self.x = self.x + 0; self.x.retain_grad()",
            "(self.x**2).sum().backward(); return self.x.grad",
        ),
        ("autograd = True", "", "return lib.gradient(self.x)"),
    ],
)
def test_a_backward_pass_is_measured_and_its_gradients_do_not_add_up(take, attributes, setup, call):
    setup = f"self.x = torch.randn(8, requires_grad=True); {setup}"
    library = "import torch\ngradient = lambda x: torch.autograd.grad((x**2).sum(), x)"
    workload = WORKLOAD.format(
        attributes=attributes, setup=setup, call=call, reference="return 2 * self.x"
    )
    assert take(workload, library).values["track_error"] == 0


def test_gradients_are_on_only_where_they_are_needed(take):
    workload = WORKLOAD.format(
        attributes="",
        setup="self.x = torch.randn(8, requires_grad=True)",
        call="assert not torch.is_grad_enabled(); return 2 * self.x",
        reference="return torch.autograd.grad((self.x**2).sum(), self.x)",
    )
    assert take(workload).values["track_error"] == 0


def test_a_reference_that_calls_backward_still_finds_a_wrong_kernel(take):
    workload = WORKLOAD.format(
        attributes="",
        setup="self.x = torch.randn(8, requires_grad=True)",
        call="return 3 * self.x",
        reference="(self.x**2).sum().backward(); return self.x.grad",
    )
    assert take(workload).outcome is Outcome.WRONG


def test_what_comes_before_a_call_may_be_random(take):
    workload = WORKLOAD.format(
        attributes="def before_call(self): self.x = torch.randn(8)",
        setup="pass",
        call="return self.x * 2",
        reference="return self.x + self.x",
    )
    assert take(workload).values["track_error"] == 0


@pytest.mark.parametrize(("rate", "right"), [(0.5, True), (0.6, False)])
def test_state_that_no_copy_restores_gets_a_setup_for_each_call(take, rate, right):
    workload = WORKLOAD.format(
        attributes="in_place = True",
        setup=f"self.x = torch.ones(8); self.step = lib.Momentum(self.x, {rate})",
        call="return self.step()",
        reference="return self.x / 2",
    )
    library = """
        class Momentum:
            def __init__(self, x, rate):
                self.x, self.rate, self.speed = x, rate, 0
            def __call__(self):
                self.speed += 1
                return self.x.sub_(self.rate * self.speed)
    """
    taken = take(workload, library)
    assert taken.renewed if right else taken.outcome is Outcome.WRONG


def test_a_buffer_that_is_restored_starts_out_poisoned(take):
    workload = WORKLOAD.format(
        attributes="in_place = True",
        setup="self.out = torch.empty(8)",
        call="self.out[:4] = 0; return self.out",
        reference="return torch.zeros(8)",
    )
    assert "4 of 8 output values are unwritten" in take(workload).reason


def test_a_kernel_that_goes_wrong_while_it_is_timed_gets_no_time(take):
    workload = WORKLOAD.format(
        attributes="",
        setup="self.calls = 0",
        call="self.calls += 1; return torch.ones(2) * (self.calls < 5)",
        reference="return torch.ones(2)",
    )
    problem = take(workload)
    assert (problem.outcome, problem.fault) == (Outcome.WRONG, Fault.LIBRARY)
    assert problem.reason.startswith("after it was timed")


@pytest.mark.parametrize("seed", range(10))
def test_draws_pass_for_their_own_distribution_and_for_no_other(seed):
    torch.manual_seed(seed)
    kinds, rows = torch.distributions, 1 + seed**2
    logits, shift = 2 * torch.randn(rows, 3 + 10 * seed), torch.rand(rows)
    for right, wrong in [
        (kinds.Categorical(logits=logits), kinds.Categorical(logits=logits / 2)),
        (kinds.Bernoulli(shift / 2), kinds.Bernoulli(shift / 2 + 0.1)),
        (kinds.Normal(shift, 1), kinds.Normal(shift, 1.3)),
        (kinds.Cauchy(shift, 1), kinds.Normal(shift, 1)),
        (kinds.Exponential(1 + shift), kinds.Normal(shift, 1)),
    ]:
        calls = [math.ceil(20_000 / rows)]
        assert distribution.can_test(right)
        distribution.verify(right.sample(calls), right, 0)
        with pytest.raises(WrongOutput):
            distribution.verify(wrong.sample(calls), right, 0)


@pytest.mark.parametrize(
    ("attributes", "setup"),
    [
        ("in_place = True", "self.out = self.x * 2"),
        ("def before_call(self): self.out.copy_(self.x * 2)", "self.out = torch.empty(8)"),
    ],
)
@pytest.mark.parametrize(("written", "outcome"), [(4, Outcome.WRONG), (8, None)])
def test_a_buffer_that_holds_the_answer_beforehand_hides_nothing(
    take, attributes, setup, written, outcome
):
    library = f"def fill(x, out): out[:{written}] = x[:{written}] * 2; return out"
    fields = {"call": "return lib.fill(self.x, self.out)", "reference": "return self.x * 2"}
    setup = f"self.x = torch.randn(8); {setup}"
    taken = take(WORKLOAD.format(attributes=attributes, setup=setup, **fields), library)
    assert getattr(taken, "outcome", None) is outcome


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    ("interpret", "result"),
    [("def interpret(self, _): return self.out", "None"), ("", "self.out + 0")],
)
@pytest.mark.parametrize(("written", "outcome"), [(4, Outcome.WRONG), (8, None)])
def test_an_unreturned_buffer_that_holds_the_answer_hides_nothing(
    take, in_place, interpret, result, written, outcome
):
    library = f"def fill(x, out): out[:{written}] = x[:{written}] * 2"
    workload = WORKLOAD.format(
        attributes=interpret,
        setup=f"self.x = torch.randn(8); self.out = self.x * 2; type(self).in_place = {in_place}",
        call=f"lib.fill(self.x, self.out); return {result}",
        reference="return self.x * 2",
    )
    assert getattr(take(workload, library), "outcome", None) is outcome


def test_an_input_that_equals_the_answer_is_left_as_it_is(take):
    fields = {"call": "return self.x.clone()", "reference": "return self.same"}
    setup = "self.x = torch.randn(8); self.same = self.x.clone()"
    assert not hasattr(take(WORKLOAD.format(attributes="", setup=setup, **fields)), "outcome")


def test_a_call_whose_check_cannot_fail_is_refused(take):
    fields = {"call": "return self.x.mul_(1.001)", "reference": "return self.x * 1.001"}
    workload = WORKLOAD.format(
        attributes="in_place = True", setup="self.x = torch.ones(8)", **fields
    )
    problem = take(workload)
    assert problem.fault == "workload"
    assert "its check cannot fail" in problem.reason


@pytest.mark.parametrize(("attributes", "size"), [("tolerance = 1", 8), ("", 0)])
def test_an_output_that_anything_would_pass_for_is_unchecked(take, attributes, size):
    fields = {"call": "return self.x * 0", "reference": "return self.x * 2"}
    workload = WORKLOAD.format(
        attributes=attributes, setup=f"self.x = torch.ones({size})", **fields
    )
    assert take(workload).checked == "no"
