"""vllm's real engine on a GPU. A plugin on one side changes its attention."""

import os
import textwrap

import pytest

from evaluation.engines import BENCH_ENV, MODEL, PROMPT, bench_latency
from kernreg.model.presets import preset
from support import Bench, make_wheel

pytestmark = [pytest.mark.gpu, pytest.mark.alone, pytest.mark.slow, pytest.mark.timeout(3600)]

STEPS = ("--model", MODEL, "-b", r"^engine\.")
PLUGINS = {
    "triton_attention": """
        def register():
            from vllm.engine.arg_utils import EngineArgs
            from vllm.v1.attention.backends.registry import AttentionBackendEnum

            create = EngineArgs.create_engine_config

            def with_triton(self, *args, **options):
                self.attention_backend = AttentionBackendEnum.TRITON_ATTN
                return create(self, *args, **options)

            EngineArgs.create_engine_config = with_triton
    """,
    "lost_head": """
        def register():
            from vllm.v1.attention.backends import flash_attn

            attend = flash_attn.flash_attn_varlen_func

            def without_a_head(**arguments):
                attend(**arguments)
                arguments["out"][:, :4] = 0

            flash_attn.flash_attn_varlen_func = without_a_head
    """,
}


def against_plugin(root, name, *options):
    """Compare vllm with itself and the plugin. It takes gigabytes, so the cache is shared."""
    bench = Bench.with_libraries(root)
    entry = f"[vllm.general_plugins]\n{name} = {name}:register\n"
    files = {f"{name}.py": textwrap.dedent(PLUGINS[name])}
    make_wheel(root / "wheels", name, "1", files | {f"{name}-1.dist-info/entry_points.txt": entry})
    bench.env = {key: value for key, value in os.environ.items() if key == "KERNREG_CACHE"}
    bench.env["PIP_FIND_LINKS"] = f"{root / 'wheels'} {os.environ.get('PIP_FIND_LINKS', '')}"
    command = ("compare", "vllm", "0.24.0", "--measure", "--head-with", f"{name}==1", *options)
    print(said := bench("kernreg", *command, status=1, **BENCH_ENV))
    return " ".join(said.split())


def test_the_triton_backend_is_worse_and_attention_is_the_cause(tmp_path):
    said = against_plugin(tmp_path, "triton_attention", *STEPS, "--rounds", "1")
    assert "worse" in said
    assert "Attention accounts for" in said
    assert "unified_attention" in said


def test_vllms_own_benchmark_names_attention_although_its_engine_is_a_child(tmp_path):
    (tmp_path / "config.json").write_text(preset(MODEL).config)
    program = ("--runs", "3", "--rounds", "1", "--", "vllm", *bench_latency(PROMPT, 400))
    said = against_plugin(tmp_path, "triton_attention", *program)
    assert "The program is worse" in said
    assert "Attention accounts for" in said
    assert "unified_attention" in said


def test_a_wrong_kernel_makes_the_engine_wrong(tmp_path):
    said = against_plugin(tmp_path, "lost_head", "--model", MODEL, "-b", r"^engine\..*track_error")
    assert "wrong" in said
    assert "off those of transformers" in said
