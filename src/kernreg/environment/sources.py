"""The files of a release or commit, to be read and not run. Nothing is built for that."""

import platform
import sys
from pathlib import Path

from kernreg.config.library import Library
from kernreg.environment.distributions import fetch_source, wheel_for
from kernreg.environment.pip import pip
from kernreg.environment.trees import Trees
from kernreg.model.revision import Revision

NO_DEPS = ("--no-deps", "--no-compile")
WHEEL_ALONE = (*NO_DEPS, "--only-binary=:all:")


def source_files(library: Library, revision: Revision, trees: Trees, folder: Path) -> Path:
    """Put those that a build or an install takes in `folder`. Returns the project's folder."""
    if revision.is_commit:
        tree = trees.of(library, revision)
        trees.write(tree, folder, linked=bool(library.recipe and library.recipe.copy))
        return folder / tree.subfolder
    if library.recipe:
        fetch_source(library, revision, folder)
    else:
        python = "{}.{}".format(*sys.version_info)
        wheel = wheel_for(library, revision, python, "", platform.machine())
        pip("install", *WHEEL_ALONE, "--target", folder, wheel, wanted=str(revision))
    return folder
