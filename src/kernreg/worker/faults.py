"""Whose a failure is, by the stack at the moment of an exception, a crash or a timeout."""

import errno
import inspect
import linecache
import math
import re
import subprocess
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kernreg.errors import Fault, is_full_disk
from kernreg.model.cures import cure_for
from kernreg.model.measurement import Frame, Outcome
from kernreg.text import clipped
from kernreg.worker.messages import Problem
from kernreg.workload import Skip, Workload, WrongOutput

_STAGE = re.compile(
    r"<module>|load|setup|check|before_call|reference|interpret|facts|teardown|(time|track)_\w+"
)
_HARNESS = re.compile(r"/kernreg/(worker|model|system)/[\w/]+\.py$")
# Workloads and libraries both call these, so their frames tell on neither.
_NEUTRAL = re.compile(
    r"^<|/kernreg/workload\.py$|-packages/(torch|numpy)/|/asv_runner/"
    r"|/lib(64)?/python3[\d.t]*/(?!\w+-packages/)"
)
# The folders that Python imports from: kernreg's builds, packages, and the standard library.
_IMPORT_ROOT = re.compile(r".*(?:/builds/[^/]+|-packages|/lib(?:64)?/python3[\d.t]*)/")
_MACHINERY = re.compile(r"^<frozen |/asv_runner/|/(runpy|functools|contextlib)\.py$")
_MOST_FRAMES = 100

# Less the places where a library registers its ops.
_TORCH = re.compile(r"torch\b(?!\._?(ops|classes))")

_OUT_OF_MEMORY = re.compile(r"(?i)out.of.memory|allocate memory|ALLOC_FAILED|bad_alloc")
_COMPILER = re.compile(r"(?i)\b(nvcc|ninja|C compiler)\b")
_BROKEN_MACHINE = re.compile(
    r"(?i)(not|to) find (nvcc|ninja|C compiler)|\b(nvcc|ninja)\W+(is required|not found)"
    r"|No such file or directory: '[^']*\b(nvcc|ninja)'"
    r"|No CUDA GPUs|busy or unavailable|uncorrectable ECC"
)
_BROKEN_DISK = (errno.EIO, errno.ENFILE, errno.EROFS, errno.ESTALE)
_AUTOGRAD_REMEDIES = {
    "does not require grad": "Set `autograd = True`, and requires_grad on the inputs.",
    "through the graph a second time": "Or make the forward pass anew in `before_call`.",
}


class Mistake(Exception):
    """One that kernreg finds in a workload's class or function, in a member of it, or at a line."""

    def __init__(self, message: str, where: Any, member: str = "") -> None:
        super().__init__(message)
        self.place = _definition(where, member)
        self.stage = member if _STAGE.fullmatch(member) else ""


class NothingLaunched(Exception):
    """Only kernreg can tell, but it is the call that has left the device idle."""


