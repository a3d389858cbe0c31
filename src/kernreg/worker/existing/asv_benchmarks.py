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
from kernreg.model.measurement import Case, Count, Gpu, Metric, Params, Timer
from kernreg.model.specs import DEVICE_METRICS, MetricSpec, Style, WorkloadSpec
from kernreg.privacy import scrub_name
from kernreg.text import printable
from kernreg.worker import state
from kernreg.worker.faults import FailureSite, Mistake, finite
from kernreg.worker.messages import OFF_GPU, Load, Problem, Sample, Suite, Take
from kernreg.worker.shapes import NOT_LISTED, name_of
from kernreg.worker.suite import load_module, workloads_in
from kernreg.workload import NO_MODEL, Skip, Workload

# asv keeps the result of `setup_cache` in the working folder, under this name.
_CACHE_FILE = "cache.pickle"
# asv's runner is slow to import, so it is asked only about the names that could be benchmarks.
_BENCHMARK_PREFIX = re.compile(r"(?i)time|track|mem|peakmem")
_PROCESSES_FOR_TIMES, _PROCESSES = 5, 3


def find(suite: Suite, modules: Iterable[str]) -> dict[str, "AsvBenchmark"]:
    found = (asv for module in modules for asv in _benchmarks_in(load_module(suite, module)))
    return {asv.name: AsvBenchmark(asv, suite) for asv in found}


def named(suite: Suite, name: str) -> "AsvBenchmark":
    """Return the benchmark on a new instance. With a `benchmark_name` it may be in any module."""
    likely = (module for module in reversed(suite.modules) if name.startswith(f"{module}."))
    for module in (*likely, *suite.modules):
        for asv in _benchmarks_in(load_module(suite, module), only=name.rpartition(".")[2]):
            if asv.name == name:
                return AsvBenchmark(asv, suite)
    raise LookupError(f"{name} is not defined with this version")


def load(request: Load) -> None:
    """Import all that is slow now, so that it does not count against the benchmark's `timeout`."""
    if request.records or request.suite.baseline:
        importlib.import_module("kernreg.worker.existing.call")
    if request.records:
        importlib.import_module("kernreg.worker.recorder").start()
    state.seed_generators()
    with suppress(LookupError):
        named(request.suite, request.workload)


