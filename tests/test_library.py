"""What a library's folder may hold, and how each mistake in it is reported."""

import pytest

from kernreg.config.library import Library
from kernreg.errors import KernregError
from support import release


def load(folder, text):
    (folder / "library.toml").write_bytes(text.encode())
    return Library.load(folder)


def test_requirements_follow_the_release(tmp_path):
    text = '\ufeffformat = 1\r\nrequires = ["a"]\r\n[requires_for]\r\n">=2" = ["b>1"] # new\r\n'
    library = load(tmp_path, text)
    assert list(map(str, library.requirements(release("1.9")))) == ["a"]
    assert list(map(str, library.requirements(release("2.0.post1")))) == ["a", "b>1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must state format 1"),
        ("format = 1\nrequire = []", "Did you mean requires"),
        ('format = 1\nrequires = "numpy"', "requires must be a list of str"),
        ('format = 1\nrequires = ["--pre"]', "Expected package name"),
        ("format = 1\n[env]\nA = 1", "env must be a dict of str"),
        ("format = 1\nfirst = 0.5.1", "line 2"),
        ('format = 1\nbuild = "source"', "needs a .source. table"),
        ('format = 1\nbuild = "source"\n[sorce]', "line 3: .*Did you mean source"),
        ('format = 1\nbuild = "conda"', "must be wheel or source"),
        ('format = 1\n[source]\nscript = "gone.py"', "a `script` in the library"),
        ('format = 1\n[source.copy]\n"../up" = "a"', "must be a relative path"),
        ('format = 1\n[source]\nfiles = []\ncopy = {a = "a"}', "either `copy`"),
        ('format = 1\nbuild = "full"', "of a release must be wheel or source"),
        ("format = 1\n[repo]\nsubfolder = 1", "Did you mean subfolders"),
        ("format = 1\n[source]\nfile = []", "Did you mean files"),
        ('format = 1\n[[script]]\npth = "a.py"', "line 3: .*Did you mean path"),
        ('format = 1\n[borrow.other]\natt = "1"', "line 3: .*Did you mean at"),
        ('format = 1\n[baseline]\nat = "1"\ntolerence = 0', "line 4: .*Did you mean tolerance"),
        ("format = 1\n[engine]\nkernel = []", "line 3: .*Did you mean kernels"),
        ("format = 1\n[[bundle_omits_for]]\nfile = []", "line 3: .*Did you mean files"),
        ('format = 1\n[torch_for]\n"<1" = "2.11"', "such as 'torch==2.11"),
        ('format = 1\n[torch_for]\n"1" = "torch"', "Invalid specifier"),
        ('format = 1\n[wheel_url_for]\n"" = "{gpu}.whl"', "only these in braces: version"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, text, message):
    with pytest.raises(KernregError, match=f"library.toml.*{message}"):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def reference", "def referenc", "Did you mean reference?"),
        ("def setup(self, n)", "def setup(self)", "ops.Double.setup must take (self, n)"),
        ("def time_call", "def call", "has 0 time_ methods"),
        ('["n"]', "[]", "one entry in param_names"),
        ("[8, 64]", "[8, 8]", "distinct"),
        ("processes = 3", "processes = three", "ops.py, line 13: name 'three' is not defined"),
        ("processes = 3", "processes = = 3", "ops.py, line 13"),
        (
            "processes = 3",
            "inplace = True",
            "line 13: ops.Double sets inplace, which nothing reads",
        ),
        ("processes = 3", "tolerence = 0", "Did you mean tolerance?"),
        (
            "self.ops, self.x = ",
            "self.tolerence = 0; self.ops, self.x = ",
            "line 20: A workload sets",
        ),
        ("processes = 3", "inplace = 1; f = lambda self: dict(inplace='inplace')", "sets inplace"),
        ("[8, 64]", "map(int, '12')", "params must be a list"),
        ("processes = 3", "raise SystemExit(3)", "line 13: SystemExit: 3"),
        ('["n"]', '["\\x1b[2J"]', "param_names must be a list of names"),
        ("def facts", "def tear_down", "Did you mean teardown?"),
        ("processes = 3", "tolerance = float('nan')", "line 13: ops.Double.tolerance must be"),
        ("processes = 3", "in_place = 'no'", "in_place must be True or False"),
        ("processes = 3", "processes = 1000", "must be 1 to 100"),
        ("processes = 3", "former_names = 'Old'", "must be a list of names"),
        ("processes = 3", "budgets = [1.5]", "must be a kernreg.Budget"),
        ("processes = 3", "budgets = [Budget('H200', 1, 'time')]", "none of its metrics"),
        ("processes = 3", "budgets = [Budget('H200', 1, where={'m': 8})]", "no such parameter"),
    ],
)
def test_a_mistake_in_a_workload_is_named_once(toy, old, new, message):
    toy.edit(old, new)
    said = toy("asv", "check", status=1)
    assert said.count(message) == said.count("ops.py, line") == 1


def test_a_mistyped_parameter_is_named(toy):
    (toy.root / "benchmarks/toy/library.toml").write_text("format = 1\n[params]\nnn = [1]")
    assert "Did you mean n?" in toy("kernreg", "list", status=2)


@pytest.mark.real
def test_workloads_may_import_more_than_torch_at_the_top(toy):
    path = toy.root / "benchmarks/toy/workloads/ops.py"
    text = path.read_text().replace("import torch", "import helper, torch.nn.functional as F")
    path.write_text(text + "\nimport torch\nassert F.relu(torch.ones(1))\n")
    assert "ops.Double, 2 shapes, can run" in toy("kernreg", "list")
