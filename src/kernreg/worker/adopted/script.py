"""Running a script as Python would, and telling a refusal from a crash."""

import ast
import dis
import gc
import os
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import (
    AbstractContextManager,
    contextmanager,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
)
from dataclasses import replace
from pathlib import Path

from kernreg.errors import Fault
from kernreg.model.measurement import Outcome, Timer
from kernreg.worker.adopted.common import seed
from kernreg.worker.adopted.script_files import ERRORS, PRINTED, is_refusal, last_words, problem_in
from kernreg.worker.messages import Problem, RunScript

# What torch says of a tensor on "cuda" where there is no such device.
_NO_GPU = (
    "not compiled with CUDA",
    "no NVIDIA driver",
    "No CUDA GPUs",
    "No HIP GPUs",
    "0 active drivers",
)


def run(request: RunScript) -> Problem | None:
    file = request.file
    try:
        if _only_defines_tests(file):
            return Problem(Outcome.SKIPPED, "it holds tests for pytest, and times nothing if run")
        with _timers_replaced(request), _as_the_main_program(request):
            runpy.run_path(str(file), run_name="__main__")
    except SystemExit as exit_:
        return _of_exit(exit_.code) if exit_.code else None
    except BaseException as error:
        return _of_error(error, request)
    return None


def _timers_replaced(request: RunScript) -> AbstractContextManager[None]:
    if request.script.columns:
        return nullcontext()
    from kernreg.worker.adopted import script_timers

    return script_timers.replaced(request)


@contextmanager
def _as_the_main_program(request: RunScript) -> Iterator[None]:
    """What its child processes print counts too. Its errors leave the worker's own apart."""
    argv, path, output = sys.argv, sys.path[:], os.dup(1)
    with (
        Path(PRINTED).open("a", buffering=1, encoding="utf-8") as printed,
        Path(ERRORS).open("a", buffering=1, encoding="utf-8", errors="replace") as errors,
        redirect_stdout(printed),
        redirect_stderr(errors),
    ):
        os.dup2(printed.fileno(), 1)
        sys.argv = [str(request.file), *request.script.args]
        sys.path.insert(0, str(request.file.parent))
        gc.enable()
        seed()
        try:
            yield
        finally:
            sys.argv, sys.path[:] = argv, path
            os.dup2(output, 1)
            os.close(output)


def _only_defines_tests(file: Path) -> bool:
    tree = ast.parse(file.read_bytes(), file)
    tests = (isinstance(n, ast.FunctionDef) and n.name.startswith("test_") for n in tree.body)
    idle = (ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign, ast.FunctionDef, ast.ClassDef)
    return any(tests) and all(
        isinstance(n, idle) for n in tree.body[bool(ast.get_docstring(tree)) :]
    )


def _of_exit(code: object) -> Problem:
    words = last_words(Path()) if isinstance(code, int) else str(code)
    if is_refusal(words):
        return Problem(Outcome.SKIPPED, words)
    status = code if isinstance(code, int) else 1
    said = ": ".join(filter(None, [f"the script exited with status {status}", words]))
    return Problem(Outcome.FAILED, said)


def _of_error(error: BaseException, request: RunScript) -> Problem:
    on_cpu = request.timer is Timer.CPU
    if on_cpu and any(sign in str(error) for sign in _NO_GPU):
        return Problem(Outcome.SKIPPED, "needs a GPU, and none is visible here")
    # pytest's way to skip is no Exception.
    if type(error).__name__ in ("Skipped", "SkipTest") or (
        (on_cpu or _is_deliberate(error, request.file)) and is_refusal(str(error))
    ):
        return Problem(Outcome.SKIPPED, str(error))
    problem = problem_in(error, request.file)
    if _is_absent(error):
        return Problem(Outcome.SKIPPED, f"this version lacks what it imports: {problem.reason}")
    if isinstance(error, NameError | SyntaxError) and request.script.in_workspace:
        return replace(problem, fault=Fault.WORKLOAD, provisional=True)
    return replace(problem, provisional=problem.provisional or isinstance(error, ImportError))


def _is_deliberate(error: BaseException, file: Path) -> bool:
    """It comes of a `raise` or an `assert` in the script itself."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if not last or (code := last.tb_frame.f_code).co_filename != str(file):
        return False
    return dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


def _is_absent(error: BaseException) -> bool:
    """The script itself imports a module or a name that a package which is there does not have."""
    if not (isinstance(error, ImportError) and error.name):
        return False
    modules = {
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)
    }
    package = error.name.partition(".")[0]
    within = any(each.partition(".")[0] == package for each in modules)
    return (
        package in sys.modules
        and not within
        and (isinstance(error, ModuleNotFoundError) or "cannot import name" in str(error))
    )
