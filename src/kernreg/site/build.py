"""Writing the pages from the templates."""

import json
import operator
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote, urlsplit

import jinja2
from markupsafe import Markup

from kernreg.model.measurement import Case
from kernreg.model.peaks import Peaks
from kernreg.model.timeline import Timeline
from kernreg.privacy import scrub, scrub_tree
from kernreg.report.entry import Entry
from kernreg.report.table import Table
from kernreg.site import spreadsheets
from kernreg.site.addresses import series_key, site_url, slug, with_query, workload_of
from kernreg.site.comparisons import comparisons
from kernreg.site.data import STEP_PARTS, SeriesData
from kernreg.site.feed import FEED, atom
from kernreg.site.map import map_of
from kernreg.site.project import FOLDER, Answers, Project, largest_first
from kernreg.site.sparkline import sparkline_of
from kernreg.site.tables import Chapter
from kernreg.system.files import digest, discard_folder, drafting, require_own
from kernreg.system.forking import run_forked
from kernreg.verdict.changes import Standing

NOT_FOUND = "404.html"
_STYLE_SHEET = f"{FOLDER}/static/site.css"


@dataclass(frozen=True)
class Site:
    projects: Sequence[Project]
    tables: Sequence[Chapter] = ()
    peaks: Mapping[str, Peaks] = field(default_factory=dict)

    @cached_property
    def gpus(self) -> list[str]:
        """The names of the machines. The one that has the most cases comes first."""
        cases: Counter[str] = Counter()
        for timeline in (timeline for project in self.projects for timeline in project.timelines):
            cases[timeline.machine] += len(timeline.tracks)
        return [machine for machine, _ in cases.most_common()]

    @cached_property
    def has_gpus(self) -> bool:
        timelines = (timeline for project in self.projects for timeline in project.timelines)
        return any(timeline.series and timeline.series.machine.get("gpu") for timeline in timelines)

    def libraries_on(self, gpu: str) -> list[Project]:
        """Return all libraries. Those that are measured only on other GPUs come last."""
        return sorted(self.projects, key=lambda p: bool(p.answers) and gpu not in p.answers)

    def costliest(self, gpu: str, standing: Standing) -> list[tuple[Project, Entry]]:
        """Return each library's costliest finding of this standing, in the order of their cost."""
        answers = ((p, p.answers[gpu]) for p in self.projects if gpu in p.answers)
        firsts = [(p, entry) for p, answer in answers for entry in answer.having(standing)[:1]]
        return sorted(firsts, key=lambda first: first[1].finding.rank)


def write_site(html: Path, site: Site, kept: Collection[str] = ()) -> Path:
    """Write all pages but those of the `kept` libraries, and return the front page.

    The old pages stay in place until the new ones are complete.
    """
    require_own(html / FOLDER, "", "static/site.css")
    require_own(html / FEED, "<name>kernreg</name>")
    require_own(html / "index.html", _STYLE_SHEET)
    names = [FOLDER, FEED, "index.html"]
    # A host's own page for missing addresses is left alone.
    if not (html / NOT_FOUND).exists() or _STYLE_SHEET.encode() in (html / NOT_FOUND).read_bytes():
        names.append(NOT_FOUND)
    with drafting(html) as draft:
        static = Path(__file__).with_name("static")
        shutil.copytree(static, draft / FOLDER / "static", copy_function=shutil.copyfile)
        writer = _Writer(draft, site)
        writer.shared_pages()
        for project in (project for project in site.projects if project.name in kept):
            shutil.copytree(html / project.folder, draft / project.folder)
        changed = [p for p in site.projects if p.answers and p.name not in kept]
        run_forked([partial(writer.library, project) for project in largest_first(changed)])
        discard_folder(html / FOLDER)
        for name in names:
            (draft / name).replace(html / name)
    return html / "index.html"


def _scrubbed(value: object) -> object:
    """Jinja calls this on each value. Markup is from a macro or JSON, and is scrubbed already."""
    return value if hasattr(value, "__html__") else scrub(str(value))


def _as_json(document: Any, **options: Any) -> str:
    """The upstream links need their queries, and have passed `public_link` already."""
    return json.dumps(scrub_tree(document, keep=["links"]), **options)


