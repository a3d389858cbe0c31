"""Reading what `--with` or asv's matrix asks for."""

from collections.abc import Iterable

from packaging.requirements import InvalidRequirement, Requirement

from kernreg.environment.closure import name_of
from kernreg.environment.pip import exact_version, versions_of
from kernreg.errors import KernregError
from kernreg.model.overrides import PINNED, Overrides, Pin
from kernreg.text import clipped

# The index has unrelated packages of these names.
_NAMESAKES = ("kernreg", "nunchaku")
_LONGEST = 200


def overrides_of(texts: Iterable[str], *options: str) -> Overrides:
    """Pin each range to its newest version, so that no series holds two. pip gets `options`."""
    words, pins = [text.strip() for text in texts], dict[str, Pin]()
    for need in (_requirement(word) for word in words if word.lower() != PINNED):
        pin = Pin(name_of(need), exact_version(need) or versions_of(need, *options)[0])
        if (first := pins.setdefault(pin.name, pin)) != pin:
            raise KernregError(f"{first} and {pin} cannot both be used. Keep one.")
    return Overrides.of(pins.values(), pinned=PINNED in map(str.lower, words))


def _requirement(text: str) -> Requirement:
    try:
        need = Requirement(text) if len(text) <= _LONGEST else None
    except InvalidRequirement:
        need = None
    if not need or need.url or need.marker or need.extras or text.endswith(".whl"):
        raise KernregError(
            f"{clipped(text, 80)!r} is not a name with a version, such as triton==3.7.1, nor "
            f"`{PINNED}`. For a wheel of your own, name its folder in PIP_FIND_LINKS."
        )
    if name_of(need) in _NAMESAKES:
        raise KernregError(f"The index has another project under the name {need.name}. Drop it.")
    return need
