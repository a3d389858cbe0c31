"""What a torch or a triton brings with it, shown with tiny wheels of those names and real pip."""

import json
import os
import subprocess
import sys
import venv

import pytest
from packaging.requirements import Requirement

from kernreg.bundle.host import OfflineHost, packages_in
from kernreg.bundle.stacks import StackWheels
from kernreg.bundle.wheels import download_release, download_requirements
from kernreg.config.library import Library
from kernreg.environment.installs import Environments
from kernreg.environment.overrides import overrides_of
from kernreg.errors import InstallError
from support import Bench, make_wheel, release

# torch's own files find NVIDIA's by a relative path, and never by Python's.
SEEN = """
import json, os, pathlib, torch, torchvision, triton
beside = pathlib.Path(torch.__file__).parents[1] / "nvidia"
seen = {each.__name__: each.VERSION for each in (torch, torchvision, triton)}
seen |= {path.stem: [path.read_text(), str(path.resolve())] for path in beside.glob("*/*.so")}
print(json.dumps(seen | {"ptxas": os.environ.get("TRITON_PTXAS_PATH")}))
"""
# For each torch: its triton, cuDNN and cuBLAS.
PINS = {1: (1, 1, 1), 2: (2, 2, 1), 3: (3, 2, 1), 4: (3, 9, 1)}
HOST = ["torch==1", "torchvision==0.1", "triton==1", "nvidia-cudnn-cu13==1", "nvidia-cublas==1"]


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """A host with torch 1, and the wheels of three more. The last one's cuDNN has none."""
    root = tmp_path_factory.mktemp("machine")
    bench = Bench.with_toy(root, "", {"1.0": {"toy.py": ""}}, bare=True)
    bench.env["PIP_CONFIG_FILE"] = os.devnull  # a machine's constraints are for the real torch

    def wheel(name, version, requires=(), files=None):
        files = files or {f"{name}/__init__.py": f"VERSION = {version}"}
        make_wheel(root / "wheels", name, version, files, requires)

    for number, (triton, cudnn, cublas) in PINS.items():
        needs = [f"triton=={triton}", f"nvidia-cudnn-cu13=={cudnn}", f"nvidia-cublas=={cublas}"]
        wheel("torch", number, [*needs, "absent; sys_platform == 'win32'"])
        wheel("torchvision", f"0.{number}", [f"torch=={number}"])
        wheel("triton", number)
        wheel("nvidia_cudnn_cu13", number, files={"nvidia/cudnn/cudnn.so": str(number)})
    wheel("nvidia_cublas", 1, files={"nvidia/cublas/cublas.so": "1"})
    wheel("dsl", 1, files={"dsl.pth": "inner\n", "inner/cute.py": ""})
    venv.create(root / "host", symlinks=True)
    python = root / "host/bin/python"
    bench(sys.executable, "-m", "pip", "--python", python, "install", "-q", *HOST)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {**bench.env, "KERNREG_PYTHON": str(python)}.items():
            patch.setenv(name, value)
        patch.setenv("TRITON_PTXAS_PATH", "/usr/bin/ptxas")
        yield root


def library(root, settings="", *asked):
    (root / "benchmarks/toy/library.toml").write_text(f"format = 1\n{settings}")
    return Library.load(root / "benchmarks/toy").overridden(overrides_of(asked))


def seen_by(root, library, version, code=SEEN):
    installed = Environments(root / "cache", print).install(library, release(version))
    command = [installed.python, "-P", "-c", code]
    return json.loads(subprocess.check_output(command, env=installed.environ({})))


@pytest.mark.slow
def test_each_torch_has_what_it_pins_and_shares_what_is_equal(machine):
    torch = library(machine, 'distribution = "torch"\nwith_requirements = true')
    one, two, three = (seen_by(machine, torch, version) for version in "123")
    for number, seen in enumerate((one, two, three), 1):
        pinned = seen["triton"], int(seen["cudnn"][0]), int(seen["cublas"][0])
        assert (seen["torch"], seen["torchvision"], pinned) == (number, number / 10, PINS[number])
    assert one["cublas"] == two["cublas"] == three["cublas"]
    assert one["cublas"][1].startswith(str(machine / "host"))
    assert two["cudnn"] == three["cudnn"]
    assert [seen["ptxas"] for seen in (one, two)] == ["/usr/bin/ptxas", None]
    with pytest.raises(InstallError, match=r"(?s)nvidia-cudnn-cu13==9.*toy 4 needs it"):
        seen_by(machine, torch, "4")


@pytest.mark.parametrize(
    ("asked", "torch", "triton", "cudnn"),
    [
        (["triton==3"], 1, 3, "1"),
        (["torch==2"], 2, 2, "2"),
        (["torch==2", "triton==1"], 2, 1, "2"),
        (["nvidia-cudnn-cu13==2"], 1, 1, "2"),
    ],
)
def test_any_pairing_can_be_had_though_pip_would_refuse_it(machine, asked, torch, triton, cudnn):
    seen = seen_by(machine, library(machine, "", *asked), "1.0")
    assert (seen["torch"], seen["triton"], seen["cudnn"][0]) == (torch, triton, cudnn)
    assert (seen["ptxas"] is None) == (triton != 1)


def test_a_triton_release_leaves_the_hosts_torch_and_takes_its_own_assembler(machine):
    seen = seen_by(machine, library(machine, 'distribution = "triton"'), "2")
    assert (seen["torch"], seen["triton"], seen["ptxas"]) == (1, 2, None)


def test_a_dependency_may_add_to_the_path(machine):
    assert seen_by(machine, library(machine, "", "dsl==1"), "1.0", "import cute; print(1)")


@pytest.mark.slow
def test_a_bundle_takes_only_the_wheels_that_the_host_lacks(machine, tmp_path):
    freeze = [*HOST, "-e", "git+https://example.invalid/x#egg=x"]
    wheels = StackWheels(OfflineHost("3.12", "x86_64", 35, packages_in(freeze)), tmp_path, print)
    torch = library(machine, 'distribution = "torch"\nwith_requirements = true')
    for version in "12":
        wheels.add(torch, release(version), [])
    packed = sorted(path.name.removesuffix("-py3-none-any.whl") for path in wheels.used)
    assert packed == ["nvidia_cudnn_cu13-2", "torch-2", "torchvision-0.2", "triton-2"]


@pytest.mark.parametrize(
    ("host", "packed"),
    [
        (["top==2", "under==2", "fine==1"], ["top", "under"]),
        (["top==2", "under", "fine==1"], ["top"]),
        (["top==1"], []),
    ],
)
def test_a_bundle_brings_a_requirement_that_the_host_has_in_another_version(
    machine, tmp_path, host, packed
):
    make_wheel(machine / "wheels", "top", 1, {}, ["under<2", "fine", "torch==2"])
    for name, version in (("under", 1), ("fine", 2)):
        make_wheel(machine / "wheels", name, version, {})
    target = OfflineHost("3.12", "x86_64", 35, packages_in(host))
    download_requirements([Requirement("top==1")], target, tmp_path)
    assert sorted(path.name.partition("-")[0] for path in tmp_path.iterdir()) == packed


def test_a_bundle_learns_what_a_release_pins_only_if_that_is_asked_for(machine, tmp_path):
    make_wheel(machine / "wheels", "toy", "2.0", {}, ["torch==2", "other==1"])
    host = OfflineHost("3.12", "x86_64", 35)
    for asked, pins in ((["pinned"], ["torch==2"]), ([], [])):
        declared = download_release(library(machine, "", *asked), release("2.0"), host, tmp_path)
        assert list(map(str, declared)) == pins
