"""The parts of asv that kernreg's own commands call."""

from pathlib import Path

from asv.commands.publish import Publish
from asv.config import Config
from asv.graph import GraphSet
from asv.util import UserError

from kernreg.addresses import located
from kernreg.asv_plugin.config import check_config
from kernreg.asv_plugin.direction import follow_directions
from kernreg.asv_plugin.feed import params_of_graphs
from kernreg.config.asv_config import read_config
from kernreg.config.library import RELEASE_LIST, Library
from kernreg.config.workspace import Workspace
from kernreg.errors import KernregError
from kernreg.system.documents import MISSHAPEN


def configured_library(workspace: Workspace) -> Library:
    """Return the library of the workspace's config, with the history that stock asv would take."""
    conf = load_config(workspace.asv_config)
    library = workspace.library(conf.project)
    if conf.environment_type != "kernreg" or Path(conf.repo).name == RELEASE_LIST:
        return library
    return library.commits(located(conf.repo, workspace.root)) if library.has_releases else library


def publish(library: Library, history: Path, results: Path, html: Path) -> None:
    """Build asv's site for one library, from its list of releases or commits."""
    conf = load_config(library.asv_config)
    conf.repo, conf.results_dir, conf.html_dir = map(str, (history, results, html))
    conf.project, conf.dvcs, conf.branches = library.name, "releases", [None]
    follow_directions(results)
    GraphSet.get_params = params_of_graphs
    try:
        # Commits that are off the tracked branch are left out.
        Publish.run(conf, "HEAD~999999999..HEAD" if library.of_commits else None, pull=False)
    except UserError as error:
        raise KernregError(str(error)) from None


def load_config(config: Path) -> Config:
    read_config(config)  # This checks the file's size and depth, which asv does not.
    try:
        conf = Config.load(str(config))
    except (UserError, *MISSHAPEN) as error:
        raise KernregError(f"Fix {config}: {error}") from None
    check_config(conf, config)
    return conf
