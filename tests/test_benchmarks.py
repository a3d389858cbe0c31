"""The libraries that ship with kernreg."""

import json
import sys
from unittest.mock import patch

import pytest

from kernreg import Skip
from kernreg.cli.main import main
from kernreg.config.workspace import Workspace
from kernreg.environment.machine import Machine
from kernreg.measure.conditions import worker_env
from kernreg.measure.session import Session
from kernreg.model.measurement import Gpu, Outcome, Timer
from kernreg.system.files import write_text
from support import ROOT, Bench, make_wheel, workloads_of

LIBRARIES = Workspace(ROOT).library_names()


def test_the_root_config_is_diffusers_own():
    def resolved(folder):
        config = json.loads((folder / "asv.conf.json").read_text())
        paths = ("repo", "benchmark_dir", "results_dir", "html_dir")
        return config | {key: (folder / config[key]).resolve() for key in paths}

    assert resolved(ROOT) == resolved(ROOT / "benchmarks/diffusers")


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_config_names_its_own_folders(library):
    config = json.loads((ROOT / "benchmarks" / library / "asv.conf.json").read_text())
    folders = [config[key] for key in ("project", "results_dir", "html_dir")]
    assert folders == [library, f"../../results/{library}", f"../../html/{library}"]


def test_without_a_gpu_every_workload_says_why_and_nothing_is_downloaded(tmp_path):
    bench = Bench.with_libraries(tmp_path)
    bench.env = {"CUDA_VISIBLE_DEVICES": "", "PIP_NO_INDEX": "1"}
    bench.env["KERNREG_PYTHON"] = "/bin/false"  # so that even a look for torch would fail
    listed = bench("kernreg", "list")
    names = [name for library in LIBRARIES for name in workloads_of(library)]
    assert listed.count("cannot run: needs a GPU") == len(names) - 1
    assert "flux.SmallRandomWeights, 1 shape, can run" in listed
    for library in sorted({*LIBRARIES} - {"diffusers"}):
        said = bench("kernreg", "run", library, status=2)
        assert all(f"{name} needs a GPU" in said for name in workloads_of(library))
    assert not list((tmp_path / "results").iterdir())
    said = bench("asv", "run", "--config", "benchmarks/vllm/asv.conf.json", status=1)
    assert "awq.Cuda needs a GPU" in said
    assert not (tmp_path / ".kernreg").exists()


