"""`kernreg diff` on compiled kernels: of wheel files, and of a library's releases."""

import random
import time
import zipfile
from dataclasses import replace

import elves
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from kernreg import limits
from kernreg.binaries.fatbin import Entry, loaded_by
from kernreg.environment.host import cuda_home
from kernreg.errors import KernregError
from kernreg.measure.binaries import read_files, read_wheel
from kernreg.model.kernels import family_of, short_name, without_parameters
from kernreg.model.measurement import Case, Kernel, LaunchConfig
from kernreg.model.targets import TARGETS, driver_for
from kernreg.results.store import Store
from kernreg.verdict.code import differences_between
from support import Bench, make_wheel, measured, ok, record

SM90 = TARGETS["sm90"]
SOURCE = """
template <typename T> __global__ void scale(T* x PARAMETER) { x[threadIdx.x] = BODY; }
template __global__ void scale<float>(float* PARAMETER);
template __global__ void scale<double>(double* PARAMETER);
__global__ void __launch_bounds__(64) NAME(float* x) {
    __shared__ float tile[64];
    tile[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = tile[63 - threadIdx.x];
}
__global__ void stack(float* x, int at) { volatile float own[SIZE]; own[at] = x[0]; x[1] = own[0]; }
"""
OLD = {"PARAMETER": "", "BODY": "2*x[0]", "NAME": "reverse", "SIZE": "32"}
NEW = {"PARAMETER": ", int", "BODY": "sin(x[0])", "NAME": "mirror", "SIZE": "64"}
TARGET_OPTIONS = ("-gencode=arch=compute_90,code=sm_90", "-gencode=arch=compute_80,code=compute_80")
WORKLOADS = """
    from kernreg import Workload

    class W(Workload):
        def setup(self): ...
        def time_call(self): ...
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """The older one is packed with lz4, and the newer one with zstd."""

    def build(words, mode):
        source = SOURCE
        for word, text in words.items():
            source = source.replace(word, text)
        packing = ("-Xfatbin=-compress-all", f"--compress-mode={mode}")
        return elves.built(tmp_path_factory.mktemp("nvcc"), source, *TARGET_OPTIONS, *packing)

    return build(OLD, "speed"), build(NEW, "size")


@pytest.fixture
def bench(tmp_path, libraries):
    releases = {v: {"toy/_C.so": own} for v, own in zip(("1.0", "1.1"), libraries, strict=True)}
    return Bench.with_toy(tmp_path, WORKLOADS, releases)


OLD_WHEEL, NEW_WHEEL = (f"wheels/toy-{version}-py3-none-any.whl" for version in ("1.0", "1.1"))


@elves.needs_nvcc
def test_the_figures_are_those_of_the_source(libraries):
    binaries = read_files([("old", libraries[0])], SM90, "toy")
    configs = {without_parameters(kernel.name): kernel.config for kernel in binaries.kernels}
    assert configs.keys() == {"scale<float>", "scale<double>", "reverse", "stack"}
    assert (configs["reverse"].shared, configs["reverse"].block) == (256, (64, 1, 1))
    assert (configs["stack"].local, configs["stack"].shared, configs["stack"].block) == (128, 0, ())
    assert all(config.registers > 4 and config.instructions > 8 for config in configs.values())
    assert not binaries.ptx


@elves.needs_nvcc
@pytest.mark.real
def test_two_wheel_files_need_no_workspace(bench, tmp_path_factory):
    away, wheels = (
        Bench(tmp_path_factory.mktemp("away")),
        (bench.root / OLD_WHEEL, bench.root / NEW_WHEEL),
    )
    said = away("kernreg", "diff", *wheels, status=1)
    assert "1 unchanged, 3 changed, 0 new and 0 gone" in said  # A new name alone is no change.
    assert "scale: 2 instances differ" in said
    assert "128 more bytes of local memory (128 → 256)" in said
    assert "slower" not in said
    assert "4 unchanged" in away("kernreg", "diff", wheels[0], wheels[0])

    rows = away.json("kernreg", "diff", *wheels, "--format", "json", status=1)
    assert sorted(row["family"] for row in rows) == ["scale", "scale", "stack"]
    stack = next(row for row in rows if row["family"] == "stack")
    assert (stack["gpu"], stack["flags"], stack["after"]["seconds"]) == ("sm90", ["spills"], None)
    assert list(stack["before"]) == ["name", "launches", "seconds", *LaunchConfig._fields]


@elves.needs_nvcc
def test_releases_name_the_workloads_that_launch_a_kernel_and_how_to_measure_them(bench):
    launched = (Kernel("void scale<float>(float*)", 1, 1e-5),)
    results = {Case("ops.W.track_gpu_time", ()): replace(ok(1e-5), kernels=launched)}
    Store(bench.root / "results/toy").add(record("1.0", results))
    said = bench("kernreg", "diff", "toy", "1.0", "1.1", status=1)
    assert said.index("launched by ops.W") < said.index("stack: it spills more")
    assert r"$ kernreg compare toy 1.0 1.1 --measure -b '^ops\.W\b'" in said
    assert "Its Triton and JIT kernels are not compared" in said


@elves.needs_nvcc
def test_a_gpu_with_ptx_alone_gets_its_driver_and_still_sees_a_difference(bench):
    said = bench("kernreg", "diff", OLD_WHEEL, NEW_WHEEL, "--gpu", "SM_100", status=1)
    assert "PTX alone, which has no figures: 4 kernels. The text differs in " in said
    assert "needs a driver for CUDA 1" in said
    assert "The text is the same" in bench(
        "kernreg", "diff", OLD_WHEEL, OLD_WHEEL, "--gpu", "sm100"
    )


@elves.needs_nvcc
@pytest.mark.parametrize(
    ("words", "error"),
    [
        ((OLD_WHEEL, NEW_WHEEL, "--gpu", "gfx950"), "no kernel for gfx950 was found"),
        ((OLD_WHEEL, NEW_WHEEL, "--gpu", "sm35"), "--gpu takes sm80, "),
        ((OLD_WHEEL, NEW_WHEEL, "-b", "W"), "Two wheel files are only read"),
        ((OLD_WHEEL, "benchmarks/toy/library.toml"), "cannot be read as a wheel"),
        ((OLD_WHEEL, "gone.whl"), "gone.whl"),
        (("toy", "1.0", "--keep", "--head-with", "pinned"), "--keep takes releases"),
    ],
)
def test_trouble_ends_with_2(bench, words, error):
    assert error in bench("kernreg", "diff", *words, status=2)


@elves.needs_nvcc
def test_a_damaged_library_is_read_or_refused_at_once(libraries, tmp_path):
    plain = elves.built(
        tmp_path, "__global__ void k(float* x) { x[0] = 1; }", "-arch=sm_90", "--no-compress"
    )
    draw, refused = random.Random(0), 0
    for _ in range(400):
        damaged = bytearray(whole := draw.choice([*libraries, plain]))
        start = whole.index(b"\x50\xed\x55\xba")
        for _ in range(draw.randint(1, 8)):
            places = (range(16, 64), range(start, start + 100), range(start, len(whole) - 8))
            at = draw.choice(draw.choice(places))
            damaged[at : at + 4] = draw.choice([bytes(4), b"\xff" * 4, draw.randbytes(4)])
        began = time.process_time()
        try:
            read_files([("_C.so", bytes(damaged[: draw.choice([None, None, at])]))], SM90, "toy")
        except KernregError as error:
            assert "Fetch or build it again" in str(error)  # noqa: PT017
            refused += 1
        assert time.process_time() - began < limits.PARSING
    assert 200 < refused < 400


@pytest.mark.parametrize(
    ("stated", "count", "error"),
    [
        (limits.UNPACKED_ENTRY + 1, 1, "one source file to over 512 MiB"),
        (limits.UNPACKED_ENTRY, 17, "unpacks to over 8 GiB"),
        (100, 1, "does not unpack to its stated size"),
    ],
)
def test_a_bomb_is_refused_before_it_is_unpacked(stated, count, error):
    bomb = elves.entry(zstandard.compress(bytes(1 << 24)), flags=elves.ZSTD, unpacked=stated)
    with pytest.raises(KernregError, match=error):
        read_files([("_C.so", elves.library(*[elves.fat_binary(bomb)] * count))], SM90, "toy")


def test_an_oversized_wheel_is_refused_by_its_listing(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LIBRARIES", 1 << 10)
    with zipfile.ZipFile(tmp_path / "big.whl", "w") as wheel:
        wheel.writestr("../../_C.so", bytes(2 << 10))
    with pytest.raises(KernregError, match="its libraries take over"):
        read_wheel(tmp_path / "big.whl", SM90)


def test_names_that_demangle_to_too_much_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "KERNEL_NAMES", 1 << 20)
    doubled = "".join(f"S_IS{n}_S{n}_E" for n in "0123456789ABCDEFGHI")
    text = f".entry _Z1f1pIiiE{doubled}()\n{{\n}}".encode()
    with pytest.raises(KernregError, match=r"c\+\+filt cannot read them"):
        read_files(
            [("_C.so", elves.library(elves.fat_binary(elves.entry(text, (9, 0)))))], SM90, "toy"
        )


def ptx_library(text, version=(9, 0)):
    return elves.library(elves.fat_binary(elves.entry(text.encode(), version)))


PTX = ".func (.param .b32 r) f()\n{\nA\n}\n.entry g()\n{\n{\nasm\n}\nB\n}\n.entry h()\n{\nC\n}\n"


@pytest.mark.parametrize(
    ("changed", "status", "said"),
    [
        ({}, 0, "The text is the same"),
        ({"a.so": ptx_library(PTX.replace("A", "D"))}, 1, "The text differs in f."),
        ({"a.so": ptx_library(PTX.replace("B", "D"))}, 1, "The text differs in g."),
        ({"a.so": ptx_library(PTX.translate({103: "h", 104: "g"}))}, 1, "differs in g, h."),
        ({"a.so": ptx_library(PTX, (9, 2))}, 1, "newer than 580. It was 9.0."),
        ({"b.cubin": b"\0other"}, 1, "These differ: b.cubin."),
        ({"c.so": bytes(200)}, 2, "c.so of "),
        ({"c.so": "INPUT(a.so)"}, 0, "Triton and JIT kernels are not compared"),
    ],
)
def test_no_change_of_a_wheels_code_ends_with_0(tmp_path, changed, status, said):
    files = {"a.so": ptx_library(PTX), "b.cubin": b"\0code"}
    make_wheel(tmp_path, "toy", "1.0", files)
    make_wheel(tmp_path, "toy", "1.1", files | changed)
    assert said in Bench(tmp_path)(
        "kernreg", "diff", *sorted(tmp_path.glob("*.whl")), status=status
    )


def test_a_function_that_is_linked_counts_and_a_kernel_that_falls_back_to_ptx_leads(tmp_path):
    def cubin(**texts):
        code = elves.elf({f".text.{name}": 16 * text for name, text in texts.items()})
        return elves.library(elves.fat_binary(elves.entry(code)))

    make_wheel(tmp_path, "toy", "1.0", {"a.so": cubin(linked=b"a", h=b"c")})
    make_wheel(tmp_path, "toy", "1.1", {"a.so": cubin(linked=b"b"), "b.so": ptx_library(PTX)})
    said = Bench(tmp_path)("kernreg", "diff", *sorted(tmp_path.glob("*.whl")), "--all", status=1)
    assert said.index("h: it is now PTX alone") < said.index("linked: it differs")


def test_a_wheel_whose_packing_has_no_bound_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "odd.whl", "w", zipfile.ZIP_BZIP2) as wheel:
        wheel.writestr("_C.so", bytes(100))
    with pytest.raises(KernregError, match="not packed by deflate"):
        read_wheel(tmp_path / "odd.whl", SM90)


def test_text_from_a_wheel_stays_text(tmp_path):
    name = "toy/```\x1b[2J@everyone.so"
    make_wheel(tmp_path, "toy", "1.0", {name: elves.elf({".hip_fatbin": b"x"})})
    make_wheel(tmp_path, "toy", "1.1", {name: elves.elf({".hip_fatbin": b"y"})})
    wheels = sorted(tmp_path.glob("*.whl"))
    for style in ("table", "markdown"):
        said = Bench(tmp_path)("kernreg", "diff", *wheels, "--format", style, status=2)
        assert "not read: 1 file. These differ: toy/```" in said
        assert "\x1b" not in said
    assert "\n````text\n" in said


@pytest.mark.parametrize(
    ("gpu", "loaded"),
    [
        (80, "80"),
        (89, "86"),
        (90, "90a"),
        (100, "100f"),
        (103, "100f"),
        (120, "ptx 89"),
        (75, None),
    ],
)
def test_a_gpu_loads_its_closest_machine_code_or_else_ptx(gpu, loaded):
    def entry(name):
        arch = name.removeprefix("ptx ")
        ptx = (9, 0) if arch != name else None
        return Entry(ptx, int(arch.rstrip("af")), arch.lstrip("0189 6"), 0, 0, "", 0)

    entries = {
        entry(n): n for n in ("80", "86", "90", "90a", "100f", "ptx 80", "ptx 89", "ptx 90a")
    }
    assert entries.get(loaded_by(list(entries), gpu)) == loaded


def test_the_toolkit_is_where_nvcc_lies_even_if_its_headers_are_elsewhere(tmp_path, monkeypatch):
    """The lines are those of conda's nvcc, which finds no header if it is called under TOP."""
    lines = "#$ _HERE_=/env/bin\n#$ _THERE_=/env/bin\n#$ TOP=/env/bin/../targets/x86_64-linux"
    (tmp_path / "nvcc").write_text(f"#!/bin/sh\necho '{lines}' >&2\n")
    (tmp_path / "nvcc").chmod(0o755)
    monkeypatch.delenv("CUDA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert cuda_home() == "/env"


@pytest.mark.real
def test_an_assembler_that_one_workload_sets_does_not_reach_the_next(tmp_path):
    workloads = """
        import os, torch
        from kernreg import Workload

        class W(Workload):
            params, param_names = [1, 2], ["n"]
            device, processes, first_calls = "cpu", 1, 0

            def setup(self, n):
                if n == 1:
                    os.environ["TRITON_PTXAS_PATH"] = "torch/bin/ptxas"  # as Inductor does
            def time_call(self, n):
                return torch.ones(1)
            def track_is_set(self, n):
                return "torch" in os.environ.get("TRITON_PTXAS_PATH", "")
    """
    bench = Bench.with_toy(tmp_path, workloads, {"1": {"toy.py": ""}})
    bench("kernreg", "run", "toy", "1", "-b", "is_set", "--no-publish")
    assert [measured(bench.records()["1"], "W.track_is_set", n).value for n in (1, 2)] == [1, 0]


def test_a_later_ptx_needs_a_later_driver():
    assert driver_for((8, 7)) == "a driver for CUDA 12.8, which is 570 or later"
    assert driver_for((9, 2)) == "a driver for CUDA 13.2, which is newer than 580"


@pytest.mark.parametrize(
    ("name", "instance", "family"),
    [
        (
            "void a::k<float, &(float a::f<float>(float const&)), (a::E)1>(float*)",
            "a::k<float, &(float a::f<float>), (a::E)1>",
            "k",
        ),
        ("std::enable_if<(8)>(0), void>::type a::(anonymous namespace)::k<8>(int)", "a::k<8>", "k"),
        (
            "void cutlass::device_kernel<a::enable_sm90<flash::Fwd<int> > >(P)",
            "cutlass::device_kernel<a::enable_sm90<flash::Fwd<int> > >",
            "Fwd",
        ),
    ],
)
def test_the_names_of_an_instance_and_of_its_family(name, instance, family):
    assert (without_parameters(name), family_of(name)) == (instance, family)
    assert short_name(name) in (family, "device_kernel")


def kernel(name="k", code="a", instructions=100, registers=32, local=0, shared=0, block=()):
    return Kernel(name, 0, 0, LaunchConfig(code, instructions, registers, local, shared, (), block))


@pytest.mark.parametrize(
    ("figures", "flags"),
    [
        ({"instructions": 109}, ()),
        ({"instructions": 110, "local": 8}, ("spills", "grows")),
        ({"registers": 24, "block": (256, 1, 1)}, ()),
        ({"registers": 33}, ("occupancy",)),
        ({"shared": 64 << 10}, ("occupancy",)),
    ],
)
def test_worse_figures_are_flagged(figures, flags):
    (difference,) = differences_between([kernel()], [kernel(code="b", **figures)], SM90)
    assert difference.flags == flags


KERNELS = st.lists(st.builds(kernel, st.sampled_from("fgh"), st.sampled_from("abcd")), unique=True)


@given(KERNELS, KERNELS)
def test_new_code_is_always_a_difference_and_the_order_of_the_sides_only_mirrors(base, head):
    found = differences_between(base, head, SM90)
    new = {k for k in head if k.config not in {old.config for old in base}}
    assert new <= {difference.after for difference in found}
    mirrored = differences_between(head[::-1], base, SM90)
    assert {(d.before, d.after) for d in found} == {(d.after, d.before) for d in mirrored}
    assert not differences_between(base, base[::-1], SM90)
