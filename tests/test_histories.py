"""The committed results open whole, and show what is known of their libraries."""

import itertools
import json
import re
import shlex
from functools import cache

import pytest
from packaging.version import Version

from kernreg.cli.main import main
from kernreg.config.workspace import Workspace
from kernreg.model.measurement import Case, Metric, Outcome
from kernreg.results.store import Store
from kernreg.results.timelines import stored_timelines
from kernreg.verdict.levels import find_levels
from kernreg.verdict.noise import DEVICE
from support import ROOT

PRESETS = {
    "turboquant_k8v4": (2.032, 0.998182),
    "turboquant_4bit_nc": (2.535, 0.996485),
    "turboquant_k3v4_nc": (2.714, 0.991505),
    "turboquant_3bit_nc": (2.920, 0.985628),
}
H100, H200 = "NVIDIA-H100-80GB-HBM3", "NVIDIA-H200"


@cache
def stored(library):
    return Store(ROOT / "results" / library).records()


def history(library, build="wheel", machine=H200):
    own = machine, build
    return [r for r in stored(library) if (r.series.machine_name, r.series.build) == own]


def device_times(record):
    results = record.measurements.items()
    return {c: each.value for c, each in results if c.metric == Metric.GPU_TIME and each.samples}


@pytest.mark.parametrize(
    ("library", "build", "releases", "shapes"),
    [
        ("vllm", "source", 8, 96),
        ("vllm", "wheel", 7, 66),
        ("sgl-kernel", "wheel", 6, 48),
        ("lmcache", "wheel", 7, 8),
        ("flashinfer", "wheel", 15, 15),
    ],
)
def test_every_shape_of_every_release_is_right(library, build, releases, shapes):
    records = history(library, build)
    assert len(records) >= releases
    for record in records:
        assert len(device_times(record)) >= shapes
        for case, each in record.measurements.items():
            if not re.match(r"token_cat.Nvfp4|norms.HugeRms|sampling.*error", case.benchmark):
                assert (each.outcome, each.provisional) == (Outcome.OK, False)
                assert each.conditions.build.startswith(build)


@pytest.mark.parametrize(
    ("library", "releases", "workloads"), [("sglang", 19, 20), ("triton", 6, 23), ("vllm", 10, 17)]
)
def test_each_serving_kernel_is_right_in_each_release(library, releases, workloads):
    records = history(library, machine=H100)
    counts = (len({case.workload for case in record.measurements}) for record in records)
    assert sum(count >= workloads for count in counts) >= releases
    for record in records:
        for case, each in record.measurements.items():
            early = library == "sglang" and record.revision.version < Version("0.5.14")
            if early and "SplitKV" in case.workload:
                assert each.outcome is Outcome.SKIPPED
            elif (record.revision.name, case.workload) == ("0.35.0", "gemm.Marlin"):
                assert "PTX was compiled with an unsupported toolchain" in each.reason
            else:
                assert each.outcome is Outcome.OK


def test_equal_machine_code_shows_no_step_even_if_it_is_taken_for_new():
    stretches = []
    for name in ("flashinfer", "sglang", "torch", "triton", "vllm"):
        library = Workspace(ROOT).library(name)
        for timeline in stored_timelines(library, Store.of(library)):
            for track in timeline.tracks.values():
                known = (point for point in track if point.samples and point.code)
                for _, points in itertools.groupby(known, lambda point: point.code):
                    if (readings := list(map(DEVICE.read, points)))[1:]:
                        among, everywhere = timeline.families[True], range(len(readings))
                        stretches.append(find_levels(readings, DEVICE, among, everywhere)[0])
    assert len(stretches) > 300
    assert {len(levels) for levels in stretches} == {1}


def test_all_of_diffusers_is_right():
    records = history("diffusers")
    assert len(records) >= 6
    for record in records:
        assert [each.outcome for each in record.measurements.values()] == 8 * [Outcome.OK]


def test_the_results_stay_small():
    assert sum(path.stat().st_size for path in ROOT.glob("results/*/*/*.json")) < 40e6


@pytest.fixture
def regressions(monkeypatch, capsys):
    def rows(*arguments, machine=H200):
        monkeypatch.chdir(ROOT)
        main(["regressions", *arguments, "--machine", machine, "--format", "json"])
        return json.loads(capsys.readouterr().out)

    return rows


