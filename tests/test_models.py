"""Shapes from models and from the command line."""

import json
import shlex
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

import stacks
from kernreg.cli.shaping import parameter
from kernreg.config.models import read_model
from kernreg.config.workspace import Workspace
from kernreg.errors import KernregError
from kernreg.model.architecture import Absent, Model
from kernreg.model.presets import PRESETS, preset
from kernreg.model.sizes import SIZES, TRAITS
from stacks import library
from support import Bench

WORKLOADS = """
    import torch
    from kernreg import Cases, Workload, import_first

    class Fixed(Workload):
        param_names, params = ["tokens"], [3]
        device, processes, first_calls = "cpu", 3, 0

        def setup(self, *shape):
            self.double, self.x = import_first("toy.ops").double, torch.ones(shape)
        def time_call(self, *shape):
            return self.double(self.x)
        def reference(self, *shape):
            return self.x + self.x

    class Heads(Fixed):
        param_names, params = ["tokens", "heads"], Cases([(7, 1)])
        presets = {"llama-3.1-8b": 1, "llama-3.1-70b": 4}

        @classmethod
        def shapes_for(cls, model):
            yield 2, model.attention.heads

    class Routed(Fixed):
        param_names, params = ["experts"], ()
        presets = {"qwen3-30b-a3b": 1}

        @classmethod
        def shapes_for(cls, model):
            yield model.experts.routed
"""
CONFIG = {"hidden_size": 3072, "num_attention_heads": 24, "num_key_value_heads": 2, "vocab_size": 9}
MODEL = ("--model", "my model", "--tp", "4")
RUN = ("kernreg", "run", "toy", "-b", "time_call")


@pytest.fixture
def bench(tmp_path):
    """Release 1.1 is slow at six heads alone, which only the user's model has."""
    bench = stacks.workspace(tmp_path, {"1.0": library(), "1.1": library("x.shape[-1] == 6")})
    (tmp_path / "benchmarks/toy/workloads/ops.py").write_text(textwrap.dedent(WORKLOADS))
    (tmp_path / "my model").mkdir()
    text = json.dumps({"text_config": CONFIG}, indent=2).replace("\n", "\r\n")
    (tmp_path / "my model/config.json").write_text(text, "utf-8-sig")
    return bench


def shapes(rows):
    return {(row["benchmark"].split(".")[1], *map(int, row["params"].values())) for row in rows}


def shown(bench, *options):
    return shapes(bench.json("kernreg", "show", "toy", "--format", "json", *options))


@pytest.mark.real
@pytest.mark.slow
def test_a_model_with_no_preset_is_measured_and_the_rest_is_left_as_it_was(bench):
    said = bench(*RUN, *MODEL)
    assert "ops.Routed: left out, because the model has no experts" in said
    assert "ops.Fixed: left out" in said
    assert shown(bench, *MODEL) == {("Heads", 2, 6)}
    listed = json.loads((bench.root / "results/toy/benchmarks.json").read_text())
    assert listed["ops.Heads.time_call"]["cases"] == [["2", "32"], ["2", "16"], ["7", "1"]]

    (row,) = bench.json("kernreg", "regressions", "toy", *MODEL, "--format", "json", status=1)
    assert shlex.split(row["reproduce"])[-4:] == list(MODEL)
    assert "failed" not in bench("asv", "run", "-b", "Heads.time", "HEAD^!")


def test_other_values_leave_the_cases_that_a_version_lists_as_they_are(bench):
    bench.edit("Cases([(7, 1)])", "Cases(lambda: [(7, 6)])")
    bench.edit('{"llama-3.1-8b": 1, "llama-3.1-70b": 4}', "{}")
    run = (*RUN[:3], "--no-publish", "-b", "Heads.time")
    bench(*run)
    before = bench.records()["1.1"].measurements
    bench(*run, "--param", "tokens=9", "--force")
    assert before.items() < bench.records()["1.1"].measurements.items()
    assert shown(bench, "--param", "tokens=9") == {("Heads", 9, 6)}


