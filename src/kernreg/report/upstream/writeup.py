"""A finding as a bug report, for readers who have never heard of kernreg."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernreg.config.library import Library
from kernreg.model.kernels import family_of, short_name
from kernreg.model.measurement import STACK, Case, Checked, Kernel, Metric
from kernreg.model.revision import Revision
from kernreg.report import changes, kernels
from kernreg.report.details import labelled
from kernreg.report.formats.markup import escaped, fenced, table_head, table_row
from kernreg.report.sentences import Sentences
from kernreg.report.stacks import stack_of
from kernreg.report.summary import listed_frames
from kernreg.report.upstream.kernel_source import SourceDiff
from kernreg.text import inert
from kernreg.verdict.attribution import paired
from kernreg.verdict.causes import cause_of, measured_pair
from kernreg.verdict.findings import Finding
from kernreg.verdict.traces import attribution_of

SCRIPT, SETUP_HEADING = "reproduce.py", "## Hardware and versions"
_MOST_ROWS, _MOST_LINES = 12, 200
_OF_A_LAUNCH = ("code", "instructions", "registers", "local bytes", "shared bytes", "grid", "block")
# They tell this installation apart, and nothing about the change.
_INTERNAL = ("recipe", "card")
_CHECKS = {
    Checked.REFERENCE: "Each output was checked against a reference first.",
    Checked.BASELINE: "The output was checked against that of a pinned version first.",
    Checked.NO: "The output is unchecked.",
}


@dataclass(frozen=True)
class WriteUp:
    library: Library
    finding: Finding
    diffs: Sequence[SourceDiff] | str
    """Or why the source cannot be had."""

    def markdown(self, script: str = "") -> str:
        """With the `script` folded in, if it is given."""
        parts = [*self._summary(), *self._traceback(), *self._figures(), *self._launches()]
        parts += [*self._counts(), *self._source(), *self._setup(), *self._steps()]
        if script:
            folded = fenced(script.rstrip(), "python")
            parts.append(f"<details><summary>{SCRIPT}</summary>\n\n{folded}\n</details>")
        return "\n\n".join(each.strip("\n") for each in parts) + "\n"

    @property
    def has_script(self) -> bool:
        """One is made of a Workload with one call and a reference. Any other runs as it is."""
        lead = self.finding.lead
        has_reference = lead.now.details()[lead.case].checked is Checked.REFERENCE
        return has_reference and not (self._is_step or Case(lead.case.workload).is_wall_time)

    @property
    def _is_step(self) -> bool:
        return self.finding.timeline.is_step(self.finding.lead.case)

    @property
    def _ends(self) -> tuple[Revision, Revision]:
        assert self.finding.lead.before
        return self.finding.lead.before, self.finding.lead.after

    def _summary(self) -> Iterator[str]:
        timeline, lead, (base, head) = self.finding.timeline, self.finding.lead, self._ends
        what = "runs again" if lead.now.samples and not lead.shift and not lead.over_budget else ""
        what = f"{lead.case.workload} {what or Sentences(self.finding).predicate}"
        yield "# " + escaped(
            f"{self.library.distribution_of(head)} {head.label}: {what}, against {base.label}"
        )
        if shape := labelled(
            timeline.definitions[lead.case.benchmark].param_names, [lead.case.params]
        )[1]:
            yield escaped(f"The call has {shape}.")
        yield "\n".join(
            f"- {escaped(each)}" for each in changes.explain(timeline, lead, cause_of(lead))
        )

    def _traceback(self) -> Iterator[str]:
        if frames := changes.traceback_of(self.finding.lead):
            yield "## Where it fails"
            yield fenced(inert(listed_frames(frames)))

    def _figures(self) -> Iterator[str]:
        timeline, (base, head) = self.finding.timeline, self._ends
        rows = [changes.case_row(timeline, each) for each in self.finding.changes[:_MOST_ROWS]]
        yield "## Figures"
        headings = ("verdict", "case", base.label, head.label, "ratio", "interval")
        yield table_head(*headings) + "".join(table_row(*row) for row in rows)
        if self.finding.lead.shift:
            apart = timeline.tracks and not self.finding.lead.shift.confirmed
            how = "in separate runs" if apart else "in turns, on one machine"
            call = "one step of the engine" if self._is_step else "one call, from a cold L2"
            call = "the script's steady state" if self.finding.lead.now.is_program else call
            yield (
                f"Each value is from {len(self.finding.lead.now.samples)} processes, and "
                f"the versions were measured {how}. Device time is how long the GPU is busy with "
                f"{call}. {_CHECKS[self.finding.lead.now.checked]}"
            )

    def _launches(self) -> Iterator[str]:
        pair = measured_pair(self.finding.lead, Metric.GPU_TIME)
        launches = paired(pair[0].kernels, pair[1].kernels) if pair else []
        if whole := attribution_of(self.finding.lead):
            launches = [change for group in whole.kinds for change in group.changes]
        if not launches:
            return
        name = family_of if whole else short_name
        launches.sort(key=lambda each: -abs(each.gain))
        rows = (
            table_row(name(each.latest.name), end.label, *_cells(kernel))
            for each in launches[:_MOST_ROWS]
            for end, kernel in zip(self._ends, each, strict=True)
        )
        yield "## Launches"
        yield table_head("kernel", "version", "time", *_OF_A_LAUNCH) + "".join(rows)
        if not all(k.config or k.is_transfer for each in launches for k in each if k):
            yield "Where the cells are empty, the machine code was not recorded."
        if rest := launches[_MOST_ROWS:]:
            yield f"{len(rest)} more kernels, which moved less, are left out."

    def _counts(self) -> Iterator[str]:
        then, now = measured_pair(self.finding.lead, Metric.HOST_TIME) or (None, None)
        if then and now and (names := [name for name in now.counts if name in then.counts]):
            rows = (table_row(changes.count_name(n), then.counts[n], now.counts[n]) for n in names)
            yield table_head("in one call", *(end.label for end in self._ends)) + "".join(rows)

    def _source(self) -> Iterator[str]:
        if self.diffs:
            yield "## Source"
        if isinstance(self.diffs, str):
            yield escaped(f"The source could not be had. {self.diffs}")
        else:
            for diff in self.diffs:
                yield from _shown(diff)
        base, head = self._ends
        if link := self.library.diff_url and not head.is_commit and self.library.diff_url:
            yield f"All changes: <{link.format(before=base.name, after=head.name)}>"

    def _setup(self) -> Iterator[str]:
        lead, series = self.finding.lead, self.finding.timeline.series
        assert lead.then
        assert series
        sides = (side.details()[lead.case].conditions for side in (lead.then, lead.now))
        then, now = (
            {self.library.distribution_of(end): end.name, "GPU": series.machine.get("gpu", "")}
            | {"CPU": each.cpu, "installed from": each.build, **each.versions, **each.env}
            for end, each in zip(self._ends, sides, strict=True)
        )
        names = (n for n in then | now if n not in _INTERNAL and (then.get(n) or now.get(n)))
        rows = (table_row(name, then.get(name, ""), now.get(name, "")) for name in names)
        yield SETUP_HEADING
        yield table_head("", "before", "after") + "".join(rows)

    def _steps(self) -> Iterator[str]:
        base, head = self._ends
        yield "## To reproduce"
        if not self.has_script:
            yield "Run that benchmark under both versions. With kernreg, this does so:"
            yield fenced(changes.reproduce(self.finding.timeline, self.finding.lead), "sh")
            return
        yield f"`{SCRIPT}` needs torch, the library, and what they import: see the versions above."
        if any("…" in value for value in self.finding.lead.case.params):
            yield "Its `SHAPE` has `…` in place of a private folder or a secret. Put in your own."
        commands = []
        for end in self._ends:
            whole, alone = self._requirements(end)
            # pip leaves what the folder has, so a chosen triton stays beside a torch's own.
            for options, pins in ((["--no-deps"], alone), ([], whole)):
                if pins:
                    commands.append(["pip", "install", *options, "--target", end.label, *pins])
        commands.append(["python", SCRIPT, base.label, head.label])
        yield fenced("\n".join(map(shlex.join, commands)), "sh")

    def _requirements(self, end: Revision) -> tuple[list[str], list[str]]:
        """Those that come with their own requirements, and those that do not."""
        library, lead = self.library, self.finding.lead
        side = lead.now if end == lead.after or not lead.then else lead.then
        stack = stack_of(end, self.finding.timeline.series, side.details())
        names = {*library.overrides.names, *STACK * library.overrides.pinned} & stack.keys()
        pins = {name: f"{name}=={stack[name].partition('+')[0]}" for name in sorted(names)}
        for owner, at in [(library, end), *(each[:2] for each in library.lenders)]:
            name = owner.distribution_of(at)
            pins[name] = f"CHECKOUT_OF_{at.label}" if at.is_commit else f"{name}=={at.name}"
        whole = [pins.pop("torch")] if "torch" in pins else []
        return whole, list(pins.values())


def _cells(kernel: Kernel | None) -> list[str]:
    if not (kernel and (config := kernel.config)):
        return [kernels.cost(kernel) if kernel else "not launched", *[""] * len(_OF_A_LAUNCH)]
    code = (config.code, f"{config.instructions:,}") if config.code else ("unknown", "")
    amounts = (f"{each:,}" for each in (config.registers, config.local, config.shared))
    return [kernels.cost(kernel), *code, *amounts, *map(kernels.extents, config[-2:])]


def _shown(diff: SourceDiff) -> Iterator[str]:
    if not diff.path:
        yield escaped(f"The library's files do not define {diff.kernel}.")
    elif not diff.lines:
        yield escaped(f"{diff.path}, which defines {diff.kernel}, is unchanged.")
    else:
        what = f"is unchanged, but the rest of {diff.path} is not" if diff.of_file else ""
        yield escaped(f"{diff.kernel} {what or f'changed, in {diff.path}'}:")
        lines = (line.expandtabs(4) for line in diff.lines[:_MOST_LINES])
        yield fenced(inert("\n".join(lines)), "diff")
        if rest := diff.lines[_MOST_LINES:]:
            yield f"{len(rest):,} more lines are left out."
