"""A finding as the site lists it."""

from dataclasses import dataclass

from kernreg.report.sentences import Sentences
from kernreg.site.project import Project
from kernreg.site.sparkline import Sparkline
from kernreg.verdict.findings import Finding


@dataclass(frozen=True)
class Headline:
    project: Project
    finding: Finding
    tone: str
    what: str
    when: str
    why: str
    context: list[str]
    address: str
    sparkline: Sparkline

    @classmethod
    def of(cls, project: Project, finding: Finding) -> "Headline":
        timeline, lead, said = finding.timeline, finding.lead, Sentences(finding)
        return cls(
            project,
            finding,
            said.standing,
            said.what(project.title),
            said.when(project.neighbours),
            said.why(project.known.get(lead.after.name, "") if lead.after.is_commit else ""),
            said.figures(project.still(timeline, lead), project.label(timeline)),
            project.case_page(timeline, lead.case, version=lead.after.name),
            Sparkline.of(timeline.tracks[lead.case], lead.after),
        )