def test_each_command_keeps_to_the_shapes_that_are_asked_for(bench):
    bench(*RUN, "--no-publish")
    own = {("Fixed", 3), ("Heads", 2, 32), ("Heads", 2, 16), ("Heads", 7, 1), ("Routed", 128)}
    assert shown(bench) == own
    compare = ("kernreg", "compare", "toy", "1.0", "1.1", "--format", "json", "-b", "time_call")
    assert "--tp 4`" in bench(*compare, *MODEL, status=2)
    assert "etired" not in bench(*RUN, *MODEL, "--no-publish")
    assert shapes(bench.json(*compare, *MODEL, status=1)) == {("Heads", 2, 6)}
    assert shown(bench, "--model", "LLaMA-3.1-70b", "--tp", "4") == {("Heads", 2, 16)}

    asked = (*MODEL, "--param", "tokens=1,5", "--param=tokens=5")
    measured = bench.json(*compare, "--measure", *asked, status=1)
    assert shapes(measured) == {("Heads", 1, 6), ("Heads", 5, 6)}
    bisect = ("kernreg", "bisect", "toy", "1.0", "1.1", "-b", "Heads.time", "--param", "heads=6")
    assert "--param heads=6" in bench(*bisect, status=1)

    # No plain run measures that model again, unless the library lists it.
    rows = bench.json("kernreg", "regressions", "toy", "--format", "json")
    (retired,) = (row for row in rows if shapes([row]) == {("Heads", 2, 6)})
    again = bench.json(*shlex.split(retired["reproduce"]), "--format", "json", status=1)
    assert (retired["retired"], shapes(again)) == (True, {("Heads", 2, 6)})
    with (bench.root / "benchmarks/toy/library.toml").open("a") as settings:
        settings.write('\n[models]\n"../../my model" = 4')
    assert "ops.Heads(2, 6)" in bench("kernreg", "regressions", "toy", status=1)


def test_a_listed_model_travels_unless_its_path_is_absolute_or_leaves_the_workspace(bench):
    def travelling(name):
        settings.write_text(f'{before}\n[models]\n"{name}" = 4\n"llama-3.1-8b" = 1')
        return workspace.files_of(workspace.library("toy")).keys() - without

    workspace, settings = Workspace(bench.root), bench.root / "benchmarks/toy/library.toml"
    before, without = settings.read_text(), workspace.files_of(workspace.library("toy"))
    assert travelling("../../my model") == {"my model/config.json"}
    assert travelling(bench.root / "my model") == set()
    outside = (bench.root / "my model").rename(bench.root.with_name(f"{bench.root.name}-model"))
    with pytest.raises(KernregError, match="outside the workspace"):
        travelling(f"../../../{outside.name}")


def test_list_says_how_it_read_the_model_and_what_does_not_apply(bench):
    bench.edit("requires", "params.heads = [32]\nrequires", "library.toml")
    said = bench("kernreg", "list", *MODEL)
    assert "heads=6, kv_heads=1, head_dim=128" in said
    assert "tokens 2, heads 6" in said
    assert "its architecture is unknown" in said
    assert "kernreg guesses head_dim 128" in bench(*RUN, *MODEL, "--dry-run")
    assert "ops.Routed does not apply: the model has no experts" in said
    assert "no experts" in bench(*RUN[:3], "-b", "Routed", *MODEL, status=2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--model", "llama-3.1-8"], "llama-3.1-8b?"),
        (["--model", "asv.conf.json"], "no hidden_size"),
        (["--model", "benchmarks/toy/library.toml"], "line 1"),
        (["--model", "my model", "--tp", "5"], "24 cannot be split over 5"),
        (["--model", "~nobody-here/x"], "Nothing is downloaded"),
        (["--tp", "2"], "Add --model"),
        (["--param", "token=1"], "tokens?"),
        (["--param", "tokens"], "tokens=1,256"),
        (["--param", "tokens=(1,"], "tokens=1,256"),
        (["--param", "tokens=" + "[" * 999], "tokens=1,256"),
    ],
)
def test_a_mistake_is_named(bench, options, words):
    assert words in bench(*RUN, *options, status=2).replace("'", "")


@pytest.mark.parametrize(
    ("presets", "words"),
    [
        ('{"qwen3-30b": 1}', "no preset"),
        ('{"qwen3-30b-a3b": 0}', "on 0 GPUs"),
        ('{"llama-3.1-8b": 1}', "no experts"),
        ('["qwen3-30b-a3b"]', "number of GPUs"),
    ],
)
def test_a_mistake_in_the_presets_is_named(bench, presets, words):
    bench.edit('{"qwen3-30b-a3b": 1}', presets)
    assert words in bench("kernreg", "list", status=2)


