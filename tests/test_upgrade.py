"""`kernreg upgrade` of libraries that are no engines."""

import shutil

import pytest

import stacks
from kernreg.cli.main import main
from kernreg.errors import Fault
from kernreg.model.measurement import Case, Conditions, Outcome
from stored import DEVICE, HOST, problem, sampled
from support import Bench, make_wheel

WRONG = problem(Outcome.WRONG)


@pytest.fixture
def upgrade(stored):
    def run(old, new, *options, status):
        for name, text in (("old.txt", old), ("new.txt", new)):
            (stored.bench.root / name).write_text(text.replace(" ", "\n"))
        return stored("upgrade", "old.txt", "new.txt", *options, status=status)

    stored.add({DEVICE: [1e-4, 1e-4, 4e-4, WRONG, WRONG]})
    return run


@pytest.mark.parametrize(
    ("old", "new", "status", "headline"),
    [
        ("toy==1", "toy==3", 1, "The upgrade is worse. In toy: ops.W 4.00× slower (unconfirmed)."),
        ("toy==3", "Toy==2.0", 0, "Nothing that is measured is shown to be worse"),
        ("toy==1 rich==1", "toy==2 rich==2 six", 0, "Not tracked: rich, six."),
        ("toy==1", "toy==9", 2, "There is no verdict on the upgrade. Not known: toy 1 → 9."),
        ("toy==1", "toy==99", 2, "Not known: toy 1 → 99."),
        ("toy==1", "toy>=2", 2, "Not known: toy 1 → >=2."),
        ("toy==1+a", "toy==1+b", 2, "Not known: toy 1+a → 1+b."),
        ("toy==1 triton==3", "toy==2 triton==4", 2, "Not known: toy on the new triton."),
        ("toy==1 triton==3", "toy==1 triton==4", 2, "Not known: toy on the new triton."),
        ("toy==1 triton==3", "toy==3 triton==4", 1, "(unconfirmed). Not known: toy on the new"),
        ("toy==4", "toy==5", 2, "There is no verdict"),
        ("toy==1 rich==1", "toy==1 rich==2", 2, "no verdict on the upgrade. Not tracked: rich."),
        ("toy>=1 rich==1", "toy>=1 rich==2", 2, "Not known: toy >=1."),
        ("rich==1", "rich==1 toy==1", 2, "Not known: toy none → 1."),
        ("toy==1 -ihttps://a.org", "toy==1 -ihttps://b.org", 2, "Not tracked: the index https://a"),
        ("toy==1;os_name=='x'", "toy==3;os_name=='x'", 2, "Not tracked: toy where os_name"),
        ("toy==1", "toy@https://a.org/toy-1-py3-none-any.whl", 2, "Not known: toy 1 → https://a"),
        ("toy==1", "./toy-2-py3-none-any.whl", 2, "Not known: toy 1 → ./toy-2"),
        ("toy==1", "toy==2+mine", 2, "Not known: toy 1 → 2+mine."),
        ("toy==1", "toy==2+cu130", 0, "Nothing that is measured is shown to be worse"),
        ("toy==1 nvidia-cublas==1", "toy==2 nvidia-cublas==2", 2, "toy on the new nvidia-cublas."),
        ("toy==1", "toy==1", 0, "The two files ask for the same versions."),
    ],
)
def test_the_first_line_is_the_verdict(upgrade, old, new, status, headline):
    assert headline in upgrade(old, new, status=status).splitlines()[0]


def test_json_has_the_cases_and_what_is_not_known(upgrade, stored):
    upgrade("toy==1 triton==3", "toy==3 triton==4", status=1)
    unknown, case = stored.rows("upgrade", "old.txt", "new.txt", status=1)
    assert "toy on the new triton" in unknown["doubt"]
    assert (case["library"], case["verdict"], case["after"]) == ("toy", "worse", "3")


