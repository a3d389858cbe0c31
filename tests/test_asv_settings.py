"""A plain suite's parameters by version, its slow modules, and the keys of asv's config."""

import json

import pytest

from support import Bench

BACKENDS = """
    import toy

    class S:
        params, param_names = [toy.BACKENDS, [1, 2]], ["backend", "n"]
        def track_size(self, backend, n): return n
"""
TWO = {"1.0": {"toy.py": "BACKENDS = ['fast', 'slow']"}, "1.1": {"toy.py": "BACKENDS = ['slow']"}}


def verdicts(bench, *options, status):
    rows = bench.json(
        "kernreg", "compare", "toy", "1.0", "1.1", *options, "--format", "json", status=status
    )
    return {tuple(row["params"].values()): row["verdict"] for row in rows}


def configure(bench, path, **keys):
    config = bench.root / path
    config.write_text(json.dumps(json.loads(config.read_text()) | keys))


@pytest.mark.parametrize("runs", [["kernreg run"], ["kernreg run 1.0", "asv run 1.1^!"], []])
def test_a_backend_that_a_release_drops_is_lost(tmp_path, runs):
    bench = Bench.with_toy(tmp_path, BACKENDS, TWO)
    for command in runs:
        bench(*command.split())
    assert verdicts(bench, *([] if runs else ["--measure"]), status=1) == {
        **{("'fast'", n): "lost" for n in "12"},
        **{("'slow'", n): "same" for n in "12"},
    }


def test_a_value_that_an_edit_drops_is_retired_and_not_lost(tmp_path):
    bench = Bench.with_toy(tmp_path, BACKENDS, TWO)
    bench("kernreg", "run", "1.0", "--no-publish")
    bench.edit("[1, 2]", "[1]")
    bench("kernreg", "run", "1.1", "--no-publish")
    assert verdicts(bench, status=1) == {("'fast'", "1"): "lost", ("'slow'", "1"): "same"}


def test_a_version_that_has_all_its_results_is_not_installed_again_to_be_listed(tmp_path):
    bench = Bench.with_toy(tmp_path, BACKENDS, TWO)
    bench("kernreg", "run", "--no-publish")
    bench("kernreg", "clean")
    assert "0 of 2 releases" in bench("kernreg", "run", "--no-publish")
    assert len({path.read_text() for path in tmp_path.glob(".kernreg/**/toy.py")}) == 1


def test_literal_parameters_need_no_listing_by_version(tmp_path):
    bench = Bench.with_toy(tmp_path, BACKENDS.replace("toy.BACKENDS", "['slow']"), TWO)
    assert "track_size, 2 shapes" in bench("kernreg", "list")


@pytest.mark.real
@pytest.mark.parametrize(
    ("config", "command"),
    [
        ("asv.conf.json", "asv run"),
        ("benchmarks/toy/asv.conf.json", "kernreg run"),
    ],
)
@pytest.mark.slow
def test_the_default_timeout_holds_for_a_benchmark_that_sets_none(tmp_path, config, command):
    suite = """
        import time
        def track_stuck(): return time.sleep(60)
        def track_patient(): return time.sleep(1.5) or 1
        track_patient.timeout = 60
    """
    bench = Bench.with_toy(tmp_path, suite, {"1": {"toy.py": ""}})
    configure(bench, config, default_benchmark_timeout=1)
    bench(*command.split(), "--quick" if "asv" in command else "--no-publish", status=2)
    reasons = {case.metric: each.reason for case, each in bench.records()["1"].measurements.items()}
    assert "timed out after 1 s" in reasons["track_stuck"]
    assert not reasons["track_patient"]


def test_workloads_and_scripts_take_the_default_timeout_too(toy):
    toy.edit("format = 1", 'format = 1\nscript = [{path = "a.py", lower = ["ms"]}]', "library.toml")
    (toy.root / "benchmarks/toy/a.py").write_text("print({'ms': 1})")
    configure(toy, "asv.conf.json", default_benchmark_timeout=77)
    toy("kernreg", "run", "1.0", "-b", "error", "--no-publish")
    listed = json.loads((toy.root / "results/toy/benchmarks.json").read_text())
    assert {each["timeout"] for name, each in listed.items() if name != "version"} == {77}
    configure(toy, "asv.conf.json", default_benchmark_timeout="long")
    assert "must be a number of seconds" in toy("kernreg", "run", status=2)


def test_each_key_that_is_not_obeyed_is_named(measured_toy):
    toy = measured_toy
    assert "obey" not in toy("kernreg", "run", "1.0", "--dry-run")
    configure(
        toy, "asv.conf.json", build_command=["make"], made_up=1, matrix={"req": {"helper": [None]}}
    )
    said = toy("kernreg", "run", "1.0", "--dry-run")
    for words in ("not obey build_command", "not obey made_up", "asv's own commands obey matrix"):
        assert words in said
    said = " ".join(toy("asv", "run", "1.0^!", "-b", "error").split())
    assert "not obey build_command" in said
    assert "obey matrix" not in said


@pytest.mark.real
@pytest.mark.slow
def test_a_slow_module_is_named_and_holds_up_no_command_that_is_about_another(tmp_path):
    bench = Bench.with_toy(tmp_path, "def track_one(): return 1", {"1": {"toy.py": ""}})
    # Since it ignores the signal that asks for its stack, it leaves no line to be named by.
    hang = "import signal, time\nsignal.signal(signal.SIGUSR2, signal.SIG_IGN)\ntime.sleep(999)"
    (tmp_path / "benchmarks/toy/workloads/heavy.py").write_text(
        f"{hang}\ndef track_two(): return 2"
    )
    # A command that waited for the import would outlast this test's own time limit.
    patient = {"KERNREG_IMPORT_TIMEOUT": "900"}
    for command in ("kernreg run -b track_one", "asv run -b ops.track", "kernreg show toy -b ops"):
        said = " ".join(bench(*command.split(), **patient).split())
        assert "heavy: left out, because -b does not name it" in said, command
    said = bench(
        "kernreg",
        "run",
        "-b",
        "track_two|one",
        "--no-publish",
        status=2,
        KERNREG_IMPORT_TIMEOUT="1",
    )
    assert "importing the module heavy: " in said
    assert "timed out after 1 s" in said


@pytest.mark.slow
def test_a_slow_module_is_waited_for_if_the_pattern_matches_one_of_its_parameters(tmp_path):
    bench = Bench.with_toy(tmp_path, "def track_gemm(): return 1", {"1": {"toy.py": ""}})
    slow = "import time\ntime.sleep(2.5)\ndef track_op(op): return 1\n"
    slow += "track_op.params = ['gemm', 'conv']"
    (tmp_path / "benchmarks/toy/workloads/slow.py").write_text(slow)
    bench("kernreg", "run", "-b", "gemm", "--no-publish")
    assert {*map(str, bench.records()["1"].measurements)} == {
        "ops.track_gemm",
        "slow.track_op('gemm')",
    }
