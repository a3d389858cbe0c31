"""One well-known model of each kind, with the sizes of its published `config.json`."""

from kernreg.model.architecture import Model

_LLAMA = {"vocab_size": 128256, "num_key_value_heads": 8}
_QWEN = {"vocab_size": 151936, "hidden_size": 2048}

PRESETS = {
    "llama-3.1-8b": {
        **_LLAMA,
        "hidden_size": 4096,
        "num_attention_heads": 32,
        "intermediate_size": 14336,
    },
    "llama-3.1-70b": {
        **_LLAMA,
        "hidden_size": 8192,
        "num_attention_heads": 64,
        "intermediate_size": 28672,
    },
    "qwen3-30b-a3b": {
        **_QWEN,
        "num_attention_heads": 32,
        "num_key_value_heads": 4,
        "head_dim": 128,
        "num_experts": 128,
        "num_experts_per_tok": 8,
        "moe_intermediate_size": 768,
    },
    "deepseek-v3": {
        "vocab_size": 129280,
        "hidden_size": 7168,
        "num_attention_heads": 128,
        "kv_lora_rank": 512,
        "qk_rope_head_dim": 64,
        "first_k_dense_replace": 3,
        "intermediate_size": 18432,
        "n_routed_experts": 256,
        "num_experts_per_tok": 8,
        "moe_intermediate_size": 2048,
    },
    "qwen3-next-80b-a3b": {
        **_QWEN,
        "num_attention_heads": 16,
        "num_key_value_heads": 2,
        "head_dim": 256,
        "num_experts": 512,
        "num_experts_per_tok": 10,
        "moe_intermediate_size": 512,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 32,
        "linear_key_head_dim": 128,
        "linear_value_head_dim": 128,
        "linear_conv_kernel_dim": 4,
    },
}


def preset(name: str, tp: int = 1) -> Model:
    return Model.of(name, PRESETS[name], tp)
