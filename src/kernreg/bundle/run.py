"""Runs the kernreg bundle that lies beside this file. It needs no network.

    python3 run.py              measure the bundled releases
    python3 run.py COMMAND...   run another command in the bundled workspace, such as asv

Use the Python that has torch. Either way the results end up in results.zip, beside this file.
"""

# This file is copied into every bundle, and may use the standard library alone.

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import typing
import venv
import zipfile
from pathlib import Path

FORMAT = 2
MANIFEST, STREAM = "bundle.json", "data.tar.xz"


class BundleError(Exception):
    pass


def main(folder: Path, command: "list[str]") -> int:
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8-sig"))
        stated = manifest["format"]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        raise BundleError(f"{folder / MANIFEST} is missing or damaged. Copy it again.") from None
    if stated != FORMAT:
        raise BundleError(f"run.py and {MANIFEST} are of different bundles. Copy both again.")
    python = "{}.{}".format(*sys.version_info)
    if python != manifest["python"]:
        raise BundleError(
            f"This bundle is for Python {manifest['python']}, and this is {python}. "
            f"Run it with that version, or make it again with --python {python}."
        )

    # The folder is named after the data, so a new bundle copied over an old one is unpacked afresh.
    home = folder / f"unpacked-{hashlib.sha256(repr(manifest['parts']).encode()).hexdigest()[:8]}"
    if not (home / "ready").exists():
        print("Unpacking the bundle", flush=True)
        shutil.rmtree(home, ignore_errors=True)
        unpack(folder, manifest["parts"], home)
        install_tools(home)
        (home / "ready").touch()

    env = {
        "KERNREG_PYTHON": sys.executable,
        **os.environ,
        **offline_pip(home / "wheels"),
        "NPM_CONFIG_OFFLINE": "true",
        "KERNREG_BUILD": manifest["build"],
        "KERNREG_BUNDLE_OMITS": json.dumps(manifest["omits"]),
        "PATH": os.pathsep.join([str(home / "venv" / "bin"), *os.get_exec_path()]),
    }
    workspace = home / "workspace"
    try:
        status = subprocess.call(command or manifest["command"], cwd=workspace, env=env)
    except KeyboardInterrupt:
        status = 130
    if any(workspace.glob("results/*/*/*.json")):
        export = ["kernreg", "export", str(folder / "results.zip")]
        status = subprocess.call(export, cwd=workspace, env=env) or status
    return status


def offline_pip(wheels: Path) -> "dict[str, str]":
    # The folder is given as a URL, because pip splits PIP_FIND_LINKS at spaces.
    return {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels.as_uri()}


def unpack(folder: Path, parts: "dict[str, str]", home: Path) -> None:
    for name, digest in parts.items():
        if not (folder / name).is_file():
            raise BundleError(f"{folder / name} is missing. Copy all {len(parts)} parts here.")
        with (folder / name).open("rb") as part:
            if hashlib.file_digest(part, "sha256").hexdigest() != digest:
                raise BundleError(f"{folder / name} is damaged. Copy it again.")

    home.mkdir()
    with tempfile.TemporaryFile(dir=home) as joined:
        for name in parts:
            with (folder / name).open("rb") as part:
                shutil.copyfileobj(part, joined)
        joined.seek(0)
        extract(joined, home)
    with (home / STREAM).open("rb") as stream:
        extract(stream, home)
    (home / STREAM).unlink()

    for name, members in json.loads((home / "wheels.json").read_text()).items():
        (home / name).parent.mkdir(exist_ok=True)
        with zipfile.ZipFile(home / name, "w") as wheel:
            for path, (blob, attributes) in members.items():
                member = zipfile.ZipInfo(path)
                member.external_attr = attributes
                wheel.writestr(member, (home / "blobs" / str(blob)).read_bytes())
    shutil.rmtree(home / "blobs", ignore_errors=True)


def extract(archive: "typing.IO[bytes]", home: Path) -> None:
    with tarfile.open(fileobj=archive) as tar:
        # Python has extraction filters from 3.11.4 on.
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(home)


def install_tools(home: Path) -> None:
    """Put kernreg and asv in a virtual environment, with the pip that the bundle brings."""
    venv.create(home / "venv", symlinks=True)
    tools = sorted((home / "tools").glob("*.whl"))
    pip = next(wheel for wheel in tools if wheel.name.startswith("pip-"))
    install = ["install", "--quiet", "--no-deps", "--no-compile", "--ignore-installed", *tools]
    python = home / "venv" / "bin" / "python"
    env = {**os.environ, **offline_pip(home / "tools")}
    if subprocess.call([python, pip / "pip", *install], env=env):  # type: ignore[list-item]
        raise BundleError("kernreg did not install. Check --arch and --glibc of `kernreg bundle`.")


if __name__ == "__main__":
    try:
        if sys.argv[1:] in (["-h"], ["--help"]):
            print(__doc__)
        else:
            sys.exit(main(Path(__file__).resolve().parent, sys.argv[1:]))
    except (BundleError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
