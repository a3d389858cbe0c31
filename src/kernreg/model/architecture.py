"""A language model's sizes on one GPU, as its Hugging Face `config.json` gives them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

_Part = TypeVar("_Part")
# A multimodal model keeps its language model under one of these.
_NESTED = ("thinker_config", "text_config", "llm_config", "language_config")
_SECTIONS = ("attn_config", "ffn_config")
_LARGEST = 10**7
# Each size's usual key, then those that some families have in its place.
_KEYS = {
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
    "intermediate_size": ("n_inner", "ffn_dim", "d_ff", "ffn_hidden_size", "decoder_ffn_dim"),
    "num_experts": ("n_routed_experts", "num_local_experts", "moe_num_experts"),
    "num_experts_per_tok": (
        "num_experts_per_token",
        "top_k_experts",
        "moe_k",
        "moe_topk",
        "moe_top_k",
    ),
}


class Absent(Exception):
    """The model has no such part."""


class Attention(NamedTuple):
    heads: int
    kv_heads: int
    head_dim: int


class LatentAttention(NamedTuple):
    """MLA, whose cache holds `rank + rope_dim` values for each token."""

    heads: int
    rank: int
    rope_dim: int


class Experts(NamedTuple):
    routed: int
    top_k: int
    intermediate: int


class DeltaNet(NamedTuple):
    k_heads: int
    v_heads: int
    k_dim: int
    v_dim: int
    conv_width: int


class Widths(NamedTuple):
    hidden: int
    intermediate: int
    """The width of the dense MLP; without one, that of the shared expert or else of any expert."""
    vocabulary: int


Part = Widths | Attention | LatentAttention | Experts | DeltaNet


@dataclass(frozen=True)
class Model:
    """Asking for a part that it lacks tells kernreg that the workload does not apply."""

    name: str
    """The name of a preset, or a path as the user wrote it."""
    tp: int
    config: str = field(repr=False)
    """The whole config, as canonical JSON."""
    parts: tuple[Part, ...] = ()
    unreadable: str = ""
    """Why its sizes are not known. An engine may still read the config."""
    stem: str = ""
    """What its file is called, if it is no preset."""

    @classmethod
    def of(cls, name: str, config: Mapping[str, Any], tp: int = 1, stem: str = "") -> "Model":
        """Split the model over `tp` GPUs by tensor parallelism.

        Raise ValueError if it cannot be split so, or if not even an engine could read the config.
        """
        text = json.dumps(config, sort_keys=True, separators=(",", ":"))
        try:
            _parts(_Sizes(config, 1))
        except ValueError as error:
            if not (config.get("model_type") or config.get("architectures")):
                raise
            return cls(name, tp, text, unreadable=str(error), stem=stem)
        return cls(name, tp, text, _parts(_Sizes(config, tp)), stem=stem)

    @property
    def label(self) -> str:
        """The model's name in results, which holds no path and changes with the config."""
        digest = hashlib.sha256(self.config.encode()).hexdigest()[:6]
        name = f"{self.stem}#{digest}" if self.stem else self.name.lower()
        return f"{name}/{self.tp}" if self.tp > 1 else name

    @property
    def hidden(self) -> int:
        return self._part(Widths, "widths").hidden

    @property
    def intermediate(self) -> int:
        return self._part(Widths, "widths").intermediate

    @property
    def vocabulary(self) -> int:
        return self._part(Widths, "widths").vocabulary

    @property
    def attention(self) -> Attention:
        return self._part(Attention, "multi-head or grouped attention")

    @property
    def latent_attention(self) -> LatentAttention:
        return self._part(LatentAttention, "latent attention")

    @property
    def experts(self) -> Experts:
        return self._part(Experts, "experts")

    @property
    def delta_net(self) -> DeltaNet:
        return self._part(DeltaNet, "gated delta net")

    def _part(self, kind: type[_Part], noun: str) -> _Part:
        for part in self.parts:
            if isinstance(part, kind):
                return part
        if self.unreadable:
            raise Absent(f"the model's sizes cannot be read, because {self.unreadable}")
        raise Absent(f"the model has no {noun}")

    def __str__(self) -> str:
        share = f", on one of {self.tp} GPUs" if self.tp > 1 else ""
        if self.unreadable:
            return f"{self.name}{share}: its sizes cannot be read, because {self.unreadable}"
        return f"{self.name}{share}: {', '.join(map(str, self.parts))}"


