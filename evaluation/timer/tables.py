"""The figures as Markdown."""

from itertools import chain
from statistics import median

from kernreg.measure.checkup import spread
from kernreg.report.units import duration

from .agreement import BEHIND_PYTHON, KERNELS, TINY


def render(figures):
    """The tables for which there are figures."""
    tables = []
    if "kernreg" in figures:
        timers = {"kernreg": figures["kernreg"]}
        if "unrecorded" in figures:
            timers["nothing recorded"] = figures["unrecorded"]
        for run in figures.get("peers", []):
            for name, results in run.items():
                timers.setdefault(name, []).append(results)
        tables += [_values(timers, figures.get("ncu", {})), _qualities(timers)]
    if "release" in figures:
        tables.append(_release(figures["release"], figures.get("asv")))
    if "shapes" in figures:
        tables.append(_release(figures["shapes"], None))
    if "compare" in figures:
        tables.append(_comparisons(figures["compare"]))
    if "growth" in figures:
        tables.append(_growth(figures["growth"]))
    return "\n\n".join(tables)


def _values(timers, ncu):
    """In µs, each with its spread between runs."""
    rows = []
    for label in KERNELS:
        values = (_of(runs, label, "value") for runs in timers.values())
        cells = [f"{_micros(median(each))}, {spread(each):.2%}" for each in values]
        rows.append([label, _micros(ncu[label]) if ncu else "", *cells])
    return _table(["µs, spread", "Nsight Compute", *timers], rows)


def _qualities(timers):
    def typical(runs, label, key="value"):
        return median(_of(runs, label, key))

    def spreads(values_of):
        each = [spread(values_of(label)) for label in KERNELS]
        return f"{median(each):.2%}, {max(each):.2%}"

    def column(runs):
        costs = [typical(runs, label, "cost") for label in KERNELS]
        ours = "samples" in runs[0][TINY]
        stored = spreads(lambda label: _of(runs, label, "value"))
        return [
            f"{typical(runs, BEHIND_PYTHON) / typical(runs, TINY) - 1:+,.1%}",
            duration(typical(runs, BEHIND_PYTHON, "host") - typical(runs, TINY, "host"))
            if ours
            else "",
            stored,
            spreads(lambda label: [*chain(*_of(runs, label, "samples"))]) if ours else stored,
            f"{duration(median(costs))}, {duration(max(costs))}",
        ]

    names = [
        "change when 150 µs of Python is added",
        "host time that it adds",
        "spread between runs: median, worst",
        "spread between single processes",
        "cost of one case in one process: median, worst",
    ]
    return _table(["", *timers], zip(names, *map(column, timers.values()), strict=True))


def _release(release, asv):
    rows = [[f"{release['cases']} cases, {release['samples']} samples", release["seconds"]]]
    rows += [[f"of which {phase}", seconds] for phase, seconds in release["phases"].items()]
    rows = [[name, duration(seconds)] for name, seconds in rows]
    if asv:
        rows.append([f"plain asv, one case (mean of {asv['cases']})", duration(asv["seconds"])])
        for unit in ("cases", "samples"):
            seconds = asv["seconds"] * release[unit]
            factor = seconds / release["seconds"]
            rows.append([f"that, times the {unit}", f"{duration(seconds)}, {factor:.0f}× as long"])
    return _table(["one release", "time"], rows)


def _comparisons(results):
    def row(each):
        verdicts = (f"{count} {verdict}" for verdict, count in each["verdicts"].items())
        return [each["pair"], duration(each["seconds"]), each["rounds"], ", ".join(verdicts)]

    return _table(["compare --measure", "time", "rounds", "verdicts"], map(row, results))


def _growth(results):
    rows = [
        [each["cases"], duration(each["seconds"])]
        + [f"{each[memory] / 2**20:,.0f} MiB" for memory in ("host", "device")]
        for each in results
    ]
    return _table(["cases", "time", "host memory", "GPU memory"], rows)


def _of(runs, label, key):
    return [run[label][key] for run in runs]


def _micros(seconds):
    return f"{seconds * 1e6:.{2 if seconds < 99.995e-6 else 1}f}"


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
