"""Addresses of git repositories and of web pages."""

import os
import re
from pathlib import Path

_LOGIN = re.compile(r"(?i)(https?://|://(?=[^/\s:@]*:))[^/\s]*@")
_HOSTED = re.compile(
    r"(?i)(?:(https?://[\w.:-]+)/|(?:ssh|git)://(?:[^/@]+@)?([\w.-]+)(?::\d+)?/|\w+@([\w.-]+):)"
    r"([\w.~/-]+?)(?:\.git)?/?"
)


def is_web_address(text: str) -> bool:
    """A link to anything else, such as `javascript:`, could run code."""
    return text.lower().startswith(("https://", "http://"))


def is_remote(location: str) -> bool:
    """As in git, a location is remote if it has a colon before its first slash."""
    return ":" in location.partition("/")[0]


def located(location: str, folder: Path) -> str:
    """Resolve a path relative to the folder, and leave a remote address unchanged."""
    if not location or is_remote(location):
        return location
    # Path.expanduser would raise for a user who does not exist.
    return str((folder / os.path.expanduser(location)).resolve())  # noqa: PTH111


def without_logins(text: str) -> str:
    """Remove the name and password, or the token, from each URL in the text. git@ stays."""
    return _LOGIN.sub(r"\1", text)


def home_page(location: str) -> str:
    """Return the web page of a repository on a host such as GitHub, or nothing for a path."""
    if not (match := _HOSTED.fullmatch(without_logins(location))):
        return ""
    return f"{match[1] or f'https://{match[2] or match[3]}'}/{match[4].lstrip('/')}"
