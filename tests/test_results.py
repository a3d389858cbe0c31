import itertools
import json
import zipfile
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import pytest
from asv.results import Results
from hypothesis import given
from hypothesis import strategies as st

from kernreg.config.workspace import Workspace
from kernreg.errors import KernregError
from kernreg.jobs.merge import Merged, merge_results
from kernreg.model.measurement import Case, Conditions, Disturbance, Kernel, Measurement, Outcome
from kernreg.privacy import scrub, scrub_name
from kernreg.results import transfer
from kernreg.results.codec import as_text, encode, parse
from kernreg.results.peaks import add_peaks, read_peaks
from kernreg.results.store import Store
from stored import DEVICE
from support import EPOCH, SERIES, ok, record, release

A, B = Case("w.W.time_a", ("1", "'x'")), Case("w.W.time_a", ("2", "'y'"))

times = st.floats(1e-7, 100)
# A text that looks private is scrubbed as it is stored.
texts = st.text().filter(lambda text: scrub_name(text) == scrub(text) == text)
common = {
    "version": st.just("1"),
    "provisional": st.booleans(),
    "taken": st.integers(0, 10**12).map(lambda n: EPOCH + timedelta(microseconds=n)),
    "conditions": st.builds(Conditions, env=st.dictionaries(texts, texts, max_size=1)),
}
measurements = st.builds(
    Measurement,
    outcome=st.just(Outcome.OK),
    samples=st.lists(times, min_size=1, max_size=5).map(tuple),
    disturbances=st.sets(st.sampled_from(Disturbance)).map(sorted).map(tuple),
    kernels=st.lists(st.builds(Kernel, texts, st.integers(1, 9), times), max_size=2).map(tuple),
    **common,
) | st.builds(Measurement, outcome=st.sampled_from(list(Outcome)[1:]), reason=texts, **common)
cases = st.just(Case("w.V.track_b")) | st.builds(
    Case, st.just("w.W.time_a"), st.tuples(st.sampled_from("123"), st.sampled_from("45"))
)
records = st.dictionaries(cases, measurements).map(lambda each: record("1.0", each))


@given(records)
def test_a_record_reads_back_whole(stored):
    assert parse(json.dumps(encode(stored)), "test") == stored


@given(st.lists(st.tuples(records, st.sampled_from("123")), min_size=1, max_size=3))
def test_merging_keeps_every_version_of_every_case(versions):
    merged, wanted = record("1.0", {}), set()
    for each, version in versions:
        measured = {case: replace(m, version=version) for case, m in each.measurements.items()}
        merged = merged.merged(record("1.0", measured))
        wanted |= {(case, version) for case in measured}
    assert {(case, each.version) for case, each in merged.results} == wanted
    assert parse(json.dumps(encode(merged)), "test") == merged


@given(records, records)
def test_merging_loses_no_case_and_is_idempotent(one, other):
    merged = one.merged(other)
    assert merged.measurements.keys() == one.measurements.keys() | other.measurements.keys()
    assert merged.merged(other) == merged


def test_the_later_measurement_is_current_unless_it_is_provisional_and_the_earlier_is_kept():
    old, new = record("1.0", {A: ok(1.0)}), record("1.0", {A: ok(2.0, day=1)})
    quick = record("1.0", {A: replace(ok(3.0, day=2), provisional=True)})
    assert old.merged(new) == new.merged(old) == replace(new, superseded=((A, ok(1.0)),))
    assert new.merged(quick) == quick.merged(new) == new


def test_a_shape_found_wrong_keeps_no_time_from_another_run():
    error, wrong = Case("w.W.track_error", A.params), Measurement(Outcome.WRONG, "1", EPOCH)
    merged = record("1.0", {A: ok(1.0), B: ok(1.0)}).merged(record("1.0", {error: wrong}))
    assert merged.measurements == {A: wrong, B: ok(1.0), error: wrong}


def test_a_workloads_versions_are_never_mixed():
    old = record("1.0", {A: ok(1.0), B: ok(1.0)})
    new = record("1.0", {A: ok(2.0, day=1, version="2")})
    assert old.merged(new) == new.merged(old) == replace(new, superseded=(*old.results,))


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


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_machines_name_stands_for_one_kind_of_hardware(toy, version):
    store = Store(toy.root / "results/toy")
    store.add(first := record("1.0", {A: ok(1.0)}))
    other = record(version, {B: ok(2.0)}, replace(SERIES, machine={**SERIES.machine, "gpu": "Jar"}))
    with pytest.raises(KernregError, match=r"Box.*Jar.*--machine"):
        store.add(other)
    with pytest.raises(KernregError, match=r"Box.*Jar.*--machine"):
        merge(toy, archive(toy.root / "results.zip", record("1.2", {A: ok(1.0)}), other))
    assert store.records() == [first]


def test_a_config_that_names_another_librarys_results_moves_none(stored):
    stored.add({DEVICE: [1e-4]})
    with pytest.raises(KernregError, match="Fix results_dir"):
        Store(stored.bench.root / "results/toy", "other").prepare_for_asv()
    assert stored.bench.records()


