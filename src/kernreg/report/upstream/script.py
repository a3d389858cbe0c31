"""One case of a workload, as a script that needs no kernreg."""

import ast
import importlib.util
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from kernreg.config.library import Library
from kernreg.errors import KernregError
from kernreg.model.measurement import Metric
from kernreg.model.specs import WorkloadSpec
from kernreg.privacy import is_secret, scrub
from kernreg.report.upstream.linker import inheritance, link
from kernreg.report.upstream.modules import Function, Modules, bound_names
from kernreg.text import printable
from kernreg.verdict.changes import Verdict
from kernreg.verdict.findings import Finding

_TEMPLATES = Path(__file__).with_name("template")
_HEADER = """\
# {title}
#
#   python reproduce.py           measures the version that is installed
#   python reproduce.py OLD NEW   compares two folders from `pip install --no-deps --target`

{standard_imports}

sys.path[:0] = sys.argv[1:2]  # The imports below may need the library.
{environment}
{other_imports}


{code}
"""
# The function of the template that measures each metric, other than a time of the call.
_PROBES: dict[str, str] = {
    Metric.FIRST_CALL: "first_call",
    Metric.PEAK_MEMORY: "peak_memory",
    Metric.ERROR: "error",
}
# A comment, or a string with the name that it is assigned to.
_TEXT = re.compile(
    r"""#[^\n]*|(?:\b\w+ ?= ?)?"""
    r"""(?:("{3}|'{3}).*?\1|(["'])(?:\\.|(?!\2)[^\\\n])*\2(?:: ["'][^"'\n]*["'])?)""",
    re.DOTALL,
)
_AUTOGRAD = re.compile(r"\bautograd\b|\.backward\(")


class WorkloadCode:
    """The source of the workload that leads a finding. It is read, and never imported."""

    def __init__(self, library: Library, finding: Finding, spec: WorkloadSpec) -> None:
        self._spec = spec
        self._library, self._finding, self._sources = library, finding, _sources(library)
        path = f"{library.suite.name}.{finding.lead.case.workload.replace('-', '_')}"
        self._module, _, self._name = path.rpartition(".")
        modules = Modules(self._sources)
        if self._module not in modules or not modules[self._module].scope.get(self._name):
            raise KernregError(f"{finding.lead.case.workload} is not a class of its own.")
        self._symbol = modules.attribute(self._module, self._name)
        self._members = {
            name: member
            for base in reversed(inheritance(modules, self._symbol))
            if base.module.name != "kernreg"
            for member in base.node.body
            for name in bound_names([member])
        }

    def called_function(self) -> str:
        """Return the function whose result the `time_` method returns, or that `load` returns."""
        for name in (self._spec.wall_metric, "load"):
            method = self._members.get(name)
            for node in ast.walk(method) if isinstance(method, Function) else ():
                called = node.value if isinstance(node, ast.Return) else None
                if name != "load":
                    called = called.func if isinstance(called, ast.Call) else None
                if isinstance(called, ast.Attribute) and ast.unparse(called.value) != "self":
                    path = ast.unparse(called)
                    return path if re.fullmatch(r"torch[\w.]+", path) else called.attr
        return ""

    def script(self, title: str, caches: Mapping[str, str]) -> str:
        """`caches` are the variables that put compiled code in a folder `{jit}`."""
        library, workload = self._library, self._finding.lead.case.workload
        owners = [Library.read(library.folder), *filter(None, [lender_of(library, workload)])]
        # The variables of a library that lends other workloads mean nothing to this one.
        unrelated = library.env.keys() - {name for owner in owners for name in owner.env}
        places = {name: place for name, place in caches.items() if name not in unrelated}
        modules = Modules(self._sources | {"__main__": lambda: self._main(places)})
        linked = link(modules, self._symbol)
        env = {
            name: repr(scrub(value))
            for name, value in library.env.items()
            if not (name in caches or name in unrelated or is_secret(name))
        }
        text = _HEADER.format(
            title=printable(scrub(title)),
            environment=f"os.environ.update({_dict(env)})\n" if env else "",
            **linked._asdict(),
        )
        return text.replace("(AUTOGRAD)", f"({bool(_AUTOGRAD.search(linked.code))})")

    def _main(self, caches: Mapping[str, str]) -> str:
        """Return the template, without the lines that this workload has no use for."""
        timeline, lead = self._finding.timeline, self._finding.lead
        probes = self._probes()
        shape = {name: _value(text) for name, text in timeline.params_of(lead.case).items()}
        places = {name: repr(scrub(place)) for name, place in caches.items()}
        edits = {
            r"(?m)^[A-Z]+: Any = \.\.\.\n": "",
            r"\bFIGURES(?=\.items)": "{" + ", ".join(f"**{probe}()" for probe in probes) + "}",
            # Later processes would find their kernels compiled.
            r"(?<=range\()PROCESSES": "1" if "first_call" in probes else "3",
            r"(?<=workload\.)time_call": self._spec.wall_metric,
            r"\btrack_own\b": lead.case.metric if lead.case.metric.isidentifier() else "track_own",
        }
        if not self._spec.on_gpu:
            edits[r" +torch\.cuda\.synchronize\(\)\n"] = ""
        if self._members and "before_call" not in self._members:
            edits[r".*\.before_call\(\*SHAPE.*\n"] = ""
        if "autograd" in self._members:
            edits[r"(?<=enabled\()AUTOGRAD"] = "WORKLOAD.autograd"
        main = (_TEMPLATES / "reproduce.py").read_text("utf-8")
        for pattern, new in edits.items():
            main = re.sub(pattern, new, main)
        return (
            f"from {self._module} import {self._name} as WORKLOAD\n"
            "from kernreg import value_named\n"
            f"SHAPE = {_dict(shape)}\nCACHES = {_dict(places)}\n{main}"
        )

    def _probes(self) -> Sequence[str]:
        """Return the functions of the template that measure the change."""
        lead = self._finding.lead
        is_time = lead.case.is_call_time or lead.case.metric == Metric.HOST_TIME
        if lead.verdict is Verdict.WRONG:
            if not self._spec.has_reference:
                raise KernregError("The workload has no reference to check its output against.")
            return ["error"]
        if lead.shift and not is_time:
            return [_PROBES.get(lead.case.metric, "own_metric")]
        return ["clock_times", "device_times"] if self._spec.on_gpu else ["clock_times"]


