"""The script of `kernreg explain` has only the code that its case needs, and means the same."""

import subprocess
import sys
import textwrap

import pytest

from kernreg.errors import KernregError
from kernreg.report.upstream.linker import link
from kernreg.report.upstream.modules import Modules
from kernreg.system.files import write_text

MAIN = "from suite.ops import W\nprint(W().run())\n"
BASE = """
    import math
    from time import time

    SIZE = 2
    UNUSED = 3

    def scale(x):
        return SIZE * x

    class Base:
        width = 4
        area = width * width

        def run(self):
            return scale(self.make()), self.area

        def make(self):
            return abs(math.floor(1.5))

        def unused(self):
            return time(), UNUSED
"""
PROGRAMS = {
    "inheritance": """
        from .base import Base

        class Mixin(Base):
            def make(self):
                return 10 + super().make()

        class W(Mixin, Base):
            width = 5

            def make(self):
                return 100 * super().make() + self.width
    """,
    "one name in two modules, and a local variable of that name": """
        import time
        from . import base
        from .base import *

        SIZE = 7
        abs = max

        def scale(x, SIZE=SIZE):
            return [SIZE * x for x in range(x)]

        class W(base.Base):
            def make(self):
                size = scale(2)
                return abs(size) + super().make() + (lambda scale: base.scale(scale))(SIZE)
    """,
    "a module that is imported late, and passed around": """
        class W:
            def load(self):
                from . import base

                return base

            def run(self):
                return self.load().scale(3)
    """,
    "statements that run for their effect": """
        from collections import abc
        import suite.base

        KNOWN = {}
        KNOWN["a"] = suite.base.SIZE

        def register(function):
            KNOWN[function.__name__] = function()

        @register
        def b():
            return 1

        try:
            import absent
        except ImportError:
            absent = None

        class W(abc.Sized):
            def __len__(self): return 0
            def run(self):
                return KNOWN, absent

        if __name__ == "__main__":
            raise SystemExit
    """,
    "a method that is found by its name": """
        class W:
          def run(self):
            return getattr(self, "part_" + "a")()

          @staticmethod
          def part_a():
            return "µ"  # A comment stays.
    """,
}


def linked(sources):
    modules = Modules({name: text.__str__ for name, text in sources.items()})
    return "\n".join(link(modules, "suite.ops.W"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_joined_code_prints_what_its_modules_do(tmp_path, name):
    sources = {"suite.base": textwrap.dedent(BASE), "suite.ops": textwrap.dedent(PROGRAMS[name])}
    for module, text in sources.items():
        write_text(tmp_path / "apart" / f"{module.replace('.', '/')}.py", text)
    write_text(tmp_path / "apart/main.py", MAIN)
    write_text(tmp_path / "joined/main.py", script := linked(sources | {"__main__": MAIN}))
    apart, joined = (
        subprocess.check_output([sys.executable, tmp_path / folder / "main.py"])
        for folder in ("apart", "joined")
    )
    assert joined == apart
    assert "unused" not in script.lower()


def test_a_name_that_a_script_cannot_have_is_refused():
    sources = {"kernreg": "", "suite.ops": "from kernreg import EngineStep\nclass W: ..."}
    with pytest.raises(KernregError, match=r"kernreg\.EngineStep"):
        linked(sources | {"__main__": MAIN})
