"""Benchmark scripts that run as they are."""

import runpy
import sys
import textwrap
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernreg.patterns import matcher
from kernreg.report.script_cases import abridged
from kernreg.worker.existing.case_names import CaseNames
from repos import Repo
from support import Bench

# These stand-ins have the signatures of the real timers. One test below uses the real triton.
TIMERS = {
    "triton/__init__.py": "from . import testing",
    "triton/testing.py": """
        def do_bench(fn, warmup=25, rep=100, grad_to_none=None, quantiles=None, return_mode="mean"):
            return "its own"
        def do_bench_cudagraph(fn, rep=20, grad_to_none=None, quantiles=None, return_mode="mean"):
            return "its own"
    """,
    "triton/autotuner.py": """
        import triton.testing
        def tune(): return triton.testing.do_bench(lambda: 0)
    """,
    "flashinfer/__init__.py": "",
    "flashinfer/testing/__init__.py": "from .utils import bench_gpu_time",
    "flashinfer/testing/utils.py": """
        def bench_gpu_time(fn, dry_run_iters=None, input_args=(), input_kwargs=None):
            return "its own"
    """,
}


def release(factor=2, seconds=0.002, sizes=(1, 2), timers=TIMERS):
    source = f"""
        import os, time
        SIZES = {sizes}
        def double(x):
            time.sleep({seconds})
            return x * {factor}
    """
    return {"toy/__init__.py": source, **timers}


def with_scripts(root, scripts, releases, settings="", each="processes = 2"):
    tables = "".join(f'[[script]]\npath = "{name}"\n{each}\n' for name in scripts)
    bench = Bench.with_toy(root / "workspace", "", releases, settings + tables)
    Repo(bench.root / "benchmarks/toy").write(scripts)
    bench.env["CUDA_VISIBLE_DEVICES"] = ""
    return bench


def results(bench, version, library="toy"):
    return {str(case): each for case, each in bench.records(library)[version].measurements.items()}


TIMED = """
    import dataclasses, os, sys, tempfile, time
    import torch, triton, toy
    from flashinfer.testing import bench_gpu_time
    from triton.autotuner import tune
    from triton.testing import do_bench_cudagraph

    @dataclasses.dataclass
    class Config:
        rows: int
        dtype: torch.dtype

    def helper(fn, folder, started):
        return do_bench_cudagraph(fn, quantiles=[0.5, 0.2, 0.8])

    def case(config):
        x = torch.randn(config.rows)
        def fused():
            assert tune() == "its own"
            return toy.double(x)
        middle, low, high = helper(fused, tempfile.mkdtemp(dir=os.getcwd()), time.time())
        assert 2 < middle < 1000

    assert sys.argv[1:] == ["--iters", "5"] and tune() == "its own"
    for number, n in enumerate(toy.SIZES):
        x = torch.randn(n)
        assert 2 < triton.testing.do_bench(lambda: toy.double(x)) < 1000
    case(Config(4, torch.half))
    for _ in range(2):
        assert min(bench_gpu_time(toy.double, input_args=(3.0,))) > 2
"""


@pytest.mark.real
@pytest.mark.slow
def test_each_call_of_a_timer_is_a_case_that_is_checked_and_can_be_lost(tmp_path):
    releases = {
        "1.0": release(),
        "1.1": release(seconds=0.03, sizes=(2,)),
        "1.2": release(3, 0.03, (2,)),
    }
    each = 'processes = 1\nargs = ["--iters", "5"]'
    bench = with_scripts(tmp_path, {"bench.py": TIMED}, releases, '[baseline]\nat = "1.0"\n', each)
    bench("kernreg", "run", "toy", "1.0..1.2,1.0")
    names = ["double: n=1", "double: n=2", "fused: config=(rows=4, dtype=float16), fn=fused"]
    names += ["double", "double #2"]
    cases = {f"bench.time_call({name})" for name in names}
    assert results(bench, "1.0").keys() == {*cases, "bench.track_exit_status(all)"}

    rows = bench.json("kernreg", "regressions", "--format", "json", status=1)
    found = {(r["after"], r["verdict"], r["params"]["case"], r["checked"]) for r in rows}
    assert found == {
        ("1.1", "lost", names[0], "no"),
        # With one size fewer, these draw other inputs than the baseline did.
        *(("1.1", "worse", name, "no") for name in names[1:3]),
        *(("1.1", "worse", name, "baseline") for name in names[3:]),
        *(("1.2", "wrong", name, "baseline") for name in names[3:]),
    }
    assert "0 of 2 releases to measure" in (said := bench("kernreg", "run", "toy", "1.0..1.2"))
    assert "listing" not in said