def lender_of(library: Library, workload: str) -> Library | None:
    """Return the library that a workload is borrowed from."""
    lenders = {lender.folder.name: lender for lender, *_ in library.lenders}
    return lenders.get(workload.partition(".")[0])


def _sources(library: Library) -> dict[str, Callable[[], str]]:
    """Return a reader for each module of the workloads and of the code that they share."""
    packages = {folder.name: folder for folder in (library.suite, library.common)}
    for lender, *_ in library.lenders:
        packages[f"{library.suite.name}.{lender.folder.name.replace('-', '_')}"] = lender.suite
    paths = {
        ".".join([package, *path.relative_to(folder).with_suffix("").parts]): path
        for package, folder in packages.items()
        for path in folder.rglob("*.py")
    }
    paths["kernreg"] = _TEMPLATES / "stand_ins.py"
    return {name: partial(_scrubbed, path) for name, path in paths.items()}


def _scrubbed(path: Path) -> str:
    """Only strings and comments are scrubbed. In the code between them, a slash is a division."""
    return _TEXT.sub(lambda text: scrub(text[0]), importlib.util.decode_source(path.read_bytes()))


def _dict(expressions: Mapping[str, str]) -> str:
    items = [f"{key!r}: {code}" for key, code in expressions.items()]
    line = ", ".join(items)
    return f"{{{line}}}" if len(line) < 90 else "{\n" + "".join(f"    {i},\n" for i in items) + "}"


def _value(text: str) -> str:
    """Return the code for a parameter's stored name, which is itself never run as code."""
    if re.fullmatch(r"torch\.[a-z]\w+|-?inf", text):
        return text if text.startswith("torch") else f"float({text!r})"
    with suppress(ValueError, SyntaxError, TypeError, RecursionError):
        return repr(ast.literal_eval(text))
    return f"value_named({text!r}, WORKLOAD.params)"
