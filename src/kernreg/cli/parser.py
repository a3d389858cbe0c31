"""The arguments of each command. A command's function is imported only if it runs."""

import argparse
import platform
import shutil
import sys
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

from kernreg.cli import manual, values
from kernreg.config.library import COMMITS
from kernreg.history.ranges import DEFAULT_RANGE
from kernreg.model.measurement import Build
from kernreg.model.presets import PRESETS
from kernreg.model.programs import RUNS
from kernreg.model.scripts import TIMEOUT
from kernreg.model.targets import TARGETS

ROUNDS, PLAIN_ASV_HTML, EXPLAINED = 3, "kernreg-html", "kernreg-explain"
_TAKE_A_PROGRAM = ("upgrade", "compare", "bisect")
_LIBRARY = "the name of a folder in benchmarks/"
_VERSION = "a version, a commit, or a name such as HEAD~1"
_HEAD = (
    "the newer one (default: the files of the checkout that --repo names, with uncommitted "
    "changes; or BASE again, with --base-with or --head-with)"
)
_ALL = "print everything, and not just one screen"
_WITH = (
    "use this dependency in place of the host's, such as triton==3.7.1, or `pinned` for the torch "
    "and triton that each release asks for"
)

_Add = Callable[..., object]
"""The `add_argument` of one command."""


