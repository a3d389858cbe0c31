"""What is said and settled by the machine code of stored launches, and by digests of outputs."""

from dataclasses import replace

import pytest
import torch
from elves import elf
from hypothesis import given
from hypothesis import strategies as st

from kernreg.binaries.cubin import kernels_in
from kernreg.model.kernels import agreed, code_of, short_name
from kernreg.model.measurement import Digests, Kernel, LaunchConfig
from kernreg.worker.checks.outputs import digest_of
from kernreg.worker.timers.spans import Span, summarise
from stored import DEVICE, WALL, sampled

T = 1e-4
CONFIG = LaunchConfig("aaa", 3616, 255, 2200, 1024, (8, 2, 1), (128, 1, 1))
COMPARE = ("compare", "toy", "1", "2")


def launching(seconds, spread=0.002, **changed):
    kernel = Kernel("combine", 1, seconds, config=CONFIG._replace(**changed))
    return sampled(seconds, spread, kernels=(kernel,))


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        (
            {"code": "bbb", "instructions": 4120, "local": 2296},
            "504 more instructions (3,616 → 4,120), 96 more bytes of local memory (2,200 → 2,296)",
        ),
        ({"code": "bbb"}, "different machine code of the same length"),
        ({"code": "bbb", "instructions": 3600, "registers": 128}, "127 fewer registers"),
        ({"grid": (16, 2, 1)}, "another grid (8×2×1 → 16×2×1)"),
        ({}, "the same code and sizes: the arguments or the machine changed"),
    ],
)
def test_a_finding_says_how_its_kernel_changed(stored, changed, said):
    stored.add({DEVICE: [launching(T), launching(1.1 * T, **changed)], WALL: [T, T]})
    for command in (COMPARE, ("regressions",)):
        assert said in stored(*command, status=1)
        rows = stored.rows(*command, status=1)
        assert {row["same_code"] for row in rows} == {not changed}
        (pair,) = rows[0]["kernels"]
        after = {key: pair["after"][key] for key in LaunchConfig._fields}
        sizes = {key: tuple(after[key]) for key in ("grid", "block")}
        assert LaunchConfig(**after | sizes) == CONFIG._replace(**changed)


@pytest.mark.parametrize("base", [sampled(T), launching(T, code="", instructions=0)])
def test_code_that_is_not_known_is_said_to_be_so(stored, base):
    stored.add({DEVICE: [base, launching(1.1 * T)]})
    (row,) = stored.rows(*COMPARE, status=1)
    assert row["same_code"] is None
    assert "The machine code of 1 is not recorded" in row["why"][-1]
    assert "instructions" not in str(row["why"])


def test_of_two_variants_the_one_that_changed_is_named(stored):
    steady = Kernel("combine", 1, 5 * T, config=CONFIG._replace(code="zzz", registers=32))
    sides = [launching(T), launching(2 * T, code="bbb", local=0)]
    stored.add({DEVICE: [sampled(s.value + 5 * T, kernels=(steady, *s.kernels)) for s in sides]})
    (row,) = stored.rows(*COMPARE, status=1)
    assert [(k["before"]["code"], k["after"]["code"]) for k in row["kernels"]] == [("aaa", "bbb")]


def test_the_code_of_a_call_ignores_names_and_order_and_nothing_else():
    one, other = (Kernel(name, 1, T, config=CONFIG._replace(code=name)) for name in "ab")
    copy = Kernel("Memcpy DtoD", 1, T)
    assert code_of([one, other, copy]) == code_of([copy, replace(other, name="moved"), one]) != ""
    variants = ([one], [one, other], [one, copy], [replace(one, launches=2)])
    assert len(set(map(code_of, variants))) == 4
    assert code_of([]) == code_of([one, Kernel("in a graph", 1, T)]) == ""


def test_a_kernel_that_differs_between_processes_has_no_code():
    steady = Kernel("steady", 1, T, config=CONFIG)
    tuned = [Kernel("tuned", 1, 2 * T, config=CONFIG._replace(code=code)) for code in "aab"]
    assert agreed([[steady, each] for each in tuned]) == (Kernel("tuned", 1, 2 * T), steady)


def test_traced_kernels_take_the_recorded_launches_in_order_or_none():
    call = [Span(0, 1000, "k"), Span(2000, 5000, "k"), Span(6000, 8000, "unsteady")]
    configs = {"k": [CONFIG, CONFIG._replace(code="bbb")], "unsteady": [CONFIG, CONFIG]}
    kernels = summarise([call], max, configs).kernels
    assert [each.config and each.config.code for each in kernels] == ["bbb", None, "aaa"]


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("kernel_cutlass_kernel_flashinfergdn_kernelsPrefill_object_at__tensorptrf16_0", "Prefill"),
        ("kernel_cutlass_rms_norm_tensorptrf32gmemo64641_tensorptrf32gmemo64641_0", "rms_norm"),
    ],
)
def test_a_generated_name_loses_its_arguments(name, short):
    assert short_name(name) == short


def test_long_names_are_cut_and_still_differ():
    names = [short_name(f"sm90_xmma_{'tile_' * 20}{stages}") for stages in (3, 4)]
    assert list(map(len, set(names))) == [64, 64]


@given(st.dictionaries(st.from_regex(r"[a-z_]+", fullmatch=True), st.binary()), st.binary())
def test_a_kernels_digest_is_of_its_own_section_alone(kernels, lines):
    sections = {f".text.{name}": code * 16 for name, code in kernels.items()}
    found = dict(kernels_in(elf(sections)))
    assert found == dict(kernels_in(elf({".debug_line": lines, **sections})))
    assert {n: each.instructions for n, each in found.items()} == {
        n: len(code) for n, code in kernels.items()
    }
    assert len({each.digest for each in found.values()}) == len({*kernels.values()})


@given(
    st.sampled_from([torch.uint8, torch.bfloat16, torch.float32, torch.int64]),
    st.binary(min_size=8, max_size=64).map(lambda raw: raw[: len(raw) // 8 * 8]),
    st.data(),
)
def test_any_one_bit_changes_an_outputs_digest(dtype, raw, data):
    other = bytearray(raw)
    other[data.draw(st.integers(0, len(raw) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    first, again, flipped = (
        digest_of([torch.frombuffer(bytearray(each), dtype=dtype)]) for each in (raw, raw, other)
    )
    assert first == again != flipped


ROUNDING = """
    import torch
    from kernreg import Workload

    class W(Workload):
        device = "cpu"
        def setup(self): self.x = torch.randn(64)
        def time_call(self): return {call}
        def reference(self): return self.x.double() / 3
"""


def test_a_repeatable_call_has_digests_which_show_its_rounding(take):
    calls = ("self.x / 3", "self.x / 3", "(self.x / 3).half().float()")
    first, again, rounded = (take(ROUNDING.format(call=call)).digests for call in calls)
    assert first == again
    assert (first.reference == rounded.reference, first.output == rounded.output) == (True, False)
    assert take(ROUNDING.format(call="self.x / 3 + 1e-4 * torch.rand(64)")).digests is None


@pytest.mark.parametrize(
    ("later", "same"), [(("in", "a"), True), (("in", "b"), False), (("new", "b"), None)]
)
def test_other_bits_on_equal_inputs_are_a_note_and_no_failure(stored, later, same):
    stored.add({WALL: [sampled(T, digests=Digests(*each)) for each in (("in", "a"), later)]})
    assert stored.rows(*COMPARE, status=0)[0]["same_output"] is same
    for command in (COMPARE, ("regressions",)):
        said = " ".join(stored(*command, status=0).split())
        assert ("ops.W on box changed in its bits" in said) == (same is False)
