"""Adapt the site that asv has published: name versions, and need no CDN and no server."""

import html
import itertools
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from kernreg.asv_plugin.feed import adapt_feed
from kernreg.config.library import Library
from kernreg.history.ranges import History
from kernreg.results.definitions import parse_definitions
from kernreg.site.addresses import series_key, site_url
from kernreg.site.npm import Package
from kernreg.site.project import Project
from kernreg.system.files import require_own, write_text

_JQUERY = "Ubldcmxp5np52/ENotGxlLe6aGMvmF4R8S6tZjsP6Knsaxd/xp3Zrh50cG93lR6nPXyUFwzN3ZSOQI0wRJNdGg=="
_FLOT = "/tEE8J5NjwvStHDaCHkvTJpD7wDS4hE1OEL8xEmhgQfUe0gLUem923PIceNez1mz4yBNx6Hjv7pJcowLNd+nbg=="
_BARS = "Jv51fvzevUjNXEeozpwEKfPjhiZhfiJddv0WHjduUTCmSF+7T5K7C9c9Y1wIVmUhDBv5fLMjgbwKecT0GIKPZA=="
_TABLE = "2Vk7XouQPxUQPRe9w0Fu7ZZ8kHLK7rDoLMsCgtKxRNJ7f4dSOGvW9CkHsq5wD6QsaEnWoyLBYH3xOEsrK3yWBg=="
_MD5 = "DRQrD6gJyy8FbiE4s+bDoXS9hiW3Vbx5uCdwvcCf3zLHL+Iv7LtGHLpr+GZV8rHG8tK766FGYBwRbu8pELTt+w=="
_STRAP = "TAzqS8E/ISpVHP29gYhy+1NSV+FJwApDVQhDfgLYsIuUDJiqJzH2DfORN5tiu+Ie2iBLrzEG34t4Rf465cigqg=="
# These files of npm packages replace the files from CDNs that have the same names, `.min` aside.
_ASSETS = {
    Package("jquery", "3.3.1", _JQUERY): ["dist/jquery.min.js", "LICENSE.txt"],
    Package("jquery.flot", "0.8.3", _FLOT): [
        *(f"jquery.flot{part}.js" for part in ("", ".time", ".selection", ".categories")),
        "LICENSE.txt",
    ],
    Package("flot-orderbars", "1.0.0", _BARS): ["js/jquery.flot.orderBars.js"],
    Package("stupid-table-plugin", "1.1.3", _TABLE): ["stupidtable.min.js", "LICENSE"],
    Package("blueimp-md5", "2.19.0", _MD5): ["js/md5.min.js", "LICENSE.txt"],
    Package("bootstrap", "3.1.1", _STRAP): [
        "dist/js/bootstrap.min.js",
        "dist/css/bootstrap.min.css",
        "LICENSE",
    ],
}
_FROM_CDN = re.compile(r'(src|href)="https://[^"]*/([^"/]+)" integrity="[^"]*" crossorigin="\w+"')
_SCRIPTS = [Path(__file__).with_name(name) for name in ("from_disk.js", "labels.js", "links.js")]
CACHE, _RELEASES = "npm", "releases.html"
_RELEASES_TEMPLATE = jinja2.Template(
    Path(__file__).with_name(_RELEASES).read_text("utf-8"), autoescape=True
)
_FIRST_SCRIPT = '<script language="javascript" type="text/javascript"\n            src="asv.js">'
_FIRST_TAB = '<li id="nav-li-" '
# For each of asv's scripts, pieces of its text and what replaces them. `{}` stands for the piece.
_PATCHES = {
    "summarylist.js": {
        # asv colours a rise as a regression, whatever the benchmark.
        "if (change > 5) {": "if ($.asv.main_json.benchmarks[row.name].higher_is_better) "
        "change = -change;\n{}",
        "benchmark_full_url + change_q": "benchmark_full_url + change_q"
        ".replaceAll('+', '%2B').replace('&', benchmark_full_url.includes('?') ? '&' : '?')",
    },
    "regressions.js": {
        ".text(benchmark_name)": ".text([benchmark_name, param_dict.machine ?? []].flat()"
        ".join(' on '))",
    },
}
# These are for a site whose revisions have names in place of hashes. links.js has the functions.
_LINK = "comparisonAddress(param_dict, commit_a, commit_b)"
_NAME_PATCHES = {
    "graphdisplay.js": {
        "value.match(/^([a-z0-9]+)-([a-z0-9]+)$/)": "splitRange(value)",
        "$.asv.get_revision(": "revisionNamed(",
        "  graph_contents]);": "  graph_contents, perm]);",
        "label: graph_content[1],": "{} params: item[2],",
        "previous_hash !== commit_hash": "x_coordinate_axis === 0",
        "$.asv.main_json.show_commit_url + previous_hash": "pointAddress(item, get_commit_hash)",
    },
    "regressions.js": {
        "$('<span/>').text(commit_a + ": f"$('<a/>').attr('href', {_LINK}).text(commit_a + ",
        "$.asv.main_json.show_commit_url + commit_b": _LINK,
    },
    "summarylist.js": {
        "$.asv.main_json.show_commit_url + commit_2": (
            "comparisonAddress(state, commit_1, commit_2)"
        ),
    },
}


def fetch_assets(cache: Path, *, download: bool = True) -> dict[str, bytes]:
    """Return the contents of the npm files by their paths in a site. Raise if any is missing."""
    return {
        f"packages/{package.name}/{Path(path).name}": content
        for package, paths in _ASSETS.items()
        for path, content in package.read(paths, cache, download=download).items()
    }


