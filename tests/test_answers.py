"""What reports and pages lead with, and how they fit a terminal."""

import json
import re
import shlex
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernreg.cli.main import main
from kernreg.model.measurement import Case, Disturbance, Outcome
from kernreg.system.wrapping import wrapped
from stored import DEVICE, HOST, WALL, problem, sampled
from support import SERIES, Bench

WRONG, FAIL = problem(Outcome.WRONG), problem(Outcome.FAILED)
LARGE = Case(DEVICE.benchmark, ("64",))
OTHER = Case("ops.Other.track_gpu_time", ("8",))
ATOM = "{http://www.w3.org/2005/Atom}"


def answers(stored, *words, status):
    assert main([*words, "--format", "answers"]) == status
    return json.loads(stored.capsys.readouterr().out)


def scaled(tracks):
    return {
        c: [v * 1e-4 if isinstance(v, int | float) else v for v in t] for c, t in tracks.items()
    }


@pytest.mark.parametrize(
    ("tracks", "status", "take", "avoid"),
    [
        ({DEVICE: [1, 4, 4, 1]}, 0, "4", "23"),
        ({DEVICE: [1, 4, 1.2, 1.2]}, 1, "1", "2"),
        ({DEVICE: [1, 4, 2]}, 1, "1", "23"),
        ({DEVICE: [1, 1.3, 1.3, 1.7]}, 1, "1", "4"),
        ({DEVICE: [1, 2], OTHER: [1, 3]}, 1, "1", "2"),
        ({DEVICE: [1, 1, sampled(5e-4, disturbances=(Disturbance.SHARED,)), 5]}, 1, "2", "34"),
        ({DEVICE: [1, 1.05]}, 1, None, ""),
        ({HOST: [1, 1, 1, 9, 9, 9]}, 1, None, ""),
        ({DEVICE: [1, 1], WALL: [2, 20]}, 1, None, ""),
        ({DEVICE: [FAIL, FAIL]}, 1, None, ""),
        ({DEVICE: [1, WRONG, 1, 1, 1], OTHER: [1, 1, 1, None, 2]}, 1, "3", "25"),
        ({DEVICE: [1, 1, WRONG], LARGE: [None, None, WRONG], OTHER: [None, 1, 2]}, 1, "2", "3"),
        ({DEVICE: [1, WRONG, None], OTHER: [1, 1, 1]}, 1, "1", "23"),
        ({DEVICE: [None, FAIL, 1], OTHER: [1, 1, 2]}, 1, "1", "3"),
        # No version is free of both, so the wrong output decides.
        ({DEVICE: [WRONG, 1], OTHER: [1, 2]}, 1, "2", "1"),
    ],
)
def test_a_history_has_one_piece_of_advice(stored, tracks, status, take, avoid):
    stored.add(scaled(tracks))
    (answer,) = answers(stored, "regressions", status=status)
    assert (answer["take"], answer["avoid"]) == (take, list(avoid))
    assert not take or f"take {take} and avoid " in answer["advice"]
    for style in ("table", "markdown"):
        said = stored("regressions", "--format", style, status=status)
        assert answer["advice"] in said
        assert answer["headline"] in said


@pytest.mark.parametrize("track", [[FAIL, 1], [WRONG, None]])
def test_the_advice_warns_if_it_can_only_take_a_broken_version(stored, track):
    stored.add(scaled({DEVICE: track, OTHER: [1, 2]}))
    (answer,) = answers(stored, "regressions", status=1)
    assert answer["advice"].endswith("No measured release is free of every severe finding.")


@pytest.mark.parametrize(("track", "other"), [([1], [1]), ([1, 1, None], [1, 1, 1])])
def test_a_history_with_nothing_compared_on_its_newest_version_is_no_pass(stored, track, other):
    stored.add(scaled({DEVICE: track, OTHER: other}))
    (answer,) = answers(stored, "regressions", "-b", r"ops\.W\b", status=2)
    assert answer["state"] == "unknown"
    assert "no verdict" in stored("regressions", "-b", r"ops\.W\b", "--format=markdown", status=2)


