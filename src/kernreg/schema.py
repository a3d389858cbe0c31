"""Checking the keys of a TOML table, and the types of their values."""

from collections.abc import Mapping
from typing import Any

from kernreg.errors import did_you_mean

# Each key's type, as a container and what it holds.
Schema = Mapping[str, tuple[type, type | None]]


def check_types(table: Mapping[str, Any], schema: Schema) -> None:
    """Raises ValueError."""
    for key, value in table.items():
        if key not in schema:
            raise ValueError(f"unknown key {key!r}.{did_you_mean(key, schema)}")
        outer, inner = schema[key]
        items = value.values() if isinstance(value, dict) else value
        if not isinstance(value, outer) or (inner and not all(isinstance(i, inner) for i in items)):
            wanted = f"{outer.__name__} of {inner.__name__}" if inner else outer.__name__
            raise ValueError(f"{key} must be a {wanted}.")