@dataclass(frozen=True)
class Scene:
    """What kernreg had last called, when the failure came."""

    stage: str = ""
    """The workload's method."""
    place: str = ""
    """The innermost line of the workload's files."""
    in_library: bool = False
    """The library's Python was running, and not the workload's."""
    beyond: tuple[Frame, ...] = ()
    """Past `place`: the innermost frame, and the library's own if the innermost is torch's."""
    frames: tuple[Frame, ...] = ()
    """The whole traceback, as it is stored."""

    @classmethod
    def of(cls, frames: Sequence[Frame], folders: Sequence[Path]) -> "Scene":
        """The outermost frame comes first."""
        own = tuple(f"{folder}/" for folder in folders)
        stage, place, library, innermost = "", "", None, None
        for frame in frames:
            if frame.file.startswith(own):
                if frame.function == "load" if stage == "setup" else not stage:
                    stage = frame.function if _STAGE.fullmatch(frame.function) else ""
                place, library, innermost = f"{frame.file}, line {frame.line}", None, None
            elif _HARNESS.search(frame.file):
                stage, place, library, innermost = "", "", None, None
            elif not _NEUTRAL.search(frame.file):
                library = innermost = frame
            elif not (_MACHINERY.search(frame.file) or frame.file.endswith("/kernreg/workload.py")):
                innermost = frame
        beyond = list(dict.fromkeys(filter(None, (innermost, library))))
        return cls(stage, place, bool(library), _stored(beyond, folders), _stored(frames, folders))

    @classmethod
    def of_error(cls, error: BaseException, folders: Sequence[Path]) -> "Scene":
        if isinstance(error, Mistake):
            return cls(error.stage, error.place)
        chain: list[Frame] = []
        for cause in reversed(_causes(error)[1:]):
            if frames := _frames_of(cause):
                raised = clipped(f"{type(cause).__name__}: {cause}")
                chain += [*frames[:-1], frames[-1]._replace(raised=raised)]
        frames = _frames_of(error)
        return replace(cls.of(frames, folders), frames=_stored([*chain, *frames], folders))

    @property
    def fault(self) -> Fault:
        """Compiled code leaves no frame, so the call and the import count as the library's."""
        if not (self.place or self.in_library):
            return Fault.MACHINE
        calls = self.stage in ("", "load") or self.stage.startswith("time_")
        ours = self.stage == "reference" or not (self.in_library or calls)
        return Fault.WORKLOAD if ours else Fault.LIBRARY

    def failure(self, cause: str, fault: Fault, *, provisional: bool = False) -> Problem:
        stage = self.stage.replace("<module>", "its import")
        where = f"in {stage} ({self.place})" if stage else f"({self.place})" * bool(self.place)
        cure, cause = cure_for(cause), cause.rstrip()
        if self.beyond:
            cause += f" ({', called from '.join(map(str, self.beyond))})"
        if cure:
            cause, fault = f"{cause.rstrip('.')}. {cure}.", Fault.MACHINE
        elif fault is Fault.WORKLOAD:
            cause = f"the workload's mistake {where}".rstrip() + f": {cause}"
        elif fault is Fault.MACHINE:
            cause = f"a fault of the machine or of kernreg: {cause}"
        elif self.place and not self.in_library:
            cause = f"{cause}, {where}"
        provisional = provisional or fault is not Fault.LIBRARY
        return Problem(
            Outcome.FAILED, cause, provisional=provisional, fault=fault, traceback=self.frames
        )


def short_path(file: str, folders: Sequence[Path]) -> str:
    """Return the path from the name of one of these folders, or from the package that holds it."""
    for folder in folders:
        if Path(file).is_relative_to(folder):
            return str(Path(file).relative_to(folder.parent))
    return _IMPORT_ROOT.sub("", file) if _IMPORT_ROOT.match(file) else Path(file).name


def _frames_of(error: BaseException) -> list[Frame]:
    walk = traceback.walk_tb(error.__traceback__)
    return [
        Frame(frame.f_code.co_filename, line or 0, frame.f_code.co_name) for frame, line in walk
    ]


def _stored(frames: Sequence[Frame], folders: Sequence[Path]) -> tuple[Frame, ...]:
    """Add each frame's code, and drop its folders. kernreg's frames stay if there is no other."""
    others = [f for f in frames if not (_HARNESS.search(f.file) or _MACHINERY.search(f.file))]
    return tuple(
        frame._replace(
            file=short_path(frame.file, folders),
            code=clipped(linecache.getline(frame.file, frame.line).strip()),
        )
        for frame in (others or frames)[-_MOST_FRAMES:]
    )


def finite(value: Any, where: Any, method: str) -> float:
    """Of what a benchmark's method has given."""
    with suppress(TypeError, ValueError, OverflowError, RuntimeError):
        if math.isfinite(float(value)):
            return float(value)
    raise Mistake(f"it gives {clipped(repr(value), 60)}, which is no finite number.", where, method)


def machine_failure(cause: str) -> Problem:
    """No stack tells of it, and it ends the worker."""
    return replace(Scene().failure(cause, Fault.MACHINE), fatal=True)


