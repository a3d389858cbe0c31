"""One step of sglang's own scheduler, without the processes that tokenize and serve HTTP.

The scheduler's loop never returns. So it runs in a thread, which waits at the place where the loop
takes in requests until the next step is asked for.
"""

import itertools
import math
import os
import tempfile
import threading
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue

from common.engine import steps
from common.engine.interface import Engine

from .find import accepted, server

# The sizes of the cache and of a chunk must be whole pages. Every size of a page divides this one.
_PAGE = 256
_MOST_IDLE_TURNS = 1000


@dataclass
class _Answer:
    wanted: int
    count: int = 0
    tokens: list[int] = field(default_factory=list)
    logprobs: list[list[float]] = field(default_factory=list)


class Sglang(Engine):
    def __init__(self, launch):
        self._ids = itertools.count()
        self._requests, self._outputs, self._open = [], [], {}
        self._idle_turns = 0
        self._to_loop, self._from_loop = SimpleQueue(), SimpleQueue()
        self._failure = None
        threading.Thread(target=self._serve, args=(launch,), daemon=True).start()
        self._wait()

    def submit(self, prompts, new_tokens):
        for prompt in prompts:
            self._queue(prompt, new_tokens)

    def step(self):
        requests, self._requests = self._requests, []
        self._to_loop.put(requests)
        self._wait()
        batch = self._scheduler.last_batch
        if batch and all(request.sampling_params.max_new_tokens == 1 for request in batch.reqs):
            # Before 0.5.22, the next turn would decode a second token and throw it away.
            batch.is_prefill_only = True
        self._idle_turns = self._idle_turns + 1 if self._open and not batch else 0
        if self._idle_turns > _MOST_IDLE_TURNS:
            raise RuntimeError("sglang does not run the requests: check the engine's arguments")
        reported = sum(map(self._read, self._outputs))
        self._outputs.clear()
        return reported

    def finish(self):
        while self._open or self._scheduler.last_batch:
            self.step()

    def generate(self, prompts, new_tokens, watched):
        vocabulary = list(range(self._scheduler.model_config.vocab_size))
        answers = [self._queue(prompt, new_tokens, vocabulary) for prompt in prompts]
        self.finish()
        return [(answers[index].tokens, answers[index].logprobs) for index in watched]

    def _serve(self, launch):
        """The scheduler is built in its own thread, because torch has settings for each thread."""
        try:
            self._scheduler = scheduler = _scheduler(launch)
            take_in = scheduler.process_input_requests

            def pause(_received):
                self._from_loop.put(None)
                take_in(self._to_loop.get())

            scheduler.process_input_requests = pause
            channels = getattr(scheduler, "ipc_channels", scheduler)
            channels.send_to_detokenizer.send_output = self._outputs.append
            scheduler.run_event_loop()
            raise RuntimeError("sglang's scheduler has left its loop")
        except BaseException as error:
            self._from_loop.put(error)

    def _wait(self):
        self._failure = self._failure or self._from_loop.get()
        if self._failure:
            raise self._failure

    def _queue(self, prompt, new_tokens, vocabulary=None):
        from sglang.srt.managers.io_struct import TokenizedGenerateReqInput as Request
        from sglang.srt.sampling.sampling_params import SamplingParams

        sampling = SamplingParams(max_new_tokens=new_tokens, temperature=1.0, ignore_eos=True)
        sampling.normalize(None)
        takes_array = "array" in str(Request.__annotations__["input_ids"])  # from 0.5.13 on
        request = Request(
            rid=f"request-{next(self._ids)}",
            input_text=None,
            input_ids=array("q", prompt) if takes_array else list(prompt),
            input_embeds=None,
            mm_inputs=None,
            token_type_ids=None,
            sampling_params=sampling,
            return_logprob=vocabulary is not None,
            logprob_start_len=-1,
            top_logprobs_num=0,
            token_ids_logprob=vocabulary,
            stream=True,
        )
        self._requests.append(request)
        self._open[request.rid] = answer = _Answer(new_tokens)
        return answer

    def _read(self, output):
        """Add what the scheduler has sent to the answers, and return the number of new tokens."""
        reported = 0
        for row, request in enumerate(output.rids):
            answer = self._open[request]
            reported += output.completion_tokens[row] - answer.count
            answer.count = output.completion_tokens[row]
            if output.output_token_ids_logprobs_val:
                answer.tokens += output.output_token_logprobs_idx[row]
                answer.logprobs += output.output_token_ids_logprobs_val[row]
            if reason := output.finished_reasons[row]:
                del self._open[request]
                if reason["type"] != "length" or answer.count < answer.wanted:
                    raise RuntimeError(
                        "sglang has ended a request early: "
                        + (reason.get("message") or "the model's context may be too short")
                    )
        return reported


