"""Real git repositories, made up commit by commit."""

import os
import shutil
import subprocess
import tarfile
import textwrap
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from support import LEAN_TORCH, Bench

# All commits have one time, so that nothing can order them by it.
_WHO = {"NAME": "test", "EMAIL": "test@example.invalid", "DATE": "2026-01-01T00:00:00Z"}
GIT_ENV = {
    **{
        f"GIT_{role}_{key}": value
        for role in ("AUTHOR", "COMMITTER")
        for key, value in _WHO.items()
    },
    "GIT_CONFIG_GLOBAL": os.devnull,
}


@dataclass
class Repo:
    root: Path
    hashes: list = field(default_factory=list)

    @classmethod
    def create(cls, root, *options):
        root.mkdir(parents=True, exist_ok=True)
        repo = cls(root)
        repo.git("init", "--initial-branch=main", *options)
        return repo

    def git(self, *arguments):
        settings = ("-c", "protocol.file.allow=always", "-c", "maintenance.auto=false")
        command = ["git", *settings, *map(str, arguments)]
        env = {**os.environ, **GIT_ENV}
        done = subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        for path, text in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(textwrap.dedent(text))

    def commit(self, subject, files=None):
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", subject)
        self.hashes.append(self.git("rev-parse", "HEAD"))
        return self.hashes[-1]

    def commit_archive(self, archive):
        """The files of a source distribution take the place of all others."""
        for path in set(self.root.iterdir()) - {self.root / ".git"}:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        with tarfile.open(archive) as tar:
            below = (m.replace(name=m.name.partition("/")[2]) for m in tar if "/" in m.name)
            tar.extractall(self.root, below, filter="data")
        self.git("add", "--all", "--force")
        return self.commit(archive.name)

    def clone(self, root, *options):
        self.git("clone", *options, self.root.as_uri(), root)
        return Repo(root)

    def state(self):
        """Every file's bytes and time, those of git too."""
        files = (path for path in self.root.rglob("*") if path.is_file())
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


WORKLOADS = """
    import torch

    from kernreg import Workload, import_first


    class Double(Workload):
        device = "cpu"
        processes = 1
        first_calls = 0

        def setup(self):
            self.double, self.x = import_first("toy.ops").double, torch.randn(8)

        def time_call(self):
            return self.double(self.x)

        def reference(self):
            return self.x + self.x
"""
SETTINGS = """
    [repo]
    url = "https://example.invalid/toy.git"
    subfolders = ["python"]

    [source]
    script = "build.py"
    files = ["toy/*"]
"""
SCRIPT = f"""
import pathlib, shutil, sys
source, target = map(pathlib.Path, sys.argv[1:])
print("compiling", source / "toy/ops.py", "for https://me:secret@example.invalid", flush=True)
compile((source / "toy/ops.py").read_text(), "ops.py", "exec")
shutil.copytree(source / "toy", target / "toy")
(target / "sitecustomize.py").write_text({LEAN_TORCH!r})
"""
BROKEN, SLOW, WRONG, MENDED = 23, 25, 28, 30
SUBJECTS = {BROKEN: "Lose a bracket", SLOW: "Wait <b>longer</b>", WRONG: "Round differently"}


def kernel(number=0, *, seconds=0.002, factor=2):
    return f"""
        import time
        def double(x):  # {number}
            time.sleep({seconds})
            return x * {factor}
    """


@cache
def _planted():
    """Each commit changes the kernel's file. The slowdown stays, and the other two are mended."""
    folder = TemporaryDirectory()  # lasts for as long as the cache holds it
    repo = Repo.create(Path(folder.name))
    for number in range(32):
        seconds, factor = 0.04 if number >= SLOW else 0.002, 2 + (WRONG <= number < MENDED)
        text = "double(" if number == BROKEN else kernel(number, seconds=seconds, factor=factor)
        files = {"python/toy/__init__.py": "", "python/toy/ops.py": text}
        repo.commit(SUBJECTS.get(number, f"Change {number}"), files)
    return repo, folder


def plant(folder):
    original, _ = _planted()
    repo = Repo(shutil.copytree(original.root, folder / "toy repo"), list(original.hashes))
    bench = Bench.with_toy(folder / "workspace", WORKLOADS, {"1.0": None}, SETTINGS)
    (bench.root / "benchmarks/toy/build.py").write_text(SCRIPT)
    bench.env["CUDA_VISIBLE_DEVICES"] = ""
    return bench, repo
