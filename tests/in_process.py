"""Commands and workers without a new interpreter, whose start is most of what a small test takes.

All of kernreg's and asv's own code runs. What needs processes, such as a crash, a time limit or a
kill, has tests that are marked `real`.
"""

import io
import multiprocessing
import os
import pickle
import pkgutil
import shutil
import sys
import tempfile
from contextlib import contextmanager, redirect_stdout
from importlib import import_module, invalidate_caches
from pathlib import Path
from unittest.mock import patch
from urllib.parse import unquote, urlsplit

import asv.main
import torch

from kernreg import cli
from kernreg.cli import main as kernreg_main
from kernreg.environment import builds
from kernreg.environment.pip import pip
from kernreg.measure import process
from kernreg.measure.worker import Worker
from kernreg.worker import attributes, serve, state
from kernreg.worker.__main__ import answer

PROGRAMS = {"kernreg": kernreg_main.main, "asv": asv.main.main}
for command in pkgutil.iter_modules(cli.__path__, "kernreg.cli."):
    import_module(command.name)  # once, and not in each fork
torch.set_num_threads(1)  # a fork would wait for ever for the threads of its parent


class InProcessWorker(Worker):
    """It answers in the caller's process, with a path, variables and modules of its own."""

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


def run(command, root, env, *, merged):
    """The status, output and errors of a command. A fork keeps asv's plugins out of pytest."""

    def child():
        os.chdir(root)
        os.environ.clear()
        os.environ.update(env)
        for number, file in ((1, output), (2, output if merged else errors)):
            os.dup2(file.fileno(), number)
        sys.stdout, sys.stderr = (open(n, "w", buffering=1, closefd=False) for n in (1, 2))  # noqa: SIM115
        sys.argv, process.launch, builds.pip = command, InProcessWorker, _unzip_or_pip
        sys.exit(PROGRAMS[command[0]]())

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
