"""To an offline host and back."""

import argparse
import ctypes
import json
import random
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from shutil import which

import pytest
from conftest import make_toy
from packaging.version import Version

from kernreg.bundle.archive import Wheel, split, write_archive
from kernreg.bundle.run import unpack
from kernreg.bundle.wheels import own_requirements
from kernreg.cli.values import size
from kernreg.config.workspace import Workspace
from kernreg.model.measurement import Outcome
from kernreg.model.presets import PRESETS
from repos import Repo
from support import ROOT, Bench, make_wheel, measured

pytestmark = pytest.mark.real

EXISTING = """
[models]
"../../models/mine" = 1
[baseline]
at = "1.3"
[[script]]
path = "scripts/sizes.py"
keys = ["name"]
lower = ["size"]
processes = 1
"""
SCRIPT = {
    "scripts/sizes.py": "import beside, toy; print({'name': 'a', 'size': beside.SIZE})",
    "scripts/beside.py": "SIZE = 7",
}


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    toy = make_toy(tmp_path_factory.mktemp("home"))
    toy.declare("processes = 1")
    with (toy.root / "benchmarks/toy/library.toml").open("a") as settings:
        settings.write(EXISTING)
    Repo(toy.root / "benchmarks/toy").write(SCRIPT)
    Repo(toy.root).write({"models/mine/config.json": json.dumps(PRESETS["llama-3.1-8b"])})
    download = [sys.executable, "-m", "pip", "download", "-q", "-d", toy.root / "wheels"]
    subprocess.run([*download, *map(str, own_requirements())], check=True)
    make_wheel(toy.root / "wheels", "helper", "2.0", {"helper.py": ""})
    options = ("-b", "time_call", "--part-size", "3MB", "--with", "helper<3")
    return toy, toy("kernreg", "bundle", "toy", "0.9..1.2", *options, status=2)


@pytest.fixture
def host(packed, tmp_path):
    """Another folder, with an empty cache and no way to an index or to the first one's wheels."""
    shutil.copytree(packed[0].root / "kernreg-bundle", tmp_path / "gpu host")
    return Bench(tmp_path / "gpu host", {"CUDA_VISIBLE_DEVICES": "", "PIP_NO_INDEX": "1"})


@pytest.mark.index
@pytest.mark.slow
def test_a_bundle_runs_offline_and_its_results_merge(packed, host):
    toy, said = packed
    assert "Cannot install toy 1.1" in said
    assert "Packed 2 of 3 releases" in said
    sizes = [part.stat().st_size for part in host.root.glob("data.*")]
    assert len(sizes) > 1
    assert max(sizes) == 3_000_000

    assert "2 of 2 releases to measure" in host(sys.executable, "run.py")
    assert not list(host.root.rglob("server.bin"))
    config = ("--config", "benchmarks/toy/asv.conf.json")
    assert "ops.Double.time_call" in host(sys.executable, "run.py", "asv", "show", "1.0", *config)

    assert "2 new or changed" in toy("kernreg", "merge", host.root / "results.zip")
    assert "0 new or changed" in toy("kernreg", "merge", host.root / "results.zip")
    good, bad = (measured(record, "Double.time_call", 8) for record in toy.records().values())
    assert (good.outcome, bad.outcome) == (Outcome.OK, Outcome.WRONG)
    assert good.conditions.build == "wheel without *.bin"
    assert good.conditions.versions["helper"] == "2.0"
    assert {str(each.series.overrides) for each in toy.records().values()} == {"helper==2.0"}
    assert "<1.2>" in toy("asv", "compare", "1.0", "1.2")
    assert "is not empty" in toy("kernreg", "bundle", status=2)

    assert list(host.root.glob("unpacked-*/wheels/toy-1.3-*.whl"))
    host(sys.executable, "run.py", "kernreg", "run", "toy", "1.0", "-b", "sizes", "--no-publish")
    toy("kernreg", "merge", host.root / "results.zip")
    taken = {str(case): each for case, each in toy.records()["1.0"].measurements.items()}
    assert [each.samples for name, each in taken.items() if "track_size" in name] == [(7,)]


