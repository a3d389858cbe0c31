"""Engine steps on a CPU: a toy engine serves real checkpoints, and sleeps in place of a step."""

import json
import shutil
import textwrap
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from kernreg import Model, Skip, WrongOutput
from kernreg.config.models import read_model
from kernreg.engine_step import EngineMemory
from kernreg.measure import engines
from kernreg.model.kernels import agreed
from kernreg.model.measurement import Case, Checked, Kernel, Outcome
from kernreg.model.presets import preset
from kernreg.worker.timers.spans import Span, summarise
from support import ROOT, Bench, make_wheel, workloads_of

TINY = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 256,
    "intermediate_size": 256,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 6,
    "vocab_size": 5000,
    "initializer_range": 0.05,
}
FP8 = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
MOE = {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 128,
}

SERVER = """
import json, time
import safetensors.torch, torch, transformers

LOSES_A_HEAD = {wrong}


class Server:
    def __init__(self, launch):
        self.left, self.batch = 0, 0
        if not launch.has_weights:
            return
        config = json.loads((launch.folder / "config.json").read_text())
        config.pop("quantization_config", None)
        weights = safetensors.torch.load_file(launch.folder / "model.safetensors")
        for name in [n for n in weights if n.endswith("_scale_inv")]:
            scales = weights.pop(name).repeat_interleave(128, 0).repeat_interleave(128, 1)
            name = name.removesuffix("_scale_inv")
            weights[name] = (weights[name].float() * scales).bfloat16()
        if LOSES_A_HEAD:
            weights["model.layers.1.self_attn.v_proj.weight"][:64] = 0
        (folder := launch.folder / "plain").mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(config))
        safetensors.torch.save_file(weights, folder / "model.safetensors", {{"format": "pt"}})
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)

    def submit(self, prompts, new_tokens):
        self.left, self.batch = new_tokens, len(prompts)

    def step(self):
        assert self.left
        time.sleep(0.02)
        self.left -= 1
        return self.batch

    def finish(self):
        self.step()
        self.left = 0

    def generate(self, prompts, new_tokens, watched):
        new = list(range(1, new_tokens + 1))
        with torch.no_grad():
            outputs = [self.model(torch.tensor([prompts[at] + new[:-1]])) for at in watched]
        return [(new, o.logits[0, -new_tokens:].float().log_softmax(-1).tolist()) for o in outputs]
"""
WORKLOADS = """
from common.engine import steps

def server(launch):
    import toy
    return toy.Server(launch)

class Decode(steps.Decode):
    presets, device, engine = {}, "cpu", staticmethod(server)
    params = [["none"], [1], [1], [{}]]

class Prefill(steps.Prefill):
    presets, device, engine = {}, "cpu", staticmethod(server)
    params = [["none"], [1], [{}]]
"""
SHAPES = ("--param", "batch=2", "--param", "context=24", "--param", "tokens=16")


def server(wrong=False):
    return SERVER.format(wrong=wrong)


@pytest.fixture
def engine_toy(tmp_path):
    releases = {"1.0": server(), "1.1": server(wrong=True)}
    bench = Bench.with_toy(tmp_path, WORKLOADS, dict.fromkeys(releases), bare=True)
    for version, source in releases.items():
        files = {"toy/__init__.py": source, "sitecustomize.py": ""}
        make_wheel(tmp_path / "wheels", "toy", version, files, [f"toyops=={version}"])
        # A whole environment hides the host's packages, and this brings torch back.
        files = {"host.pth": f"{Path(torch.__file__).parents[1]}\n"}
        make_wheel(tmp_path / "wheels", "toyops", version, files)
    with (tmp_path / "benchmarks/toy/library.toml").open("a") as settings:
        settings.write('[engine]\nkernels = ["toyops"]\n')
    shutil.copytree(ROOT / "benchmarks/common", tmp_path / "benchmarks/common")
    (tmp_path / "tiny.json").write_text(json.dumps(TINY))
    bench.env["CUDA_VISIBLE_DEVICES"] = ""
    return bench


