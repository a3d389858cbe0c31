"""The settings in an asv config that affect verdicts. Each maps patterns to values."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from kernreg.patterns import Pattern

_Value = TypeVar("_Value")
_ByPattern = Mapping[Pattern, _Value]


@dataclass(frozen=True)
class AsvSettings:
    thresholds: _ByPattern[float]
    first_commits: _ByPattern[str | None]
    """Regressions up to this commit are ignored. With None, all of them are."""
    higher_is_better: _ByPattern[bool]
    """kernreg adds this setting to asv's."""

    @classmethod
    def of(cls, config: Mapping[str, Any], path: Path) -> "AsvSettings":
        """Read the settings, or raise ValueError."""
        return cls(
            _table(config, path, "regressions_thresholds", _threshold),
            _table(config, path, "regressions_first_commits", _commit),
            _table(config, path, "higher_is_better", _flag),
        )


def matching(table: _ByPattern[_Value], name: str) -> list[_Value]:
    """As in asv, a pattern must match the start of the name."""
    return [value for pattern, value in table.items() if pattern.matches(name)]


def _table(
    config: Mapping[str, Any], path: Path, key: str, parse: Callable[[Any], _Value]
) -> _ByPattern[_Value]:
    try:
        entries = (config.get(key) or {}).items()
        return {Pattern(text, f"{key} in {path}", at_start=True): parse(v) for text, v in entries}
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{key} must map regular expressions to values ({error})") from None


def _threshold(value: Any) -> float:
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{value} is not a share, such as 0.1")
    return float(value)


def _commit(value: Any) -> str | None:
    if value is None or (value and isinstance(value, str)):
        return value
    raise TypeError(f"{value!r} is neither a commit nor null")


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{value!r} is neither true nor false")
    return value
