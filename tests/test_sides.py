"""Reading the sides of an upgrade."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from kernreg.config.requirements import read_requirements
from kernreg.config.sides import read_side
from kernreg.environment.installation import write_metadata
from kernreg.errors import KernregError
from kernreg.privacy import scrub
from support import contents_of

PYLOCK = """
lock-version = "1.0"
created-by = "a test"
default-groups = ["serve"]
packages = [
    {name = "VLLM", version = "0.34.0", index = "https://pypi.org/simple/"},
    {name = "torch", version = "2.14.0+cu130", index = "https://example.org/cu130"},
    {name = "torch", version = "2.14.0", marker = "sys_platform == 'never'"},
    {name = "triton", version = "3.8.0", marker = "'serve' in dependency_groups"},
    {name = "sglang", version = "1.0.1", marker = "'other' in extras"},
    {name = "fork", version = "1", vcs = {url = "https://example.org/f.git", commit-id = "abc"}},
]
"""
UV_LOCK = """
version = 1
[[package]]
name = "app"
version = "0.1"
source = {virtual = "."}
dependencies = [{name = "sglang", marker = "sys_platform == 'never'"}]
optional-dependencies = {gpu = [{name = "vllm", extra = ["fast"]}]}
dev-dependencies = {dev = [{name = "fork"}]}
[[package]]
name = "vllm"
version = "0.34.0"
source = {registry = "https://pypi.org/simple"}
dependencies = [
    {name = "torch", version = "2.14.0", marker = "sys_platform == 'never'"},
    {name = "torch", version = "2.14.0+cu130", marker = "sys_platform != 'never'"},
]
optional-dependencies = {fast = [{name = "triton"}], other = [{name = "sglang"}]}
[[package]]
name = "torch"
version = "2.14.0"
source = {registry = "https://pypi.org/simple"}
[[package]]
name = "torch"
version = "2.14.0+cu130"
source = {registry = "https://example.org/cu130"}
dependencies = [{name = "vllm"}]
[[package]]
name = "triton"
version = "3.8.0"
source = {registry = "https://pypi.org/simple"}
[[package]]
name = "sglang"
version = "1.0.1"
source = {registry = "https://pypi.org/simple"}
[[package]]
name = "fork"
version = "1"
source = {git = "https://example.org/f.git@abc"}
"""
INSTALLED = {
    "vllm": Version("0.34.0"),
    "torch": Version("2.14.0+cu130"),
    "triton": Version("3.8.0"),
    "fork": "https://example.org/f.git@abc",
}


def installed(side):
    return {name: side.wanted[name] for name in side.installed}


@pytest.mark.parametrize(("name", "text"), [("pylock.toml", PYLOCK), ("uv.lock", UV_LOCK)])
def test_a_lock_gives_what_this_platform_installs(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    side = read_side(str(tmp_path / name))
    assert installed(side) == INSTALLED
    assert side.index == ["--extra-index-url=https://example.org/cu130"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[project]\nname = 'a'", "is not a pylock.toml or uv.lock"),
        ('{"_meta": {}}', "is not a pylock.toml or uv.lock"),
        ("lock-version = '1.0'\npackages = [{name = 'a'}]", "is damaged"),
        (UV_LOCK.replace('name = "triton"\n', 'name = "other"\n'), "is damaged"),
        (f"conflicts = [[1]]{UV_LOCK}", "`uv export --extra NAME`"),
        ("lock-version = '1.0'\npackages = []", "names no package"),
    ],
)
def test_a_lock_that_cannot_be_used_says_why(tmp_path, text, said):
    (tmp_path / "some.lock").write_text(text)
    with pytest.raises(KernregError, match=re.escape(said)):
        read_side(str(tmp_path / "some.lock"))


def test_a_virtual_environment_is_read_and_left_as_it_is(tmp_path):
    with pytest.raises(KernregError, match="is not a virtual environment"):
        read_side(str(tmp_path))
    site = tmp_path / "lib/python3.12/site-packages"
    for name, version in (INSTALLED | {"fork": "1"}).items():
        write_metadata(site, name, str(version))
    origin = {"url": "https://example.org/f.git", "vcs_info": {"commit_id": "abc"}}
    (site / "fork-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    (site / "~orch-2.13.0.dist-info").mkdir()
    before = contents_of(tmp_path)
    assert installed(read_side(str(tmp_path))) == INSTALLED
    assert contents_of(tmp_path) == before

    (tmp_path / "pyvenv.cfg").write_text("include-system-site-packages = true\n")
    with pytest.raises(KernregError, match="bin/python -m pip freeze"):
        read_side(str(tmp_path))


def test_a_pin_is_a_side():
    assert installed(read_side("vLLM[audio]==0.34.0")) == {"vllm": Version("0.34.0")}
    with pytest.raises(KernregError, match=r"There is no file or folder absent\.txt"):
        read_side("absent.txt")


def test_quotes_variables_and_constraints_are_read_as_pip_reads_them(tmp_path, monkeypatch):
    monkeypatch.setenv("ENGINE", "0.34.0")
    monkeypatch.setenv("ENTITLEMENT", "k7Qx91zPw")
    (tmp_path / "my wheels").mkdir()
    (tmp_path / "my pins.txt").write_text("torch==2.13.0+cu130\nsglang==1.0.1")
    lines = [
        '-c "my pins.txt"',
        "vllm==${ENGINE}",
        "torch==2.13.0",
        "-i https://example.org/${ENTITLEMENT}/simple --find-links 'my wheels'",
    ]
    (tmp_path / "file").write_text("\n".join(lines))
    side = read_side(str(tmp_path / "file"))
    assert installed(side) == {"vllm": Version("0.34.0"), "torch": Version("2.13.0+cu130")}
    assert side.wanted["sglang"] == Version("1.0.1")
    assert side.index == [
        "--index-url=https://example.org/k7Qx91zPw/simple",
        f"--find-links={tmp_path / 'my wheels'}",
    ]
    assert "k7Qx91zPw" not in scrub(side.index[0]) + str(side.wanted)


def test_a_file_as_people_save_it(tmp_path):
    (tmp_path / "base.txt").write_text("-r all.txt\nNumPy>=1\n")
    lines = [
        "\ufeff# frozen",
        "--index-url https://example.org/simple",
        "-r base.txt",
        "numpy==2.0  # why",
        "Torch==2.11.0+cu130 \\",
        "    --hash=sha256:00",
        "sglang[all] === 1.0.1 ; python_version >= '3'",
        "colorama==1 ; sys_platform == 'never'",
        "vllm @ https://example.org/vllm-0.35.0%2Bcu129-cp38-abi3-linux_x86_64.whl#sha256=0",
        "./wheels/triton-3.6.0-py3-none-any.whl",
        "-e git+https://example.org/x.git@main#egg=flashinfer_python",
        "lmcache==0.5.*",
    ]
    (tmp_path / "all.txt").write_text("\r\n".join(lines))
    read = read_requirements(tmp_path / "all.txt").wanted
    assert {name: str(each) for name, each in read.items() if isinstance(each, Version)} == {
        "numpy": "2.0",
        "torch": "2.11.0+cu130",
        "sglang": "1.0.1",
    }
    assert [name for name in read if isinstance(read[name], str)] == [
        "the index https://example.org/simple",
        'colorama where sys_platform == "never"',
        "vllm",
        "triton",
        "flashinfer-python",
        "lmcache",
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a==1\nA==2", "line 2: a is already 1"),
        ("a==1+x\na==1+y", "line 2: a is already 1+x"),
        ("a=1=py_0", "line 1: 'a=1=py_0' is not a requirement. Give a file as `conda run"),
        ("name: serving\nchannels:", "`conda run -n NAME pip list --format=freeze`"),
        ("# image\nFROM vllm/vllm-openai:v0.34.0", "`docker run"),
        ("Package  Version\n-------  -------\nvllm 0.34.0", "`pip list --format=freeze`"),
        ("-r absent.txt", "line 1: there is no file absent.txt"),
        ("-r 'open", "line 1: a quote is not closed"),
        ("a==${NEVER_SET}", "Set the variable NEVER_SET"),
    ],
)
def test_a_bad_line_is_named(tmp_path, text, said):
    (tmp_path / "file").write_text(text)
    with pytest.raises(KernregError, match=re.escape(said)):
        read_requirements(tmp_path / "file")


@given(
    st.lists(
        st.sampled_from(
            [*"a=1;@#/\\\n [", "==", "-e", "://", ".whl", "'", "extra", "--", "-r", "-i"]
        )
    )
)
def test_any_text_is_read_or_refused(tmp_path_factory, parts):
    (path := tmp_path_factory.getbasetemp() / "requirements").write_text("".join(parts))
    try:
        assert all(read_requirements(path).wanted)
    except KernregError as error:
        refusal = str(error)
    else:
        refusal = "line "
    assert "line " in refusal


def test_a_side_for_a_program_asks_pip_for_its_extras_and_ranges_on_this_platform(tmp_path):
    lines = ("Jax[cuda13, k8s]==0.11.2", "numpy>=2", "rich", "pywin32==1; sys_platform == 'win32'")
    (tmp_path / "side.txt").write_text("\n".join(lines))
    needs = read_side(str(tmp_path / "side.txt")).needs()
    assert list(map(str, needs)) == ["jax[cuda13,k8s]==0.11.2", "numpy>=2", "rich"]


def test_a_path_is_never_taken_for_another_platforms_requirement(tmp_path):
    (tmp_path / "side.txt").write_text("numpy==2.0\n./forks where needed/vllm")
    with pytest.raises(KernregError, match="comes from an address"):
        read_side(str(tmp_path / "side.txt")).needs()
