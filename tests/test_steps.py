"""How an engine's step is stored, attributed and reported, with made-up traces."""

import random
from dataclasses import replace

import pytest

from kernreg.config.workspace import Workspace
from kernreg.model.kinds import KernelKind, kind_of
from kernreg.model.measurement import STEP_TIME, Checked, LaunchConfig, Metric, Outcome, Purpose
from kernreg.model.specs import Definition
from kernreg.model.timeline import Timeline
from kernreg.report.steps import step_lines
from kernreg.results.codec import as_text, parse
from kernreg.results.store import host_stacks
from kernreg.results.timelines import points_of
from kernreg.verdict.changes import Verdict
from kernreg.verdict.judge import Judge
from kernreg.verdict.traces import attribution_of, slower_among
from stored import DEVICE, problem, sampled
from support import SERIES, Bench, record
from traces import CACHE, FLASH, GEMM, LLAMA, SILU, STEP, Traced, decode, traced

TRITON = {name: time for name, time in STEP.items() if name != FLASH}
TRITON |= {"kernel_unified_attention": 1750, "reduce_segments": 62}
CODE = LaunchConfig("abc", 1000, 64, 0, 0, (132,), (128,))
NORM = "void vllm::rms_norm_kernel<c10::BFloat16>(float)"
_VALUES = ((LLAMA,), ("1", "32"), ("1024",), ("{}",))
_DEFINITION = Definition(("model", "batch", "context", "arguments"), "seconds", "1", _VALUES)
TIMELINE = Timeline(
    "toy", "box", "", {decode(1, m).benchmark: _DEFINITION for m in (STEP_TIME, *Metric)}, {}
)


@pytest.fixture
def engine(tmp_path, monkeypatch, capsys):
    return Traced.create(tmp_path, monkeypatch, capsys)


def judged(*sides):
    """Each side is the results of one run, or a list of several runs' results."""
    runs = ([record("1", own) for own in (s if isinstance(s, list) else [s])] for s in sides)
    then, now = (points_of(first.merged(*others)) for first, *others in runs)
    return [Judge(TIMELINE, case)(then[case], now[case]) for case in now]


def slower(before, after, **options):
    found = slower_among(judged(traced(before, **options), traced(after, **options)))
    return [sorted(kernel.group.families) for kernel in found]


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


_DEEP_GEMM = "void deep_gemm::sm90_fp8_gemm_1d2d_impl<0u, 4096u, (deep_gemm::GemmType){}>(float*)"
NAMES = {
    KernelKind.ATTENTION: [
        *(FLASH, CACHE, "kernel_unified_attention", "reduce_segments", "_fwd_kernel"),
        *("_fwd_grouped_kernel_stage1", "void flash::prepare_varlen_num_blocks_kernel<1>(int)"),
        "void flashinfer::BatchPrefillWithPagedKVCacheKernel<flashinfer::KernelTraits<1>>(int)",
    ],
    KernelKind.GEMM: [
        *(GEMM, "void cublasLt::splitKreduce_kernel<32, 16>(int)", _DEEP_GEMM.format(0)),
        *("_w8a8_triton_block_scaled_mm", "void marlin::Marlin<half>(int4 const*)"),
    ],
    KernelKind.MOE: [
        "_router_triton_kernel",
        *("fused_moe_kernel", "void vllm::moe::topkGating<8, 128>(float)", _DEEP_GEMM.format(1)),
        "void cutlass::device_kernel<cutlass::gemm::kernel::GemmUniversal<GroupProblemShape<>>>()",
    ],
    KernelKind.ELEMENTWISE: [
        *(SILU, NORM, "triton_red_fused_moe_forward_rms_norm_0", "_per_token_group_quant_fp8"),
        "void flashinfer::activation::act_and_mul_kernel<__nv_bfloat16>(int)",
        "void at::native::vectorized_elementwise_kernel<4, at::native::FillFunctor<int>>(int)",
    ],
    KernelKind.SAMPLING: [
        *(
            "_gumbel_sample_kernel",
            "void at::native::(anonymous namespace)::cunn_SoftMaxForward<4>",
        ),
        "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<at::native::ArgMaxOps<>>>()",
    ],
    KernelKind.COPYING: ["Memcpy DtoH (Device -> Pinned)", "Memset (Device)"],
    KernelKind.OTHER: ["_compute_slot_mappings_kernel"],
}


