import base64
import json
import os
import pickle
import shutil
import signal
import sys
import tempfile
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import ModuleType
from urllib.parse import unquote

import json5
import pytest
from filelock import FileLock
from hypothesis import settings
from two_machines import publish

from evaluation.browser import CHROMIUM, chromium
from in_process import InProcessWorker, one_thread, parse_once
from kernreg.environment.machine import Machine
from kernreg.measure import process
from kernreg.model.measurement import Timer
from kernreg.system import threads
from kernreg.system.files import write_text
from kernreg.worker.messages import Suite, Take
from made_up import Measurer
from repos import plant
from stored import Stored
from support import STARTED, Bench, make_wheel

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None)
settings.load_profile("seeded")
# A script's background job ignores Ctrl-C, and so would the servers that tests stop with it.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.pop("COLUMNS", None)  # which readline sets, and which would wrap what is printed
# Only the tests that ask for them fetch the scripts of asv's site.
os.environ["NPM_CONFIG_OFFLINE"] = "true"

WORKLOADS = '''
    import torch

    from kernreg import Budget, Workload, import_first


    class Double(Workload):
        """Twice a vector."""

        params = [8, 64]
        param_names = ["n"]
        device = "cpu"
        processes = 3
        first_calls = 1

        def load(self):
            return import_first("toy.new.ops", "toy.ops")

        def setup(self, n):
            self.ops, self.x = self.load(), torch.randn(n)

        def time_call(self, n):
            return self.ops.double(self.x)

        def reference(self, n):
            return self.x + self.x

        def facts(self, n):
            return {"bytes": 8 * n}
'''


def ops(path="toy/ops.py", factor=2, seconds=0.002):
    source = f"""
        import time, helper
        def double(x):
            time.sleep({seconds})
            return x * {factor}
    """
    return {"toy/__init__.py": "", path: source, "toy/server.bin": "unused"}


RELEASES = {
    "0.9": {"toy/__init__.py": ""},
    "1.0": ops(),
    "1.1": None,
    "1.2": ops(factor=3),
    "1.3": ops("toy/new/ops.py", seconds=0.03),
}


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that pytest's processes end together."""
    slow = "diff_compiled install plain_asv privacy scripts faults asv_settings tutorial run"
    slow += " cluster bundle origin"
    ranks = {f"test_{name}": rank for rank, name in enumerate(slow.split())}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not Machine.detect().gpu:
        pytest.skip("needs a GPU")
    # Here and not in a fixture, so that it also holds for those that a module's tests share.
    Bench.real = any(map(item.get_closest_marker, ("real", "gpu")))
    may_share = item.get_closest_marker("gpu") and not item.get_closest_marker("alone")
    Bench.side_by_side = bool(may_share) and "PYTEST_XDIST_WORKER" in os.environ


def make_toy(root, *, bare=False):
    settings = 'requires = ["helper"]\nbundle_omits = ["*.bin"]\n'
    bench = Bench.with_toy(root, WORKLOADS, RELEASES, settings, bare=bare)
    make_wheel(root / "wheels", "helper", "3.0", {"helper.py": ""})
    bench.env["CUDA_VISIBLE_DEVICES"] = ""
    return bench


@pytest.fixture(scope="session", autouse=True)
def _virtualenvs(tmp_path_factory):
    Bench.virtualenvs = shared_folder(tmp_path_factory) / "virtualenvs"
    Bench.virtualenvs.mkdir(exist_ok=True)


@pytest.fixture(autouse=True)
def _processes(monkeypatch):
    if not Bench.real:
        monkeypatch.setattr(process, "launch", InProcessWorker)
        monkeypatch.setattr(threads, "ThreadPoolExecutor", one_thread)
        monkeypatch.setattr(json5, "loads", parse_once)
    yield
    while STARTED:
        STARTED.pop().kill()


