"""`kernreg publish` and `kernreg preview`."""

import argparse
import contextlib
import functools
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from kernreg.cli.arguments import Commands, add_command, here
from kernreg.cli.publishing import build_site
from kernreg.config.workspace import Workspace
from kernreg.errors import KernregError
from kernreg.model.caveats import Caveats
from kernreg.results import plain_asv
from kernreg.site.build import write_site
from kernreg.site.sources import plain_asv_project
from kernreg.system.progress import remark
from kernreg.system.terminal import say

_PLAIN_ASV_HTML = "kernreg-html"


def register(commands: Commands) -> None:
    parser = add_command(commands, "publish", publish, "build the site in html/ from results/")
    parser.add_argument(
        "--config",
        type=Path,
        metavar="ASV_CONF",
        help=f"build it for any asv project, in {_PLAIN_ASV_HTML}/ beside its config",
    )
    parser = add_command(commands, "preview", preview, "serve the site on loopback")
    parser.add_argument("-p", "--port", type=int, default=8080, help="0 takes any free port")


def publish(args: argparse.Namespace) -> int:
    config = args.config and plain_asv.AsvProject.load(args.config)
    if config and not config.library:
        project = plain_asv_project(config)
        for note in project.caveats.notes:
            remark(note)
        say(f"The site is at {write_site(args.config.with_name(_PLAIN_ASV_HTML), [project])}.")
        doubts = project.caveats.doubts
    else:
        doubts = build_site(Workspace.of(config.library) if config and config.library else here())
    Caveats(doubts).require_none()
    return 0


def preview(args: argparse.Namespace) -> int:
    workspace = here()
    if not (workspace.html / "index.html").exists():
        for doubt in build_site(workspace):
            remark(doubt)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=str(workspace.html))
    try:
        server = ThreadingHTTPServer(("127.0.0.1", args.port), handler)
    except (OSError, OverflowError) as error:
        raise KernregError(f"Cannot serve on port {args.port} ({error}). Try --port 0.") from None
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"Serving at http://127.0.0.1:{server.server_port}/ (Ctrl-C stops)", flush=True)
        server.serve_forever()
    return 0
