"""Nothing personal or secret reaches the results or the site."""

import ast
import json
import random
import shlex
import shutil
import string
import sys
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernreg.model.presets import PRESETS
from kernreg.privacy import scrub, scrub_name
from kernreg.system.files import write_text
from repos import Repo
from support import Bench, measured

LEAKS = """
    import os
    from kernreg import Workload

    class Leaky(Workload):
        device, processes, first_calls = "cpu", 1, 0

        def setup(self):
            names = ("HOME", "HF_TOKEN", "TOY_API_KEY", "PIP_EXTRA_INDEX_URL", "PYTHONPATH")
            raise RuntimeError(" ".join(os.environ[name] for name in names))

        def time_call(self): ...
        def reference(self): ...
"""
LABELS = ("password=", "api_key: ", "--token ", "Bearer ", "MY_TOKEN=")
SETTINGS = """
    record_env = ["HF_*", "TOY_*"]
    release_url = "https://me:hunter2@example.invalid/?tag={version}&private_token=hunter2"
    env = { TOY_API_KEY = "hunter2-of-the-library" }
"""


@pytest.mark.real
def test_no_token_login_or_home_is_stored_or_published(tmp_path):
    bench = Bench.with_toy(tmp_path / "jo doe", LEAKS, {"1": {"toy.py": ""}}, SETTINGS)
    env = {
        "HOME": str(bench.root),
        "HF_TOKEN": "hunter2-of-the-hub",
        "HF_HOME": str(bench.root / "models/hub"),
        "PIP_EXTRA_INDEX_URL": "https://me:hunter2@example.invalid/simple",
        "UNLISTED": "hunter2",
    }
    config = bench.root / "benchmarks/toy/asv.conf.json"
    links = dict.fromkeys(("project_url", "show_commit_url"), "https://me:hunter2@example.invalid/")
    config.write_text(json.dumps(json.loads(config.read_text()) | links))
    bench("kernreg", "run", status=2, **env)
    bench("asv", "publish", "--config", config, "--html-dir", bench.root / "html/stock", **env)
    assert (
        "example.invalid/?tag={version}"
        in (bench.root / "html/kernreg/toy/compare.html").read_text()
    )
    result = measured(bench.records()["1"], "Leaky.time_call")
    assert "10): RuntimeError: … … … https://example.invalid/simple" in result.reason
    assert result.conditions.env["HF_HOME"] == "hub"
    files = [path for top in ("results", "html") for path in (bench.root / top).rglob("*.*")]
    assert len(files) > 20
    for path in filter(lambda path: path.is_file(), files):
        for private in ("hunter2", "jo doe", "jo%20doe", json.dumps(tmp_path.name)[1:-1]):
            assert private.encode() not in path.read_bytes(), path


def private_words(seed):
    """Returns functions that make a new secret and a new folder, and all the words in those."""
    draw, words = random.Random(seed), []

    def word(length=10):
        words.append("q7" + "".join(draw.choices(string.ascii_letters + string.digits, k=length)))
        return words[-1]

    def folder():
        forms = ("{}", "{} {}", "{}-ü.{}", "{}@{}/x")
        return "/".join(draw.choice(forms).format(word(), word()) for _ in range(2))

    def text():
        """Secrets that nothing but their form gives away, and a path."""
        secrets = [
            f"{draw.choice(['hf_', 'ghp_', 'glpat-', 'sk-', 'pypi-'])}{word(32)}",
            f"https://{word()}:{word()}@a.invalid/b?{draw.choice(['k', 'token'])}={word()}",
            f"{draw.choice(LABELS)}{word()}",
            f"/{folder()}/w.bin",
        ]
        return " and ".join(draw.sample(secrets, len(secrets)))

    return word, folder, text, words


