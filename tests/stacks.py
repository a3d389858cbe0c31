"""A toy library whose speed depends on its own release, on a dependency's, or on both."""

from repos import WORKLOADS
from support import Bench, make_wheel

QUICK, SLOW = 0.003, 0.04


def library(slow_if="False", check="pass"):
    """Its expressions may ask `helper.VERSION` and `other.VERSION`."""
    source = f"""
        import time, helper, other
        def double(x):
            {check}
            time.sleep({SLOW} if {slow_if} else {QUICK})
            return x * 2
    """
    return {"toy/__init__.py": "", "toy/ops.py": source}


def dependency(bench, name, version, requires=(), files=None):
    files = {f"{name}.py": f"VERSION = {version}", **(files or {})}
    make_wheel(bench.root / "wheels", name, f"{version}.0", files, requires)


def workspace(root, releases, settings=""):
    """The releases get helper 1.0 and other 1.0, unless a command says otherwise."""
    workloads = WORKLOADS.replace("processes = 1", "processes = 3")
    settings = f'requires = ["helper==1.0", "other==1.0"]\n{settings}'
    bench = Bench.with_toy(root, workloads, releases, settings)
    for name in ("helper", "other"):
        for version in (1, 2):
            dependency(bench, name, version)
    bench.env["CUDA_VISIBLE_DEVICES"] = ""
    return bench
