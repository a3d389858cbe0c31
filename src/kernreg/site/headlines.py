"""A finding as the pages and the feed list it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kernreg.report.answers import gravest_first
from kernreg.report.sentences import Sentences
from kernreg.site.project import Project, workload_of
from kernreg.verdict.changes import Verdict
from kernreg.verdict.cost import Severity
from kernreg.verdict.findings import worst_first


@dataclass(frozen=True)
class Headline:
    project: Project
    said: Sentences

    @property
    def workloads(self) -> set[str]:
        return {workload_of(change.case) for change in self.said.finding.changes}

    @property
    def models(self) -> list[str]:
        """Those that any of its shapes comes from."""
        specs, cases = self.project.catalog.workloads, (c.case for c in self.said.finding.changes)
        own = ((case, specs[case.workload]) for case in cases if case.workload in specs)
        return sorted(
            {m for case, spec in own for m, shapes in spec.models if case.params in shapes}
        )

    @property
    def severity(self) -> str:
        return Severity.of(self.said.finding.timeline, self.said.finding.lead).name.lower()

    @property
    def operation(self) -> str:
        return self.project.operation(workload_of(self.said.finding.lead.case))

    @property
    def what(self) -> str:
        return self.said.what(self.project.title)

    @property
    def when(self) -> str:
        return self.said.when(self.project.neighbours)

    @property
    def why(self) -> str:
        return self.said.why(self.project.known)

    @property
    def figures(self) -> list[str]:
        return self.said.figures(self.project.label(self.said.finding.timeline))

    @property
    def link(self) -> str:
        timeline, lead = self.said.finding.timeline, self.said.finding.lead
        return self.project.case_page(timeline, lead.case, version=lead.after.name)


def headlines_of(projects: Sequence[Project]) -> list[Headline]:
    """The gravest first, and of equally grave ones the newest."""
    owners = {finding.timeline: each for each in projects for finding in each.findings}
    findings = [f for each in projects for f in reversed(each.findings) if not f.lead.restores]
    findings = worst_first(f for f in findings if f.lead.verdict is not Verdict.SAME)
    return [Headline(owners[each.timeline], Sentences(each)) for each in gravest_first(findings)]


def by_operation(headlines: Iterable[Headline]) -> list[tuple[Headline, list[Headline]]]:
    """The first of each, and its others."""
    groups = defaultdict(list)
    for each in headlines:
        groups[each.project.name, each.operation].append(each)
    return [(first, others) for first, *others in groups.values()]
