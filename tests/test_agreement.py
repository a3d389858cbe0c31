"""Every command and the site give one answer, on random histories and on the frozen results."""

import random
from dataclasses import replace

import pytest

from evaluation.agreement import disagreements
from kernreg.model.measurement import Case, Conditions, Disturbance, Outcome
from stored import DEVICE, HOST, WALL, beside_control, problem, sampled
from support import SERIES, Bench

OTHER = replace(SERIES, machine={**SERIES.machine, "machine": "other"})
CASES = [DEVICE, HOST, WALL, Case(DEVICE.benchmark, ("64",))]


def random_track(draw, case):
    value, track = 0.98 if case == HOST else 1e-4, []  # the host's budget is 1 s
    for _ in range(5):
        value *= draw.choice([1, 1, 1.005, 1.015, 1.03, 1.09, 1.2, 3]) ** draw.choice([1, 1, -1])
        fields = {"conditions": Conditions(versions={"card": draw.choice("aaab")})}
        fields["disturbances"] = (Disturbance.HEAT,) if draw.random() < 0.1 else ()
        result = sampled(value, draw.choice([0.002, 0.05]), **fields)
        if case == HOST and draw.random() < 0.8:
            result = beside_control(value, draw.uniform(1, 1.01), **fields)
        broken = [problem(outcome) for outcome in Outcome if outcome is not Outcome.OK]
        track.append(draw.choices([result, None, *broken], [20, 1, 1, 1, 1])[0])
    return track


@pytest.mark.parametrize("seed", range(3))
def test_on_a_random_history(stored, seed):
    draw = random.Random(seed)
    for series in (SERIES, OTHER):
        stored.add({case: random_track(draw, case) for case in CASES}, series)
    compared, found = disagreements(stored.bench.root)
    assert compared > 20
    assert found == []


@pytest.mark.slow
def test_on_real_results(tmp_path):
    compared, found = disagreements(Bench.frozen(tmp_path).root)
    assert compared > 100
    assert found == []


def test_a_verdict_depends_on_no_selection_and_no_other_result(stored):
    def verdict(*options):
        rows = stored.rows("compare", "toy", "1", "2", *options, status=1)
        (row,) = (r for r in rows if (r["machine"], r["params"]["n"]) == ("box", "8"))
        return row["verdict"], row["ratio"], row["interval"]

    stored.add({DEVICE: [1e-4, 1.02e-4]})
    alone = verdict()
    stored.add({Case(DEVICE.benchmark, (str(n),)): [1e-4, 1e-4] for n in range(100, 200)})
    stored.add({DEVICE: [1e-4 * by for by in (1.006, 1.02, 1.001, 1.016, 0.998)]}, first=3)
    stored.add({DEVICE: [1e-4, 1e-4]}, OTHER)
    assert alone == verdict() == verdict("--machine", "box") == verdict("-b", r"\(8\)")
