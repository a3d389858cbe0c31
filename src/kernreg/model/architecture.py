"""The sizes of a language model on one GPU, read from its Hugging Face `config.json`."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from kernreg.model.sizes import Config, Defaults, Sizes

_Part = TypeVar("_Part")
# NVIDIA's ModelOpt describes a model's quantisation in this file. kernreg copies the file into the
# config, under the same name.
QUANT_FILE = "hf_quant_config.json"


class Absent(Exception):
    """A workload has asked for a part that the model does not have."""


class Attention(NamedTuple):
    heads: int
    kv_heads: int
    head_dim: int


class LatentAttention(NamedTuple):
    """Multi-head latent attention (MLA), which caches `rank + rope_dim` values per token."""

    heads: int
    rank: int
    rope_dim: int


class Experts(NamedTuple):
    routed: int
    top_k: int
    intermediate: int


class LatentExperts(NamedTuple):
    """The width of the experts' input and output, where it is less than the hidden size."""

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
    """The width of the dense MLP, or else of the shared expert, or else of any expert."""
    vocabulary: int


Part = Widths | Attention | LatentAttention | Experts | LatentExperts | DeltaNet


@dataclass(frozen=True)
class Model:
    """A model's sizes. A workload that asks for a part which the model lacks is left out."""

    name: str
    """The name of a preset, or a path as the user wrote it."""
    tp: int
    config: str = field(repr=False)
    """The whole config, as canonical JSON."""
    parts: tuple[Part, ...] = ()
    unreadable: str = ""
    """Why kernreg cannot read the sizes, if it cannot. An engine may still read the config."""
    stem: str = ""
    """The name of the config's file or folder. It is empty for a preset."""
    caveats: tuple[str, ...] = ()
    """The ways in which `parts` differs from the real model."""

    @classmethod
    def of(
        cls,
        name: str,
        config: Config,
        tp: int = 1,
        defaults: Defaults | None = None,
        stem: str = "",
    ) -> "Model":
        """Read a config, and split the model over `tp` GPUs by tensor parallelism.

        Raise ValueError if the sizes do not divide, or if no engine could read the config either.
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
        return [f"{self.label}: {'; '.join(self.caveats)}."] if self.caveats else []

    @property
    def label(self) -> str:
        """The model's name in results. It holds no path, and it changes if the config does."""
        digest = hashlib.sha256(self.config.encode()).hexdigest()[:6]
        name = f"{self.stem}#{digest}" if self.stem else self.name.lower()
        return f"{name}/{self.tp}" if self.tp > 1 else name

    @property
    def is_quantized(self) -> bool:
        """Whether the config, or a config nested in it, describes quantised weights."""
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
    hidden, experts = sizes.required("hidden_size"), _experts(sizes)
    latent = LatentExperts(width) if (width := sizes.optional("moe_latent_size")) else None
    layers = [part for part in (_attention(sizes), experts, latent, _delta_net(sizes)) if part]
    return (Widths(hidden, _mlp(sizes, experts), sizes.required("vocab_size")), *layers)


def _attention(sizes: Sizes) -> Attention | LatentAttention | None:
    heads = sizes.optional("num_attention_heads")
    if not heads or sizes.trait("index_topk") or sizes.trait("state_size"):
        return None
    local_heads = sizes.per_gpu("num_attention_heads")
    if rank := sizes.optional("kv_lora_rank"):
        return LatentAttention(local_heads, rank, sizes.optional("qk_rope_head_dim"))
    # Falcon's later models leave this flag set, and have several KV heads all the same.
    is_mqa = sizes.trait("multi_query") and not sizes.trait("new_decoder_architecture")
    kv_heads = 1 if is_mqa else sizes.or_guess("num_key_value_heads", heads, is_standard=True)
    if heads % kv_heads:
        raise ValueError(f"its {kv_heads} KV heads do not divide its {heads} heads")
    # With more GPUs than KV heads, each GPU holds a copy of one KV head.
    local_kv_heads = (
        1 if sizes.tp % kv_heads == 0 else sizes.per_gpu("num_key_value_heads", kv_heads)
    )
    head_dim = sizes.or_guess("head_dim", sizes.required("hidden_size") // heads, is_standard=True)
    return Attention(local_heads, local_kv_heads, head_dim)


def _experts(sizes: Sizes) -> Experts | None:
    if (routed := sizes.optional("num_experts")) < 2:
        return None
    if (top_k := sizes.required("num_experts_per_tok")) > routed:
        raise ValueError(f"it gives each token {top_k} of only {routed} experts")
    width = sizes.per_gpu("moe_intermediate_size", sizes.optional("intermediate_size"))
    return Experts(routed, top_k, width)


def _delta_net(sizes: Sizes) -> DeltaNet | None:
    if not sizes.optional("linear_num_value_heads"):
        return None
    heads = map(sizes.per_gpu, ("linear_num_key_heads", "linear_num_value_heads"))
    dims = ("linear_key_head_dim", "linear_value_head_dim", "linear_conv_kernel_dim")
    return DeltaNet(*heads, *map(sizes.required, dims))


def _mlp(sizes: Sizes, experts: Experts | None) -> int:
    if not experts:
        guess = sizes.or_guess("intermediate_size", 4 * sizes.required("hidden_size"))
        return sizes.per_gpu("intermediate_size", guess)
    # Some configs give an intermediate_size although they list no dense layer.
    dense_layers, expert = sizes.values("first_k_dense_replace"), experts.intermediate * sizes.tp
    may_be_dense = not dense_layers or any(dense_layers.values())
    if isinstance(kinds := sizes.config.get("mlp_layer_types"), list):
        may_be_dense = "dense" in kinds
    if may_be_dense and sizes.optional("intermediate_size") not in (0, expert):
        return sizes.per_gpu("intermediate_size")
    return sizes.per_gpu("shared_expert_intermediate_size", expert)


def _caveats(sizes: Sizes) -> Iterator[str]:
    if not sizes.is_known:
        yield "its architecture is unknown, so only the usual keys are read"
    if guesses := [f"{key} {size}" for key, size in sizes.guesses.items()]:
        yield f"kernreg guesses {', '.join(guesses)}"
    if unmodelled := list(sizes.unmodelled()):
        yield f"the kernel workloads do not model {', '.join(unmodelled)}"
