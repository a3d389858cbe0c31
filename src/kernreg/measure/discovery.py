"""Finding a library's workloads and cases, without running them."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kernreg import limits
from kernreg.config.asv_keys import default_timeout
from kernreg.config.library import Library
from kernreg.config.schema import line_of
from kernreg.environment.installation import Installation
from kernreg.environment.installs import Environments, why_not_whole
from kernreg.environment.remembered import remember
from kernreg.errors import InstallError, KernregError, did_you_mean
from kernreg.measure import process
from kernreg.measure.installed import retry_with_packages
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
# A module that -b does not name is passed over if its import takes more than these seconds.
_PATIENCE = 2
PASSED_OVER = Problem(Outcome.SKIPPED, "")


class Listing(NamedTuple):
    specs: tuple[WorkloadSpec, ...]
    problems: dict[str, Problem]
    """The problem of each module that is left out. The suite's own package has the name ""."""


def discover(
    library: Library,
    gpu: Gpu | None,
    environments: Environments,
    named: Sequence[Revision] = (),
    *,
    twice: bool = False,
    patterns: Sequence[str] = (),
) -> Catalog:
    """Nothing is installed for this, unless a module of workloads imports more than torch.

    With `twice`, a second process must give the shapes the same names. A module that the `patterns`
    of -b do not name is left out if it is slow to import.
    """
    suite, installation = suite_of(library), Installation(Path(sys.executable))
    unnamed = unnamed_modules(suite, patterns, [script.name for script in library.scripts])
    suite = replace(suite, optional=frozenset(unnamed))
    listing = describe(suite, gpu, installation)
    if any(problem.missing_module for problem in listing.problems.values()):
        with suppress(InstallError) if listing.specs or library.scripts else nullcontext():
            listing, installation = _describe_installed(library, suite, gpu, environments, named)
    specs, problems = (
        describe(suite, gpu, installation, listing) if twice and listing.specs else listing
    )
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


def _describe_installed(
    library: Library,
    suite: Suite,
    gpu: Gpu | None,
    environments: Environments,
    named: Sequence[Revision],
) -> tuple[Listing, Installation]:
    """Use the first version with which every module imports, or else the one with fewest errors."""

    def attempt(owner: Library, revision: Revision) -> tuple[Listing, Installation]:
        installation = environments.install(owner, revision)
        return describe(suite, gpu, installation), installation

    def supply(owner: Library, revision: Revision, tried: tuple[Listing, Installation]) -> bool:
        return environments.supply(owner, revision, [p.reason for p in tried[0].problems.values()])

    found: list[tuple[Listing, Installation]] = []
    errors = []
    for version in _versions_to_try(library, environments, named):
        try:
            found.append(retry_with_packages(partial(attempt, *version), partial(supply, *version)))
        except InstallError as error:
            errors.append(error)
        if found and not _broken(found[-1][0].problems):
            break
    if not found:
        raise errors[0]
    best = min(found, key=lambda tried: ("" in tried[0].problems, len(tried[0].problems)))
    remember(environments.cache, library, best[1])
    return best


def _versions_to_try(
    library: Library, environments: Environments, named: Sequence[Revision]
) -> Iterator[tuple[Library, Revision]]:
    """Yield the newest version, the two ends of those `named`, and then ever older stored ones."""
    yield (newest := environments.newest(library))
    measured: list[Revision] = []
    with suppress(KernregError):
        hashes = Store.of(library).branch.measured()
        measured = [r for r in stored_history(library).revisions if r.commit[:8] in hashes]
    leaps = [measured[-(2**power)] for power in range(len(measured).bit_length())]
    others = dict.fromkeys([*named[-1:], *named[:1], *leaps, *measured[:1]])
    yield from ((library, revision) for revision in others if revision != newest[1])


