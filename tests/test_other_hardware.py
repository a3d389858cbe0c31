"""What can be checked of the NVFP4 and nunchaku workloads without their hardware.

The stand-ins have the signatures of the real functions, as their source has them.
"""

import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from packaging.specifiers import SpecifierSet

from kernreg import Gpu, Skip, WrongOutput
from kernreg.config.workspace import Workspace
from kernreg.environment.sources import wheel_for
from kernreg.errors import InstallError
from kernreg.system.files import write_text
from support import ROOT, release, trial_of, workloads_of

NUNCHAKU = Workspace(ROOT).library("nunchaku")


def check(library, name, *params):
    workload = type("OnCpu", (workloads_of(library)[name],), {"device": "cpu"})
    return trial_of(workload(), params).error


def pretend(monkeypatch, module, **members):
    monkeypatch.setitem(sys.modules, module, SimpleNamespace(**members))


@pytest.mark.parametrize(
    ("library", "name", "runs_on"),
    [
        ("flashinfer", "token_cat.Nvfp4", "10.0 10.3 12.0"),
        ("sglang", "token_cat.Nvfp4Baseline", "10.0 10.3 12.0"),
        ("sglang", "token_cat.Nvfp4Fused", "10.3"),
        ("sglang", "token_cat.Fp8Fused", "8.9 9.0 10.0 10.3 12.0"),
        ("nunchaku", "flux.Schnell", "8.9 12.0"),
    ],
)
def test_an_unsuitable_gpu_is_told_what_is_needed(library, name, runs_on):
    unsupported = workloads_of(library)[name].unsupported
    for capability in ("7.5", "8.9", "9.0", "10.0", "10.3", "12.0"):
        reason = unsupported(Gpu("Card", None, tuple(map(int, capability.split("."))), ""))
        if capability in runs_on.split():
            assert reason is None
        else:
            assert reason.startswith("needs compute capability")
            assert reason.endswith(f"the Card has {capability}")
    assert unsupported(Gpu("AMD gfx950", None, None, ""))


def quantizer(nudge=1.0, spoil=lambda packed, scales: None):
    workloads_of("flashinfer")
    from common import nvfp4

    def fp4_quantize(input, global_scale=None, sf_vec_size=16, sf_use_ue8m0=False):
        assert (input.shape, input.dtype) == ((17, 24576), torch.bfloat16)
        assert (global_scale.tolist(), global_scale.dtype) == ([0.625], torch.float32)
        output = nvfp4.quantize(input.float() * nudge, global_scale)
        spoil(*output)
        return output

    return fp4_quantize


@pytest.mark.parametrize("nudge", [1 - 1e-6, 1 + 1e-6])
def test_nvfp4_passes_with_every_tie_broken_one_way(monkeypatch, nudge):
    pretend(monkeypatch, "flashinfer", fp4_quantize=quantizer(nudge))
    assert check("flashinfer", "token_cat.Nvfp4", 17) > 0


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda q, s: (q.fill_(255), s.fill_(255)), id="unwritten"),
        pytest.param(lambda q, s: q.copy_(q << 4 | q >> 4), id="nibbles swapped"),
        pytest.param(lambda q, s: s.copy_(s.roll(4)), id="scales misplaced"),
        pytest.param(lambda q, s: s.masked_fill_(s == 0, 56), id="padding not zero"),
        pytest.param(lambda q, s: q[-1].zero_(), id="last row lost"),
    ],
)
def test_nvfp4_fails_with_a_faulty_kernel(monkeypatch, spoil):
    pretend(monkeypatch, "flashinfer", fp4_quantize=quantizer(spoil=spoil))
    with pytest.raises(WrongOutput):
        check("flashinfer", "token_cat.Nvfp4", 17)


