"""Stock `asv publish` and `asv preview`, for a library of kernreg's."""

from argparse import Namespace
from contextlib import suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from asv.commands import preview
from asv.commands.publish import Publish
from asv.console import log
from asv.graph import GraphSet
from asv.util import UserError

from kernreg.asv_plugin import pages
from kernreg.asv_plugin.feed import params_of_graphs
from kernreg.asv_plugin.messages import user_errors
from kernreg.config.workspace import Workspace
from kernreg.errors import KernregError
from kernreg.history.ranges import History
from kernreg.site.project import FOLDER

_USUAL_PORT = 8080


def adapt_commands() -> None:
    stock = Publish.run_from_conf_args

    def publish(conf: Any, args: Namespace, **options: Any) -> Any:
        if not hasattr(conf, "library"):
            return stock(conf, args, **options)
        with user_errors():
            pages.require_replaceable(Path(args.html_dir or conf.html_dir))
        status = stock(conf, args, **options)
        _adapt(conf)
        return status

    Publish.run_from_conf_args = publish
    GraphSet.get_params = params_of_graphs
    preview.create_httpd = _server


def _adapt(conf: Any) -> None:
    """Adapt the site without any download, so that every asv command works offline."""
    library, folder, history, assets = conf.library, Path(conf.html_dir), None, {}
    try:
        assets = pages.fetch_assets(Workspace.of(library).kept / pages.CACHE, download=False)
    except KernregError:
        log.info("The pages load their scripts from CDNs, until `kernreg publish` has cached them")
    if not library.of_commits:
        pages.list_releases(folder, history := History.read(Path(conf.repo), library.name), library)
    pages.adapt(folder, history, assets)


class _Handler(SimpleHTTPRequestHandler):
    def translate_path(self, path: str) -> str:
        """asv serves one library's folder, whose pages may link to kernreg's beside it."""
        file, root = Path(super().translate_path(path)), Path(self.directory)
        inner = file.relative_to(root)
        if inner.parts[:1] in ((FOLDER,), (root.name,), ("findings.atom",)) and not file.exists():
            file = root.parent / inner
        return f"{file}/" if path.endswith("/") else str(file)


def _server(_: object, port: int = 0) -> tuple[ThreadingHTTPServer, str]:
    """Serve on loopback alone. asv's own server listens on every interface."""
    for candidate in [port] if port else [_USUAL_PORT, 0]:
        with suppress(OSError, OverflowError):
            server = ThreadingHTTPServer(("127.0.0.1", candidate), _Handler)
            return server, f"http://127.0.0.1:{server.server_port}/"
    raise UserError(f"Cannot serve on port {port}. Name another with --port.")
