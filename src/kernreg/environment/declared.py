"""The requirements that a release or commit declares, read from its wheel or its source."""

import re
import tomllib
from contextlib import suppress
from email import message_from_bytes
from importlib.resources.abc import Traversable
from typing import Any

from packaging.requirements import Requirement

from kernreg.config.library import REQUIREMENT_FILES
from kernreg.environment.closure import Markers, applying, name_of
from kernreg.environment.host import TORCH_STACK
from kernreg.errors import InstallError
from kernreg.model.measurement import STACK
from kernreg.system.documents import MISSHAPEN


def declared_stack(project: Traversable, markers: Markers) -> list[Requirement]:
    """Return the versions of torch and triton that it asks for. The first mention of each counts.

    The build's requirements count too, because vllm's source names its torch only there.
    """
    try:
        texts = [*_dependencies(project), *_build_system(project).get("requires", [])]
        needs = [need for need in applying(texts, markers) if need.specifier]
    except MISSHAPEN as error:
        raise InstallError(f"Its requirements cannot be read: {error}") from None
    stack = {name_of(need): need for need in needs[::-1] if name_of(need) in STACK}
    if stack.keys() == {*STACK} and "==" not in str(stack["triton"].specifier):
        del stack["triton"]  # Its users get the triton that its torch pins.
    return list(stack.values())


def declared_needs(project: Traversable, markers: Markers) -> list[Requirement]:
    """Return all that it requires from an index. The first mention of each package counts."""
    texts: list[str] = []
    with suppress(*MISSHAPEN):
        texts += _dependencies(project)
    for file in map(project.joinpath, REQUIREMENT_FILES):
        if not texts and file.is_file():
            lines = file.read_bytes().decode("utf-8-sig", "replace").splitlines()
            texts += (re.split(r"(?:^|\s)#", line)[0] for line in lines)
    needs: dict[str, Requirement] = {}
    for text in texts:
        with suppress(InstallError):  # The line is blank, or is an option of pip's.
            for need in applying([text], markers):
                needs.setdefault(name_of(need), need)
    with suppress(InstallError):
        needs = {name_of(need): need for need in declared_stack(project, markers)} | needs
    return [need for need in needs.values() if not need.url]


def build_requirements(project: Traversable) -> list[Requirement]:
    """Return what its build backend needs, except for torch and the packages tied to torch."""
    try:
        needs = map(Requirement, _build_system(project).get("requires", ["setuptools"]))
        return [need for need in needs if name_of(need) not in TORCH_STACK]
    except MISSHAPEN as error:
        raise InstallError(f"its pyproject.toml cannot be read: {error}") from None


def _dependencies(project: Traversable) -> list[str]:
    wheels = (info / "METADATA" for info in project.iterdir() if info.name.endswith(".dist-info"))
    listed: list[str] = []
    for file in (*wheels, project / "PKG-INFO"):
        if file.is_file():
            listed += message_from_bytes(file.read_bytes()).get_all("Requires-Dist", [])
    return listed + list(_pyproject(project).get("project", {}).get("dependencies", []))


def _build_system(project: Traversable) -> Any:
    return _pyproject(project).get("build-system", {})


def _pyproject(project: Traversable) -> dict[str, Any]:
    file = project / "pyproject.toml"
    return tomllib.loads(file.read_text("utf-8-sig")) if file.is_file() else {}
