"""`kernreg publish` and `kernreg preview`."""

import argparse
import functools
from contextlib import suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from kernreg.cli.arguments import here
from kernreg.cli.parser import PLAIN_ASV_HTML
from kernreg.config.workspace import Workspace
from kernreg.errors import KernregError
from kernreg.model.caveats import Caveats
from kernreg.publishing.workspace_site import build_site
from kernreg.results.plain_asv import AsvProject
from kernreg.site.build import NOT_FOUND, Site, write_site
from kernreg.site.sources import plain_asv_project
from kernreg.system.terminal import remark, say


def publish(args: argparse.Namespace) -> int:
    Caveats(_build(_source(args))).raise_errors()
    return 0


def preview(args: argparse.Namespace) -> int:
    folder = _html_folder(source := _source(args))
    if not (folder / "index.html").exists():
        for problem in _build(source):
            remark(problem)

    class Handler(SimpleHTTPRequestHandler):
        with suppress(OSError):  # A site that an earlier kernreg has published has no such page.
            error_message_format = (folder / NOT_FOUND).read_text("utf-8").replace("%", "%%")

    handler = functools.partial(Handler, directory=str(folder))
    try:
        server = ThreadingHTTPServer(("127.0.0.1", args.port), handler)
    except (OSError, OverflowError) as error:
        raise KernregError(f"Cannot serve on port {args.port} ({error}). Try --port 0.") from None
    with server, suppress(KeyboardInterrupt):
        print(f"Serving at http://127.0.0.1:{server.server_port}/ (Ctrl-C stops)", flush=True)
        server.serve_forever()
    return 0


def _source(args: argparse.Namespace) -> Workspace | AsvProject:
    if not args.config:
        return here()
    config = AsvProject.load(args.config)
    return Workspace.of(config.library) if config.library else config


def _html_folder(source: Workspace | AsvProject) -> Path:
    return source.html if isinstance(source, Workspace) else source.config.with_name(PLAIN_ASV_HTML)


def _build(source: Workspace | AsvProject) -> list[str]:
    """Build the site, and return the errors that its pages state."""
    if isinstance(source, Workspace):
        return build_site(source)
    project = plain_asv_project(source)
    for note in project.caveats.notes:
        remark(note)
    say(f"The site is at {write_site(_html_folder(source), Site([project]))}.")
    return project.caveats.errors