def test_every_built_in_workload_takes_every_preset_or_says_why_not(tmp_path):
    bench = Bench.with_libraries(tmp_path)
    for name in ("llama-3.1-70b", "deepseek-v3", "qwen3-next-80b-a3b"):
        assert "does not apply" in bench("kernreg", "list", "--model", name, "--tp", "8")


@pytest.mark.parametrize(
    ("config", "tp", "parts", "intermediate"),
    [
        (PRESETS["llama-3.1-70b"], 4, [(16, 2, 128)], 7168),
        (PRESETS["llama-3.1-70b"], 16, [(4, 1, 128)], 1792),
        (PRESETS["deepseek-v3"], 8, [(16, 512, 64), (256, 8, 256)], 2304),
        (
            PRESETS["qwen3-next-80b-a3b"],
            2,
            [(8, 1, 256), (512, 10, 256), (8, 16, 128, 128, 4)],
            256,
        ),
        ({"n_embd": 768, "n_head": 12, "n_inner": None, "vocab_size": 9}, 1, [(12, 12, 64)], 3072),
        ({**CONFIG, "multi_query": True, "head_dim": None}, 1, [(24, 1, 128)], 12288),
        (
            {**CONFIG, "num_local_experts": 8, "num_experts_per_tok": 2, "intermediate_size": [64]},
            2,
            [(12, 1, 128), (8, 2, 32)],
            32,
        ),
        ({"hidden_size": 8, "vocab_size": 9}, 1, [], 32),
    ],
)
def test_a_gpus_share_of_each_family(config, tp, parts, intermediate):
    model = Model.of("", config, tp)
    assert (list(model.parts[1:]), model.intermediate) == (parts, intermediate)


def test_a_label_has_no_path_and_changes_with_the_config_alone(tmp_path, monkeypatch):
    (folder := tmp_path / "mine-1.5").mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG, indent=2))
    (folder / "same.json").write_text(json.dumps(dict(reversed(CONFIG.items()))))
    (folder / "other.json").write_text(json.dumps(CONFIG | {"rope_theta": 1}))
    monkeypatch.chdir(folder)
    (label,) = {read_model(name, 1).label for name in (".", "config.json", str(folder))}
    name, digest = label.split("#")
    assert (name, len(digest)) == ("mine-1.5", 6)
    assert read_model("same.json", 4).label == f"same#{digest}/4"
    assert digest not in read_model("other.json", 1).label
    assert read_model("LLaMA-3.1-70b", 4).label == "llama-3.1-70b/4"


def test_a_config_whose_sizes_cannot_be_read_is_kept_for_the_engines(bench):
    config = {"model_type": "new", "width": 64}
    (bench.root / "new.json").write_text(json.dumps(config))
    assert json.loads(read_model("new.json", 1, bench.root).config) == config
    said = bench("kernreg", "list", "--model", "new.json")
    assert "ops.Heads does not apply: the model's sizes cannot be read" in said


