"""How findings and numbers are written."""

import subprocess

import pytest
from markdown_it import MarkdownIt

from kernreg.model.kernels import short_name
from kernreg.model.measurement import Case, Disturbance, Outcome
from kernreg.report.summary import problems
from kernreg.report.units import duration
from stored import DEVICE, problem, sampled
from support import record

HOSTILE = "a|b <img src=x> [l](http://x) *s* _e_ ``` @team #1 \x1b[2J\n# h &amp; $x$ \\"


def tokens(markdown):
    parsed = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    return [each for token in parsed for each in (token, *(token.children or ()))]


def test_text_from_elsewhere_stays_text(stored):
    stored.add({Case(DEVICE.benchmark, (HOSTILE,)): [1e-4, problem(Outcome.FAILED, HOSTILE)]})
    assert "\x1b" not in stored("regressions", status=1)

    parsed = tokens(stored("regressions", "--format", "markdown", status=1))
    kinds = [token.type for token in parsed]
    assert not {"html_inline", "html_block", "link_open", "em_open", "code_inline"} & set(kinds)
    assert (kinds.count("heading_open"), kinds.count("td_open"), kinds.count("fence")) == (1, 7, 1)
    texts = [token.content for token in parsed if token.type == "text"]
    assert not any("@team" in text or "#1" in text for text in texts)
    plain = HOSTILE.replace("\x1b", " ").replace("\n", " ")
    assert f"ops.W({plain})" in [text.replace("\u200b", "") for text in texts]


def test_markdown_fits_a_comment_and_keeps_the_worst(stored):
    cases = [Case(f"ops.Workload{n}.track_gpu_time", ("8",)) for n in range(700)]
    stored.add({case: [1e-4, 1e-4 * (2 + n)] for n, case in enumerate(cases)})
    said = stored("compare", "toy", "1", "2", "--format", "markdown", status=1)
    assert 50_000 < len(said.encode()) <= 65_536
    assert said.startswith("### kernreg: 700 open findings")
    assert "| 1 | worse | toy on box (py3.12-trace) | ops.Workload699(8) |" in said
    assert said.count("more are left out") == 3
    assert said.count("<details>") == said.count("</details>") == 1


def test_a_long_comparison_folds_its_cases_unless_asked_for_all(stored):
    stored.add({Case(DEVICE.benchmark, (str(n),)): [1e-4, 1e-4 if n else 2e-4] for n in range(50)})
    for options, rows in (((), (0, 0)), (("--all",), (49, 1))):
        said = stored("compare", "toy", "1", "2", *options, status=1)
        assert (said.count("\n  same "), said.count("\n  worse ")) == rows
        assert "\nworse  ops.W(0)" in said


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("_fwd_kernel", "_fwd_kernel"),
        ("Memcpy DtoD (Device -> Device)", "Memcpy DtoD"),
        ("void (anonymous namespace)::norm<float, a::b<1> >(float*)", "norm"),
        (
            "void at::native::each<4, at::BinaryFunctor<int, MulFunctor<int> > >(int)",
            "each[MulFunctor]",
        ),
    ],
)
def test_a_kernels_name_is_shortened(name, short):
    assert short_name(name) == short


@pytest.mark.parametrize("style", ["table", "markdown"])
@pytest.mark.real
def test_the_status_is_the_verdicts_whatever_becomes_of_the_output(stored, style):
    stored.add({DEVICE: [2e-4, 1e-4]})
    command = ("kernreg", "regressions", "--format", style)
    assert "faster" in stored.bench(*command, PYTHONIOENCODING="ascii")
    with stored.bench.start(*command) as process:
        process.stdout.close()
    assert process.returncode == 0


def test_the_report_outlives_the_reader_of_the_progress(stored):
    script = "from kernreg.system.terminal import Tracker; Tracker().say('busy'); print('report')"
    with stored.bench.start("python", "-c", script, stderr=subprocess.PIPE) as process:
        process.stderr.close()
        assert process.stdout.read() == "report\n"


def test_a_disturbed_result_says_so():
    hot = record("2", {DEVICE: sampled(2.0, disturbances=(Disturbance.HEAT,))})
    assert problems([hot])[0].startswith("disturbed: W on 2: the GPU's temperature limit")


def test_durations_have_three_digits():
    shown = map(duration, [2e-9, -0.002, 1.38e-6, 99.97e-6, 999.7e-6, 0.0396, 1234.0])
    assert list(shown) == [
        "2.00 ns",
        "-2.00 ms",
        "1.38 µs",
        "100 µs",
        "1.00 ms",
        "39.6 ms",
        "1234 s",
    ]
