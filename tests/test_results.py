import json
import zipfile
from dataclasses import replace
from datetime import timedelta

import pytest
from asv.results import Results
from hypothesis import given
from hypothesis import strategies as st

from kernreg.environment.installs import Environments
from kernreg.errors import KernregError
from kernreg.records import Case, Conditions, Disturbance, Kernel, Measurement, Outcome
from kernreg.results import transfer
from kernreg.results.codec import encode
from kernreg.results.peaks import add_peaks, read_peaks
from kernreg.results.store import Store, parse
from kernreg.workspace import Workspace
from stored import DEVICE
from support import EPOCH, SERIES, ok, record, release

A, B = Case("w.W.time_a", ("1", "'x'")), Case("w.W.time_a", ("2", "'y'"))

times = st.floats(1e-7, 100)
common = {
    "version": st.just("1"),
    "provisional": st.booleans(),
    "taken": st.integers(0, 10**12).map(lambda n: EPOCH + timedelta(microseconds=n)),
    "conditions": st.builds(Conditions, env=st.dictionaries(st.text(), st.text(), max_size=1)),
}
measurements = st.builds(
    Measurement,
    outcome=st.just(Outcome.OK),
    samples=st.lists(times, min_size=1, max_size=5).map(tuple),
    disturbances=st.sets(st.sampled_from(Disturbance)).map(sorted).map(tuple),
    kernels=st.lists(st.builds(Kernel, st.text(), st.integers(1, 9), times), max_size=2).map(tuple),
    **common,
) | st.builds(Measurement, outcome=st.sampled_from(list(Outcome)[1:]), reason=st.text(), **common)
cases = st.just(Case("w.V.track_b")) | st.builds(
    Case, st.just("w.W.time_a"), st.tuples(st.sampled_from("123"), st.sampled_from("45"))
)
records = st.dictionaries(cases, measurements).map(lambda each: record("1.0", each))


@given(records)
def test_a_record_reads_back_whole(stored):
    assert parse(json.dumps(encode(stored)), "test") == stored


@given(records, records)
def test_merging_loses_no_case_and_is_idempotent(one, other):
    merged = one.merged(other)
    assert merged.measurements.keys() == one.measurements.keys() | other.measurements.keys()
    assert merged.merged(other) == merged


def test_the_later_measurement_wins_unless_it_is_provisional():
    old, new = record("1.0", {A: ok(1.0)}), record("1.0", {A: ok(2.0, day=1)})
    quick = record("1.0", {A: replace(ok(3.0, day=2), provisional=True)})
    assert old.merged(new) == new.merged(old) == new.merged(quick) == quick.merged(new) == new


def test_a_shape_found_wrong_keeps_no_time_from_another_run():
    error, wrong = Case("w.W.track_error", A.params), Measurement(Outcome.WRONG, "1", EPOCH)
    merged = record("1.0", {A: ok(1.0), B: ok(1.0)}).merged(record("1.0", {error: wrong}))
    assert merged.measurements == {A: wrong, B: ok(1.0), error: wrong}


def test_a_workloads_versions_are_never_mixed():
    old = record("1.0", {A: ok(1.0), B: ok(1.0)})
    new = record("1.0", {A: ok(2.0, day=1, version="2")})
    assert old.merged(new) == new.merged(old) == new


def test_asv_reads_values_statistics_and_samples(tmp_path):
    store = Store(tmp_path)
    store.add(record("1.0", {A: ok(1.0, 2.0, 4.0)}))
    store.add(record("1.0", {B: ok(5.0)}))
    loaded = Results.load(str(store.path(release("1.0"), SERIES)), machine_name="box")
    at_a = (A.benchmark, [["1"], ["'x'"]])
    assert loaded.get_result_value(*at_a) == [2.0]
    assert loaded.get_result_samples(*at_a) == [[1.0, 2.0, 4.0]]
    assert loaded.get_result_stats(*at_a)[0]["q_75"] == 3.0
    assert loaded.get_result_value(B.benchmark, [["2"], ["'y'"]]) == [5.0]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:100], "is damaged"),
        (lambda text: "[]", "is damaged"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "needs a newer kernreg"),
    ],
)
def test_an_unreadable_file_is_named_and_not_overwritten(tmp_path, edit, message):
    store = Store(tmp_path)
    store.add(record("1.0", {A: ok(1.0)}))
    (path,) = store.paths()
    path.write_text(text := edit(path.read_text()))
    with pytest.raises(KernregError, match=f"{path.name}.*{message}"):
        store.add(record("1.0", {B: ok(1.0)}))
    assert path.read_text() == text


def merge(toy, file):
    return transfer.merge_results(Workspace(toy.root), file, Environments(toy.root, print))


def archive(path, *records):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("manifest.json", json.dumps({"format": 1}))
        for number, each in enumerate(records):
            file.writestr(f"{number}.json", json.dumps(encode(each)))
    return path


@pytest.mark.parametrize(
    "change",
    [
        {"edition": release("1.0", library="../up")},
        {"series": replace(SERIES, machine={"machine": "../up"})},
        {"series": replace(SERIES, python="3.12/../../up")},
    ],
)
def test_a_refused_merge_changes_nothing(toy, change):
    good = record("1.0", {A: ok(1.0)})
    file = archive(toy.root / "results.zip", good, replace(good, **change))
    with pytest.raises(KernregError, match="up"):
        merge(toy, file)
    assert not (toy.root / "results").exists()


def test_a_merge_leaves_out_another_version_of_a_workload(toy):
    case = Case("ops.Double.time_call", ("8",))
    merge(toy, archive(toy.root / "a.zip", current := record("1.0", {case: ok(1.0)})))
    outdated = record("1.0", {case: ok(2.0, day=1, version="0")})
    assert merge(toy, archive(toy.root / "b.zip", outdated)) == {"toy": transfer.Merged(0, 1)}
    assert toy.records() == {"1.0": current}


def test_merge_has_a_size_limit(toy, monkeypatch):
    monkeypatch.setattr(transfer, "MAX_BYTES", 100)
    file = archive(toy.root / "results.zip", record("1.0", {A: ok(1.0)}))
    with pytest.raises(KernregError, match="unpacks to over"):
        merge(toy, file)


def test_peaks_travel_with_an_export_and_the_higher_one_is_kept(stored, tmp_path):
    stored.add({DEVICE: [1e-4]})
    peaks, export = tmp_path / "results/peaks.json", str(tmp_path / "results.zip")
    add_peaks(peaks, {"box": 2e12, "other": 1e12})
    stored("export", export, status=0)
    peaks.write_bytes(b'\xef\xbb\xbf{"format": 1,\r\n"bytes_per_second": {"other": 3e12}}')
    stored("merge", export, status=0)
    assert read_peaks(peaks) == {"box": 2e12, "other": 3e12}