@dataclass(frozen=True)
class AsvBenchmark:
    _asv: Any
    """The `Benchmark` of asv's runner."""
    _suite: Suite

    @property
    def function(self) -> Any:
        return inspect.unwrap(self._asv.func)

    def spec(self, gpu: Gpu | None) -> WorkloadSpec:
        asv, case = self._asv, Case(self._asv.name, standalone=True)
        higher = getattr(asv.func, "higher_is_better", None)
        higher = None if higher is None else bool(higher)
        metric = MetricSpec(case.metric, printable(str(asv.unit)), asv.code, higher, str(asv.type))
        on_gpu = bool(gpu) and self._times_a_call
        timeout = asv.timeout or self._suite.timeout or Workload.timeout
        cached = asv.setup_cache_key and (asv.setup_cache_key, asv.setup_cache_timeout or timeout)
        inapplicable = NO_MODEL if self._suite.only_model else ""
        return WorkloadSpec(
            name=asv.name,
            title=printable(str(asv.pretty_name or asv.name)),
            summary=printable((asv.func.__doc__ or "").strip().partition("\n")[0]),
            version=asv.version,
            on_gpu=on_gpu,
            processes=_PROCESSES_FOR_TIMES if case.is_wall_time else _PROCESSES,
            timeout=min(float(timeout), limits.LONGEST_TIMEOUT),
            param_names=tuple(map(printable, asv.param_names)),
            shapes=() if inapplicable else tuple(itertools.product(*self._axes())),
            per_version=bool(asv.param_names) and not (inapplicable or self._has_literal_params()),
            metrics=(metric, *DEVICE_METRICS) if on_gpu else (metric,),
            inapplicable=inapplicable,
            style=Style.ASV,
            standalone=True,
            has_reference=False,
            times_a_call=self._times_a_call,
            setup_cache=cached,
        )

    def keep_cache(self) -> None:
        state.seed_generators()
        with self._translating_errors():
            value = self._asv.do_setup_cache()
        try:
            Path(_CACHE_FILE).write_bytes(pickle.dumps(value))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            message = f"what `setup_cache` gives cannot be pickled: {error}"
            raise Mistake(message, self._asv._setup_cache) from None

    def take(self, request: Take) -> Sample | Problem:
        """Use kernreg's timer if the call launches anything on the GPU, and asv's otherwise."""
        self._select(request.shape)
        with self._translating_errors():
            if self._times_a_call and request.timer is not Timer.CPU and not state.uses_gpu():
                with self._set_up():  # Only a call can show whether the benchmark uses the GPU.
                    self._asv.func(*self._asv._build_params())
            result: Sample | Problem = Sample({})
            if self._times_a_call and state.uses_gpu():
                result = self._by_kernreg(request)
                if isinstance(result, Problem) or result.counts.get(Count.LAUNCHES) != 0:
                    return result
                # It was an earlier shape that used the GPU, so only the check counts.
                result = Sample({}, checked=result.checked)
            elif self._times_a_call and self._suite.baseline:
                result = self._by_kernreg(replace(request, metrics=()))
            if isinstance(result, Problem):
                return result
            values = {name: self._by_asv() for name in request.metrics if name not in tuple(Metric)}
            units = dict.fromkeys(values, printable(str(self._asv.unit)))
            return replace(result, values=values, units=units, problems=OFF_GPU)

    @property
    def _times_a_call(self) -> bool:
        return type(self._asv).__name__ == "TimeBenchmark"

    def _has_literal_params(self) -> bool:
        """Any other `params` may come from the library, and so differ between its versions."""
        owners = [self.function, *self._asv._attr_sources[1:]]
        classes = [base for owner in owners for base in type(owner).__mro__]
        modules = {inspect.getmodule(owner) for owner in (*owners, *classes)}
        mentions = [is_literal for module in modules for is_literal in _params_in(module)]
        return bool(mentions) and all(mentions)

    def _axes(self) -> list[dict[str, Any]]:
        """Return each parameter's values by their names. The suite's `params` replace them."""
        asv, replaced = self._asv, self._suite.params
        axes = [
            {name_of(value): value for value in replaced[param]}
            if param in replaced
            else dict(zip(map(scrub_name, names), values, strict=True))
            for param, names, values in zip(asv.param_names, asv.params, asv._params, strict=True)
        ]
        if math.prod(map(len, axes)) > limits.SHAPES:
            raise Mistake(f"{asv.name} has more than {limits.SHAPES:,} shapes.", self.function)
        return axes

    def _select(self, shape: Params) -> None:
        try:
            values = [axis[name] for axis, name in zip(self._axes(), shape, strict=True)]
        except (KeyError, ValueError):
            raise Skip(NOT_LISTED) from None
        self._asv._current_params = tuple(values)
        if self._asv.setup_cache_key:
            self._asv.set_cache(pickle.loads(Path(_CACHE_FILE).read_bytes()))

    def _by_asv(self) -> float:
        with self._set_up():
            result = self._asv.do_run()
        if self._asv.type == "peakmemory":
            # asv reads `ru_maxrss`, which is at least that of the process that started this one.
            peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
            result = int(peak[1]) * 1024 if peak else result
        elif isinstance(result, dict) and "samples" in result:
            result = statistics.median(result["samples"])
        if result != result:
            raise Skip("it gives NaN, which is asv's sign of a skip")
        return finite(result, self.function, "")

    def _by_kernreg(self, request: Take) -> Sample | Problem:
        from kernreg.worker.existing.call import sample_call

        call = partial(self._asv.func, *self._asv._build_params())
        if self._asv._setups:
            return sample_call(call, request, setup=self._setup, teardown=self._asv.do_teardown)
        with self._set_up():
            return sample_call(call, request)

    def _setup(self) -> None:
        state.seed_generators()
        with redirect_stdout(io.StringIO()) as printed:
            skipped = self._asv.do_setup()
        if skipped:  # asv only prints the reason.
            reason = "".join(re.findall("asv: skipped: (.*) \n\\Z", printed.getvalue()))
            raise Skip(f"setup raised {reason}" if reason else "its `skip_params` lists it")

    @contextmanager
    def _set_up(self) -> Iterator[None]:
        try:
            self._setup()
            yield
        except Skip:
            self._asv.do_teardown()
            raise
        except Exception:
            with suppress(Exception):  # An error in `teardown` must not hide the first one.
                self._asv.do_teardown()
            raise
        self._asv.do_teardown()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Turn asv's SkipNotImplemented into Skip, and arguments that do not fit into a Mistake."""
        try:
            yield
        except importlib.import_module("asv_runner.benchmarks.mark").SkipNotImplemented as error:
            raise Skip(str(error) or "it raised SkipNotImplemented") from None
        except TypeError as error:
            if FailureSite.of_error(error, self._suite.folders).place:
                raise
            raise Mistake(f"TypeError: {error}", self.function) from None


def _benchmarks_in(module: ModuleType, only: str = "") -> Iterator[Any]:
    """Find benchmarks as asv does, but leave out a Workload's bases and what its module imports."""
    workloads = workloads_in(module).values()
    for name, member in list(vars(module).items()):
        owner = member if inspect.isclass(member) else None
        if name.startswith("_") or not (owner or inspect.isfunction(member)):
            continue
        if workloads and member.__module__ != module.__name__:
            continue
        is_base = any(base is owner for workload in workloads for base in workload.__mro__)
        if owner and (is_base or issubclass(owner, Workload) or inspect.isabstract(owner)):
            continue
        functions = inspect.getmembers(owner, _is_function) if owner else [(name, member)]
        for attribute, function in functions:
            last = str(getattr(function, "benchmark_name", attribute)).rpartition(".")[2]
            if _BENCHMARK_PREFIX.match(last) and only in ("", last, function.__name__):
                discovery = importlib.import_module("asv_runner.discovery")
                if benchmark := discovery._get_benchmark(attribute, module, owner, function):
                    yield benchmark


def _is_function(member: object) -> bool:
    return inspect.isfunction(member) or inspect.ismethod(member)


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
    return [node in literals for node, name in names.items() if name in ("params", "parameterize")]
