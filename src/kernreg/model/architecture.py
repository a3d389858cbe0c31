"""A language model's sizes on one GPU, as its Hugging Face `config.json` gives them."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from kernreg.model.sizes import Config, Defaults, Sizes

_Part = TypeVar("_Part")


# NVIDIA's ModelOpt says in this file how a model is quantised. A config holds it under this key.
QUANT_FILE = "hf_quant_config.json"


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


class LatentExperts(NamedTuple):
    """The experts read and write fewer values than the model's hidden size."""

    hidden: int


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


Part = Widths | Attention | LatentAttention | Experts | LatentExperts | DeltaNet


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
    caveats: tuple[str, ...] = ()
    """Where its parts fall short of the real model."""

    @classmethod
    def of(
        cls,
        name: str,
        config: Config,
        tp: int = 1,
        defaults: Defaults | None = None,
        stem: str = "",
    ) -> "Model":
        """Split the model over `tp` GPUs by tensor parallelism.

        Raise ValueError if it cannot be split so, or if not even an engine could read the config.
        """
        text = json.dumps(config, sort_keys=True, separators=(",", ":"))
        try:
            _parts(Sizes(config, 1, defaults or {}))
        except ValueError as error:
            if not (config.get("model_type") or config.get("architectures")):
                raise
            return cls(name, tp, text, unreadable=str(error), stem=stem)
        parts = _parts(sizes := Sizes(config, tp, defaults or {}))
        return cls(name, tp, text, parts, stem=stem, caveats=tuple(_caveats(sizes)))

    @property
    def notes(self) -> list[str]:
        """A sentence on its caveats, if it has any."""
        return [f"{self.label}: {'; '.join(self.caveats)}."] if self.caveats else []

    @property
    def label(self) -> str:
        """The model's name in results, which holds no path and changes with the config."""
        digest = hashlib.sha256(self.config.encode()).hexdigest()[:6]
        name = f"{self.stem}#{digest}" if self.stem else self.name.lower()
        return f"{name}/{self.tp}" if self.tp > 1 else name

    @property
    def is_quantized(self) -> bool:
        """Return True if the config, or one nested in it, says how its weights are quantised."""
        return any(f'"{key}":{{' in self.config for key in ("quantization_config", QUANT_FILE))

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
        return self._part(Attention, "dense multi-head or grouped attention")

    @property
    def latent_attention(self) -> LatentAttention:
        return self._part(LatentAttention, "dense latent attention")

    @property
    def experts(self) -> Experts:
        return self._part(Experts, "experts")

    @property
    def expert_hidden(self) -> int:
        latent = (part.hidden for part in self.parts if isinstance(part, LatentExperts))
        return next(latent, self.hidden)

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


def _parts(sizes: Sizes) -> tuple[Part, ...]:
    hidden, experts = sizes.whole("hidden_size"), _experts(sizes)
    latent = LatentExperts(width) if (width := sizes.given("moe_latent_size")) else None
    layers = [part for part in (_attention(sizes), experts, latent, _delta_net(sizes)) if part]
    return (Widths(hidden, _mlp(sizes, experts), sizes.whole("vocab_size")), *layers)


def _attention(sizes: Sizes) -> Attention | LatentAttention | None:
    heads = sizes.given("num_attention_heads")
    if not heads or sizes.trait("index_topk") or sizes.trait("state_size"):
        return None
    own = sizes.share("num_attention_heads")
    if rank := sizes.given("kv_lora_rank"):
        return LatentAttention(own, rank, sizes.given("qk_rope_head_dim"))
    # Falcon's later models leave this flag set, and have several KV heads all the same.
    lone = sizes.trait("multi_query") and not sizes.trait("new_decoder_architecture")
    kv_heads = 1 if lone else sizes.guessed("num_key_value_heads", heads, usual=True)
    if heads % kv_heads:
        raise ValueError(f"its {kv_heads} KV heads do not divide its {heads} heads")
    # With more GPUs than KV heads, several hold a copy of one.
    own_kv = 1 if sizes.tp % kv_heads == 0 else sizes.share("num_key_value_heads", kv_heads)
    head_dim = sizes.guessed("head_dim", sizes.whole("hidden_size") // heads, usual=True)
    return Attention(own, own_kv, head_dim)


def _experts(sizes: Sizes) -> Experts | None:
    if (routed := sizes.given("num_experts")) < 2:
        return None
    if (top_k := sizes.whole("num_experts_per_tok")) > routed:
        raise ValueError(f"it gives each token {top_k} of only {routed} experts")
    width = sizes.share("moe_intermediate_size", sizes.given("intermediate_size"))
    return Experts(routed, top_k, width)


def _delta_net(sizes: Sizes) -> DeltaNet | None:
    if not sizes.given("linear_num_value_heads"):
        return None
    heads = (sizes.share(f"linear_num_{each}_heads") for each in ("key", "value"))
    rest = (sizes.whole(f"linear_{each}_dim") for each in ("key_head", "value_head", "conv_kernel"))
    return DeltaNet(*heads, *rest)


def _mlp(sizes: Sizes, experts: Experts | None) -> int:
    if not experts:
        guess = sizes.guessed("intermediate_size", 4 * sizes.whole("hidden_size"))
        return sizes.share("intermediate_size", guess)
    # Some configs give an intermediate_size although they list no dense layer.
    dense_layers, expert = sizes.values("first_k_dense_replace"), experts.intermediate * sizes.tp
    may_be_dense = not dense_layers or any(dense_layers.values())
    if isinstance(kinds := sizes.config.get("mlp_layer_types"), list):
        may_be_dense = "dense" in kinds
    if may_be_dense and sizes.given("intermediate_size") not in (0, expert):
        return sizes.share("intermediate_size")
    return sizes.share("shared_expert_intermediate_size", expert)


def _caveats(sizes: Sizes) -> Iterator[str]:
    if not sizes.is_known:
        yield "its architecture is unknown, so only the usual keys are read"
    if guesses := [f"{key} {size}" for key, size in sizes.guesses.items()]:
        yield f"kernreg guesses {', '.join(guesses)}"
    if unmodelled := list(sizes.unmodelled()):
        yield f"the kernel workloads do not model {', '.join(unmodelled)}"
