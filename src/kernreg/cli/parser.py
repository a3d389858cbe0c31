"""Every command with its arguments. Each names its function, which is imported only if it runs."""

import argparse
import platform
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from kernreg.cli import values
from kernreg.config.library import COMMITS
from kernreg.history.ranges import DEFAULT_RANGE
from kernreg.model.measurement import Build
from kernreg.model.presets import PRESETS
from kernreg.model.programs import RUNS
from kernreg.model.scripts import TIMEOUT
from kernreg.model.targets import TARGETS

ROUNDS, PLAIN_ASV_HTML, EXPLAINED = 3, "kernreg-html", "kernreg-explain"
_ABOUT = "Find the release or commit that made a GPU kernel slower or wrong."
_WITH = (
    "a dependency in place of the host's, such as triton==3.7.1, or `pinned` for the torch and "
    "triton that each release asks for"
)
_WITH_A_PROGRAM = ("upgrade", "compare", "bisect")
_PROGRAM = "End it with `-- COMMAND...` to measure that program in place of the workloads."

_Add = Callable[..., object]


def parse(words: Sequence[str]) -> argparse.Namespace:
    def command(name: str, summary: str, function: str = "") -> _Add:
        epilog = _PROGRAM if name in _WITH_A_PROGRAM else None
        own = commands.add_parser(name, help=summary, description=summary, epilog=epilog)
        own.set_defaults(function=f"kernreg.cli.{function or f'{name}:{name}'}")
        own.set_defaults(repo=None, base_with=[], head_with=[], model=None, tp=None, params=[])
        own.set_defaults(library=None, build=None, program=[])
        return own.add_argument

    parser = argparse.ArgumentParser(prog="kernreg", description=_ABOUT)
    parser.add_argument("--version", action="version", version=version("kernreg"))
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    _history_commands(command)
    _workspace_commands(command)
    _offline_commands(command)
    # argparse lets options stand between optional arguments only in a parser with no subcommands.
    own = commands.choices.get(words[0]) if words else None
    if not own:
        return parser.parse_args(words)
    if not ("--" in words and words[0] in _WITH_A_PROGRAM):
        return own.parse_intermixed_args(words[1:])
    at = words.index("--")
    if not words[at + 1 :]:
        own.error("name a program after --, such as `python train.py`")
    return own.parse_intermixed_args(words[1:at], argparse.Namespace(program=words[at + 1 :]))


