"""The sizes in a Hugging Face `config.json`, under whichever names a family has for them."""

import statistics
from collections.abc import Iterator, Mapping
from typing import Any

from kernreg.text import clipped, printable

Config = Mapping[str, Any]
Defaults = Mapping[str, Config]
"""For each `model_type` that transformers knows, what it takes for a key that is left out."""

# A multimodal model keeps its language model under one of these.
_NESTED = ("thinker_config", "text_config", "llm_config", "language_config")
_SECTIONS = ("attn_config", "ffn_config")
_LARGEST = 10**7
# Each size's usual key, then those that some families have in its place.
SIZES = {
    "hidden_size": ("n_embd", "d_model", "dim"),
    "vocab_size": ("padded_vocab_size",),
    "num_attention_heads": (
        "n_head",
        "n_heads",
        "num_heads",
        "decoder_attention_heads",
        "attention_heads",
    ),
    "num_key_value_heads": ("num_kv_heads", "n_head_kv", "kv_n_heads", "multi_query_group_num"),
    "head_dim": ("attention_head_dim", "d_kv", "kv_channels"),
    "kv_lora_rank": (),
    "qk_rope_head_dim": (),
    "intermediate_size": ("n_inner", "ffn_dim", "d_ff", "ffn_hidden_size", "decoder_ffn_dim"),
    "num_experts": ("n_routed_experts", "num_local_experts", "moe_num_experts"),
    "num_experts_per_tok": (
        "num_experts_per_token",
        "top_k_experts",
        "moe_k",
        "moe_topk",
        "moe_top_k",
    ),
    "moe_intermediate_size": (),
    "moe_latent_size": (),
    "shared_expert_intermediate_size": ("moe_shared_expert_intermediate_size",),
    "linear_num_key_heads": (),
    "linear_num_value_heads": (),
    "linear_key_head_dim": (),
    "linear_value_head_dim": (),
    "linear_conv_kernel_dim": (),
}
# The same for the keys that tell what a model has.
TRAITS = {
    "first_k_dense_replace": ("mlp_only_layers", "num_dense_layers"),
    "hidden_act": ("hidden_activation", "mlp_hidden_act", "activation_function"),
    "multi_query": (),
    "new_decoder_architecture": (),
    "sliding_window": ("attention_chunk_size",),
    "use_sliding_window": (),
    "index_topk": (),
    "state_size": (),  # Models of state-space layers alone have this key, and hybrids the next.
    "ssm_state_size": ("mamba_d_state",),
    "per_layer_config": ("global_head_dim", "block_configs", "linear_attn_config"),
}
# Other words of `layer_types` for what the workloads have, or for what a trait already tells.
_USUAL_LAYERS = ("full_attention", "sliding_attention", "linear_attention", "attention", "mamba")


class Sizes:
    """Reads a config for one of `tp` GPUs. A size that cannot be had raises ValueError."""

    def __init__(self, config: Config, tp: int, defaults: Defaults) -> None:
        types = [config.get("model_type")]
        for key in _NESTED:
            if isinstance(config.get(key), Mapping):
                config = config[key]
                types.append(config.get("model_type"))
        for key in _SECTIONS:
            if isinstance(config.get(key), Mapping):
                config = {**config[key], **config}
        model_type = next((str(name) for name in reversed(types) if name), "")
        self.config, self.tp, self.is_known = dict(config), tp, model_type in defaults
        self._defaults = defaults.get(model_type, {})
        self.guesses: dict[str, int] = {}
        if blocks := config.get("block_configs"):
            self.config |= self._of_blocks(blocks)
        # Where MLPs are layers of their own, the list of layers tells whether any has experts.
        layers = config.get("hybrid_override_pattern") or config.get("layers_block_type")
        kinds = set(map(str, layers)) if isinstance(layers, str | list) else set()
        if kinds & {"-", "mlp"} and not kinds & {"E", "moe"}:
            self.config |= dict.fromkeys(("num_experts", *SIZES["num_experts"]))

    def values(self, key: str) -> dict[str, Any]:
        """Return what the config has under the key's names, or else what its architecture has."""
        names = (key, *(SIZES | TRAITS)[key])
        own = {name: self.config[name] for name in names if name in self.config}
        return own or ({key: self._defaults[key]} if key in self._defaults else {})

    def trait(self, key: str) -> Any:
        return next(filter(None, self.values(key).values()), None)

    def given(self, key: str) -> int:
        """Return 0 if it is not given. Of a size for each layer, the first counts."""
        for name, value in self.values(key).items():
            if value := value[0] if value and isinstance(value, list) else value:
                if type(value) is not int or not 0 < value <= _LARGEST:
                    raise ValueError(f"its {name} must be one number from 1 to {_LARGEST:,}")
                return value
        return 0

    def whole(self, key: str, default: int = 0) -> int:
        if size := self.given(key) or default:
            return size
        raise ValueError(f"it has no {key}")

    def guessed(self, key: str, guess: int, *, usual: bool = False) -> int:
        """Return the size, or else note the guess. transformers makes the `usual` ones itself."""
        if not self.given(key) and not (usual and self.is_known):
            self.guesses[key] = guess
        return self.whole(key, guess)

    def share(self, key: str, default: int = 0) -> int:
        share, rest = divmod(size := self.whole(key, default), self.tp)
        if rest:
            raise ValueError(f"its {key} of {size} cannot be split over {self.tp} GPUs")
        return share

    def unmodelled(self) -> Iterator[str]:
        """Yield what the model has that no kernel workload's shape stands for."""
        switches = self.values("use_sliding_window").values()
        if self.trait("sliding_window") and all(switches):
            yield "sliding windows"
        if self.trait("index_topk"):
            yield "sparse attention"
        if self.trait("state_size") or self.trait("ssm_state_size"):
            yield "state-space layers"
        if self.trait("per_layer_config") or any(isinstance(self.trait(k), list) for k in SIZES):
            yield "layers that differ from the others"
        if isinstance(layers := self.config.get("layer_types"), list):
            others = dict.fromkeys(_name(layer) for layer in layers if layer not in _USUAL_LAYERS)
            yield from (f"{layer} layers" for layer in list(others)[:3])
        if (activation := self.trait("hidden_act")) not in (None, "silu", "swish", "swiglu"):
            yield f"the activation {_name(activation)}"

    def _of_blocks(self, blocks: Any) -> Config:
        """Return the commonest sizes of a model whose blocks come from an architecture search."""
        heads, hidden = self.whole("num_attention_heads"), self.whole("hidden_size")
        try:
            groups = (block["attention"]["n_heads_in_group"] for block in blocks)
            factors = (block["ffn"]["ffn_mult"] for block in blocks)
            group, factor = (statistics.mode(filter(None, sizes)) for sizes in (groups, factors))
            width = int(2 * float(factor) * hidden / 3)
            return {
                "num_key_value_heads": heads // group,
                "intermediate_size": width + -width % 256,
            }
        except (LookupError, TypeError, ValueError, OverflowError):
            raise ValueError("its block_configs have an unknown form") from None


def _name(value: object) -> str:
    return printable(clipped(str(value), 40))
