"""Writing the pages."""

import json
import shutil
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import jinja2

from kernreg.model.measurement import Case
from kernreg.model.peaks import Peaks
from kernreg.model.timeline import Timeline
from kernreg.privacy import scrub, scrub_tree
from kernreg.report.table import Table
from kernreg.site import spreadsheets
from kernreg.site.data import SeriesData
from kernreg.site.feed import atom
from kernreg.site.headlines import Headline, by_operation, headlines_of
from kernreg.site.map import Map
from kernreg.site.project import FOLDER, Project, key_of, slug, workload_of
from kernreg.site.sparkline import Sparkline
from kernreg.site.states import State, states_of
from kernreg.system.files import digest, discard_folder, drafting, require_own
from kernreg.text import counted

_STATIC = Path(__file__).with_name("static")
_TABLES = f"{FOLDER}/tables.html"
_FEED = "findings.atom"


class Site(NamedTuple):
    projects: Sequence[Project]
    tables: Sequence[Table] = ()
    peaks: Mapping[str, Peaks] = {}
    kept: Collection[Project] = ()
    """Their pages stay as they are."""


def write_site(html: Path, site: Site) -> Path:
    """Returns the front page. The old pages stay until the new ones are whole."""
    require_own(html / FOLDER, "", "static/site.css")
    require_own(html / _FEED, "<name>kernreg</name>")
    require_own(html / "index.html", f"{FOLDER}/static/site.css")
    with drafting(html) as draft:
        shutil.copytree(_STATIC, draft / FOLDER / "static", copy_function=shutil.copyfile)
        for project in site.kept:
            shutil.copytree(html / project.folder, draft / project.folder)
        _Writer(draft, site).write()
        discard_folder(html / FOLDER)
        for name in (FOLDER, _FEED, "index.html"):
            (draft / name).replace(html / name)
    return html / "index.html"


def _scrubbed(value: object) -> object:
    """Jinja calls this on each value. Markup is from a macro or JSON, and is scrubbed already."""
    return value if hasattr(value, "__html__") else scrub(str(value))


def _as_json(document: Any, **options: Any) -> str:
    """The links upstream need their queries, and have passed `public_link`."""
    return json.dumps(scrub_tree(document, keep=["links"]), **options)


class _Writer:
    def __init__(self, root: Path, site: Site) -> None:
        self._root, (self._projects, self._tables, peaks, self._kept) = root, site
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("kernreg.site"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=_scrubbed,
        )
        self._templates.policies["json.dumps_function"] = _as_json
        self._templates.filters.update(counted=counted, key=key_of)
        self._templates.filters.update(csv=self._table_file, sparkline=Sparkline.of)
        self._templates.filters.update(by_operation=by_operation)
        self._templates.globals.update(feed=_FEED)
        self._templates.globals.update(
            static=f"{FOLDER}/static", tables_page=_TABLES if site.tables else "", peaks=peaks
        )

    def write(self) -> None:
        headlines = headlines_of(self._projects)
        with self._open(_FEED) as file:
            file.write(atom(headlines))
        states = {project: states_of(project) for project in self._projects}
        self._page("index.html", "front", states=states, headlines=headlines)
        if self._tables:
            self._page(_TABLES, "tables", tables=self._tables)
        for project in self._projects:
            if project in self._kept:
                groups = (*project.tables.values(), *project.code.values())
                for table in (table for group in groups for table in group if table.rows):
                    self._table_file(table)  # which lies outside its folder
            elif project.timelines:
                self._library(project, [each for each in headlines if each.project is project])

    def _library(self, project: Project, headlines: Sequence[Headline]) -> None:
        store = partial(self._data_file, project)
        data = {timeline: SeriesData(project, timeline, store) for timeline in project.series}
        links = dict(zip(("revision", "diff"), project.links, strict=True))
        maps, state_of = [Map.of(project, t) for t in project.series], partial(State.of, project)
        lines = (line for each in maps for own in each.operations.values() for line in own)
        self._page(
            project.home,
            "library",
            project=project,
            states=[State.of(project, timeline) for timeline in project.series],
            state_of=state_of,
            maps=maps,
            models=sorted({line.model for line in lines if line.model}),
            headlines=headlines,
        )
        series = [each.for_comparison() for each in data.values()]
        self._page(project.comparison(), "compare", project=project, links=links, series=series)

        cases: dict[str, list[tuple[Timeline, Case]]] = defaultdict(list)
        for timeline in project.series:
            for case in timeline.tracks:
                cases[workload_of(case)].append((timeline, case))
        for name, timelines in project.pages.items():
            history = f"{project.folder}/{slug(name)}.csv"
            with self._open(history) as file:
                spreadsheets.write_history(file, project, cases[name])
            self._page(
                project.page(name),
                "workload",
                project=project,
                workload=name,
                state_of=state_of,
                links=links | {"compare": project.comparison()},
                series=[data[timeline].for_workload(name) for timeline in timelines],
                headlines=[each for each in headlines if name in each.workloads],
                history=history,
            )

    def _page(self, path: str, template: str, **context: Any) -> None:
        page = self._templates.get_template(f"{template}.html")
        with self._open(path) as file:
            file.write(page.render(context, root="../" * path.count("/")))

    def _data_file(self, project: Project, document: Any) -> str:
        """As a script, since a page that is opened from disk may not fetch JSON.

        It is named after its content, so that no browser's cache mixes two publications.
        """
        text = _as_json(document, separators=(",", ":"))
        path = f"{project.folder}/data/{digest(text)}.js"
        with self._open(path) as file:
            file.write(f"document.currentScript.data = {text};\n")
        return path

    def _table_file(self, table: Table) -> str:
        path = f"{FOLDER}/tables/{slug(f'{table.title} {table.remark}')}.csv"
        with self._open(path) as file:
            spreadsheets.write_table(file, table)
        return path

    def _open(self, path: str) -> TextIO:
        """Text from elsewhere may hold what UTF-8 cannot."""
        (self._root / path).parent.mkdir(parents=True, exist_ok=True)
        return (self._root / path).open("w", encoding="utf-8", errors="replace", newline="")
