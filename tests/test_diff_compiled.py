"""`kernreg diff` on kernels that Triton and a JIT compile, for GPUs that are not there."""

import json

import pytest
from elves import needs_nvcc
from test_init import Runner

from kernreg.model.measurement import Case
from kernreg.results.store import Store
from repos import Repo
from support import Bench, make_wheel, ok, record

pytestmark = [pytest.mark.real, pytest.mark.index, pytest.mark.slow]

KERNELS = """
    import torch, triton, triton.language as tl

    @triton.jit
    def scale(x, out, BLOCK: tl.constexpr = 256):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, {body})

    @triton.jit
    def copy(x, out, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at))

    tuned = triton.autotune([triton.Config(dict(BLOCK=n)) for n in (128, 256)], key=[])(copy)

    @torch.library.custom_op("toy::scale", mutates_args=(), device_types="cuda")
    def by_scale(x: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda and x.device.type == "cuda"
        out = torch.empty(x.shape, device=x.device)
        scale[lambda meta: (len(x) // meta["BLOCK"],)](x, out)
        return out

    def by_copy(x):
        warps = 8 if "H100" in torch.cuda.get_device_name() else 2
        copy[(4,)](x, x.clone(), 256, num_warps=warps)

    def by_tuning(x):
        try:
            tuned[(4,)](x, x.clone())
        except Exception:
            by_copy(x)

    def by_reading(x):
        copy[(int(by_scale(x).sum().item() == 0) + 1,)](x, x.clone(), 256)

    def by_masking(x):
        if len(x[by_scale(x) > 0]):
            by_copy(x)

    def by_moving(x):
        return by_copy(x) if {value!r} != "1" else 2 * x

    def by_jit(x):
        from tvm_ffi.cpp import load_inline
        source = '''
        __global__ void fill(float* x) {{ x[threadIdx.x] = {value}; }}
        void run(tvm::ffi::TensorView x) {{ fill<<<1, 32>>>((float*)x.data_ptr()); }}
        '''
        load_inline("fill", cuda_sources=source, functions="run").run(x)
"""
QUICK = KERNELS.format(body="2 * tl.load(x + at)", value="1")
LONG = KERNELS.format(body="tl.sin(tl.load(x + at))", value="sinf(x[0])")
WORKLOADS = """
    import os, torch
    from kernreg import Workload, import_first

    class _Call(Workload):
        def setup(self):
            assert os.environ["KERNREG_COMPILE_ONLY"] == "1"
            self.x = torch.randn(1024).to(self.device)
        def time_call(self):
            return getattr(import_first("toy"), f"by_{type(self).__name__.lower()}")(self.x)

    class Scale(_Call): ...
    class Copy(_Call): ...
    class Tuning(_Call): ...
    class Reading(_Call): ...
    class Masking(_Call): ...
    class Moving(_Call): ...
    class Jit(_Call): ...
"""
SETTINGS = """
    requires = ["apache-tvm-ffi==0.1.11", "ninja", "triton==3.6.0"]
    [source.copy]
    "toy.py" = "toy.py"
"""
DIFF = ("kernreg", "diff", "toy", "1.0", "1.1")


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """The toy comes from a folder, and triton from the index."""
    broken = LONG.replace("tl.sin", "tl.no_such_function")
    releases = {"1.0": QUICK, "1.1": LONG, "1.2": LONG, "1.3": broken}
    root = tmp_path_factory.mktemp("compiled")
    bench = Bench.with_toy(
        root, WORKLOADS, dict.fromkeys(releases), f'distribution = "kernreg-toy"\n{SETTINGS}'
    )
    for version, source in releases.items():
        make_wheel(root / "wheels", "kernreg_toy", version, {"toy.py": source})
    del bench.env["PIP_NO_INDEX"]
    return bench


