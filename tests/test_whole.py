"""An engine's own environment, shown with tiny wheels and real pip."""

import json
import os
import shutil
import subprocess
import sys
import venv
from dataclasses import replace

import pytest

from kernreg.config.library import Library
from kernreg.environment.installs import Environments, why_not_whole
from kernreg.environment.machine import Machine
from kernreg.environment.overrides import overrides_of
from kernreg.environment.trees import Trees
from kernreg.errors import InstallError, KernregError
from kernreg.measure.storage import StorageWatch
from kernreg.measure.suites import Suites
from repos import Repo
from support import Bench, make_wheel, release

SETTINGS = """format = 1
requires = ["only-for-the-kernels"]
[env]
LIGHT = "1"
[engine]
kernels = ["Attention"]
[engine.env]
WHOLE = "{jit}"
"""
SEEN = """
import importlib.metadata, importlib.util, json, pathlib, shutil, cute, dsl, toy, torch
seen = {each.name: each.version for each in importlib.metadata.distributions()}
seen["torch's file"] = str(pathlib.Path(torch.__file__).resolve())
seen["dsl's flavour"] = dsl.FLAVOUR
seen["beside dsl"] = pathlib.Path(dsl.__file__).resolve().with_name("runtime.so").exists()
seen["ninja's file"] = shutil.which("ninja")
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The host has torch 1, a newer numbers than toy 1.0 ends up with, and a package of its own."""
    root = tmp_path_factory.mktemp("whole")
    bench = Bench.with_toy(root, "", {"0.1": {"toy.py": ""}}, bare=True)
    bench.env["PIP_CONFIG_FILE"] = os.devnull  # a machine's constraints are for the real torch

    def wheel(name, version, requires=(), files=None):
        make_wheel(root / "wheels", name, version, files or {f"{name}.py": ""}, requires)

    for number in (1, 2):
        common = ["torchvision", "attention", "numbers", "dsl[gpu]==1", "ninja"]
        wheel("toy", f"{number}.0", [f"torch=={number}", *common])
        wheel("torch", number, [f"triton=={number}"])
        wheel("torchvision", f"0.{number}", [f"torch=={number}"])
        wheel("triton", number)
        wheel("numbers", number, files={"numeric.py": ""})
        files = {"dsl/__init__.py": "FLAVOUR = 'plain'", "inner/cute.py": ""}
        files["dsl.pth"] = "import os, sys, dsl; sys.path.append(dsl.__path__[0] + '/../inner')\n"
        wheel("dsl", number, [f"dsl-gpu=={number}; extra == 'gpu'\nProvides-Extra: gpu"], files)
        files = {"dsl/__init__.py": "FLAVOUR = 'gpu'", "dsl/runtime.so": ""}
        wheel("dsl_gpu", number, [f"dsl=={number}"], files)
    wheel("attention", 1, ["numbers<2"])
    wheel("attention", 2, ["triton==2", "numbers"])  # toy 1.0 must take attention 1.
    wheel("toy", "3.0", ["torch==1", "triton==2"])
    wheel("ninja", 1, files={"ninja-1.dist-info/entry_points.txt": "[console_scripts]\nninja=a:b"})
    wheel("stray", 1)
    venv.create(root / "host", symlinks=True)
    python = root / "host/bin/python"
    on_host = ("torch==1", "numbers==2", "stray")
    bench(sys.executable, "-m", "pip", "--python", python, "install", "-q", *on_host)
    (root / "benchmarks/toy/library.toml").write_text(SETTINGS)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {**bench.env, "KERNREG_PYTHON": str(python)}.items():
            patch.setenv(name, value)
        yield root


def toy(root):
    return Library.load(root / "benchmarks/toy")


def seen_by(root, version, *given, progress=print):
    revision = replace(release(version), overrides=overrides_of(given))
    return seen_in(Environments(root / "cache", progress).install(toy(root), revision, whole=True))


def write_project(folder, wheel):
    """Write a project whose build gives this wheel."""
    folder.mkdir(exist_ok=True)
    system = 'requires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    (folder / "pyproject.toml").write_text(f"[build-system]\n{system}")
    build = f"def build_wheel(to, *_, **__): shutil.copy({str(wheel)!r}, to); return {wheel.name!r}"
    (folder / "backend.py").write_text(f"import shutil\n{build}")


def seen_in(installed):
    command = [installed.python, "-P", "-c", SEEN]
    return json.loads(subprocess.check_output(command, env=installed.environ({})))


@pytest.mark.slow
def test_a_release_has_what_pip_resolves_and_nothing_else_of_the_host(root):
    seen = seen_by(root, "1.0")
    assert (seen["attention"], seen["numbers"], seen["torchvision"]) == ("1", "1", "0.1")
    assert seen["torch's file"].startswith(str(root / "host"))
    assert "stray" not in seen
    assert (seen["dsl's flavour"], seen["beside dsl"]) == ("gpu", True)
    assert seen["ninja's file"].startswith(str(root / "cache"))