class _Writer:
    def __init__(self, root: Path, site: Site) -> None:
        self._root, self._site = root, site
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("kernreg.site"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=_scrubbed,
        )
        self._templates.policies["json.dumps_function"] = _as_json
        self._templates.filters.update(key=series_key, csv=self._write_table, with_query=with_query)
        self._templates.tests["containing"] = operator.contains
        self._templates.globals.update(
            site=site, Standing=Standing, map_of=map_of, sparkline_of=sparkline_of
        )

    def shared_pages(self) -> None:
        # Compiled here, the templates need not be compiled again by each forked process.
        for name in self._templates.list_templates():
            self._templates.get_template(name)
        with self._open(FEED) as file:
            file.write(atom(self._site.projects))
        self._write_page("index.html", "front")
        if self._site.tables:
            self._write_page(f"{FOLDER}/tables.html", "tables")
        # A server sends this page for an address of any depth, so its links cannot be relative.
        root = Markup.escape(quote(urlsplit(site_url()).path or "/", safe="/%"))
        self._write_page(NOT_FOUND, "404", root=root)

    def library(self, project: Project) -> None:
        overview, models = self._templates.get_template("overview.html"), {}
        for model, answers in project.models.items():
            context = {"project": project, "answers": answers, "model": model}
            markup = overview.render(context, root="../../", gpu="")
            models[model] = self._write_data(project, json.dumps(markup))
        self._write_page(project.home, "library", project=project, page_data={"models": models})

        def store(document: Any) -> str:
            return self._write_data(project, _as_json(document, separators=(",", ":")))

        data = {timeline: SeriesData(project, timeline, store) for timeline in project.timelines}
        pairs: dict[Timeline, dict[str, str]] = defaultdict(dict)
        for timeline, key, document in comparisons(project):
            pairs[timeline][key] = store(document)
        page_data = {
            "series": [own.for_comparison(pairs[timeline]) for timeline, own in data.items()],
            "links": project.links,
        }
        self._write_page(project.comparison(), "compare", project=project, page_data=page_data)
        self._workloads(project, data)

    def _workloads(self, project: Project, data: Mapping[Timeline, SeriesData]) -> None:
        links = {**project.links, "compare": project.comparison()}
        cases: dict[str, dict[Timeline, list[Case]]] = defaultdict(lambda: defaultdict(list))
        for timeline in project.timelines:
            for case in timeline.tracks:
                cases[workload_of(case)][timeline].append(case)
        for name, answers in project.workloads.items():
            with self._open(history := f"{project.folder}/{slug(name)}.csv") as file:
                spreadsheets.write_history(file, project, cases[name])
            timelines = _most_telling_first(cases[name], answers)
            series = [data[timeline].for_workload(name) for timeline in timelines]
            self._write_page(
                project.page(name),
                "workload",
                project=project,
                workload=name,
                history=history,
                gpu=timelines[0].machine,
                page_data={"series": series, "links": links, "kinds": STEP_PARTS},
            )

    def _write_page(self, path: str, template: str, **context: Any) -> None:
        """A page shows its `gpu` until the reader picks one."""
        page, project = self._templates.get_template(f"{template}.html"), context.get("project")
        gpu = next((gpu for gpu in self._site.gpus if not project or gpu in project.answers), "")
        with self._open(path) as file:
            file.write(page.render({"root": "../" * path.count("/"), "gpu": gpu, **context}))

    def _write_data(self, project: Project, text: str) -> str:
        """The file is named after its content, so that no browser mixes two publications."""
        path = f"{project.folder}/data/{digest(text)}.js"
        with self._open(path) as file:
            file.write(f"document.currentScript.data = {text};\n")
        return path

    def _write_table(self, table: Table, folder: str) -> str:
        path = f"{folder}/tables/{slug(f'{table.title} {table.remark}')}.csv"
        with self._open(path) as file:
            spreadsheets.write_table(file, table)
        return path

    def _open(self, path: str) -> TextIO:
        """Text from a library may hold characters that UTF-8 cannot."""
        (self._root / path).parent.mkdir(parents=True, exist_ok=True)
        return (self._root / path).open("w", encoding="utf-8", errors="replace", newline="")


def _most_telling_first(cases: Mapping[Timeline, list[Case]], answers: Answers) -> list[Timeline]:
    """Put the series of a workload's headlines first, and then those with the most values."""
    leading = [entry.timeline for answer in answers.values() for entry in answer.entries[:1]]

    def rank(timeline: Timeline) -> tuple[bool, int]:
        points = (point for case in cases[timeline] for point in timeline.tracks[case])
        return timeline in leading, sum(bool(point.samples) for point in points)

    return sorted(cases, key=rank, reverse=True)
