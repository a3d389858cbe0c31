"""Finding a library's workloads and cases, without running them."""

import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from kernreg import limits
from kernreg.config.asv_keys import default_timeout
from kernreg.config.library import Library
from kernreg.config.schema import line_of
from kernreg.environment.installation import Installation
from kernreg.environment.installs import Environments, why_not_whole
from kernreg.environment.remembered import remember
from kernreg.errors import InstallError, KernregError, did_you_mean
from kernreg.measure import process
from kernreg.measure.selection import unnamed_modules
from kernreg.model.catalog import Catalog
from kernreg.model.measurement import Gpu, Outcome
from kernreg.model.revision import Revision
from kernreg.model.specs import Style, WorkloadSpec
from kernreg.results.branch import stored_history
from kernreg.results.store import Store
from kernreg.worker.messages import Borrowed, Describe, Import, Problem, Suite
from kernreg.worker.shapes import name_of
from kernreg.workload import NO_MODEL

_IMPORT_TIMEOUT = "KERNREG_IMPORT_TIMEOUT"
# The seconds that a command waits for a module which it probably has no use for.
_PATIENCE = 2
# The problem of such a module, once it has taken longer.
PASSED_OVER = Problem(Outcome.SKIPPED, "")

# The workloads, and the problem of each module that is left out.
Listed = tuple[tuple[WorkloadSpec, ...], dict[str, Problem]]
_Installed = tuple[tuple[WorkloadSpec, ...], dict[str, Problem], Installation]


def discover(
    library: Library,
    gpu: Gpu | None,
    environments: Environments,
    named: Sequence[Revision] = (),
    *,
    twice: bool = False,
    patterns: Sequence[str] = (),
) -> Catalog:
    """Needs nothing installed, unless a module of workloads imports more than torch.

    With `twice`, a second process must give the shapes the same names. A module that the `patterns`
    of -b do not name is left out if it is slow to import.
    """
    suite, installation = suite_of(library), Installation(Path(sys.executable))
    unnamed = unnamed_modules(suite, patterns, [script.name for script in library.scripts])
    suite = replace(suite, optional=frozenset(unnamed))
    specs, problems = describe(suite, gpu, installation)
    if any(problem.missing_module for problem in problems.values()):
        with suppress(InstallError) if specs or library.scripts else nullcontext():
            specs, problems, installation = _as_installed(library, suite, gpu, environments, named)
    if twice and specs:
        specs, problems = describe(suite, gpu, installation, (specs, problems))
    catalog = catalog_of(library, specs, problems, gpu)
    if catalog.broken and not catalog.workloads:
        raise KernregError("\n".join(catalog.errors))
    known = {name for spec in specs for name in spec.param_names}
    if not problems and (name := min(suite.params.keys() - known, default="")):
        place = "--param"
        if name not in library.shaping.params:
            place = f"{library.settings_file}, line {line_of(library.settings_file, name)}"
        raise KernregError(
            f"Fix {place}: it sets the parameter {name!r}, which no workload has."
            f"{did_you_mean(name, known)}"
        )
    return catalog


def _as_installed(
    library: Library,
    suite: Suite,
    gpu: Gpu | None,
    environments: Environments,
    named: Sequence[Revision],
) -> _Installed:
    """With the first version under which every module imports, or else with the best."""
    listings, errors = [], []
    for owner, revision in _versions(library, environments, named):
        try:
            listings.append(_with_version(suite, gpu, environments, owner, revision))
        except InstallError as error:
            errors.append(error)
        if listings and not _broken(listings[-1][1]):
            break
    if not listings:
        raise errors[0]
    best = min(listings, key=lambda each: ("" in each[1], len(each[1])))
    remember(environments.cache, library, best[2])
    return best


def _versions(
    library: Library, environments: Environments, named: Sequence[Revision]
) -> Iterator[tuple[Library, Revision]]:
    """The newest, the ends of those that a command names, then ever older measured ones."""
    yield (newest := environments.newest(library))
    measured: list[Revision] = []
    with suppress(KernregError):
        hashes = Store.of(library).branch.measured()
        measured = [e for e in stored_history(library).revisions if e.commit[:8] in hashes]
    leaps = [measured[-(2**power)] for power in range(len(measured).bit_length())]
    others = dict.fromkeys([*named[-1:], *named[:1], *leaps, *measured[:1]])
    yield from ((library, each) for each in others if each != newest[1])