@pytest.mark.parametrize(
    ("tracks", "status", "state", "headline"),
    [
        ({DEVICE: [1, 1]}, 0, "fine", "No regression is open in the 1 shape compared on 2."),
        ({DEVICE: [1, 1, 1], OTHER: [1, 1, None]}, 0, "unknown", "Not measured on it: 1 shape."),
        ({DEVICE: [1, 1, None], OTHER: [None, None, 1]}, 2, "unknown", "Nothing is compared on 3"),
        ({DEVICE: [1, 2, 2]}, 1, "worse", "ops.W 2.00× slower (1 → 2, still so in 3, unconfirmed)"),
        ({DEVICE: [1, 1, 1], OTHER: [1, 2, None]}, 1, "unknown", "last measured on 2"),
        ({DEVICE: [1, 1, 1.2], OTHER: [1, 2, None]}, 1, "worse", "ops.W 1.20× slower (2 → 3"),
        ({DEVICE: [1, 1, 1], OTHER: [1, WRONG, None]}, 1, "worse", "gives wrong output"),
        (
            {DEVICE: [1, sampled(2e-4, disturbances=(Disturbance.HEAT,))]},
            2,
            "doubt",
            "perhaps 2.00×",
        ),
        ({HOST: [1, 9]}, 1, "worse", "ops.W +800 µs a call on the host, which CUDA graphs hide"),
    ],
)
def test_a_state_claims_no_more_than_the_newest_version_shows(
    stored, tracks, status, state, headline
):
    stored.add(scaled(tracks))
    (answer,) = answers(stored, "regressions", status=status)
    assert answer["state"] == state
    assert headline in answer["headline"]


def test_all_series_of_a_gpu_have_one_answer_and_each_gpu_its_own(stored):
    stored.add(scaled({DEVICE: [1, 1, 1]}))
    stored.add(scaled({DEVICE: [1, 2]}), replace(SERIES, python="3.11"), first=3)
    stored.add(
        scaled({DEVICE: [1, 1]}), replace(SERIES, machine={**SERIES.machine, "machine": "far"})
    )
    box, far = answers(stored, "regressions", status=1)
    assert (box["version"], box["state"], box["take"]) == ("4", "worse", "3")
    assert "series py3.11" in box["headline"]
    assert (far["machine"], far["version"], far["state"]) == ("far", "2", "fine")
    assert "Series py3.11-trace. " in stored("regressions", "--machine", "box", "--all", status=1)


def test_a_filter_does_not_make_an_old_version_the_newest(stored):
    stored.add(scaled({DEVICE: [1, 1, 1]}))
    stored.add(scaled({OTHER: [1, 1]}), replace(SERIES, python="3.11"))
    (answer,) = answers(stored, "regressions", "-b", "Other", status=2)
    assert (answer["version"], answer["state"]) == ("3", "unknown")
    assert answer["advice"] == "To find out, run `kernreg run toy 3` on that GPU."


def test_the_advice_says_so_if_every_version_is_broken(stored):
    stored.add({DEVICE: [FAIL, FAIL]})
    (answer,) = answers(stored, "regressions", status=1)
    assert answer["advice"] == "No measured release is free of every severe finding."


def test_findings_are_ranked_by_their_cost_and_a_filter_ranks_what_it_keeps(stored):
    def case(name, metric):
        return Case(f"ops.{name}.track_{metric}", ("8",))

    tracks = {
        case("Ratio", "host_time"): [10, 90],
        case("Seconds", "host_time"): [100, 200],
        case("Device", "gpu_time"): [1, 1.05],
        case("Failed", "gpu_time"): [1, FAIL],
        case("Wrong", "gpu_time"): [1, WRONG],
    }
    stored.add(scaled(tracks))
    (answer,) = answers(stored, "regressions", status=1)
    ranked = [finding["workloads"][0] for finding in answer["findings"]]
    assert ranked == ["ops.Wrong", "ops.Failed", "ops.Device", "ops.Seconds", "ops.Ratio"]
    (narrowed,) = answers(stored, "regressions", "-b", "host_time", status=1)
    assert narrowed["headline"].startswith(answer["findings"][3]["summary"])


def test_advice_says_that_an_engine_pins_the_library(stored):
    stored.add({DEVICE: [1e-4, 4e-4]})
    assert "pins" not in stored("regressions", "toy", status=1)
    (folder := stored.bench.root / "benchmarks/server").mkdir()
    (folder / "library.toml").write_text('format = 1\n[engine]\nkernels = ["Toy"]')
    assert "Under server, the engine pins toy" in stored("regressions", "toy", status=1)


def test_a_comparison_leads_with_a_gain_and_never_with_noise(stored):
    stored.add({DEVICE: [1.4e-4, 1e-4], HOST: [sampled(1e-5, 0.7), sampled(2e-5, 0.7)]})
    said = stored("compare", "toy", "1", "2", "-b", "8", status=0)
    _, first, second, *_ = map(str.strip, said.splitlines())
    assert (first, second) == (
        "Nothing is shown to be worse in 2 than in 1, but 1 suspected slowdown would need "
        "--measure.",
        "Better: ops.W 1.40× faster (unconfirmed).",
    )


@pytest.mark.parametrize("name", ["W.time_call(8)", "ops.W(8)", r"time_call\(8\)"])
def test_a_case_can_be_named_as_it_is_printed(stored, name):
    stored.add({WALL: [1e-2, 4e-2], Case(WALL.benchmark, ("64",)): [1e-2, 4e-2]})
    assert [row["params"] for row in stored.rows("regressions", "-b", name, status=1)] == [
        {"n": "8"}
    ]