def plant(tmp_path, seed):
    """A workspace with private words in every text that a user can supply."""
    word, folder, text, words = private_words(seed)
    workloads = f"""
        import os, torch
        from kernreg import Skip, Workload, import_first

        class W(Workload):
            "{text()}"
            title = "{text()}"
            device, processes, first_calls = "cpu", 1, 0
            param_names, params = ["model"], ["{text()}", os.environ["PGPASSWORD"]]

            @classmethod
            def shapes_for(cls, model): return [model.name]
            def setup(self, model): self.toy = import_first("toy")
            def time_call(self, model): return self.toy.call()  # {text()}
            def reference(self, model): return torch.ones(1)
            def facts(self, model): return {{"{text()}": 1}}
            def track_skips(self, model): raise Skip("{text()}")
            def track_own(self, model): return 1
            track_own.unit = "{text()}"

        def track_plain(model): return 1
        track_plain.params, track_plain.param_names = ["/{folder()}/a", "/{folder()}/a"], ["model"]
    """
    names = ("PGPASSWORD", "TOY_ACCESSTOKEN", "TOY_API_KEY", "TOY_DIR", "HOME")
    bad = f"""
        import os
        def call():
            raise OSError("{text()}", *map(os.environ.get, {names}), __file__, "{text()} " * 9)
    """
    good = "import torch\ndef call(): return torch.ones(1)"
    model = tmp_path / folder() / "config.json"
    write_text(model, json.dumps(PRESETS["llama-3.1-8b"]))
    settings = f"""
        record_env = ["TOY_*"]
        release_url = "https://me:{word()}@a.invalid/?tag={{version}}&private_token={word()}"
        env = {{ TOY_API_KEY = "{word()}", TOY_NOTE = "{text()}" }}
        models = {{ "{model}" = 1 }}
        source = {{ script = "build.py" }}
        [[script]]
        path = "rows.py"
        args = ["--model", "/{folder()}/ckpt", "--access-token", "{word()}", "--note={text()}"]
        keys = ["argument"]
        lower = ["ms"]
        processes = 1
    """
    releases = {"1.0": {"toy.py": good}, "1.1": {"toy.py": bad}}
    bench = Bench.with_toy(tmp_path / folder(), workloads, releases, settings)
    bench.env |= {"PGPASSWORD": word(), "TOY_ACCESSTOKEN": word(), "TOY_DIR": f"/{folder()}/hub"}
    build = "import runpy, shutil, sys\nrunpy.run_path(shutil.copy('toy.py', sys.argv[2]))"
    note = f'after = "1.1"\nbench = "error"\nnote = "{text()}"'
    unmatched = note.replace("error", f"/{folder()}/x", 1)
    Repo(bench.root / "benchmarks/toy").write(
        {
            "rows.py": "import sys\nfor each in sys.argv: print({'argument': each, 'ms': 1})",
            "build.py": build,
            "acknowledged.toml": f"format = 1\n[[finding]]\n{note}\n[[finding]]\n{unmatched}",
        }
    )
    repo = Repo.create(tmp_path / folder())
    for source in (good, bad, f"raise SystemExit('error: {text()}')"):
        repo.commit(text(), {"toy.py": source})
    repo.git("remote", "add", "origin", f"https://me:{word()}@a.invalid/me/toy")
    Repo(bench.root).write(
        {
            "old.txt": f"toy==1.0\nmine @ file:///{quote(folder())}/mine",
            "new.txt": f"-i https://a.invalid/simple?t={word()}\ntoy==1.1\nmine @ https://{word()}@a.invalid/m?s={word()}",
        }
    )
    return bench, repo, model, words


def leaks(words, texts):
    """Half of a word counts, for a text may have been cut."""
    halves = {half for word in words for half in (word[:8], word[-8:])}
    return {
        name: found for name, text in texts.items() if (found := [h for h in halves if h in text])
    }


def files_under(*folders):
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: f"{path.name} {path.read_text(errors='replace')}" for path in paths}


def test_no_private_word_is_in_any_result_export_report_or_page(tmp_path):
    bench, repo, model, words = plant(tmp_path, seed=0)
    commits = f"toy HEAD~2 HEAD~1 --repo '{repo.root}'"
    bench("kernreg", "run", "toy", "--no-publish")
    bench("kernreg", "run", "toy", "HEAD~3..HEAD", "--repo", repo.root, status=2)
    bench("asv", "publish", "--html-dir", "html/stock")
    bench("kernreg", "export", "out.zip")
    shutil.unpack_archive(bench.root / "out.zip", bench.root / "export")

    reports = {}
    for command in (
        "regressions",
        "show toy",
        "show toy-commits",
        "upgrade old.txt new.txt",
        f"compare {commits}",
        f"compare {commits} --measure -b time_call --model '{model}'",
    ):
        for style in ("markdown", "json", *["table"] * ("--repo" not in command)):
            words_of_command = ["kernreg", *shlex.split(command), "--format", style]
            reports[command, style] = bench._run(words_of_command, {}, merged=False)[1]
            assert reports[command, style]
    for pair in ("toy 1.0 1.1", commits):
        assert (
            "```text" in bench._run(["kernreg", "explain", *shlex.split(pair)], {}, merged=True)[1]
        )
    folders = [bench.root / name for name in ("results", "export", "html", "kernreg-explain")]
    assert all(map(files_under, folders))
    assert not leaks(words, reports | files_under(*folders))

    # The scrubbed names are lasting ones, and the script for upstream is still Python.
    assert "0 of 2 releases" in bench("kernreg", "run", "toy", "--no-publish")
    assert (
        len({c.params for c in bench.records()["1.0"].measurements if "plain" in c.benchmark}) == 2
    )
    for script in bench.root.glob("kernreg-explain/*/reproduce.py"):
        ast.parse(script.read_text())


