"""Teach stock asv that a higher value is better for some benchmarks, such as a throughput."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from asv.commands import compare
from asv.plugins import regressions

from kernreg.asv_plugin.messages import log_progress
from kernreg.config.library import Library
from kernreg.config.workspace import Workspace
from kernreg.environment.installs import Environments
from kernreg.measure.discovery import discover
from kernreg.results.definitions import FILE_NAME, read_definitions

# asv's rank test calls two sets of samples different below this two-sided p-value.
_ALPHA = 0.002

_unroll, _is_better = compare.unroll_result, compare._is_result_better
_graph_data, _detect = regressions._GraphDataFilter.get_graph_data, regressions.detect_regressions


class _Gain(float):
    """A value of a benchmark for which higher is better."""


class _Gains(list[tuple[int, int, float, float, float]]):
    """The levels in the history of such a benchmark: start, end, value, least value and error."""


def is_higher_better(library: Library, pattern: str) -> bool:
    """Return whether higher is better for the benchmarks that `asv find` is given."""
    environments = Environments(Workspace.of(library).cache, log_progress)
    specs = discover(library, None, environments, patterns=[pattern]).workloads.values()
    directions = {
        metric.is_higher_better
        for spec in specs
        for metric in spec.metrics
        for shape in spec.shapes or [()]
        if re.search(pattern, str(spec.case(metric.name, shape)))
    }
    return directions == {True}


def follow_directions(results: Path) -> None:
    """Make asv's comparisons and its list of regressions go by each benchmark's direction."""

    @cache  # The list is read on first use, because `asv continuous` first has to write it.
    def names() -> set[str]:
        definitions = read_definitions(results / FILE_NAME)
        return {name for name, definition in definitions.items() if definition.higher_is_better}

    def unroll_result(name: str, params: Any, *columns: Any) -> Iterator[tuple[Any, ...]]:
        for case, value, *rest in _unroll(name, params, *columns):
            yield case, _Gain(value) if name in names() and value is not None else value, *rest

    def is_result_better(
        a: Any, b: Any, stats_a: Any, stats_b: Any, *args: Any, **options: Any
    ) -> Any:
        if stats_a and stats_b and not _can_rank(stats_a[1] or (), stats_b[1] or ()):
            stats_a, stats_b = (
                (stats_a[0], None),
                (stats_b[0], None),
            )  # asv then goes by the intervals.
        sides = (b, a, stats_b, stats_a) if isinstance(a, _Gain) else (a, b, stats_a, stats_b)
        return _is_better(*sides, *args, **options)

    def get_graph_data(self: Any, graph: Any, benchmark: Any) -> Iterator[tuple[Any, ...]]:
        kind = _Gains if benchmark["name"] in names() else list
        for index, case, levels, threshold in _graph_data(self, graph, benchmark):
            yield index, case, kind(levels), threshold

    def detect_regressions(levels: Any, threshold: float) -> Any:
        if not isinstance(levels, _Gains):
            return _detect(levels, threshold)
        # Negated, a loss is a rise. asv's threshold needs positive values, so it becomes an error.
        negated = [
            (start, end, -value, -value, max(error, threshold * abs(value)))
            for start, end, value, _, error in levels
        ]
        last, best, jumps = _detect(negated, 0)
        if last is None:
            return last, best, jumps
        return -last, -best, [(start, end, -old, -new) for start, end, old, new in jumps]

    compare.unroll_result, compare._is_result_better = unroll_result, is_result_better
    regressions._GraphDataFilter.get_graph_data = get_graph_data
    regressions.detect_regressions = detect_regressions


def _can_rank(one: Sequence[float], other: Sequence[float]) -> bool:
    """With six samples a side, asv picks its rank test although that can never reach `_ALPHA`."""
    return 2 / math.comb(len(one) + len(other), len(one)) < _ALPHA
