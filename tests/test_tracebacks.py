"""A failure can be debugged from its report, and is the machine's if a driver or torch cures it."""

import elves
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kernreg.worker.messages import Problem
from kernreg.worker.ptx import with_driver_needed
from support import Bench, make_wheel

WORKLOADS = """
    import torch
    from kernreg import Workload, import_first

    class W(Workload):
        device, processes, first_calls = "cpu", 1, 0

        def load(self): return import_first("toy")
        def setup(self): self.toy = self.load()
        def time_call(self): return self.toy.call()
        def reference(self): return torch.ones(1)
"""
GOOD = {"toy/__init__.py": "import torch\ndef call(): return torch.ones(1)"}
DEEP = {
    "toy/__init__.py": "from toy.ops.chunk import launch\ndef call(): return launch()",
    "toy/ops/chunk.py": "def launch():\n    return pick({})\ndef pick(meta):\n  return meta['BT']",
}
PTX = "CUDA error: the provided PTX was compiled with an unsupported toolchain."


def failing(tmp_path, files):
    return Bench.with_toy(tmp_path, WORKLOADS, {"1": GOOD, "2": files})


def compared(bench, status):
    bench("kernreg", "run", "-b", "time_call", "--no-publish", status=2)
    (row,) = bench.json("kernreg", "compare", "toy", "1", "2", "--format", "json", status=status)
    return row


def test_every_report_has_the_innermost_frame_and_some_the_whole_traceback(tmp_path):
    bench, innermost = failing(tmp_path, DEEP), "toy/ops/chunk.py, line 4, in pick"
    said = bench("asv", "run", "-e", "-b", "time_call", "HEAD~2..HEAD", status=2)
    for command in ("show toy", "show toy --format markdown", "explain toy 1 2"):
        said += bench("kernreg", *command.split(), status=1)
    for line in ("toy/ops/chunk.py, line 2, in launch", "return meta['BT']"):
        assert said.count(line) == 4
    for command in (
        "regressions",
        "compare toy 1 2",
        "compare toy 1 2 --measure --format markdown",
    ):
        assert f"KeyError: 'BT' ({innermost})" in bench("kernreg", *command.split(), status=1)
    bench("kernreg", "publish")
    assert innermost in (tmp_path / "html/kernreg/toy/index.html").read_text()

    for name, version in (("old.txt", 1), ("new.txt", 2)):
        (tmp_path / name).write_text(f"toy=={version}")
    for command in ("show toy", "regressions", "compare toy 1 2", "upgrade old.txt new.txt"):
        row, *_ = bench.json("kernreg", *command.split(), "--format", "json", status=1)
        assert [(frame["file"], frame["function"]) for frame in row["traceback"]] == [
            ("workloads/ops.py", "time_call"),
            ("toy/__init__.py", "call"),
            ("toy/ops/chunk.py", "launch"),
            ("toy/ops/chunk.py", "pick"),
        ]


def test_a_traceback_has_the_cause_of_a_wrapped_error_and_a_bounded_length(tmp_path):
    source = """
        def down(n): return down(n - 1) if n else 1 / n
        def call():
            try: down(300)
            except ZeroDivisionError as error: raise RuntimeError("launch failed") from error
    """
    frames = compared(failing(tmp_path, {"toy/__init__.py": source}), 1)["traceback"]
    assert len(frames) == 100
    assert [(f["function"], f["raised"]) for f in frames[-3:]] == [
        ("down", "ZeroDivisionError: division by zero"),
        ("time_call", ""),
        ("call", ""),
    ]


