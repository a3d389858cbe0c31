"""Plain asv benchmarks. asv's own runner finds them, sets them up, and measures those on a CPU."""

import ast
import importlib
import inspect
import io
import itertools
import math
import pickle
import re
import statistics
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from kernreg import limits
from kernreg.model.measurement import Case, Count, Gpu, Launch, Metric, Params, Timer
from kernreg.model.specs import DEVICE_METRICS, MetricSpec, Style, WorkloadSpec
from kernreg.privacy import scrub_name
from kernreg.text import printable
from kernreg.worker import state
from kernreg.worker.adopted.common import OFF_GPU, seed
from kernreg.worker.faults import Mistake, Scene, finite
from kernreg.worker.messages import Load, Problem, Sample, Suite, Take
from kernreg.worker.shapes import name_of
from kernreg.worker.suite import load_module, workloads_in
from kernreg.workload import NO_MODEL, Skip, Workload

# In the working folder, under the name that asv gives it.
_CACHE_FILE = "cache.pickle"
# Every name that asv takes for a benchmark's starts so. Its runner is slow to import.
_MAY_BE_ONE = re.compile(r"(?i)time|track|mem|peakmem")
_PROCESSES_OF_TIMES, _PROCESSES = 5, 3

_launches: dict[Params, tuple[Launch, ...]] = {}


def find(suite: Suite, modules: Iterable[str]) -> dict[str, "AsvBenchmark"]:
    """By asv's names for them."""
    found = (each for place in modules for each in _benchmarks_in(load_module(suite, place)))
    return {each.name: AsvBenchmark(each, suite) for each in found}


def named(suite: Suite, name: str) -> "AsvBenchmark":
    """Of a new instance of its class. With a `benchmark_name` it may be in any module."""
    places = (each for each in reversed(suite.modules) if name.startswith(f"{each}."))
    for place in (*places, *suite.modules):
        for each in _benchmarks_in(load_module(suite, place), name.rpartition(".")[2]):
            if each.name == name:
                return AsvBenchmark(each, suite)
    raise LookupError(f"{name} is not defined with this version")


def load(request: Load) -> None:
    """All that is slow to import, for a benchmark's `timeout` must not count it."""
    if request.records or request.suite.baseline:
        importlib.import_module("kernreg.worker.adopted.call")
    if request.records:
        importlib.import_module("kernreg.worker.launches.recorder").start()
    seed()
    with suppress(LookupError):
        named(request.suite, request.workload)


