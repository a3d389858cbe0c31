"""asv's feed of regressions, made to name versions and machines, with links that work."""

import html
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urljoin
from xml.etree import ElementTree

from kernreg.model.revision import Revision

_ATOM = "http://www.w3.org/2005/Atom"
_COMMITS_LINK = re.compile(r'in commits? <a href=".*?</a>')


def adapt_feed(
    path: Path, revisions: Mapping[str, Revision], index: Mapping[str, Any], address: str
) -> None:
    """`revisions` are keyed by asv's hashes. `address` is that of the site, if it is known."""
    ElementTree.register_namespace("", _ATOM)
    feed = ElementTree.parse(path)
    for entry in feed.iterfind("{*}entry"):
        key, title, _, link, content = entry
        page, _, query = (old := link.attrib["href"]).partition("?")
        # asv's pages take `[none]` for a field that a machine or an environment lacks.
        choice = {
            name: "[none]" if value == "None" and name in index["params"] else value
            for name, value in parse_qsl(query, keep_blank_values=True)
        }
        params = {name: value for name, value in choice.items() if name in index["params"]}
        text = content.text or ""
        if revisions:
            ends = [revisions[commit] for commit in choice["commits"].split("-")]
            choice["commits"] = "-".join(end.name for end in ends)
            target = html.escape(urljoin(address, _comparison(index, params, ends)))
            label = html.escape("..".join(end.label for end in ends))
            text = f'in <a href="{target}">{label}</a>'.join(_COMMITS_LINK.split(text))
        new = urljoin(address, f"{page}?{urlencode(choice)}")
        link.set("href", new)
        content.text = text.replace(old, html.escape(new))
        # asv gives a regression the same id and title in every series.
        key.text = "/".join([key.text or "", *map(quote, params.values())])
        if "machine" in params:
            title.text = f"{title.text} on {params['machine']}"
    feed.write(path, "utf-8", xml_declaration=True)


def _comparison(index: Mapping[str, Any], params: dict[str, str], ends: list[Revision]) -> str:
    """Return the same address as `comparisonAddress` in links.js."""
    address: str = index["show_commit_url"] + quote(ends[-1].name)
    for own, key in index["series"]:
        if all((own[name] or "[none]") == value for name, value in params.items()):
            base = {"base": ends[0].name} if ends[1:] else {}
            return f"{address}&{urlencode({'machine': key, **base})}"
    return address


def params_of_graphs(graphs: Any) -> dict[str, set[str | None]]:
    """Replace `GraphSet.get_params`, from which asv learns what tells two series apart.

    asv's own ignores an absent value, so its links cannot tell a build from source from a wheel.
    """
    params = defaultdict(set)
    for _, graph in graphs:
        for name, value in graph.params.items():
            params[name].add(value)
    return params
