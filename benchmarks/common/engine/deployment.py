"""One model on one engine: how much of it runs, and the engine that all its steps share."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch

from kernreg import EngineMemory, Model, Skip, StepFact
from kernreg.model.architecture import QUANT_FILE

from .configs import (
    Outline,
    cache_bytes,
    language_part,
    quantisation_of,
    share_of,
    with_context,
    with_layers,
    with_vocabulary,
)
from .interface import Engine, Launch
from .reference import Reference, block_of, by_transformers

# Every engine reads at least this many tokens in a step, as it does by default on a large GPU.
CHUNK = 8192
# The check keeps a small vocabulary, because engines return log-probabilities as Python objects.
_CHECKED_VOCABULARY = 4096
# A process needs this much besides its weights and its cache: context, activations and graphs.
_OVERHEAD = 3 << 30
# The check holds each weight in the engine, and in transformers at two precisions.
_CHECK_BYTES_OF_A_WEIGHT = 2 + 2 + 4
_CHECK_OVERHEAD = 8 << 30


class Load(NamedTuple):
    """The requests that a step needs in the engine at once."""

    requests: int
    prompt: int
    new_tokens: int


class Deployment:
    def __init__(
        self,
        engine: type[Engine],
        model: Model,
        arguments: Mapping[str, Any],
        loads: Sequence[Load],
        device: str,
        small: bool,
    ) -> None:
        self._engine, self._model, self._arguments = engine, model, arguments
        self._loads, self._device, self._small = loads, device, small
        self._longest = max(load.prompt + load.new_tokens for load in loads) + 16
        self._config = with_context(share_of(model), self._longest)
        self._outline, self._unknown = None, ""
        try:
            self._outline = Outline(self._config)
        except Exception as error:  # The engine may serve a model that transformers lacks.
            self._unknown = f"transformers cannot build this model ({type(error).__name__})"
        if model.tp > 1 and not self._is_a_share():
            raise Skip(f"kernreg cannot split this model's layers over {model.tp} GPUs")

    def _is_a_share(self) -> bool:
        """Every GPU holds some weights whole, such as a router's or a lone KV head's."""
        if not self._outline:
            return False
        whole = Outline(json.loads(self._model.config))
        return sum(self._outline.layers) <= 1.25 * sum(whole.layers) / self._model.tp

    @property
    def memory(self) -> EngineMemory:
        to_check = 0 if self._unchecked else self._check_bytes
        return EngineMemory(to_check, self._bytes(self._layers) if self._outline else self._room)

    @property
    def facts(self) -> dict[str, float]:
        return {
            StepFact.LAYERS: self._layers,
            StepFact.MODEL_LAYERS: self._all_layers,
            StepFact.GPUS: self._model.tp,
        }

    @cached_property
    def vocabulary(self) -> int:
        return language_part(self._served).get("vocab_size", _CHECKED_VOCABULARY)

    @cached_property
    def reference(self) -> Reference:
        """The check writes the small engine's weights, so it runs before that engine starts."""
        if self._unchecked:
            raise Skip(self._unchecked)
        with by_transformers():
            return Reference(self._served, self._folder, self._device)

    @cached_property
    def engine(self) -> Engine:
        (self._folder / "config.json").write_text(json.dumps(self._served))
        if QUANT_FILE in self._served:
            (self._folder / QUANT_FILE).write_text(json.dumps(self._served[QUANT_FILE]))
        layers = self._checked_layers if self._small else self._layers
        prompts = tuple(sorted({load.prompt for load in self._loads if load.new_tokens == 1}))
        launch = Launch(
            self._folder,
            has_weights=self._small,
            batches=tuple(sorted({load.requests for load in self._loads})),
            longest=self._longest,
            prefill=max([CHUNK, *prompts]),
            cache_tokens=self._cache_tokens,
            cache_bytes=self._cache_bytes(layers),
            arguments=self._arguments,
            prompts=prompts,
        )
        return self._engine(launch)

    @cached_property
    def _folder(self) -> Path:
        """The model lies in the worker's folder, under a name that engines key compiled code by."""
        folder = Path(f"model-{hashlib.sha256(json.dumps(self._served).encode()).hexdigest()[:12]}")
        folder.mkdir(exist_ok=True)
        return folder

    @cached_property
    def _served(self) -> dict:
        if self._small:
            config = with_layers(self._config, self._checked_layers)
            return with_vocabulary(config, _CHECKED_VOCABULARY)
        is_cut = self._layers < self._all_layers
        return with_layers(self._config, self._layers) if is_cut else self._config

    @property
    def _all_layers(self) -> int:
        listed = language_part(self._config).get("num_hidden_layers", 1)
        return len(self._outline.layers) if self._outline else listed

    @cached_property
    def _layers(self) -> int:
        """A cut keeps a power of two, so that releases which size a model a little apart agree."""
        total = self._all_layers
        counts = [total, *(1 << power for power in reversed(range(total.bit_length())))]
        if not self._outline:
            return total
        fitting = next((count for count in counts if self._bytes(count) <= self._room), 1)
        if fitting < total and not self._can_be_cut(fitting):
            raise Skip("the model does not fit on this GPU, and its layers cannot be cut")
        return fitting

    @property
    def _checked_layers(self) -> int:
        return min(max(2, self._outline.all_kinds_within), self._all_layers)

    def _can_be_cut(self, layers: int) -> bool:
        with suppress(Exception):
            return len(Outline(with_layers(self._config, layers)).layers) == layers
        return False

    @cached_property
    def _unchecked(self) -> str:
        """Return why the output cannot be checked, if it cannot."""
        if not self._outline:
            return self._unknown
        if self._outline.architecture not in self._config.get("architectures", ()):
            return "transformers builds only a part of this model for text"
        if quantisation_of(self._config) and not block_of(self._config):
            return "of the quantised formats, only block FP8 is checked"
        if lossy := [name for name in self._arguments if re.search("quant|dtype", name)]:
            return f"the argument {lossy[0]} changes the precision"
        if not self._can_be_cut(self._checked_layers):
            return "its config cannot be cut to its first layers"
        if self._check_bytes > self._room:
            return "the GPU has no room for its first layers in float32"
        return ""

    @property
    def _check_bytes(self) -> int:
        weights = sum(self._outline.layers[: self._checked_layers])
        return _CHECK_BYTES_OF_A_WEIGHT * weights + _CHECK_OVERHEAD

    def _bytes(self, layers: int) -> int:
        return self._outline.weight_bytes(layers) + self._cache_bytes(layers) + _OVERHEAD

    def _cache_bytes(self, layers: int) -> int:
        return self._cache_tokens * cache_bytes(self._model) * layers

    @property
    def _cache_tokens(self) -> int:
        """Engines hand out the cache in blocks, and keep some of it in reserve."""
        needed = max(load.requests * (load.prompt + load.new_tokens + 64) for load in self._loads)
        return needed + 1024

    @cached_property
    def _room(self) -> int:
        if self._device == "cpu":
            return 1 << 40
        return int(0.95 * torch.cuda.get_device_properties(0).total_memory)