class _Sizes:
    def __init__(self, config: Mapping[str, Any], tp: int) -> None:
        for key in _NESTED:
            if isinstance(config.get(key), Mapping):
                config = config[key]
        for key in _SECTIONS:
            if isinstance(config.get(key), Mapping):
                config = {**config[key], **config}
        self.config, self.tp = config, tp

    def given(self, key: str) -> int:
        """0 if it is not. Of a size for each layer, the first counts."""
        for each in (key, *_KEYS.get(key, ())):
            value = self.config.get(each)
            if value := value[0] if value and isinstance(value, list) else value:
                if type(value) is not int or not 0 < value <= _LARGEST:
                    raise ValueError(f"its {each} must be one number from 1 to {_LARGEST:,}")
                return value
        return 0

    def whole(self, key: str, default: int = 0) -> int:
        if size := self.given(key) or default:
            return size
        raise ValueError(f"it has no {key}")

    def share(self, key: str, default: int = 0) -> int:
        share, rest = divmod(size := self.whole(key, default), self.tp)
        if rest:
            raise ValueError(f"its {key} of {size} cannot be split over {self.tp} GPUs")
        return share


def _parts(sizes: _Sizes) -> tuple[Part, ...]:
    hidden, experts = sizes.whole("hidden_size"), _experts(sizes)
    layers = [part for part in (_attention(sizes), experts, _delta_net(sizes)) if part]
    return (Widths(hidden, _mlp(sizes, experts), sizes.whole("vocab_size")), *layers)


def _attention(sizes: _Sizes) -> Attention | LatentAttention | None:
    if not (heads := sizes.given("num_attention_heads")):
        return None
    own = sizes.share("num_attention_heads")
    if rank := sizes.given("kv_lora_rank"):
        return LatentAttention(own, rank, sizes.given("qk_rope_head_dim"))
    # Falcon's later models leave this flag set, and have several KV heads all the same.
    lone = sizes.config.get("multi_query") and not sizes.config.get("new_decoder_architecture")
    kv_heads = 1 if lone else sizes.whole("num_key_value_heads", heads)
    if heads % kv_heads:
        raise ValueError(f"its {kv_heads} KV heads do not divide its {heads} heads")
    # With more GPUs than KV heads, several hold a copy of one.
    own_kv = 1 if sizes.tp % kv_heads == 0 else sizes.share("num_key_value_heads", kv_heads)
    return Attention(own, own_kv, sizes.whole("head_dim", sizes.whole("hidden_size") // heads))


def _experts(sizes: _Sizes) -> Experts | None:
    if (routed := sizes.given("num_experts")) < 2:
        return None
    if (top_k := sizes.whole("num_experts_per_tok")) > routed:
        raise ValueError(f"it gives each token {top_k} of only {routed} experts")
    width = sizes.share("moe_intermediate_size", sizes.given("intermediate_size"))
    return Experts(routed, top_k, width)


def _delta_net(sizes: _Sizes) -> DeltaNet | None:
    if not sizes.given("linear_num_value_heads"):
        return None
    heads = (sizes.share(f"linear_num_{each}_heads") for each in ("key", "value"))
    rest = (sizes.whole(f"linear_{each}_dim") for each in ("key_head", "value_head", "conv_kernel"))
    return DeltaNet(*heads, *rest)


def _mlp(sizes: _Sizes, experts: Experts | None) -> int:
    """Some configs give an intermediate_size although no layer is dense."""
    if not experts or any(map(sizes.config.get, ("first_k_dense_replace", "mlp_only_layers"))):
        return sizes.share("intermediate_size", 4 * sizes.whole("hidden_size"))
    return sizes.share("shared_expert_intermediate_size", experts.intermediate * sizes.tp)
