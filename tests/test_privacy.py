"""Nothing personal or secret reaches the results or the site."""

import json

import pytest

from kernreg.privacy import impersonal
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
    assert "10): RuntimeError: home … … https://example.invalid/simple" in result.reason
    assert result.conditions.env["HF_HOME"] == "hub"
    files = [path for top in ("results", "html") for path in (bench.root / top).rglob("*.*")]
    assert len(files) > 20
    for path in filter(lambda path: path.is_file(), files):
        for private in ("hunter2", "jo doe", "jo%20doe", json.dumps(tmp_path.name)[1:-1]):
            assert private.encode() not in path.read_bytes(), path


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("nvcc -I/opt/me/include /opt/me/a.cu", "nvcc -Iinclude a.cu"),
        ("PATH=/opt/me/bin:/opt/me/sbin", "PATH=bin:sbin"),
        ("file:///opt/me/a.whl", "file://a.whl"),
        ("https://a.invalid/b/c?X-Signature=abc) failed", "https://a.invalid/b/c?…) failed"),
        ("redis://me:pw@host/0, git@host:a/b", "redis://host/0, git@host:a/b"),
        ("Bearer hf_" + "a" * 34, "Bearer …"),
        ("expected 3/4 of a/b", "expected 3/4 of a/b"),
    ],
)
def test_what_is_struck_from_a_reason(text, kept):
    assert impersonal(text) == kept