def shared_folder(tmp_path_factory):
    """Return a temporary folder that all of pytest's processes share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture
def bare_toy(tmp_path):
    """The toy with no cache at all."""
    return make_toy(tmp_path / "my workspace", bare=True)


@pytest.fixture
def toy(tmp_path):
    """A library with an absent kernel, a good one, no wheel, a wrong one and a slow, moved one."""
    return make_toy(tmp_path / "my workspace")


@pytest.fixture
def planted(tmp_path):
    """A workspace, and beside it a repository of the toy with three faults among 32 commits."""
    return plant(tmp_path)


@pytest.fixture
def take(tmp_path, monkeypatch):
    """Return a function that measures a workload's source on a library's, as a worker does."""
    from kernreg.worker import serve, state

    monkeypatch.setattr(state, "release_memory", lambda: None)  # it would search all of pytest

    def take(workloads, library="", name="W", shape=(), metrics=("time_call", "track_error")):
        for module in ("suite", "suite.ops"):
            sys.modules.pop(module, None)
        folder = Path(tempfile.mkdtemp(dir=tmp_path), "suite")
        write_text(folder / "__init__.py", "")
        write_text(folder / "ops.py", textwrap.dedent(workloads))
        sys.modules["lib"] = lib = ModuleType("lib")
        exec(compile(textwrap.dedent(library), "/site/lib.py", "exec"), vars(lib))
        request = Take(Suite(folder, {}), f"ops.{name}", shape, metrics, Timer.CPU, check=True)
        return serve.answer(request)

    yield take
    for module in ("suite", "suite.ops", "lib"):
        sys.modules.pop(module, None)


@pytest.fixture
def stored(tmp_path, monkeypatch, capsys):
    return Stored.create(tmp_path, monkeypatch, capsys)


@pytest.fixture
def measurer(stored, monkeypatch):
    """The commands of `stored` then measure through it, on the machine "box"."""
    return Measurer().install(monkeypatch)


@pytest.fixture
def index(toy):
    """A private index that pip's configuration points at. Yields each distribution's files.

    It also serves the toy's folder of wheels, at /files/.
    """
    pages = {"toy": []}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            kind, name = unquote(self.path).strip("/").split("/")
            file = toy.root / "wheels" / name
            login = f"Basic {base64.b64encode(b'me:p@ss').decode()}"
            exists = name in pages if kind == "simple" else file.exists()
            allowed = self.headers["Authorization"] == login
            self.send_response(403 if not allowed else 200 if exists else 404)
            self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
            self.end_headers()
            if allowed and exists:
                listed = [{"url": f"/files/{f['filename']}", **f} for f in pages.get(name, ())]
                page = json.dumps({"files": listed}).encode()
                self.wfile.write(page if kind == "simple" else file.read_bytes())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"http://me:p%40ss@127.0.0.1:{server.server_port}/simple/"
        (toy.root / "pip.conf").write_text(f"[global]\nindex-url = {url}\n")
        toy.env = {"PIP_CONFIG_FILE": str(toy.root / "pip.conf"), "CUDA_VISIBLE_DEVICES": ""}
        yield pages
        server.shutdown()


@pytest.fixture(scope="session")
def first_run(tmp_path_factory):
    """The toy's first run and its output. It is slow, so pytest's processes share it."""
    shared = shared_folder(tmp_path_factory)
    saved = shared / "first-run.pickle"
    with FileLock(shared / "first-run.lock"):
        if not saved.exists():
            bench = make_toy(tmp_path_factory.mktemp("measured"), bare=True)
            bench.real = True
            secrets = {"OMP_NUM_THREADS": "1", "HF_TOKEN": "hf_secret"}
            output = bench("kernreg", "run", "HEAD~10..HEAD", status=2, **secrets)
            saved.write_bytes(pickle.dumps((bench, output)))
    return pickle.loads(saved.read_bytes())


@pytest.fixture
def measured_toy(first_run, toy):
    """A workspace of its own, with the results of the first run."""
    shutil.copytree(first_run[0].root / "results", toy.root / "results")
    toy.env["KERNREG_CACHE"] = str(first_run[0].root / ".kernreg")
    return toy


@pytest.fixture(scope="session")
def two_machines(tmp_path_factory):
    """A published workspace with results from two GPUs. Tests share it, and must not change it."""
    shared = shared_folder(tmp_path_factory)
    saved = shared / "two-machines.pickle"
    with FileLock(shared / "two-machines.lock"):
        if not saved.exists():
            saved.write_bytes(pickle.dumps(publish(tmp_path_factory.mktemp("my site"))))
    return pickle.loads(saved.read_bytes())


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH, or its path in $CHROMIUM")
    with chromium() as each:
        yield each


@pytest.fixture
def page(browser):
    """The test fails on any error in its console, and on any request that leaves the machine."""
    page, problems = browser.new_page(), []
    local = ("file:", "data:", "http://127.0.0.1:")
    page.on("console", lambda said: said.type == "error" and problems.append(said.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda asked: asked.url.startswith(local) or problems.append(asked.url))
    page.set_default_timeout(20_000)
    yield page
    page.close()
    assert not problems
