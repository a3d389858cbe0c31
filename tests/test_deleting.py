"""kernreg deletes and replaces only what it made."""

import pytest

from kernreg.history.releases import read_releases, write_releases
from kernreg.system.files import write_text
from support import contents_of, release

FOREIGN = (
    "builds/run-202612301530/model.pt",
    "scratch/exp_20261230153000.csv",
    "repos/vllm-3f2a9c1d0b7e/notes.txt",
    "bytecode/mine.txt",
    "blobs/ab/mine",
)


def test_clean_spares_all_that_others_keep_in_a_shared_cache(bare_toy, tmp_path):
    shared, elsewhere = tmp_path / "shared", tmp_path / "elsewhere"
    for path in (*(shared / name for name in FOREIGN), elsewhere / "0123456789ab"):
        write_text(path, "mine")
    foreign = contents_of(shared) | contents_of(elsewhere)
    bare_toy.env["KERNREG_CACHE"] = str(shared)
    bare_toy("kernreg", "run", "1.0", "-b", "error", "--no-publish")
    (shared / "made-by-kernreg/linked").symlink_to(elsewhere)

    assert "Freed 0 B" not in bare_toy("kernreg", "clean")
    left = contents_of(shared) | contents_of(elsewhere)
    assert {path: text for path, text in left.items() if path.suffix != ".lock"} == foreign


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("html/index.html", "kernreg publish"),
        ("html/findings.atom", "kernreg publish"),
        ("html/kernreg/notes.txt", "kernreg publish"),
        ("html/toy/manual.html", "kernreg publish"),
        ("html/toy/manual.html", "asv publish"),
        ("notes.txt", "kernreg export notes.txt"),
        ("report.md", "kernreg explain toy 1.0 1.2 -o ."),
        ("reproduce.py", "kernreg explain toy 1.0 1.2 -o ."),
    ],
)
def test_a_file_of_the_users_is_never_written_over(measured_toy, path, command):
    write_text(file := measured_toy.root / path, "mine")
    said = measured_toy(*command.split(), status=1 if command.startswith("asv") else 2)
    assert "was not written by kernreg" in " ".join(said.split())
    assert file.read_text() == "mine"


def test_kernreg_writes_over_its_own_files(measured_toy):
    for _ in range(2):
        measured_toy("kernreg", "export", "out.zip")
        assert "Wrote report.md" in measured_toy(
            "kernreg", "explain", "toy", "1.0", "1.2", status=1
        )


def test_a_run_spares_a_hidden_file_among_the_results(measured_toy):
    write_text(file := measured_toy.root / "results/toy/.notes.1.tmp", "mine")
    measured_toy("kernreg", "run", "1.0", "--no-publish")
    assert file.read_text() == "mine"


def test_a_refreshed_list_keeps_its_comments(tmp_path):
    write_text(path := tmp_path / "releases.txt", "# Ours.\n1.0 2026-01-01  # in production\n")
    for _ in range(2):
        write_releases(path, [*read_releases(path, "toy")[:1], release("1.1")])
    assert path.read_text().splitlines()[1:] == [
        "# Ours.",
        "format 1",
        "1.0            2026-01-01T00:00:00Z  # in production",
        "1.1            2026-01-01T00:00:00Z",
    ]
