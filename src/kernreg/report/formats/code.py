"""A diff of machine code for the terminal, as a comment on a pull request, and as JSON."""

import json
from typing import Any

from kernreg.model.kernels import family_of
from kernreg.model.measurement import Kernel
from kernreg.privacy import scrub_tree
from kernreg.report.code import CodeDiff, family_lines
from kernreg.report.formats.as_json import FORMAT
from kernreg.report.formats.markup import escaped, fenced
from kernreg.results.notes import kernel_json
from kernreg.text import clipped, printable, some

_MOST_FAMILIES, _MOST_GAPS, _LONGEST_COMMENT = 8, 6, 15_000


def as_text(diff: CodeDiff, command: str, *, in_full: bool) -> str:
    return "\n".join([printable(diff.title), *_lines(diff, command, in_full)])


def as_markdown(diff: CodeDiff, command: str, *, in_full: bool) -> str:
    body = "\n".join(
        [*(f"error: {printable(e)}" for e in diff.errors), *_lines(diff, command, in_full)]
    )
    body = body if in_full else clipped(body, _LONGEST_COMMENT)
    return f"### Machine code, by kernreg\n\n{escaped(diff.title)}\n\n{fenced(body)}"


def as_json(diff: CodeDiff) -> str:
    rows: list[dict[str, Any]] = [
        {
            "format": FORMAT,
            "kernel": difference.name,
            "family": family.name,
            "gpu": diff.target.arch,
            "before": _side(difference.before),
            "after": _side(difference.after),
            "flags": difference.flags,
            "workloads": difference.workloads,
            "shapes": difference.shapes,
        }
        for family in diff.families
        for difference in family.differences
    ]
    unknown = {"format": FORMAT, "gpu": diff.target.arch, "before": None, "after": None}
    rest = {"flags": ["ptx"], "workloads": [], "shapes": []}
    rows += ({**unknown, "kernel": n, "family": family_of(n), **rest} for n in diff.other_ptx)
    return json.dumps(scrub_tree(rows), indent=1)


def _side(kernel: Kernel | None) -> dict[str, Any] | None:
    """The figures that only a launch or a timing gives are null if there was none."""
    if not kernel:
        return None
    fields = kernel_json(kernel)
    return fields | {key: fields[key] or None for key in ("launches", "seconds", "grid", "block")}


def _lines(diff: CodeDiff, command: str, in_full: bool) -> list[str]:
    notable = [family for family in diff.families if in_full or family.flags or family.workloads]
    shown = (notable or diff.families)[: None if in_full else _MOST_FAMILIES]
    lines = list(diff.summary())
    if shown:
        lines += ["", "Worth measuring:" if notable else "With no worse figures:"]
    for family in shown:
        headline, detail = family_lines(family)
        lines += [f"  {headline}", f"      {detail}"]
    if rest := diff.families[len(shown) :]:
        flagged = sum(bool(family.flags) for family in rest)
        lines.append(
            f"  Other families that differ: {len(rest):,}, and {flagged or 'none'} with worse "
            "figures. --all lists them."
        )
    lines += [f"  $ {command}"] if command else []
    gaps = list(diff.gaps())
    if gaps[_MOST_GAPS:] and not in_full:
        gaps[_MOST_GAPS - 1 :] = [f"--all gives {len(gaps) - _MOST_GAPS + 1} more such gaps."]
    if unchanged := diff.unchanged():
        gaps.insert(0, f"Unchanged: {some(unchanged, len(unchanged) if in_full else 6)}.")
    closing = "A diff cannot see host time, arguments, constants, or torch's own kernels."
    return list(map(printable, [*lines, "", *gaps, closing]))