@pytest.mark.real
@pytest.mark.slow
def test_an_engines_history_has_each_release_on_its_own_pins(engine_toy):
    said = engine_toy("kernreg", "run", "1.0,1.1", "--model", "tiny.json", "--no-publish", *SHAPES)

    records, label = engine_toy.records(), read_model("tiny.json", 1, engine_toy.root).label
    step = Case("ops.Decode.time_engine_step", (repr(label), "2", "24", "{}"))
    right, wrong = (records[version].measurements[step] for version in ("1.0", "1.1"))
    assert len(right.samples) == 2
    assert min(right.samples) >= 0.02
    assert [m.conditions.versions["toyops"] for m in (right, wrong)] == ["1.0", "1.1"]
    assert right.facts == {"tokens": 2, "layers": 6, "model_layers": 6, "gpus": 1}
    assert right.checked is Checked.REFERENCE
    assert (wrong.outcome, wrong.samples) == (Outcome.WRONG, ())
    assert "off those of transformers" in wrong.reason
    assert "ops.Decode gives wrong output" in said


def deployed(name, config, tmp_path, monkeypatch, source=None, arguments=None, tp=1):
    """Return a built-in step of vllm's on the toy engine, with its parameters."""
    monkeypatch.chdir(tmp_path)
    exec(textwrap.dedent(source or server()), toy := {})
    attributes = {"device": "cpu", "engine": toy["Server"]}
    step = type("Toy", (workloads_of("vllm")[f"engine.{name}"],), attributes)()
    model = config if isinstance(config, Model) else Model.of("tiny.json", config, tp)
    served = step.shapes_for(model)[0][0]
    params = (served, *((3, 24) if name == "Decode" else (16,)), arguments or {})
    step.deployment = step.deploy([(step, params)], small=True)
    return step, params


@pytest.mark.parametrize("name", ["Decode", "Prefill"])
@pytest.mark.parametrize("kind", [{}, FP8, MOE], ids=["dense", "fp8", "moe"])
def test_the_check_passes_rounding_and_catches_a_lost_head(name, kind, tmp_path, monkeypatch):
    step, params = deployed(name, TINY | kind, tmp_path, monkeypatch)
    assert 0 < step.check(*params) < 0.03
    step, params = deployed(name, TINY | kind, tmp_path, monkeypatch, server(wrong=True))
    with pytest.raises(WrongOutput, match="off those of transformers"):
        step.check(*params)


@pytest.mark.parametrize(
    ("change", "arguments", "reason"),
    [
        ({"model_type": "unheard_of"}, {}, "transformers cannot build"),
        ({"quantization_config": {"quant_method": "awq", "bits": 4}}, {}, "only block FP8"),
        ({}, {"kv_cache_dtype": "fp8"}, "kv_cache_dtype changes the precision"),
    ],
)
def test_what_cannot_be_checked_says_why(change, arguments, reason, tmp_path, monkeypatch):
    step, params = deployed("Decode", TINY | change, tmp_path, monkeypatch, arguments=arguments)
    with pytest.raises(Skip, match=reason):
        step.check(*params)