def test_the_fused_nvfp4_kernel_must_be_bit_equal_to_the_baseline(monkeypatch):
    pretend(monkeypatch, "flashinfer", fp4_quantize=quantizer())

    def fused_by(quantize):
        def try_flux2_token_cat_nvfp4(attention, mlp, global_scale):
            assert (attention.shape, mlp.shape) == ((1, 17, 6144), (1, 17, 18432))
            return quantize(torch.cat([attention[0], mlp[0]], dim=1), global_scale)

        module = workloads_of("sglang")["token_cat.Nvfp4Fused"].load.__globals__
        monkeypatch.setitem(module, "_fused", lambda precision: try_flux2_token_cat_nvfp4)
        return check("sglang", "token_cat.Nvfp4Fused", 17)

    assert fused_by(quantizer()) == 0
    with pytest.raises(WrongOutput, match="not bit-equal"):
        fused_by(quantizer(1 + 1e-6))
    with pytest.raises(Skip, match="declines"):
        fused_by(lambda *_: None)


@pytest.fixture
def nunchaku(monkeypatch):
    """What was loaded, and the image that the 4-bit pipeline gives."""
    seen = SimpleNamespace(models=[], image=torch.linspace(0, 255, 64)[:, None].expand(64, 64, 3))
    right = seen.image

    class Model:
        @classmethod
        def from_pretrained(cls, pretrained_model_name_or_path, **options):
            seen.models.append((pretrained_model_name_or_path, options))
            return cls()

    class FluxPipeline(Model):
        quantized = True

        def set_progress_bar_config(self, disable): ...

        def to(self, device):
            return self

        def enable_sequential_cpu_offload(self):
            self.quantized = False

        def __call__(self, prompt, *, generator, output_type, **options):
            assert prompt == "A cat holding a sign that says hello world"
            size = {"height": 1024, "width": 1024}
            assert options == {**size, "guidance_scale": 3.5, "num_inference_steps": 30}
            assert output_type == "pil"
            return SimpleNamespace(
                images=[(seen.image if self.quantized else right).byte().numpy()]
            )

    classes = ("NunchakuFluxTransformer2dModel", "NunchakuT5EncoderModel")
    pretend(monkeypatch, "nunchaku", **dict.fromkeys(classes, Model))
    pretend(monkeypatch, "nunchaku.utils", get_precision=lambda precision="auto": "fp4")
    pretend(monkeypatch, "diffusers", FluxPipeline=FluxPipeline)
    return seen


def test_nunchaku_loads_its_models_and_is_checked_against_bf16(nunchaku):
    assert check("nunchaku", "flux.Schnell", 30, True) == 0
    transformer, t5, pipeline, plain = nunchaku.models
    weights = "mit-han-lab/nunchaku-flux.1-schnell/svdq-fp4_r32-flux.1-schnell.safetensors"
    assert transformer == (weights, {"offload": False})
    assert t5 == ("mit-han-lab/nunchaku-t5/awq-int4-flux.1-t5xxl.safetensors", {})
    assert pipeline[1].keys() == {"torch_dtype", "transformer", "text_encoder_2"}
    assert plain == ("black-forest-labs/FLUX.1-schnell", {"torch_dtype": torch.bfloat16})

    for nunchaku.image in (torch.zeros(64, 64, 3), 255 * torch.rand(64, 64, 3)):
        with pytest.raises(WrongOutput):
            check("nunchaku", "flux.Schnell", 30, True)


def test_nunchakus_models_and_encoder_are_settable(nunchaku, monkeypatch):
    monkeypatch.setenv("FLUX_TRANSFORMER", "/models/{a}/{precision}.safetensors")
    monkeypatch.setenv("FLUX_PIPELINE", "/models/flux")
    check("nunchaku", "flux.Schnell", 30, False)
    names = [name for name, _ in nunchaku.models]
    assert names == ["/models/{a}/fp4.safetensors", "/models/flux", "/models/flux"]