def test_results_of_another_torch_than_yours_say_so(upgrade, stored):
    stored.add(
        {DEVICE: [sampled(1e-4, conditions=Conditions(versions={"torch": "2.1+cpu"}))] * 2}, first=7
    )
    said = upgrade("toy==7 torch==2.2", "toy==8 torch==2.2", status=0)
    assert "was measured with torch 2.1+cpu" in said
    assert "was measured with" not in upgrade("toy==7 torch==2.1", "toy==8 torch==2.1", status=0)


def test_constraints_pin_too(upgrade, stored):
    for version in "13":
        (stored.bench.root / f"c{version}").write_text(f"toy=={version}")
    assert "4.00× slower" in upgrade("toy -cc1", "toy --constraint=c3", status=1)
    assert "Not tracked: toy." in upgrade("rich -cc1", "rich -cc3", status=2)


def test_a_quantised_kernel_counts_for_a_quantised_model_alone(upgrade, stored):
    stored.add({Case("ops.Fp8.track_gpu_time", ("8",)): [1e-4, 4e-4]})
    stored.bench.edit("budgets = ()", "budgets, quantized = (), True")
    stored.bench.edit(
        "    def setup", "    shapes_for = classmethod(lambda *_: [8])\n    def setup"
    )
    said = upgrade("toy==1", "toy==2", "--model", "llama-3.1-8b", status=0)
    assert "Left out of toy: ops.Fp8, since the model is not quantised." in said
    assert "ops.Fp8 4.00× slower" in upgrade(
        "toy==1", "toy==2", "--model", "qwen3-8b-fp8", status=1
    )


def test_a_new_workspace_says_how_to_get_the_published_results(tmp_path):
    new, clone = Bench.with_libraries(tmp_path / "new"), Bench.frozen(tmp_path / "clone")
    words = ("kernreg", "upgrade", "flashinfer-python==0.5.3", "flashinfer-python==0.6.0")
    assert "`kernreg export results.zip` in a clone" in new(*words, status=2)
    shutil.rmtree(new.root / "benchmarks")  # The frozen results are of the frozen workloads.
    shutil.copytree(clone.root / "benchmarks", new.root / "benchmarks")
    clone("kernreg", "export", new.root / "results.zip")
    new("kernreg", "merge", "results.zip")
    assert "kernreg export" not in new(*words, status=1)


@pytest.mark.parametrize(
    ("other", "status", "headline"),
    [
        ([1e-4, None], 2, "Part of the upgrade is not known."),
        ([None, 1e-4], 2, "Part of the upgrade is not known."),
        ([None, WRONG], 1, "The upgrade is worse. In toy: ops.W gives wrong output."),
    ],
)
def test_a_shape_that_one_version_lacks_is_not_known(upgrade, stored, other, status, headline):
    stored.add({Case(DEVICE.benchmark, ("64",)): other})
    first = upgrade("toy==1", "toy==2", status=status).splitlines()[0]
    assert first.startswith(headline)
    assert first.endswith("Measured on both sides: 1 of 2 shapes of toy.")
    assert stored.rows("upgrade", "old.txt", "new.txt", status=status)[0]["doubt"]
    stored("compare", "toy", "1", "2", status=status)
    upgrade("toy==1", "toy==2", "-b", r"\(8\)", status=0)


def test_a_shape_that_was_asked_for_must_be_measured(upgrade, stored):
    stored("compare", "toy", "1", "2", status=0)
    assert "on either version" in stored("compare", "toy", "1", "2", "--param=n=8,32", status=2)


def test_a_shape_that_the_machine_failed_on_both_sides_is_not_known(upgrade, stored):
    failed = problem(Outcome.FAILED, fault=Fault.MACHINE, provisional=True)
    stored.add({Case(DEVICE.benchmark, ("64",)): [failed, failed]})
    assert "could not be measured" in upgrade("toy==1", "toy==2", status=2).splitlines()[0]


def test_a_slowdown_counts_although_the_budget_was_broken_before(upgrade, stored):
    stored.add({HOST: [1.01, 1.01, 5.0]})
    upgrade("toy==1", "toy==2", status=0)
    assert "4.95× slower" in upgrade("toy==2", "toy==3", "-b", "host", status=1).splitlines()[0]
    assert "4.95× slower" in stored("explain", "toy", "2", "3", "-b", "host", status=1)


