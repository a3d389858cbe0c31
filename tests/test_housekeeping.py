"""`run --dry-run`, `run --no-publish`, what a run publishes, and `kernreg clean`."""

import re
import shutil
import subprocess

import pytest

from support import contents_of


def test_a_dry_run_says_what_is_missing_and_writes_nothing(measured_toy):
    toy = measured_toy
    toy.edit("[8, 64]", "[8, 64, 512]")
    before = contents_of(toy.root)
    said = toy("kernreg", "run", "1.0,1.1", "-b", "time_call", "--dry-run")

    assert "2 of 2 releases" in said
    assert re.findall(r"(1\.\d): (\d) cases? of ops.Double", said) == [("1.0", "1"), ("1.1", "3")]
    assert "0 of 1 release" in toy("kernreg", "run", "1.0", "-b", r"\(8", "--dry-run")
    assert "1 of 1 release" in toy("kernreg", "run", "1.0", "-b", r"\(8", "--dry-run", "--force")
    assert "drop --ray" in toy("kernreg", "run", "--dry-run", "--ray", "local", status=2)
    assert contents_of(toy.root) == before


def test_a_first_dry_run_needs_no_torch(bare_toy):
    said = bare_toy("kernreg", "run", "NEW", "--dry-run", KERNREG_PYTHON="/bin/false")

    assert "4 of 4 releases" in said
    assert not any((bare_toy.root / name).exists() for name in (".kernreg", "results", "html"))


def test_a_run_publishes_only_what_changed_and_nothing_stale(measured_toy):
    toy, html = measured_toy, measured_toy.root / "html"
    other = shutil.copytree(toy.root / "benchmarks/toy", toy.root / "benchmarks/other")
    (other / "library.toml").write_text('format = 1\ndistribution = "toy"\nrequires = ["helper"]')
    toy("kernreg", "run", "other", "1.0", "-b", "time_call", "--no-publish")
    assert not html.exists()

    def written_by(*command):
        pages = [
            f"{folder}{name}/index.html" for name in ("toy", "other") for folder in ("", "kernreg/")
        ]
        before = {p: (html / p).stat().st_mtime_ns for p in pages if (html / p).exists()}
        toy(*command)
        return [p for p in pages if (html / p).stat().st_mtime_ns != before.get(p)]

    idle, ours = ("kernreg", "run", "toy", "1.0"), ["toy/index.html", "kernreg/toy/index.html"]
    assert len(written_by(*idle)) == 4
    assert not written_by(*idle)
    assert written_by(*idle, "--force", "-b", r"error\(8") == ours
    toy("asv", "publish")
    assert written_by(*idle) == ours
    toy.declare("title = 'twice'")
    assert written_by(*idle) == ours
    (toy.root / "benchmarks/toy/acknowledged.toml").write_text("format = 1")
    assert written_by(*idle) == ours

    def own_pages():
        return contents_of(html / "kernreg"), (html / "index.html").read_text()

    piecemeal = own_pages()
    shutil.rmtree(html / "kernreg")
    assert len(written_by("kernreg", "publish")) == 4
    assert own_pages() == piecemeal


def test_clean_frees_the_cache_and_nothing_else(bare_toy):
    toy, cache = bare_toy, bare_toy.root / ".kernreg"
    toy("kernreg", "run", "1.0", "-b", "error", "--no-publish")
    results = contents_of(toy.root / "results")
    for path in ("notes.txt", "repos/mine/README", "envs/py312/bin"):
        (cache / path).parent.mkdir(parents=True, exist_ok=True)
        (cache / path).touch()

    def kib():
        return int(subprocess.check_output(["du", "-sk", cache]).split()[0])

    before, said = kib(), toy("kernreg", "clean")
    assert float(re.search(r"Freed ([\d.]+) KiB", said)[1]) == pytest.approx(before - kib(), abs=2)
    left = {path.name for path in contents_of(cache) if path.suffix != ".lock"}
    assert left == {"notes.txt", "README", "bin"}
    assert contents_of(toy.root / "results") == results
    assert "Freed 0 B" in toy("kernreg", "clean")
    assert "installing toy 1.0" in toy("kernreg", "run", "1.0", "-b", "error", "--force")
