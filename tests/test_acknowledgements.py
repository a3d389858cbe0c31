"""An acknowledgement covers the change that it names, and nothing else."""

from dataclasses import replace
from datetime import timedelta

import pytest

from kernreg.model.measurement import Case, Outcome
from stored import DEVICE, problem, sampled
from support import EPOCH

T = 1e-4
WRONG = problem(Outcome.WRONG)
LARGE = Case(DEVICE.benchmark, ("64",))


def acknowledge(stored, text):
    path = stored.bench.root / "benchmarks/toy/acknowledged.toml"
    path.write_bytes(f"\ufeffformat = 1\n\n{text}".replace("\n", "\r\n").encode())


def accept(stored, after):
    acknowledge(stored, f'[[finding]]\nafter = "{after}"\nbench = "ops.W"\nnote = "fine"')


def in_order(values, day=0):
    """Return these results as a sweep takes them, one after another."""
    return [
        value and replace(sampled(value * T), taken=EPOCH + timedelta(day, at))
        for at, value in enumerate(values)
    ]


@pytest.mark.parametrize(
    ("track", "status"),
    [
        ([T, T, 1.03 * T, 1.03 * T, 1.03 * T], 0),
        ([T, T, 1.03 * T, 1.03 * T, WRONG], 1),
        ([T, T, 1.03 * T, 1.03 * T, 2 * T], 1),
        ([T, 2 * T, 2.06 * T, 2.06 * T, 2.06 * T], 1),
        ([T, None, None, None, 2 * T], 1),
        ([T, None, None, None, WRONG], 1),
    ],
)
def test_it_covers_nothing_else_in_a_range(stored, track, status):
    stored.add({DEVICE: track})
    accept(stored, 3)
    for name, version in (("old", 1), ("new", 5)):
        (stored.bench.root / name).write_text(f"toy=={version}")
    for command in (("regressions",), ("compare", "toy", "1", "5"), ("upgrade", "old", "new")):
        notes = [row["acknowledged"] for row in stored.rows(*command, status=status)]
        assert (None in notes) == bool(status)


@pytest.mark.parametrize(
    ("track", "status"),
    [
        ([T, T, 1.3 * T, 1.3 * T], 0),
        ([T, T, 2 * T, 2 * T], 1),
        ([T, T, 1.3 * T, 1.45 * T], 1),
        ([T, T, T, 1.3 * T], 0),
        ([T, T, 1.2 * T, 1.4 * T], 1),
        ([T, 1.3 * T, 1.3 * T, 1.3 * T], 1),
        ([T, T, WRONG, WRONG], 1),
    ],
)
def test_an_entry_with_before_covers_one_slowdown_up_to_its_limit(stored, track, status):
    stored.add({DEVICE: track})
    acknowledge(stored, '[[finding]]\nbefore = "2"\nup_to = 1.5\nbench = "ops.W"\nnote = "fine"')
    stored("regressions", status=status)
    said = stored("compare", "toy", "1", "4", status=status)
    assert ("accepts one slowdown of ops.W" in said) == (status == 1 and WRONG not in track)


def test_it_holds_when_a_gap_is_filled(stored):
    stored.add({DEVICE: in_order([1, 1, None, None, 1.3, 1.3])})
    accept(stored, 5)
    stored("regressions", status=0)
    stored.add({DEVICE: in_order([None, None, 1.3, 1.3], day=1)})
    (row,) = stored.rows("regressions", status=0)
    assert (row["after"], row["acknowledged"]) == ("3", "fine")
    stored("compare", "toy", "2", "3", status=0)


def test_it_does_not_slide_to_an_earlier_change(stored):
    stored.add({DEVICE: in_order([1, 1.3, 1.3, 1.3]), LARGE: in_order([1, 1, 1, 1])})
    accept(stored, 4)
    assert "no finding at 4 matches" in stored("regressions", status=1)


def test_a_creep_is_counted_anew_from_where_it_was_accepted(stored):
    stored.add({DEVICE: [T * 1.008**at for at in range(12)]})
    accept(stored, 11)
    assert stored.changes(status=0) == [("worse", "1", "11", None)]
    stored.add({DEVICE: [T * 1.008**at for at in range(12, 20)]}, first=13)
    assert stored.changes(status=1) == [("worse", "1", "11", None), ("worse", "11", "20", None)]


def test_an_acknowledged_finding_stays_in_sight_and_no_longer_fails(stored):
    stored.add({DEVICE: [T, 2 * T]})
    acknowledge(stored, '[[finding]] # a\nafter = "V2.0"\nbench = "OPS.w"\nnote = "for accuracy"')
    for command in (["regressions"], ["compare", "toy", "1", "2"]):
        (row,) = stored.rows(*command, status=0)
        assert (row["verdict"], row["acknowledged"]) == ("worse", "for accuracy")
        assert "Acknowledged: for accuracy" in stored(*command, status=0)

    stored.add({DEVICE: [4 * T]}, first=3)
    assert "1 open, 1 acknowledged" in stored("regressions", status=1)
    stored("compare", "toy", "1", "3", status=1)


def test_an_acknowledged_breakage_stays_so_for_as_long_as_it_lasts(stored):
    stored.add({DEVICE: [T, WRONG, WRONG, T, WRONG]})
    acknowledge(stored, f'[[finding]]\nafter = "2"\nbench = "{DEVICE}"\nnote = "n"')
    stored("compare", "toy", "1", "3", status=0)
    assert "It was so in 2 too." in stored("compare", "toy", "2", "3", status=0)
    stored("compare", "toy", "4", "5", status=1)


@pytest.mark.parametrize("narrower", ['machine = "other"', 'verdict = "Wrong"'])
def test_an_acknowledgement_that_matches_nothing_is_named(stored, narrower):
    stored.add({DEVICE: [T, 2 * T]})
    acknowledge(stored, f'[[finding]]\nafter = "2"\nbench = "W"\nnote = "n"\n{narrower}')
    assert "no finding at 2 matches W" in stored("regressions", status=1)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            '[[finding]]\nafter = "2"\nbench = "W"',
            "line 3: this finding needs `after`, `bench` and",
        ),
        ("[[finding]]\nafter = 2.0", "line 4: put the value of `after` in quotes"),
        ('[[finding]]\nnotes = "n"', "Did you mean note?"),
        ('[[finding]]\nafter = "2"\nbench = "("\nnote = "n"', "line 5: `bench` is no regular"),
        ('[finding]\nafter = "2"', "only [[finding]] tables"),
        ("after = ", "Fix "),
        ('[[finding]]\nbefore = "1"\nbench = "W"\nnote = "n"', "with an `up_to` above 1"),
        ('[[finding]]\nbefore = "1"\nup_to = "2"\nbench = "W"\nnote = "n"', "`up_to` above 1"),
        ('[[finding]]\nafter = "2"\nup_to = 2\nbench = "W"\nnote = "n"', "give `after` alone"),
    ],
)
def test_a_mistake_in_an_acknowledgement_is_named(stored, text, said):
    stored.add({DEVICE: [T, T]})
    acknowledge(stored, text)
    assert said in stored("regressions", status=2)
    stored.add({DEVICE: [2 * T]}, first=3)
    assert "Findings: 1 open" in stored("regressions", status=2)
