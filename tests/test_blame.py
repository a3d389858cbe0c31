"""`compare --measure` changes one distribution at a time, and says which accounts for a change."""

import shlex

import pytest

import stacks
from kernreg.model.blame import Blame, Difference, Effect, Part
from kernreg.report.blame import in_words
from stacks import library

COMPARE = ("kernreg", "compare", "toy", "--measure", "-b", "time_call")
NEW_HELPER = "helper.VERSION == 2"


def compared(tmp_path, old, new, *options):
    bench = stacks.workspace(tmp_path, {"1.0": old, "1.1": new})
    sides = ("1.0", "1.1", "--head-with", "helper==2.0", *options)
    (row,) = bench.json(*COMPARE, *sides, "--format", "json", status=1)
    return bench, row, " ".join(row["why"])


@pytest.mark.parametrize(
    ("old", "new", "blame", "words"),
    [
        ("False", "True", ["toy"], "have no effect: helper 1.0 → 2.0"),
        (NEW_HELPER, NEW_HELPER, ["helper"], "have no effect: toy 1.0 → 1.1"),
        ("False", NEW_HELPER, ["toy", "helper"], "only the combination of toy and helper"),
    ],
)
def test_blame_names_the_library_the_dependency_or_their_combination(
    tmp_path, old, new, blame, words
):
    bench, row, why = compared(tmp_path, library(old), library(new))
    assert (row["verdict"], row["blame"]) == ("worse", blame)
    shares = {each["distribution"]: each["alone"]["share"] for each in row["shares"]}
    expected = {name: float(blame == [name]) for name in ("toy", "helper")}
    assert shares == pytest.approx(expected, abs=0.3)
    assert words in why or "may be noise" in why
    assert "may be the cause" not in why
    assert (row["before"], row["after"], row["stack"]["after"]["helper"]) == ("1.0", "1.1", "2.0")
    assert shlex.split(row["reproduce"])[-2:] == ["--head-with", "helper==2.0"]
    assert not (bench.root / "results").exists()


def test_a_bystander_is_no_part_of_a_combination(tmp_path):
    _, row, _ = compared(tmp_path, library(), library(NEW_HELPER), "--head-with", "other==2")
    assert row["blame"] == ["toy", "helper"]


def test_a_pairing_that_does_not_run_is_named_and_blames_nobody(tmp_path):
    needs_new = f"assert {NEW_HELPER}, 'helper is too old'"
    _, row, why = compared(tmp_path, library(), library("True", needs_new))
    assert row["blame"] == ["toy"]
    assert "alone, toy 1.0 → 1.1 does not run (AssertionError: helper is too old (toy" in why
    assert "combination" not in why


def test_a_wrong_output_is_blamed_too(tmp_path):
    wrong = library(check="x = x * helper.VERSION")
    _, row, _ = compared(tmp_path, wrong, wrong)
    assert (row["verdict"], row["blame"]) == ("wrong", ["helper"])


def test_one_version_is_compared_on_two_stacks(tmp_path):
    bench = stacks.workspace(tmp_path, {"1.0": library(NEW_HELPER)})
    accepted = 'format = 1\n[[finding]]\nafter = "1.0"\nbench = "Double"\nnote = "of toy itself"'
    (tmp_path / "benchmarks/toy/acknowledged.toml").write_text(accepted)
    said = bench(*COMPARE, "1.0", "--base-with", "helper<2", "--head-with", "Helper", status=1)
    assert "1.0 with helper==1.0 → 1.0 with helper==2.0" in said
    assert "and helper 2.0 on the head" in said
    assert "differ in no file" not in said
    assert "--measure" in bench(*COMPARE[:3], "1.0", "1.0", "--head-with", "helper==2", status=2)


def test_what_a_release_requires_is_one_of_the_differences(tmp_path):
    settings = '[requires_for]\n"<1.1" = ["helper==1.0"]\n">=1.1" = ["helper==2.0"]'
    bench = stacks.workspace(tmp_path, dict.fromkeys(("1.0", "1.1"), library(NEW_HELPER)), settings)
    bench.edit('"helper==1.0", ', "", "library.toml")
    (row,) = bench.json(*COMPARE, "1.0", "1.1", "--format", "json", status=1)
    assert row["blame"] == ["helper"]


def test_what_a_dependency_brings_is_a_suspect(tmp_path):
    bench = stacks.workspace(tmp_path, {"1.0": library("other.VERSION == 2")})
    stacks.dependency(bench, "helper", 3, ["other>=2"])
    (row,) = bench.json(*COMPARE, "1.0", "--head-with", "helper==3", "--format", "json", status=1)
    assert row["blame"] == ["other"]


def test_shares_are_told_largest_first_and_noise_blames_nobody():
    def blame(*effects):
        return Blame(
            tuple(Part(Difference(n, "1", "2"), e) for n, e in zip("abc", effects, strict=False))
        )

    both = blame(Effect(0.4), Effect(0.9), Effect(-0.3))
    assert list(in_words(both)) == [
        "Blame: b and a.",
        "Changed alone, a 1 → 2 accounts for 40% of it.",
        "Changed alone, b 1 → 2 accounts for 90% of it.",
        "Changed alone, c 1 → 2 goes 30% the other way.",
    ]
    noisy = blame(Effect(0.9, sure=False), Effect(0.05))
    assert (noisy.distributions, noisy.explained) == ([], False)
    assert "not settled" in next(in_words(noisy))
