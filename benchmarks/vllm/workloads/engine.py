"""The steps of vllm's whole engine, with its default backends, compilation and CUDA graphs."""

import itertools
import json
import os
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

from common.engine import steps
from common.engine.interface import Engine, Launch

# The first keeps the engine in the process that is traced. The second spares a minute of nvcc for
# a sampler that only requests with top-k or top-p use.
_VARIABLES = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_USE_FLASHINFER_SAMPLER": "0"}
# By default, a step of up to this many tokens runs in CUDA graphs.
_LARGEST_GRAPH = 512


class _OneThread(ThreadPoolExecutor):
    def __init__(self, max_workers=None, *args, **options):
        super().__init__(1, *args, **options)


class Vllm(Engine):
    def __init__(self, launch: Launch) -> None:
        short = [length for length in launch.prompts if length <= _LARGEST_GRAPH]
        arguments = {
            "model": str(launch.folder),
            "load_format": "auto" if launch.has_weights else "dummy",
            "skip_tokenizer_init": True,
            "enable_prefix_caching": False,
            "max_model_len": launch.longest,
            "max_num_seqs": max(launch.batches),
            "max_num_batched_tokens": launch.prefill,
            "kv_cache_memory_bytes": launch.cache_bytes,
            # With the size of the cache given, this is only the share that must be free at first.
            "gpu_memory_utilization": 0.02,
            "max_logprobs": -1,
            "compilation_config": {"cudagraph_capture_sizes": sorted({*launch.batches, *short})},
        }
        if "vision_config" in json.loads((launch.folder / "config.json").read_text()):
            arguments["language_model_only"] = True
        # vllm loads its cached kernels on many threads. One that holds Python's lock and waits for
        # the driver would deadlock with one in which the driver reports a kernel to kernreg.
        with patch("concurrent.futures.ThreadPoolExecutor", _OneThread):
            self._llm = _load()(**arguments | dict(launch.arguments))
        self._engine, self._ids = self._llm.llm_engine, itertools.count()

    def submit(self, prompts, new_tokens):
        from vllm.sampling_params import RequestOutputKind

        for prompt in prompts:
            sampling = _sampling(new_tokens, output_kind=RequestOutputKind.DELTA)
            self._engine.add_request(str(next(self._ids)), {"prompt_token_ids": prompt}, sampling)

    def step(self):
        return sum(len(output.outputs[0].token_ids) for output in self._engine.step())

    def finish(self):
        while self._engine.has_unfinished_requests():
            self._engine.step()

    def generate(self, prompts, new_tokens, watched):
        requests = [{"prompt_token_ids": prompt} for prompt in prompts]
        places, every = range(len(prompts)), self._engine.model_config.get_vocab_size()
        sampling = [
            _sampling(new_tokens, logprobs=every if at in watched else None) for at in places
        ]
        outputs = self._llm.generate(requests, sampling, use_tqdm=False)
        answers = (outputs[at].outputs[0] for at in watched)
        return [
            (
                list(answer.token_ids),
                [[of[t].logprob for t in sorted(of)] for of in answer.logprobs],
            )
            for answer in answers
        ]


def _load(*_: object) -> type:
    os.environ.update(_VARIABLES, VLLM_HOST_IP="127.0.0.1")
    from vllm import LLM

    return LLM


def _sampling(new_tokens: int, **more: object) -> object:
    from vllm import SamplingParams

    return SamplingParams(max_tokens=new_tokens, ignore_eos=True, detokenize=False, **more)


class Decode(steps.Decode):
    """One decode step of the whole engine, on a model with random weights."""

    title, engine, load = "the engine's decode step", Vllm, _load


class Prefill(steps.Prefill):
    """The whole engine reads one prompt, on a model with random weights."""

    title, engine, load = "the engine's prefill", Vllm, _load
