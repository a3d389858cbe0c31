"""What became of a kernel between two revisions, in words."""

import math
from collections.abc import Callable, Iterator, Sequence

from kernreg.model.kernels import short_name
from kernreg.model.measurement import Kernel, LaunchConfig
from kernreg.report.units import duration
from kernreg.verdict.attribution import KernelChange

_AMOUNTS = {
    "instructions": "instruction{}",
    "registers": "register{}",
    "local": "byte{} of local memory",
    "shared": "byte{} of shared memory",
}


def in_words(change: KernelChange, name: Callable[[str], str] = short_name) -> str:
    before, after = change
    if before and after:
        said = f"{_moved(change)}: {cost(before)} → {cost(after)}{how(before, after)}"
    else:
        said = f"{'vanished' if before else 'appeared'}: {cost(change.latest)}"
    return f"Kernel {name(change.latest.name)} {said}."


def briefly(changes: Sequence[KernelChange]) -> str:
    if all(first := changes[0]):
        return f"kernel {short_name(first.latest.name)} {_moved(first)}"
    came = any(not change.before for change in changes)
    went = any(not change.after for change in changes)
    if came and went:
        return "another kernel is launched"
    return "an extra kernel is launched" if came else "a kernel is no longer launched"


def cost(kernel: Kernel) -> str:
    count = f"{kernel.launches:,.0f}" if kernel.launches >= 100 else f"{kernel.launches:.3g}"
    return duration(kernel.seconds) + ("" if count in ("0", "1") else f" in {count} launches")


def extents(sizes: Sequence[int]) -> str:
    return "×".join(map(str, sizes)) or "any"


def _moved(change: KernelChange) -> str:
    return "slowed" if change.gain > 0 else "sped up"


def is_unchanged(before: Kernel, after: Kernel) -> bool:
    """Return True if the same known machine code is launched as often, and in the same sizes."""
    as_often = math.isclose(before.launches, after.launches, rel_tol=1e-4)
    return bool(before.config == after.config and after.config and after.config.code and as_often)


def how(before: Kernel, after: Kernel) -> str:
    if is_unchanged(before, after):
        return ", with the same code and sizes: the arguments or the machine changed"
    clauses = ["other template arguments or parameters"] if before.name != after.name else []
    if (then := before.config) and (now := after.config):
        clauses += differences(then, now)
    return f", with {', '.join(clauses)}" if clauses else ""


def differences(then: LaunchConfig, now: LaunchConfig) -> Iterator[str]:
    if not (then.code and now.code):
        then = then._replace(instructions=now.instructions)
    elif then.code != now.code and then.instructions == now.instructions:
        yield "different machine code of the same length"
    for field, noun in _AMOUNTS.items():
        if (old := getattr(then, field)) != (new := getattr(now, field)):
            count, word = abs(new - old), "more" if new > old else "fewer"
            yield f"{count:,} {word} {noun.format('s' if count > 1 else '')} ({old:,} → {new:,})"
    for field in ("grid", "block"):
        if (old := getattr(then, field)) != (new := getattr(now, field)):
            yield f"another {field} ({extents(old)} → {extents(new)})"
