"""Deciding from the stack whether a failure is the library's, the workload's or the machine's."""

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

# A stage is a part of a workload that kernreg runs: its import, or one of these methods.
_STAGE = re.compile(
    r"<module>|load|setup|check|before_call|reference|interpret|facts|teardown|(time|track)_\w+"
)
_KERNREG = re.compile(r"/kernreg/(worker|model|system)/[\w/]+\.py$")
# Workloads and libraries both call these files, so their frames point at neither.
_NEUTRAL = re.compile(
    r"^<|/kernreg/workload\.py$|-packages/(torch|numpy)/|/asv_runner/"
    r"|/lib(64)?/python3[\d.t]*/(?!\w+-packages/)"
)
# These files only pass calls on, and are left out of a stored traceback.
_PLUMBING = re.compile(r"^<frozen |/asv_runner/|/(runpy|functools|contextlib)\.py$")
# Python imports from these folders: kernreg's builds, site-packages, and the standard library.
_IMPORT_ROOT = re.compile(r".*(?:/builds/[^/]+|-packages|/lib(?:64)?/python3[\d.t]*)/")
_MOST_FRAMES = 100
# This matches torch's modules, except those in which a library registers its own ops.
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
    """A fault that kernreg finds in a workload. `where` is a class, a function, or a place."""

    def __init__(self, message: str, where: Any, member: str = "") -> None:
        super().__init__(message)
        self.place = where if isinstance(where, str) else _definition(where, member)
        self.stage = member if _STAGE.fullmatch(member) else ""


class NothingLaunched(Exception):
    """The call has left the device idle. kernreg's timer raises this, but the library is blamed."""


@dataclass(frozen=True)
class FailureSite:
    """Where a failure happened, counting from the last call that kernreg made."""

    stage: str = ""
    place: str = ""
    """The file and line of the innermost frame in the workload's files."""
    in_library: bool = False
    """The workload had called into the library's Python code."""
    inner: tuple[Frame, ...] = ()
    """The innermost frame past `place`, and the library's own if that one is torch's."""
    frames: tuple[Frame, ...] = ()
    """The whole traceback, as it is stored."""

    @classmethod
    def of(cls, frames: Sequence[Frame], folders: Sequence[Path]) -> "FailureSite":
        """Read a stack, outermost frame first. The `folders` hold the workload's files."""
        own = tuple(f"{folder}/" for folder in folders)
        stage, place, library, innermost = "", "", None, None
        for frame in frames:
            if frame.file.startswith(own):
                # The outermost method names the stage, except that `load` counts within `setup`.
                if not stage or (stage, frame.function) == ("setup", "load"):
                    stage = frame.function if _STAGE.fullmatch(frame.function) else ""
                place, library, innermost = f"{frame.file}, line {frame.line}", None, None
            elif _KERNREG.search(frame.file):
                stage, place, library, innermost = "", "", None, None
            elif not _NEUTRAL.search(frame.file):
                library = innermost = frame
            elif not (_PLUMBING.search(frame.file) or frame.file.endswith("/kernreg/workload.py")):
                innermost = frame
        inner = list(dict.fromkeys(filter(None, (innermost, library))))
        return cls(stage, place, bool(library), _stored(inner, folders), _stored(frames, folders))

    @classmethod
    def of_error(cls, error: BaseException, folders: Sequence[Path]) -> "FailureSite":
        if isinstance(error, Mistake):
            return cls(error.stage, error.place)
        earlier: list[Frame] = []
        for cause in reversed(_chain(error)[1:]):
            if frames := _frames_of(cause):
                raised = clipped(f"{type(cause).__name__}: {cause}")
                earlier += [*frames[:-1], frames[-1]._replace(raised=raised)]
        frames = _frames_of(error)
        return replace(cls.of(frames, folders), frames=_stored([*earlier, *frames], folders))

    @property
    def fault(self) -> Fault:
        if not (self.place or self.in_library):
            return Fault.MACHINE
        # Compiled code leaves no frame, so the timed call and the import count as the library's.
        if self.stage in ("", "load") or self.stage.startswith("time_"):
            return Fault.LIBRARY
        return Fault.LIBRARY if self.in_library and self.stage != "reference" else Fault.WORKLOAD

    def failure(self, cause: str, fault: Fault, *, provisional: bool = False) -> Problem:
        """Return a failure whose reason gives the cause, the place, and any known cure."""
        where = f"({self.place})" if self.place else ""
        if self.stage:
            where = f"in {self.stage.replace('<module>', 'its import')} ({self.place})"
        cure, cause = cure_for(cause), cause.rstrip()
        if self.inner:
            cause += f" ({', called from '.join(map(str, self.inner))})"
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


def machine_failure(cause: str) -> Problem:
    """Return a failure of the machine that has no stack, and that ends the worker."""
    return replace(FailureSite().failure(cause, Fault.MACHINE), fatal=True)


