"""Parsing a metric's unit, to find its direction and possible values, and to convert it."""

import re
from functools import cache
from typing import NamedTuple

from kernreg.privacy import scrub

# A metric that states no unit has one of these. asv's default is "unit".
_UNSTATED = ("", "unit")
_TIME, _SIZE = "time", "size"
_SECONDS = {
    **dict.fromkeys(("ns", "nsec", "nanosecond"), 1e-9),
    **dict.fromkeys(("us", "µs", "μs", "usec", "microsecond"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
    "day": 86400.0,
}
_DURATION = re.compile(
    r"(?i)(?<![a-z])([nuµm]s|secs?|seconds|(run)?time(raw)?|latency|duration|elapsed)(?![a-z])"
)
_PREFIXED = re.compile(r"(?i)(?:([kmgtp])(i?))?(b|bit|byte|flop|op|cycle|tok|token)")
# Abbreviations that include "per second", such as GBps, TFLOPS, Hz and QPS.
_PER_SECOND = {
    re.compile(r"((?i:[kmgtp]i?)?[bB])ps"): r"\1/s",
    re.compile(r"(?i)([kmgtp]?flop|[kmgtp]op|iop)s"): r"\1/s",
    re.compile(r"(?i)([kmgt]?)hz"): r"\1cycle/s",
    re.compile(r"(?i)([fiqrt])ps"): r"\1/s",
}


class Unit(NamedTuple):
    dimension: tuple[str, ...]
    """The quantity in the numerator, followed by those in the denominator."""
    scale: float
    """The size of the unit in seconds, bytes or single items."""

    @property
    def is_time(self) -> bool:
        """Whether this is a time, or a time per item such as ms/token."""
        return self.dimension[0] == _TIME and _TIME not in self.dimension[1:]

    @property
    def is_rate(self) -> bool:
        return self.dimension[0] != _TIME and _TIME in self.dimension[1:]


@cache
def parse_unit(text: str) -> Unit:
    text = scrub(text)  # Stored units are scrubbed, and must parse like the workload's own.
    # Brackets may hold a divisor, as in "tok/(s*GPU)", a remark, or the unit: "speed (GB/s)".
    words, _, remark = re.sub(r"/\s*\(([^)]*)\)", r"/\1", text).partition("(")
    unit = _parse_words(words.strip(" ."))
    within = _parse_words(remark.strip(" )"))
    return within if within.is_rate and not (unit.is_time or unit.is_rate) else unit


def _parse_words(words: str) -> Unit:
    first, *rest = re.split(r"\s*/\s*|(?i:(?:^|[ _-])per[ _-])", words)
    rest = [factor for divisor in rest for factor in re.split(r"\s*[*·×-]\s*", divisor)]
    for abbreviation, spelt_out in _PER_SECOND.items():
        if match := abbreviation.fullmatch(first):
            first, second = match.expand(spelt_out).split("/")
            rest.append(second)
            break
    (kind, scale), divisors = _term(first), [_term(word) for word in rest]
    for _, size in divisors:
        scale /= size
    return Unit((kind, *sorted(name for name, _ in divisors)), scale)


def conversion(old: str, new: str) -> float | None:
    """Return the factor from one unit to the other, or None if they measure different things."""
    if old in _UNSTATED or new in _UNSTATED:
        return 1.0
    one, other = parse_unit(old), parse_unit(new)
    return one.scale / other.scale if one.dimension == other.dimension else None


def converted(value: float, factor: float) -> float:
    """Multiply and round off the floating-point error, so that 4 ms is exactly 4000 µs."""
    return value if factor == 1 else float(f"{value * factor:.15g}")


def names_duration(name: str) -> bool:
    return bool(_DURATION.search(name))


def is_possible(value: float, metric: str, unit: str) -> bool:
    """Times and rates cannot be negative. A duration cannot be 0, although a stall can."""
    parsed = parse_unit(unit)
    if parsed.is_time and names_duration(metric):
        return value > 0
    return value >= 0 or not (parsed.is_time or parsed.is_rate)


def _term(word: str) -> tuple[str, float]:
    singular = word.lower() if word.lower() in _SECONDS else word.lower().removesuffix("s")
    if singular in _SECONDS:
        return _TIME, _SECONDS[singular]
    if not (match := _PREFIXED.fullmatch(singular)):
        return singular, 1.0
    prefix, binary, kind = match.groups()
    scale = (1024.0 if binary else 1000.0) ** ("kmgtp".index(prefix) + 1) if prefix else 1.0
    if kind in ("b", "bit", "byte"):
        return _SIZE, scale / 8 if kind == "bit" or word.endswith("b") else scale
    return kind.replace("token", "tok"), scale
