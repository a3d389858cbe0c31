"""A decode step and a prefill step, for any engine that implements the interface."""

import random
from abc import abstractmethod
from typing import ClassVar

from kernreg import EngineStep, Model, Sampling, Skip, StepFact

from .deployment import CHUNK, Deployment, Load
from .interface import Engine, Tokens

# The reference's attention takes memory by the square of this.
_LONGEST_CHECKED_PROMPT = 4096
_CHECKED_POSITIONS = 9


class Served(str):
    """A model as a parameter, which is stored by its label."""

    model: Model

    @classmethod
    def of(cls, model: Model) -> "Served":
        served = cls(model.label)
        served.model = model
        return served


class _Step(EngineStep):
    presets: ClassVar = {"llama-3.1-8b": 1, "qwen3-8b-fp8": 1, "qwen3-30b-a3b": 1}
    engine: ClassVar[type[Engine]]

    @abstractmethod
    def load_of(self, *params) -> Load: ...

    @classmethod
    def deploy(cls, steps, *, small):
        model, *_, arguments = steps[0][1]
        if not (isinstance(model, Served) and isinstance(arguments, dict)):
            raise Skip("name its model with --model, and give its arguments as a dict")
        loads = [step.load_of(*params) for step, params in steps]
        return Deployment(cls.engine, model.model, arguments, loads, cls.device, small)

    def prompts(self, count: int, length: int) -> list[Tokens]:
        draw, tokens = random.Random(0), range(1, self.deployment.vocabulary)
        return [draw.choices(tokens, k=length) for _ in range(count)]

    def answers(self, prompts: list[Tokens], new_tokens: int, watched: list[int]) -> list[tuple]:
        generated = self.deployment.engine.generate(prompts, new_tokens, watched)
        return [(prompts[at], *answer) for at, answer in zip(watched, generated, strict=True)]


class Decode(_Step):
    param_names = ("model", "batch", "context", "arguments")

    @classmethod
    def shapes_for(cls, model):
        return [(Served.of(model), batch, 1024, {}) for batch in (1, 32)]

    def load_of(self, model, batch, context, arguments):
        # The first requests decode while the last prompts are read, and a trace may be retaken.
        return Load(batch, context, self._ramp(batch, context) + 2 * self.sampling.min_calls)

    def setup(self, model, batch, context, arguments):
        self.running = self.deployment.engine
        load = self.load_of(model, batch, context, arguments)
        self.running.submit(self.prompts(batch, context), load.new_tokens)
        full_steps = 0
        for _ in range(self._ramp(batch, context)):
            full_steps = full_steps + 1 if self.running.step() == batch else 0
            if full_steps == 4:
                return
        raise RuntimeError(f"the engine does not come to decode {batch} requests in each step")

    def time_engine_step(self, model, batch, context, arguments):
        if (tokens := self.running.step()) != batch:
            raise RuntimeError(f"a step of {batch} requests has given {tokens} tokens")

    def teardown(self, *params):
        self.running.finish()

    def check(self, model, batch, context, arguments):
        reference, context = self.deployment.reference, min(context, _LONGEST_CHECKED_PROMPT)
        watched = sorted({0, batch // 2, batch - 1})
        new_tokens = batch * context // CHUNK + _CHECKED_POSITIONS
        answers = self.answers(self.prompts(batch, context), new_tokens, watched)
        return reference.error_of([[answer] for answer in answers])

    def facts(self, model, batch, context, arguments):
        return {StepFact.TOKENS: batch, **self.deployment.facts}

    @staticmethod
    def _ramp(batch: int, context: int) -> int:
        """Return ample steps for reading all prompts, even in chunks of a quarter of the usual."""
        return 4 * batch * context // CHUNK + 16


class Prefill(_Step):
    param_names = ("model", "tokens", "arguments")
    sampling = device_sampling = Sampling(seconds=0, min_calls=5)

    @classmethod
    def shapes_for(cls, model):
        return [(Served.of(model), 4096, {})]

    def load_of(self, model, tokens, arguments):
        return Load(1, tokens, 1)

    def setup(self, model, tokens, arguments):
        self.running, self.prompt = self.deployment.engine, self.prompts(1, tokens)

    def time_engine_step(self, *params):
        self.running.submit(self.prompt, 1)
        self.running.finish()

    def check(self, model, tokens, arguments):
        reference = self.deployment.reference
        prompts = self.prompts(_CHECKED_POSITIONS, min(tokens, _LONGEST_CHECKED_PROMPT))
        return reference.error_of([[self.answers([prompt], 1, [0])[0] for prompt in prompts]])

    def facts(self, model, tokens, arguments):
        return {StepFact.TOKENS: tokens, **self.deployment.facts}
