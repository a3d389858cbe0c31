"""What a release or commit says that it requires."""

import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from email import message_from_bytes
from importlib.resources.abc import Traversable
from typing import Any

from packaging.requirements import Requirement

from kernreg.config.library import REQUIREMENT_FILES
from kernreg.environment.closure import Markers, applying, name_of
from kernreg.errors import InstallError
from kernreg.model.measurement import STACK
from kernreg.system.documents import MISSHAPEN


def declared_stack(project: Traversable, markers: Markers) -> list[Requirement]:
    """Of a wheel's files or a project's source. vllm's names its torch only among its build's."""
    try:
        building = _pyproject(project).get("build-system", {}).get("requires", [])
        return _stack_among([*_for_running(project), *building], markers)
    except MISSHAPEN as error:
        raise InstallError(f"Its requirements cannot be read: {error}") from None


def declared_needs(project: Traversable, markers: Markers) -> list[Requirement]:
    """Of two with one name the first counts."""
    texts: list[str] = []
    with suppress(*MISSHAPEN):
        texts += _for_running(project)
    for file in (project.joinpath(name) for name in REQUIREMENT_FILES if not texts):
        if file.is_file():
            lines = file.read_bytes().decode("utf-8-sig", "replace").splitlines()
            texts += (re.split(r"(?:^|\s)#", line)[0] for line in lines)
    needs: dict[str, Requirement] = {}
    for text in texts:
        with suppress(InstallError):  # a blank line, or an option of pip's
            for need in applying([text], markers):
                needs.setdefault(name_of(need), need)
    with suppress(InstallError):
        needs = {name_of(need): need for need in declared_stack(project, markers)} | needs
    return [need for need in needs.values() if not need.url]


def _stack_among(requirements: Iterable[str], markers: Markers) -> list[Requirement]:
    """One with no version asks for nothing. Of two with one name the first counts."""
    needs = [need for need in applying(requirements, markers) if need.specifier]
    stack = {name_of(need): need for need in needs[::-1] if name_of(need) in STACK}
    if stack.keys() == {*STACK} and "==" not in str(stack["triton"].specifier):
        del stack["triton"]  # the one that its torch pins is what its users get
    return list(stack.values())


def _for_running(project: Traversable) -> list[str]:
    wheels = (each / "METADATA" for each in project.iterdir() if each.name.endswith(".dist-info"))
    listed: list[str] = []
    for file in (each for each in (*wheels, project / "PKG-INFO") if each.is_file()):
        listed += message_from_bytes(file.read_bytes()).get_all("Requires-Dist", [])
    return listed + list(_pyproject(project).get("project", {}).get("dependencies", []))


def _pyproject(project: Traversable) -> dict[str, Any]:
    file = project / "pyproject.toml"
    return tomllib.loads(file.read_text("utf-8-sig")) if file.is_file() else {}
