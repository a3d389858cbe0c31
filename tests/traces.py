"""Made-up traces of an engine's step, in a real store."""

import random
import textwrap
from dataclasses import replace
from datetime import timedelta
from statistics import median

from kernreg.model.measurement import (
    HOST_PREFIX,
    STEP_TIME,
    Case,
    Conditions,
    Kernel,
    Measurement,
    Metric,
    Outcome,
    Purpose,
    Run,
)
from kernreg.results.store import Store
from stored import Stored
from support import EPOCH, record

LLAMA = "'llama-3.1-8b'"
FLASH = (
    "void cutlass::device_kernel<flash::enable_sm90_or_later<flash::FlashAttnFwdSm90<"
    "flash::CollectiveMainloopFwdSm90<2, cute::tuple<cute::C<1>>>>>>(flash::Params)"
)
GEMM, SILU = "nvjet_tst_128x32_64x10_4x1_v_bz_TNT", "triton_poi_fused_mul_silu_1"
CACHE = "void vllm::reshape_and_cache_flash_kernel<__nv_bfloat16>(long const*)"
# The microseconds that each kernel adds to a step of 6 ms.
STEP = {GEMM: 4200, FLASH: 1500, SILU: 200, CACHE: 98, "Memcpy HtoD (Pinned -> Device)": 2}


def decode(batch=32, metric=STEP_TIME, model=LLAMA):
    return Case(f"engine.Decode.{metric}", (model, str(batch), "1024", "{}"))


def traced(kernels, batch=32, *, run=0, purpose=Purpose.COMPARISON, idle=20, **options):
    """Return the results of one shape. `kernels` and `idle` are in microseconds."""
    draw, spread = options.pop("draw", random.Random(0)), options.pop("spread", 0.001)
    processes = range(2 if purpose is Purpose.SCREEN else 3)
    times = {
        name: tuple(1e-6 * time * draw.lognormvariate(0, spread) for _ in processes)
        for name, time in kernels.items()
    }
    configs, model = options.pop("configs", {}), options.pop("model", LLAMA)
    listed = [Kernel(n, 32, median(own), configs.get(n), own) for n, own in times.items()]
    device = tuple(map(sum, zip(*times.values(), strict=True)))
    versions = {
        "torch": options.pop("torch", "2.11.0"),
        f"{HOST_PREFIX}torch": "2.9.0",
        "card": "a",
    }
    facts = {"tokens": batch, "layers": 32, "model_layers": 32, "gpus": 1}
    result = Measurement(
        Outcome.OK,
        "1",
        EPOCH + timedelta(days=run),
        facts=facts | options.pop("facts", {}),
        conditions=Conditions(versions=versions, run=Run(f"run{run}", purpose)),
        **options,
    )
    wall = tuple(time + 1e-6 * idle for time in device)
    return {
        decode(batch, STEP_TIME, model): replace(result, samples=wall),
        decode(batch, Metric.GPU_TIME, model): replace(
            result, samples=device, kernels=tuple(listed)
        ),
    }


WORKLOADS = """
    from kernreg import Workload

    class Decode(Workload):
        params = [["llama-3.1-8b", "llama-3.1-70b/4"], [1, 32], [1024], [{}]]
        param_names = ["model", "batch", "context", "arguments"]
        def setup(self, *shape): ...
        def time_engine_step(self, *shape): ...
        def reference(self, *shape): ...
"""


class Traced(Stored):
    """A workspace whose library, toy, has an engine."""

    @classmethod
    def create(cls, root, monkeypatch, capsys):
        made = super().create(root, monkeypatch, capsys)
        workloads = root / "benchmarks/toy/workloads"
        (workloads / "ops.py").unlink()
        (workloads / "engine.py").write_text(textwrap.dedent(WORKLOADS))
        return made

    def store(self, *releases):
        """Store the results of the releases from 1 on."""
        store = Store(self.bench.root / "results/toy")
        for version, results in enumerate(releases, 1):
            store.add(record(str(version), results))
        (store.folder / "benchmarks.json").write_text('{"version": 2}')