@pytest.mark.parametrize(
    ("source", "cure"),
    [
        (f"def call(): raise RuntimeError({PTX!r})", "a newer NVIDIA driver"),
        (
            f"try: raise OSError({PTX!r})\nexcept OSError: raise ValueError('no op')",
            "a newer NVIDIA driver",
        ),
        ("def call(): assert False, 'Failed to get checksums.txt'", "files that it downloads"),
        ("import torch\nSMS = torch.cuda.get_device_properties(0)", "a build of torch for"),
        (
            "raise ImportError('libtorch_cuda.so: cannot open shared object file')",
            "a build of torch for",
        ),
        (
            "raise ImportError('_C.so: undefined symbol: _ZN3c104cuda9SetDeviceEi')",
            "the torch that it was built against",
        ),
    ],
)
def test_what_another_driver_or_torch_would_cure_is_the_machines(tmp_path, source, cure):
    if "get_device_properties" in source and torch.version.cuda:
        pytest.skip("needs a torch without CUDA")
    bench = failing(tmp_path, {"toy/__init__.py": source})
    row = compared(bench, 2)
    assert row["fault"] == "machine"
    assert f"It needs {cure}" in row["reason"]
    assert "avoid" not in bench("kernreg", "regressions", status=2)


@pytest.mark.parametrize(
    "source",
    [
        "raise ImportError('undefined symbol: _ZN2at4sizeEv')",
        "import torch\ntorch.nn.Linear(1, 1, 1, 1)",
    ],
)
def test_an_import_that_fails_in_a_torch_which_the_release_rules_out_names_its_own(
    tmp_path, source
):
    bench = failing(tmp_path, None)
    make_wheel(tmp_path / "wheels", "toy", "2", {"toy/__init__.py": source}, ["torch==99.0"])
    row = compared(bench, 2)
    assert row["fault"] == "machine"
    assert row["reason"].endswith("Pass --with torch==99.0")


def test_a_symbol_of_the_librarys_own_that_is_missing_is_its_fault(tmp_path):
    source = "raise ImportError('_C.so: undefined symbol: _ZN3toy6launchEv')"
    assert compared(failing(tmp_path, {"toy/__init__.py": source}), 1)["fault"] == "library"


def test_a_stored_failure_that_blamed_the_library_for_the_driver_is_the_machines(tmp_path):
    bench = failing(tmp_path, {"toy/__init__.py": "def call(): raise RuntimeError('ERROR')"})
    assert compared(bench, 1)["fault"] == "library"
    for path in tmp_path.glob("results/toy/*/*-*.json"):
        path.write_text(path.read_text().replace("ERROR", PTX))
    (row,) = bench.json("kernreg", "regressions", "--format", "json", status=2)
    assert (row["fault"], row["reason"].count("It needs a newer NVIDIA driver")) == ("machine", 1)


def fat_binary(*versions):
    return elves.fat_binary(*(elves.entry(bytes(8), ptx=version) for version in versions))


def test_the_driver_that_is_needed_comes_from_the_newest_ptx(tmp_path):
    problem = Problem("failed", f"{PTX} It needs a newer NVIDIA driver.")
    (tmp_path / "empty.so").touch()
    assert with_driver_needed(problem, [tmp_path]) == problem
    (tmp_path / "_C.so").write_bytes(elves.library(fat_binary((8, 7)), fat_binary((8, 0), (9, 2))))
    assert with_driver_needed(problem, [tmp_path]).reason.endswith(
        "driver, one for CUDA 13.2, because its PTX has version 9.2."
    )


@given(st.integers(0, 360), st.binary(max_size=24))
def test_a_damaged_binary_raises_nothing(tmp_path_factory, at, damage):
    whole, folder = elves.library(fat_binary((9, 2), (9, 0))), tmp_path_factory.mktemp("site")
    (folder / "_C.so").write_bytes(whole[:at] + damage + whole[at + len(damage) :])
    problem = Problem("failed", "It needs a newer NVIDIA driver.")
    assert with_driver_needed(problem, [folder]).reason.startswith("It needs a newer NVIDIA driver")


def test_a_shape_is_not_blamed_for_the_memory_that_an_earlier_one_leaked(tmp_path):
    workloads = WORKLOADS + "\n    class Later(W): ...\n"
    source = """
        import sys, torch
        users = set()
        def call():
            users.add(type(sys._getframe(1).f_locals["self"]))
            if len(users) > 1: raise MemoryError
            return torch.ones(1)
    """
    bench = Bench.with_toy(tmp_path, workloads, {"1": {"toy/__init__.py": source}})
    bench("kernreg", "run", "-b", "time_call", "--no-publish")
    assert [each.outcome for each in bench.records()["1"].measurements.values()] == ["ok", "ok"]
