"""Files that people edit read the same however they were saved."""

import re

import pytest

from kernreg.config.library import Library
from kernreg.errors import KernregError
from stored import DEVICE

SETTINGS = """format = 1
first = "2"
requires = [
    "numpy",
]
[requires_for]
">=3" = ["scipy"]
[env]
A = "1"
"""
ACKNOWLEDGED = 'format = 1\n[[finding]]\nafter = "3"\nbench = "W"\nnote = "Known"\n'


def test_a_bom_crlf_blank_lines_and_a_v_change_nothing(stored):
    root = stored.bench.root
    (root / "benchmarks/toy/library.toml").write_text(SETTINGS)
    (root / "benchmarks/toy/acknowledged.toml").write_text(ACKNOWLEDGED)
    (root / "results").mkdir()
    (root / "results/peaks.json").write_text('{"format": 1,\n"bytes_per_second": {"box": 1e12}}')
    stored.add({DEVICE: [1e-4, 1e-4, 2e-4]})

    def readings():
        return [
            Library.load(root / "benchmarks/toy"),
            stored("regressions", status=0),
            stored("regressions", "--config", "asv.conf.json", status=0),
            stored("run", "nothing~", status=2),
            stored("show", "toy", status=0),
            stored.bench("asv", "compare", "2", "3"),
        ]

    clean = readings()
    assert "Acknowledged: Known" in clean[1]
    for path in [
        *root.glob("benchmarks/toy/*.*"),
        root / "asv.conf.json",
        root / "results/peaks.json",
    ]:
        text = re.sub(r'(?m)(^|first = "|after = "|">=)(?=\d)', r"\1v", path.read_text())
        path.write_bytes(f"\ufeff\n{text}".replace("\n", "\r\n\r\n").encode())
    assert readings() == clean


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("first", "frist", 2),
        ('"2"', '"two"', 2),
        ('"numpy"', '"--pre"', 3),
        ('">=3"', '"3"', 7),
        ('"1"', "1", 9),
        ('"1"', "", 9),
        ("A =", '"A=B" =', 9),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, line):
    (tmp_path / "library.toml").write_text(SETTINGS.replace(old, new), newline="\r\n")
    with pytest.raises(KernregError, match=rf"library\.toml.* line {line}\b"):
        Library.load(tmp_path)


def test_a_mistake_in_a_config_is_named_with_its_line(stored):
    path = stored.bench.root / "asv.conf.json"
    path.write_text(path.read_text().replace('"toy",', '"toy"'))
    for command in (["run"], ["regressions", "--config", "asv.conf.json"]):
        assert re.search(r"asv\.conf\.json.*\b4\b", stored(*command, status=2))


@pytest.mark.parametrize(
    "setting",
    [
        '"regressions_thresholds": 0.1',
        '"regressions_thresholds": {"(": 0.1}',
        '"regressions_thresholds": {".": "5%"}',
        '"branches": "main"',
    ],
)
def test_a_setting_that_asv_would_crash_on_is_named_with_its_line(stored, setting):
    path = stored.bench.root / "asv.conf.json"
    path.write_text(path.read_text().replace("{", f"{{\n{setting},", 1))
    assert "asv.conf.json, line 2: " in stored("run", status=2)
    if "(" in setting:
        assert "asv.conf.json, line 2: " in stored.bench("asv", "publish", status=1)