def test_a_kernels_name_tells_its_kind():
    expected = {name: kind for kind, names in NAMES.items() for name in names}
    assert {name: kind_of(name) for name in expected} == expected


def test_a_step_reads_as_tokens_per_second_with_the_largest_batch_first():
    before = traced(STEP, 1, spread=0) | traced(STEP, spread=0)
    after = traced(STEP, 1, spread=0) | traced(TRITON, idle=45, spread=0)
    assert step_lines(TIMELINE, judged(before, after)) == [
        "llama-3.1-8b, 32 requests: 5,316 → 5,034 tokens/s (−5.3%). Attention accounts for 4.9%.",
        "llama-3.1-8b, 1 request: 166.1 → 166.1 tokens/s (+0.0%, the same within noise).",
    ]


@pytest.mark.parametrize(
    ("kernels", "options", "said"),
    [
        (STEP, {"idle": 520}, "(−7.7%). Time off the device accounts for 7.7%."),
        (STEP | {GEMM: 3700}, {}, "(+9.1%). GEMM accounts for 9.1%."),
        (TRITON | {GEMM: 4400}, {}, "Attention accounts for 4.8%, and GEMM for 3.1%."),
        (STEP | {FLASH: 2100, GEMM: 4000}, {}, "accounts for 9.3%. GEMM goes 3.1% the other way."),
        (STEP, {"facts": {"model_layers": 80}}, "Only 32 of its 80 layers ran."),
        (STEP, {"facts": {"gpus": 4}}, "one GPU's share of 4, without communication."),
        (STEP, {"checked": Checked.NO}, "The output is unchecked."),
        (STEP, {"facts": {"layers": 8}}, "not comparable: 32 layers ran in 1, and 8 in 1."),
    ],
)
def test_a_steps_line_says_what_moved_and_what_was_left_out(kernels, options, said):
    changes = judged(traced(STEP, spread=0), traced(kernels, spread=0, **options))
    (line,) = step_lines(TIMELINE, changes)
    assert said in line


def test_a_wrong_step_has_its_reason_and_no_rate():
    wrong = dict.fromkeys(traced(STEP), problem(Outcome.WRONG, "The logits differ."))
    lines = step_lines(TIMELINE, judged(traced(STEP), wrong))
    assert lines == ["llama-3.1-8b, 32 requests: wrong. The logits differ."]


def test_shares_come_from_the_run_that_decided():
    later_screen = traced(STEP | {GEMM: 5000}, run=1, purpose=Purpose.SCREEN)
    change = judged(traced(STEP), [traced(TRITON), later_screen])[0]
    first, second, *_ = attribution_of(change).kinds
    assert (first.kind, first.gain) == (KernelKind.ATTENTION, pytest.approx(312e-6, rel=0.02))
    assert abs(second.gain) < 10e-6


def test_confirmations_are_pooled_for_kernels_too():
    def confirmations(*steps):
        return [traced(s, run=n, purpose=Purpose.CONFIRMATION) for n, s in enumerate(steps)]

    change = judged(confirmations(STEP, STEP), confirmations(TRITON, STEP | {FLASH: 1812}))[0]
    whole = attribution_of(change)
    assert change.shift.confirmations == 2
    assert whole.kinds[0].gain == pytest.approx(312e-6, rel=0.02)
    assert abs(whole.off_device) < 5e-6


def test_shares_add_up_and_a_release_against_itself_raises_nothing():
    draw, names = random.Random(0), [name for own in NAMES.values() for name in own]

    def step():
        return {name: 32 * draw.lognormvariate(1.5, 1.5) for name in draw.sample(names, 20)}

    for _ in range(100):
        one, options = step(), {"draw": draw, "spread": draw.choice([0.001, 0.005, 0.02])}
        options["purpose"] = draw.choice(list(Purpose))
        assert not slower(one, one, **options)
        idle = draw.uniform(0, 500)
        change = judged(traced(one, **options), traced(step(), idle=idle, **options))[0]
        whole = attribution_of(change)
        shares = sum(whole.share(group.gain) for group in whole.kinds)
        assert shares + whole.share(whole.off_device) == pytest.approx(1 - 1 / change.shift.ratio)
        assert whole.off_device == pytest.approx((idle - 20) * 1e-6, abs=1e-3 * whole.after)


