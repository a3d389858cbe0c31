"""Made-up results in a real store, and the commands that read them."""

import json
import random
from dataclasses import dataclass, replace

from kernreg.cli.main import main
from kernreg.model.measurement import Case, Measurement
from kernreg.results.store import Store
from support import EPOCH, SERIES, Bench, ok, record

DEVICE, HOST, WALL, ERROR, MEMORY = (
    Case(f"ops.W.{metric}", ("8",))
    for metric in (
        *("track_gpu_time", "track_host_time", "time_call"),
        *("track_error", "track_peak_memory"),
    )
)
WORKLOADS = """
    from kernreg import Budget, Workload

    class W(Workload):
        params, param_names = [8, 64], ["n"]
        budgets = [Budget("Box", 1.0, "track_host_time")]
        def setup(self, n): ...
        def time_call(self, n): ...
        def reference(self, n): ...

    class _Named(str):
        __repr__ = str.__str__
"""


def sampled(value, spread=0.002, **fields):
    """Five processes, evenly around the value."""
    return replace(
        ok(*(value * (1 + spread * step) for step in (-1.2, -0.5, 0, 0.5, 1.2))), **fields
    )


def beside_control(value, slowness=1.0, spread=0.01, **fields):
    """A host time, on a host that takes this many times as long as a quick one."""
    fields = {"counts": {"synchronisations": 0}, **fields}
    return sampled(value * slowness, spread, controls=(1e-5 * slowness,) * 5, **fields)


def noisy(draw: random.Random, value, spread):
    return ok(*(value * draw.lognormvariate(0, spread) for _ in range(5)))


def problem(outcome, reason="a reason", **fields):
    return Measurement(outcome, "1", EPOCH, reason=reason, **fields)


@dataclass
class Stored:
    """A workspace whose library, toy, has the releases 1 to 20."""

    bench: Bench
    capsys: object

    @classmethod
    def create(cls, root, monkeypatch, capsys):
        bench = Bench.with_toy(root, WORKLOADS, dict.fromkeys(map(str, range(1, 21))), bare=True)
        monkeypatch.chdir(root)
        return cls(bench, capsys)

    def add(self, tracks, series=SERIES, first=1, library="toy"):
        """`tracks` gives each case a measurement, a value or None for each release in turn."""
        store = Store(self.bench.root / "results" / library)
        for version, row in enumerate(zip(*tracks.values(), strict=True), first):
            measurements = {
                case: each if isinstance(each, Measurement) else sampled(each)
                for case, each in zip(tracks, row, strict=True)
                if each is not None
            }
            own = record(str(version), measurements, series)
            store.add(replace(own, revision=replace(own.revision, library=library)))
        units = {ERROR.benchmark: "relative error", MEMORY.benchmark: "bytes"}
        path = store.folder / "benchmarks.json"
        definitions = json.loads(path.read_text()) if path.exists() else {}
        for case in tracks:
            unit = units.get(case.benchmark, "seconds")
            definitions[case.benchmark] = {
                "name": case.benchmark,
                "param_names": ["n"],
                "params": [sorted({each.params[0] for each in tracks})],
                "unit": unit,
                "version": "1",
            }
        path.write_text(json.dumps({**definitions, "version": 2}))
        self._claim(tracks)

    def _claim(self, cases):
        """Give the workloads these cases."""
        names = [name for case in cases if (name := case.params[0]) not in ("8", "64")]
        lines = [f"W.params += sorted({{*map(_Named, {names})}} - {{*W.params}})"]
        others = {case.workload.removeprefix("ops.") for case in cases} - {"W"}
        lines += [f"class {name}(W): budgets = ()" for name in sorted(others)]
        with (self.bench.root / "benchmarks/toy/workloads/ops.py").open("a") as workloads:
            workloads.writelines(f"{line}\n" for line in lines)

    def __call__(self, *arguments, status):
        """All that the command printed."""
        assert main(arguments) == status
        said = self.capsys.readouterr()
        return said.out + said.err

    def rows(self, *arguments, status):
        assert main([*arguments, "--format", "json"]) == status
        return json.loads(self.capsys.readouterr().out)

    def changes(self, status):
        rows = self.rows("regressions", status=status)
        return sorted(
            ((r["verdict"], r["before"], r["after"], r["fixed_in"]) for r in rows), key=str
        )
