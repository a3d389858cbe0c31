"""A case is known by its name and values."""

import os
import subprocess
import sys

import pytest

from kernreg.errors import Fault
from support import Bench, measured

SIZES = """
    import torch
    from kernreg import Workload

    VALUES = {"s": 1, "m": 10, "l": 100, "xl": 1000}

    class W(Workload):
        params = [list({"s", "m", "l", "xl"}), [{"causal", "paged", "fp8"}]]
        param_names = ["size", "flags"]
        device, processes, first_calls = "cpu", 3, 0

        def setup(self, size, flags): ...
        def time_call(self, size, flags): return torch.ones(1)
        def reference(self, size, flags): return torch.ones(1)
        def track_value(self, size, flags): return VALUES[size]
"""


class Flags(str):
    __repr__ = str.__str__


@pytest.mark.real
@pytest.mark.slow
def test_each_value_is_stored_under_its_own_name_in_every_run(tmp_path):
    bench = Bench.with_toy(tmp_path, SIZES, {"1": {"toy.py": ""}})
    bench("kernreg", "run", "-b", "value", PYTHONHASHSEED="random")
    record, flags = bench.records()["1"], Flags("{'causal', 'fp8', 'paged'}")
    for size, value in {"s": 1, "m": 10, "l": 100, "xl": 1000}.items():
        assert measured(record, "W.track_value", size, flags).samples == (value,) * 3

    listed = (tmp_path / "results/toy/benchmarks.json").read_text()
    assert "0 of 1 release" in bench("kernreg", "run", "-b", "value", PYTHONHASHSEED="7")
    assert (tmp_path / "results/toy/benchmarks.json").read_text() == listed


def test_a_name_is_the_same_in_every_process():
    script = """if True:
        from dataclasses import make_dataclass
        from kernreg.worker.shapes import name_of
        letters = set("abcdef")
        for value in [
            (1, {"k": frozenset(letters)}), make_dataclass("C", ["flags"])([letters]),
            {frozenset(letters), frozenset("xyz"), None},
        ]:
            print(name_of(value))
        assert all(name_of(v) == repr(v) for v in ({8, 16}, set(), [1.5, "a"], {"b": 1, "a": 2}))
    """
    names = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n in "123"
    }
    assert len(names) == 1


@pytest.mark.parametrize("values", ["__import__('random').random()", "__import__('os').getpid()"])
@pytest.mark.real
def test_a_value_that_changes_between_processes_is_refused(toy, values):
    toy.edit("[8, 64]", f"[{values}]")
    assert "ops.py, line 10: ops.Double has values whose names differ" in toy(
        "kernreg", "run", status=2
    )
    assert not (toy.root / "results").exists()


def test_a_worker_that_lacks_a_shape_measures_no_other(take):
    found = take(SIZES, shape=("'xxl'", "{'causal', 'fp8', 'paged'}"))
    assert (found.fault, "names differ" in found.reason) == (Fault.WORKLOAD, True)
