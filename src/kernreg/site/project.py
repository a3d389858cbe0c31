"""All that the site knows of one library, and the addresses of its pages."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from kernreg.model.catalog import Catalog
from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case, Params
from kernreg.model.timeline import Timeline
from kernreg.report.entry import Entry
from kernreg.report.history import History, histories
from kernreg.report.table import Table
from kernreg.site.addresses import series_key, shape_key, slug, with_query, workload_of
from kernreg.text import counted
from kernreg.verdict.acknowledgements import Acknowledgement

# asv empties html/LIBRARY when it publishes, so kernreg's pages of a library lie under this folder.
FOLDER = "kernreg"
# An answer for each GPU, by its name.
Answers = Mapping[str, History]


@dataclass(frozen=True, eq=False)
class Project:
    """Its addresses start at the site's root."""

    name: str
    caveats: Caveats
    answers: Answers = field(default_factory=dict)
    acknowledgements: Sequence[Acknowledgement] = ()
    versions: Mapping[str, str] = field(default_factory=dict)
    """The releases or commits, measured or not and oldest first, each with a line about it."""
    links: Mapping[str, str] = field(default_factory=dict)
    """The upstream `revision`, with `{version}`, and `diff`, with `{before}` and `{after}`."""
    catalog: Catalog = field(default_factory=lambda: Catalog(""))
    tables: Mapping[tuple[Timeline, str], Sequence[Table]] = field(default_factory=dict)
    """The newest results of each workload in each series."""
    code: Mapping[str, Sequence[Table]] = field(default_factory=dict)
    """For each workload, the machine code that was compiled for a GPU and never timed on it."""
    has_graphs: bool = False
    """asv's own site of the library is published too."""

    @cached_property
    def timelines(self) -> list[Timeline]:
        return [timeline for answer in self.answers.values() for timeline in answer.timelines]

    @cached_property
    def workloads(self) -> dict[str, dict[str, History]]:
        """The answers narrowed to each workload that has results, on the GPUs that have them."""
        workloads: dict[str, dict[str, History]] = {name: {} for name in self.catalog.workloads}
        for machine, answer in self.answers.items():
            cases = (case for timeline in answer.timelines for case in timeline.tracks)
            for name in dict.fromkeys(map(workload_of, cases)):
                workloads.setdefault(name, {})[machine] = of_workload(answer, name)
        return {name: answers for name, answers in workloads.items() if answers}

    @cached_property
    def models(self) -> dict[str, dict[str, History]]:
        """The answers narrowed to the shapes of each model, as by `regressions --model`."""
        specs, models = self.catalog.workloads.values(), {}
        for name, tp in sorted({model for spec in specs for model, _ in spec.models}):
            shapes = {
                (s.name, shape) for s in specs for shape in dict(s.models).get((name, tp), ())
            }
            options = ("--model", name, "--tp", str(tp)) if tp > 1 else ("--model", name)
            if answers := self._at_shapes(shapes, options):
                models[f"{name} on {tp} GPUs" if tp > 1 else name] = answers
        return models

    def _at_shapes(
        self, shapes: set[tuple[str, Params]], options: tuple[str, ...]
    ) -> dict[str, History]:
        def is_wanted(case: Case) -> bool:
            return (case.workload, case.params) in shapes

        answers = {}
        for machine, whole in self.answers.items():
            # `--model` reads no other shapes, so its newest version is the newest that has these.
            cut = (t.with_tracks(t.only(is_wanted).tracks, t.revisions) for t in whole.timelines)
            timelines = [replace(t, options=(*t.options, *options)) for t in cut if t.tracks]
            for answer in histories(timelines, self.acknowledgements, whole.caveats):
                answers[machine] = answer.narrowed(is_wanted)
        return answers

    def blind_spots(self, answer: History) -> list[str]:
        """Return what is not measured that the answer itself cannot know of."""
        names, newest, lines = list(self.versions), answer.newest, []
        if newest and newest.name in names[:-1]:
            newer = counted(len(names) - 1 - names.index(newest.name), f"newer {newest.kind}")
            lines.append(f"Not measured: {newer}.")
        if self.catalog.broken:
            lines.append("No budget was checked, because the workloads did not import.")
        return lines

    def whereabouts(self, entry: Entry) -> Iterator[str]:
        """Yield what the list of all versions adds to a finding, which knows only measured ones."""
        lead, neighbours = entry.lead, self._neighbours
        is_one_commit = lead.before and (lead.before.name, lead.after.name) in neighbours
        if entry.timeline.plain and is_one_commit and (subject := self.versions[lead.after.name]):
            yield f"“{subject}”"
        last_bad = lead.lasts[-1][0] if lead.lasts else lead.after
        if lead.fixed_in and (last_bad.name, lead.fixed_in.name) not in neighbours:
            yield f"the fix came between {last_bad.label} and {lead.fixed_in.label}"

    @cached_property
    def _neighbours(self) -> set[tuple[str, str]]:
        return set(itertools.pairwise(self.versions))

    def title(self, workload: str) -> str:
        spec = self.catalog.workloads.get(workload)
        return spec.title if spec else workload

    def summary(self, workload: str) -> str:
        spec = self.catalog.workloads.get(workload)
        return spec.summary if spec else ""

    def keywords(self, workloads: Iterable[str]) -> str:
        """Return the text in which the filter looks for a name."""
        specs = {name: self.catalog.workloads.get(name) for name in workloads}
        return " ".join(f"{n} {s.title} {s.operation}" if s else n for n, s in specs.items())

    @property
    def folder(self) -> str:
        return f"{FOLDER}/{slug(self.name)}"

    @property
    def home(self) -> str:
        return f"{self.folder}/index.html"

    def comparison(self) -> str:
        return f"{self.folder}/compare.html"

    def page(self, workload: str, **choice: str) -> str:
        return with_query(f"{self.folder}/{slug(workload)}.html", **choice)

    def case_page(self, timeline: Timeline, case: Case, version: str = "") -> str:
        choice = {"metric": case.metric, "shape": shape_key(case), "version": version}
        return self.page(workload_of(case), machine=series_key(timeline), **choice)

    def finding_page(self, entry: Entry) -> str:
        return self.case_page(entry.timeline, entry.lead.case, entry.lead.after.name)


def of_workload(answer: History, workload: str) -> History:
    return answer.narrowed(lambda case: workload_of(case) == workload)


def largest_first(projects: Iterable[Project]) -> list[Project]:
    """Sort by the number of results, so that no core is left with a large project at the end."""

    def results(project: Project) -> int:
        return sum(len(track) for series in project.timelines for track in series.tracks.values())

    return sorted(projects, key=results, reverse=True)