def _history_commands(command: Callable[..., _Add]) -> None:
    add = command("run", "measure what is not measured yet, print what changed, and publish")
    _selection(add, "such as 0.5.13,0.5.20..HEAD, or NEW for all since the last run")
    _source(add)
    add(
        "--every",
        type=values.count,
        default=1,
        metavar="N",
        help="only the newest and each Nth before it",
    )
    add("--tags", action="store_true", help="take the range among the repository's tagged versions")
    add("--force", action="store_true", help="measure stored cases again")
    add("--dry-run", action="store_true", help="only say what would be measured")
    add("--no-confirm", action="store_true", help="leave suspected changes unconfirmed")
    add("--no-publish", action="store_true", help="leave the site as it is")
    add("--machine", help="store under this name (default: the GPU's or CPU's)")
    meaning = "share the workloads among the GPUs of a Ray cluster; local for this machine's"
    add("--ray", metavar="ADDRESS", help=meaning)

    add = command("confirm", "measure each suspected or unconfirmed change again, side by side")
    add("library", nargs="?", help="default: each that has results of this machine")
    _bench(add)
    add("--repo", type=values.location, metavar="URL_OR_PATH", help="where its commits are")
    _shaping(add)
    add("--dry-run", action="store_true", help="only count the suspects")
    add("--no-publish", action="store_true", help="leave the site as it is")
    add("--machine", help="the name that this machine's results are stored under")

    add = command("compare", "give a verdict on each case between two versions or commits")
    add("library", help="left out with --config")
    add("base", help="a version, or a name such as HEAD~1")
    add("head", nargs="?", help="default: a checkout's files as they are now")
    add("--measure", action="store_true", help="run both now, interleaved")
    add("--config", type=Path, metavar="ASV_CONF", help="compare results of any asv project")
    _rounds(add, "with --measure: sample an unsure case up to this often", default=None)
    _source(add)
    for side in ("base", "head"):
        _with(add, f"--{side}-with", f"with --measure: as --with, for the {side} alone")
    _report(add)
    add("--all", action="store_true", help="give every finding in full and list every case")
    _program(add, blames=True)

    add = command("upgrade", "say what gets worse from one set of requirements to another")
    meaning = "a requirements file, a pylock.toml, a uv.lock, a virtual environment's folder"
    add("old", help=f"{meaning}, or a pin such as vllm==0.34.0")
    add("new", help="any of those")
    meaning = "run both now, each on its own pins; of an engine such as vllm, just its steps"
    add("--measure", action="store_true", help=meaning)
    _rounds(add, "with --measure: sample an unsure case up to this often", default=None)
    _model(add)
    _report(add)
    add("--all", action="store_true", help="list every finding, case and untracked package")
    _program(add, blames=True)

    add = command("explain", "write one change up for upstream, with a script that shows it")
    add("library")
    add("base", help="a version, or a name such as HEAD~1")
    add("head", help="a later one")
    _bench(add, "take the gravest change among the cases whose names match")
    add("--measure", action="store_true", help="run all of them now, whatever is stored")
    _rounds(add, "sample an unsure case up to this often", default=ROUNDS)
    _source(add)
    add("--machine", help="default: any that has results")
    meaning = f"the folder to write to (default: {EXPLAINED}/LIBRARY-BASE-HEAD)"
    add("-o", "--output", type=Path, help=meaning)

    add = command("diff", "compare the machine code of two versions or wheels, with no GPU")
    add("library", help="or the older wheel file")
    add("base", help="a version, a name such as HEAD~1, or the newer wheel file")
    add("head", nargs="?", help="default: a checkout's files as they are now")
    meaning = f"one of {', '.join(TARGETS)} (default: this machine's, or else sm90)"
    add("--gpu", type=values.gpu, default="", metavar="ARCH", help=meaning)
    _bench(add, "compile only the workloads and shapes whose names match")
    _source(add)
    for side in ("base", "head"):
        _with(add, f"--{side}-with", f"as --with, for the {side} alone")
    meaning = "compile every release from BASE to HEAD, and store its code for the site"
    add("--keep", action="store_true", help=meaning)
    _format(add)
    add("--all", action="store_true", help="list every family of kernels that differs")

    add = command("regressions", "find every change in a history, and say why it happened")
    add("library", nargs="?", help="default: each that has results")
    add("--config", type=Path, metavar="ASV_CONF", help="of any asv project")
    _shaping(add)
    _report(add)
    add("--all", action="store_true", help="give every finding in full, however many")

    add = command("bisect", "find the first commit or release that is slower, wrong or broken")
    add("library")
    add("good", help="a version, or with --repo any name of a commit")
    add("bad", help="a later one")
    _bench(add)
    _source(add)
    _rounds(add, "sample an undecided step up to this often", default=ROUNDS)
    _program(add, blames=False)

    add = command("show", "show the stored results of one release or commit")
    add("library")
    add("version", nargs="?", help="or a hash or a tag (default: the newest that is measured)")
    meaning = "show one of this git repository's commits, by any of its names"
    add("--repo", type=values.location, metavar="URL_OR_PATH", help=meaning)
    _bench(add, "only the workloads with a case whose name matches")
    _with(add, meaning="only the results that were measured with this")
    _shaping(add)
    add("--machine", help="default: each that has results")
    _format(add)


def _workspace_commands(command: Callable[..., _Add]) -> None:
    add = command("list", "show what can run here, and why not", "libraries:list_workloads")
    add("library", nargs="?", help="default: all")
    _shaping(add)
    add = command("refresh", "update release lists from pip's index", "libraries:refresh")
    add("library", nargs="?", help="default: all")

    summary = "track the library of this repository, or make a workspace with the built-in ones"
    add = command("init", summary)
    add("dir", type=Path, nargs="?", default=Path(), help="default: this folder")
    meaning = "just this one: a built-in library, or your own with a Triton example"
    default = "the Python package of the repository, if the folder is one"
    add("--library", metavar="NAME", help=f"{meaning} (default: {default})")
    add("--github", action="store_true", help="add a pull-request gate and a nightly run")

    command("doctor", "say whether this machine is fit to measure")
    command("clean", "delete the cached environments, builds and kernels")
    add = command("publish", "build the site in html/ from results/", "site:publish")
    meaning = f"build it for any asv project, in {PLAIN_ASV_HTML}/ beside its config"
    add("--config", type=Path, metavar="ASV_CONF", help=meaning)
    add = command("preview", "serve the site on loopback", "site:preview")
    add("-p", "--port", type=int, default=8080, help="0 takes any free port")
    add("--config", type=Path, metavar="ASV_CONF", help="serve that of any asv project")