def _with_version(
    suite: Suite,
    gpu: Gpu | None,
    environments: Environments,
    owner: Library,
    revision: Revision,
) -> _Installed:
    while True:
        installation = environments.install(owner, revision)
        specs, problems = describe(suite, gpu, installation)
        with suppress(InstallError):
            if environments.supply(owner, revision, (each.reason for each in problems.values())):
                continue
        return specs, problems, installation


def catalog_of(
    library: Library,
    specs: Iterable[WorkloadSpec],
    problems: Mapping[str, Problem],
    gpu: Gpu | None = None,
) -> Catalog:
    """With the library's scripts."""
    said = {
        m: f"Fix the workloads of {library.name}: {p.reason}" for m, p in _broken(problems).items()
    }
    asked = {name: list(map(name_of, values)) for name, values in library.shaping.params.items()}
    workloads = {spec.name: spec for spec in specs}
    for spec in (spec for spec in workloads.values() if spec.style is Style.ENGINE):
        workloads[spec.name] = replace(
            spec, inapplicable=why_not_whole(library) or spec.inapplicable
        )
    inapplicable = NO_MODEL if library.shaping.model else ""
    for script in library.scripts:
        if any(f"{name}.".startswith(f"{script.name}.") for name in workloads):
            raise KernregError(
                f"Fix {library.settings_file}: a module of workloads has the name {script.name} "
                f"too. Give the script {script.path} another `name`."
            )
        workloads[script.name] = script.spec(
            on_gpu=bool(gpu), inapplicable=inapplicable, timeout=default_timeout(library)
        )
    models = [library.shaping.model] if library.shaping.model else library.models
    return Catalog(
        library.name,
        workloads,
        said,
        bool(library.shaping),
        asked,
        tuple(module for module in problems if module not in said),
        model_notes=tuple(note for model in models for note in model.notes),
    )


def _broken(problems: Mapping[str, Problem]) -> dict[str, Problem]:
    return {module: p for module, p in problems.items() if p is not PASSED_OVER}


def describe(
    suite: Suite,
    gpu: Gpu | None,
    installation: Installation,
    earlier: Listed | None = None,
    env: Mapping[str, str] | None = None,
) -> Listed:
    """The fixed seed gives values that come out of a set the same order in every run."""
    specs, problems = earlier or ((), {})
    seconds, env = _import_seconds(), {**(env or {}), "PYTHONHASHSEED": "1" if specs else "0"}
    while "" not in problems:  # every module needs the suite's own
        modules = [each for each in suite.modules if each not in problems]
        modules.sort(key=suite.optional.__contains__)
        with closing(process.launch(installation, env)) as worker:
            for module in modules:
                optional = module in suite.optional
                limit = min(seconds, _PATIENCE) if optional else seconds
                if problem := worker.ask(Import(suite, module), limit):
                    passed_over = optional and problem.timed_out
                    problems[module] = PASSED_OVER if passed_over else _named(module, problem)
                    if problem.fatal or not module:
                        break
            else:
                sound = tuple(each for each in modules if each not in problems)
                answer = worker.ask(Describe(suite, sound, gpu, specs), seconds)
                if not isinstance(answer, Problem):
                    return answer, problems
                problems[""] = _named("", answer)
    return (), problems


def _named(module: str, problem: Problem) -> Problem:
    """A worker that hangs or dies may leave no line of the module to show for it."""
    what = f"importing the module {module}" if module else "listing them"
    reason = f"{what}: {problem.reason}" if problem.fatal else problem.reason
    if problem.timed_out:
        reason += f". Move slow work into `load` or `setup`, or raise {_IMPORT_TIMEOUT}."
    return replace(problem, reason=reason)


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
    own = Suite(
        library.suite,
        params,
        library.common,
        named_values=library.named_values,
        timeout=default_timeout(library),
    )
    for each in borrowed:
        if each.name in own.modules:
            raise KernregError(
                f"Rename {each.name} in {library.suite}, for [borrow] takes that name."
            )
        known = Suite(each.folder, {}).modules[1:]
        if (name := min({*each.chosen}.difference(known), default=None)) is not None:
            raise KernregError(
                f"Fix [borrow] in {library.settings_file}: {each.name} has no module of workloads "
                f"{name!r}.{did_you_mean(name, known)}"
            )
    return replace(own, borrowed=borrowed, models=library.models, only_model=library.shaping.model)