def parse(words: Sequence[str]) -> argparse.Namespace:
    def command(name: str, function: str = "") -> _Add:
        summary = manual.COMMANDS[name].partition(".\n")[0]
        own = commands.add_parser(
            name,
            help=summary[0].lower() + summary[1:],
            description=_filled(manual.COMMANDS[name]),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        own.set_defaults(function=f"kernreg.cli.{function or f'{name}:{name}'}")
        own.set_defaults(repo=None, base_with=[], head_with=[], model=None, tp=None, params=[])
        own.set_defaults(library=None, build=None, program=[])
        return own.add_argument

    parser = argparse.ArgumentParser(
        prog="kernreg",
        description=_filled(manual.OVERVIEW),
        epilog=f"environment variables:\n{manual.VARIABLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=version("kernreg"))
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    _history_commands(command)
    _workspace_commands(command)
    _offline_commands(command)
    # argparse lets options stand between optional arguments only in a parser with no subcommands.
    own = commands.choices.get(words[0]) if words else None
    if not own:
        return parser.parse_args(words)
    if not ("--" in words and words[0] in _TAKE_A_PROGRAM):
        return own.parse_intermixed_args(words[1:])
    at = words.index("--")
    if not words[at + 1 :]:
        own.error("name a program after --, such as `python train.py`")
    return own.parse_intermixed_args(words[1:at], argparse.Namespace(program=words[at + 1 :]))


def _filled(text: str) -> str:
    """Wrap each paragraph that is not indented to the terminal."""
    width = max(40, min(shutil.get_terminal_size().columns - 2, 100))
    fill = partial(textwrap.fill, width=width, break_on_hyphens=False)
    return "\n\n".join(part if part[0] == " " else fill(part) for part in text.split("\n\n"))


def _history_commands(command: Callable[..., _Add]) -> None:
    add = command("run")
    _selection(add)
    _source(add)
    meaning = "measure only the newest of the range and each Nth before it (default: 1)"
    add("--every", type=values.count, default=1, metavar="N", help=meaning)
    _flag(add, "--tags", "take the range among the repository's tags that are versions")
    _flag(add, "--force", "measure stored cases again")
    meaning = "list the releases that would be measured on this machine, and store nothing; it"
    _flag(
        add, "--dry-run", f"{meaning} installs a release only if importing the workloads needs it"
    )
    _flag(add, "--no-confirm", "leave suspected changes unconfirmed")
    _flag(add, "--no-publish", "leave the site as it is")
    _flag(add, "--all", _ALL)
    _machine(add, "store the results under this name (default: the GPU's, or else the CPU's)")
    meaning = "share the workloads among the GPUs of a Ray cluster: `local` for this machine's,"
    add("--ray", metavar="ADDRESS", help=f"{meaning} `auto` on a cluster's node, or HOST:PORT")

    add = command("confirm")
    add("library", nargs="?", help=f"{_LIBRARY} (default: each with results of this machine)")
    _bench(add)
    _repo(add)
    _shaping(add)
    _flag(add, "--dry-run", "only count the suspected changes")
    _flag(add, "--no-publish", "leave the site as it is")
    _flag(add, "--all", _ALL)
    _machine(add, "the name of this machine's results (default: the GPU's, or else the CPU's)")

    add = command("compare")
    add("library", help=f"{_LIBRARY}; leave it out with --config")
    add("base", help=_VERSION)
    add("head", nargs="?", help=_HEAD)
    _flag(add, "--measure", "run both versions now, in turns")
    _config(add, "compare two stored results of the asv project with this asv.conf.json")
    _rounds(add, "with --measure or a program, ", default=None)
    _source(add)
    for side in ("base", "head"):
        _with(add, f"--{side}-with", f"with --measure: as --with, for the {side} alone")
    _report(add)
    _flag(add, "--all", _ALL)
    _program(add, blames=True)

    add = command("upgrade")
    meaning = "a requirements file, a pylock.toml, a uv.lock, a virtual environment's folder"
    add("old", help=f"{meaning}, or a pin such as vllm==0.34.0")
    add("new", help="the side to upgrade to, in any of those forms")
    _flag(add, "--measure", "run both now, each on its own pins; an engine runs just its steps")
    _rounds(add, "with --measure or a program, ", default=None)
    _model(add)
    _report(add)
    _flag(add, "--all", _ALL)
    _program(add, blames=True)

    add = command("regressions")
    add("library", nargs="?", help=f"{_LIBRARY} (default: each that has results)")
    _config(add, "read the results of the asv project with this asv.conf.json")
    _shaping(add)
    _report(add)
    _flag(add, "--all", _ALL)

    add = command("explain")
    add("library", help=_LIBRARY)
    add("base", help=_VERSION)
    add("head", help="the newer one")
    _bench(add)
    _flag(add, "--measure", "run both versions now, whatever is stored")
    _rounds(add)
    _source(add)
    _machine(add, "take this machine's results (default: any that has some)")
    meaning = f"the folder to write to (default: {EXPLAINED}/LIBRARY-BASE-HEAD)"
    add("-o", "--output", type=Path, metavar="DIR", help=meaning)

    add = command("diff")
    add("library", help=f"{_LIBRARY}, or the older wheel file")
    add("base", help=f"{_VERSION}; or the newer wheel file")
    add("head", nargs="?", help=_HEAD)
    meaning = f"one of {', '.join(TARGETS)} (default: this machine's, or else sm90)"
    add("--gpu", type=values.gpu, default="", metavar="ARCH", help=meaning)
    _bench(add, "compile only the cases")
    _source(add)
    for side in ("base", "head"):
        _with(add, f"--{side}-with", f"as --with, for the {side} alone")
    _flag(add, "--keep", "compile every release from BASE to HEAD, and store its code for the site")
    _format(add)
    _flag(add, "--all", "list every family of kernels that differs")

    add = command("bisect")
    add("library", help=_LIBRARY)
    add("good", help=_VERSION)
    add("bad", help="a later one, in which something is worse")
    _bench(add)
    _source(add)
    _rounds(add, "at each step, ")
    _flag(add, "--all", _ALL)
    _program(add, blames=False)

    add = command("show")
    add("library", help=_LIBRARY)
    add("version", nargs="?", help=f"{_VERSION} (default: the highest that is measured)")
    _repo(add)
    _bench(add, "show only the workloads with cases")
    _with(add, meaning="show only the results that were measured with this dependency")
    _shaping(add)
    _machine(add)
    _format(add)
    _flag(add, "--all", _ALL)


def _workspace_commands(command: Callable[..., _Add]) -> None:
    add = command("list", "libraries:list_workloads")
    add("library", nargs="?", help=f"{_LIBRARY} (default: all)")
    _shaping(add)
    command("doctor")

    add = command("init")
    add("dir", type=Path, nargs="?", default=Path(), help="where to make it (default: here)")
    meaning = "track only this library: a built-in one, or your own under this name"
    add("--library", metavar="NAME", help=f"{meaning} (default: the repository's own)")
    _flag(add, "--github", "add GitHub workflows: a gate for pull requests, and a nightly run")

    add = command("refresh", "libraries:refresh")
    add("library", nargs="?", help=f"{_LIBRARY} (default: all)")
    add = command("publish", "site:publish")
    _config(add, f"build the site of any asv project, in {PLAIN_ASV_HTML}/ beside this config")
    add = command("preview", "site:preview")
    add("-p", "--port", type=int, default=8080, help="0 takes any free port (default: 8080)")
    _config(add, "serve the site of the asv project with this asv.conf.json")
    command("clean")


def _offline_commands(command: Callable[..., _Add]) -> None:
    add = command("bundle", "offline:bundle")
    _selection(add)
    _build(add)
    meaning = "the folder to write (default: %(default)s)"
    add("-o", "--output", type=Path, default=Path("kernreg-bundle"), metavar="DIR", help=meaning)
    meaning = "split the data into files of this size, such as 60MB or 1GiB (default: one file)"
    add("--part-size", type=values.size, metavar="SIZE", help=meaning)
    meaning = "leave these files out of the releases' wheels, such as '*/sm100/*'; may be repeated"
    add("--omit", action="append", default=[], metavar="PATTERN", help=meaning)
    meaning = "the version of the host's Python that has torch (default: %(default)s)"
    add("--python", type=values.python, default="{}.{}".format(*sys.version_info), help=meaning)
    add("--arch", default=platform.machine(), help="the host's CPU (default: %(default)s)")
    add("--glibc", type=values.glibc, default="2.35", help="the host's glibc (default: 2.35)")
    meaning = "the host's GPU, such as sm90 or gfx942, to leave out what only other GPUs load"
    add("--gpu", type=values.gpu, default="", metavar="ARCH", help=meaning)
    meaning = "the host's torch, such as 2.9.1+cu128, for a library with a wheel for each torch"
    add("--torch", default="", metavar="VERSION", help=meaning)
    meaning = "leave out these packages, such as transformers,numpy or the host's `pip freeze`;"
    meaning += " one that is needed in another version is still packed"
    add("--host-has", type=values.names, action="extend", default=[], metavar="NAMES", help=meaning)

    add = command("export", "offline:export")
    add("file", type=Path, help="the zip file to write")
    add = command("merge", "offline:merge")
    add("files", type=Path, nargs="+", metavar="file", help="a bundle's results.zip, or an export")


def _flag(add: _Add, flag: str, meaning: str) -> None:
    add(flag, action="store_true", help=meaning)


def _selection(add: _Add) -> None:
    add("library", nargs="?", help=f"{_LIBRARY} (default: that of the workspace's asv.conf.json)")
    add("range", nargs="?", help=f"the releases or commits, as above (default: {DEFAULT_RANGE})")
    _bench(add)


def _source(add: _Add) -> None:
    _repo(add)
    _build(add)
    _shaping(add)


def _repo(add: _Add) -> None:
    meaning = "take the commits of this git repository in place of the releases;"
    meaning += f" the name LIBRARY{COMMITS} takes those of the library's own repository"
    add("--repo", type=values.location, metavar="URL_OR_PATH", help=meaning)


def _model(add: _Add) -> None:
    meaning = "take this model's shapes: a Hugging Face config.json, its folder, or one of "
    add("--model", metavar="NAME_OR_CONFIG_JSON", help=meaning + ", ".join(PRESETS))
    meaning = "with --model: take its share on one of N GPUs (default: 1)"
    add("--tp", type=values.count, metavar="N", help=meaning)


def _shaping(add: _Add) -> None:
    _model(add)
    meaning = "give a parameter these values, each a Python literal or a word; may be repeated"
    add("--param", action="append", default=[], dest="params", metavar="NAME=V1,V2", help=meaning)


def _build(add: _Add) -> None:
    meaning = (
        "how to install the library: a release from its `wheel`, a release or a commit by the "
        "`source` recipe of library.toml, or a commit by the project's own `full` build "
        "(default: KERNREG_BUILD, or else the library's own choice)"
    )
    add("--build", metavar="|".join(Build), help=meaning)
    _with(add)


def _with(add: _Add, flag: str = "--with", meaning: str = _WITH) -> None:
    name = "overrides" if flag == "--with" else None
    meaning += "; may be repeated"
    add(flag, action="append", default=[], dest=name, metavar="REQUIREMENT", help=meaning)


def _bench(add: _Add, action: str = "take only the cases") -> None:
    meaning = (
        f"{action} that match this regular expression, or a case as a report prints it; a case "
        "is named like attention.Decode.track_gpu_time(1024, 16); may be repeated"
    )
    add("-b", "--bench", action="append", default=[], metavar="REGEX", help=meaning)


def _rounds(add: _Add, when: str = "", default: int | None = ROUNDS) -> None:
    meaning = f"{when}measure an unsure case up to N times in all (default: {ROUNDS})"
    add("--rounds", type=values.count, default=default, metavar="N", help=meaning)


def _program(add: _Add, *, blames: bool) -> None:
    meaning = f"with a program: the runs that count on each side (default: {RUNS})"
    add("--runs", type=values.count, metavar="N", help=meaning)
    meaning = f"with a program: the time that one run may take (default: {TIMEOUT})"
    add("--timeout", type=values.seconds, metavar="SECONDS", help=meaning)
    if blames:
        _flag(add, "--no-blame", "with a program: do not try each package that differs by itself")


def _config(add: _Add, meaning: str) -> None:
    add("--config", type=Path, metavar="ASV_CONF", help=meaning)


def _machine(add: _Add, meaning: str = "take only this machine's results (default: each)") -> None:
    add("--machine", metavar="NAME", help=meaning)


def _report(add: _Add) -> None:
    _bench(add)
    _machine(add)
    _format(add, "answers")


def _format(add: _Add, *more: str) -> None:
    formats, meaning = ("table", "markdown", "json", *more), "how to print it (default: table)"
    meaning += "; `answers` is JSON with one object for each library and GPU" if more else ""
    add("--format", choices=formats, type=str.lower, default="table", help=meaning)
