"""Real results open whole, and show what is known of their libraries.

The tests read the frozen workspace. Only the first two read `results/`, and they hold for any
contents, so that measuring breaks no test.
"""

import itertools
import json
import math
import re

import pytest

from kernreg.cli.main import main
from kernreg.privacy import scrub
from kernreg.results.store import Store
from support import FROZEN, ROOT, Bench

H100, H200 = "NVIDIA-H100-80GB-HBM3", "NVIDIA-H200"
LIBRARIES = sorted(folder.name for folder in FROZEN.glob("results/*/"))


def test_each_committed_file_opens():
    for folder in ROOT.glob("results/*/"):
        store = Store(folder)
        assert len(store.records()) == len(store.paths())
        assert not store.caveats().errors


def test_the_committed_results_are_small_and_hold_nothing_private():
    paths = [path for path in ROOT.glob("results/**/*") if path.is_file() and path.suffix != ".md"]
    assert sum(path.stat().st_size for path in paths) < 40e6
    quoted = {
        text for path in paths for text in re.findall(r'"(?:[^"\\]+|\\.)*+"', path.read_text())
    }
    # Stars are replaced, because the scrubber takes what follows one in a glob for a path.
    texts = (json.loads(text).replace("*", "x") for text in quoted)
    assert not [text for text in texts if scrub(text) != text]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Bench.frozen(tmp_path_factory.mktemp("frozen")).root


@pytest.fixture
def kernreg(workspace, monkeypatch, capsys):
    """Return a function that runs a command in the frozen workspace, and returns its output."""
    monkeypatch.chdir(workspace)

    def run(*arguments, status=None):
        ended = main(list(map(str, arguments)))
        said = capsys.readouterr()
        assert ended in ((0, 1, 2) if status is None else (status,)), said
        return said.out

    return run


@pytest.fixture
def regressions(kernreg):
    def rows(*arguments, machine=H200):
        options = ("--machine", machine, "--format", "json")
        return json.loads(kernreg("regressions", *arguments, *options))

    return rows


def raw_results(library):
    """Read format 1 with nothing but `json`. Return each release's results, by series and case."""
    releases = {}
    for path in FROZEN.glob(f"results/{library}/*/*-py*.json"):
        journal = path.with_suffix(".journal")
        # A line without its newline is torn, and holds no result.
        lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
        for document in map(json.loads, [path.read_text(), *lines]):
            results = releases.setdefault(document["kernreg"]["release"], {})
            series = document["params"]["machine"], document["env_name"]
            for benchmark, row in document["results"].items():
                columns = dict(zip(document["result_columns"], row, strict=True))
                shapes = itertools.product(*columns["params"])
                notes = document["kernreg"]["notes"][benchmark]
                cells = zip(shapes, notes, columns["result"], columns["samples"], strict=True)
                for shape, note, value, samples in cells:
                    if note:
                        results[*series, benchmark, shape] = {
                            "value": None if value is None or math.isnan(value) else value,
                            "samples": samples or [],
                            "outcome": note["outcome"],
                            "reason": note.get("reason"),
                        }
    return releases


@pytest.mark.parametrize("library", LIBRARIES)
def test_show_gives_every_value_sample_outcome_and_reason_of_format_1(kernreg, library):
    releases = raw_results(library)
    assert releases
    for release, stored in releases.items():
        rows = json.loads(kernreg("show", library, release, "--format", "json"))
        shown = {
            (row["machine"], row["environment"], row["benchmark"], (*row["params"].values(),)): {
                key: row[key] for key in ("value", "samples", "outcome", "reason")
            }
            for row in rows
        }
        assert len(shown) == len(rows)
        assert shown == stored


def test_the_frozen_results_hold_each_kind_of_evidence():
    """A careless edit of the fixture would otherwise leave the test above with less to prove."""
    releases = [results for library in LIBRARIES for results in raw_results(library).values()]
    outcomes = {result["outcome"] for results in releases for result in results.values()}
    assert outcomes == {"ok", "failed", "skipped"}
    (journal,) = FROZEN.glob("results/*/*/*.journal")
    *lines, torn = journal.read_text().split("\n")
    assert torn
    assert all(f'"{key}"' in "".join(lines) for key in ("code", "controls", "counts"))


def test_flashinfers_decode_regression_is_one_finding(regressions, kernreg):
    rows = regressions("flashinfer", "-b", "decode.*gpu_time")
    rows = [row for row in rows if row["ratio"] > 1.1]
    told = {(row["verdict"], row["before"], row["after"], row["fixed_in"]) for row in rows}
    assert told == {("worse", "0.5.3", "0.6.0", "0.6.4")}
    assert len({row["finding"] for row in rows}) == 1
    assert len(rows) == 4
    assert min(row["ratio"] for row in rows) > 3.5

    config = "benchmarks/flashinfer/asv.conf.json"
    said = kernreg("regressions", "--config", config, "-b", "decode.*gpu_time")
    assert "For paged decode, take 0.6.14 and avoid 0.6.0 to 0.6.3." in said
    assert said.count("decode.Paged, 4 shapes") == 1
    assert "Kernel PrefillWithKVCacheKernel appeared" in said
    assert "Kernel BatchPrefillWithPagedKVCacheKernel vanished" in said


