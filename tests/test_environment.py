import os
import subprocess
import sys

import pynvml
import pytest

from kernreg.config.library import Library
from kernreg.environment.host import Host, find_host
from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine
from kernreg.errors import InstallError, KernregError
from kernreg.measure.probes import choose_timer
from kernreg.model.measurement import Gpu
from support import make_wheel, release

TORCH_VERSION = "__version__ = '2.8.0+cu128'\ncuda = '12.8'\n"


def test_the_machine_is_named_after_its_hardware(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    machine = Machine.detect()
    assert machine.gpu is None
    assert machine.name.endswith(f"-{len(os.sched_getaffinity(0))}-core")
    assert machine.asv_fields().keys() == {"machine", "arch", "cpu"}


def test_a_broken_driver_is_not_taken_for_no_gpu(monkeypatch):
    def fail():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH)

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(pynvml, "nvmlInit", fail)
    with pytest.raises(KernregError, match="mismatch"):
        Machine.detect()


@pytest.mark.real
def test_a_torch_that_cannot_use_the_gpu_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(KernregError, match=r"cannot use the GPU\. Set KERNREG_PYTHON"):
        choose_timer(Gpu("Card", None, (9, 0), "1"), Environments(tmp_path, print).bare)


def test_a_named_python_must_have_torch(monkeypatch):
    monkeypatch.setenv("KERNREG_PYTHON", "/bin/true")
    with pytest.raises(KernregError, match="KERNREG_PYTHON is /bin/true"):
        find_host()


@pytest.fixture
def no_torch(toy, monkeypatch):
    """No Python has torch, and the folder of wheels has two tiny ones."""
    for name, value in toy.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("kernreg.environment.virtualenvs.find_host", lambda: None)
    monkeypatch.setenv("KERNREG_TORCH", "torch==2.6")
    for name, version in [("torch", "2.6"), ("torch", "2.7"), ("numpy", "99")]:
        make_wheel(toy.root / "wheels", name, version, {f"{name}.py": f"version = {version}"})
    return toy


def test_torch_is_installed_once_and_no_requirement_replaces_it(no_torch):
    make_wheel(no_torch.root / "wheels", "helper", "4", {"helper.py": ""}, ["torch==2.7"])
    library, said = Library.load(no_torch.root / "benchmarks/toy"), []
    for version in ("1.0", "1.3"):
        environments = Environments(no_torch.root / "cache", said.append)
        installed = environments.install(library, release(version))
    assert sum("installing torch" in line for line in said) == 1
    show = [installed.python, "-c", "import torch; print(torch.version)"]
    assert subprocess.check_output(show, text=True) == "2.6\n"
    assert Host.inspect(installed.python).packages["helper"] == "3.0"
    assert (installed.site / "toy/new/ops.py").exists()


def install(bench, version, settings):
    (bench.root / "benchmarks/toy/library.toml").write_text(f"format = 1\n{settings}")
    library = Library.load(bench.root / "benchmarks/toy")
    return Environments(bench.root / "cache", print).install(library, release(version))


def test_a_wheel_gets_the_torch_that_it_was_built_against(no_torch):
    settings = '[torch_for]\n"<1.2" = "torch>=2.6"\n"<1.3" = "torch==2.7"\n">=1.3" = "torch==7"'
    for version, torch in [("1.0", "2.6"), ("1.2", "2.7")]:
        assert install(no_torch, version, settings).find("torch").version == torch
    with pytest.raises(InstallError, match=r"(?s)torch==7.*\(toy 1.3 needs it\)"):
        install(no_torch, "1.3", settings)


def test_an_earlier_name_and_a_requirement_without_its_own(no_torch):
    make_wheel(no_torch.root / "wheels", "old_toy", "1.0", {"old.py": ""})
    make_wheel(no_torch.root / "wheels", "big", "1", {"big.py": ""}, ["never-installed"])
    settings = 'requires_alone = ["big"]\n[distribution_for]\n"<1.1" = "old-toy"'
    installed = install(no_torch, "1.0", settings)
    assert (installed.site / "old.py").exists()
    assert "big" in Host.inspect(installed.python).packages


def test_a_wheel_with_its_own_address_is_never_taken_by_name(no_torch, index, monkeypatch):
    wheels = no_torch.root / "wheels"
    make_wheel(wheels, "torch", "2.8", {"torch/__init__.py": "", "torch/version.py": TORCH_VERSION})
    monkeypatch.setenv("KERNREG_TORCH", "torch==2.8")
    for local in ("cu12.8torch2.8", "cu13.0torch2.8"):
        make_wheel(wheels, "toy", f"1.0+{local}", {f"{local}.txt": ""})
    files = (no_torch.root / "pip.conf").read_text().split()[-1].replace("simple", "files")
    url = files + "toy-{version}+cu{cuda}torch{torch}-py3-none-any.whl"
    settings = f'[wheel_url_for]\n"<1.3" = "{url}"'

    # From the folder of wheels, where a plain toy 1.2 lies too; and then from its address.
    assert (install(no_torch, "1.0", settings).site / "cu12.8torch2.8.txt").exists()
    with pytest.raises(InstallError, match=r"toy==1\.2\+cu12\.8torch2\.8"):
        install(no_torch, "1.2", settings)
    with pytest.raises(KernregError, match=r"wheel_url_for lacks 1\.3"):
        install(no_torch, "1.3", settings)
    assert "on no index" in no_torch("kernreg", "refresh")
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.delenv("PIP_FIND_LINKS")
    assert (install(no_torch, "1.0", settings).site / "cu12.8torch2.8.txt").exists()


def test_reading_and_judging_load_nothing_that_measures():
    code = "import sys, kernreg.results.timelines, kernreg.verdict.findings; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    measuring = ("kernreg.worker", "kernreg.measure", "kernreg.environment", "pynvml")

    assert "kernreg.verdict.judge" in loaded
    assert not [name for name in loaded if name.startswith(measuring)]


def test_the_controlling_process_does_not_import_torch():
    code = "import sys, kernreg.cli.run, kernreg.asv_plugin; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
