"""Which GPU counts. Drivers' files and torch's builds are made up after their sources."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from kernreg.environment import kfd, machine
from kernreg.environment.host import Host, built_with
from kernreg.environment.installation import write_metadata
from kernreg.environment.machine import Machine
from kernreg.environment.nvml import Card
from kernreg.measure import checkup
from kernreg.model.measurement import Gpu
from kernreg.worker import state
from kernreg.worker.timers.device import flush_bytes
from support import make_wheel, measured, ok

ROCM = "__version__ = '2.13.0+rocm7.1'\ncuda: Optional[str] = None\nhip: Optional[str] = '7.1.2'\n"
CUDA = "__version__ = '2.13.0+cu130'\ncuda = '13.0'\nhip = None\n"
RYZEN, MI355, MI250 = (100306, 0x164E), (90500, 0x75A0), (90010, 0x740F)


@pytest.fixture
def amd(tmp_path, monkeypatch):
    """Puts cards after the node of a CPU."""
    monkeypatch.setattr(kfd, "TOPOLOGY", tmp_path / "nodes")
    monkeypatch.setattr(Card, "find", lambda visible: None)
    for name in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)

    def put(*cards):
        for number, (target, device) in enumerate([(0, 0), *cards]):
            (bank := tmp_path / f"nodes/{number * 5}/mem_banks/0").mkdir(parents=True)
            (bank / "properties").write_text(f"heap_type 1\nsize_in_bytes {number << 36}\n")
            own = f"unique_id {0xAB00 + number}\nlocation_id {number}\n"
            (bank.parents[1] / "properties").write_text(
                f"gfx_target_version {target}\ndevice_id {device}\n{own}"
            )

    return put


@pytest.fixture
def host_torch(tmp_path, monkeypatch):
    """Gives the host a torch of that build, whose first kernel raises `error` if there is one."""

    def put(version_py, error=""):
        (folder := tmp_path / "site/torch").mkdir(parents=True, exist_ok=True)
        (folder / "version.py").write_text(version_py)
        (folder / "__init__.py").write_text(f"raise SystemExit({error!r} or 0)")
        write_metadata(folder.parent, "torch", built_with(version_py, "__version__"))
        monkeypatch.setenv("PYTHONPATH", str(folder.parent))
        monkeypatch.setenv("KERNREG_PYTHON", sys.executable)
        sys.modules["kernreg.environment.host"]._try_the_gpu.cache_clear()
        return folder.parent

    return put


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({}, 0),
        ({"ROCR": "2"}, 2),
        ({"ROCR": " gpu-000000000000ab02,0"}, 1),
        ({"ROCR": "2,0", "HIP": "1"}, 0),
        ({"HIP": "1", "CUDA": "2"}, 1),
        ({"CUDA": "2"}, 2),
        *(({"ROCR": each}, None) for each in ("", "3,0", "GPU-0000", "-1")),
        ({"ROCR": "1", "HIP": "1"}, None),
    ],
)
def test_the_visible_amd_card_is_the_one_that_torch_would_take(amd, monkeypatch, variables, place):
    amd(MI355, MI355, MI250)
    for name, value in variables.items():
        monkeypatch.setenv(f"{name}_VISIBLE_DEVICES", value)
    card = kfd.visible_card()
    assert (card and card.gpu.memory) == (None if place is None else place + 1 << 36)
    assert not card or card.gpu.name == ("AMD gfx90a 740f" if place == 2 else "AMD gfx950 75a0")


def test_two_amd_cards_have_two_ids_however_they_are_chosen(amd, host_torch, monkeypatch):
    amd(MI355, MI355)
    host_torch(ROCM)
    ids = []
    for name, value in [("HIP", "1"), ("ROCR", "0"), ("ROCR", "1")]:
        with monkeypatch.context() as scope:
            scope.setenv(f"{name}_VISIBLE_DEVICES", value)
            ids.append(Machine.detect().card_id)
    assert ids[0] == ids[2] != ids[1]


def test_a_desktop_with_a_ryzen_measures_on_its_cpu(amd, toy):
    amd(RYZEN)
    del toy.env["CUDA_VISIBLE_DEVICES"]
    said = " ".join(toy("kernreg", "run", "1.0", "--no-publish").split())
    assert "The AMD gfx1036 164e is not used, because torch" in said
    assert toy.records()["1.0"].series.timer == "cpu"


@pytest.mark.parametrize(
    ("build", "error", "why"),
    [
        (ROCM, "", ""),
        (ROCM, "HIP out of memory", ""),
        (ROCM, "HIP error: invalid device function", "invalid device function"),
        (CUDA, "", "not built for ROCm"),
    ],
)
def test_an_amd_card_counts_if_torch_can_use_it(amd, host_torch, build, error, why):
    amd(RYZEN)
    host_torch(build, error)
    found = Machine.detect()
    assert (bool(found.gpu), why in found.unused) == (not why, True)


@pytest.mark.parametrize(
    ("build", "capability", "driver", "why"),
    [
        (CUDA, (9, 0), 13, ""),
        (CUDA, (6, 1), 13, "no kernel image"),
        (CUDA, (9, 0), 12, "no kernel image"),
        (ROCM, (9, 0), 13, "not built for CUDA"),
    ],
)
def test_an_nvidia_card_counts_if_torch_can_use_it(
    amd, host_torch, monkeypatch, build, capability, driver, why
):
    card = SimpleNamespace(
        gpu=Gpu("Card", None, capability, "1"), uuid=str, cuda_major=lambda: driver
    )
    monkeypatch.setattr(Card, "find", lambda visible: card)
    host_torch(build, "no kernel image is available")
    found = Machine.detect()
    assert (bool(found.gpu), why in found.unused) == (not why, True)
    monkeypatch.setenv("KERNREG_PYTHON", "/bin/false")  # Only doctor and run report this.
    assert Machine.detect().gpu


@pytest.mark.real
@pytest.mark.slow
def test_a_cpu_workload_runs_beside_a_gpu_that_cannot_be_timed(toy, monkeypatch):
    from kernreg.cli.main import main

    busy = Machine("Busy", "Xeon", Gpu("Busy", None, (9, 0), "1"), card_id="test-busy")
    monkeypatch.setattr(machine.Machine, "detect", lambda name=None: busy)
    monkeypatch.chdir(toy.root)
    for name, value in toy.env.items():
        monkeypatch.setenv(name, value)
    toy.declare("processes = 1")
    assert main(["run", "1.0", "--no-publish", "-b", "time_call"]) == 0
    assert measured(toy.records()["1.0"], "Double.time_call", 8).samples
    toy.edit('device = "cpu"', "")
    assert main(["run", "1.0", "--no-publish", "--force"]) == 2


@pytest.mark.parametrize("name", ["triton-rocm", "pytorch-triton-rocm"])
def test_a_triton_under_another_name_is_not_installed_over(toy, host_torch, monkeypatch, name):
    write_metadata(site := host_torch(ROCM), name, "3.6.0+rocm7.1")
    assert "triton==3.6.0+rocm7.1" in Host.inspect(sys.executable).pins
    make_wheel(toy.root / "wheels", "triton", "9.0", {"triton/__init__.py": ""})
    toy.edit('"helper"', '"helper", "triton"', "library.toml")
    (toy.root / ".kernreg/made-by-kernreg/envs").unlink()
    toy("kernreg", "run", "1.0", "--no-publish", KERNREG_PYTHON=sys.executable)
    assert list(toy.root.glob(".kernreg/made-by-kernreg/envs/*/lib/*/site-packages/helper.py"))
    assert not list(toy.root.glob(".kernreg/made-by-kernreg/envs/*/lib/*/site-packages/triton"))
    monkeypatch.syspath_prepend(site)
    assert state.versions(())["triton"] == "3.6.0+rocm7.1"


def test_a_torch_that_is_too_old_is_refused(toy, host_torch):
    make_wheel(toy.root / "wheels", "torch", "2.4.1", {"torch/version.py": "__version__ = '2.4.1'"})
    refusal = "torch 2.4.1 is too old: kernreg needs 2.5 or later"
    said = toy("kernreg", "run", "1.0", "--no-publish", "--with", "torch==2.4.1", status=2)
    assert refusal in " ".join(said.split())
    host_torch("__version__ = '2.4.1'")
    for command, status in (("run", 2), ("doctor", 1)):
        said = toy("kernreg", command, status=status, KERNREG_PYTHON=sys.executable)
        assert refusal in " ".join(said.split())


@pytest.mark.parametrize(
    ("hip", "asked", "mebibytes"), [(None, "", 8), ("7", "", 576), ("7", "3", 3)]
)
def test_the_flush_covers_all_of_an_amd_cards_caches(monkeypatch, hip, asked, mebibytes):
    one_die = SimpleNamespace(L2_cache_size=4 << 20)
    monkeypatch.setattr(torch.cuda, "current_device", int)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: one_die)
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setenv("KERNREG_FLUSH_MIB", asked)
    assert flush_bytes() == mebibytes << 20


@pytest.mark.parametrize(
    ("times", "remedy"),
    [((3, 4, 4.1), ""), ((3, 3.2, 4), "Set KERNREG_FLUSH_MIB=1728"), ((3, 3, 3), "has no effect")],
)
def test_doctor_tells_a_flush_that_leaves_data_cached(times, remedy):
    found = checkup.judge_flush(*map(ok, times), 1728)
    assert (bool(found.remedy), remedy in found.remedy) == (bool(remedy), True)


@pytest.mark.parametrize(("read", "sound"), [(0.0168, True), (0.0008, False), (0.02, False)])
def test_doctor_tells_a_timer_that_misreads_a_spin(read, sound):
    spin = replace(ok(read), facts={"seconds": 0.017})
    assert bool(checkup.judge_spin(spin).remedy) is not sound
