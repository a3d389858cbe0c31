"""Screening, confirming and storing runs, over a measurer that makes its samples up."""

import json
from dataclasses import replace

import pytest

from kernreg.errors import Fault, InstallError
from kernreg.jobs import planner
from kernreg.measure.suites import Suites
from kernreg.model.measurement import Disturbance, Outcome, Purpose
from kernreg.results.store import Store
from stored import DEVICE, HOST, WALL, beside_control, problem, sampled
from support import SERIES, ok

T = 1e-4
RUN = ("run", "toy", "1^..4", "--no-publish")
CONFIRM = ("confirm", "--no-publish")


def verdicts(stored, *command, status):
    rows = stored.rows(*command, status=status)
    return [(r["verdict"], r["before"], r["after"], r["confirmed"]) for r in rows if r["finding"]]


def test_a_run_confirms_a_small_step_and_refutes_a_large_misreading(stored, measurer):
    measurer.truth = {DEVICE: [T, T, 1.02 * T, 1.02 * T], WALL: [1e-2] * 4}
    measurer.screen_errors = {(WALL, "4"): 1.6}
    assert "unconfirmed" not in stored(*RUN, status=0)
    steps, (total, _) = measurer.confirmations()[:2], measurer.confirmations()[2]
    assert steps == [(("2", "3"), [DEVICE]), (("3", "4"), [WALL])]
    assert total == ("1", "4")  # The misreading looks like a creep once it is no step.
    assert verdicts(stored, "regressions", status=1) == [("worse", "2", "3", True)]
    assert verdicts(stored, "compare", "toy", "3", "4", status=0) == []

    runs = len(measurer.runs)
    stored(*RUN, status=0)
    assert "0 suspects" in stored(*CONFIRM, status=1)
    assert len(measurer.runs) == runs


def test_confirm_settles_the_suspects_that_no_confirm_left(stored, measurer):
    measurer.truth = {DEVICE: [T, 2 * T, 2 * T, 2 * T]}
    measurer.screen_errors = {(DEVICE, "4"): 1.5}
    assert "`kernreg confirm toy`" in stored(*RUN, "--no-confirm", status=0)
    unconfirmed = [("worse", "1", "2", False), ("worse", "3", "4", False)]
    assert verdicts(stored, "regressions", status=1) == unconfirmed

    assert "2 suspects" in stored(*CONFIRM, "--dry-run", status=1)
    stored(*CONFIRM, "toy", "-b", "host_time", status=0)
    assert not measurer.confirmations()
    stored("confirm", status=1)
    assert verdicts(stored, "regressions", status=1) == [("worse", "1", "2", True)]
    assert "state worse" in (stored.bench.root / "html/index.html").read_text()


def test_measuring_again_erases_nothing_and_asv_is_shown_the_latest(stored, measurer):
    measurer.truth = {DEVICE: [T, 2 * T, 2 * T, 2 * T]}
    stored(*RUN, status=0)
    store = Store(stored.bench.root / "results/toy")
    record = store.records()[1]
    results = [result for case, result in record.results if case == DEVICE]
    runs = [(r.conditions.run.purpose, r.conditions.run.versions, len(r.samples)) for r in results]
    assert runs == [("screen", ("2",), 3), ("confirmation", ("1", "2"), 8)]
    document = json.loads(store.path(record.revision, SERIES).read_text())
    row = dict(zip(document["result_columns"], document["results"][DEVICE.benchmark], strict=True))
    assert (document["kernreg"]["format"], row["samples"][0]) == (2, list(results[1].samples))


def test_results_of_format_1_are_confirmed_where_they_were_measured(stored, measurer):
    stored.add({DEVICE: [T, 1.3 * T]}, replace(SERIES, machine={"machine": "far"}))
    assert "confirmed where it was measured" in stored(*CONFIRM, status=2)
    stored.add({DEVICE: [T, 1.3 * T]})
    stored(*CONFIRM, status=0)
    assert [row["machine"] for row in stored.rows("regressions", status=1)] == ["far"]


def test_a_suspect_that_cannot_be_installed_keeps_its_results(stored, measurer, monkeypatch):
    def refuse(*_, **_options):
        raise InstallError("Its wheel is gone.", fault=Fault.MACHINE)

    stored.add({DEVICE: [T, 2 * T]})
    monkeypatch.setattr(Suites, "installed", refuse)
    assert "stay unconfirmed. Its wheel is gone." in stored(*CONFIRM, status=1)
    assert verdicts(stored, "regressions", status=1) == [("worse", "1", "2", False)]


def test_a_fix_that_no_step_shows_is_compared_with_the_last_good_version(stored, measurer):
    """The newest release is as slow as ever, but was screened on a faster card."""
    measurer.truth = {DEVICE: [T, 1.05 * T, 1.05 * T, 1.05 * T]}
    stored("run", "toy", "1^..3", "--no-publish", status=0)
    measurer.card, measurer.screen_errors = "b", {(DEVICE, "4"): 1 / 1.05}
    stored(*RUN, status=0)
    assert [pair for pair, _ in measurer.confirmations()] == [("1", "2"), ("3", "4"), ("1", "4")]
    assert stored.changes(status=1) == [("worse", "1", "2", None)]


def test_neighbouring_pairs_share_a_run_where_there_is_room(stored, measurer, monkeypatch):
    monkeypatch.setattr(planner, "usable_cores", lambda: 16)
    stored.bench.edit("budgets = [", "compile_ahead = True; budgets = [")
    measurer.truth = {DEVICE: [T * 1.05**at for at in range(6)]}
    stored("run", "toy", "1^..6", "--no-publish", status=0)
    assert [versions for versions, _ in measurer.confirmations()] == [(*"1234",), (*"456",)]
    assert [row["confirmed"] for row in stored.rows("regressions", status=1)] == [True] * 5


