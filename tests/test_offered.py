"""The benchmarks that `kernreg init` finds in a repository."""

import json

import pytest
from test_scripts import release, results

from kernreg.config.existing import Existing
from repos import Repo
from support import Bench


@pytest.mark.real
@pytest.mark.slow
def test_init_offers_a_repositorys_benchmarks_and_each_commit_runs_its_own(tmp_path):
    repo = Repo.create(tmp_path / "toy")
    script = """
        import triton, toy
        from pathlib import Path
        from sizes import SIZES
        assert Path(__file__).parents[1].joinpath("data/shapes.csv").read_text() == "1"
        if __name__ == "__main__":
            for n in SIZES:
                triton.testing.do_bench(lambda: toy.double(n))
    """
    config = json.dumps({"version": 1, "benchmark_dir": "suite"})
    suite = {"asv/asv.conf.json": config, "asv/suite/__init__.py": "def track_one(): return 1"}
    repo.commit("Start", {**release(), **suite, "tests/test_speed.py": script})
    added = {"benchmark/perf/bench_double.py": script, "benchmark/perf/sizes.py": "SIZES = [1]"}
    repo.commit("Add a script", {**added, "benchmark/data/shapes.csv": "1"})
    repo.commit("Break it", {"benchmark/perf/sizes.py": "SIZES = [1, None, 2]"})
    bench = Bench(repo.root, {"CUDA_VISIBLE_DEVICES": ""})
    said = " ".join(bench("kernreg", "init", "--library", "toy").split())
    assert "the asv suite in asv/suite and 1 script (benchmark/perf/bench_double.py)" in said

    settings = repo.root / "benchmarks/toy/library.toml"
    text = settings.read_text()
    for start in ("workloads =", "[[script]]", "path ="):
        text = text.replace(f"# {start}", start)
    settings.write_text(f"{text}processes = 1\n")
    bench("kernreg", "run", "toy", "HEAD~5..HEAD", "--no-publish")
    first, added, broken = (results(bench, commit[:8]) for commit in repo.hashes)
    assert "nor among this version's files" in first["bench_double.track_exit_status(all)"].reason
    assert first["track_one"].value == 1
    assert added["bench_double.time_call(double: n=1)"].samples
    assert broken["bench_double.time_call(double: n=1)"].samples
    assert "(bench_double.py, line 8)" in broken["bench_double.time_call(double: n=None)"].reason


@pytest.mark.parametrize(
    "text",
    ["ms = do_bench(f)", "def main(): do_bench(f)\nmain()", "if __name__=='__main__': do_bench(f)"],
)
def test_a_script_is_offered_however_it_starts(tmp_path, text):
    Repo(tmp_path).write({"run.py": text, "helper.py": "def time(f):\n    return do_bench(f)"})
    assert Existing.among(tmp_path, ["run.py", "helper.py"]).scripts == ["run.py"]


def test_benchmarks_are_offered_however_they_time_and_their_helper_is_not(tmp_path):
    main = "\nif __name__ == '__main__':\n    run()\n"
    files = {
        "scripts/utils.py": "LOGGER = log()\nprint(do_bench(f))",
        "scripts/benchmark_utils.py": "sys.path.append('..')",
        "scripts/benchmark_norm.py": f"from utils import run\nimport benchmark_utils{main}",
        "scripts/benchmark_rope.py": f"from scripts.benchmark_norm import run{main}",
        "scripts/release.py": main,
    }
    Repo(tmp_path).write(files)
    found = Existing.among(tmp_path, list(files))
    assert found.scripts == ["scripts/benchmark_norm.py", "scripts/benchmark_rope.py"]
    assert found.tables().count("look like benchmarks") == 1
