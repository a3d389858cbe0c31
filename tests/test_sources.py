"""Releases that are built from their source distributions."""

import hashlib
import io
import tarfile

import pytest

from kernreg.config.library import Library
from kernreg.environment.sources import fetch_source
from kernreg.errors import InstallError
from kernreg.model.measurement import Outcome
from support import measured, release

SCRIPT = """
import pathlib, sys
source, target = map(pathlib.Path, sys.argv[1:])
(kernel,) = (path for path in source.rglob("*") if path.is_file())
compile(kernel.read_text(), kernel.name, "exec")
(target / "toy").mkdir()
(target / "toy/ops.py").write_text(kernel.read_text())
"""
KERNEL = "def double(x): return x + x"


def make_sdist(bench, version, files):
    path = bench.root / "wheels" / f"toy-{version}.tar.gz"
    with tarfile.open(path, "w:gz") as tar:
        for name, text in {"setup.py": "raise SystemExit", **files}.items():
            member = tarfile.TarInfo(f"toy-{version}/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return path


@pytest.fixture
def library(toy):
    folder = toy.root / "benchmarks/toy"
    (folder / "build.py").write_text(SCRIPT)
    with (folder / "library.toml").open("a") as settings:
        settings.write('[source]\nscript = "build.py"\nfiles = ["csrc/*"]\n')
    return Library.load(folder).built_from("source")


def test_a_source_build_is_a_series_beside_the_wheels(measured_toy, library):
    toy = measured_toy
    make_sdist(toy, "1.0", {"csrc/ops.py": KERNEL})
    make_sdist(toy, "1.1", {"csrc/ops.py": "def double("})
    toy.declare("processes = 1")
    from_wheel = toy.records()["1.0"]
    said = toy("kernreg", "run", "1.0,1.1,1.2", "--build", "Source", "-b", "time_call", status=2)
    assert "Cannot build toy 1.1: SyntaxError" in said
    assert "Cannot build toy 1.2: it has no source distribution" in said

    built = toy.records(build="source")["1.0"]
    assert built.series.env_name == f"{from_wheel.series.env_name}-source"
    result = measured(built, "Double.time_call", 8)
    assert (result.outcome, result.conditions.build) == (Outcome.OK, "source")
    assert result.value < measured(from_wheel, "Double.time_call", 8).value
    assert toy.records(build="wheel")["1.0"] == from_wheel
    again = toy("asv", "run", "1.0", "--skip-existing", KERNREG_BUILD="source")
    assert built.series.env_name in again


def test_a_build_that_the_library_lacks_is_refused(toy):
    assert "needs a [source] table" in toy("kernreg", "run", "--build", "source", status=2)


def test_a_download_is_checked_and_only_the_named_files_are_unpacked(
    toy, library, index, monkeypatch, tmp_path
):
    monkeypatch.setenv("PIP_CONFIG_FILE", toy.env["PIP_CONFIG_FILE"])
    files = {"csrc/ops.py": KERNEL, "csrc/../../out.py": "", "docs/a.md": ""}
    archive = make_sdist(toy, "1.0", files)
    hashes = {"sha256": hashlib.sha256(archive.read_bytes()).hexdigest()}
    index["toy"].append(
        {"filename": archive.name, "url": f"/files/{archive.name}", "hashes": hashes}
    )

    def fetch():
        fetch_source(library, release("1.0"), tmp_path / "to/source")

    fetch()
    assert [path.name for path in (tmp_path / "to").rglob("*.*")] == ["ops.py"]
    archive.write_bytes(archive.read_bytes()[:100])
    with pytest.raises(InstallError, match=r"download of toy-1\.0\.tar\.gz is damaged"):
        fetch()
    monkeypatch.setenv("PIP_FIND_LINKS", archive.parent.as_uri())
    with pytest.raises(InstallError, match=r"toy-1\.0\.tar\.gz is damaged"):
        fetch()
