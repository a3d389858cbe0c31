"""How an engine's step is stored, attributed and reported, with made-up traces."""

from kernreg.config.workspace import Workspace
from kernreg.model.measurement import Metric
from kernreg.results.codec import as_text, parse
from kernreg.results.store import host_stacks
from stored import DEVICE, sampled
from support import SERIES, Bench, record
from traces import STEP, decode, traced


def test_each_kernel_keeps_its_samples():
    stored = record("1", traced(STEP))
    read = parse(as_text(stored), "a file")
    assert read.measurements == stored.measurements
    assert all(len(k.samples) == 3 for k in read.measurements[decode(32, Metric.GPU_TIME)].kernels)


def test_an_engines_own_torch_starts_no_series(tmp_path):
    library = Workspace(Bench.with_toy(tmp_path, "", {"1": None}, bare=True).root).library("toy")
    stored = record("1", traced(STEP, torch="2.14.0") | {DEVICE: sampled(1e-4)})
    stacks = host_stacks(stored, library)
    assert stacks == [{"torch": "2.9.0"}]
    assert SERIES.on({"torch": "2.9.0"}, {SERIES: stacks}) == SERIES
    assert SERIES.on({"torch": "2.14.0"}, {SERIES: stacks}) != SERIES