@pytest.mark.slow
def test_given_versions_win_over_the_pins_of_the_release_and_bring_their_own(root):
    seen = seen_by(root, "1.0", "torch==2", "dsl==2")
    assert (seen["torch"], seen["triton"], seen["torchvision"]) == ("2", "2", "0.2")
    assert (seen["dsl"], seen["dsl_gpu"], seen["attention"]) == ("2", "2", "1")
    held = seen_by(root, "1.0", "torch==2", "triton==1")
    assert (held["torch"], held["triton"]) == ("2", "1")


@pytest.mark.slow
def test_a_given_version_that_cannot_be_had_stops_the_command(root):
    with pytest.raises(KernregError, match="Name a version that pip can install") as raised:
        seen_by(root, "1.0", "attention==9")
    assert not isinstance(raised.value, InstallError)


@pytest.mark.slow
def test_a_release_keeps_its_environment_and_needs_no_index_again(root, monkeypatch):
    before, said = seen_by(root, "1.0"), []
    monkeypatch.setenv("PIP_FIND_LINKS", str(root / "nowhere"))
    assert seen_by(root, "1.0", "attention==1", "numbers==1", progress=said.append) == before
    assert not said


@pytest.mark.slow
def test_the_kernels_are_recorded_and_the_engine_has_variables_of_its_own(root):
    environments = Environments(root / "cache", print)
    suites = Suites(toy(root), Machine.detect(), environments, StorageWatch(root / "cache"))
    versions = suites.versions(release("1.0"), whole=True)
    assert versions == {"torch": "1", "triton": "1", "attention": "1"}
    assert suites.installed(release("1.0"), whole=True).env == {"WHOLE": "{jit}"}


@pytest.mark.slow
def test_a_release_whose_requirements_conflict_cannot_be_installed(root):
    with pytest.raises(InstallError, match=r"toy 3\.0 with its requirements.*conflict"):
        seen_by(root, "3.0")


@pytest.mark.slow
def test_a_requirement_with_no_wheel_is_built_from_its_source(root, tmp_path):
    make_wheel(tmp_path, "tile", 1, {"tile.py": ""})
    write_project(tmp_path / "tile-1", tmp_path / "tile-1-py3-none-any.whl")
    shutil.make_archive(root / "wheels/tile-1", "gztar", tmp_path, "tile-1")
    make_wheel(root / "wheels", "toy", "4.0", {"toy.py": ""}, ["torch==1", "dsl[gpu]==1", "tile"])
    assert seen_by(root, "4.0")["tile"] == "1"


@pytest.mark.slow
def test_a_fully_built_commit_gets_what_its_build_declares(root, tmp_path):
    make_wheel(tmp_path, "toy", "0.0.0", {"toy.py": ""}, ["torch==2", "dsl[gpu]==2"])
    repo = Repo.create(tmp_path / "repo")
    write_project(repo.root, tmp_path / "toy-0.0.0-py3-none-any.whl")
    repo.commit("Start")
    library = replace(toy(root), requires=()).commits(str(repo.root))
    environments = Environments(root / "cache", print)
    seen = seen_in(environments.install(library, Trees(root / "cache").head(library), whole=True))
    assert (seen["torch"], seen["triton"], seen["dsl_gpu"]) == ("2", "2", "2")


def test_a_partial_build_or_a_bundle_cannot_be_whole(tmp_path, monkeypatch):
    (tmp_path / "library.toml").write_text('format = 1\n[source.copy]\n"toy" = "toy"')
    library = Library.load(tmp_path)
    assert not why_not_whole(library)
    assert not why_not_whole(library.commits().built_from("full"))
    assert "--build full" in why_not_whole(library.commits())
    monkeypatch.setenv("KERNREG_BUNDLE_OMITS", "[]")
    assert "bundle" in why_not_whole(library)


@pytest.mark.slow
def test_a_bundle_of_an_engine_alone_is_refused(tmp_path):
    bench = Bench.with_toy(tmp_path, "", {"0.1": {"toy.py": ""}}, bare=True)
    bench("kernreg", "init", "--library", "vllm")
    said = bench("kernreg", "bundle", "vllm", "0.24.0", "-b", r"^engine\.", status=2)
    assert "A bundle cannot run engine.Decode" in said


def test_kernels_are_names_of_distributions(tmp_path):
    (tmp_path / "library.toml").write_text('format = 1\n[engine]\nkernels = ["a==1"]')
    with pytest.raises(KernregError, match=r"line 3.*a==1"):
        Library.load(tmp_path)