def problem_of(error: BaseException, folders: Sequence[Path], *, sticky: bool = False) -> Problem:
    """A `sticky` error is one that has corrupted the CUDA context."""
    if isinstance(error, Skip | WrongOutput):
        outcome = Outcome.SKIPPED if isinstance(error, Skip) else Outcome.WRONG
        return Problem(outcome, str(error), fatal=sticky)

    site, chain = FailureSite.of_error(error, folders), _chain(error)
    cause, fault = f"{type(error).__name__}: {error}", site.fault
    if not cure_for(cause):  # A library may wrap the driver's error in one of its own.
        cause += next((f", after {inner}" for inner in chain if cure_for(str(inner))), "")
    no_memory = any(isinstance(e, MemoryError) or _OUT_OF_MEMORY.search(str(e)) for e in chain)
    remedy = next((words for sign, words in _AUTOGRAD_REMEDIES.items() if sign in cause), "")
    if isinstance(error, Mistake):
        cause, fault = str(error), Fault.WORKLOAD
    elif isinstance(error, NothingLaunched):
        cause, fault = str(error), Fault.LIBRARY
    elif fault is not Fault.WORKLOAD and (missing := _missing_package(error)):
        cause, fault = f"{missing}. Add its package to `requires` in library.toml", Fault.MACHINE
    elif any(map(_is_broken_machine, chain)) or (no_memory and fault is not Fault.LIBRARY):
        fault = Fault.MACHINE
    elif site.place and remedy:
        cause, fault = f"{cause.rstrip('.')}. {remedy}", Fault.WORKLOAD
    elif site.place and not site.in_library and _is_typo(error):
        fault = Fault.WORKLOAD
    elif sticky and site.stage != "reference":
        fault = Fault.LIBRARY  # A kernel's fault surfaces at whichever line next waits for it.

    # A JIT that cannot build, or an import that fails, may only lack something that can be added.
    may_pass_later = site.stage in ("<module>", "load", "setup") or any(
        isinstance(e, subprocess.CalledProcessError) or _COMPILER.search(str(e)) for e in chain
    )
    problem = site.failure(cause, fault, provisional=may_pass_later)
    # Whatever took the memory may still hold it, so the worker is replaced.
    return replace(problem, fatal=no_memory or sticky, out_of_memory=no_memory)


def finite(value: Any, where: Any, method: str) -> float:
    """Return the value that a benchmark's method gave as a finite float, or raise Mistake."""
    with suppress(TypeError, ValueError, OverflowError, RuntimeError):
        if math.isfinite(float(value)):
            return float(value)
    raise Mistake(f"it gives {clipped(repr(value), 60)}, which is no finite number.", where, method)


def short_path(file: str, folders: Sequence[Path]) -> str:
    """Return the path from the name of one of these folders, or from the package that holds it."""
    for folder in folders:
        if Path(file).is_relative_to(folder):
            return str(Path(file).relative_to(folder.parent))
    return _IMPORT_ROOT.sub("", file) if _IMPORT_ROOT.match(file) else Path(file).name


def _frames_of(error: BaseException) -> list[Frame]:
    walk = traceback.walk_tb(error.__traceback__)
    return [Frame(f.f_code.co_filename, line or 0, f.f_code.co_name) for f, line in walk]


def _stored(frames: Sequence[Frame], folders: Sequence[Path]) -> tuple[Frame, ...]:
    """Add each frame's code, and drop its folders. kernreg's frames stay if there is no other."""
    others = [f for f in frames if not (_KERNREG.search(f.file) or _PLUMBING.search(f.file))]
    return tuple(
        frame._replace(
            file=short_path(frame.file, folders),
            code=clipped(linecache.getline(frame.file, frame.line).strip()),
        )
        for frame in (others or frames)[-_MOST_FRAMES:]
    )


def _chain(error: BaseException | None) -> list[BaseException]:
    """Return the error and those that led to it, since libraries wrap errors in their own."""
    chain = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def _is_broken_machine(error: BaseException) -> bool:
    disk = is_full_disk(str(error)) or (isinstance(error, OSError) and error.errno in _BROKEN_DISK)
    return disk or bool(_BROKEN_MACHINE.search(str(error)))


def _missing_package(error: BaseException) -> str:
    """A library is installed without its requirements, so a missing package is not its fault."""
    for link in _chain(error) if isinstance(error, ImportError) else ():
        if isinstance(link, ModuleNotFoundError) and str(link) == f"No module named {link.name!r}":
            parent = sys.modules.get(str(link.name).rpartition(".")[0])
            if not getattr(parent, "__file__", None):  # The parent is none, or a namespace.
                return f"ModuleNotFoundError: {link}"
    return ""


def _is_typo(error: BaseException) -> bool:
    """Return whether a name is wrong that no version of the library could have removed."""
    if isinstance(error, AttributeError):
        owner = error.obj.__name__ if inspect.ismodule(error.obj) else type(error.obj).__module__
        return isinstance(error.obj, Workload) or bool(_TORCH.match(owner))
    return isinstance(error, NameError)


def _definition(where: Any, member: str) -> str:
    """Return the file and line of a class or function, or of a member that it has or inherits."""
    owners = (owner for owner in getattr(where, "__mro__", ()) if owner is not Workload)
    owner = next((owner for owner in owners if member in vars(owner)), where)
    try:
        lines, first = inspect.getsourcelines(owner)
    except (OSError, TypeError):  # The class was made at run time.
        return ""
    defines = re.compile(rf"[^#]*\b{member}\b(\(|[^(#]*=)").match
    offset = next((index for index, line in enumerate(lines) if member and defines(line)), 0)
    return f"{inspect.getsourcefile(owner)}, line {first + offset}"