def _offline_commands(command: Callable[..., _Add]) -> None:
    add = command("bundle", "pack what an offline GPU host needs", "offline:bundle")
    _selection(add, "versions and ranges, such as 0.5.13,0.5.20..HEAD")
    _build(add)
    add("-o", "--output", type=Path, default=Path("kernreg-bundle"), help="a new folder")
    add("--part-size", type=values.size, metavar="SIZE", help="such as 60MB or 1GiB")
    meaning = "more files to leave out of the releases' wheels, such as '*/sm100/*'"
    add("--omit", action="append", default=[], metavar="PATTERN", help=meaning)
    own, hosts = "{}.{}".format(*sys.version_info), "the GPU host's (default: %(default)s)"
    add("--python", type=values.python, default=own, help=f"the Python that has torch: {hosts}")
    add("--arch", default=platform.machine(), help=hosts)
    add("--glibc", type=values.glibc, default="2.35", help=hosts)
    meaning = "the host's, such as sm90 or gfx942, to leave out what is only for other GPUs"
    add("--gpu", type=values.gpu, default="", metavar="ARCH", help=meaning)
    add("--torch", default="", help="the host's, such as 2.9.1+cu128, if a wheel is for just one")
    meaning = "packages to leave out, such as transformers,numpy, or all that `pip freeze` prints"
    add("--host-has", type=values.names, action="extend", default=[], metavar="NAMES", help=meaning)

    add = command("export", "write this workspace's results to one file", "offline:export")
    add("file", type=Path)
    add = command("merge", "add the results of a bundle or an export", "offline:merge")
    add("files", type=Path, nargs="+", metavar="file")


def _selection(add: _Add, ranges: str) -> None:
    add("library", nargs="?", help="default: the project of ./asv.conf.json")
    add("range", nargs="?", help=f"{ranges} (default: {DEFAULT_RANGE})")
    _bench(add)


def _source(add: _Add) -> None:
    meaning = f"take this git repository's commits; LIBRARY{COMMITS} takes those of its own"
    add("--repo", type=values.location, metavar="URL_OR_PATH", help=meaning)
    _build(add)
    _shaping(add)


def _model(add: _Add) -> None:
    meaning = f"take its shapes: a Hugging Face config.json, or one of {', '.join(PRESETS)}"
    add("--model", metavar="NAME_OR_CONFIG_JSON", help=meaning)
    add("--tp", type=values.count, metavar="N", help="with --model: its share on one of N GPUs")


def _shaping(add: _Add) -> None:
    _model(add)
    meaning = "these values of a parameter, in place of the workloads' own; may be repeated"
    add("--param", action="append", default=[], dest="params", metavar="NAME=V1,V2", help=meaning)


def _build(add: _Add) -> None:
    add("--build", metavar="|".join(Build), help="how to install it (default: the library's own)")
    _with(add)


def _with(add: _Add, flag: str = "--with", meaning: str = _WITH) -> None:
    name = "overrides" if flag == "--with" else None
    meaning += "; may be repeated"
    add(flag, action="append", default=[], dest=name, metavar="REQUIREMENT", help=meaning)


def _bench(add: _Add, meaning: str = "only the cases whose names match") -> None:
    meaning += "; may be repeated"
    add("-b", "--bench", action="append", default=[], metavar="REGEX", help=meaning)


def _rounds(add: _Add, meaning: str, default: int | None) -> None:
    meaning += f" (default: {ROUNDS})"
    add("--rounds", type=values.count, default=default, metavar="N", help=meaning)


def _program(add: _Add, *, blames: bool) -> None:
    meaning = f"with a program: the runs that count on each side (default: {RUNS})"
    add("--runs", type=values.count, metavar="N", help=meaning)
    meaning = f"with a program: the time that one run may take (default: {TIMEOUT})"
    add("--timeout", type=values.seconds, metavar="SECONDS", help=meaning)
    if blames:
        meaning = "with a program: do not try the packages that differ one at a time"
        add("--no-blame", action="store_true", help=meaning)


def _report(add: _Add) -> None:
    _bench(add)
    add("--machine", help="default: each that has results, never mixed")
    _format(add)


def _format(add: _Add) -> None:
    add("--format", choices=("table", "markdown", "json"), type=str.lower, default="table")