SWEEP = """
    import dataclasses, itertools
    from script_timer import time_it

    @dataclasses.dataclass
    class Plan:
        label: str
        sizes: list

    @dataclasses.dataclass
    class Input:
        x: int
        provider: str

    def one(input):
        time_it(lambda: abs(input.x))

    def sweep(plan, providers, options):
        for provider, _ in providers.items():
            for x, mode in itertools.product(plan.sizes, options["modes"]):
                one(Input(x, provider))

    def main(sizes):
        sweep(Plan("norm", sizes), dict.fromkeys(PROVIDERS), {"modes": ["fwd"], "eps": 0.5})
"""


def test_one_more_size_or_provider_renames_no_other_case(tmp_path, monkeypatch):
    (file := tmp_path / "sweep.py").write_text(textwrap.dedent(SWEEP))

    def names(sizes, providers):
        namer, found = CaseNames(file), []
        timer = SimpleNamespace(time_it=lambda call: found.append(namer.next_for(call)))
        monkeypatch.setitem(sys.modules, "script_timer", timer)
        runpy.run_path(str(file), {"PROVIDERS": providers})["main"](sizes)
        return found

    name = "abs: plan=(label='norm'), options=(eps=0.5), provider='toy', x=8, mode='fwd'"
    assert names([8], ["toy"]) == [name]
    assert name in names([4, 8], ["torch", "toy"])


REPORTED = """
    import torch, triton, triton.testing, toy

    @triton.testing.perf_report(triton.testing.Benchmark(
        x_names=["rows", "columns"], x_vals=[(1, 2), (3, 4)], args={"dtype": "half"},
        line_arg="provider", line_vals=["toy", "torch"], line_names=["Toy", "Torch"], plot_name="p",
    ))
    def benchmark(rows, columns, provider, dtype):
        x, dtype = torch.ones(rows, columns), getattr(torch, dtype)
        fn = (lambda: toy.double(x)) if provider == "toy" else (lambda: x * 2)
        ms, low, high = triton.testing.do_bench(fn, quantiles=[0.5, 0.2, 0.8])
        return 1000 * ms, 1000 * high, 1000 * low

    if __name__ == "__main__":
        benchmark.run(print_data=True)
"""


@pytest.mark.index
@pytest.mark.real
@pytest.mark.slow
def test_the_real_perf_report_names_its_cases(tmp_path):
    settings = 'requires = ["triton", "pandas", "matplotlib"]\n'
    scripts, releases = {"scripts/report.py": REPORTED}, {"1.0": release(timers={})}
    bench = with_scripts(tmp_path, scripts, releases, settings, "processes = 1")
    del bench.env["PIP_NO_INDEX"]
    bench("kernreg", "run", "toy", "1.0", "--no-publish")
    measured = results(bench, "1.0")
    assert measured.pop("report.track_exit_status(all)").samples == (0,)
    assert {name: each.value > 0.002 for name, each in measured.items()} == {
        f"report.time_call(benchmark: {shape}, provider='{who}', dtype='half')": who == "toy"
        for shape in ("rows=1, columns=2", "rows=3, columns=4")
        for who in ("toy", "torch")
    }


PRINTS = """
    import json, toy
    print("starting {")
    rows = [
        {"preset": name, "encode_ms": toy.double(size), "ratio": 12 / toy.double(size), "note": "}"}
        for name, size in zip("ab", toy.SIZES)
    ]
    print(json.dumps(rows, indent=2))
"""
COLUMNS = 'keys = ["preset"]\nlower = ["encode_ms"]\nhigher = ["ratio"]\nprocesses = 2'


