"""A run appends each shape to a journal. A kill at any byte of that loses no other."""

import itertools
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_results import records

from evaluation.store import seconds_to_store, shapes
from kernreg.results.codec import read_record
from kernreg.results.store import Store
from stored import DEVICE, HOST, WALL, sampled
from support import SERIES, contents_of, record, release


def test_what_a_shape_writes_does_not_grow_with_what_is_stored(tmp_path):
    store, sizes = Store(tmp_path), []
    first, *rest = itertools.islice(shapes(random.Random(0)), 100)
    store.append(first)
    (path,) = store.paths()
    before = path.read_bytes()
    for each in rest:
        store.append(each)
        sizes.append(path.with_suffix(".journal").stat().st_size)

    assert path.read_bytes() == before
    assert sizes[-1] - sizes[-2] < 1.1 * sizes[0]
    assert seconds_to_store(50, tmp_path / "evaluation") > 0


@given(st.lists(records, min_size=1, max_size=4))
def test_a_journal_reads_as_its_file_will(tmp_path_factory, parts):
    store = Store(tmp_path_factory.mktemp("results"))
    for each in parts:
        store.append(each)
    unsettled = store.records()
    store.fold_journals()

    assert list(map(read_record, store.paths())) == unsettled
    assert {c for r in unsettled for c in r.measurements} == {
        c for r in parts for c in r.measurements
    }
    assert not list(store.folder.glob("*/*.journal"))


def test_a_line_that_is_torn_anywhere_costs_only_itself(tmp_path):
    store = Store(tmp_path)
    for case in (DEVICE, HOST, WALL):
        store.append(record("1", {case: sampled(1.0)}))
    (path,) = store.paths()
    file, whole = path.read_bytes(), path.with_suffix(".journal").read_bytes()

    for length in range(whole.index(b"\n") + 1, len(whole), 37):
        path.write_bytes(file)
        path.with_suffix(".journal").write_bytes(whole[:length])
        assert list(store.records()[0].measurements) == [DEVICE, HOST]
        store.append(record("1", {WALL: sampled(2.0)}))  # as a second run would
        assert store.records()[0].measurements[WALL].value == 2


@pytest.fixture
def killed(stored):
    """The last release's wall time is in a journal alone."""
    stored.add({DEVICE: [1e-4, 1e-4], WALL: [1e-3, None]})
    store = Store(stored.bench.root / "results/toy")
    for case, value in ((DEVICE, 1e-4), (WALL, 9e-3)):
        store.append(record("2", {case: sampled(value)}))
    return store.path(release("2"), SERIES).with_suffix(".journal")


def test_kernregs_reports_read_it_and_change_nothing(stored, killed):
    before = contents_of(killed.parent)

    assert stored.changes(1) == [("worse", "1", "2", None)]
    assert contents_of(killed.parent) == before


@pytest.mark.parametrize("command", ["asv compare 1 2", "kernreg publish", "kernreg export a.zip"])
def test_it_is_folded_in_before_its_file_is_handed_on(stored, killed, command):
    stored.bench(*command.split())

    assert not killed.exists()
    assert json.loads(killed.with_suffix(".json").read_text())["results"][WALL.benchmark][0] == [
        9e-3
    ]


def test_a_damaged_line_is_an_error_and_stays(stored, killed):
    killed.write_text(text := "{\n" + killed.read_text())

    for command in ("regressions", "publish"):
        assert f"{killed.name}, line 1" in stored(command, status=2)
    assert killed.read_text() == text
