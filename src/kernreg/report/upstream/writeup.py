"""A finding as a short issue, for maintainers who have never heard of kernreg."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kernreg.config.library import Library
from kernreg.model.kernels import family_of
from kernreg.model.measurement import STACK, Case, Checked, Metric
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.privacy import scrub
from kernreg.report import changes as words
from kernreg.report.details import labelled
from kernreg.report.entry import Entry
from kernreg.report.formats.markup import escaped, fenced, table_head, table_row
from kernreg.report.stacks import stack_of
from kernreg.report.summary import listed_frames
from kernreg.report.upstream.kernel_source import SourceDiff
from kernreg.report.upstream.newest import Newest, gpu_of, on_other_gpus
from kernreg.report.upstream.script import lender_of
from kernreg.text import clipped, counted, inert, some
from kernreg.verdict.changes import Change
from kernreg.verdict.cost import Cost
from kernreg.verdict.findings import Finding

SCRIPT, DIFF = "reproduce.py", "source.diff"
# With these limits the issue has room for an excerpt of ten lines, and stays under 60 in all.
_MOST_LINES, _MOST_ROWS, _MOST_REASONS, _MOST_DIFFS = 58, 6, 7, 3
_LONGEST_TITLE = 250
# A name from code has an underscore or a dot in it, or is three words in camel case.
_FUNCTION = re.compile(r"\b(?:[A-Za-z]\w+(?:\.[A-Za-z_]\w+)+|[a-z]\w*_\w+|(?:[A-Z]+[a-z]+){3,}\w*)")
_CHECKS = {
    Checked.REFERENCE: "The output was checked against a reference.",
    Checked.BASELINE: "The output was checked against that of a pinned version.",
    Checked.NO: "The output is unchecked.",
}


@dataclass(frozen=True)
class WriteUp:
    library: Library
    finding: Finding
    stored: Sequence[Timeline]
    """The library's stored results, on all machines."""
    latest: Revision | None
    """The newest release, measured or not."""
    diffs: Sequence[SourceDiff]
    function: str = ""
    """The library's function, as far as the workload's code shows it."""
    script: str = ""

    @property
    def title(self) -> str:
        base, head = self._ends
        versions = f"{self.library.distribution_of(head)} {base.label} → {head.label}"
        predicate = Entry(self.finding).predicate
        return clipped(f"{self._subject}: {predicate} ({versions})", _LONGEST_TITLE)

    def markdown(self) -> str:
        before = [f"# {escaped(self.title)}", *self._state(), *self._figures(), *self._reasons()]
        after = list(self._steps())
        room = _MOST_LINES - sum(part.strip("\n").count("\n") + 2 for part in (*before, *after))
        parts = [*before, *self._excerpt(room - 3), *after]
        return "\n\n".join(part.strip("\n") for part in parts) + "\n"

    @property
    def source_diff(self) -> str:
        lines = (line.expandtabs(4) for diff in self.diffs for line in diff.lines)
        return inert(scrub("".join(f"{line}\n" for line in lines)))

    @property
    def _ends(self) -> tuple[Revision, Revision]:
        assert self.finding.lead.before
        return self.finding.lead.before, self.finding.lead.after

    @property
    def _subject(self) -> str:
        """The library's function, which a workload names in its docstring or in its code."""
        timeline, lead = self.finding.timeline, self.finding.lead
        spec = timeline.workloads.get(lead.case.workload)
        named = _FUNCTION.search(spec.summary) if spec else None
        subject = named[0] if named else self.function
        if not subject:
            kernels = self.finding.cause_of(lead).kernels
            # Name the kernel that accounts for most of the change.
            sign = 1 if lead.verdict.bad else -1
            kernel = max(kernels, key=lambda change: sign * change.gain, default=None)
            subject = words.title_of(timeline, lead.case)
            subject += f" ({family_of(kernel.latest.name)})" if kernel else ""
        lender = lender_of(self.library, lead.case.workload)
        return f"{lender.folder.name}'s {subject}" if lender else subject

    @cached_property
    def _newest(self) -> Newest:
        own = self.finding.timeline
        return Newest(self.finding, next((t for t in self.stored if t.series == own.series), own))

    def _state(self) -> Iterator[str]:
        if self.finding.lead.verdict.bad:
            answer, figure = self._newest.sentences()
            said = [figure, self._newest.later_sentence(self.latest)]
            said += on_other_gpus(self.finding, self.stored)
            yield f"**{escaped(answer)}** {escaped(' '.join(filter(None, said)))}".rstrip()

    def _figures(self) -> Iterator[str]:
        timeline, lead, (base, head) = self.finding.timeline, self.finding.lead, self._ends
        changes = self._table_changes()
        names = timeline.definitions[lead.case.benchmark].param_names
        varying, fixed = labelled(names, [change.case.params for change in changes])
        spec = timeline.workloads.get(lead.case.workload)
        title = words.title_of(timeline, lead.case)
        said = [f"Measured on {gpu_of(timeline)}: {title}{f', with {fixed}' if fixed else ''}."]
        said += [spec.summary] if spec and spec.summary.rstrip(".") not in self._subject else []
        if workloads := Entry(self.finding).workloads[1:]:
            said.append(f"The same holds for {some(workloads)}.")
        yield escaped(" ".join(said))
        if not lead.shift:
            return
        later = [f"ratio in {self._newest.revision.label}"] if self._newest.changes else []
        rows = (
            table_row(*shape.values(), *self._cells(change))
            for shape, change in zip(varying, changes, strict=True)
        )
        headings = *varying[0], "", base.label, head.label, "ratio (interval)", *later
        yield table_head(*headings) + "".join(rows)
        yield escaped(" ".join(self._method(changes)))

    def _table_changes(self) -> list[Change]:
        """Leave out a call's wall time where its device or host time tells more."""
        lead, changes = self.finding.lead, self.finding.changes
        parts = (Metric.GPU_TIME, Metric.HOST_TIME) if self.finding.cost is not Cost.STEP else ()
        split = {change.case.params for change in changes if change.case.metric in parts}
        others = [c for c in changes[1:] if not (c.case.is_wall_time and c.case.params in split)]
        return [lead, *others][: _MOST_ROWS if lead.shift else 1]

    def _cells(self, change: Change) -> list[str]:
        timeline = self.finding.timeline
        _, _, before, after, ratio, interval = words.case_row(timeline, change)
        cells = [words.metric_name(timeline, change.case), before, after]
        cells.append(f"{ratio} ({interval})" if interval else ratio)
        if newest := self._newest.changes.get(change.case):
            verdict, *_, ratio, _ = words.case_row(self._newest.history, newest)
            return [*cells, ratio or verdict]
        return [*cells, ""] if self._newest.changes else cells

    def _method(self, rows: Sequence[Change]) -> Iterator[str]:
        timeline, lead = self.finding.timeline, self.finding.lead
        if rest := self.finding.changes[len(rows) :]:
            yield f"{counted(len(rest), 'more figure')} moved the same way."
        if Entry(self.finding).confirmed:
            yield "Confirmed: the two versions were measured in turns, in separate processes."
        else:
            yield "Unconfirmed: the two versions were not measured side by side."
        if any(change.case.metric == Metric.GPU_TIME for change in rows):
            call = "one step" if timeline.is_step(lead.case) else "one call, from a cold L2 cache"
            call = "the script's steady state" if lead.now.is_program else call
            yield f"Device time is how long the GPU is busy with {call}."
        yield _CHECKS[lead.now.checked]

    def _reasons(self) -> Iterator[str]:
        finding, (base, head) = self.finding, self._ends
        # The title and the table already say where the time goes.
        cause = replace(finding.cause_of(finding.lead), places=())
        if finding.on_host:
            cause = replace(cause, counts=finding.cause_of(finding.on_host).counts)
        lines = words.explain(finding.timeline, finding.lead, cause)[:_MOST_REASONS]
        lines += (_source_line(diff) for diff in self.diffs[:_MOST_DIFFS] if diff.path)
        items = [f"- {escaped(line)}" for line in lines]
        if self.library.diff_url and not head.is_commit:
            link = self.library.diff_url.format(before=base.name, after=head.name)
            items.append(f"- All changes: <{link}>")
        yield from ("## What changed", "\n".join(items)) if items else ()

    def _excerpt(self, room: int) -> Iterator[str]:
        """Yield the innermost frames of a failure, or the diff of the source if it is short."""
        if frames := words.traceback_of(self.finding.lead):
            yield fenced("\n".join(inert(listed_frames(frames)).split("\n")[-room:]))
        elif 0 < self.source_diff.count("\n") <= room:
            yield fenced(self.source_diff.rstrip("\n"), "diff")

    def _steps(self) -> Iterator[str]:
        timeline, lead = self.finding.timeline, self.finding.lead
        yield "## To reproduce"
        if self.script:
            needs = f"The attached `{SCRIPT}` needs only torch, the library and what they import."
            if any("…" in value for value in lead.case.params):
                needs += " Its `SHAPE` has `…` in place of a private value: put in your own."
            yield needs
            commands = [command for end in self._ends for command in self._installs(end)]
            commands.append(["python", SCRIPT, *(end.label for end in self._ends)])
            yield fenced("\n".join(map(shlex.join, commands)), "sh")
        else:
            yield "Run that benchmark under both versions. With kernreg, this does so:"
            yield fenced(words.reproduce(timeline, lead), "sh")
        yield escaped(f"Environment: {', '.join(self._environment(lead.case))}.")

    def _installs(self, end: Revision) -> Iterator[list[str]]:
        library, lead = self.library, self.finding.lead
        side = lead.then if lead.then and end != lead.after else lead.now
        stack = stack_of(end, self.finding.timeline.series, side.details())
        names = {*library.overrides.names, *(STACK if library.overrides.pinned else ())}
        pins = {n: f"{n}=={stack[n].partition('+')[0]}" for n in sorted(names & stack.keys())}
        for owner, at in [(library, end), *(lender[:2] for lender in library.lenders)]:
            if owner in (library, lender_of(library, lead.case.workload)):
                name = owner.distribution_of(at)
                pins[name] = f"CHECKOUT_OF_{at.label}" if at.is_commit else f"{name}=={at.name}"
        torch = pins.pop("torch", "")
        if pins:
            yield ["pip", "install", "--no-deps", "--target", end.label, *pins.values()]
        # torch comes last and with its requirements. pip then keeps a triton that is already there.
        if torch:
            yield ["pip", "install", "--target", end.label, torch]

    def _environment(self, case: Case) -> Iterator[str]:
        """Yield the machine, the toolchain, the pinned requirements, and whatever differs."""
        lead = self.finding.lead
        assert lead.then
        sides = [side.details()[case].conditions for side in (lead.then, lead.now)]
        # A worker that has failed may not have recorded its packages.
        then, now = ({"CPU": s.cpu, **sides[0].versions, **s.versions, **s.env} for s in sides)
        pins = (need.name for need in self.library.requirements(lead.after) if need.specifier)
        named = {"CPU", "python", "cuda", "driver", "nvcc", *STACK, *pins, *sides[1].env}
        yield gpu_of(self.finding.timeline)
        for name in then | now:
            values = list(dict.fromkeys(side.get(name) or "none" for side in (then, now)))
            # The digests of the recipe and of the card mean nothing to a reader.
            if name not in ("recipe", "card") and (values[1:] or (name in named and now.get(name))):
                yield f"{name} {' → '.join(values)}"


def _source_line(diff: SourceDiff) -> str:
    if not diff.lines:
        return f"{diff.path}, which defines {diff.kernel}, is unchanged."
    if diff.of_file:
        return f"{diff.kernel} is unchanged, but the rest of {diff.path} is not: see {DIFF}."
    return f"{diff.kernel} changed, in {diff.path}: see {DIFF}."