@pytest.mark.parametrize(
    ("model", "tp", "layers", "gigabytes"),
    [
        ("llama-3.1-8b", 1, 32, 16.1),
        ("qwen3-8b-fp8", 1, 36, 9.4),
        ("qwen3-30b-a3b", 1, 48, 61.1),
        ("llama-3.1-70b", 1, 32, 59.0),
        ("llama-3.1-70b", 4, 80, 35.3),
    ],
)
def test_a_model_is_cut_only_if_it_does_not_fit(
    model, tp, layers, gigabytes, tmp_path, monkeypatch
):
    step, _ = deployed("Decode", preset(model, tp), tmp_path, monkeypatch)
    step.deployment._device = "cuda"
    card = SimpleNamespace(total_memory=80 << 30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    assert (step.deployment.facts["layers"], step.deployment.facts["gpus"]) == (layers, tp)
    weights = step.deployment.memory.to_measure - (3 << 30)
    assert weights / 1e9 == pytest.approx(gigabytes, abs=0.3)


def test_a_reference_that_fails_leaves_the_step_unchecked(tmp_path, monkeypatch):
    step, params = deployed("Decode", TINY, tmp_path, monkeypatch)
    step.deployment.reference._exact.forward = Mock(side_effect=MemoryError("no room"))
    with pytest.raises(Skip, match="transformers cannot run this model: MemoryError"):
        step.check(*params)


def launch_of(config, tmp_path, monkeypatch, tp=1):
    """Return how the full engine is started, and the config that it gets."""
    step, params = deployed("Decode", config, tmp_path, monkeypatch, tp=tp)
    type(step).engine = lambda launch: launch
    launch = step.deploy([(step, params)], small=False).engine
    return launch, json.loads((launch.folder / "config.json").read_text())


def test_a_model_with_a_short_context_is_served_all_the_same(tmp_path, monkeypatch):
    launch, served = launch_of(TINY | {"max_position_embeddings": 32}, tmp_path, monkeypatch)
    assert served["max_position_embeddings"] == launch.longest > 32


def test_the_quantisation_beside_a_config_reaches_the_engine(tmp_path, monkeypatch):
    modelopt = {"quantization": {"quant_algo": "FP8"}}
    (tmp_path / "config.json").write_text(json.dumps(TINY))
    (tmp_path / "hf_quant_config.json").write_text(json.dumps(modelopt))
    launch, _ = launch_of(model := read_model(str(tmp_path), 1), tmp_path, monkeypatch)
    assert model.is_quantized
    assert json.loads((launch.folder / "hf_quant_config.json").read_text()) == modelopt


def test_a_model_whose_layers_stay_whole_is_not_passed_off_as_a_share(tmp_path, monkeypatch):
    gpt2 = {"model_type": "gpt2", "n_embd": 64, "n_head": 4, "n_layer": 2, "vocab_size": 512}
    with pytest.raises(Skip, match="cannot split"):
        launch_of(gpt2, tmp_path, monkeypatch, tp=2)


def test_a_shape_that_fails_takes_no_other_with_it(engine_toy):
    crashing = server().replace("assert self.left", "assert self.left and self.batch < 3")
    files = {"toy/__init__.py": crashing}
    make_wheel(engine_toy.root / "wheels", "toy", "1.0", files)
    shapes = ("--model", "tiny.json", "--param", "batch=2,3", *SHAPES[2:])
    engine_toy("kernreg", "run", "1.0", "--no-publish", "-b", "time_engine", *shapes)
    measured = engine_toy.records()["1.0"].measurements
    outcomes = {case.params[1]: result.outcome for case, result in measured.items()}
    assert outcomes == {"2": Outcome.OK, "3": Outcome.FAILED, "16": Outcome.OK}


def test_engines_start_in_waves_that_fit_the_gpu(monkeypatch):
    monkeypatch.setattr(engines, "usable_cores", lambda: 3)
    needs = [20, 20, 20, 20, 70, 200, 20]
    processes = [(SimpleNamespace(memory=EngineMemory(0, need)), None) for need in needs]
    waves = engines._waves(processes, lambda memory: memory.to_measure, 100)
    sizes = [[engine.memory.to_measure for engine, _ in wave] for wave in waves]
    assert sizes == [[20, 20, 20], [20, 70], [200], [20]]


def test_a_kernel_that_starts_early_gets_only_the_time_that_it_adds():
    step = [Span(0, 4000, "gemm"), Span(1000, 5000, "norm"), Span(2000, 3000, "copy")]
    device = summarise([step], sum, {})
    assert {k.name: k.seconds for k in device.kernels} == {"gemm": 4e-6, "norm": 1e-6, "copy": 0}
    assert device.seconds == 5e-6


def test_a_steps_kernels_keep_their_time_in_each_process():
    processes = [[Kernel("a", 1, 2.0)], [Kernel("a", 1, 3.0), Kernel("b", 1, 9.0)], []]
    kernels = {k.name: (k.seconds, k.samples) for k in agreed(processes, with_samples=True)}
    assert kernels == {"a": (2.0, (2.0, 3.0, 0.0)), "b": (0.0, (0.0, 9.0, 0.0))}
