"""The findings as an Atom feed."""

from collections.abc import Sequence
from datetime import datetime
from uuid import NAMESPACE_URL, uuid5
from xml.etree.ElementTree import Element, SubElement, tostring

from kernreg.model.revision import UNDATED
from kernreg.privacy import scrub
from kernreg.report.entry import Entry
from kernreg.site.addresses import site_url
from kernreg.site.project import Project
from kernreg.text import printable
from kernreg.verdict.changes import Verdict

FEED = "findings.atom"
_MOST_ENTRIES = 200


def atom(projects: Sequence[Project]) -> str:
    """List the findings that were measured last. Links are relative if no site URL is set."""
    findings = [
        (_measured(entry), project, entry)
        for project in projects
        for answer in project.answers.values()
        for entry in answer.entries
        if entry.lead.verdict is not Verdict.UNSURE
    ]
    findings.sort(key=lambda finding: finding[0], reverse=True)
    feed = Element("feed", xmlns="http://www.w3.org/2005/Atom")
    updated = findings[0][0] if findings else UNDATED
    _fill(feed, "index.html", "findings", updated, title="kernreg's findings")
    SubElement(feed, "link", rel="self", href=site_url() + FEED)
    SubElement(SubElement(feed, "author"), "name").text = "kernreg"
    keys = set()
    for date, project, entry in findings[:_MOST_ENTRIES]:
        # The key leaves out the figures and the fix, so that the id stays when they change.
        timeline, lead = entry.timeline, entry.lead
        kind = lead.verdict, lead.fault, bool(lead.over_budget), lead.retired
        key = f"{timeline} {timeline.subject_of(lead.case)} {lead.after.name} {kind}"
        keys.add(key := f"{key} {lead.case}" if key in keys else key)
        title = f"{project.name} on {timeline.machine}: {entry.summary}"
        summary = "; ".join(filter(None, [entry.why, *entry.figures, *project.whereabouts(entry)]))
        link = project.finding_page(entry)
        _fill(SubElement(feed, "entry"), link, key, date, title=title, summary=summary)
    return tostring(feed, encoding="unicode", xml_declaration=True)


def _measured(entry: Entry) -> datetime:
    """Return when the finding, or its fix, was measured. Plain asv has only the commit's date."""
    revision = entry.lead.fixed_in or entry.lead.after
    result = entry.timeline.details[revision]().get(entry.lead.case)
    return result.taken if result else revision.date


def _fill(element: Element, link: str, key: str, updated: datetime, **texts: str) -> None:
    for name, text in texts.items():
        SubElement(element, name).text = printable(scrub(text))
    SubElement(element, "id").text = uuid5(NAMESPACE_URL, printable(f"kernreg {key}")).urn
    SubElement(element, "updated").text = updated.isoformat()
    SubElement(element, "link", href=site_url() + link)