@pytest.mark.index
@pytest.mark.real
@pytest.mark.slow
def test_no_private_word_comes_back_from_a_bundle(tmp_path):
    bench, _, _, words = plant(tmp_path, seed=3)
    bench.env.pop("PIP_NO_INDEX")
    bench("kernreg", "bundle", "toy", "-b", "time_call|rows")
    bench(sys.executable, "kernreg-bundle/run.py")
    shutil.unpack_archive(bench.root / "kernreg-bundle/results.zip", tmp_path / "back")
    assert "OSError" in "".join(files_under(tmp_path / "back").values())
    assert not leaks(words, files_under(tmp_path / "back"))


def test_what_an_earlier_kernreg_stored_is_scrubbed_on_its_way_out(tmp_path):
    suite = "def track_size(model): return 1\ntrack_size.params = ['PATH']"
    bench = Bench.with_toy(tmp_path, suite, {"1": {"toy.py": ""}})
    bench("kernreg", "run", "--no-publish")
    for path in (*tmp_path.glob("results/**/*.json"), tmp_path / "benchmarks/toy/workloads/ops.py"):
        path.write_text(path.read_text().replace("'PATH'", "'/mnt/acme-private/ckpt'"))

    bench("kernreg", "export", "out.zip")
    shutil.unpack_archive(tmp_path / "out.zip", tmp_path / "export")
    bench("kernreg", "publish")
    assert not leaks(["acme-private"], files_under(tmp_path / "export", tmp_path / "html"))
    assert "0 of 1 release" in bench("kernreg", "run")


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("nvcc -I/opt/me/include /opt/me/a.cu -o b/c", "nvcc -Iinclude a.cu -o b/c"),
        ("PATH=/opt/me/bin:/opt/me/sbin", "PATH=bin:sbin"),
        ("file:///opt/me/a.whl", "file://a.whl"),
        ("no /data/Acme Merger/weights v2/w.bin here", "no w.bin here"),
        ("No such file: '/data/Acme (old), v1.2/w.bin'", "No such file: 'w.bin'"),
        ("\x1b[1m~/acme/a.cu", "\x1b[1ma.cu"),
        ("https://a.invalid/b/c?X-Signature=abc) failed", "https://a.invalid/b/c?…) failed"),
        ("redis://me:pw@host/0, git@host:a/b", "redis://host/0, git@host:a/b"),
        ("with url: /simple/toy/?token=abc (Caused by X)", "with url: ?… (Caused by X)"),
        ("['run', '--token', 'abcdefgh1']", "['run', '--token', '…']"),
        ('{"api_key":"abc"}', '{"api_key":"…"}'),
        ("no /data/client=acme/w.bin", "no w.bin"),
        ("no ../acme/w.bin or s3://acme/x/w.bin", "no w.bin or s3://w.bin"),
        ("Bearer hf_" + "a" * 34, "Bearer …"),
        ("{'password': 'a b', 'key': 'q'}", "{'password': '…', 'key': 'q'}"),
    ],
)
def test_what_is_struck_from_a_text(text, kept):
    assert scrub(text) == kept


@pytest.mark.parametrize(
    "text",
    [
        "expected 3/4 of a/b, in tok/s/GPU and (a+b)/c/d",
        "KeyError: 'BT' (toy/ops/chunk.py, line 4, in hf_quantizer_replace_with_bnb_linear)",
        "run: key=bfloat16[8, 128], token=4, per_token=True, PER_TOKEN=per_token",
        "--- /dev/null",
        "../toy/index.html#ops.K.time_call?p-size=1",
    ],
)
def test_what_kernels_are_described_with_stays(text):
    assert scrub(text) == scrub_name(text) == text


def test_cases_whose_names_look_like_secrets_stay_apart(tmp_path):
    script = """
        [[script]]
        path = "rows.py"
        args = ["--key-dtype", "bfloat16", "--api-key", "firstsecret", "--password", "secondsecret"]
        keys = ["argument"]
        lower = ["ms"]
        processes = 1
    """
    bench = Bench.with_toy(tmp_path, "", {"1": {"toy.py": ""}}, script)
    rows = "import sys\nfor each in sys.argv[2::2]: print({'argument': each, 'ms': 1})"
    (tmp_path / "benchmarks/toy/rows.py").write_text(rows)
    bench("kernreg", "run", "--no-publish")
    names = {c.params[0] for c in bench.records()["1"].measurements if c.metric == "track_ms"}
    assert len(names) == 3
    assert [name for name in names if "…" not in name] == ["'bfloat16'"]


@given(st.lists(st.sampled_from(["/", "a", " ", "'", "?", "https://", "password=", "…", "~", "."])))
def test_a_scrubbed_name_stays_as_it_is_when_it_is_stored_and_read(pieces):
    name = scrub_name("".join(pieces))
    assert scrub_name(name) == name
