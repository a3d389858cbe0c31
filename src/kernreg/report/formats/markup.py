"""Pieces of Markdown in which text stays text. Markdown is for posting, so it is scrubbed."""

import re

from kernreg.privacy import scrub
from kernreg.text import clipped, printable

LONGEST_LINE = 1000


def fenced(body: str, language: str = "text") -> str:
    body = scrub(body)
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}\n"


def table_head(*headings: str) -> str:
    return f"\n{table_row(*headings)}|{'---|' * len(headings)}\n"


def table_row(*cells: object) -> str:
    return f"| {' | '.join(escaped(str(cell)) for cell in cells)} |\n"


def escaped(text: str) -> str:
    """Escape the text, so that GitHub makes no markup, link or mention of it."""
    text = re.sub(
        r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])",
        r"\\\g<0>",
        printable(clipped(scrub(text), LONGEST_LINE)),
    )
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"(?i)[@#]|:(?=\S)|www(?=\.)|gh(?=-\d)", "\\g<0>\u200b", text)
