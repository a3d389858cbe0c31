"""`kernreg run --ray`, on a real cluster of two nodes on loopback."""

import os
import secrets
import shutil
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from kernreg.config.workspace import Workspace
from kernreg.environment.cores import share_of_cores
from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine, usable_cores
from kernreg.errors import KernregError
from kernreg.jobs.ray.cluster import Cluster
from kernreg.jobs.sweep import since_last_run
from kernreg.measure.discovery import discover
from kernreg.model.measurement import Case
from kernreg.results.branch import stored_history
from kernreg.results.store import Store
from repos import Repo, kernel
from support import LEAN_TORCH, Bench, make_wheel, ok, record, wait_until

pytestmark = [pytest.mark.real, pytest.mark.slow]

WORKLOADS = """
    import os, time
    from pathlib import Path

    import torch
    from kernreg import Workload, import_first

    class A(Workload):
        params, param_names = [1, 2, 3], ["n"]
        device = os.environ.get("DEVICE", "cpu")
        processes, first_calls = 1, 0

        def setup(self, n):
            node = os.environ.get("NODE")
            with open(os.environ["LOG"], "a") as log:
                print(node, type(self).__name__, n, file=log)
            if (node, n) == ("doomed", 2):
                time.sleep(1000)
            if (node, n) == ("killer", 2):
                while not any(Path(os.environ["LOG"]).parent.glob("*/results/*/*/*py3*")):
                    time.sleep(0.05)  # the first case is on its way to the driver
                os.kill(os.getppid(), 9)
            self.double = import_first("toy.ops").double
            self.x = torch.ones(n, device=self.device)

        def time_call(self, n):
            return self.double(self.x)

        def reference(self, n):
            return self.x + self.x

    class B(A):
        def setup(self, n):
            super().setup(n)
            self.x[0] = 0 if n == 3 else 1

        def reference(self, n):
            return torch.full((n,), 2.0, device=self.device)
"""
SETTINGS = '[source.copy]\ntoy = "toy"\n"lean.py" = "sitecustomize.py"'
NODES = """
import os, signal
from ray.cluster_utils import Cluster

cluster = Cluster()
for name in ("head", "doomed"):
    os.environ |= {"NODE": name, "HOME": os.path.abspath(name)}
    node = cluster.add_node(num_cpus=1, object_store_memory=10**8, include_dashboard=False)
print(cluster.address, node.all_processes["raylet"][0].process.pid, flush=True)
try:
    signal.pause()
finally:
    cluster.shutdown()
"""
RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # This keeps Ray to loopback.
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    # A lost node is noticed within seconds, and not half a minute.
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_initial_delay_ms": "0",
}


@pytest.fixture
def project(tmp_path):
    repo = Repo.create(tmp_path / "repo")
    repo.commit("Before the package", {"README": ""})
    lean = "" if Machine.detect().gpu else LEAN_TORCH
    repo.commit("The kernel", {"toy/__init__.py": "", "toy/ops.py": kernel(), "lean.py": lean})
    bench = Bench.with_toy(tmp_path / "workspace", WORKLOADS, {}, SETTINGS)
    bench.env["LOG"] = str(tmp_path / "log")
    return bench, ("kernreg", "run", "toy", "--repo", repo.root)


@pytest.fixture
def cluster(project, tmp_path):
    """Yield its address and a function that kills a node. A node has a home, but no workspace.

    The task on the killed node stays connected and silent, as after a power cut.
    """
    sockets = tempfile.mkdtemp()  # their paths must be short
    (tmp_path / "nodes").mkdir()
    nodes = Bench(tmp_path / "nodes", {**project[0].env, **RAY, "CUDA_VISIBLE_DEVICES": ""})
    with (tmp_path / "errors").open("w") as errors:
        keeper = nodes.start("python", "-c", NODES, stderr=errors, RAY_TMPDIR=sockets)
    try:
        started = keeper.stdout.readline()
        assert started, (tmp_path / "errors").read_text()
        address, raylet = started.split()
        yield address, lambda: os.kill(int(raylet), signal.SIGKILL)
    finally:
        keeper.send_signal(signal.SIGINT)
        keeper.wait()
        shutil.rmtree(sockets, ignore_errors=True)


def outcomes(bench):
    return {
        (label, record.series.env_name, case): (
            each.outcome,
            len(each.samples),
            each.conditions.env,
        )
        for label, record in bench.records("toy-commits").items()
        for case, each in record.measurements.items()
    }


def test_a_cluster_that_loses_a_node_stores_what_one_machine_does(project, cluster, tmp_path):
    (bench, command), (address, kill_node), log = project, cluster, tmp_path / "log"
    bench.env["CUDA_VISIBLE_DEVICES"] = ""
    run = bench.start(*command, "--ray", address, **RAY)
    wait_until(lambda: log.exists() and any(f"doomed {w} 2" in log.read_text() for w in "AB"))
    first = {("ops.A.time_call", ("1",), "ok"), ("ops.B.time_call", ("1",), "ok")}
    wait_until(
        lambda: first <= {(k[2].benchmark, k[2].params, v[0]) for k, v in outcomes(bench).items()}
    )
    kill_node()
    output = run.communicate(timeout=120)[0]
    assert "has lost its node" in output
    assert "Nothing could be measured of toy-commits" in output.splitlines()[-1]

    visits = [line.split() for line in log.read_text().splitlines()]
    moved = next(workload for node, workload, _ in visits if node == "doomed")
    path = [(node, n) for node, workload, n in visits if workload == moved]
    assert path == [("doomed", "1"), ("doomed", "2"), ("head", "2"), ("head", "3")]
    assert not (bench.root / ".kernreg/made-by-kernreg/builds").exists()
    assert len(list(tmp_path.glob("nodes/*/.cache/kernreg/made-by-kernreg/builds"))) == 2

    on_cluster = outcomes(bench)
    assert {state[0] for state in on_cluster.values()} == {"ok", "skipped", "wrong", "failed"}
    shutil.rmtree(bench.root / "results")
    bench(*command, status=2)
    assert outcomes(bench) == on_cluster


