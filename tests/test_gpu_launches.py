"""The machine code of each kind of kernel, and all that is said and done by it."""

import re
import subprocess
import sys
import textwrap
from importlib.util import find_spec

import pytest

from kernreg.model.kernels import code_of, short_name
from kernreg.model.measurement import Count
from repos import Repo
from support import Bench, measured

pytestmark = pytest.mark.gpu

KINDS = """
    import ctypes, functools, pathlib, subprocess, tempfile
    import torch, triton, triton.language as tl

    @triton.jit
    def twice(x, out, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, 2 * tl.load(x + at))

    def by_triton(x):
        out = torch.empty_like(x)
        twice[(32,)](x, out, 128, num_warps=2)
        twice[(1,)](x, out, 4096, num_warps=2)
        return out

    CUDA = '''
    __global__ void spill(const float* x, float* out, int zero) {
        __shared__ float tile[64];
        volatile float stack[100];
        int at = blockIdx.x * 64 + threadIdx.x;
        stack[zero] = tile[threadIdx.x] = x[at];
        __syncthreads();
        out[at] = stack[2 * zero] + tile[threadIdx.x + zero];
    }
    extern "C" void launch(float* x, float* out) { spill<<<64, 64, 512>>>(x, out, 0); }
    '''

    @functools.cache
    def built():
        folder = pathlib.Path(tempfile.mkdtemp())
        (folder / "k.cu").write_text(CUDA)
        command = "nvcc -arch=native --shared -Xcompiler -fPIC k.cu -o k.so"
        subprocess.run(command.split(), cwd=folder, check=True)
        return ctypes.CDLL(folder / "k.so")

    def by_nvcc(x):
        out = torch.empty_like(x)
        built().launch(*(ctypes.c_void_p(each.data_ptr()) for each in (x, out)))
        return out

    def by_torch(x):
        return x + x

    def by_cublas(x):
        return x @ (2 * torch.eye(64, device="cuda"))

    def by_cudnn(x):
        weight = (2 * torch.eye(64, device="cuda")).view(64, 64, 1, 1)
        return torch.cudnn_convolution(
            x.view(1, 64, 8, 8), weight, [0, 0], [1, 1], [1, 1], 1, False, False, False
        ).view(64, 64)

    def by_waiting(x):
        return x * (2 + 0 * x.sum().item())

    @functools.cache
    def captured():
        graph, given = torch.cuda.CUDAGraph(), torch.empty(64, 64, device="cuda")
        with torch.cuda.graph(graph):
            out = given + given
        return graph, given, out

    def by_graph(x):
        graph, given, out = captured()
        given.copy_(x)
        graph.replay()
        return out.clone()

    def by_cute(x):
        from toy import cute
        return cute.double(x)
"""
CUTE = """
    import functools
    import cutlass.cute as cute
    import torch
    from cutlass.cute.runtime import from_dlpack

    class Doubler:
        @cute.kernel
        def kernel(self, x: cute.Tensor, out: cute.Tensor):
            row, column = cute.arch.block_idx()[0], cute.arch.thread_idx()[0]
            out[row, column] = x[row, column] * 2

        @cute.jit
        def __call__(self, x: cute.Tensor, out: cute.Tensor):
            self.kernel(x, out).launch(grid=(64, 1, 1), block=(64, 1, 1))

    @functools.cache
    def compiled():
        sample = from_dlpack(torch.empty(64, 64, device="cuda"))
        return cute.compile(Doubler(), sample, sample)

    def double(x):
        out = torch.empty_like(x)
        compiled()(from_dlpack(x), from_dlpack(out))
        return out
"""
WORKLOAD = """
    import torch
    from kernreg import Workload, import_first

    class W(Workload):
        param_names, params = ["kind"], {kinds}
        compile_ahead, first_calls, processes = True, 0, 3

        def load(self):
            return import_first("toy")

        def setup(self, kind):
            self.call = getattr(self.load(), f"by_{{kind}}")
            self.x = torch.randn({size}, device="cuda")

        def time_call(self, kind):
            return self.call(self.x)

        def reference(self, kind):
            return 2 * self.x
"""
KNOWN = ["triton", "nvcc", "torch", "cublas", "cudnn"]


# The tests of one group go to the same process of pytest, which then measures only once.
@pytest.fixture(
    scope="module", params=[pytest.param("kinds", marks=pytest.mark.xdist_group("kinds"))]
)
def record(tmp_path_factory):
    kinds = [*KNOWN, "waiting", "graph", *["cute"] * bool(find_spec("cutlass"))]
    workload = WORKLOAD.format(kinds=kinds, size="64, 64")
    files = {"toy/__init__.py": KINDS, "toy/cute.py": CUTE}
    bench = Bench.with_toy(tmp_path_factory.mktemp("kinds"), workload, {"1.0": files})
    print(bench("kernreg", "run", "toy", "1.0", "--no-publish"))
    return bench.records()["1.0"]


def kernels(record, kind):
    return measured(record, "W.track_gpu_time", kind).kernels