@pytest.mark.parametrize(
    ("version", "python", "torch_version", "name"),
    [
        ("0.3.1", "3.11", "2.7.1+cu126", "0.3.1+torch2.7-cp311-cp311"),
        ("1.2.0", "3.12", "2.8.0", "1.2.0+torch2.8-cp312-cp312"),
        ("1.2.1", "3.12", "2.8.0+cu126", "1.2.1+cu12.8torch2.8-cp312-cp312"),
        ("1.2.1", "3.13", "2.8.0.dev20250601+cu128", "1.2.1+cu12.8torch2.8-cp313-cp313"),
    ],
)
def test_nunchakus_wheel_suits_torch_and_python(monkeypatch, version, python, torch_version, name):
    arguments = (NUNCHAKU, release(version, "nunchaku"), python, torch_version, "x86_64")
    monkeypatch.delenv("PIP_NO_INDEX", raising=False)
    assert wheel_for(*arguments) == (
        f"https://github.com/nunchux-ai/nunchaku/releases/download/v{version}/"
        f"nunchaku-{name}-linux_x86_64.whl"
    )
    assert NUNCHAKU.torch(arguments[1]).specifier.contains(torch_version.split(".dev")[0])


def test_nunchaku_takes_no_torch_whose_wheel_is_for_cuda_13():
    for version in ("1.1.0", "1.2.0"):
        assert "2.9.1" not in NUNCHAKU.torch(release(version, "nunchaku")).specifier


def test_nunchaku_takes_no_peft_that_drops_transformers_4():
    (peft,) = (need for need in NUNCHAKU.requires if need.name == "peft")
    assert list(peft.specifier.filter(["0.17.0", "1.0"])) == ["0.17.0"]


def test_nunchaku_refuses_a_card_or_a_host_that_it_has_nothing_for(monkeypatch):
    unsupported = workloads_of("nunchaku")["flux.Schnell"].unsupported
    assert "needs 13 GiB" in unsupported(Gpu("RTX 3060", 12 << 30, (8, 6), ""))
    assert unsupported(Gpu("RTX 4080", 16 << 30, (8, 9), "")) is None
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    assert "no wheel for aarch64" in unsupported(Gpu("GB10", None, (12, 1), ""))


def test_a_wheel_for_one_cuda_is_not_sought_for_a_cpu_torch():
    library = replace(NUNCHAKU, wheel_url_for={SpecifierSet(): "https://x.invalid/cu{cuda}.whl"})
    with pytest.raises(InstallError, match=r"one CUDA build of torch.*this is 2\.9\.1\+cpu"):
        wheel_for(library, release("1.2.1", "nunchaku"), "3.12", "2.9.1+cpu", "x86_64")


@pytest.mark.parametrize("tokens", [1, 5, 16])
def test_deep_gemm_gets_the_same_scales_in_columns_of_whole_16_bytes(tokens):
    def scales(name):
        workload = workloads_of("vllm")[name]
        stand_in = {"device": "cpu", "load": lambda self: None, "bind": lambda self, kernel: None}
        instance = type("OnCpu", (workload,), stand_in)()
        instance.setup(tokens, 128, 384)
        return instance.a_scales

    aligned = scales("deep_gemm.BlockFp8")
    assert aligned.equal(scales("gemm.BlockFp8"))
    assert aligned.stride() == (1, {1: 4, 5: 8, 16: 16}[tokens])


def test_a_deep_gemm_for_another_torch_is_skipped_and_breaks_no_other_kernel(tmp_path, monkeypatch):
    files = {
        "sglang-1.dist-info/METADATA": "Name: sglang\nVersion: 1\nRequires-Dist: torch==1.2.3",
        "deep_gemm.py": "raise RuntimeError('undefined symbol')",
        "sglang/kernels/ops/gemm/fp8_kernel.py": "try: import deep_gemm\n"
        "except ImportError: w8a8_block_fp8_matmul_triton = len",
    }
    for name, text in files.items():
        write_text(tmp_path / name, text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    workloads = workloads_of("sglang")
    with patch.dict(sys.modules):
        with pytest.raises(Skip, match=r"--with torch==1\.2\.3"):
            workloads["deep_gemm.BlockFp8"]().load()
        assert workloads["gemm.BlockFp8"]().load() is len