@pytest.mark.parametrize(
    "command",
    [
        "regressions flashinfer --all",
        "regressions vllm",
        "compare vllm 0.23.0 0.24.0 --all",
        "show vllm -b Grouped",
        "show flashinfer",
        "show lmcache",
        "list vllm",
    ],
)
def test_real_results_fit_80_columns(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(Bench.frozen(tmp_path).root)
    monkeypatch.setenv("COLUMNS", "80")
    assert main(command.split()) in (0, 1, 2)
    lines = "".join(capsys.readouterr()).splitlines()
    assert len(lines) > 10
    assert not [line for line in lines if len(line) > 80]


@given(st.lists(st.text("ab -'\\.(", min_size=1, max_size=30), max_size=12))
def test_a_wrapped_command_is_the_same_command(words):
    lines = wrapped(f"    $ run {shlex.join(words)}", 40)
    assert shlex.split(lines.replace(" \\\n", " ")) == ["$", "run", *words]


def page(stored, name):
    return (stored.bench.root / "html" / name).read_text()


def test_a_state_tells_each_kind_of_trouble(stored):
    third = Case("ops.Third.time_call", ("8",))
    stored.add({DEVICE: [1e-4, 2e-4], OTHER: [FAIL, FAIL], third: [1e-4, WRONG]})
    (stored.bench.root / "benchmarks/toy/acknowledged.toml").write_text(
        'format = 1\n[[finding]]\nafter = "2"\nbench = "Third"\nnote = "known"\n'
        '[[finding]]\nafter = "2"\nbench = "Typo"\nnote = "known"'
    )
    assert "no finding at 2 matches Typo" in stored("publish", status=0)
    states = page(stored, "index.html").partition("</table>")[0]
    assert re.findall(r"<a [^>]*toy/[^>]*>([^<]*)", states) == [
        "toy",
        "ops.Other fails (from 1 on, still so in 2), and 1 more open finding.",
        "ops.W 2.00× slower (1 → 2, unconfirmed)",
        "Findings: 2 open, 1 acknowledged.",
    ]


def test_a_finding_keeps_its_place_in_the_feed_when_it_is_fixed(stored):
    def entries():
        stored("publish", status=0)
        feed = ElementTree.fromstring(page(stored, "findings.atom"))
        assert all(feed.findtext(ATOM + name) for name in ("id", "title", "updated"))
        return {
            e.findtext(f"{ATOM}id"): e.findtext(f"{ATOM}title") for e in feed.iter(f"{ATOM}entry")
        }

    stored.add({DEVICE: [1e-4, 2e-4], OTHER: [1e-4, problem(Outcome.FAILED, "<b>\x00&")]})
    before = entries()
    stored.add({DEVICE: [1e-4]}, first=3)
    after = entries()
    assert before.keys() == after.keys()
    assert "toy on box: ops.W 2.00× slower (1 → 2, fixed in 3, unconfirmed)" in after.values()


def test_an_operations_table_marks_the_fastest_and_keeps_what_failed(stored):
    names = [Case(f"ops.{name}.track_gpu_time", ("8",)) for name in "ABCD"]
    disturbed = sampled(1e-5, disturbances=(Disturbance.SHARED,))
    stored.add(
        dict(
            zip(
                [DEVICE, *names], ([t] for t in (2e-4, 1e-4, 1.01e-4, disturbed, FAIL)), strict=True
            )
        )
    )
    stored.add({DEVICE: [3e-4] * 3}, replace(SERIES, python="3.11"), first=4)
    stored.bench.edit("budgets = [", "operation = 'norm'; budgets = [")
    stored("publish", status=0)
    cells = re.findall(r'<td class="(\w*)">([^<]*)', page(stored, "kernreg/tables.html"))
    assert sorted(cells[:5]) == [
        ("", "300 µs"),
        ("disturbed", "10.0 µs?"),
        ("failed", "failed"),
        ("fastest", "100 µs"),
        ("fastest", "101 µs"),
    ]


def test_publishing_again_does_only_what_is_needed(stored):
    stored.add({DEVICE: [1e-4, 2e-4]})
    site = stored.bench.root / "html"
    stored("publish", status=0)
    assert "Nothing has changed" in stored("publish", status=0)
    for lost in (site / "kernreg/toy/ops.W.html", site / "toy/index.json", site / "index.html"):
        lost.unlink()
        stored("publish", status=0)
        assert lost.exists()

    (site / "mine").mkdir()
    (stored.bench.root / "benchmarks/toy").rename(stored.bench.root / "benchmarks/new")
    stored("publish", status=0)
    assert not (site / "toy").exists()
    assert (site / "mine").exists()
