"""All that the site knows of one library, and the addresses of its pages."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote, urlencode

from kernreg.model.catalog import Catalog
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.privacy import scrub
from kernreg.report.changes import metric_name
from kernreg.report.table import Table
from kernreg.system.files import digest
from kernreg.verdict.acknowledgements import Acknowledgement
from kernreg.verdict.changes import Change
from kernreg.verdict.findings import Finding

# asv empties html/LIBRARY when it publishes, so all but the front page lies in this folder.
FOLDER = "kernreg"
_TAKEN = ("index", "compare", "data", "static", "tables")


@dataclass(frozen=True, eq=False)
class Project:
    """Addresses start at the site's root."""

    name: str
    timelines: Sequence[Timeline]
    findings: Sequence[Finding]
    known: Mapping[str, str]
    """The releases or commits, measured or not and oldest first, each with a line about it."""
    links: tuple[str, str] = ("", "")
    """To a revision, with `{version}` in it, and to a diff, with `{before}` and `{after}`."""
    catalog: Catalog = field(default_factory=lambda: Catalog(""))
    tables: Mapping[tuple[Timeline, str], Sequence[Table]] = field(default_factory=dict)
    """Of each workload's newest results."""
    has_graphs: bool = False
    """asv's own site for it is published too."""
    caveats: Caveats = field(default_factory=Caveats)
    acknowledgements: Sequence[Acknowledgement] = ()
    code: Mapping[str, Sequence[Table]] = field(default_factory=dict)
    """For each workload, the machine code that was compiled for a GPU and never timed on it."""
    stamp: str = ""
    """A digest of all that its pages are made from."""

    @cached_property
    def pages(self) -> dict[str, list[Timeline]]:
        """The workloads that have results, each with where. Where it has most values is first."""
        values: dict[str, Counter[Timeline]] = {name: Counter() for name in self.catalog.workloads}
        for timeline in self.series:
            for case, track in timeline.tracks.items():
                own = values.setdefault(workload_of(case), Counter())
                own[timeline] += sum(bool(point.samples) for point in track)
        return {name: [t for t, _ in own.most_common()] for name, own in values.items() if own}

    @cached_property
    def series(self) -> list[Timeline]:
        """That with most workloads to compare comes first, and then the longest."""

        def extent(timeline: Timeline) -> tuple[int, int]:
            judged = {workload_of(case) for case, track in timeline.tracks.items() if track[1:]}
            return len(judged), len(timeline.revisions)

        return sorted(self.timelines, key=extent, reverse=True)

    def changes(self, timeline: Timeline, case: Case) -> Sequence[Change]:
        return self._changes.get((timeline, case), ())

    @cached_property
    def _changes(self) -> dict[tuple[Timeline, Case], list[Change]]:
        changes = defaultdict(list)
        for finding in self.findings:
            for change in finding.changes:
                changes[finding.timeline, change.case].append(change)
        return changes

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {name: rank for rank, name in enumerate(self.known)}

    def neighbours(self, before: Revision, after: Revision) -> bool:
        """Whether it is certain that nothing lies between them."""
        ranks = self._ranks
        return before.name in ranks and ranks.get(after.name) == ranks[before.name] + 1

    def later_than(self, revision: Revision) -> int:
        return len(self._ranks) - 1 - self._ranks.get(revision.name, len(self._ranks) - 1)

    def label(self, timeline: Timeline) -> str:
        """The machine, and what sets this series apart from any other of that machine."""

        def words(each: Timeline) -> list[str]:
            said = each.series.in_words if each.series else [each.environment]
            return said + ["tags"] * each.of_tags

        kin = [words(each) for each in self.timelines if each.machine == timeline.machine]
        own = [word for word in words(timeline) if not all(word in each for each in kin)]
        has_tags = any(each.of_tags for each in self.timelines)
        apart = ", ".join(own) or ("the tracked branch" if has_tags else "on the host's own stack")
        return timeline.machine + f" ({apart})" * bool(kin[1:])

    def findings_of(self, timeline: Timeline) -> list[Finding]:
        return [each for each in self.findings if each.timeline is timeline]

    def operation(self, workload: str) -> str:
        spec = self.catalog.workloads.get(workload)
        return (spec and spec.operation) or self.title(workload)

    def title(self, workload: str) -> str:
        spec = self.catalog.workloads.get(workload)
        return spec.title if spec else workload

    @property
    def folder(self) -> str:
        return f"{FOLDER}/{slug(self.name)}"

    @property
    def home(self) -> str:
        return f"{self.folder}/index.html"

    @property
    def graphs(self) -> str:
        return f"{quote(self.name)}/index.html" if self.has_graphs else ""

    def comparison(self, **choice: str) -> str:
        return _address(f"{self.folder}/compare.html", choice)

    def page(self, workload: str, **choice: str) -> str:
        return _address(f"{self.folder}/{slug(workload)}.html", choice)

    def case_page(self, timeline: Timeline, case: Case, **choice: str) -> str:
        choice = {"metric": case.metric, "shape": shape_of(case), **choice}
        return self.page(workload_of(case), machine=key_of(timeline), **choice)


def workload_of(case: Case) -> str:
    """A plain asv project may have benchmarks in no module."""
    return case.workload or case.benchmark


def metric_of(timeline: Timeline, case: Case) -> str:
    """In a plain asv project, the methods of one class may time quite different things."""
    return case.metric if timeline.plain else metric_name(timeline, case)


def shape_of(case: Case) -> str:
    return ",".join(case.params)


def key_of(timeline: Timeline) -> str:
    return f"{timeline.machine}.{timeline.environment}"


def slug(name: str) -> str:
    """A file's name, which needs no quoting and is the same at each publication."""
    plain = re.sub(r"[^A-Za-z0-9_.-]+", "-", scrub(name)).strip(".-_")[:80]
    usable = name and plain == name and name.lower() not in _TAKEN
    return name if usable else f"{plain}-{digest(name)}"


def _address(path: str, choice: Mapping[str, str]) -> str:
    query = urlencode({name: value for name, value in choice.items() if value}, safe=",")
    return f"{path}?{query}" if query else path