def test_sglang_has_each_kernel_from_the_release_that_brought_it():
    firsts = {"SplitKV": "0.5.14", "Fp8": "0.5.19", "Nvfp4": "999"}
    records = history("sglang")
    assert len(records) >= 19
    for record in records:
        assert len({case.workload for case in record.measurements}) == 8
        for case, each in record.measurements.items():
            first = next((firsts[name] for name in firsts if name in case.workload), "0")
            exists = record.revision.version >= Version(first)
            assert each.outcome is (Outcome.OK if exists else Outcome.SKIPPED)
            assert not each.provisional


def test_nunchaku_is_stored_as_unsupported():
    (record,) = history("nunchaku")
    assert all("compute capability" in each.reason for each in record.measurements.values())


def test_flashinfers_decode_regression_is_one_finding(regressions, capsys):
    rows = regressions("flashinfer", "-b", "decode.*gpu_time")
    rows = [row for row in rows if row["ratio"] > 1.1]
    told = {(r["finding"], r["verdict"], r["before"], r["after"], r["fixed_in"]) for r in rows}
    assert told == {(3, "worse", "0.5.3", "0.6.0", "0.6.4")}
    assert len(rows) == 7
    assert min(row["ratio"] for row in rows) > 3.5

    config = ROOT / "benchmarks/flashinfer/asv.conf.json"
    assert main(["regressions", "--config", str(config), "-b", "decode.*gpu_time"]) == 1
    said = capsys.readouterr().out
    assert "Avoid 0.6.0 to 0.6.3: decode.Paged" in said
    assert said.count("decode.Paged, 7 shapes") == 1
    assert "Kernel PrefillWithKVCacheKernel appeared" in said
    assert "Kernel BatchPrefillWithPagedKVCacheKernel vanished" in said


def test_flashinfers_overflow_is_found_with_its_fix(regressions):
    row, _ = regressions("flashinfer", "-b", "HugeRms.*gpu_time")
    assert (row["verdict"], row["after"], row["fixed_in"]) == ("failed", "0.6.7", "0.6.13")
    assert "illegal memory access" in row["reason"]


def test_flashinfers_delta_net_becomes_bound_by_the_host(regressions, capsys):
    row, *_ = regressions("flashinfer", "-b", r"Chunked.time_call\(1, 512")
    assert (row["after"], row["place"], row["fixed_in"]) == ("0.6.14", "host", None)
    assert row["ratio"] > 5
    assert main(["show", "flashinfer", "0.6.14", "-b", "delta_net"]) == 0
    assert len(re.findall(r"\d +host$", capsys.readouterr().out, re.M)) == 3


def test_the_delta_nets_leap_is_laid_to_its_release_though_its_host_was_slow(regressions):
    rows = regressions("flashinfer", "-b", "Chunked.track_host")
    leaps = [row for row in rows if row["before"] == "0.6.13"]
    assert [(row["after"], row["ratio"] > 5) for row in leaps] == 3 * [("0.6.14", True)]


def test_each_report_that_the_docs_offer_can_be_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("PIP_NO_INDEX", "1")  # the diffs of source would fetch every release
    offered = re.findall(r"\| `(\w+ [\d.]+ [^`]+)` \|", (ROOT / "docs/findings.md").read_text())
    assert offered
    for number, words in enumerate(map(shlex.split, offered)):
        assert main(["explain", *words, "-o", str(tmp_path / str(number))]) == 1
        assert "slower" in capsys.readouterr().out.splitlines()[0]


@pytest.mark.parametrize(
    ("library", "bench"), [("lmcache", ""), ("sgl-kernel", ""), ("sglang", "awq")]
)
def test_kernels_that_did_not_change_raise_no_alarm(regressions, library, bench):
    assert regressions(library, "-b", bench) == []


def test_vllms_one_change_in_awq_is_a_cuda_op_three_times_as_fast(regressions):
    rows = [row for row in regressions("vllm") if row["environment"].endswith("source")]
    assert {(row["after"], row["verdict"]) for row in rows} == {("0.35.0", "better")}
    assert not any("Triton" in row["benchmark"] for row in rows)
    grouped = [row["ratio"] for row in rows if row["benchmark"] == "awq.CudaGrouped.track_gpu_time"]
    assert grouped == pytest.approx(6 * [1 / 3.3], rel=0.05)


def test_each_of_vllms_regressions_is_laid_to_one_release(regressions):
    names = [record.revision.name for record in history("vllm", machine=H100)]
    rows = regressions("vllm", machine=H100)
    steps = {(row["before"], row["after"]) for row in rows if row["verdict"] == "worse"}
    assert len(names) == 21
    assert {("0.21.0", "0.22.0"), ("0.30.0", "0.31.0")} <= steps <= {*itertools.pairwise(names)}


