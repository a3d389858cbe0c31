"""Input past a limit, or mangled, gets one line that names its place."""

import json
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernreg import limits
from kernreg.asv_plugin.commands import load_config
from kernreg.config.acknowledgements import read_acknowledgements
from kernreg.config.library import Library
from kernreg.errors import KernregError
from kernreg.history.commits import read_commits
from kernreg.history.releases import read_releases
from kernreg.model.measurement import Conditions, Kernel
from kernreg.results.codec import encode, read_record
from kernreg.results.definitions import read_definitions
from kernreg.results.peaks import read_peaks
from kernreg.results.plain_asv import AsvProject
from stored import DEVICE, sampled
from support import FROZEN, ROOT, ok, record

DEEP, LONG = "[" * 1000, "9" * 5000
ACKNOWLEDGED = 'format = 1\n[[finding]]\nafter = "{}"\nbench = \'{}\'\nnote = "n"\n'


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("library.toml", f"format = 1\n\nrequires = {DEEP}", "line 3: it is nested more than 32"),
        ("library.toml", f"format = 1\n[params]\nn{'.n' * 999} = 1", "line 3: it is nested"),
        ("library.toml", f"format = 1\n[params]\nn = [{LONG}]", "line 3: a number has more"),
        ("library.toml", f"format = 0x{LONG}", "line 1: a number has more"),
        ("library.toml", f"format = 1\nfirst = '{LONG}'", "line 2"),
        ("library.toml", f"format = 1\nrequires = ['a; {'(' * 999}']", "nested"),
        ("library.toml", "format = 1\n<<<<<<< HEAD\n", "line 2: it has git's conflict"),
        ("library.toml", "format = 1\n" + "#" * 2**20, "over the limit of 1 MiB"),
        ("library.toml", "format = 1\nbuild_timeout = 0", "line 2: build_timeout must"),
        ("acknowledged.toml", ACKNOWLEDGED.format(2, "a{99999999999999999999}"), "line 4"),
        ("acknowledged.toml", ACKNOWLEDGED.format(2, "(" * 999), "line 4"),
        ("acknowledged.toml", ACKNOWLEDGED.format(2, "(.*)*Z"), "takes over"),
        ("releases.txt", "1 2026-01-01\n2 0001-01-01", "line 2: expected a version and a date"),
        ("releases.txt", "1 0001-01-01T00:00+14:00", "line 1"),
        ("releases.txt", f"{LONG} 2026-01-01", "line 1"),
        ("../../asv.conf.json", f'{{\n"repo": {DEEP}', "line 2: it is nested"),
        ("../../results/peaks.json", f'{{\n"format": {DEEP}', "line 2: it is nested"),
        ("../../results/peaks.json", f'{{"format": {LONG}}}', "line 1: a number has more"),
        ("../../results/toy/benchmarks.json", DEEP, "line 1: it is nested"),
    ],
    ids=lambda value: value[:30],
)
def test_a_file_past_a_limit_gets_one_line_with_its_place(stored, monkeypatch, name, text, said):
    monkeypatch.setattr(limits, "MATCHING", 0.2)
    stored.add({DEVICE: [1e-4, 2e-4]})
    (stored.bench.root / "benchmarks/toy" / name).write_text(text)
    command = ["run"] if "conf" in name else ["show", "toy"] if "peaks" in name else []
    (line,) = stored(*command or ["compare", "toy", "1", "2"], status=2).strip().splitlines()
    assert Path(name).name in line
    assert said in line
    assert len(line) < 700


@pytest.mark.parametrize("pattern", ["a{99999999999999999999}", "(" * 999, "(.*)*Z"], ids=len)
def test_a_pattern_can_neither_crash_nor_hold_up_a_command(stored, pattern):
    stored.add({DEVICE: [1e-4, 2e-4]})
    (line,) = stored("regressions", "-b", pattern, status=2).splitlines()
    assert "-b" in line
    assert "-b" in stored.bench("asv", "run", "-b", pattern, status=1)


def test_a_mistake_in_a_long_file_is_refused_without_its_line(tmp_path):
    entries = ACKNOWLEDGED.format(1, "W").removeprefix("format = 1\n") * 5000
    (tmp_path / "a.toml").write_text(f"format = 1\n{entries}notes = 'n'")
    began = time.process_time()
    with pytest.raises(KernregError, match=r"a\.toml: unknown key 'notes'"):
        read_acknowledgements(tmp_path / "a.toml")
    assert time.process_time() - began < 60  # finding the line would take half an hour


@pytest.mark.real
def test_workloads_that_sleep_at_import_are_refused_with_their_line(toy):
    toy.edit("import torch", "import time; time.sleep(1000)")
    (line,) = toy("kernreg", "list", "toy", status=2, KERNREG_IMPORT_TIMEOUT="3").splitlines()[-1:]
    assert "in its import" in line
    assert all(words in line for words in ("ops.py, line 2", "after 3 s", "KERNREG_IMPORT_TIMEOUT"))


