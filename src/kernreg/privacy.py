"""The scrubber, which removes secrets and folder names from text before it leaves kernreg.

Each writer of results, exports, reports and the site passes all of its text through here. Secrets
are recognised by their form, by the name that they are given, or because the environment or a
library's settings hold them.
"""

import hashlib
import os
import re
from collections.abc import Callable, Container, Iterable, Mapping
from functools import cache, lru_cache
from typing import Any

from kernreg.addresses import without_logins

_SECRET_NAME = re.compile(
    r"(?i)PASSW(OR)?D|PASSPHRASE|SECRET|CREDENTIAL|COOKIE|WEBHOOK|AUTHORIZATION|_PWD$"
    r"|(TOKEN|KEY|SIGNATURE|AUTH)($|[_-])|(^|[_-])(PASS|PAT|JWT|DSN|SIG)($|[_-])"
)
# Kernels have settings such as KEY_DTYPE=bfloat16, whose value is no secret.
_SETTING = re.compile(
    r"(?i:.*(?<!API_)(?<!API-)(?<!API)(KEY|TOKEN)[_-][A-Z_-]+)=[a-z][a-z0-9_]{0,15}"
)
# These are tokens and keys of well-known forms.
_TOKEN = re.compile(
    r"(?:(?:hf|gh[pousr]|npm)_[A-Za-z0-9]{24,}|(?:AKIA|ASIA)[A-Z0-9]{16}"
    r"|(?:github_pat_|glpat-|pypi-|(?<![A-Za-z])sk-|nvapi-|xox[a-z]-|AIza)[\w-]{20,}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|(?s:-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z))"
)
# This finds a value that the text labels as a secret. Kernels have parameters named `key` and
# `token`, so those two labels count only in options and variables.
_LABELLED = re.compile(
    r"""((?i:(?:password|passwd|passphrase|secret|(?:api|access|secret|private)[_-]?key"""
    r"""|(?:access|api|auth|hf|private|refresh|session)[_-]?token)['"]?"""
    r"""(?:=| = (?=['"])|: |:(?=['"])))"""
    r"""|\b[A-Z_]*(?:TOKEN|KEY)(?:=| = (?=['"]))(?=\S{8})(?=[^\s,]*\d)"""
    r"""|\b(?:Bearer|Authorization: Basic) """
    r"""|--(?:[a-z]+-)*(?:token|key|password|secret)(?:[ =]|['"], ?(?=['"]))(?=\S{8}))"""
    r"""(?!['"]?…)(?P<quote>['"])?"""
    r"""(?P<value>(?(quote)[^'"\n]+(?=(?P=quote))|[^\s'",;()\[\]{}]+(?![^\s'",;)\]}])))"""
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
# This finds the query of a URL, which an HTTP client may print without the host. The site's own
# pages keep their queries.
_QUERY = re.compile(
    r"""(?i)(https?://[^\s?]{1,500}\?"""
    r"""|(?<![^\s'"])[^\s'"?#]{1,500}(?<!\.html)\?(?=[\w.-]+=))"""
    r"""(?!…)([^\s'")]*[^\s'"),.])"""
)

_WORD = r"""[^\s/'"`<>|:;,*?()\[\]{}…]"""
# A folder's name may have a few spaces. A word with a dot or a leading dash ends the path.
_FOLDER = rf"(?:(?:(?!\.){_WORD})++ (?![-/])){{0,3}}{_WORD}++/"
_PATH_START = (
    r"(?:(?:(?<![\w:/.~)\]}…])|(?<=-[ILo])|(?<=file://)|(?<=\w:)(?!//)|(?<=\\[nt])|(?<=\dm))"
    r"(?:~\w*)?/(?!dev/null|proc/|sys/)"
    # ../ counts only after a space, a quote or =, which spares the site's own relative links.
    r"|(?<=[\s'\"=])\.\./|(?<=s3://)|(?<=gs://)|(?<=hdfs://))"
)
_FOLDERS = re.compile(
    rf"""(?<=['"]){_PATH_START}[^'"\n:]*/(?=[^'"\n]*['"])|{_PATH_START}(?:{_FOLDER})+"""
)

_secrets: set[str] = set()
_folders: set[str] = set()


def is_secret(name: str) -> bool:
    """Return whether a variable, option or query parameter of this name holds a secret."""
    return bool(_SECRET_NAME.search(name))


def conceal(settings: Iterable[tuple[str, str]] = (), folders: Iterable[object] = ()) -> None:
    """Teach the scrubber the secrets and paths among these named values, and these folders."""
    count = len(_secrets) + len(_folders)
    for name, value in settings:
        _secrets.update(_URL_PASSWORD.findall(value))
        if is_secret(name) and not _SETTING.fullmatch(f"{name}={value}"):
            _secrets.add(value)
        if value.startswith("/") and ":" not in value:
            _folders.add(value.rstrip("/").rpartition("/")[0])
    _folders.update(str(folder).rstrip("/") for folder in folders)
    if len(_secrets) + len(_folders) > count:  # A worker calls this again for every request.
        for function in (_known, redact, scrub, scrub_name):
            function.cache_clear()


@lru_cache(1 << 16)
def redact(text: str) -> str:
    """Remove only secrets. Text for a terminal keeps its folders, so that commands can be run."""
    return _without_secrets(_QUERY.sub(r"\1…", text))


@lru_cache(1 << 16)
def scrub(text: str) -> str:
    """Remove secrets and folders. A path keeps its last name."""
    text = redact(text)
    if "/" not in text:
        return text
    return _FOLDERS.sub("", _known()[1].sub(lambda path: "" if path[1] else "…", text))


@lru_cache(1 << 16)
def scrub_name(name: str) -> str:
    """Scrub a name that tells cases apart. A digest replaces each secret and folder in it."""
    name = _without_secrets(_QUERY.sub(lambda url: url[1] + _mark(url[2]), name), _slow_mark)
    return _FOLDERS.sub(lambda folders: f"{_mark(folders[0])}/", name)


def scrub_tree(value: Any, keep: Container[str] = ()) -> Any:
    """Scrub all text in a JSON value, except under the keys to `keep`."""
    if isinstance(value, str):
        return scrub(value)
    if isinstance(value, list | tuple):
        # Most of the site's data is lists of numbers, which are spared the call.
        return [item if type(item) in (int, float) else scrub_tree(item, keep) for item in value]
    if isinstance(value, Mapping):
        return {
            _scrub_key(key): member if key in keep else scrub_tree(member, keep)
            for key, member in value.items()
        }
    return value


def public_link(address: str) -> str:
    """Return a link that is meant to be published, without its login and its secret parameters."""
    page, _, query = address.partition("?")
    pairs = (pair for pair in query.split("&") if _without_secrets(pair) == pair)
    kept = "&".join(pair for pair in pairs if not is_secret(pair.partition("=")[0]))
    return _without_secrets(page) + (f"?{kept}" if kept else "")


def _scrub_key(key: str) -> str:
    """A key of plain words is part of a file's format, even if a password happens to equal it."""
    return key if key.replace("_", "").isalpha() else scrub(key)


def _mark(private: str) -> str:
    return f"…{hashlib.sha256(private.encode(errors='replace')).hexdigest()[:6]}"


@cache
def _slow_mark(secret: str) -> str:
    """A secret gets a slow digest, because a quick one would let a reader guess passwords."""
    return _mark(
        hashlib.scrypt(secret.encode(errors="replace"), salt=b"kernreg", n=1 << 14, r=8, p=1).hex()
    )


def _without_secrets(text: str, mark: Callable[[str], str] = lambda _: "…") -> str:
    text = without_logins(text)
    for secrets in (_known()[0], _TOKEN):
        text = secrets.sub(lambda secret: mark(secret[0]), text)
    return _LABELLED.sub(lambda m: m[1] + (m["quote"] or "") + mark(m["value"]), text)


@cache
def _known() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return patterns of the known secrets, and of the known folders with those below them."""
    conceal(os.environ.items(), [os.path.expanduser("~")])  # noqa: PTH111

    def any_of(texts: Iterable[str]) -> str:
        return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"

    # A short word or number, such as "true", is no secret, and would be struck from all text.
    secrets = (
        s for s in _secrets if len(s) >= 8 or (len(s) >= 6 and not (s.isalpha() or s.isdigit()))
    )
    folders = (folder for folder in _folders if "/" in folder and folder.strip("./"))
    return (
        re.compile(any_of(secrets)),
        re.compile(rf"(?<![\w.])(?:{any_of(folders)})(?:(/(?:{_FOLDER})*)|(?![\w.-]))"),
    )