def _load(*_):
    return server("managers.scheduler").Scheduler


def _scheduler(launch):
    """Do what sglang's launcher does, except that no process is started, signalled or renamed."""
    from sglang.srt.entrypoints.engine import _set_envs_and_config
    from sglang.srt.server_args import PortArgs, ServerArgs

    arguments = ServerArgs(**{**_arguments(launch, ServerArgs), **launch.arguments})
    if hasattr(arguments, "resolve_once"):
        arguments.resolve_once()
    _set_envs_and_config(arguments)
    arguments.check_server_args()
    _publish(arguments)

    # The sockets stay inside the process, and torch's process group meets in a file.
    ports = PortArgs.init_new(arguments)
    for name, address in vars(ports).items():
        if str(address).startswith("ipc://"):
            Path(address.removeprefix("ipc://")).unlink()
            setattr(ports, name, f"inproc://{name}")
    with tempfile.NamedTemporaryFile(dir=launch.folder, delete=False) as store:
        os.environ["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = f"file://{store.name}"

    ranks = ("gpu_id", "tp_rank", "moe_ep_rank", "pp_rank", "attn_cp_rank", "moe_dp_rank")
    build = _load()
    place = accepted(build.__init__, **dict.fromkeys(ranks, 0), dp_rank=None)
    scheduler = build(arguments, ports, **place)
    if statistics := getattr(scheduler, "load_snapshot_writer", None):
        Path(statistics.path).unlink()  # It would stay in /dev/shm.
    if scheduler.max_total_num_tokens < launch.cache_tokens:
        raise MemoryError(
            f"sglang's KV cache holds {scheduler.max_total_num_tokens} tokens, and "
            f"{launch.cache_tokens} are needed: free the GPU, or shorten the context"
        )
    return scheduler


def _arguments(launch, server_args):
    # sglang pads a prompt to its next graph, so each prompt that is timed has a graph of its size.
    batches, prompts = sorted(launch.batches), sorted(launch.prompts or [launch.prefill])
    graphs = accepted(
        server_args,
        cuda_graph_bs_decode=batches,
        cuda_graph_bs_prefill=prompts,
        # These are their names before 0.5.14.
        cuda_graph_bs=batches,
        piecewise_cuda_graph_tokens=prompts,
    )
    return graphs | {
        "model_path": str(launch.folder),
        "load_format": "auto" if launch.has_weights else "dummy",
        "skip_tokenizer_init": True,
        "disable_radix_cache": True,
        "random_seed": 0,
        # A prompt that is read in two steps counts twice, and would keep the last request out.
        "max_running_requests": max(batches) + 1,
        "chunked_prefill_size": _whole_pages(launch.prefill),
        "max_prefill_tokens": _whole_pages(launch.prefill),
        # The cache gets the smaller of these two. The fraction charges this engine for whatever
        # others allocate while it loads, so it is set where it does not bind.
        "max_total_tokens": _whole_pages(launch.cache_tokens),
        "mem_fraction_static": 0.99,
        # The watchdog would take a pause for a hang, and signal the parent process.
        "watchdog_timeout": 1e9,
    }


def _whole_pages(tokens):
    return math.ceil(tokens / _PAGE) * _PAGE


def _publish(arguments):
    """From 0.5.17 on, the scheduler reads its arguments from a global context."""
    try:
        from sglang.srt.runtime_context import publish
    except ImportError:
        return
    spawn_ranks = getattr(server("runtime_context"), "SpawnRanks", None)
    ranks = {"ranks": spawn_ranks(world_rank=0, gpu_id=0)} if spawn_ranks else {}
    publish(arguments, role="scheduler", **ranks)


class Decode(steps.Decode):
    """One decode step of the whole engine, on a model with random weights."""

    title, engine, load = "the engine's decode step", Sglang, _load


class Prefill(steps.Prefill):
    """The whole engine reads one prompt, on a model with random weights."""

    title, engine, load = "the engine's prefill", Sglang, _load
