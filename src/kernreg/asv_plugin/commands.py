"""The parts of asv that kernreg's own commands call."""

from pathlib import Path

from asv.commands.publish import Publish
from asv.config import Config
from asv.util import UserError

from kernreg.asv_plugin.config import vet
from kernreg.config.asv_config import read_config
from kernreg.config.library import Library
from kernreg.errors import KernregError
from kernreg.system.documents import MISSHAPEN


def project_name(config: Path) -> str:
    return str(_load(config).project)


def publish(library: Library, history: Path, results: Path, html: Path) -> None:
    """Build asv's site for one library, from its list of releases or commits."""
    conf = _load(library.asv_config)
    conf.repo, conf.results_dir, conf.html_dir = map(str, (history, results, html))
    conf.project, conf.dvcs, conf.branches = library.name, "releases", [None]
    try:
        # Commits that are off the tracked branch are left out.
        Publish.run(conf, "HEAD~999999999..HEAD" if library.of_commits else None, pull=False)
    except UserError as error:
        raise KernregError(str(error)) from None


def _load(config: Path) -> Config:
    read_config(config)  # within the limits, of which asv has none
    try:
        conf = Config.load(str(config))
    except (UserError, *MISSHAPEN) as error:
        raise KernregError(f"Fix {config}: {error}") from None
    vet(conf, config)
    return conf