@pytest.mark.parametrize("params", ["list(range(100_000))", "range(10**12)"])
def test_too_many_shapes_are_refused(toy, params):
    toy.edit("[8, 64]", params)
    (line,) = toy("kernreg", "run", status=2).splitlines()
    assert "ops.py, line 10: Double has more than 10,000 shapes" in line


def test_too_many_shapes_in_the_settings_are_refused(toy):
    toy.edit("bundle_omits", f"params.n = {list(range(100_000))}\nbundle_omits", "library.toml")
    assert "[params] of library.toml" in toy("kernreg", "run", status=2)


def test_a_build_that_hangs_is_ended(planted):
    bench, repo = planted
    bench.edit("format = 1", "format = 1\nbuild_timeout = 1", "library.toml")
    (bench.root / "benchmarks/toy/build.py").write_text("import time; time.sleep(1000)")
    said = bench("kernreg", "run", "toy", "HEAD", "--repo", repo.root, status=2)
    assert "build.py did not end within 1 s, which `build_timeout` in library.toml can" in said


def test_escape_codes_stay_text_in_every_command(stored):
    code = "\x1b]0;owned\x07\x9b2J\r"
    stored.add({DEVICE: [1e-4, sampled(2e-4, facts={f"a{code}": 1.0})]})
    budget = f"Budget({code + 'Box'!r}, 1)"
    stored.bench.edit("budgets = [", f"title = __doc__ = {'T' + code!r}; budgets = [{budget}, ")
    said = (
        stored("show", "toy", status=0) + stored("list", status=0) + stored("regressions", status=1)
    )
    said += stored("show", code, status=2) + stored(
        "compare", "toy", "1", "2", "-b", code, status=2
    )
    stored.bench.edit("from kernreg", f"raise ValueError({code!r})\nfrom kernreg")
    said += stored("list", status=2) + stored.bench("asv", "check", status=1)
    assert said.count("owned") >= 6
    assert not set("\x1b\x07\x9b\r") & set(said)


RELEASED = ROOT / "tests/released/workspace"
_RICH = sampled(1.0, kernels=(Kernel("k", 1, 1.0),), conditions=Conditions(versions={"torch": "2"}))
_RECORD = record("1", {DEVICE: ok(1.0, version="0")}).merged(record("1", {DEVICE: _RICH}))
READERS = {
    "library.toml": (ROOT / "benchmarks/sgl-kernel/library.toml", lambda p: Library.load(p.parent)),
    "acknowledged.toml": (RELEASED / "benchmarks/toy/acknowledged.toml", read_acknowledgements),
    "releases.txt": (FROZEN / "benchmarks/vllm/releases.txt", lambda p: read_releases(p, "toy")),
    "commits.txt": (RELEASED / "results/toy-commits/commits.txt", lambda p: read_commits(p, "toy")),
    "asv.conf.json": (ROOT / "asv.conf.json", load_config),
    "plain.conf.json": ('{"repo": ".", "branches": ["main"], "results_dir": "r"}', AsvProject.load),
    "peaks.json": (FROZEN / "results/peaks.json", read_peaks),
    "benchmarks.json": (FROZEN / "results/nunchaku/benchmarks.json", read_definitions),
    "result.json": (json.dumps(encode(_RECORD)), read_record),
}
SCRAPS = [
    *(
        b"",
        b"\0",
        b"\xff",
        b"\n",
        b"\r\n",
        b'"',
        b"'",
        b"[",
        b"]",
        b"{",
        b"}",
        b",",
        b"=",
        b".",
        b"-",
    ),
    *(b"null", b"true", b"1e999", b"nan", b"[]", b"{}", b"0001-01-01", b"9999-12-31T23:59-14:00"),
    *(b"\n<<<<<<< HEAD\n", b"\\u0000", b"\\ud800", DEEP.encode(), LONG.encode(), b"\xef\xbb\xbf"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    (folder / "build_awq.py").touch()
    return folder


@pytest.mark.parametrize("name", READERS)
@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(SCRAPS)), max_size=3)
)
def test_a_mangled_file_gives_a_result_or_one_line(folder, name, edits):
    source, read = READERS[name]
    content = source.encode() if isinstance(source, str) else source.read_bytes()
    for place, length, scrap in edits:
        at = int(place * len(content))
        content = content[:at] + scrap + content[at + length :]
    (folder / name).write_bytes(content)
    said = ""
    try:
        assert read(folder / name) is not None
    except KernregError as error:
        said = str(error)
    assert edits or not said
    assert not said or (name in said and "\n" not in said and len(said) < 700), said
