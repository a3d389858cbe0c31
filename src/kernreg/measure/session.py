"""Measuring releases or commits of one library on this machine."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from kernreg.environment.cache import built_at
from kernreg.environment.installs import Environments, requirements
from kernreg.environment.machine import Machine, usable_cores
from kernreg.environment.trees import Trees
from kernreg.environment.turns import turn
from kernreg.errors import FREE_SOME_ROOM, InstallError, KernregError
from kernreg.history.ranges import Edition
from kernreg.library import Library
from kernreg.measure.catalog import Catalog, suite_of
from kernreg.measure.conditions import conditions
from kernreg.measure.guard import Guard
from kernreg.measure.probes import COPY, bandwidth, run_probes
from kernreg.measure.sampler import MOST_WORKERS, Sampler, Subject
from kernreg.measure.shape import Shape, give_up_each, still_open
from kernreg.measure.timer import choose_timer
from kernreg.progress import Progress
from kernreg.records import STACK, Case, Measurement, Outcome, Timer, doubtful
from kernreg.worker.messages import Problem
from kernreg.workspace import Workspace

# In bytes. With less, a failure may be the disk's.
_LEAST_ROOM = 1 << 20

Measurements = dict[Case, Measurement]


class Session:
    def __init__(
        self,
        library: Library,
        machine: Machine,
        cache: Path,
        progress: Progress,
        *,
        quick: bool = False,
        trees: Trees | None = None,
    ) -> None:
        self.library = library
        self.machine = machine
        self.quick = quick
        """Take one sample of each case."""
        self._cache = cache
        self._progress = progress
        self._environments = Environments(cache, progress, machine.gpu, trees)
        self._guard = Guard(machine.card)
        self._unprepared: list[Edition] = []
        self._in_use: dict[Path, int | None] = {}
        """The folders of the cache that workers run from, each with when it was built."""
        self._wrong_as_compiled: dict[Edition, Mapping[str, Problem]] = {}

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog.discover(self.library, self.machine.gpu, self._environments, twice=True)

    @property
    def python(self) -> str:
        return self._environments.host.python

    @property
    def stack(self) -> dict[str, str]:
        """The host's torch and triton. One that it lacks may come with the requirements."""
        host = self._environments.host
        versions = {name: host.packages.get(name) for name in STACK} | {"torch": host.torch}
        return {name: version for name, version in versions.items() if version}

    @cached_property
    def timer(self) -> Timer:
        with self.turn():
            timer, obstacle = choose_timer(self.machine.gpu, self._environments)
        if obstacle:
            self._progress(f"timing by {timer}, in a series of its own. Tracing: {obstacle}")
        return timer

    def expect(self, editions: Iterable[Edition]) -> None:
        """Say which releases will be measured, so that several can be prepared at once."""
        self._unprepared = list(editions)

    def turn(self) -> AbstractContextManager[None]:
        """While it lasts, no other run measures here."""
        return turn(self.machine, self._progress, Workspace.of(self.library).root)

    def measure(
        self,
        edition: Edition,
        cases: Iterable[Case],
        keep: Callable[[Measurements], None] = lambda _: None,
    ) -> Measurements:
        """An outcome for every case, each also given to `keep` as soon as there is one.

        Raises only if no other release would fare better.
        """

        def finished(shape: Shape, versions: Mapping[str, str]) -> None:
            if measured := self._measurements([shape], versions):
                keep(measured)

        shapes = Shape.group(cases, self.catalog)
        sampler = Sampler(self.timer, self._guard, self._progress, self.quick, finished)
        versions: Mapping[str, str] = {}
        log = ""
        try:
            if runnable := still_open(shapes):
                with self.turn(), self._watching_the_cache():
                    self._prepare_from(edition, sampler, runnable)
                    give_up_each(runnable, self._wrong_as_compiled.pop(edition, {}))
                    (versions,) = sampler.sample([(self.subject(edition), runnable)])
        except InstallError as error:
            log = error.log
            problem = Problem(Outcome.FAILED, str(error), provisional=True, fault=error.fault)
            for shape in shapes:
                shape.give_up(shape.metrics, problem)
        keep(measured := self._measurements(shapes, versions, log))
        return measured

    def interleave(self, editions: Sequence[Edition], cases: Sequence[Case]) -> list[Measurements]:
        """Measure the releases side by side, in new processes. Raises if one does not install."""
        sampler = Sampler(self.timer, self._guard, self._progress)
        groups = [Shape.group(cases, self.catalog) for _ in editions]
        with self.turn(), self._watching_the_cache():
            sides = [
                (self.subject(e), still_open(g)) for e, g in zip(editions, groups, strict=True)
            ]
            return list(map(self._measurements, groups, sampler.sample(sides)))

    def peak_bandwidth(self) -> float | None:
        """In bytes a second. None if the copy did not run, or shared the GPU."""
        self._progress("measuring the GPU's peak bandwidth")
        with self.turn():
            probes = run_probes(
                [COPY], self.machine, self._environments, self.timer, self._progress
            )
        copy = probes[COPY]
        return bandwidth(copy) if copy.samples and not doubtful(copy.disturbances) else None

    def subject(self, edition: Edition) -> Subject:
        """The edition, installed."""
        library, environments = self.library, self._environments
        references = environments.scratch(f"{library.name}-{self.machine.name}")
        needs = (*requirements(library, edition), *library.requires_alone)
        installation = environments.install(library, edition)
        assert installation.site
        for folder in (installation.site, installation.python.parents[1]):
            self._in_use.setdefault(folder, built_at(folder))
        return Subject(
            replace(suite_of(library), references=references),
            installation,
            environments.jit_cache(library, edition, installation.site),
            library.env,
            tuple(need.name for need in needs),
        )

    def content(self, edition: Edition) -> str:
        """Equal for two that would be built from the same files. Raises InstallError."""
        return self._environments.builder.content(self.library, edition)

    def _measurements(
        self, shapes: Iterable[Shape], versions: Mapping[str, str], log: str = ""
    ) -> Measurements:
        self._require_cache()
        seen = conditions(self.library, self.machine, versions, log)
        env = self.library.env
        measured = {c: each for s in shapes for c, each in s.measurements(seen, env).items()}
        if any(each.outcome is Outcome.FAILED for each in measured.values()):
            self._require_room()
        return measured

    @contextmanager
    def _watching_the_cache(self) -> Iterator[None]:
        """What is deleted between two measurements is simply installed again."""
        self._in_use.clear()
        try:
            yield
        except (OSError, InstallError):
            self._require_cache()
            raise
        finally:
            self._in_use.clear()

    def _require_cache(self) -> None:
        """Without its files a release would fail, be skipped, or give way to the host's copy."""
        if any(built_at(folder) != then for folder, then in self._in_use.items()):
            raise KernregError(
                f"{self._cache} was deleted during the run, and what was measured since is not "
                "stored. Run it again."
            )

    def _require_room(self) -> None:
        """A failure on a full disk says nothing of the library, so it is not stored."""
        for folder in (self._cache, self._cache / "jit", Path(tempfile.gettempdir())):
            if folder.exists() and shutil.disk_usage(folder).free < _LEAST_ROOM:
                raise KernregError(f"The disk of {folder} is full. {FREE_SOME_ROOM}")

    def _prepare_from(self, edition: Edition, sampler: Sampler, shapes: Sequence[Shape]) -> None:
        """Install and compile this release and the next few. All of it ends before any sample."""
        if edition not in self._unprepared:
            return
        self._unprepared.remove(edition)
        others = min(max(2, usable_cores()), MOST_WORKERS) - 1
        batch, self._unprepared = [edition, *self._unprepared[:others]], self._unprepared[others:]
        if len(batch) == 1:
            return
        if installed := self._environments.install_all(self.library, batch):
            self._progress(f"compiling {', '.join(each.label for each in installed)}")
            wrong = sampler.compile([self.subject(each) for each in installed], shapes)
            self._wrong_as_compiled.update(zip(installed, wrong, strict=True))
