"""Running a script as Python would, and judging whether its end is a skip or a failure."""

import ast
import dis
import gc
import os
import re
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path

from kernreg.errors import Fault
from kernreg.model.measurement import Outcome, Timer
from kernreg.worker.existing.script_files import (
    ERRORS,
    PRINTED,
    asks_for_other_hardware,
    last_line,
    problem_in,
)
from kernreg.worker.messages import NO_GPU, Problem, RunScript
from kernreg.worker.state import seed_generators

# torch and triton say one of these if a script uses "cuda" on a machine that has no GPU.
_NO_DEVICE = re.compile(
    "not compiled with CUDA|no NVIDIA driver|No (CUDA|HIP) GPUs|0 active drivers"
)


def run(request: RunScript) -> Problem | None:
    file = request.file
    try:
        if _only_defines_tests(file):
            return Problem(Outcome.SKIPPED, "it holds tests for pytest, and times nothing if run")
        with ExitStack() as stack:
            if not request.script.columns:  # A script that prints its own numbers keeps its timers.
                from kernreg.worker.existing import script_timers

                stack.enter_context(script_timers.replaced(request))
            stack.enter_context(_as_the_main_program(request))
            runpy.run_path(str(file), run_name="__main__")
    except SystemExit as exit_:
        return _exit_problem(exit_.code) if exit_.code else None
    except BaseException as error:
        return _error_problem(error, request)
    return None


@contextmanager
def _as_the_main_program(request: RunScript) -> Iterator[None]:
    """Capture the stdout of child processes too. The real stderr stays free for crash reports."""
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
        seed_generators()
        try:
            yield
        finally:
            sys.argv, sys.path[:] = argv, path
            os.dup2(output, 1)
            os.close(output)


def _only_defines_tests(file: Path) -> bool:
    tree = ast.parse(file.read_bytes(), file)
    tests = (isinstance(n, ast.FunctionDef) and n.name.startswith("test_") for n in tree.body)
    inert = (ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign, ast.FunctionDef, ast.ClassDef)
    statements = tree.body[1:] if ast.get_docstring(tree) else tree.body
    return any(tests) and all(isinstance(statement, inert) for statement in statements)


def _exit_problem(code: object) -> Problem:
    words = last_line(Path()) if isinstance(code, int) else str(code)
    if asks_for_other_hardware(words):
        return Problem(Outcome.SKIPPED, words)
    reason = f"the script exited with status {code if isinstance(code, int) else 1}"
    return Problem(Outcome.FAILED, f"{reason}: {words}" if words else reason)


def _error_problem(error: BaseException, request: RunScript) -> Problem:
    on_cpu = request.timer is Timer.CPU
    if on_cpu and _NO_DEVICE.search(str(error)):
        return Problem(Outcome.SKIPPED, NO_GPU)
    # pytest and unittest skip by raising these.
    if type(error).__name__ in ("Skipped", "SkipTest") or (
        (on_cpu or _is_deliberate(error, request.file)) and asks_for_other_hardware(str(error))
    ):
        return Problem(Outcome.SKIPPED, str(error))
    problem = problem_in(error, request.file)
    if _is_missing_api(error):
        return Problem(Outcome.SKIPPED, f"this version lacks what it imports: {problem.reason}")
    if isinstance(error, NameError | SyntaxError) and request.script.in_workspace:
        return replace(problem, fault=Fault.WORKLOAD, provisional=True)
    return replace(problem, provisional=problem.provisional or isinstance(error, ImportError))


def _is_deliberate(error: BaseException, file: Path) -> bool:
    """Return whether the error comes from a `raise` or an `assert` in the script itself."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if not last or (code := last.tb_frame.f_code).co_filename != str(file):
        return False
    return dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


def _is_missing_api(error: BaseException) -> bool:
    """Return whether the script imports a module or a name that an installed package lacks."""
    if not (isinstance(error, ImportError) and error.name):
        return False
    package = error.name.partition(".")[0]
    modules = (f.f_globals.get("__name__", "") for f, _ in traceback.walk_tb(error.__traceback__))
    is_within_package = any(module.partition(".")[0] == package for module in modules)
    is_missing = isinstance(error, ModuleNotFoundError) or "cannot import name" in str(error)
    return is_missing and package in sys.modules and not is_within_package
