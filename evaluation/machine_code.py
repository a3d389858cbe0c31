"""Holds the machine code that `kernreg diff` finds with no GPU against what GPUs have launched.

    python -m evaluation.machine_code [LIBRARY ...] [--newest N]

It compiles every shape that has stored launches, for that card's name and with the triton of that
result. Each launch is then equal to the stored one, different, or not compiled.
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
    if launches.obstacle:
        return "not compiled"
    if not own:
        return "torch's own" if "at::" in name else "not compiled"
    equal = (
        k.config == stored.config if k.config.grid else k.config[:4] == stored.config[:4]
        for k in own
    )
    return "equal" if any(equal) else "different"


def evaluate(library, newest, tracker):
    outcomes, reasons = Counter(), Counter()
    for card, versions in stored_launches(library, newest).items():
        target = replace(TARGETS["sm90"], name=card)
        session = Session(library, Machine(target.arch, "", target.gpu), tracker)
        specs, alike = session.catalog.workloads, defaultdict(list)
        for revision, stored in versions.items():
            alike[tuple(key for key in stored if key[0] in specs)].append(revision)
        for keys, revisions in alike.items():
            shapes = [(specs[name], params) for name, params in keys]
            sides = compile_sides(session, revisions, shapes, target)
            for revision, compiled in zip(revisions, sides, strict=True):
                for key, launches in compiled.launches.items():
                    for kernel in versions[revision][key]:
                        outcomes[outcome := outcome_of(kernel, launches)] += 1
                        if outcome == "different":
                            print(f"different: {revision} on {card}, {key}, {kernel}, {launches}")
                        elif outcome == "not compiled":
                            reasons[key[0], (launches.obstacle or kernel.name)[:110]] += 1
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
        differs |= bool(outcomes["different"])
    return int(differs)


if __name__ == "__main__":
    raise SystemExit(main())
