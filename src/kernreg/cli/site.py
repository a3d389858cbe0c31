"""`kernreg publish` and `kernreg preview`."""

import argparse
import contextlib
import functools
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from kernreg.asv_plugin import commands as asv
from kernreg.cli.arguments import Commands, add_command, here
from kernreg.errors import KernregError
from kernreg.report.site import write_front_page
from kernreg.results.store import Store
from kernreg.results.timeline import stored_timelines
from kernreg.verdict.acknowledgements import read_acknowledgements
from kernreg.verdict.findings import findings_in
from kernreg.workspace import Workspace


def register(commands: Commands) -> None:
    add_command(commands, "publish", publish, "build the site in html/ from results/")
    parser = add_command(commands, "preview", preview, "serve the site on loopback")
    parser.add_argument("-p", "--port", type=int, default=8080, help="0 takes any free port")


def publish(args: argparse.Namespace) -> int:
    build_site(here())
    return 0


def build_site(workspace: Workspace) -> None:
    stored = {name: Store(workspace.results / name).records() for name in workspace.library_names()}
    measured = {name: records for name, records in stored.items() if records}
    if not measured:
        raise KernregError("There are no results to publish. `kernreg run` measures some.")
    findings = []
    for name in measured:
        library, store = workspace.library(name), Store(workspace.results / name)
        asv.publish(library, store.folder, workspace.html / name)
        acknowledgements = read_acknowledgements(library.acknowledged)
        findings += findings_in(stored_timelines(library, store), {}, acknowledgements)
    page = write_front_page(workspace.html, measured, findings)
    print(f"\nThe site is at {page}. Open it with `kernreg preview`.")


def preview(args: argparse.Namespace) -> int:
    workspace = here()
    if not (workspace.html / "index.html").exists():
        build_site(workspace)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=str(workspace.html))
    try:
        server = ThreadingHTTPServer(("127.0.0.1", args.port), handler)
    except (OSError, OverflowError) as error:
        raise KernregError(f"Cannot serve on port {args.port} ({error}). Try --port 0.") from None
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"Serving at http://127.0.0.1:{server.server_port}/ (Ctrl-C stops)", flush=True)
        server.serve_forever()
    return 0
