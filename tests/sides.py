"""Virtual environments for a program to run in, which differ in the module `side`."""

import site
import textwrap
import venv

from kernreg.environment.installation import write_metadata


def make_side(folder, source, version="1", *, with_torch=False):
    venv.create(folder)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "side.py").write_text(textwrap.dedent(source))
    write_metadata(packages, "side", version)
    (packages / f"side-{version}.dist-info/RECORD").write_text("side.py,,\n")
    if with_torch:
        (packages / "host.pth").write_text("\n".join(site.getsitepackages()))
    return folder