@pytest.mark.parametrize("kind", [*KNOWN, "cute"])
def test_every_process_finds_the_same_code_for_each_launch(record, kind):
    if kind == "cute" and not find_spec("cutlass"):
        pytest.skip("needs nvidia-cutlass-dsl")
    print(*((each.name, each.config) for each in kernels(record, kind)), sep="\n")
    assert code_of(kernels(record, kind))
    configs = [each.config for each in kernels(record, kind) if not each.is_transfer]
    assert all(each.instructions > 8 and each.registers > 4 for each in configs)
    assert kind != "cute" or short_name(kernels(record, kind)[0].name) == "Doubler"


def test_the_sizes_are_those_of_the_source(record):
    (spill,) = kernels(record, "nvcc")
    assert spill.config[3:] == (400, 64 * 4 + 512, (64, 1, 1), (64, 1, 1))


def test_two_variants_under_one_name_each_have_their_own_code(record):
    small, large = sorted((each.config for each in kernels(record, "triton")), key=lambda c: c[1])
    assert (small.grid, large.grid) == ((32, 1, 1), (1, 1, 1))
    assert small.code != large.code


def test_a_kernel_in_a_replayed_graph_has_the_code_that_it_has_outside(record):
    (replayed,) = (kernel for kernel in kernels(record, "graph") if not kernel.is_transfer)
    (launched,) = kernels(record, "torch")
    assert replayed.config == launched.config
    assert code_of(kernels(record, "graph"))


@pytest.mark.parametrize(
    ("kind", "launches", "waits", "allocations"), [("triton", 2, 0, 1), ("waiting", 3, 1, 2)]
)
def test_what_a_call_asks_of_the_host_is_counted(record, kind, launches, waits, allocations):
    host = measured(record, "W.track_host_time", kind)
    counts = [host.counts[c] for c in (Count.LAUNCHES, Count.SYNCHRONISATIONS, Count.ALLOCATIONS)]
    assert counts == [launches, waits, allocations]
    assert len(host.controls) == 3
    assert host.digests.output


CHURN = """
    import triton
    import triton.language as tl

    @triton.jit(do_not_specialize=["turns"])
    def churn(x, out, turns, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        value = tl.load(x + at)
        total = value
        for _ in range(turns):
            total = {step}
        tl.store(out + at, total)

    def by_churn(x):
        out = x.new_empty(x.shape)
        churn[(len(x) // 1024,)](x, out, {turns}, 1024)
        return out
"""
QUICK, SLOW = "total * 0.5 + value", "(total * 0.5 + value) * 0.5 + value"
ON_CHURN = WORKLOAD.format(kinds=["churn"], size=528 * 1024)


def test_a_change_is_explained_by_its_code_and_the_script_shows_it(tmp_path):
    versions = {"1.0": (QUICK, 3200), "1.1": (SLOW, 3200), "1.2": (SLOW, 4800)}
    files = {v: {"toy.py": CHURN.format(step=s, turns=t)} for v, (s, t) in versions.items()}
    bench = Bench.with_toy(tmp_path, ON_CHURN, files)
    bench("kernreg", "run", "toy", "1.0,1.1,1.2", "--no-publish", "--no-confirm")
    rows = bench.json("kernreg", "regressions", "-b", "gpu_time", "--format", "json", status=1)
    recoded, longer = sorted(rows, key=lambda row: row["after"])
    assert (recoded["same_code"], longer["same_code"]) == (False, True)
    assert re.search(r"churn slowed.* more instructions", " ".join(recoded["why"]))
    assert "the arguments or the machine changed" in " ".join(longer["why"])

    bench("kernreg", "explain", "toy", "1.0", "1.1", "-o", "out", status=1)
    assert f"+        total = {SLOW}" in (tmp_path / "out/source.diff").read_text()
    sites = [
        next(tmp_path.glob(f".kernreg/made-by-kernreg/builds/toy-{v}-*/")) for v in ("1.0", "1.1")
    ]
    command = [sys.executable, tmp_path / "out/reproduce.py", *sites]
    shown = subprocess.run(command, capture_output=True, text=True)
    ratios = re.findall(r"device time.* ([\d.]+)$", shown.stdout, re.MULTILINE)
    assert list(map(float, ratios)) == [pytest.approx(recoded["ratio"], rel=0.02)], shown


def test_a_bisection_tells_each_commit_by_its_code(tmp_path):
    repo, settings = Repo.create(tmp_path / "repo"), '[source.copy]\n"toy.py" = "toy.py"'
    for number in range(8):
        text = textwrap.dedent(CHURN.format(step=SLOW if number >= 3 else QUICK, turns=3200))
        repo.commit(f"Change {number}", {"toy.py": "\n" * number + text})
    bench = Bench.with_toy(tmp_path / "workspace", ON_CHURN, {}, settings)
    command = ("kernreg", "bisect", "toy", "HEAD~7", "HEAD", "--repo", repo.root, "-b", "gpu_time")
    output = bench(*command, status=1)
    assert output.splitlines()[-1].endswith("Change 3")
    assert output.count("by its machine code") == 3
