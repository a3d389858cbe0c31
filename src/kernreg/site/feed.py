"""The findings as an Atom feed. Its links are relative, so the site can lie anywhere."""

from collections.abc import Sequence
from datetime import UTC, datetime
from uuid import NAMESPACE_URL, uuid5
from xml.etree.ElementTree import Element, SubElement, tostring

from kernreg.privacy import scrub
from kernreg.site.headlines import Headline
from kernreg.text import printable
from kernreg.verdict.changes import Verdict

_MOST = 200


def atom(headlines: Sequence[Headline]) -> str:
    """For a file at the site's root. A finding keeps its id when it is fixed or measured again."""
    dated = [(_measured(each), each) for each in headlines if each.said.verdict != Verdict.UNSURE]
    dated = sorted(dated, key=lambda each: each[0], reverse=True)[:_MOST]
    feed = Element("feed", xmlns="http://www.w3.org/2005/Atom")
    updated = dated[0][0] if dated else datetime.fromtimestamp(0, UTC)
    _fill(feed, "index.html", "findings", updated, title="kernreg's findings")
    SubElement(SubElement(feed, "author"), "name").text = "kernreg"
    for date, each in dated:
        timeline, lead = each.said.finding.timeline, each.said.finding.lead
        kind = lead.verdict, lead.fault, bool(lead.over_budget), lead.retired
        key = f"{timeline} {timeline.subject_of(lead.case)} {lead.after.name} {kind}"
        title = f"{each.project.name}: {each.what} {each.when}"
        summary = "; ".join(filter(None, [each.why, *each.figures]))
        twins = sum(entry.findtext("id") == _id(key) for entry in feed)
        key += f" {lead.case}" * bool(twins)
        _fill(SubElement(feed, "entry"), each.link, key, date, title=title, summary=summary)
    return tostring(feed, encoding="unicode", xml_declaration=True)


def _measured(headline: Headline) -> datetime:
    """When the result was taken that showed it, or its fix. Plain asv stores the commit's date."""
    timeline, lead = headline.said.finding.timeline, headline.said.finding.lead
    revision = lead.fixed_in or lead.after
    result = timeline.details[revision]().get(lead.case)
    return result.taken if result else revision.date


def _id(key: str) -> str:
    return uuid5(NAMESPACE_URL, printable(f"kernreg {key}")).urn


def _fill(element: Element, link: str, key: str, updated: datetime, **texts: str) -> None:
    for name, text in {**texts, "id": _id(key), "updated": updated.isoformat()}.items():
        SubElement(element, name).text = printable(scrub(text))
    SubElement(element, "link", href=link)
