"""Compiling what the workloads of one version would launch, for a GPU that is absent."""

import itertools
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

from kernreg.environment.host import cuda_home, nvcc_version
from kernreg.environment.machine import usable_cores
from kernreg.measure.binaries import read_files
from kernreg.measure.conditions import portable
from kernreg.measure.installed import retry_with_packages
from kernreg.measure.pool import is_fatal
from kernreg.measure.session import Session
from kernreg.model.code import Compiled, Launches
from kernreg.model.kernels import summed
from kernreg.model.measurement import Kernel, Outcome, Params
from kernreg.model.revision import Revision
from kernreg.model.specs import WorkloadSpec
from kernreg.model.targets import Target
from kernreg.system import cleanup
from kernreg.worker.messages import Compile, DryRun, Problem

Shapes = Sequence[tuple[WorkloadSpec, Params]]
_Answers = list[DryRun | Problem]
# Few versions compile at once, because the inputs of their workloads lie in the host's memory.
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

    def compile_one(revision: Revision) -> _Answers:
        due = itertools.takewhile(lambda _: not stopped.is_set(), shapes)
        return _compile(session, revision, due, target)

    with ThreadPoolExecutor(min(usable_cores(), _MOST_AT_ONCE)) as threads:
        tasks = [threads.submit(compile_one, revision) for revision in revisions]
        try:
            answers = [task.result() for task in tasks]
        finally:
            stopped.set()
            while wait(tasks, timeout=0.1).not_done:
                cleanup.kill_all()
    sides = zip(revisions, answers, strict=True)
    return [_completed(session, revision, shapes, target, first) for revision, first in sides]


def _completed(
    session: Session, revision: Revision, shapes: Shapes, target: Target, first: _Answers
) -> Compiled:
    """Compile again if the `first` attempt lacked a package, and collect the launches."""

    def supply(answers: _Answers) -> bool:
        return session.supply(revision, [a.reason for a in answers if isinstance(a, Problem)])

    answers = retry_with_packages(
        lambda: _compile(session, revision, shapes, target), supply, first
    )
    followed = [answer for answer in answers if isinstance(answer, DryRun)]
    compilers = {f"nvcc {nvcc_version()}" for answer in followed if answer.modules}
    if triton := session.suites.installed(revision).installation.find("triton"):
        compilers |= {f"triton {triton.version}" for answer in followed if answer.launches}
    launches = (_launches(answer, target) for answer in answers)
    keys = ((spec.name, shape) for spec, shape in shapes)
    return Compiled(dict(zip(keys, launches, strict=True)), frozenset(compilers))


def _compile(
    session: Session,
    revision: Revision,
    shapes: Iterable[tuple[WorkloadSpec, Params]],
    target: Target,
) -> _Answers:
    installed = session.suites.installed(revision)
    # Each architecture gets its own cache, because libraries key a build by the kernel's name.
    jit = Path(f"{installed.jit}-{target.arch}")
    toolkit = {"CUDA_HOME": home} if (home := cuda_home()) else {}
    if capability := target.gpu.capability:
        toolkit["TVM_FFI_CUDA_ARCH_LIST"] = "{}.{}".format(*capability)
    env = {**toolkit, **installed.env, **_NO_GPU, **_COMPILE_ONLY}
    installed, left = replace(installed, jit=jit, env=env), iter(shapes)
    answers: _Answers = []
    for first in left:  # A new worker goes on where the last one died.
        with installed.worker() as worker:
            for spec, shape in itertools.chain([first], left):
                session.progress(f"compiling {spec.name} of {revision}", 0.2)
                request = Compile(installed.suite, spec.name, shape, target)
                answers.append(worker.ask(request, spec.timeout))
                if is_fatal(answers[-1]):
                    break
    return answers


def _launches(answer: DryRun | Problem, target: Target) -> Launches:
    if isinstance(answer, Problem):
        skipped = answer.outcome is Outcome.SKIPPED
        return Launches((), f"{'it is skipped: ' if skipped else ''}{portable(answer.reason)}")
    kernels = [Kernel(launch.symbol, 1, 0, launch.config) for launch in answer.launches]
    # A module's C++ chooses among its kernels and sizes their grids, so all of them count.
    modules = (("a module", content) for content in answer.modules)
    kernels += read_files(modules, target, "a JIT").kernels
    return Launches(summed(kernels), answer.obstacle)