def test_launches_are_compared_and_what_needs_a_gpu_is_listed(bench):
    said = bench(*DIFF, "-b", "Scale|Copy|ing", status=1)
    assert "1 launch the same code, and 2 differ" in said
    assert "grows; launched by ops.Scale" in said
    assert "copy: it differs; launched by ops.Moving\n      it is new" in said
    assert "Unchanged: ops.Copy." in said
    assert "Not compared: ops.Tuning: copy tunes itself by timing." in said
    assert (
        "Not compared: ops.Masking, ops.Reading: it reads values that a kernel may have computed."
        in said
    )
    assert r"$ kernreg compare toy 1.0 1.1 --measure -b '^ops\.Scale\b'" in said
    assert not (bench.root / "results").exists()


def test_a_head_that_no_longer_compiles_is_trouble(bench):
    said = bench("kernreg", "diff", "toy", "1.2", "1.3", "-b", "Scale|Copy", status=2)
    assert "error: ops.Scale could be compiled only in toy 1.2" in said


@needs_nvcc
def test_the_kernels_of_a_jit_are_built_and_not_loaded(bench):
    (row,) = bench.json(*DIFF, "-b", "Jit", "--format", "json", status=1)
    assert (row["family"], row["workloads"], row["after"]["grid"]) == ("fill", ["ops.Jit"], None)
    assert "grows" in row["flags"]
    said = bench("kernreg", "diff", "toy", "1.1", "1.1", "-b", "Jit")
    assert "The grids of a JIT's kernels are not compared, in ops.Jit." in said
    assert "Unchanged" not in said


def test_the_code_for_one_of_amds_gpus_is_kept_and_published(bench):
    command = ("kernreg", "diff", "toy", "1.0", "1.2", "--gpu", "gfx950", "-b", "Scale", "--keep")
    (row,) = bench.json(*command, "--format", "json", status=1)
    assert (row["after"]["grid"], row["after"]["block"]) == ([4, 1, 1], [256, 1, 1])
    assert row["after"]["instructions"] > row["before"]["instructions"] > 0
    stored = bench.root / "results/toy/compiled.jsonl"
    assert [json.loads(line)["release"] for line in stored.read_text().splitlines()] == [
        "1.0",
        "1.1",
        "1.2",
    ]

    Store(stored.parent).add(record("1.0", {Case("ops.Scale.time_call", ()): ok(1e-5)}))
    Store(stored.parent).write_benchmark_list()
    bench("kernreg", "publish")
    page = (bench.root / "html/kernreg/toy/ops.Scale.html").read_text()
    assert "Machine code for gfx950: compiled, and never timed" in page
    assert "1.1 to 1.2" in page


def test_the_gate_comments_with_the_diff_of_a_pull_request(tmp_path):
    repo = Repo.create(tmp_path / "repo")
    repo.commit("Begin", {"mine/__init__.py": "", ".gitignore": "home"})
    bench = Bench(repo.root)
    bench("kernreg", "init", "--github")
    settings = repo.root / "benchmarks/mine/library.toml"  # The tests' own Python has no triton.
    settings.write_text(
        settings.read_text().replace("requires = []", 'requires = ["triton==3.6.0"]')
    )
    repo.commit("Track the kernels")
    kernel = repo.root / "benchmarks/mine/example_kernel.py"
    kernel.write_text(kernel.read_text().replace("num_warps=8", "num_warps=1"))
    repo.commit("Take fewer warps")
    step = Runner(bench, "gate", tmp_path / "runner")
    step("Diff the machine code", GPU="sm100")
    step("Post the diff", GITHUB_REPOSITORY="a/b", NUMBER="7", COMMENTS="", **step.outputs())
    comment = (repo.root / "code.md").read_text()
    assert comment.startswith("### Machine code")
    assert "for sm100" in comment
    assert "rms_norm_kernel: 2 instances differ" in comment
    assert (step.temp / "calls").read_text().endswith("issues/7/comments --field body=@code.md\n")
