"""The config of what one GPU runs of a model, and the memory that this takes."""

import copy
import json
import re
from collections import defaultdict
from collections.abc import Sized
from contextlib import suppress

import torch

from kernreg import Model
from kernreg.model.architecture import QUANT_FILE, Absent

Config = dict

# Tensor parallelism gives each GPU a share of these. Each has all heads of a sparse indexer.
_SPLIT = re.compile(
    r"(?!index_)\w+_heads|\w*intermediate_size|ffn_hidden_size|[no]_groups|vocab_size"
)
_SPECIAL_TOKENS = ("bos_token_id", "eos_token_id", "pad_token_id")
_CONTEXT = ("max_position_embeddings", "n_positions")
_LAYER = re.compile(r"\.(\d+)\.")


def language_part(config: Config) -> Config:
    return config.get("text_config") or config


def share_of(model: Model) -> Config:
    """Return the config of a model whose sizes are those of one GPU's share."""
    config = json.loads(model.config)
    if model.tp > 1:
        own = language_part(config)
        with suppress(Absent):
            own["head_dim"] = own.get("head_dim") or model.attention.head_dim
        split = (key for key, size in own.items() if _SPLIT.fullmatch(key) and type(size) is int)
        own |= {key: max(1, own[key] // model.tp) for key in split}
        own |= dict.fromkeys(_SPECIAL_TOKENS, 0)
    return config


def with_context(config: Config, tokens: int) -> Config:
    """An engine refuses a request that is longer than the model was trained for."""
    config = copy.deepcopy(config)
    own = language_part(config)
    own |= {key: max(own[key], tokens) for key in _CONTEXT if type(own.get(key)) is int}
    return config


def quantisation_of(config: Config) -> Config:
    return config.get("quantization_config") or config.get(QUANT_FILE) or {}


def with_vocabulary(config: Config, size: int) -> Config:
    config = copy.deepcopy(config)
    language_part(config).update(dict.fromkeys(_SPECIAL_TOKENS, 0), vocab_size=size)
    return config


def with_layers(config: Config, count: int) -> Config:
    """Keep the first layers, in each list or pattern that has an entry for every layer too."""
    config = copy.deepcopy(config)
    own = language_part(config)
    total = own.get("num_hidden_layers")
    listing = (key for key, value in own.items() if isinstance(value, list) or "pattern" in key)
    own |= {
        k: own[k][:count] for k in listing if isinstance(own[k], Sized) and len(own[k]) == total
    }
    own["num_hidden_layers"] = count
    return config


def transformers_model(config: Config, device: str) -> "torch.nn.Module":
    """Build it unquantised, with random weights. No remote code is run."""
    import transformers

    plain = {key: v for key, v in copy.deepcopy(config).items() if key != "quantization_config"}
    settings = transformers.AutoConfig.for_model(**plain)
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(
            settings, dtype=torch.bfloat16, trust_remote_code=False
        )


class Outline:
    """A model's weights by layer, as transformers lays them out. Raises if it cannot."""

    def __init__(self, config: Config) -> None:
        model = transformers_model(config, "meta")
        self.architecture = type(model).__name__
        decoder, layers = model.get_decoder(), defaultdict(dict)
        for name, weight in decoder.named_parameters():
            if layer := _LAYER.search(name):
                layers[int(layer[1])][name[layer.end() :]] = weight.numel()
        self.layers = [sum(weights.values()) for weights in layers.values()]
        self.outside = model.num_parameters() - sum(self.layers)
        types = getattr(decoder.config, "layer_types", None) or [None] * len(layers)
        kinds = list(zip(types, map(tuple, layers.values()), strict=False))
        self.all_kinds_within = max(kinds.index(kind) for kind in kinds) + 1
        """This many of the first layers have one of each kind."""
        self._bytes = _bytes_of_a_weight(config)

    def weight_bytes(self, layers: int) -> int:
        return 2 * self.outside + int(self._bytes * sum(self.layers[:layers]))


def cache_bytes(model: Model) -> int:
    """Return what the KV cache holds of one token in one layer, or else a generous guess."""
    with suppress(Absent):
        return 4 * model.attention.kv_heads * model.attention.head_dim
    with suppress(Absent):
        return 2 * (model.latent_attention.rank + model.latent_attention.rope_dim)
    return 8192


def _bytes_of_a_weight(config: Config) -> float:
    """A weight of four bits also has its share of a scale."""
    if not (quantisation := quantisation_of(config)):
        return 2
    return 0.6 if re.search(r'(?i)fp4|bits": 4', json.dumps(quantisation)) else 1
