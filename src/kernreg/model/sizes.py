"""Reading sizes from a Hugging Face `config.json`, whose keys differ between model families."""

import statistics
from collections.abc import Iterator, Mapping
from typing import Any

from kernreg.text import clipped, printable

Config = Mapping[str, Any]
Defaults = Mapping[str, Config]
"""transformers' default for each key, by `model_type`."""

# A multimodal model keeps its language model under one of these.
_NESTED = ("thinker_config", "text_config", "llm_config", "language_config")
_SECTIONS = ("attn_config", "ffn_config")
_LARGEST = 10**7
# The usual key of each size, with the keys that some families use instead.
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
# The same for the keys that say which features a model has.
TRAITS = {
    "first_k_dense_replace": ("mlp_only_layers", "num_dense_layers"),
    "hidden_act": ("hidden_activation", "mlp_hidden_act", "activation_function"),
    "multi_query": (),
    "new_decoder_architecture": (),
    "sliding_window": ("attention_chunk_size",),
    "use_sliding_window": (),
    "index_topk": (),
    "state_size": (),  # Pure state-space models have this key, and hybrids have the next.
    "ssm_state_size": ("mamba_d_state",),
    "per_layer_config": ("global_head_dim", "block_configs", "linear_attn_config"),
}
# The `layer_types` that need no caveat: workloads model them, or a trait reports them.
_USUAL_LAYERS = ("full_attention", "sliding_attention", "linear_attention", "attention", "mamba")


class Sizes:
    """Reads a config for one of `tp` GPUs. A missing or invalid size raises ValueError."""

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
            self.config |= self._block_sizes(blocks)
        # Where MLPs are layers of their own, the list of layers tells whether any has experts.
        layers = config.get("hybrid_override_pattern") or config.get("layers_block_type")
        kinds = set(map(str, layers)) if isinstance(layers, str | list) else set()
        if kinds & {"-", "mlp"} and not kinds & {"E", "moe"}:
            self.config |= dict.fromkeys(("num_experts", *SIZES["num_experts"]))

    def values(self, key: str) -> dict[str, Any]:
        """Return the entries under any of the key's names, or else transformers' default."""
        names = (key, *(SIZES | TRAITS)[key])
        given = {name: self.config[name] for name in names if name in self.config}
        return given or ({key: self._defaults[key]} if key in self._defaults else {})

    def trait(self, key: str) -> Any:
        return next(filter(None, self.values(key).values()), None)

    def optional(self, key: str) -> int:
        """Return a size, or 0 if there is none. If each layer has its own, return the first."""
        for name, value in self.values(key).items():
            if value := value[0] if value and isinstance(value, list) else value:
                if type(value) is not int or not 0 < value <= _LARGEST:
                    raise ValueError(f"its {name} must be one number from 1 to {_LARGEST:,}")
                return value
        return 0

    def required(self, key: str, default: int = 0) -> int:
        if size := self.optional(key) or default:
            return size
        raise ValueError(f"it has no {key}")

    def or_guess(self, key: str, guess: int, *, is_standard: bool = False) -> int:
        """Return a size, or else the guess, which is then recorded as a caveat.

        A standard guess needs no caveat for a known architecture, since transformers makes it too.
        """
        if not self.optional(key) and not (is_standard and self.is_known):
            self.guesses[key] = guess
        return self.required(key, guess)

    def per_gpu(self, key: str, default: int = 0) -> int:
        share, rest = divmod(size := self.required(key, default), self.tp)
        if rest:
            raise ValueError(f"its {key} of {size} cannot be split over {self.tp} GPUs")
        return share

    def unmodelled(self) -> Iterator[str]:
        """Yield the model's features that the shapes of the kernel workloads leave out."""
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

    def _block_sizes(self, blocks: Any) -> Config:
        """Return the commonest sizes of a model whose blocks come from an architecture search."""
        heads, hidden = self.required("num_attention_heads"), self.required("hidden_size")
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
