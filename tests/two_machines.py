"""A workspace with results from two GPUs, for the tests that browse its published site.

It holds the real results of tests/frozen, and a made-up engine, `toy`. The engine's attention gets
slower in release 2 on the H200 alone, and its GEMM in release 4 on both GPUs. The second of these
is acknowledged.
"""

from dataclasses import replace

from kernreg.config.workspace import Workspace
from kernreg.publishing.workspace_site import published_catalog
from kernreg.results.store import Store
from support import SERIES, Bench, record
from traces import FLASH, GEMM, STEP, WORKLOADS, traced

H100, H200 = "NVIDIA-H100-80GB-HBM3", "NVIDIA-H200"
_SLOW_ATTENTION, _SLOW_GEMM = {FLASH: 2400}, {GEMM: 4700}
_CHANGES = {
    H200: [{}, _SLOW_ATTENTION, _SLOW_ATTENTION, _SLOW_ATTENTION | _SLOW_GEMM],
    H100: [{}, {}, {}, _SLOW_GEMM],
}


def publish(root):
    Bench.with_toy(root, WORKLOADS, dict.fromkeys("12345"), bare=True)
    library = root / "benchmarks/toy"
    (library / "workloads/ops.py").rename(library / "workloads/engine.py")
    (library / "acknowledged.toml").write_text(
        'format = 1\n[[finding]]\nafter = "4"\nbench = "Decode"\nnote = "a more accurate GEMM"\n'
    )
    store = Store(root / "results/toy")
    for machine, changes in _CHANGES.items():
        series = replace(SERIES, machine={**SERIES.machine, "machine": machine, "gpu": machine})
        for version, change in enumerate(changes, 1):
            results = {}
            for batch in (1, 32):
                results |= traced(STEP | change, batch)
            store.add(record(str(version), results, series))
    store.use_catalog(published_catalog(Workspace(root).library("toy")))
    store.write_benchmark_list()

    bench = Bench.frozen(root)
    bench.real = True
    said = bench("kernreg", "publish", NPM_CONFIG_OFFLINE="false")
    assert "note:" not in said, said
    return bench
