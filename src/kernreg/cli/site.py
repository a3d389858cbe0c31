"""`kernreg publish` and `kernreg preview`."""

import argparse
import contextlib
import functools
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from kernreg.cli.arguments import here
from kernreg.cli.parser import PLAIN_ASV_HTML
from kernreg.config.workspace import Workspace
from kernreg.errors import KernregError
from kernreg.model.caveats import Caveats
from kernreg.publishing.workspace_site import build_site
from kernreg.results import plain_asv
from kernreg.site.build import Site, write_site
from kernreg.site.sources import plain_asv_project
from kernreg.system.terminal import remark, say


def publish(args: argparse.Namespace) -> int:
    config = args.config and plain_asv.AsvProject.load(args.config)
    if config and not config.library:
        project = plain_asv_project(config)
        for note in project.caveats.notes:
            remark(note)
        say(f"The site is at {write_site(args.config.with_name(PLAIN_ASV_HTML), Site([project]))}.")
        doubts = project.caveats.errors
    else:
        doubts = build_site(Workspace.of(config.library) if config and config.library else here())
    Caveats(doubts).raise_errors()
    return 0


def preview(args: argparse.Namespace) -> int:
    folder = _published(args)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=str(folder))
    try:
        server = ThreadingHTTPServer(("127.0.0.1", args.port), handler)
    except (OSError, OverflowError) as error:
        raise KernregError(f"Cannot serve on port {args.port} ({error}). Try --port 0.") from None
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"Serving at http://127.0.0.1:{server.server_port}/ (Ctrl-C stops)", flush=True)
        server.serve_forever()
    return 0


def _published(args: argparse.Namespace) -> Path:
    """The site's folder. A site that is not there yet is built."""
    config = args.config and plain_asv.AsvProject.load(args.config)
    if config and not config.library:
        folder: Path = args.config.with_name(PLAIN_ASV_HTML)
        if not (folder / "index.html").exists():
            write_site(folder, Site([plain_asv_project(config)]))
        return folder
    workspace = Workspace.of(config.library) if config and config.library else here()
    if not (workspace.html / "index.html").exists():
        for doubt in build_site(workspace):
            remark(doubt)
    return workspace.html
