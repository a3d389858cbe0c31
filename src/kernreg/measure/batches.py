"""Which shapes share their workers. All Workloads do, and nothing that is adopted does."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from kernreg.measure.sampler import Sampler, Side, Versions
from kernreg.measure.scripts import sample_script
from kernreg.measure.shape import Shape
from kernreg.model.specs import Style
from kernreg.system import cleanup
from kernreg.system.files import digest
from kernreg.worker.messages import Problem, SetupCache


def sample_all(sampler: Sampler, sides: Sequence[Side]) -> list[Versions]:
    """As `Sampler.sample`, for workloads of every style."""
    places = defaultdict(list)
    for at, shape in enumerate(sides[0][1]):
        places[_batch_of(shape)].append(at)
    versions: list[Versions] = [{} for _ in sides]
    with cleanup.scratch() as scratch:
        caches = _SetupCaches(scratch)
        for own in places.values():
            batch: list[Side] = [(each, [shapes[at] for at in own]) for each, shapes in sides]
            match batch[0][1][0].spec.style:
                case Style.WORKLOAD:
                    taken = sampler.sample(batch)
                case Style.ASV:
                    taken = sampler.sample([caches.ready(*pair) for pair in enumerate(batch)])
                case Style.SCRIPT:
                    taken = sample_script(sampler, batch)
            versions = [old or new for old, new in zip(versions, taken, strict=True)]
    return versions


def _batch_of(shape: Shape) -> object:
    """A process's peak memory never falls, so each such shape needs processes of its own."""
    if shape.spec.style is Style.WORKLOAD:
        return None
    return shape if shape.spec.metrics[0].type == "peakmemory" else shape.spec.name


class _SetupCaches:
    """As in asv, a `setup_cache` runs once, in a process of its own and in its users' folder."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._problems: dict[Path, Problem | None] = {}

    def ready(self, number: int, side: Side) -> Side:
        installed, shapes = side
        spec = shapes[0].spec
        key, timeout = spec.setup_cache or (spec.name, 0)
        installed = installed.working_in(folder := self._scratch / digest(number, key))
        if spec.setup_cache and folder not in self._problems:
            with installed.worker() as worker:
                self._problems[folder] = worker.ask(SetupCache(installed.suite, spec.name), timeout)
        if problem := self._problems.get(folder):
            for shape in shapes:
                shape.give_up(shape.metrics, problem)
        return installed, shapes
