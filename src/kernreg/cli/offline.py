"""`kernreg bundle`, `export` and `merge`: to an offline GPU host and back."""

import argparse
import shlex
from collections.abc import Sequence

from kernreg.bundle.build import Bundle
from kernreg.bundle.host import OfflineHost, packages_in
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
    packages = packages_in([*args.host_has, *([f"torch=={args.torch}"] if args.torch else [])])
    host = OfflineHost(args.python, args.arch, args.glibc, packages, args.torch, args.gpu)
    library, spec = selection(here(), args, *host.pip_options)
    releases = [] if library.of_commits else stored_history(library).select(spec)
    # A mistake in the workloads or in -b is cheaper to find here than on the host.
    catalog = described(library, caveats := Caveats(), args.bench)
    caveats.raise_errors()
    _leave_out_engines(catalog, catalog.select(args.bench, listed=False))
    with Tracker() as tracker:
        contents = Bundle(library, releases, args.bench, host, args.omit, tracker)
        packed = contents.write(args.output, args.part_size)
    sizes = [part.stat().st_size for part in args.output.glob("data.*")]
    what, command = f"{len(packed)} of {len(releases)} releases of {library.name}", []
    if library.of_commits:
        what = f"what {library.name} needs, except for its repository,"
        command = ["kernreg", "run", library.name, spec, "--repo", "PATH_OF_A_CLONE"]
        command += library.overrides.options()
    say(
        f"Packed {what} into {args.output}: "
        f"{sum(sizes) / 1e6:.1f} MB in {counted(len(sizes), 'part')}.\n"
        "Copy that folder to the host, and there run: "
        f"{shlex.join([f'python{args.python}', 'run.py', *command])}\n"
        "Bring results.zip back, and here run: kernreg merge results.zip"
    )
    return 0 if len(packed) == len(releases) else 2


def _leave_out_engines(catalog: Catalog, cases: Sequence[Case]) -> None:
    """A bundle's wheels lack the files and the requirements that only an engine needs."""
    engines = [case for case in cases if catalog.workloads[case.workload].style is Style.ENGINE]
    message = (
        f"A bundle cannot run {some(dict.fromkeys(case.workload for case in engines))}, since an "
        "engine needs its whole environment. Run it once on a connected machine, and copy the "
        "folders locks/ and builds/ of that cache to the host, without builds/whole-* and "
        "builds/stack-*."
    )
    if engines and len(engines) == len(cases):
        raise KernregError(message)
    if engines:
        remark(message)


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