SMALL = {"hidden_size": 768, "num_attention_heads": 12, "vocab_size": 9}
ROUTED = {**SMALL, "num_key_value_heads": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
HYBRID = {**SMALL, "model_type": "nemotron_h", "num_key_value_heads": 4, "intermediate_size": 32}


def block(group, factor):
    return {"attention": {"n_heads_in_group": group}, "ffn": {"ffn_mult": factor}}


@pytest.mark.parametrize(
    ("config", "parts", "words"),
    [
        pytest.param(
            {"model_type": "gemma3", "text_config": {"hidden_size": 3840, "n_head": 16}},
            [(3840, 9216, 262208), (16, 4, 256)],
            "do not model sliding windows, the activation gelu",
            id="sizes left to transformers",
        ),
        pytest.param(
            {**SMALL, "model_type": "qwen2", "num_key_value_heads": None, "sliding_window": 8},
            [(768, 22016, 9), (12, 12, 64)],
            "",
            id="a null is no default, and a window may be off",
        ),
        pytest.param(
            {**SMALL, "model_type": "new", "layer_types": ["full_attention", "conv"]},
            [(768, 3072, 9), (12, 12, 64)],
            "unknown, so only the usual keys are read; kernreg guesses num_key_value_heads 12, "
            "head_dim 64, intermediate_size 3072; the kernel workloads do not model conv layers",
            id="an unknown architecture",
        ),
        pytest.param(
            {**SMALL, "block_configs": [block(None, 1), block(6, 5.25), block(None, 5.25)]},
            [(768, 2816, 9), (12, 2, 64)],
            "layers that differ",
            id="blocks from a search",
        ),
        pytest.param(
            {**HYBRID, **ROUTED, "hybrid_override_pattern": "ME*", "moe_latent_size": 16}
            | {"n_routed_experts": 6, "moe_shared_expert_intermediate_size": 80},
            [(768, 80, 9), (12, 4, 128), (6, 2, 32), (16,)],
            "state-space layers, the activation relu2",
            id="latent experts",
        ),
        pytest.param(
            {**HYBRID, "hybrid_override_pattern": "M-*"},
            [(768, 32, 9), (12, 4, 128)],
            "state-space layers",
            id="no layer has the default experts",
        ),
        pytest.param(
            {**ROUTED, "model_type": "gemma4_text", "num_experts": 6, "intermediate_size": 96},
            [(768, 96, 9), (12, 4, 256), (6, 2, 32)],
            "layers that differ",
            id="an MLP beside the experts",
        ),
        pytest.param(
            {**ROUTED, "model_type": "qwen3_moe", "num_local_experts": 6, "intermediate_size": 96},
            [(768, 32, 9), (12, 4, 64), (6, 2, 32)],
            "",
            id="an MLP that no layer has",
        ),
        pytest.param(
            {**ROUTED, "model_type": "deepseek_v4", "n_routed_experts": 6},
            [(768, 32, 9), (6, 2, 32)],
            "sparse attention",
            id="sparse attention",
        ),
    ],
)
def test_a_config_gives_the_right_sizes_and_says_what_they_miss(tmp_path, config, parts, words):
    (tmp_path / "model.json").write_text(json.dumps(config))
    model = read_model("model.json", 1, tmp_path)
    assert list(model.parts) == parts
    assert model.expert_hidden == config.get("moe_latent_size", model.hidden)
    assert words in model.notes[0] if words else not model.notes


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_is_read_as_its_config_would_be_and_misses_nothing(tmp_path, name):
    (tmp_path / "model.json").write_text(preset(name).config)
    model = read_model("model.json", 2, tmp_path)
    assert (model.parts, model.notes) == (preset(name, 2).parts, [])


def test_latent_attention_is_not_taken_for_the_usual_kind():
    with pytest.raises(Absent):
        preset("deepseek-v3").attention  # noqa: B018
    with pytest.raises(KernregError, match="Nothing is downloaded"):
        read_model("someone/model", 1)


KEYS = {name for key, others in (SIZES | TRAITS).items() for name in (key, *others)}
KEYS |= {"text_config", "model_type", "layer_types", "mlp_layer_types", "layers_block_type"}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 64) | st.floats() | st.text(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(sorted(KEYS)), inner)
    ),
    max_leaves=3,
)


@given(st.dictionaries(st.sampled_from(sorted(KEYS)), JSON, max_size=4), st.integers(1, 8))
def test_any_config_gives_sizes_or_a_reason(changes, tp):
    try:
        model = Model.of("", PRESETS["qwen3-next-80b-a3b"] | changes, tp)
    except ValueError as error:
        assert str(error).startswith("it")  # noqa: PT017
    else:
        assert all(type(size) is int and size >= 0 for part in model.parts for size in part)


VALUES = st.integers() | st.text(max_size=5) | st.tuples(st.integers(), st.floats(0, 1))


@given(st.lists(VALUES, min_size=1, max_size=4))
def test_a_parameter_reads_back_its_literals(values):
    assert parameter(f"n={','.join(map(repr, values))}") == ("n", values)


def test_a_bare_word_is_a_string_or_a_flag():
    assert parameter(" dtype = bfloat16, 4bit,7,True,false") == (
        "dtype",
        ["bfloat16", "4bit", 7, True, False],
    )
