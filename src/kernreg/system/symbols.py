"""The readable names of C++ symbols."""

import re
import shutil
import subprocess
from collections.abc import Sequence

from kernreg import limits
from kernreg.errors import KernregError
from kernreg.system import cleanup

_DEMANGLING_SECONDS, _DEMANGLING_KIB = 10, 64 << 10


def demangled(symbols: Sequence[str]) -> list[str]:
    """A short symbol can stand for gigabytes of text, so c++filt gets limits."""
    mangled = [symbol for symbol in dict.fromkeys(symbols) if re.fullmatch(r"(?a)_Z\w+", symbol)]
    if not mangled:
        return list(symbols)
    if not shutil.which("c++filt"):
        raise KernregError("The names of C++ kernels need c++filt. Install binutils.")
    with cleanup.scratch() as scratch:
        (scratch / "symbols").write_text("\n".join(mangled))
        script = f"ulimit -v {_DEMANGLING_KIB}; LC_ALL=C c++filt --no-recurse-limit <symbols"
        script += f" | head -c {limits.KERNEL_NAMES}"
        try:
            names = cleanup.run(["sh", "-c", script], _DEMANGLING_SECONDS, cwd=scratch)[1]
        except subprocess.TimeoutExpired:
            names = ""
    if len(names) >= limits.KERNEL_NAMES or len(names.splitlines()) != len(mangled):
        raise KernregError(
            "The names of the kernels are damaged or too long, and c++filt cannot read them. "
            "Check the binary that they came from."
        )
    readable = dict(zip(mangled, names.splitlines(), strict=True))
    return [readable.get(symbol, symbol) for symbol in symbols]
