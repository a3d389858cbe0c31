"""The committed results open whole, and show what is known of their libraries."""

import re

import pytest
from packaging.version import Version

from kernreg.cli.main import main
from kernreg.records import Case, Metric, Outcome
from kernreg.report.summary import changes
from kernreg.results.store import Store
from support import ROOT

PRESETS = {
    "turboquant_k8v4": (2.032, 0.998182),
    "turboquant_4bit_nc": (2.535, 0.996485),
    "turboquant_k3v4_nc": (2.714, 0.991505),
    "turboquant_3bit_nc": (2.920, 0.985628),
}


def history(library, build="wheel"):
    records = Store(ROOT / "results" / library).records()
    return [r for r in records if (r.series.machine_name, r.series.build) == ("NVIDIA-H200", build)]


def device_times(record):
    return {c: each.value for c, each in record.measurements.items() if c.metric == Metric.GPU_TIME}


@pytest.mark.parametrize(
    ("library", "build", "releases", "shapes"),
    [
        ("vllm", "source", 8, 96),
        ("vllm", "wheel", 1, 96),
        ("sgl-kernel", "wheel", 6, 48),
        ("lmcache", "wheel", 7, 8),
    ],
)
def test_every_shape_of_every_release_is_right(library, build, releases, shapes):
    records = history(library, build)
    assert len(records) >= releases
    for record in records:
        assert len(device_times(record)) == shapes
        for each in record.measurements.values():
            assert (each.outcome, each.provisional) == (Outcome.OK, False)
            assert each.conditions.build.startswith(build)


def test_the_results_stay_small():
    assert sum(path.stat().st_size for path in ROOT.glob("results/*/*/*.json")) < 20e6


def test_sglangs_extend_attention_got_faster():
    records = history("sglang")
    assert len(records) >= 19
    for record in records:
        has_split_kv = record.release.version >= Version("0.5.14")
        for case, each in record.measurements.items():
            exists = has_split_kv or "SplitKV" not in case.workload
            assert each.outcome is (Outcome.OK if exists else Outcome.SKIPPED)
            assert not each.provisional
    step = "0.5.12.post1 → 0.5.13: Extend, 5 shapes: device time"
    assert any(line.startswith(step) for line in changes(records, records))


def test_vllms_cuda_op_got_three_times_as_fast():
    records = history("vllm", "source")
    step = r"0\.34\.0 → 0\.35\.0: CudaGrouped, 6 shapes: device time 3\.\d+× to 3\.\d+× faster"
    assert re.search(step, "\n".join(changes(records, records)))


def test_vllms_op_times_the_same_from_its_wheel_and_from_source():
    wheel, source = (device_times(history("vllm", build)[-1]) for build in ("wheel", "source"))
    assert wheel == pytest.approx(source, rel=0.01, abs=0.1e-6)


def test_turboquants_ratios_and_correlations():
    for record in history("lmcache"):
        for case, each in record.measurements.items():
            ratio, correlation = PRESETS[case.params[0].strip("'")]
            assert each.facts["ratio"] == pytest.approx(ratio, abs=5e-4)
            assert each.facts["correlation"] == pytest.approx(correlation, abs=1e-5)


def test_show_sets_two_libraries_side_by_side(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    assert main(["show", "sgl-kernel", "0.4.5", "-b", r"Cuda\."]) == 0
    own, paired = capsys.readouterr().out.split("awq.Cuda of sgl-kernel 0.4.5 / awq.Cuda of vllm")
    assert len(re.findall(r"µs \([\d.]+ to [\d.]+\)", own)) == paired.count("bit-equal") == 42

    largest = Case("awq.Cuda.track_gpu_time", ("18944", "4736"))
    ours, theirs = (device_times(history(name)[-1])[largest] for name in ("sgl-kernel", "vllm"))
    assert re.search(rf"18944 +4736 +{ours * 1e6:.0f} µs / \d+ µs +{theirs / ours:.2f}×", paired)
    moved = 18944 * 4736 * (4 + 16) + 4736 * (16 + 4)
    assert re.search(rf"18944 +4736 .* {moved / ours / 1e9:.0f} ", own)