def catalog_of(
    library: Library,
    specs: Iterable[WorkloadSpec],
    problems: Mapping[str, Problem],
    gpu: Gpu | None = None,
) -> Catalog:
    """Return the catalog of these workloads and of the library's scripts."""
    workloads = {spec.name: spec for spec in specs}
    for name, spec in workloads.items():
        if spec.style is Style.ENGINE and (reason := why_not_whole(library)):
            workloads[name] = replace(spec, inapplicable=reason)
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
    broken = _broken(problems)
    models = [library.shaping.model] if library.shaping.model else library.models
    return Catalog(
        library.name,
        workloads,
        broken={m: f"Fix the workloads of {library.name}: {problems[m].reason}" for m in broken},
        narrowed=bool(library.shaping),
        asked={name: list(map(name_of, values)) for name, values in library.shaping.params.items()},
        passed_over=tuple(module for module in problems if module not in broken),
        model_notes=tuple(note for model in models for note in model.notes),
    )


def _broken(problems: Mapping[str, Problem]) -> list[str]:
    return [module for module, problem in problems.items() if problem is not PASSED_OVER]


def describe(
    suite: Suite,
    gpu: Gpu | None,
    installation: Installation,
    earlier: Listing | None = None,
    env: Mapping[str, str] | None = None,
) -> Listing:
    """Import the suite's modules in a worker, and start a new worker if one of them kills it."""
    specs, problems = earlier or ((), {})
    # A fixed seed orders the values of a set alike in every run. A second listing gets another
    # seed, to expose shapes that depend on it.
    seconds, env = _import_seconds(), {**(env or {}), "PYTHONHASHSEED": "1" if specs else "0"}
    while "" not in problems:  # Every module needs the suite's own package.
        modules = [module for module in suite.modules if module not in problems]
        modules.sort(key=suite.optional.__contains__)
        with closing(process.launch(installation, env)) as worker:
            for module in modules:
                optional = module in suite.optional
                limit = min(seconds, _PATIENCE) if optional else seconds
                if problem := worker.ask(Import(suite, module), limit):
                    passed_over = optional and problem.timed_out
                    problems[module] = PASSED_OVER if passed_over else _located(module, problem)
                    if problem.fatal or not module:
                        break
            else:
                imported = tuple(module for module in modules if module not in problems)
                answer = worker.ask(Describe(suite, imported, gpu, specs), seconds)
                if not isinstance(answer, Problem):
                    return Listing(answer, problems)
                problems[""] = _located("", answer)
    return Listing((), problems)


def _located(module: str, problem: Problem) -> Problem:
    """Name the module in the reason, since a worker that hangs or dies may leave no traceback."""
    doing = f"importing the module {module}" if module else "listing them"
    reason = f"{doing}: {problem.reason}" if problem.fatal else problem.reason
    if problem.timed_out:
        reason += f". Move slow work into `load` or `setup`, or raise {_IMPORT_TIMEOUT}."
    return replace(problem, reason=reason)


def _import_seconds() -> float:
    text = os.environ.get(_IMPORT_TIMEOUT) or str(limits.IMPORT)
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise KernregError(f"{_IMPORT_TIMEOUT} is {text!r}. Set it to a number of seconds.")


def suite_of(library: Library) -> Suite:
    borrowed = tuple(
        Borrowed(lender.folder.name, lender.suite, modules, revision.short_name)
        for lender, revision, modules in library.lenders
    )
    params = {**({} if library.shaping.model else library.params), **library.shaping.params}
    suite = Suite(
        library.suite,
        params,
        library.common,
        named_values=library.named_values,
        timeout=default_timeout(library),
    )
    for lender in borrowed:
        if lender.name in suite.modules:
            raise KernregError(
                f"Rename {lender.name} in {library.suite}, since [borrow] takes that name."
            )
        known = Suite(lender.folder, {}).modules[1:]
        if (name := min({*lender.chosen}.difference(known), default=None)) is not None:
            raise KernregError(
                f"Fix [borrow] in {library.settings_file}: {lender.name} has no module of "
                f"workloads {name!r}.{did_you_mean(name, known)}"
            )
    return replace(
        suite, borrowed=borrowed, models=library.models, only_model=library.shaping.model
    )