def test_a_noisy_suspect_gets_two_confirmations_whose_samples_are_pooled(stored, measurer):
    stored.add({DEVICE: [sampled(T, 0.02), sampled(T, 0.02)]})
    sides = (ok(*(T * by * (1 + 0.009 * step) for step in range(-4, 4))) for by in (1, 1.045))
    measurer.truth = {DEVICE: list(sides)}
    stored(*CONFIRM, status=1)
    assert len(measurer.confirmations()) == 2
    assert verdicts(stored, "regressions", status=1) == [("worse", "1", "2", True)]


def test_a_noisy_case_with_no_hint_of_a_move_is_confirmed_once(stored, measurer):
    measurer.truth = {DEVICE: [sampled(T, 0.05), sampled(T, 0.05)]}
    stored.add(measurer.truth)
    stored(*CONFIRM, status=0)
    assert "0 suspects" in stored(*CONFIRM, status=0)
    assert len(measurer.confirmations()) == 1


def test_a_disturbed_confirmation_settles_nothing(stored, measurer):
    stored.add({DEVICE: [T, 1.2 * T]})
    measurer.truth = {DEVICE: [sampled(1.2 * T, disturbances=(Disturbance.SHARED,)), 1.2 * T]}
    stored(*CONFIRM, status=1)
    assert verdicts(stored, "regressions", status=1) == [("worse", "1", "2", False)]
    assert len(measurer.confirmations()) == 1


def test_a_comparison_is_kept_and_decides_from_then_on(stored, measurer):
    stored.add({DEVICE: [T, 1.3 * T, 1.3 * T]})
    measurer.truth = {DEVICE: [T, T, 1.3 * T]}
    compare = ("compare", "toy", "1", "2", "-b", r"gpu_time\(8\)")
    measured = stored.rows(*compare, "--measure", status=0)
    assert measured == stored.rows(*compare, status=0)
    assert [(row["verdict"], row["confirmed"]) for row in measured] == [("same", True)]
    assert [purpose for purpose, *_ in measurer.runs] == [Purpose.COMPARISON]


def test_a_comparison_of_late_versions_leaves_no_gap_for_the_next_run(stored, measurer):
    stored("run", "toy", "17", "--no-publish", status=0)
    stored("compare", "toy", "19", "20", "--measure", status=0)
    stored("run", "toy", "NEW", "--no-publish", status=0)
    assert measurer.runs[-1][:2] == (Purpose.SCREEN, ("18",))


def test_a_version_against_itself_is_not_stored(stored, measurer):
    stored("compare", "toy", "1", "1", "--measure", status=0)
    assert not (stored.bench.root / "results").exists()


def test_a_comparison_goes_on_where_it_cannot_be_stored(stored, measurer):
    stored.add({DEVICE: [T]}, replace(SERIES, machine={"machine": "box", "gpu": "Another"}))
    measurer.truth = {DEVICE: [T, 2 * T]}
    assert "not stored" in stored("compare", "toy", "1", "2", "--measure", status=1)
    assert len(Store(stored.bench.root / "results/toy").records()) == 1


def test_a_bisection_keeps_its_evidence(stored, measurer):
    measurer.truth = {DEVICE: [T] * 5 + [1.1 * T] * 4}
    said = stored("bisect", "toy", "1", "9", "-b", r"gpu_time\(8\)", status=1)
    assert "First bad release: 6" in said
    assert verdicts(stored, "regressions", status=1) == [("worse", "5", "6", True)]


@pytest.mark.parametrize(("rounds", "runs", "verdict"), [(1, 1, "unsure"), (12, None, "worse")])
def test_more_rounds_pool_their_processes_for_the_suspects_alone(
    stored, measurer, rounds, runs, verdict
):
    measurer.truth, measurer.spread = {DEVICE: [T, 1.04 * T]}, 0.03
    options = ("--measure", "--rounds", str(rounds), "-b", "gpu_time")
    first, *_ = stored.rows("compare", "toy", "1", "2", *options, status=int(verdict == "worse"))
    assert first["verdict"] == verdict
    assert len(measurer.runs) == runs or 2 < len(measurer.runs) < rounds
    assert all(cases == [DEVICE] for _, cases in measurer.confirmations())


@pytest.mark.parametrize("asked", [WALL, HOST])
def test_a_time_alone_is_still_compared_against_its_control(stored, measurer, asked):
    """The base meets a slower host, so the clock reads the same on both sides."""
    sides = [beside_control(2e-5, slowness=1.15), beside_control(2.3e-5)]
    measurer.truth = {WALL: sides, HOST: sides, DEVICE: [2e-7] * 2}
    (row,) = stored.rows("compare", "toy", "1", "2", "--measure", "-b", str(asked), status=1)
    assert (row["benchmark"], row["verdict"]) == (asked.benchmark, "worse")


def test_a_library_that_slows_its_whole_process_is_suspected_and_then_confirmed(stored, measurer):
    measurer.truth = {HOST: [beside_control(T), beside_control(T, slowness=1.8)]}
    stored.add(measurer.truth)
    assert verdicts(stored, "compare", "toy", "1", "2", status=0) == [("unsure", "1", "2", False)]
    stored(*CONFIRM, status=1)
    assert verdicts(stored, "regressions", status=1) == [("worse", "1", "2", True)]


def test_a_wrong_output_outlasts_a_later_pass(stored, measurer):
    measurer.truth = {DEVICE: [T, problem(Outcome.WRONG), T, T]}
    stored(*RUN, status=0)
    measurer.truth = {}
    for command in (("compare", "toy", "1", "2", "--measure"), ("compare", "toy", "1", "2")):
        assert "Two runs disagree" in stored(*command, status=1)
