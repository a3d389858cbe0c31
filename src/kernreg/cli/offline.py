"""`kernreg bundle`, `export` and `merge`: to an offline GPU host and back."""

import argparse
import shlex
from collections.abc import Sequence

from kernreg.bundle.build import Order, build_bundle
from kernreg.bundle.host import HostPackages
from kernreg.bundle.wheels import Target
from kernreg.cli.arguments import conclude, here, selection
from kernreg.errors import KernregError
from kernreg.jobs.merge import merge_results
from kernreg.jobs.sources import described
from kernreg.model.catalog import Catalog
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case
from kernreg.model.specs import Style
from kernreg.results.branch import stored_history
from kernreg.results.transfer import export_results
from kernreg.system.terminal import Tracker, remark, say
from kernreg.text import counted, some


def bundle(args: argparse.Namespace) -> int:
    workspace = here()
    target = Target(args.python, args.arch, args.glibc, args.torch, args.gpu)
    library, spec = selection(workspace, args, *target.pip_options())
    releases = [] if library.of_commits else stored_history(library).select(spec)
    host = HostPackages([*args.host_has, *[f"torch=={args.torch}"] * bool(args.torch)])
    order = Order(library, releases, args.bench, target, host, args.part_size, args.omit)
    # A mistake in the workloads or in -b is cheaper to find here than on the host.
    catalog = described(library, caveats := Caveats(), args.bench)
    caveats.raise_errors()
    _leave_out_engines(catalog, catalog.select(args.bench, listed=False))
    with Tracker() as tracker:
        packed = build_bundle(order, args.output, tracker)
    sizes = [part.stat().st_size for part in args.output.glob("data.*")]
    what, command = f"{len(packed)} of {len(releases)} releases of {library.name}", ""
    if library.of_commits:
        what = f"what {library.name} needs, less its repository,"
        command = f" kernreg run {library.name} {shlex.quote(spec)} --repo PATH_OF_A_CLONE"
        command += "".join(f" {shlex.quote(word)}" for word in library.overrides.options())
    say(
        f"Packed {what} into {args.output}: "
        f"{sum(sizes) / 1e6:.1f} MB in {counted(len(sizes), 'part')}.\n"
        f"Copy that folder to the host, and there run: python{args.python} run.py{command}\n"
        "Bring results.zip back, and here run: kernreg merge results.zip"
    )
    return 0 if len(packed) == len(releases) else 2


def _leave_out_engines(catalog: Catalog, cases: Sequence[Case]) -> None:
    """A bundle's wheels lack the files and the requirements that only an engine needs."""
    engines = [case for case in cases if catalog.workloads[case.workload].style is Style.ENGINE]
    said = (
        f"A bundle cannot run {some(dict.fromkeys(case.workload for case in engines))}, since an "
        "engine needs its whole environment. Copy a cache that has it to the host (docs/stacks.md)."
    )
    if engines and len(engines) == len(cases):
        raise KernregError(said)
    if engines:
        remark(said)


def export(args: argparse.Namespace) -> int:
    count = export_results(here(), args.file, caveats := Caveats())
    say(f"Wrote {count} records to {args.file}. `kernreg merge` adds them to a workspace.")
    return conclude(caveats)


def merge(args: argparse.Namespace) -> int:
    workspace = here()
    for file in args.files:
        for library, merged in merge_results(workspace, file, Tracker()).items():
            say(f"{file}: {merged.changed} new or changed records of {library}")
            if merged.outdated:
                say(f"  kept, and not judged: {merged.outdated} cases of another workload version")
    say("`kernreg publish` rebuilds the site.")
    return 0