def test_printed_columns_are_stored_each_in_its_direction(tmp_path):
    releases = {"1.0": release(2), "1.1": release(6, sizes=(1,))}
    bench = with_scripts(tmp_path, {"codec.py": PRINTS}, releases, each=COLUMNS)
    bench("asv", "run", "HEAD~5..HEAD")
    assert results(bench, "1.0")["codec.track_encode_ms('b')"].samples == (4, 4)
    for words in (("regressions",), ("compare", "toy", "1.0", "1.1", "--measure")):
        rows = bench.json("kernreg", *words, "--format", "json", status=1)
        assert {
            (row["benchmark"], row["params"]["preset"], row["verdict"], row["ratio"], row["unit"])
            for row in rows
            if row["verdict"] != "same"
        } == {
            ("codec.track_encode_ms", "'a'", "worse", 3, "ms"),
            ("codec.track_ratio", "'a'", "worse", 1 / 3, "unit"),
            ("codec.track_encode_ms", "'b'", "lost", None, "ms"),
            ("codec.track_ratio", "'b'", "lost", None, "unit"),
        }
    assert "6 ms" in bench("kernreg", "show", "toy")
    bench("kernreg", "publish")


ROW = 'print({"preset": "a", "encode_ms": 1, "ratio": 2})\n'
ENDINGS = {
    'raise SystemExit("This is for AMD MI35x only")': ("skipped", "This is for AMD MI35x only"),
    'raise RuntimeError("It requires a Blackwell GPU")': ("skipped", "It requires a Blackwell"),
    'print("Skipping: needs SM100")': ("skipped", "Skipping: needs SM100"),
    'import sys; print("CUDA is not available", file=sys.stderr); exit(1)': ("skipped", "CUDA is"),
    'import torch; torch._assert(False, "Codec requires CUDA")': ("skipped", "requires CUDA"),
    "import pytest\ndef test_speed(): ...": ("skipped", "tests for pytest"),
    "from toy import triple": ("skipped", "this version lacks what it imports"),
    "import toy.gone": ("skipped", "No module named 'toy.gone'"),
    "import absent": ("failed", "No module named 'absent'"),
    'raise SystemExit("CUDA and Triton disagree")': ("failed", "status 1: CUDA and Triton"),
    'raise SystemExit("FAILED: only 3 of 8 GPU results match")': ("failed", "only 3 of 8"),
    'assert 0, "CUDA output differs: required atol 1e-3"': ("failed", "CUDA output differs"),
    'import sys; print("no GPU", file=sys.stderr); print("MISMATCH"); exit(1)': ("failed", "MISM"),
    'import argparse; (p := argparse.ArgumentParser()).add_argument("device"); p.parse_args()': (
        "failed",
        "arguments are required",
    ),
    'print("hello")': ("failed", "it printed no row with its `keys`"),
    'print({"preset": 1, "encode_ms": 1, "ratios": 1})': ("failed", "Did you mean ratios?"),
    ROW + ROW.replace("2", "3"): ("failed", "differ in ratio"),
    "import os\n" + ROW.replace('"a"', "os.getpid()"): ("failed", "only some of its runs"),
    ROW + "import toy; toy.double(None)": ("failed", "TypeError: unsupported operand"),
    ROW + "import ctypes; ctypes.string_at(0)": ("failed", "Segmentation fault"),
    ROW + "import time; time.sleep(60)": ("failed", "timed out after 1 s"),
}


@pytest.mark.real
@pytest.mark.slow
def test_a_refusal_is_a_skip_and_a_crash_keeps_the_cases_before_it(tmp_path):
    scripts = {f"s{number}.py": text for number, text in enumerate(ENDINGS)}
    bench = with_scripts(tmp_path, scripts, {"1.0": release()}, each=COLUMNS)
    with (bench.root / "benchmarks/toy/library.toml").open("a") as settings:
        settings.write("timeout = 1\n")  # of the last
    bench("kernreg", "run", "toy", "1.0", status=2)
    measured = results(bench, "1.0")
    for number, (text, (outcome, words)) in enumerate(ENDINGS.items()):
        ending = measured[f"s{number}.track_exit_status(all)"]
        assert (ending.outcome, words in ending.reason) == (outcome, True), (text, ending.reason)
        if text.startswith(f"{ROW}import"):
            assert measured[f"s{number}.track_ratio('a')"].samples == (2, 2)


def test_a_script_that_the_newest_version_lacks_is_a_mistake(tmp_path):
    settings = '[[script]]\npath = "toy/bench.py"\n'
    bench = with_scripts(tmp_path, {}, {"1.0": release(), "1.1": release()}, settings)
    assert "Fix its `path`" in " ".join(bench("kernreg", "run", "toy", "1.0,1.1", status=2).split())
    outcomes = [results(bench, v)["bench.track_exit_status(all)"].outcome for v in ("1.0", "1.1")]
    assert outcomes == ["skipped", "failed"]