def test_a_cluster_confirms_its_suspects_side_by_side(tmp_path):
    workload = """
        import torch
        from kernreg import Workload

        class W(Workload):
            device, processes, first_calls = "cpu", 1, 0
            def setup(self): self.x = torch.ones(1)
            def time_call(self): return 2 * self.x
            def reference(self): return self.x + self.x
            def track_steps(self):
                import toy
                return toy.STEPS
    """
    releases = {str(steps): {"toy.py": f"STEPS = {steps}"} for steps in (1, 2)}
    bench = Bench.with_toy(tmp_path, workload, releases)
    bench.env |= {**RAY, "CUDA_VISIBLE_DEVICES": ""}
    bench("kernreg", "run", "toy", "1,2", "-b", "steps", "--ray", "local")
    (row,) = bench.json("kernreg", "regressions", "--format", "json", status=1)
    assert (row["verdict"], row["ratio"], row["confirmed"]) == ("worse", pytest.approx(2), True)


def test_a_workload_that_kills_its_task_is_tried_three_times(project, tmp_path):
    bench, command = project
    bench.env |= {"CUDA_VISIBLE_DEVICES": "", "NODE": "killer"}
    # A node cannot reach these by itself: a repository, and a folder behind a link.
    own = 'format = 1\nreleases = false\nrepo.url = "../../../repo"\n'
    (bench.root / "benchmarks/toy/library.toml").write_text(own + SETTINGS)
    suite = (bench.root / "benchmarks/toy/workloads").rename(tmp_path / "elsewhere")
    (suite / "__init__.py").write_text("import toy")
    (bench.root / "benchmarks/toy/workloads").symlink_to(suite)
    make_wheel(bench.root / "wheels", "helper", "2.0", {"helper.py": ""})
    options = ("-b", "A.time", "--with", "helper==2.0", "--param", "n=5,2", "--ray", "local")
    output = bench(*command, "HEAD", *options, status=2)
    assert output.endswith("error: ops.A: It has lost its node 3 times.\n")
    assert [line[-1] for line in (tmp_path / "log").read_text().splitlines()] == list("5222")
    (record,) = bench.records().values()
    assert [case.params for case in record.measurements] == [("5",)]
    (result,) = record.measurements.values()
    assert str(record.series.overrides) == f"helper=={result.conditions.versions['helper']}"


def test_new_goes_back_to_the_workload_that_is_furthest_behind(tmp_path):
    bench = Bench.with_toy(tmp_path, WORKLOADS, dict.fromkeys("123456"))
    library, store = Workspace(tmp_path).library("toy"), Store(tmp_path / "results/toy")
    for workload, versions in (("A", "12345"), ("B", "123")):
        for version in versions:
            store.add(record(version, {Case(f"ops.{workload}.time_call", ("1",)): ok(1.0)}))
    catalog = discover(library, None, Environments(bench.root, print))
    history = stored_history(library)
    for pattern, due in (("time_call", "3456"), ("A.time", "56")):
        revisions = since_last_run(history, store.records(), catalog.select([pattern]), catalog)
        assert [each.name for each in revisions] == list(due)


def test_a_cluster_of_unlike_gpus_is_refused():
    resources = ({"GPU": 8, f"accelerator_type:{model}": 1} for model in ("H100", "A100"))
    nodes = [{"NodeID": n, "Alive": True, "Resources": each} for n, each in enumerate(resources)]
    with pytest.raises(KernregError, match="A100, H100"):
        Cluster(SimpleNamespace(nodes=lambda: nodes), print)


@pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")
def test_the_tasks_of_a_node_have_cores_of_their_own():
    together = threading.Barrier(3)

    def task(_):
        with share_of_cores(2, preferred=1):
            together.wait()
            return os.sched_getaffinity(0)

    with ThreadPoolExecutor(3) as threads:
        one, other, unplaced = sorted(threads.map(task, range(3)), key=len)
    assert len(one) == len(other) == usable_cores() // 2
    assert not one & other
    assert unplaced == os.sched_getaffinity(0)


def test_no_ray_is_an_error_that_names_the_extra(project, tmp_path):
    bench, command = project
    (tmp_path / "ray.py").write_text("raise ImportError")
    assert "'.[ray]'" in bench(*command, "--ray", "local", PYTHONPATH=str(tmp_path), status=2)


@pytest.mark.gpu
@pytest.mark.alone
def test_a_task_gets_a_whole_gpu(project):
    bench, command = project
    output = bench(*command, "HEAD", "--ray", "local", DEVICE="cuda")
    print(output)
    (record,) = bench.records("toy-commits").values()
    assert record.series.machine_name == Machine.detect().name
    times = [m for case, m in record.measurements.items() if case.metric == "track_gpu_time"]
    assert sorted(each.outcome for each in times) == ["ok"] * 5 + ["wrong"]
    assert not any(each.disturbances for each in times)
    assert (bench.root / "results/peaks.json").exists()
