"""Splitting the shapes of a run into batches that share workers, and sampling each batch."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from kernreg.measure.engines import sample_engines
from kernreg.measure.sampler import Sampler, Side
from kernreg.measure.scripts import sample_script
from kernreg.measure.shape import Shape, give_up_all
from kernreg.measure.workloads import sample_workloads
from kernreg.model.specs import Style
from kernreg.system import cleanup
from kernreg.system.files import digest
from kernreg.worker.messages import Problem, SetupCache

_SAMPLERS = {
    Style.WORKLOAD: sample_workloads,
    Style.ASV: sample_workloads,
    Style.SCRIPT: sample_script,
    Style.ENGINE: sample_engines,
}


def sample_all(sampler: Sampler, sides: Sequence[Side]) -> None:
    batches = defaultdict(list)
    for position, shape in enumerate(sides[0].shapes):
        batches[_batch_of(shape)].append(position)
    setups: dict[Path, Problem | None] = {}
    with cleanup.scratch() as scratch:
        for positions in batches.values():
            batch = [Side(suite, [shapes[at] for at in positions]) for suite, shapes in sides]
            if (style := batch[0].shapes[0].spec.style) is Style.ASV:
                batch = [_set_up(side, scratch / str(n), setups) for n, side in enumerate(batch)]
            _SAMPLERS[style](sampler, batch)


def _batch_of(shape: Shape) -> object:
    """A plain asv benchmark or a script shares no process with another.

    A process's peak memory never falls, so each shape of that metric needs its own processes.
    """
    if shape.spec.style in (Style.WORKLOAD, Style.ENGINE):
        return shape.spec.style
    return shape if shape.spec.metrics[0].type == "peakmemory" else shape.spec.name


def _set_up(side: Side, scratch: Path, setups: dict[Path, Problem | None]) -> Side:
    """Give a plain asv benchmark its working folder, and run its `setup_cache` there once.

    As in asv, that function gets a process of its own, and its benchmarks share its folder.
    """
    spec = side.shapes[0].spec
    key, timeout = spec.setup_cache or (spec.name, 0)
    (folder := scratch / digest(key)).mkdir(parents=True, exist_ok=True)
    installed = side.installed.with_suite(workdir=folder)
    if spec.setup_cache and folder not in setups:
        with installed.worker() as worker:
            setups[folder] = worker.ask(SetupCache(installed.suite, spec.name), timeout)
    if problem := setups.get(folder):
        give_up_all(side.shapes, problem)
    return Side(installed, side.shapes)
