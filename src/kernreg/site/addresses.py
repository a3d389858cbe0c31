"""The names that the site's files and query parameters go by."""

import os
import re
from urllib.parse import parse_qsl, urlencode

from kernreg.addresses import is_web_address
from kernreg.errors import KernregError
from kernreg.model.measurement import Case
from kernreg.model.timeline import Timeline
from kernreg.privacy import public_link, scrub
from kernreg.system.files import digest

_SITE_URL = "KERNREG_SITE_URL"
_RESERVED = ("index", "compare", "data", "static", "tables")


def site_url() -> str:
    """Return the address at which the site is hosted, with a final slash, or "" if none is set."""
    url = os.environ.get(_SITE_URL, "")
    if url and not (is_web_address(url) and re.fullmatch(r"[^\s?#]+", url)):
        raise KernregError(
            f"{_SITE_URL} must be the address of the site's folder, such as "
            "https://example.org/benchmarks/. Correct it, or unset it."
        )
    return url and f"{public_link(url).rstrip('/')}/"


def slug(name: str) -> str:
    """Return a file name that needs no quoting, and that no other name gets."""
    plain = re.sub(r"[^A-Za-z0-9_.-]+", "-", scrub(name)).strip(".-_")[:80]
    is_usable = name and plain == name and name.lower() not in _RESERVED
    return name if is_usable else f"{plain}-{digest(name)}"


def with_query(address: str, **choice: str) -> str:
    path, _, query = address.partition("?")
    pairs = dict(parse_qsl(query)) | {name: value for name, value in choice.items() if value}
    return f"{path}?{urlencode(pairs, safe=',')}" if pairs else path


def series_key(timeline: Timeline) -> str:
    return f"{timeline.machine}.{timeline.environment}"


def shape_key(case: Case) -> str:
    return ",".join(case.params)


def workload_of(case: Case) -> str:
    """Return the name of the case's page. A plain asv benchmark may be in no module."""
    return case.workload or case.benchmark
