"""Compiling what the workloads of one version would launch, for a GPU that is absent."""

import itertools
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kernreg.environment.host import cuda_home, nvcc_version
from kernreg.environment.machine import usable_cores
from kernreg.errors import InstallError
from kernreg.measure.binaries import read_files
from kernreg.measure.conditions import portable
from kernreg.measure.session import Session
from kernreg.model.code import Compiled, Launches
from kernreg.model.kernels import summed
from kernreg.model.measurement import Kernel, Outcome, Params
from kernreg.model.revision import Revision
from kernreg.model.specs import WorkloadSpec
from kernreg.model.targets import Target
from kernreg.system import cleanup
from kernreg.worker.messages import Compile, Followed, Problem

Shapes = Sequence[tuple[WorkloadSpec, Params]]
_Answers = list[Followed | Problem]
# The inputs of a workload lie in the host's memory.
_MOST_AT_ONCE = 4
# Nothing may run, even on a machine that has a GPU.
_NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "0"}
# A workload that sees this variable need not fill its large inputs.
_COMPILE_ONLY = {"KERNREG_COMPILE_ONLY": "1"}


def compile_sides(
    session: Session, revisions: Sequence[Revision], shapes: Shapes, target: Target
) -> list[Compiled]:
    """Compile these versions side by side. Raises InstallError."""
    for revision in revisions:  # A thread that installed would carry on after Ctrl-C.
        session.suites.installed(revision)
    stopped = threading.Event()

    def due() -> Iterator[tuple[WorkloadSpec, Params]]:
        return itertools.takewhile(lambda _: not stopped.is_set(), shapes)

    with ThreadPoolExecutor(min(usable_cores(), _MOST_AT_ONCE)) as threads:
        tasks = [threads.submit(list, _answers(session, r, due(), target)) for r in revisions]
        try:
            answers = [task.result() for task in tasks]
        finally:
            stopped.set()
            while wait(tasks, timeout=0.1).not_done:
                cleanup.kill_all()
    sides = zip(revisions, answers, strict=True)
    return [_compiled(session, revision, shapes, target, own) for revision, own in sides]


def _compiled(
    session: Session, revision: Revision, shapes: Shapes, target: Target, answers: _Answers
) -> Compiled:
    with suppress(InstallError):
        while session.supply(revision, [a.reason for a in answers if isinstance(a, Problem)]):
            answers = list(_answers(session, revision, iter(shapes), target))
    followed = [answer for answer in answers if isinstance(answer, Followed)]
    triton = session.suites.installed(revision).installation.find("triton")
    compilers = (
        {f"triton {triton.version}"} if triton and any(f.launches for f in followed) else set()
    )
    compilers |= {f"nvcc {nvcc_version()}" for answer in followed if answer.modules}
    launches = (_launches(answer, target) for answer in answers)
    keys = ((spec.name, shape) for spec, shape in shapes)
    return Compiled(dict(zip(keys, launches, strict=True)), frozenset(compilers))


def _answers(
    session: Session,
    revision: Revision,
    shapes: Iterator[tuple[WorkloadSpec, Params]],
    target: Target,
) -> Iterator[Followed | Problem]:
    installed = session.suites.installed(revision)
    # Libraries key what they build by its name alone, whatever the GPU.
    jit = Path(f"{installed.jit}-{target.arch}")
    toolkit = {"CUDA_HOME": home} if (home := cuda_home()) else {}
    if capability := target.gpu.capability:
        toolkit["TVM_FFI_CUDA_ARCH_LIST"] = "{}.{}".format(*capability)
    env = {**toolkit, **installed.env, **_NO_GPU, **_COMPILE_ONLY}
    installed = replace(installed, jit=jit, env=env)
    for first in shapes:
        with installed.worker() as worker:
            for spec, shape in itertools.chain([first], shapes):
                session.progress(f"compiling {spec.name} of {revision}", 0.2)
                request = Compile(installed.suite, spec.name, shape, target)
                yield (answer := worker.ask(request, spec.timeout))
                if isinstance(answer, Problem) and answer.fatal:
                    break


def _launches(answer: Followed | Problem, target: Target) -> Launches:
    if isinstance(answer, Problem):
        skipped = answer.outcome is Outcome.SKIPPED
        return Launches((), f"{'it is skipped: ' if skipped else ''}{portable(answer.reason)}")
    kernels = [Kernel(launch.symbol, 1, 0, launch.config) for launch in answer.launches]
    # A module's C++ chooses among its kernels and sizes their grids, so all of them count.
    modules = (("a module", content) for content in answer.modules)
    kernels += read_files(modules, target, "a JIT").kernels
    return Launches(summed(kernels), answer.obstacle)
