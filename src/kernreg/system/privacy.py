"""Keeping what is personal or secret out of text that is stored."""

import os
import re
from collections.abc import Mapping

from kernreg.addresses import without_logins
from kernreg.text import printable

_SECRET_NAME = re.compile(
    r"(?i)(^|[_-])(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|AUTH|(API)?KEY|SIGNATURE)($|[_-])"
)
# A shorter value, such as "true", is no secret, and would be struck from everything.
_SHORTEST_SECRET = 8
_TOKENS = re.compile(r"\b(hf_|gh[pousr]_|github_pat_|glpat-|pypi-|sk-)[A-Za-z0-9_-]{24,}")
_QUERY = re.compile(r"(?i)(\bhttps?://[^\s?]+)\?[^\s'\")]+")
_FOLDERS = re.compile(r"(?:(?<![\w:/.])|(?<=-[IL])|(?<=file://)|(?<=\w:)(?!//))/(?:[\w.+@-]+/)+")


def is_secret(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def public_link(address: str) -> str:
    """Less its login, and each parameter of its query that holds a secret."""
    page, _, query = without_logins(address).partition("?")
    pairs = (pair for pair in query.split("&") if not _TOKENS.search(pair))
    kept = "&".join(pair for pair in pairs if not is_secret(pair.partition("=")[0]))
    return f"{page}?{kept}" if kept else page


def impersonal(text: str, env: Mapping[str, str] | None = None) -> str:
    """With file names but no folders, and no login, token or secret variable's value."""
    for name, value in (*os.environ.items(), *(env or {}).items()):
        if len(value) >= _SHORTEST_SECRET and is_secret(name):
            text = text.replace(value, "…")
    text = _TOKENS.sub("…", _QUERY.sub(r"\1?…", without_logins(text)))
    if home := os.path.expanduser("~").rstrip("/"):  # noqa: PTH111
        text = re.sub(rf"{re.escape(home)}(?![\w.-])", "/home/user/home", text)
    return "\n".join(map(printable, _FOLDERS.sub("", text).splitlines()))