@pytest.mark.index
@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("data.002", lambda path: path.unlink(), "data.002 is missing"),
        ("data.002", lambda path: path.write_bytes(path.read_bytes()[:-1]), "data.002 is damaged"),
        ("bundle.json", lambda path: path.write_text("{"), "bundle.json is missing or damaged"),
        (
            "bundle.json",
            lambda path: path.write_text(path.read_text().replace('"3.', '"3.9')),
            "This bundle is for Python 3.9",
        ),
    ],
)
def test_a_bundle_that_cannot_run_says_why(host, name, edit, message):
    edit(host.root / name)
    (last,) = host(sys.executable, "run.py", status=2).splitlines()[-1:]
    assert message in last


def test_releases_are_compressed_across_each_other(tmp_path):
    noise = random.Random(0).randbytes(200_000).hex()
    for number in range(10):
        files = {"same.py": noise[::-1], f"moved{number}/edited.py": f"{number}{noise}"}
        make_wheel(tmp_path, "toy", number, files)
    wheels = [Wheel(path, "wheels") for path in tmp_path.glob("*.whl")]
    write_archive(tmp_path / "data", {}, wheels, progress=print)
    assert (tmp_path / "data").stat().st_size < 1.2 * 2 * 200_000


def test_the_last_pattern_that_matches_decides_what_is_packed():
    omits = Workspace(ROOT).library("sgl-kernel").packing.omits
    files = ["sgl_kernel/gemm.py", "sgl_kernel/sm90/common_ops.abi3.so", "a-1.dist-info/WHEEL"]
    unused = ["sgl_kernel/flash_ops.abi3.so", "lib/mscclpp.so", "sgl_kernel/sm100/common_ops.so"]
    wheel = Wheel(Path(), "wheels", [*omits, "*/sm100/*"])
    assert list(filter(wheel.packs, files + unused)) == files


@pytest.mark.parametrize(
    ("gpu", "version", "kept"),
    [
        ("sm90", "3.8.0", ["ptxas"]),
        ("sm90", "3.9.0", ["ptxas", "ptxas-blackwell"]),
        ("sm100", "3.8.0", ["ptxas", "ptxas-blackwell"]),
        ("gfx942", "3.8.0", ["ocml.bc"]),
        ("", "3.8.0", ["ptxas", "ptxas-blackwell", "ocml.bc"]),
    ],
)
def test_a_triton_wheel_keeps_what_the_hosts_gpu_needs(gpu, version, kept):
    files = ["nvidia/bin/ptxas", "nvidia/bin/ptxas-blackwell", "amd/lib/ocml.bc"]
    files = [f"triton/backends/{each}" for each in (*files, "nvidia/lib/cupti/libcupti.so")]
    omits = Workspace(ROOT).library("triton").packing.omitted(Version(version), gpu)
    packed = filter(Wheel(Path(), "wheels", omits).packs, files)
    assert [Path(each).name for each in packed] == kept


@pytest.mark.parametrize("large", [False, True])
def test_a_wheel_arrives_trimmed_and_its_stripped_binary_loads(tmp_path, monkeypatch, large):
    if not (which("cc") and which("strip")):
        pytest.skip("needs a C compiler and binutils")
    (tmp_path / "a.c").write_text("int seven(void) { return 7; }")
    subprocess.run(["cc", "-g3", "-shared", "a.c", "-o", "a.so"], cwd=tmp_path, check=True)
    with zipfile.ZipFile(path := tmp_path / "a-1-py3-none-any.whl", "w") as wheel:
        for name in ("a.so", "a.c"):
            wheel.write(tmp_path / name, name)
    monkeypatch.setattr("kernreg.bundle.archive._LARGE", 0 if large else 10**9)
    write_archive(tmp_path / "data", {}, [Wheel(path, "wheels", ["*.c"], ["*.so"])], print)
    unpack(tmp_path, split(tmp_path / "data", tmp_path, 4096), tmp_path / "home")

    shutil.unpack_archive(tmp_path / "home/wheels" / path.name, tmp_path / "site", "zip")
    (arrived,) = (tmp_path / "site").iterdir()
    assert arrived.stat().st_size < (tmp_path / "a.so").stat().st_size / 2
    assert ctypes.CDLL(arrived).seven() == 7


def test_sizes():
    assert list(map(size, ["60M", "60 mb", "1.5GiB", "200000"])) == [6e7, 6e7, 1.5 * 2**30, 2e5]
    for text in ("60", "-1G", "big"):
        with pytest.raises(argparse.ArgumentTypeError):
            size(text)