def test_vllms_faster_moe_is_not_laid_to_the_release_after_a_slower_card(regressions):
    row, *_ = regressions("vllm", "-b", "moe.BlockFp8.*gpu_time", machine=H100)
    assert (row["verdict"], row["before"], row["after"]) == ("better", "0.24.0", "0.25.1")
    assert "Kernel moe_sum_vec_kernel appeared" in " ".join(row["why"])


def test_sglangs_steps_of_a_few_percent_are_found(regressions):
    rows = regressions("sglang", "-b", r"gpu_time\(16384")
    assert sorted((row["after"], row["verdict"], round(row["ratio"], 2)) for row in rows) == [
        ("0.5.13", "better", 0.74),
        ("0.5.17", "better", 0.97),
        ("0.5.17", "worse", 1.04),
        ("1.0.1", "worse", 1.03),
    ]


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
    own, paired = capsys.readouterr().out.split("of sgl-kernel 0.4.5 against CUDA AWQ of vllm")
    assert len(re.findall(r"µs \([\d.]+ to [\d.]+\)", own)) == paired.count("bit-equal") == 42

    largest = Case("awq.Cuda.track_gpu_time", ("18944", "4736"))
    ours, theirs = (device_times(history(name)[-1])[largest] for name in ("sgl-kernel", "vllm"))
    assert re.search(rf"18944 +4736 +{ours * 1e6:.0f} µs +\d+ µs +{theirs / ours:.2f}×", paired)
    moved = 18944 * 4736 * (4 + 16) + 4736 * (16 + 4)
    assert re.search(rf"18944 +4736 .* {moved / ours / 1e9:.0f} ", own)


def test_tritons_two_known_regressions_name_the_machine_code(regressions):
    assert [r.revision.name for r in history("triton")][:2] == ["3.5.1", "3.6.0"]
    rows = regressions("triton", "-b", r"ColumnMax.track_gpu_time\(8192, 16|MultiHead.track_gpu")
    found = {(row["benchmark"].split(".")[-2], row["after"]): row for row in rows}
    reduction, decode = found["ColumnMax", "3.6.0"], found["MultiHead", "3.7.0"]
    assert (reduction["ratio"], decode["ratio"]) == pytest.approx((5, 1.25), rel=0.03)
    assert (reduction["fixed_in"], decode["fixed_in"]) == (None, "3.8.0")
    assert "96 more instructions" in " ".join(reduction["why"])
    assert "4 more registers" in " ".join(decode["why"])
    assert {(row["same_code"], *row["conditions"]) for row in rows} == {(False,)}


def test_both_gpus_blame_the_same_releases_of_triton(regressions):
    shapes = r"gpu_time\((8192, 16|4096, 4096|8, 2048, 32, 32|4096, 4, 16)"
    one, other = (
        {(r["benchmark"], r["after"]) for r in rows if r["verdict"] == "worse"}
        for rows in (regressions("triton", "-b", shapes, machine=each) for each in (H100, H200))
    )
    assert one >= {each for each in other if "SplitKV" not in each[0]}
    assert ("sglang.verify_attention.Extend.track_gpu_time", "3.9.0") in one


def test_each_torch_ran_on_its_own_libraries_and_brings_tritons_regression(regressions):
    stacks, references = set(), set()
    for record in history("torch"):
        assert {each.outcome for each in record.measurements.values()} == {Outcome.OK}
        versions = next(iter(record.measurements.values())).conditions.versions
        stacks.add((record.revision.name, versions["triton"], versions["nvidia-cudnn-cu13"][:4]))
        references |= {
            (case, each.digests.reference)
            for case, each in record.measurements.items()
            if each.digests
        }
    assert stacks >= {
        ("2.11.0", "3.6.0", "9.19"),
        ("2.12.1", "3.7.1", "9.20"),
        ("2.14.1", "3.8.0", "9.24"),
    }
    assert len(references) == len(dict(references)) > 100

    worse, _ = regressions("torch", "-b", "MultiHead.track_gpu")
    assert worse["conditions"]["triton"] == ["3.6.0", "3.7.1"]
    assert "torch" not in worse["conditions"]


def test_advice_on_a_history_from_source_keeps_to_that_build(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    assert main(["compare", "vllm", "0.34.0", "0.35.0", "--machine", H200]) == 0
    assert "`kernreg run vllm 0.34.0,0.35.0 --build source`" in capsys.readouterr().out