@pytest.mark.parametrize(
    ("before", "after", "found"),
    [
        ({}, {FLASH: 1680, GEMM: 4020}, [["FlashAttnFwdSm90"]]),
        ({}, {FLASH: 1620}, []),
        ({NORM: 160}, {NORM: 190}, [["rms_norm_kernel"]]),
        # A launch of 1 µs cannot be pinned down to a tenth.
        ({NORM: 32}, {NORM: 37}, []),
        # These gained too little of the step, are no kernels, or need not do the same work.
        ({NORM: 160, GEMM: 90000}, {NORM: 240, GEMM: 90000}, []),
        ({"Memset (Device)": 100}, {"Memset (Device)": 300}, []),
        ({"_compute_slot_mapping_kernel": 100}, {"_gather_block_tables_kernel": 300}, []),
        # Time has moved between two launches that overlap.
        ({NORM: 160}, {NORM: 190, GEMM: 4170}, []),
        # Inductor has numbered its kernels differently, and cuBLAS has swapped two tiles.
        (
            {"triton_poi_fused_2": 100, "triton_poi_fused_3": 400},
            {"triton_poi_fused_2": 400, "triton_poi_fused_3": 100},
            [],
        ),
        ({"nvjet_a": 500, "nvjet_b": 900}, {"nvjet_a": 900, "nvjet_b": 500}, []),
        # One kernel has taken over the work of another.
        ({NORM: 160, "rotary_kernel": 150}, {NORM: 300}, []),
        ({NORM: 160}, {"rmsnorm": 260}, [["rms_norm_kernel", "rmsnorm"]]),
    ],
)
def test_only_a_kernel_that_surely_got_slower_is_reported(before, after, found):
    assert slower(STEP | before, STEP | after) == found


def test_equal_code_that_only_took_time_from_another_stream_is_not_slower():
    assert not slower(STEP, STEP | {FLASH: 1800, GEMM: 3900}, configs={FLASH: CODE})
    assert slower(STEP, STEP | {FLASH: 1800}, configs={FLASH: CODE})


def test_a_kernel_that_varies_between_processes_is_not_slower():
    after, device = traced(STEP | {CACHE: 200}), decode(32, Metric.GPU_TIME)
    wild = (98e-6, 200e-6, 260e-6)
    kernels = [replace(k, samples=wild) if k.name == CACHE else k for k in after[device].kernels]
    assert slower_among(judged(traced(STEP), after))
    after[device] = replace(after[device], kernels=tuple(kernels))
    assert not slower_among(judged(traced(STEP), after))


def test_every_report_of_a_worse_step_sets_the_new_kernels_beside_the_vanished(engine):
    engine.store(traced(STEP, spread=0), traced(TRITON, idle=60, spread=0, torch="2.14.0"))
    compare = ("compare", "toy", "1", "2")
    for command in (compare, (*compare, "--format", "markdown"), ("regressions",)):
        said = engine(*command, status=1)
        assert "5,316 → 5,022 tokens/s (−5.5%). Attention accounts for 4.9%." in said
        assert "Attention: +312 µs, +4.9% of the step. Vanished: FlashAttnFwdSm90 (1.50 ms" in said
        assert "New: kernel_unified_attention (1.75 ms in 32 launches), reduce_segments" in said
        assert "Time off the device: +40 µs, +0.6% of the step." in said
        assert "Stack of the engine: torch 2.11.0 on 1; torch 2.14.0 on 2." in said
    said = engine("explain", "toy", "1", "2", status=1)
    assert "Attention: +312 µs" in said
    assert "reproduce.py" not in said

    row = engine.rows(*compare, status=1)[0]
    assert (row["benchmark"], row["place"]) == (decode().benchmark, "device")
    assert row["stack"] == {"before": {"torch": "2.11.0"}, "after": {"torch": "2.14.0"}}
    assert row["step"]["tokens_per_second"] == pytest.approx([32 / 6020e-6, 32 / 6372e-6])
    assert row["step"]["kinds"][0]["share"] == pytest.approx(312 / 6372)
    assert row["step"]["off_device"]["seconds"] == pytest.approx(40e-6)