@pytest.mark.parametrize(
    ("card", "workloads", "outcome"),
    [("a", "old", "wrong"), ("b", "old", "wrong"), ("b", "new", "wrong"), ("a", "new", "ok")],
)
def test_a_wrong_output_is_cleared_only_on_its_card_and_after_a_change(card, workloads, outcome):
    then = Conditions(versions={"card": "a"}, workloads="old")
    now = Conditions(versions={"card": card}, workloads=workloads)
    wrong = record("1.0", {A: Measurement(Outcome.WRONG, "1", EPOCH, conditions=then)})
    merged = wrong.merged(record("1.0", {A: replace(ok(1.0, day=1), conditions=now)}))
    assert merged.measurements[A].outcome == outcome
    assert {result.outcome for _, result in merged.results} == {"ok", "wrong"}


def test_a_file_of_a_later_format_stops_the_run_and_stays(tmp_path):
    store = Store(tmp_path)
    store.add(record("1.0", {A: ok(1.0)}))
    (path,) = store.paths()
    path.write_text(text := path.read_text().replace('"format": 2', '"format": 3'))
    with pytest.raises(KernregError, match=f"{path.name}.*needs a newer kernreg"):
        store.add(record("1.0", {B: ok(1.0)}))
    assert path.read_text() == text


def merge(toy, file):
    return merge_results(Workspace(toy.root), file, print)


def archive(path, *records):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("manifest.json", json.dumps({"format": 1, "files": len(records)}))
        for number, each in enumerate(records):
            file.writestr(f"{number}.json", json.dumps(encode(each)))
    return path


@pytest.mark.parametrize(
    "change",
    [
        {"revision": release("1.0", library="../up")},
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


@pytest.mark.parametrize("name", ["../up.json", "/tmp/up.json", "toy/../../up.json"])
def test_a_merge_refuses_a_path_that_leaves_its_folder(toy, name):
    file = archive(toy.root / "results.zip")
    with zipfile.ZipFile(file, "a") as more:
        more.writestr(name, json.dumps(encode(record("1.0", {A: ok(1.0)}))))
    with pytest.raises(KernregError, match="leaves its folder"):
        merge(toy, file)


def test_no_flipped_bit_of_an_export_is_a_crash(tmp_path):
    whole = archive(tmp_path / "results.zip", record("1.0", {A: ok(1.0)})).read_bytes()
    intact = transfer.read_archive(tmp_path / "results.zip")
    for at, bit in itertools.product(range(whole.index(b"PK\1\2"), len(whole)), (1, 32)):
        (tmp_path / "bad.zip").write_bytes(whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :])
        with suppress(KernregError):
            assert transfer.read_archive(tmp_path / "bad.zip") == intact, at


@given(st.data())
def test_any_damage_to_a_file_is_reported_and_never_a_crash(data):
    """One value, anywhere in it, is replaced by one of another type."""
    parent = document = json.loads(json.dumps(encode(record("1.0", {A: ok(1.0, 2.0)}))))
    while True:
        key = data.draw(
            st.sampled_from(list(parent if isinstance(parent, dict) else range(len(parent))))
        )
        if not (parent[key] and isinstance(parent[key], dict | list)) or data.draw(st.booleans()):
            break
        parent = parent[key]
    parent[key] = data.draw(st.sampled_from([None, "x", -1, 1e300, [], [[]], {}, {"x": {}}]))
    try:
        read = parse(json.dumps(document), "it")
    except KernregError:
        return
    assert parse(json.dumps(encode(read)), "it").measurements.keys() == read.measurements.keys()
    assert hash(read.series)


def test_a_merge_keeps_and_does_not_judge_another_version_of_a_workload(toy):
    case = Case("ops.Double.time_call", ("8",))
    merge(toy, archive(toy.root / "a.zip", current := record("1.0", {case: ok(1.0)})))
    outdated = record("1.0", {case: ok(2.0, day=1, version="0")})
    assert merge(toy, archive(toy.root / "b.zip", outdated)) == {"toy": Merged(1, 1)}
    assert toy.records() == {"1.0": replace(current, superseded=(*outdated.results,))}


def test_merge_has_a_size_limit(toy, monkeypatch):
    monkeypatch.setattr(transfer, "MAX_BYTES", 100)
    file = archive(toy.root / "results.zip", record("1.0", {A: ok(1.0)}))
    with pytest.raises(KernregError, match="unpacks to over"):
        merge(toy, file)


def test_peaks_travel_with_an_export_and_the_higher_one_is_kept(stored, tmp_path):
    stored.add({DEVICE: [1e-4]})
    peaks, export = tmp_path / "results/peaks.json", str(tmp_path / "results.zip")
    add_peaks(peaks, {"box": {"bytes": 2e12, "float8": 1e15}, "other": {"bytes": 1e12}})
    stored("export", export, status=0)
    peaks.write_bytes(b'\xef\xbb\xbf{"format": 1,\r\n"bytes_per_second": {"other": 3e12}}')
    stored("merge", export, status=0)
    assert read_peaks(peaks) == {"box": {"bytes": 2e12, "float8": 1e15}, "other": {"bytes": 3e12}}


def test_the_patterns_that_a_bundle_left_out_are_stored_as_they_are():
    conditions = Conditions("wheel without */sm100/*, !vllm/*/configs/*.json")
    stored = record("1.0", {Case("ops.W.time_call"): replace(ok(1.0), conditions=conditions)})
    assert conditions.build in as_text(stored)
