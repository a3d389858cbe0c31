"""Finding the package that causes a change, by changing one package at a time."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from packaging.version import Version

from kernreg.environment.host import TORCH_EXTENSIONS
from kernreg.errors import KernregError
from kernreg.jobs.pairs import Pairs, SideBySide
from kernreg.jobs.pins import is_beneath_engine
from kernreg.measure.conditions import portable
from kernreg.measure.suites import Suites
from kernreg.model.blame import THE_REST, Blame, Difference, Effect, Part
from kernreg.model.measurement import STACK, STEP_TIME, Case
from kernreg.model.overrides import Overrides, Pin
from kernreg.model.revision import Revision
from kernreg.verdict.blame import effect_of, has_moved
from kernreg.verdict.changes import Change


def blamed(
    pairs: Pairs, base: Revision, head: Revision, changes: Sequence[Change], of_upgrade: bool
) -> list[Change]:
    """Add blame to the changes that moved. An engine's step counts only if its wall time moved."""
    moved = {change.case: change for change in changes if has_moved(change)}
    steps = {
        case: change
        for case, change in moved.items()
        if pairs.session.is_step(case)
        and replace(case, benchmark=f"{case.workload}.{STEP_TIME}") in moved
    }
    kernels = {case: change for case, change in moved.items() if not pairs.session.is_step(case)}
    blame = partial(blame_library, pairs, pairs.session.suites, (base, head))
    blames = blame(kernels, whole=False) | blame(steps, whole=True, only_kernels=of_upgrade)
    return [replace(change, blame=blames.get(change.case)) for change in changes]


def one_at_a_time(
    pairs: SideBySide,
    ends: tuple[Revision, Revision],
    differences: Sequence[Difference],
    base_with: Callable[[Collection[Difference]], Revision],
    moved: Mapping[Case, Change],
) -> dict[Case, Blame]:
    """Try each difference first, on the base. If that explains too little, also try each last.

    `base_with` returns the base with some of the differences applied.
    """

    def effects(before: Revision, after: Revision, cases: Collection[Case]) -> dict[Case, Effect]:
        try:
            trials = {c.case: c for c in pairs.judge(before, after, [*cases])}
        except KernregError as error:
            return dict.fromkeys(cases, Effect(None, problem=portable(str(error))))
        return {case: effect_of(trials.get(case), moved[case]) for case in cases}

    if len(differences) < 2:  # The comparison itself has changed one thing at a time.
        return {case: Blame((Part(d, Effect(1)),)) for d in differences for case in moved}
    first = {d: effects(ends[0], base_with({d}), moved) for d in differences}
    blames = {case: Blame(tuple(Part(d, first[d][case]) for d in differences)) for case in moved}
    if rest := [case for case in moved if not blames[case].explained]:
        last = {d: effects(base_with({*differences} - {d}), ends[1], rest) for d in differences}
        for case in rest:
            blames[case] = Blame(tuple(Part(d, first[d][case], last[d][case]) for d in differences))
    return blames


def blame_library(
    pairs: SideBySide,
    suites: Suites,
    ends: tuple[Revision, Revision],
    moved: Mapping[Case, Change],
    *,
    whole: bool,
    only_kernels: bool = False,
) -> dict[Case, Blame]:
    """Try the library's two versions, and each dependency that differs between them.

    With `whole`, the versions run in whole environments, as an engine does. The sides of an upgrade
    pin too many packages to try each, so with `only_kernels` the others go with the release.
    """
    (base, head), library = ends, suites.library
    if not moved or pairs.install_error(head, [*moved]):
        return {}

    def is_tried(name: str) -> bool:
        return not only_kernels or is_beneath_engine(library, name)

    def untried_pins(side: Revision) -> Overrides:
        pins = (pin for pin in side.overrides.pins if not is_tried(pin.name))
        return Overrides(tuple(pins), index=side.overrides.index)

    tracked = library.distribution_of(head)
    asked = library.overrides | base.overrides | head.overrides
    named = {*filter(is_tried, asked.names), *(STACK if asked.pinned else ())} - {tracked}
    # A package that only one side's stack brings may be the host's on the other side.
    recorded = named.union(*(suites.versions(side, whole=whole) for side in ends))
    found = (suites.versions(side, recorded, whole=whole) for side in ends)
    before, after = ({n: side[n] for n in filter(is_tried, side)} for side in found)
    # A package that only one release requires goes with that release, and torchvision with torch.
    names = (before.keys() & after.keys()).difference(TORCH_EXTENSIONS) | named
    release = Difference(tracked, base.short_name, head.short_name)
    if release.before == release.after and untried_pins(base) != untried_pins(head):
        release = THE_REST
    candidates = (release, *(Difference(n, before.get(n), after.get(n)) for n in sorted(names)))
    differences = [candidate for candidate in candidates if candidate.before != candidate.after]

    def base_with(applied: Collection[Difference]) -> Revision:
        new = {difference.distribution for difference in applied}
        held = {*named, *(difference.distribution for difference in differences)}
        versions = {name: (after if name in new else before).get(name) for name in held}
        pins = (Pin(name, Version(version)) for name, version in versions.items() if version)
        side = head if release in applied else base
        return replace(side, overrides=untried_pins(side) | Overrides.of(pins))

    return one_at_a_time(pairs, ends, differences, base_with, moved)