def test_a_slower_kernel_is_reported_and_leaves_the_status_alone(engine):
    spilt = {FLASH: CODE._replace(code="def", instructions=1200)}
    slowed = traced(STEP | {FLASH: 1800, GEMM: 3900}, configs=spilt, spread=0)
    first = traced(STEP, configs={FLASH: CODE}, spread=0)
    engine.store(first, slowed, slowed, first)
    line = (
        "FlashAttnFwdSm90: 1.20× slower in 2 than in 1, for llama-3.1-8b, 32 requests; 1.50 ms → "
        "1.80 ms, +5.0% of the device time, with 200 more instructions (1,000 → 1,200)."
    )
    assert line in engine("compare", "toy", "1", "2", status=0)
    assert line in engine("compare", "toy", "1", "2", "--format", "markdown", status=0)
    assert f"{line} Fixed in 4." in engine("regressions", status=0)
    assert "slower in" not in engine("compare", "toy", "2", "3", status=0)
    (row,) = engine.rows("regressions", status=0)
    assert (row["verdict"], row["after"], row["finding"]) == (Verdict.SAME, "2", None)
    assert row["step"]["slower_kernels"][0]["ratio"] == pytest.approx(1.2)


def test_a_screens_slower_kernel_is_a_suspect_until_it_is_measured_again(engine):
    screen = {"purpose": Purpose.SCREEN, "spread": 0}
    engine.store(traced(STEP, **screen), traced(STEP | {FLASH: 1800, GEMM: 3900}, **screen))
    said = engine("regressions", status=0)
    assert "Unconfirmed." in said
    assert "kernreg confirm toy" in said
    engine.store(*[traced(STEP, run=1, purpose=Purpose.CONFIRMATION)] * 2)
    said = engine("regressions", status=0)
    assert "slower" not in said
    assert "kernreg confirm" not in said


def test_other_layers_are_neither_a_change_nor_a_fix(engine):
    halved = traced({name: time / 2 for name, time in STEP.items()}, facts={"layers": 16})
    engine.store(traced(STEP), traced(TRITON), halved)
    assert "not comparable: 32 layers ran in 2, and 16 in 3" in engine(
        "compare", "toy", "2", "3", status=2
    )
    assert {*engine.changes(status=1)} == {("worse", "1", "2", None), ("unsure", "2", "3", None)}


def test_show_and_the_site_give_tokens_per_second(engine):
    cut = {"facts": {"model_layers": 80, "gpus": 4}, "spread": 0}
    engine.store(traced(STEP, **cut), traced(TRITON, **cut))
    said = engine("show", "toy", status=0)
    assert all(text in said for text in ("tokens/s", "5,054", "32 of 80", "communication"))
    engine("publish", status=0)
    page = (engine.bench.root / "html/kernreg/toy/index.html").read_text()
    assert "5,316 → 5,054 tokens/s" in page
    assert "attention accounts for 4.9%" in page


@pytest.mark.parametrize("metric", [STEP_TIME, Metric.GPU_TIME])
@pytest.mark.parametrize("purpose", list(Purpose))
def test_processes_that_all_place_their_buffers_alike_by_chance_show_no_change(metric, purpose):
    """On an H200, one cuBLAS kernel makes a step of one request 3% slower in most processes."""
    case = decode(metric=metric)

    def side(seconds):
        measured = traced(STEP, purpose=purpose)
        return measured | {case: replace(measured[case], samples=(seconds,) * 3)}

    (change,) = (c for c in judged(side(4.83e-3), side(4.98e-3)) if c.case == case)
    assert change.verdict is Verdict.UNSURE