@dataclass(frozen=True)
class AsvBenchmark:
    _own: Any
    """asv's object for it."""
    _suite: Suite

    @property
    def function(self) -> Any:
        return inspect.unwrap(self._own.func)

    def spec(self, gpu: Gpu | None) -> WorkloadSpec:
        own, case = self._own, Case(self._own.name, standalone=True)
        higher = getattr(own.func, "higher_is_better", None)
        higher = None if higher is None else bool(higher)
        metric = MetricSpec(case.metric, printable(str(own.unit)), own.code, higher, str(own.type))
        on_gpu = bool(gpu) and self._times_a_call
        timeout = own.timeout or self._suite.timeout or Workload.timeout
        cached = own.setup_cache_key and (own.setup_cache_key, own.setup_cache_timeout or timeout)
        inapplicable = NO_MODEL if self._suite.only_model else ""
        return WorkloadSpec(
            name=own.name,
            title=printable(str(own.pretty_name or own.name)),
            summary=printable((own.func.__doc__ or "").strip().partition("\n")[0]),
            version=own.version,
            on_gpu=on_gpu,
            processes=_PROCESSES_OF_TIMES if case.is_wall_time else _PROCESSES,
            timeout=min(float(timeout), limits.LONGEST_TIMEOUT),
            param_names=tuple(map(printable, own.param_names)),
            shapes=() if inapplicable else tuple(itertools.product(*self._axes)),
            per_version=bool(own.param_names) and not (inapplicable or self._has_literal_params),
            metrics=(metric, *DEVICE_METRICS * on_gpu),
            inapplicable=inapplicable,
            style=Style.ASV,
            standalone=True,
            has_reference=False,
            times_a_call=self._times_a_call,
            setup_cache=cached,
        )

    def keep_cache(self) -> None:
        seed()
        with self._blamed():
            value = self._own.do_setup_cache()
        try:
            Path(_CACHE_FILE).write_bytes(pickle.dumps(value))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            said = f"what `setup_cache` gives cannot be pickled: {error}"
            raise Mistake(said, self._own._setup_cache) from None

    def take(self, request: Take) -> Sample | Problem:
        self._select(request.shape)
        with self._blamed():
            if self._times_a_call and request.timer is not Timer.CPU and not state.uses_gpu():
                with self._set_up():
                    self._call()
            if self._times_a_call and state.uses_gpu():
                taken = self._as_a_workload(request)
                # It may be an earlier shape that has used the GPU.
                if isinstance(taken, Problem) or taken.counts.get(Count.LAUNCHES) != 0:
                    return taken
                taken = Sample({}, checked=taken.checked)
            elif self._times_a_call and self._suite.baseline:
                taken = self._as_a_workload(replace(request, metrics=()))
            else:
                taken = Sample({})
            if isinstance(taken, Problem):
                return taken
            own = (each for each in request.metrics if each not in tuple(Metric))
            values = {metric: self._as_in_asv() for metric in own}
            units = dict.fromkeys(values, printable(str(self._own.unit)))
            return replace(taken, values=values, units=units, problems=OFF_GPU)

    @property
    def _times_a_call(self) -> bool:
        return type(self._own).__name__ == "TimeBenchmark"

    @property
    def _has_literal_params(self) -> bool:
        """Any other `params` may come from the library, and so differ between its versions."""
        owners = [self.function, *self._own._attr_sources[1:]]
        classes = [base for owner in owners for base in type(owner).__mro__]
        modules = {inspect.getmodule(owner) for owner in (*owners, *classes)}
        mentions = [is_literal for module in modules for is_literal in _params_in(module)]
        return bool(mentions) and all(mentions)

    @property
    def _axes(self) -> list[dict[str, Any]]:
        """The values of each parameter, by their names. The suite may set other values."""
        own, given = self._own, self._suite.params
        axes = [
            {name_of(value): value for value in given[name]}
            if name in given
            else dict(zip(map(scrub_name, names), values, strict=True))
            for name, names, values in zip(own.param_names, own.params, own._params, strict=True)
        ]
        if math.prod(map(len, axes)) > limits.SHAPES:
            raise Mistake(f"{own.name} has more than {limits.SHAPES:,} shapes.", self.function)
        return axes

    def _select(self, shape: Params) -> None:
        try:
            values = [axis[name] for axis, name in zip(self._axes, shape, strict=True)]
        except (KeyError, ValueError):
            raise Skip("this version does not list it") from None
        self._own._current_params = tuple(values)
        if self._own.setup_cache_key:
            self._own.set_cache(pickle.loads(Path(_CACHE_FILE).read_bytes()))

    @property
    def _call(self) -> "partial[Any]":
        return partial(self._own.func, *self._own._build_params())

    def _as_in_asv(self) -> float:
        with self._set_up():
            result = self._own.do_run()
        if self._own.type == "peakmemory":
            result = _peak_of_this_program() or result
        elif isinstance(result, dict) and "samples" in result:
            result = statistics.median(result["samples"])
        if result != result:
            raise Skip("it gives NaN, which is asv's sign of a skip")
        return finite(result, self.function, "")

    def _as_a_workload(self, request: Take) -> Sample | Problem:
        from kernreg.worker.adopted.call import sample_call

        own, launches = self._own, _launches.get(request.shape, ())
        if own._setups:
            hooks = {"setup": self._setup, "teardown": own.do_teardown}
            taken = sample_call(self._call, request, launches, **hooks)
        else:
            with self._set_up():
                taken = sample_call(self._call, request, launches)
        if isinstance(taken, Sample) and request.check:
            _launches[request.shape] = taken.launches
        return taken

    def _setup(self) -> None:
        seed()
        with redirect_stdout(io.StringIO()) as printed:
            skipped = self._own.do_setup()
        if skipped:
            words = "".join(re.findall("asv: skipped: (.*) \n\\Z", printed.getvalue()))
            raise Skip(f"setup raised {words}" if words else "its `skip_params` lists it")

    @contextmanager
    def _set_up(self) -> Iterator[None]:
        try:
            self._setup()
            yield
        except Skip:
            self._own.do_teardown()
            raise
        except Exception:
            with suppress(Exception):  # or it would hide the first error
                self._own.do_teardown()
            raise
        self._own.do_teardown()

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        """asv's way to skip from within a benchmark, and arguments that do not fit."""
        try:
            yield
        except importlib.import_module("asv_runner.benchmarks.mark").SkipNotImplemented as error:
            raise Skip(str(error) or "it raised SkipNotImplemented") from None
        except TypeError as error:
            if Scene.of_error(error, self._suite.folders).place:
                raise
            raise Mistake(f"TypeError: {error}", self.function) from None


def _benchmarks_in(module: ModuleType, only: str = "") -> Iterator[Any]:
    """As asv finds them, but that what is imported beside a Workload is only its helper."""
    workloads = workloads_in(module).values()
    for name, member in list(vars(module).items()):
        is_class = inspect.isclass(member)
        if name.startswith("_") or not (is_class or inspect.isfunction(member)):
            continue
        if workloads and member.__module__ != module.__name__:
            continue
        if is_class and (
            issubclass(member, Workload)
            or inspect.isabstract(member)
            or any(member in each.__mro__ for each in workloads)
        ):
            continue
        functions = inspect.getmembers(member, _is_function) if is_class else [(name, member)]
        for attribute, function in functions:
            last = str(getattr(function, "benchmark_name", attribute)).rpartition(".")[2]
            if _MAY_BE_ONE.match(last) and only in ("", last, function.__name__):
                discovery = importlib.import_module("asv_runner.discovery")
                owner = member if is_class else None
                yield from filter(
                    None, [discovery._get_benchmark(attribute, module, owner, function)]
                )


@cache
def _params_in(module: ModuleType | None) -> list[bool]:
    """Return, for each mention of `params`, whether it is a plain assignment of a literal."""
    try:
        tree = ast.parse(inspect.getsource(module) if module else "")
    except (OSError, TypeError):
        return []
    classes = (node.body for node in tree.body if isinstance(node, ast.ClassDef))
    literals = set()
    for statement in itertools.chain(tree.body, *classes):
        if isinstance(statement, ast.Assign):
            with suppress(ValueError, TypeError):
                ast.literal_eval(statement.value)
                literals |= {node for target in statement.targets for node in ast.walk(target)}
    names = {node: getattr(node, "id", getattr(node, "attr", "")) for node in ast.walk(tree)}
    mentions = ("params", "parameterize")
    return [node in literals for node, name in names.items() if name in mentions]


def _is_function(member: object) -> bool:
    return inspect.isfunction(member) or inspect.ismethod(member)


def _peak_of_this_program() -> int:
    """In bytes. `ru_maxrss` would be at least that of the process which started this one."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 if found else 0
