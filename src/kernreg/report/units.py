"""Numbers as they are shown."""

from kernreg.model.units import parse_unit

_UNSHOWN = ("", "unit", "relative error")


def quantity(value: float, unit: str) -> str:
    if unit == "seconds":
        return duration(value)
    if unit == "bytes":
        return size(value)
    return f"{value:.6g}" if unit in _UNSHOWN else f"{value:.6g} {unit}"


def direction(unit: str, *, rose: bool) -> str:
    if parse_unit(unit).is_time:
        return "slower" if rose else "faster"
    return "higher" if rose else "lower"


def factor(ratio: float) -> str:
    """A ratio near 1 gets three decimals, since a change of 1% can be a finding."""
    return f"{ratio:.3f}×" if 0.9 < ratio < 1.1 else f"{three_digits(ratio)}×"


def percentage(share: float) -> str:
    return f"{share:.{0 if share >= 0.0995 else 1}%}"


def duration(seconds: float) -> str:
    unit, scale = _time_unit(seconds)
    return f"{three_digits(seconds / scale)} {unit}"


def signed_duration(seconds: float) -> str:
    """Always give microseconds, so that the parts of one change are easily added up."""
    return f"{seconds * 1e6:+,.{0 if abs(seconds) >= 1e-5 else 1}f} µs".replace("-", "−")


def token_rate(per_second: float) -> str:
    return f"{per_second:,.{0 if per_second >= 1000 else 1}f}"


def shown(value: str) -> str:
    """Return a parameter's `repr` without the quotes of a string."""
    quoted = len(value) > 2 and value[0] == value[-1] and value[0] in "'\""
    return value[1:-1] if quoted else value


def duration_between(low: float, middle: float, high: float) -> str:
    scale = _time_unit(middle)[1]
    return f"{duration(middle)} ({three_digits(low / scale)} to {three_digits(high / scale)})"


def size(count: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{three_digits(count / scale)} {unit}"
    return f"{count:.0f} B"


def three_digits(value: float) -> str:
    return f"{value:.0f}" if 99.95 <= abs(value) < 1e9 else f"{value:#.3g}"


def _time_unit(seconds: float) -> tuple[str, float]:
    units = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))
    return next((unit for unit in units if abs(seconds) >= 0.9995 * unit[1]), ("ns", 1e-9))
