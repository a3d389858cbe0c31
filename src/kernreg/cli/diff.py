"""`kernreg diff`."""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path

from kernreg.cli.arguments import chosen_library, here, sides_of
from kernreg.config.library import Library
from kernreg.environment.machine import Machine
from kernreg.errors import KernregError
from kernreg.history.ranges import History
from kernreg.jobs.diff import Differ, diff_wheels
from kernreg.model.revision import WORKTREE, Revision
from kernreg.model.targets import TARGETS, Target
from kernreg.report.changes import pattern_of
from kernreg.report.code import CodeDiff
from kernreg.report.formats import code as formats
from kernreg.results.timelines import options_of
from kernreg.system.terminal import Tracker, complain, emit, remark, say

# The suggested command names at most this many workloads, and else measures the whole library.
_MOST_NAMED = 8


def diff(args: argparse.Namespace) -> int:
    target, command = _target(args.gpu), ""
    if any(name.lower().endswith(".whl") for name in (args.library, args.base)):
        found = _diff_wheel_files(args, target)
    else:
        found, command = _diff_versions(args, target)
    if args.format == "json":
        emit(formats.as_json(found))
        for gap in found.gaps():
            remark(gap)
    elif args.format == "markdown":
        emit(formats.as_markdown(found, command, in_full=args.all), end="")
    else:
        say(formats.as_text(found, command, in_full=args.all))
    for error in found.errors:
        complain(error)
    return found.status


def _target(arch: str) -> Target:
    """Return the GPU to compile for. This machine's own card stands for its architecture."""
    gpu = Machine.detect().gpu
    local = "sm{}{}".format(*gpu.capability) if gpu and gpu.capability else ""
    if gpu and not local:
        local = next((name for name in TARGETS if name in gpu.name), "")
    if (arch := arch or local or "sm90") not in TARGETS:
        raise KernregError(f"kernreg cannot compile for {arch}. --gpu takes {', '.join(TARGETS)}.")
    return replace(TARGETS[arch], name=gpu.name) if gpu and arch == local else TARGETS[arch]


def _diff_wheel_files(args: argparse.Namespace, target: Target) -> CodeDiff:
    sources = (args.repo, args.build, args.overrides, args.base_with, args.head_with)
    if any((args.head, args.bench, args.keep, args.model, args.tp, args.params, *sources)):
        raise KernregError(
            "Two wheel files are only read. Give just OLD.whl and NEW.whl, with no option that "
            "builds or chooses workloads."
        )
    return diff_wheels(Path(args.library), Path(args.base), target)


def _diff_versions(args: argparse.Namespace, target: Target) -> tuple[CodeDiff, str]:
    workspace = here()
    library = chosen_library(workspace, args.library, args)
    history, base, head = sides_of(workspace, library, args, builds=True)
    if args.keep and (not isinstance(history, History) or base.overrides or head.overrides):
        raise KernregError("--keep takes releases only. Drop --repo, --base-with and --head-with.")
    with Tracker() as tracker:
        differ = Differ(library, target, args.bench, tracker)
        if args.keep and isinstance(history, History):
            differ.keep([base, *history.between(base, head)])
        found = differ.diff(base, head)
    return found, _measure_command(library, base, head, found)


def _measure_command(library: Library, base: Revision, head: Revision, found: CodeDiff) -> str:
    """Return the command that measures the workloads whose kernels differ."""
    if not found.families:
        return ""
    names = dict.fromkeys(name for family in found.families for name in family.workloads)
    sides = [side.short_name for side in (base, head) if side.name != WORKTREE]
    words = ["kernreg", "compare", library.name, *sides, "--measure"]
    for name in names if len(names) <= _MOST_NAMED else ():
        words += ["-b", pattern_of(name)]
    words += options_of(library, library.build, library.overrides)
    words += [*base.overrides.options("--base-with"), *head.overrides.options("--head-with")]
    return shlex.join(words)