def problem_of(error: BaseException, folders: Sequence[Path], *, healthy: bool = True) -> Problem:
    """`healthy` is false if the error has spoilt the CUDA context."""
    if isinstance(error, Skip | WrongOutput):
        outcome = Outcome.SKIPPED if isinstance(error, Skip) else Outcome.WRONG
        return Problem(outcome, str(error), fatal=not healthy)

    scene, causes = Scene.of_error(error, folders), _causes(error)
    said, fault = f"{type(error).__name__}: {error}", scene.fault
    if not cure_for(said):  # A library may wrap the driver's error in one of its own.
        said += "".join([f", after {cause}" for cause in causes if cure_for(str(cause))][:1])
    memory = any(isinstance(e, MemoryError) or _OUT_OF_MEMORY.search(str(e)) for e in causes)
    remedy = next((words for sign, words in _AUTOGRAD_REMEDIES.items() if sign in said), "")
    if isinstance(error, Mistake):
        said, fault = str(error), Fault.WORKLOAD
    elif isinstance(error, NothingLaunched):
        said, fault = str(error), Fault.LIBRARY
    elif fault is not Fault.WORKLOAD and (missing := _missing_package(error)):
        said, fault = f"{missing}. Add its package to `requires` in library.toml", Fault.MACHINE
    elif any(map(_of_the_machine, causes)) or (memory and fault is not Fault.LIBRARY):
        fault = Fault.MACHINE
    elif scene.place and (remedy or (_is_a_slip(error) and not scene.in_library)):
        said, fault = f"{said.rstrip('.')}. {remedy}" if remedy else said, Fault.WORKLOAD
    elif scene.stage != "reference" and not healthy:
        fault = Fault.LIBRARY  # a kernel's fault surfaces at whichever line next waits for it

    # A JIT that cannot build, or an import that fails, may only lack something that can be added.
    early = scene.stage in ("<module>", "load", "setup")
    problem = scene.failure(said, fault, provisional=early or any(map(_of_a_compiler, causes)))
    # What took the memory may still hold it.
    return replace(problem, fatal=memory or not healthy, out_of_memory=memory)


def _causes(error: BaseException | None) -> list[BaseException]:
    """Each library wraps an error its own way."""
    causes = []
    while error is not None and error not in causes:
        causes.append(error)
        error = error.__cause__ or error.__context__
    return causes


def _of_the_machine(error: BaseException) -> bool:
    disk = is_full_disk(str(error)) or (isinstance(error, OSError) and error.errno in _BROKEN_DISK)
    return disk or bool(_BROKEN_MACHINE.search(str(error)))


def _missing_package(error: BaseException) -> str:
    """kernreg installs a library without its requirements, so a whole package is ours to bring."""
    for each in _causes(error) if isinstance(error, ImportError) else ():
        if isinstance(each, ModuleNotFoundError) and str(each) == f"No module named {each.name!r}":
            parent = sys.modules.get(str(each.name).rpartition(".")[0])
            if not getattr(parent, "__file__", None):  # or it is a namespace, as `nvidia` is
                return f"ModuleNotFoundError: {each}"
    return ""


def _of_a_compiler(error: BaseException) -> bool:
    return isinstance(error, subprocess.CalledProcessError) or bool(_COMPILER.search(str(error)))


def _is_a_slip(error: BaseException) -> bool:
    """No release could cause it."""
    if isinstance(error, AttributeError):
        owner = error.obj.__name__ if inspect.ismodule(error.obj) else type(error.obj).__module__
        return isinstance(error.obj, Workload) or bool(_TORCH.match(owner))
    return isinstance(error, NameError)


def _definition(where: Any, member: str) -> str:
    """The file and line of a class or function, or of the member that it has or inherits."""
    if isinstance(where, str):
        return where
    owners = (each for each in getattr(where, "__mro__", ()) if each is not Workload)
    owner = next((each for each in owners if member in vars(each)), where)
    try:
        lines, first = inspect.getsourcelines(owner)
    except (OSError, TypeError):  # it was made at run time
        return ""
    sets = re.compile(rf"[^#]*\b{member}\b(\(|[^(#]*=)").match
    offset = next((at for at, line in enumerate(lines) if member and sets(line)), 0)
    return f"{inspect.getsourcefile(owner)}, line {first + offset}"
