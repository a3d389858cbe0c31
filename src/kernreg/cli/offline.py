"""`kernreg bundle`, `export` and `merge`: to an offline GPU host and back."""

import argparse
import platform
import re
import shlex
import sys
from pathlib import Path

from kernreg.bundle.build import Order, build_bundle
from kernreg.bundle.wheels import Target
from kernreg.cli.arguments import (
    Commands,
    add_build,
    add_command,
    add_selection,
    conclude,
    described,
    here,
    selection,
)
from kernreg.environment.installs import Environments
from kernreg.jobs.merge import merge_results
from kernreg.model.caveats import Caveats
from kernreg.results.branch import stored_history
from kernreg.results.transfer import export_results
from kernreg.system.terminal import Tracker, say
from kernreg.text import counted

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_SMALLEST_PART = 100_000


def register(commands: Commands) -> None:
    parser = add_command(commands, "bundle", bundle, "pack what an offline GPU host needs")
    add_selection(parser, "versions and ranges, such as 0.5.13,0.5.20..HEAD")
    add_build(parser)
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("kernreg-bundle"), help="a new folder"
    )
    parser.add_argument("--part-size", type=size, metavar="SIZE", help="such as 60MB or 1GiB")
    parser.add_argument(
        "--omit",
        action="append",
        default=[],
        metavar="PATTERN",
        help="more files to leave out of the releases' wheels, such as '*/sm100/*'",
    )
    host = parser.add_argument_group("the GPU host")
    host.add_argument(
        "--python",
        type=_python,
        default=f"{sys.version_info.major}.{sys.version_info.minor}",
        help="the version of its Python that has torch (default: %(default)s)",
    )
    host.add_argument("--arch", default=platform.machine(), help="default: %(default)s")
    host.add_argument("--glibc", type=_glibc, default="2.35", help="default: %(default)s")
    host.add_argument(
        "--torch", default="", help="such as 2.9.1+cu128, if the library has a wheel for each"
    )
    host.add_argument(
        "--host-has",
        type=lambda names: names.replace(",", " ").split(),
        action="extend",
        default=[],
        metavar="NAMES",
        help="packages to leave out, such as transformers,numpy (torch always is)",
    )

    parser = add_command(commands, "export", export, "write this workspace's results to one file")
    parser.add_argument("file", type=Path)
    parser = add_command(commands, "merge", merge, "add the results of a bundle or an export")
    parser.add_argument("files", type=Path, nargs="+", metavar="file")


def bundle(args: argparse.Namespace) -> int:
    workspace = here()
    library, spec = selection(workspace, args)
    releases = [] if library.of_commits else stored_history(library).select(spec)
    target = Target(args.python, args.arch, args.glibc, args.torch)
    omits = [*library.bundle_omits, *args.omit]
    order = Order(library, releases, args.bench, target, args.host_has, args.part_size, omits)
    # A mistake in the workloads or in -b is cheaper to find here than on the host.
    catalog = described(library, caveats := Caveats())
    caveats.require_none()
    if not any(spec.per_version for spec in catalog.workloads.values()):
        catalog.select(args.bench)
    with Tracker() as tracker:
        packed = build_bundle(workspace, order, args.output, tracker)
    sizes = [part.stat().st_size for part in args.output.glob("data.*")]
    what, command = f"{len(packed)} of {len(releases)} releases of {library.name}", ""
    if library.of_commits:
        what = f"what {library.name} needs, less its repository,"
        command = f" kernreg run {library.name} {shlex.quote(spec)} --repo PATH_OF_A_CLONE"
    say(
        f"Packed {what} into {args.output}: "
        f"{sum(sizes) / 1e6:.1f} MB in {counted(len(sizes), 'part')}.\n"
        f"Copy that folder to the host, and there run: python{args.python} run.py{command}\n"
        "Bring results.zip back, and here run: kernreg merge results.zip"
    )
    return 0 if len(packed) == len(releases) else 2


def export(args: argparse.Namespace) -> int:
    count = export_results(here(), args.file, caveats := Caveats())
    say(f"Wrote {count} records to {args.file}. `kernreg merge` adds them to a workspace.")
    return conclude(caveats)


def merge(args: argparse.Namespace) -> int:
    workspace = here()
    environments = Environments(workspace.cache, Tracker())
    for file in args.files:
        for library, merged in merge_results(workspace, file, environments).items():
            say(f"{file}: {merged.changed} new or changed records of {library}")
            if merged.outdated:
                say(f"  kept, and not judged: {merged.outdated} cases of another workload version")
    say("`kernreg publish` rebuilds the site.")
    return 0


def size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?)\s*([kmg]i?|)b?", text.strip().lower())
    count = int(float(match[1]) * _UNITS[match[2]]) if match else 0
    if count < _SMALLEST_PART:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size of 100kB or more, such as 60MB")
    return count


def _python(text: str) -> str:
    match = re.fullmatch(r"(3\.(\d\d))(\.\d+)?", text)
    if not match or int(match[2]) < 11:
        raise argparse.ArgumentTypeError(f"{text!r} is not a version from 3.11 on, such as 3.12")
    return match[1]


def _glibc(text: str) -> int:
    match = re.fullmatch(r"2\.(\d\d)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a glibc version, such as 2.35")
    return int(match[1])