def test_an_include_that_cannot_be_read_is_named(upgrade, stored):
    (stored.bench.root / "loop").symlink_to("loop")
    assert "loop" in upgrade("toy==1", "-rloop", status=2)
    assert "is not a requirement" in upgrade("toy==1", "-ra/\0", status=2)


def test_a_token_in_an_address_is_never_printed(upgrade):
    said = upgrade("toy==1", "toy==2 git+https://me:secret@example.org/a.git", status=0)
    assert "example.org/a.git" in said
    assert "secret" not in said


@pytest.mark.real
@pytest.mark.slow
def test_measuring_blames_a_dependency_of_a_library_that_stays(tmp_path):
    bench = stacks.workspace(tmp_path, {"1.0": stacks.library("helper.VERSION == 2")})
    for name, version in (("old", 1), ("new", 2)):
        (tmp_path / name).write_text(f"toy==1.0\nhelper=={version}.0\n")
    options = ("--measure", "-b", "time_call", "--format", "json")
    (row,) = bench.json("kernreg", "upgrade", "old", "new", *options, status=1)
    assert (row["verdict"], row["blame"]) == ("worse", ["helper"])


@pytest.fixture
def printing(tmp_path):
    """A script prints the cost that toy has from dep, which has it from inner."""
    releases = {"1.0": {"toy.py": "import dep\nMS = 5"}, "1.1": {"toy.py": "from dep import MS"}}
    settings = 'requires = ["dep"]\n[[script]]\npath = "rows.py"\nlower = ["ms"]\nprocesses = 1\n'
    bench = Bench.with_toy(tmp_path, "", releases, settings)
    (tmp_path / "benchmarks/toy/rows.py").write_text("import toy\nprint({'ms': toy.MS})\n")
    for version, cost in (("1.0", 50), ("2.0", 5)):
        files = {"dep.py": f"import inner\nMS = {cost} * inner.FACTOR"}
        make_wheel(tmp_path / "wheels", "dep", version, files, ["inner"])
        make_wheel(tmp_path / "wheels", "inner", version, {"inner.py": f"FACTOR = {cost // 5}"})
    make_wheel(tmp_path / "fork", "toy", "1.1+mine", {"toy.py": "MS = 500"})
    bench.env["CUDA_VISIBLE_DEVICES"] = ""
    return bench


@pytest.mark.real
@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "ratio"), [("dep==1.0", 10), ("inner==1.0", 10), ("-f fork", 100)]
)
def test_each_side_runs_on_its_pins_and_its_index_although_those_stay(printing, line, ratio):
    for name, version in (("old", "1.0"), ("new", "1.1")):
        (printing.root / name).write_text(f"toy=={version}\nprivate==1\n{line}")
    options = ("--measure", "--format", "json")
    worst = printing.json("kernreg", "upgrade", "old", "new", *options, status=1)[0]
    assert worst["ratio"] == pytest.approx(ratio)
    assert not (printing.root / "results").exists()
    if line == "-f fork":  # Its wheel must not have taken the release's place in the cache.
        printing("kernreg", "upgrade", "toy==1.0", "toy==1.1", "--measure")


def test_an_upgrade_of_several_real_libraries(tmp_path, monkeypatch, capsys):
    (old := tmp_path / "old").write_text(
        "sgl-kernel==0.3.21\nflashinfer-python==0.5.3\nvllm==0.22.1"
    )
    (new := tmp_path / "new").write_text(
        "sglang_kernel==0.4.5\nflashinfer-python==0.6.0\nvllm==0.23.0"
    )
    monkeypatch.chdir(Bench.frozen(tmp_path).root)
    assert main(["upgrade", str(old), str(new)]) == 1
    said = capsys.readouterr().out
    assert said.startswith("The upgrade is worse. In flashinfer: paged decode")
    assert "Also worse: vllm." in said.splitlines()[0]
    assert "0.23.0 is worse than 0.22.1: per-group FP8 quantisation" in said
    assert "sglang-kernel 0.3.21 → 0.4.5" in said.splitlines()[0]
