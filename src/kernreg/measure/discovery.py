"""Finding a library's workloads and cases, without running them."""

import math
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from kernreg import limits
from kernreg.config.library import Library
from kernreg.config.schema import line_of
from kernreg.environment.installation import Installation
from kernreg.environment.installs import Environments
from kernreg.errors import InstallError, KernregError, did_you_mean
from kernreg.measure import process
from kernreg.model.catalog import Catalog
from kernreg.model.measurement import Gpu
from kernreg.model.specs import WorkloadSpec
from kernreg.worker.messages import Borrowed, Describe, Import, Problem, Suite
from kernreg.worker.shapes import name_of

_IMPORT_TIMEOUT = "KERNREG_IMPORT_TIMEOUT"

# The workloads, and the problem of each module that is left out.
_Listed = tuple[tuple[WorkloadSpec, ...], dict[str, Problem]]


def discover(
    library: Library, gpu: Gpu | None, environments: Environments, *, twice: bool = False
) -> Catalog:
    """Needs nothing installed, unless a module of workloads imports more than torch.

    With `twice`, a second process must give the shapes the same names.
    """
    suite, installation = suite_of(library), Installation(Path(sys.executable))
    specs, problems = describe(suite, gpu, installation)
    if any(problem.missing_module for problem in problems.values()):
        with suppress(InstallError) if specs or library.scripts else nullcontext():
            specs, problems, installation = _as_installed(library, gpu, environments)
    if twice and specs:
        specs, problems = describe(suite, gpu, installation, (specs, problems))
    catalog = catalog_of(library, specs, problems, gpu)
    if catalog.broken and not catalog.workloads:
        raise KernregError("\n".join(catalog.doubts))
    known = {name for spec in specs for name in spec.param_names}
    if not problems and (name := min(suite.params.keys() - known, default="")):
        place = "--param"
        if name not in library.shaping.params:
            place = f"{library.settings}, line {line_of(library.settings, name)}"
        raise KernregError(
            f"Fix {place}: it sets the parameter {name!r}, which no workload has."
            f"{did_you_mean(name, known)}"
        )
    return catalog


def _as_installed(
    library: Library, gpu: Gpu | None, environments: Environments
) -> tuple[tuple[WorkloadSpec, ...], dict[str, Problem], Installation]:
    """With its newest version."""
    while True:
        installation = environments.install_newest(library)
        specs, problems = describe(suite_of(library), gpu, installation)
        reasons = (problem.reason for problem in problems.values())
        with suppress(InstallError):
            if environments.supply(*environments.newest(library), reasons):
                continue
        return specs, problems, installation


def catalog_of(
    library: Library,
    specs: Iterable[WorkloadSpec],
    problems: Mapping[str, Problem],
    gpu: Gpu | None = None,
) -> Catalog:
    """With the library's scripts."""
    said = {m: f"Fix the workloads of {library.name}: {p.reason}" for m, p in problems.items()}
    asked = {name: list(map(name_of, values)) for name, values in library.shaping.params.items()}
    workloads = {spec.name: spec for spec in specs}
    inapplicable = "its shapes come from no model" if library.shaping.model else ""
    for script in library.scripts:
        if any(f"{name}.".startswith(f"{script.name}.") for name in workloads):
            raise KernregError(
                f"Fix {library.settings}: a module of workloads has the name {script.name} too. "
                f"Give the script {script.path} another `name`."
            )
        workloads[script.name] = script.spec(on_gpu=bool(gpu), inapplicable=inapplicable)
    return Catalog(library.name, workloads, said, bool(library.shaping), asked)


def describe(
    suite: Suite, gpu: Gpu | None, installation: Installation, earlier: _Listed | None = None
) -> _Listed:
    """The fixed seed gives values that come out of a set the same order in every run."""
    seconds, env = _import_seconds(), {"PYTHONHASHSEED": "1" if earlier else "0"}
    specs, problems = earlier or ((), {})
    while "" not in problems:  # every module needs the suite's own
        modules = [each for each in suite.modules if each not in problems]
        with closing(process.launch(installation, env)) as worker:
            for module in modules:
                if problem := worker.ask(Import(suite, module), seconds):
                    problems[module] = _with_remedy(problem)
                    if problem.fatal or not module:
                        break
            else:
                sound = tuple(each for each in modules if each not in problems)
                answer = worker.ask(Describe(suite, sound, gpu, specs), seconds)
                if not isinstance(answer, Problem):
                    return answer, problems
                problems[""] = _with_remedy(answer)
    return (), problems


def _with_remedy(problem: Problem) -> Problem:
    remedy = f". Move slow work into `load` or `setup`, or raise {_IMPORT_TIMEOUT}."
    return replace(problem, reason=problem.reason + remedy * problem.timed_out)


def _import_seconds() -> float:
    text = os.environ.get(_IMPORT_TIMEOUT) or str(limits.IMPORT)
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise KernregError(f"{_IMPORT_TIMEOUT} is {text!r}. Set it to a number of seconds.")
    return seconds


def suite_of(library: Library) -> Suite:
    borrowed = tuple(
        Borrowed(lender.folder.name, lender.suite, modules, revision.short_name)
        for lender, revision, modules in library.lenders
    )
    params = {**({} if library.shaping.model else library.params), **library.shaping.params}
    own = Suite(library.suite, params, library.common)
    for each in borrowed:
        if each.name in own.modules:
            raise KernregError(
                f"Rename {each.name} in {library.suite}, for [borrow] takes that name."
            )
        known = Suite(each.folder, {}).modules[1:]
        if (name := min({*each.chosen}.difference(known), default=None)) is not None:
            raise KernregError(
                f"Fix [borrow] in {library.settings}: {each.name} has no module of workloads "
                f"{name!r}.{did_you_mean(name, known)}"
            )
    return replace(own, borrowed=borrowed, models=library.models, only_model=library.shaping.model)
