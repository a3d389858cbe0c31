"""Commands and workers without a new interpreter, whose start is most of what a small test takes.

All of kernreg's and asv's own code runs. What needs processes, such as a crash, a time limit or a
kill, has tests that are marked `real`. Those also take none of the three short cuts here: the toy's
sleeps only move the clock, pytest's own Python is inspected once, and a config is parsed once.
"""

import copy
import io
import multiprocessing
import os
import pickle
import pkgutil
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import cache
from importlib import import_module, invalidate_caches
from pathlib import Path
from unittest.mock import patch
from urllib.parse import unquote, urlsplit

import asv.main
import json5
import torch

from kernreg import cli
from kernreg.cli import main as kernreg_main
from kernreg.environment import builds
from kernreg.environment.host import Host
from kernreg.environment.pip import pip
from kernreg.measure import process
from kernreg.system import threads
from kernreg.worker import attributes, serve, state
from kernreg.worker.__main__ import answer
from kernreg.worker.messages import Take

PROGRAMS = {"kernreg": kernreg_main.main, "asv": asv.main.main}
for command in pkgutil.iter_modules(cli.__path__, "kernreg.cli."):
    import_module(command.name)  # once, and not in each fork
# Commands import these only once they need them, and each fork would do so again.
for module in (
    "asv_runner.discovery",
    "numpy.random",
    "pip._internal.commands.install",
    "pympler.asizeof",
):
    import_module(module)
torch.set_num_threads(1)  # a fork would wait for ever for the threads of its parent


class InProcessWorker(process.Worker):
    """A worker that answers in this process, with its own path, variables and modules."""

    def __init__(self, installation, env):
        self.pid, self._env = os.getpid(), installation.environ(env)
        virtualenv = installation.python.parents[1].glob("lib/*/site-packages")
        self._path = [*installation.path, *virtualenv] if installation.site else []
        self._names = {path.stem for folder in self._path for path in folder.iterdir()} - {
            "kernreg"
        }
        self._modules = {}
        attributes._usage.cache_clear()
        invalidate_caches()

    def send(self, request, timeout):
        self._names |= {folder.name for folder in request.suite.folders}
        with (
            patch.dict(os.environ, self._env),
            patch.object(sys, "path", [*map(str, self._path), *sys.path]),
            patch.object(sys, "dont_write_bytecode", True),
            patch.object(serve, "gc"),  # it would search all of pytest
            patch.object(state, "gc"),
            redirect_stdout(io.StringIO()),
            torch.enable_grad(),
            self._own_modules(),
            # Plain asv benchmarks, which have a workdir, are timed by a clock of asv's own.
            _instant_sleeps()
            if type(request) is Take and not request.suite.workdir
            else nullcontext(),
        ):
            self._answer = pickle.dumps(answer(pickle.loads(pickle.dumps(request))))

    def receive(self):
        return pickle.loads(self._answer)

    def kill(self): ...

    def close(self): ...

    @contextmanager
    def _own_modules(self):
        others = self._swap(self._modules)
        try:
            yield
        finally:
            self._modules = self._swap(others)

    def _swap(self, modules):
        names = [name for name in sys.modules if name.partition(".")[0] in self._names]
        taken = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(modules)
        return taken


def one_thread(_width):
    """An InProcessWorker swaps the modules and variables of all threads, so only one may work."""
    return ThreadPoolExecutor(1)


@contextmanager
def _instant_sleeps():
    """Make a sleep of the toy library move `time.perf_counter` on, and return at once."""
    real_sleep, real_counter, skipped = time.sleep, time.perf_counter, 0.0

    def sleep(seconds):
        nonlocal skipped
        if sys._getframe(1).f_globals.get("__name__", "").partition(".")[0] == "toy":
            skipped += seconds
        else:
            real_sleep(seconds)

    with patch.multiple(time, sleep=sleep, perf_counter=lambda: real_counter() + skipped):
        yield


_inspect, _json5_loads = Host.inspect, json5.loads
_parse = cache(_json5_loads)


@cache
def _own_host():
    with patch.dict(os.environ):
        os.environ.pop("PYTHONPATH", None)
        return _inspect(sys.executable)


def _inspect_once(executable):
    """A test that makes up another host does so with another Python, or with PYTHONPATH."""
    if str(executable) == sys.executable and "PYTHONPATH" not in os.environ:
        return _own_host()
    return _inspect(executable)


def parse_once(text, **options):
    """json5 is slow, and one command reads the same config many times."""
    return _json5_loads(text, **options) if options else copy.deepcopy(_parse(text))


def run(command, root, env, *, merged):
    """Return a command's status, stdout and stderr. A fork keeps asv's plugins out of pytest."""

    def child():
        os.chdir(root)
        os.environ.clear()
        os.environ.update(env)
        for number, file in ((1, output), (2, output if merged else errors)):
            os.dup2(file.fileno(), number)
        sys.stdout, sys.stderr = (open(n, "w", buffering=1, closefd=False) for n in (1, 2))  # noqa: SIM115
        sys.argv, process.launch, builds.pip = command, InProcessWorker, _unzip_or_pip
        Host.inspect, json5.loads = staticmethod(_inspect_once), parse_once
        threads.ThreadPoolExecutor = one_thread
        sys.exit(PROGRAMS[command[0]]())

    _own_host()  # Every fork inherits the answer.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        fork = multiprocessing.get_context("fork").Process(target=child)
        fork.start()
        try:
            fork.join()
        finally:
            fork.kill()
        for file in (output, errors):
            file.seek(0)
        return fork.exitcode, output.read(), errors.read()


def _unzip_or_pip(*arguments, **options):
    *_, site, pin = arguments
    folder = Path(unquote(urlsplit(os.environ.get("PIP_FIND_LINKS", "")).path))
    if (wheel := folder / f"{pin.replace('==', '-')}-py3-none-any.whl").exists():
        shutil.unpack_archive(wheel, site, "zip")
    else:
        pip(*arguments, **options)
