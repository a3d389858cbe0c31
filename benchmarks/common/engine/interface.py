"""What a library implements so that the steps of its engine can be measured."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Tokens = list[int]


@dataclass(frozen=True)
class Launch:
    """How an engine is started. Several start on one GPU, so none may take more than it needs."""

    folder: Path
    """The model's folder holds a config.json and no tokenizer."""
    has_weights: bool
    """The folder holds safetensors too. Otherwise the engine makes up its weights."""
    batches: tuple[int, ...]
    """The numbers of requests that will be decoded together, for which CUDA graphs are needed."""
    longest: int
    """The most tokens that one request will have, those that it generates included."""
    prefill: int
    """One step must be able to read a prompt of this many tokens."""
    cache_tokens: int
    cache_bytes: int
    """The room that the KV cache needs, in both of the units that engines ask for."""
    arguments: Mapping[str, Any]
    """The user's own arguments of the engine, which replace any that kernreg would give."""
    prompts: tuple[int, ...] = ()
    """The lengths of the prompts whose reading is timed, for engines that have graphs for that."""


class Engine(ABC):
    """The real engine with its default backends, inside this process, and idle between calls.

    It samples at temperature 1, never ends a request early, and has no cache of prefixes.
    """

    @abstractmethod
    def __init__(self, launch: Launch) -> None: ...

    @abstractmethod
    def submit(self, prompts: Sequence[Tokens], new_tokens: int) -> None:
        """Queue a request for each prompt."""

    @abstractmethod
    def step(self) -> int:
        """Run one turn of the engine's loop, and return how many new tokens it has reported.

        An engine may overlap its turns, and then reports the tokens of an earlier one.
        """

    @abstractmethod
    def finish(self) -> None:
        """Run until no request is left."""

    @abstractmethod
    def generate(
        self, prompts: Sequence[Tokens], new_tokens: int, watched: Sequence[int]
    ) -> list[tuple[Tokens, list[list[float]]]]:
        """Serve these prompts together, and return the answers of the `watched` ones.

        An answer has the new tokens, and for each the log-probabilities of the whole vocabulary.
        """