FREES = """
    import weakref, torch, triton

    def main():
        for n in (1, 2, 3):
            x = torch.ones(n)
            alive, call = weakref.ref(x), x.neg
            triton.testing.do_bench(call)
            del x, call
            assert alive() is None

    main()
"""


@pytest.mark.real
def test_a_tensor_that_the_script_deletes_is_freed_at_once(tmp_path):
    bench = with_scripts(tmp_path, {"bench.py": FREES}, {"1.0": release()}, each="processes = 1")
    bench("kernreg", "run", "toy", "1.0", "--no-publish")
    assert [each.outcome for each in results(bench, "1.0").values()] == ["ok"] * 4


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('path = "x.sh"', "relative `path` of a Python file"),
        ('path = "../x.py"', "there is no script"),
        ('path = "x.py"\nlowr = ["a"]', "Did you mean lower?"),
        ('path = "x.py"\nkeys = ["a"]', "needs columns in `lower` or `higher`"),
        ('path = "x.py"\nlower = ["a"]\nhigher = ["a"]', "the column a twice"),
        ('path = "x.py"\n[[script]]\npath = "y/x.py"', "two scripts are named x"),
        ('path = "x.py"\nprocesses = 0', "processes must be"),
        ('path = "ops.py"', "a module of workloads has the name ops"),
        ('path = "x.py"\n[baseline]\nat = "main"', "[baseline] needs `at`"),
    ],
)
def test_a_mistake_in_a_table_is_named(toy, table, words):
    with (toy.root / "benchmarks/toy/library.toml").open("a") as settings:
        settings.write(f"[[script]]\n{table}\n")
    assert words in " ".join(toy("kernreg", "list", status=2).split())


HARNESS = """
    import triton, toy
    def sweep(unit, label, config, note):
        for provider in ("a", "b"):
            for n in (1, 10):
                triton.testing.do_bench(lambda: toy.double(n))
    sweep("ms", "rows, in all", {"M": 8, "eps": (1, 2)}, "it's (open")
"""


def test_tables_leave_out_what_all_cases_share_and_a_row_still_selects_its_case(tmp_path):
    bench = with_scripts(tmp_path, {"bench.py": HARNESS}, {"1.0": release()}, each="processes = 1")
    row = "bench(double: …, provider='b', n=1)"
    assert row in bench("kernreg", "run", "toy", "1.0", "--no-publish")
    shown = bench("kernreg", "show", "toy")
    assert "double: …, provider='a', n=10" in shown
    assert shown.count("label='rows, in all', config=(M=8, eps=(1, 2))") == 1
    (chosen,) = filter(matcher([row]), results(bench, "1.0"))
    assert chosen.endswith("provider='b', n=1)")


@given(st.lists(st.text("ab=,( )'[]:1", max_size=30), unique=True, max_size=4))
def test_an_abridged_name_quotes_its_own(names):
    for name, short in zip(names, abridged(names)[0], strict=True):
        assert all(part in name for part in short.split("…"))


def test_a_script_that_calls_no_timer_is_measured_as_a_whole(tmp_path):
    script = {
        "bench.py": "import toy\nassert toy.double(1) == 2\nprint('1 passed, 0 failed')",
        "odd.py": "print('Error: no')",
    }
    releases = {"1.0": release(), "1.1": release(seconds=0.6), "1.2": release(factor=3)}
    bench = with_scripts(tmp_path, script, releases, each="processes = 5")
    bench("kernreg", "run", "toy", "1.0,1.1,1.2", "--no-publish", "--no-confirm", status=2)
    assert len(results(bench, "1.0")[case := "bench.time_call(the whole script)"].samples) == 5
    assert len(results(bench, "1.0")["bench.track_exit_status(all)"].samples) == 5
    assert "AssertionError" in results(bench, "1.2")[case].reason
    assert "Error: no" in results(bench, "1.0")["odd.track_exit_status(all)"].reason
    (row,) = bench.json(
        "kernreg", "compare", "toy", "1.0", "1.1", "-b", "time_call", "--format", "json", status=1
    )
    assert (row["verdict"], row["program"]["counted"]) == ("worse", ["run", "run"])
