"""Backward passes, restored inputs and sampling on a real GPU, under each of torch's allocators."""

import textwrap

import pytest
from test_gpu import BYTES, KERNELS, WORKLOADS, WRONG

from kernreg.model.measurement import Outcome
from support import Bench, documented_checks, measured

pytestmark = pytest.mark.gpu

EXAMPLES = ["Router", "SiluInPlace", "SoftmaxBackward", "TopKSampling"]
MORE = """
class Forgetful(Halve):
    in_place = False
    def before_call(self): ...

class Momentum(Workload):
    in_place, processes, first_calls = True, 2, 0

    def setup(self):
        self.x = torch.randn(1 << 20, device=self.device)
        self.x.grad = torch.randn_like(self.x)
        self.optimizer = torch.optim.SGD([self.x], lr=0.5, momentum=0.9)
    def time_call(self):
        self.optimizer.step()
        return self.x
    def reference(self):
        return self.x - 0.5 * self.x.grad

class ForgetfulOfACopy(Forgetful):
    def reference(self):
        return torch.full_like(self.x, 0.5)

class Greedy(TopKSampling):
    def time_call(self):
        return self.logits.argmax(-1)

class BadIndex(Router):
    def reference(self):
        return self.logits[torch.tensor([1000], device=self.device)]

Scale.params = [kind for kind in Scale.params if kind not in ("illegal_access", "hoards_memory")]
for _each in (Scale, Router, SiluInPlace, SoftmaxBackward, TopKSampling):
    _each.processes, _each.first_calls = 2, int(_each is SoftmaxBackward)
"""
SETTINGS = {
    "native": {},
    "driver": {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
    "expandable": {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
    "events": {"KERNREG_TIMER": "events"},
}


@pytest.fixture(
    scope="module",
    params=[pytest.param(mode, marks=pytest.mark.xdist_group(mode)) for mode in SETTINGS],
)
def record(request, tmp_path_factory):
    examples = documented_checks().replace('    device = "cpu"\n', "")
    workloads = "\n".join([textwrap.dedent(WORKLOADS), examples, MORE])
    bench = Bench.with_toy(tmp_path_factory.mktemp("gpu"), workloads, {"1": {"toy.py": KERNELS}})
    said = bench("kernreg", "run", "--no-publish", status=2, **SETTINGS[request.param])
    assert "by the workload's fault" in said
    assert "machine's fault" not in said
    return bench.records()["1"]


def value(record, benchmark, *params):
    measurement = measured(record, benchmark, *params)
    assert measurement.outcome is Outcome.OK, measurement.reason
    return measurement.value


def assert_quicker(record, benchmark, seconds):
    """Events also count the turns that other tests have on the GPU, and a trace does not."""
    taken = value(record, benchmark)
    assert taken > 0
    assert taken < seconds or (Bench.side_by_side and record.series.timer == "events")


def test_what_is_left_unwritten_shows_and_memory_is_counted(record):
    for kind in WRONG:
        assert measured(record, "Scale.time_call", kind).outcome is Outcome.WRONG, kind
    assert value(record, "Scale.track_peak_memory", "right") == 2 * BYTES
    assert value(record, "Scale.track_peak_memory", "three_steps") == 3 * BYTES


def test_the_documented_examples_are_checked_and_timed(record):
    for name in EXAMPLES:
        assert_quicker(record, f"{name}.track_gpu_time", 2e-3)
        assert value(record, f"{name}.time_call") > 0
    assert measured(record, "Greedy.time_call").outcome is Outcome.WRONG


def test_a_backward_pass_is_timed_without_its_forward_pass(record):
    assert value(record, "SoftmaxBackward.track_error") < 1e-4
    assert value(record, "SoftmaxBackward.track_first_call") > 0
    names = " ".join(k.name for k in measured(record, "SoftmaxBackward.track_gpu_time").kernels)
    assert "forward" not in names.lower()
    assert "backward" in names.lower() or record.series.timer == "events"


def test_inputs_are_restored_before_every_call_and_that_is_not_measured(record):
    assert value(record, "Halve.track_gpu_time") > 0
    assert [k.name for k in measured(record, "Halve.track_gpu_time").kernels] in ([], ["_scale"])
    assert value(record, "Halve.track_peak_memory") == BYTES
    assert value(record, "Momentum.track_error") < 1e-6
    assert "normal" not in str(measured(record, "Momentum.track_gpu_time").kernels)
    assert_quicker(record, "Momentum.track_gpu_time", 100e-6)


def test_a_workloads_mistake_on_the_device_is_its_own(record):
    for name, said in (
        ("Forgetful", "in_place = True"),
        ("ForgetfulOfACopy", "in_place = True"),
        ("BadIndex", "mistake in reference"),
    ):
        failure = measured(record, f"{name}.time_call")
        assert failure.fault == "workload"
        assert said in failure.reason
