"""The torch and triton that a release or commit asks for."""

import tomllib
from collections.abc import Iterable
from email import message_from_bytes
from importlib.resources.abc import Traversable

from packaging.requirements import Requirement

from kernreg.environment.closure import Markers, applying, name_of
from kernreg.errors import InstallError
from kernreg.model.measurement import STACK
from kernreg.system.documents import MISSHAPEN


def declared_stack(project: Traversable, markers: Markers) -> list[Requirement]:
    """Of a wheel's files or a project's source."""
    try:
        return stack_among(_requirements(project), markers)
    except MISSHAPEN as error:
        raise InstallError(f"Its requirements cannot be read: {error}") from None


def stack_among(requirements: Iterable[str], markers: Markers) -> list[Requirement]:
    """One with no version asks for nothing. Of two with one name the first counts."""
    needs = [need for need in applying(requirements, markers) if need.specifier]
    stack = {name_of(need): need for need in needs[::-1] if name_of(need) in STACK}
    if stack.keys() == {*STACK} and "==" not in str(stack["triton"].specifier):
        del stack["triton"]  # the one that its torch pins is what its users get
    return list(stack.values())


def _requirements(project: Traversable) -> list[str]:
    """Those for running it come first. vllm's source names its torch only among its build's."""
    wheels = (each / "METADATA" for each in project.iterdir() if each.name.endswith(".dist-info"))
    listed: list[str] = []
    for file in (each for each in (*wheels, project / "PKG-INFO") if each.is_file()):
        listed += message_from_bytes(file.read_bytes()).get_all("Requires-Dist", [])
    if (file := project / "pyproject.toml").is_file():
        table = tomllib.loads(file.read_text("utf-8-sig"))
        listed += table.get("project", {}).get("dependencies", [])
        listed += table.get("build-system", {}).get("requires", [])
    return listed
