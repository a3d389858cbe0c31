"""Holds the machine code that `kernreg diff` finds with no GPU against what GPUs have launched.

    python -m evaluation.machine_code [LIBRARY ...] [--newest N]

It compiles every shape that has stored launches, for that card's name and with the triton of that
result. Each launch is then equal to the stored one, different, or not compiled. A different one is
compiled once more by torch's ptxas, which Inductor may have chosen on the GPU host.
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from kernreg.config.workspace import Workspace
from kernreg.environment.machine import Machine
from kernreg.environment.overrides import overrides_of
from kernreg.measure.compiling import compile_sides
from kernreg.measure.session import Session
from kernreg.model.kernels import without_parameters
from kernreg.model.targets import TARGETS
from kernreg.results.store import Store
from kernreg.system.terminal import Tracker


def stored_launches(library, newest):
    """Return the kernels by card, then by version with its triton, then by workload and shape."""
    cards = defaultdict(lambda: defaultdict(dict))
    records = Store.of(library).records()
    wanted = list(dict.fromkeys(record.revision for record in records))[-newest:]
    for record in (record for record in records if record.revision in wanted):
        for case, result in record.measurements.items():
            if kernels := [k for k in result.kernels if k.config and k.config.code]:
                revision = record.revision
                if "triton" not in library.distributions:
                    pin = f"triton=={result.conditions.versions['triton']}"
                    revision = replace(revision, overrides=overrides_of([pin]))
                cards[record.series.machine["gpu"]][revision][case.workload, case.params] = kernels
    return cards


def outcome_of(stored, launches):
    """Only Triton's launches have a grid. Of a JIT's module, the code alone is known."""
    name = without_parameters(stored.name)
    own = [kernel for kernel in launches.kernels if without_parameters(kernel.name) == name]
    if not own:
        return "not compiled"
    equal = (
        k.config == stored.config if k.config.grid else k.config[:4] == stored.config[:4]
        for k in own
    )
    return "equal" if any(equal) else "different"


def by_torchs_assembler(session, revision, shape, target):
    torch = session.suites.installed(revision).installation.find("torch")
    env = {**session.library.env, "TRITON_PTXAS_PATH": str(torch.locate_file("torch/bin/ptxas"))}
    other = Session(replace(session.library, env=env), session.machine, session.progress)
    (compiled,) = compile_sides(other, [revision], [shape], target)
    (launches,) = compiled.launches.values()
    return launches


def compiled_shapes(session, versions, target):
    """Yield each revision and shape, with its stored kernels and its compiled launches."""
    specs, alike = session.catalog.workloads, defaultdict(list)
    for revision, stored in versions.items():
        alike[tuple(key for key in stored if key[0] in specs)].append(revision)
    for keys, revisions in alike.items():
        shapes = [(specs[name], params) for name, params in keys]
        sides = compile_sides(session, revisions, shapes, target)
        for revision, compiled in zip(revisions, sides, strict=True):
            for shape, key in zip(shapes, keys, strict=True):
                yield revision, shape, versions[revision][key], compiled.launches[key]


def evaluate(library, newest, tracker):
    outcomes, reasons = Counter(), Counter()
    for card, versions in stored_launches(library, newest).items():
        target = replace(TARGETS["sm90"], name=card)
        session = Session(library, Machine(target.arch, "", target.gpu), tracker)
        for revision, shape, stored, launches in compiled_shapes(session, versions, target):
            for kernel in stored:
                outcome = outcome_of(kernel, launches)
                if outcome == "different":
                    again = by_torchs_assembler(session, revision, shape, target)
                    outcome = f"different, and by torch's ptxas {outcome_of(kernel, again)}"
                    print(f"{revision} on {card}, {shape[0].name}, {kernel.name}: {outcome}")
                elif outcome == "not compiled":
                    reasons[shape[0].name, (launches.obstacle or kernel.name)[:110]] += 1
                outcomes[outcome] += 1
    return outcomes, reasons


def main():
    parser = argparse.ArgumentParser(prog="python -m evaluation.machine_code", description=__doc__)
    parser.add_argument("libraries", nargs="*", default=["sglang", "triton"], metavar="LIBRARY")
    parser.add_argument("--newest", type=int, default=0, metavar="N", help="default: all releases")
    args, differs = parser.parse_args(), False
    for name in args.libraries:
        with Tracker() as tracker:
            outcomes, reasons = evaluate(
                Workspace.find(Path.cwd()).library(name), args.newest, tracker
            )
        print(f"{name}: {dict(outcomes)}")
        for (workload, reason), count in sorted(reasons.items()):
            print(f"  {count} of {workload}: {reason}", flush=True)
        differs |= any(outcome.startswith("different") for outcome in outcomes)
    return int(differs)


if __name__ == "__main__":
    raise SystemExit(main())