def require_replaceable(folder: Path) -> None:
    """Publishing deletes the whole folder, so it must be absent or hold a site of asv's."""
    require_own(folder, "", "asv.js")


def list_releases(folder: Path, history: History, library: Library) -> None:
    """Write the page that versions link to after stock `asv publish`."""
    items = []
    for before, release in zip([None, *history.revisions], history.revisions, strict=False):
        names = {"version": release.name, "after": release.name, "before": before and before.name}
        links = {"upstream": library.release_url, "diff": library.diff_url if before else ""}
        addresses = {label: url.format_map(names) for label, url in links.items() if url}
        items.append((release, addresses))
    page = _RELEASES_TEMPLATE.render(library=library.name, items=reversed(items))
    write_text(folder / _RELEASES, page)


def adapt(
    folder: Path,
    history: History | None,
    assets: Mapping[str, bytes],
    project: Project | None = None,
) -> None:
    """Adapt a site in place. With a `project`, the site links to kernreg's pages.

    Without `assets`, the links to CDNs stay. Without a `history`, the site shows the commits of a
    git repository, which asv links by itself.
    """
    for path, content in assets.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    _adapt_page(folder / "index.html", project, list(assets))
    index = _adapt_index(folder / "index.json", project, history)
    address = f"{site_url()}{quote(project.name)}/" if project and site_url() else ""
    adapt_feed(folder / "regressions.xml", history.by_commit if history else {}, index, address)
    for summary in list(folder.glob("graphs/**/summary.json")):
        # asv's list fails on a benchmark that has no value.
        rows = [row for row in json.loads(summary.read_bytes()) if row["last_rev"] is not None]
        write_text(summary, json.dumps(rows))
        # The page requests every benchmark of every series, whether it was measured there or not.
        for graph in folder.glob("graphs/summary/*.json"):
            if not summary.with_name(graph.name).exists():
                write_text(summary.with_name(graph.name), "[]")
    for name, patches in [*_PATCHES.items(), *(_NAME_PATCHES.items() if history else ())]:
        text = (folder / name).read_text("utf-8")
        for old, new in patches.items():
            assert old in text, f"asv's {name} has changed"
            text = text.replace(old, new.replace("{}", old))
        write_text(folder / name, text)
    for script in _SCRIPTS:
        shutil.copyfile(script, folder / script.name)
    # from_disk.js loads these scripts in place of the JSON files.
    for data in folder.rglob("*.json"):
        text = f"document.currentScript.data = {json.dumps(data.read_text('utf-8'))};\n"
        write_text(data.with_name(f"{data.name}.js"), text)


def _adapt_page(path: Path, project: Project | None, assets: list[str]) -> None:
    page = path.read_text("utf-8")
    if local := {_stem(Path(asset).name): asset for asset in assets}:
        page = _FROM_CDN.sub(lambda link: f'{link[1]}="{local[_stem(link[2])]}"', page)
    script = "".join(f'<script src="{file.name}"></script>\n' for file in _SCRIPTS)
    tab = f'<li><a href="../{project.home}">← kernreg</a></li>\n' if project else ""
    for place, added in ((_FIRST_SCRIPT, script), (_FIRST_TAB, tab)):
        page = page.replace(place, added + place)
    write_text(path, page)


def _series(listed: list[dict[str, Any]], project: Project) -> Iterator[tuple[Any, str]]:
    """Yield asv's parameters of each series, with the name that kernreg's pages have for it."""
    for params, timeline in itertools.product(listed, project.timelines):
        given = {name: value for name, value in params.items() if value and name != "branch"}
        if (series := timeline.series) and given == {
            **{name: value for name, value in series.machine.items() if value},
            "python": series.python,
            **series.settings,
        }:
            yield params, series_key(timeline)


def _stem(name: str) -> str:
    return re.sub(r"\.min\b|-[\d.]+\d", "", name)


def _adapt_index(path: Path, project: Project | None, history: History | None) -> Any:
    index = json.loads(path.read_text("utf-8"))
    if history:  # The made-up hash of a release tells a reader nothing, so its name is shown.
        revisions = {n: history.by_commit[key] for n, key in index["revision_to_hash"].items()}
        index["revision_to_hash"] = {n: revision.name for n, revision in revisions.items()}
        index["hash_length"] = max((len(r.label) for r in revisions.values()), default=8)
        index["series"] = list(_series(index["graph_param_list"], project)) if project else []
        index["show_commit_url"] = (
            f"../{project.comparison()}?head=" if project else f"{_RELEASES}#"
        )
    # An unmeasured benchmark would be a blank graph, and an unmeasured tag would cover another.
    measured = {
        file.stem: {number for number, value in json.loads(file.read_bytes()) if value is not None}
        for file in path.parent.glob("graphs/summary/*.json")
    }
    index["benchmarks"] = {name: b for name, b in index["benchmarks"].items() if measured.get(name)}
    if project:
        numbers = set().union(*measured.values())
        index["tags"] = {
            name: number for name, number in index["tags"].items() if number in numbers
        }
    # asv puts the machines' fields, the code and the unit into its tooltips as HTML.
    for machine in index["machines"].values():
        machine.update({key: html.escape(str(value)) for key, value in machine.items()})
    for name, definition in parse_definitions(index["benchmarks"]).items():
        benchmark = index["benchmarks"][name]
        benchmark["higher_is_better"] = definition.higher_is_better
        benchmark.update({key: html.escape(benchmark.get(key, "")) for key in ("code", "unit")})
    write_text(path, json.dumps(index))
    return index
