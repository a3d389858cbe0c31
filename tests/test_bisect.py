"""`kernreg bisect`, with real git, builds and workers."""

import re
import signal

import pytest

from repos import BROKEN, SLOW, WRONG, kernel


def command(repo, good, bad):
    return "kernreg", "bisect", "toy", good, bad, "--repo", repo.root, "--rounds", "1"


def steps(output):
    return re.findall(r"Step \d+: toy-commits (\w+) is (\w+)", output)


@pytest.mark.slow
def test_a_slowdown_is_found_despite_a_broken_commit_and_across_an_interruption(planted):
    bench, repo = planted
    first = bench.start(*command(repo, "HEAD~31", "main"))
    before = ""
    while "Step 2" not in before and (line := first.stdout.readline()):
        before += line
    first.send_signal(signal.SIGKILL)
    before += first.communicate()[0]

    after = bench(*command(repo, "HEAD~31", "main"), status=1)
    assert after.splitlines()[-1] == f"First bad commit: {repo.hashes[SLOW]} Wait <b>longer</b>"
    assert f"https://example.invalid/toy/commit/{repo.hashes[SLOW]}" in after
    assert "Resuming after" in after
    taken = steps(before + after)
    assert (repo.hashes[BROKEN][:8], "skipped") in taken
    assert len(taken) == len(dict(taken))
    # The count includes the comparison of the ends, and the final one.
    assert (before + after).count(f"and toy-commits {repo.hashes[-1][:8]}") == 1
    assert len(taken) + 2 <= 8
    assert not list(bench.root.glob(".kernreg/bisections/*"))
    assert len(bench.records("toy-commits")) > 3


def test_a_wrong_output_is_found(planted):
    bench, repo = planted
    output = bench(*command(repo, repo.hashes[0], repo.hashes[WRONG + 1]), status=1)
    assert output.splitlines()[-1] == f"First bad commit: {repo.hashes[WRONG]} Round differently"
    assert len(steps(output)) + 2 <= 8


def test_a_commit_that_does_not_build_is_found(planted):
    bench, repo = planted
    output = bench(*command(repo, repo.hashes[0], repo.hashes[BROKEN]), status=1)
    assert output.splitlines()[-1] == f"First bad commit: {repo.hashes[BROKEN]} Lose a bracket"
    assert "SyntaxError" in output
    assert len(steps(output)) + 2 <= 8


def test_equal_files_take_no_step_and_broken_neighbours_stay_candidates(planted):
    bench, repo = planted
    good = repo.hashes[-1]
    for number in range(8):
        repo.commit("Reword", {"README": str(number)})
    broken = repo.commit("Start a rewrite", {"python/toy/ops.py": "double("})
    bad = repo.commit("Finish it", {"python/toy/ops.py": kernel(factor=3)})
    output = bench(*command(repo, good, "HEAD"), status=2)
    assert steps(output) == [(broken[:8], "skipped")]
    heading, one, other = output.splitlines()[-3:]
    assert "the first bad commit is one of these" in heading
    assert one.startswith(f"  {broken} Start a rewrite (failed: Cannot build")
    assert other == f"  {bad} Finish it"
    assert "differ in no file" in bench(*command(repo, good, "HEAD~2"), status=2)


def test_the_ends_are_confirmed_first(planted):
    bench, repo = planted
    assert "does not come after" in bench(*command(repo, "HEAD", "HEAD~3"), status=2)
    assert "has no commit 'mian'" in bench(*command(repo, "HEAD~3", "mian"), status=2)
    output = bench(*command(repo, repo.hashes[WRONG], repo.hashes[WRONG + 1]), status=2)
    assert f"is wrong in toy-commits {repo.hashes[WRONG][:8]} too" in output
    output = bench(*command(repo, repo.hashes[WRONG], "HEAD"))
    assert "there is nothing to bisect" in output
    assert not steps(output)


def test_a_good_end_on_a_merged_branch_hides_no_commit_of_main(planted):
    """One shape's regression does not hide another's either."""
    bench, repo = planted
    path = bench.root / "benchmarks/toy/workloads/ops.py"
    text = path.read_text().replace("(self)", "(self, n)").replace("randn(8)", "randn(n)")
    path.write_text(text.replace("first_calls", 'params, param_names = [1, 2], ["n"]; first_calls'))
    repo.git("branch", "side")
    wrong = "def double(x): return x * (2 + (len(x) in {}))"
    culprit = repo.commit("One shape", {"python/toy/ops.py": wrong.format([1])})
    repo.commit("The other", {"python/toy/ops.py": wrong.format([1, 2])})
    repo.git("checkout", "side")
    good = repo.commit("Harmless", {"README": ""})
    repo.git("checkout", "main")
    repo.git("merge", "--no-edit", "side")
    output = bench(*command(repo, good, "HEAD"), "-b", "call", status=1)
    assert output.splitlines()[-1] == f"First bad commit: {culprit} One shape"
    assert "time_call(2) went bad elsewhere" in output


def test_releases_are_bisected_too(measured_toy):
    measured_toy.declare("processes = 1")
    output = measured_toy("kernreg", "bisect", "toy", "1.0", "1.2", "-b", r"call\(8", status=2)
    assert output.splitlines()[-2].startswith("  1.1 (failed: Cannot install toy 1.1")
    assert output.splitlines()[-1] == "  1.2"
    for ends, cause in {("1.0", "1.1"): "Cannot install", ("0.9", "1.0"): "skips every"}.items():
        output = measured_toy("kernreg", "bisect", "toy", *ends, "-b", "call", status=2)
        assert cause in output.splitlines()[-1]