def test_an_unsuitable_gpu_is_stored_as_such_with_nothing_installed(tmp_path, monkeypatch, capsys):
    hopper = Machine("H200", "Xeon", Gpu("NVIDIA H200", None, (9, 0), "580"))
    monkeypatch.setattr(Machine, "detect", lambda name: hopper)
    monkeypatch.setattr(Session, "timer", Timer.TRACE)
    bench = Bench.with_libraries(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KERNREG_CACHE", raising=False)
    assert main(["run", "nunchaku", "HEAD"]) == 2
    assert "the NVIDIA H200 has 9.0" in capsys.readouterr().err
    stored = bench.records("nunchaku")["1.2.1"].measurements.values()
    assert {(each.outcome, each.reason[-7:]) for each in stored} == {(Outcome.SKIPPED, "has 9.0")}
    assert not (tmp_path / ".kernreg").exists()


def test_settable_shapes_need_no_code(tmp_path):
    bench = Bench.with_libraries(tmp_path)
    for settings in tmp_path.glob("benchmarks/*/library.toml"):
        head, _, examples = settings.read_text().partition("[params]\n")
        settings.write_text(f"{head}[params]\n{examples.replace('# ', '')}")
    listed = bench("kernreg", "list")
    assert "turboquant.Encode, 2 shapes" in listed
    assert "awq.Cuda, 1 shape" in listed


def test_no_library_reports_usage_and_only_nunchaku_may_download(tmp_path):
    libraries = map(Workspace(ROOT).library, Workspace(ROOT).library_names())
    envs = {each.name: worker_env(each.env, tmp_path) for each in libraries}
    assert all(
        env["DO_NOT_TRACK"] == env["HF_HUB_DISABLE_TELEMETRY"] == "1" for env in envs.values()
    )
    assert [name for name, env in envs.items() if env["HF_HUB_OFFLINE"] != "1"] == ["nunchaku"]
    assert envs["lmcache"]["LMCACHE_TRACK_USAGE"] == "false"
    assert envs["vllm"]["VLLM_NO_USAGE_STATS"] == "1"
    assert envs["flashinfer"]["FLASHINFER_NO_DOWNLOAD"] == "1"


@pytest.mark.parametrize(("options", "kept"), [([], 4), (["--lean"], 3)])
def test_flashinfers_modules_are_added_to_a_wheel_that_pip_prefers(tmp_path, options, kept):
    """The real compilation takes minutes, so a stand-in writes each module's arguments."""
    source = """
        import os, pathlib, sys, unittest.mock
        __version__ = "0.6.3"
        prefill = norm = activation = rope = jit = sampling = gdn_prefill = sys.modules[__name__]
        core = jit
        names = ["binding", *(f"batch_prefill_paged_sm90_kernel_mask_{n}" for n in "012")]

        def generate_ninja_build_for_op(sources):
            return len(sources)

        def __getattr__(name):
            def compile(*arguments):
                module = pathlib.Path(os.environ["FLASHINFER_WORKSPACE_BASE"], name, f"{name}.so")
                module.parent.mkdir(parents=True, exist_ok=True)
                module.write_text(repr(arguments))
                if arguments[:1] + arguments[5:6] == ("fa3", 128):
                    count = generate_ninja_build_for_op(sources=list(map(pathlib.Path, names)))
                    pathlib.Path("files").write_text(str(count))
                return unittest.mock.Mock()
            return compile
    """
    files = {"flashinfer/__init__.py": source, "tvm_ffi.py": "", "torch.py": "bfloat16 = int32 = 0"}
    make_wheel(tmp_path, "flashinfer_python", "0.6.3", files)
    script, bench = ROOT / "benchmarks/flashinfer/precompile.py", Bench(tmp_path)
    bench(sys.executable, script, "9.0a", "compiled", *tmp_path.glob("*.whl"), *options)
    assert (tmp_path / "files").read_text() == str(kept)

    folders = ("--no-index", "-f", "compiled", "-f", ".")
    bench(sys.executable, "-m", "pip", "install", *folders, "-t", "site", "flashinfer-python")
    modules = {path.stem: path.read_text() for path in tmp_path.glob("site/*/data/aot/*/*.so")}
    assert len(modules) == 7
    assert modules["get_batch_prefill_module"].startswith("('fa3'")


@pytest.mark.parametrize("name", ["layers.SiluAndMul", "token_cat.Nvfp4"])
def test_flashinfer_never_sees_the_hosts_compiled_kernels(name, tmp_path, monkeypatch):
    looks = "import importlib.util\nassert not importlib.util.find_spec('flashinfer_jit_cache')"
    (tmp_path / "flashinfer.py").write_text(f"{looks}\nfp4_quantize = silu_and_mul = len")
    (tmp_path / "flashinfer_jit_cache.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    workload = workloads_of("flashinfer")[name]()
    with patch.dict(sys.modules):
        assert workload.load()


def test_an_sgl_kernel_for_another_torch_is_a_skip_with_its_remedy(tmp_path, monkeypatch):
    loader = 'raise ImportError("[sgl_kernel] CRITICAL: Could not load any common_ops library!")'
    write_text(tmp_path / "sglang/srt/server_args.py", loader)
    monkeypatch.syspath_prepend(tmp_path)
    workload = workloads_of("sglang")["moe.Bf16"]()
    with patch.dict(sys.modules), pytest.raises(Skip, match="--with"):
        workload.load()