def test_flashinfers_overflow_is_found_with_its_fix(regressions):
    row, *_ = regressions("flashinfer", "-b", "HugeRms.*gpu_time")
    assert (row["verdict"], row["after"], row["fixed_in"]) == ("failed", "0.6.7", "0.6.13")
    assert "illegal memory access" in row["reason"]


def test_flashinfers_delta_net_becomes_bound_by_the_host(regressions, kernreg):
    row, *_ = regressions("flashinfer", "-b", "Chunked.time_call")
    assert (row["after"], row["place"], row["fixed_in"]) == ("0.6.14", "host", None)
    assert row["ratio"] > 5
    shown = kernreg("show", "flashinfer", "0.6.14", "-b", "delta_net", status=0)
    assert re.search(r"\d +host$", shown, re.M)


def test_the_delta_nets_leap_is_laid_to_its_release_though_its_host_was_slow(regressions):
    rows = regressions("flashinfer", "-b", "Chunked.track_host")
    leaps = [row for row in rows if row["before"] == "0.6.13"]
    assert [(row["after"], row["ratio"] > 5) for row in leaps] == [("0.6.14", True)]


@pytest.mark.parametrize(
    "words",
    [
        f"vllm 0.22.1 0.23.0 -b PerGroupFp8.track_gpu --machine {H200}",
        "flashinfer 0.6.13 0.6.14 -b delta_net",
    ],
)
def test_a_report_for_the_maintainers_can_be_written(kernreg, words, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")  # The diff of the source would fetch both releases.
    said = kernreg("explain", *words.split(), "-o", tmp_path / "report", status=1)
    assert "slower" in said.splitlines()[0]


def test_a_kernel_that_did_not_change_raises_no_alarm(regressions):
    assert regressions("sgl-kernel") == []


def test_vllms_one_change_in_awq_is_a_cuda_op_three_times_as_fast(regressions):
    rows = [row for row in regressions("vllm") if row["environment"].endswith("source")]
    assert {(row["after"], row["verdict"]) for row in rows} == {("0.35.0", "better")}
    grouped = [row["ratio"] for row in rows if row["benchmark"] == "awq.CudaGrouped.track_gpu_time"]
    assert grouped == pytest.approx(2 * [1 / 3.3], rel=0.05)


@pytest.mark.parametrize(("machine", "fixed_in"), [(H100, "0.33.0"), (H200, None)])
def test_both_gpus_blame_one_release_and_name_its_machine_code(regressions, machine, fixed_in):
    rows = regressions("vllm", "-b", r"PerGroupFp8.track_gpu_time\(4096", machine=machine)
    (row,) = (row for row in rows if row["ratio"] > 1.1)
    assert (row["before"], row["after"], row["fixed_in"]) == ("0.22.1", "0.23.0", fixed_in)
    assert row["ratio"] == pytest.approx(1.23, rel=0.03)
    assert row["same_code"] is False
    assert "384 fewer instructions" in " ".join(row["why"])
    assert "1 more register" in " ".join(row["why"])


def test_show_sets_two_libraries_side_by_side(kernreg):
    said = kernreg("show", "sgl-kernel", "0.4.5", status=0)
    own, paired = said.split("of sgl-kernel 0.4.5 against grouped CUDA AWQ of vllm")
    assert len(re.findall(r"µs \([\d.]+ to [\d.]+\)", own)) == paired.count("bit-equal") == 2

    largest = H200, "py3.12-trace", "awq.CudaGrouped.track_gpu_time", ("18944", "4736", "128")
    ours = raw_results("sgl-kernel")["0.4.5"][largest]["value"]
    theirs = raw_results("vllm")["0.35.0"][largest]["value"]
    assert re.search(rf"4736 +{ours * 1e6:.0f} µs +\d+ µs +{theirs / ours:.2f}×", paired)
    moved = 18944 * 4736 * (4 + 16) + 18944 // 128 * 4736 * (16 + 4)
    assert re.search(rf"4736 .* {moved / ours / 1e9:.0f} ", own)


def test_advice_on_a_history_from_source_keeps_to_that_build(kernreg):
    said = kernreg("compare", "vllm", "0.34.0", "0.35.0", "--machine", H200, status=0)
    assert "`kernreg run vllm 0.34.0,0.35.0 --build source`" in said
