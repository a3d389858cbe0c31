"""The scripts of asv's site, from a registry on loopback."""

import base64
import hashlib
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from kernreg.errors import KernregError
from kernreg.site.npm import Package
from stored import DEVICE


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """Named by an .npmrc as Windows saves it. Yields its folder."""
    folder = tmp_path / "registry"
    (folder / "tiny/-").mkdir(parents=True)
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        line = f'registry = "http://me:secret@127.0.0.1:{server.server_port}/" ; ours'
        (tmp_path / ".npmrc").write_bytes(f"\ufeff{line}\r\n; registry=other\r\n".encode())
        monkeypatch.setenv("HOME", str(tmp_path))
        for name in ("NPM_CONFIG_OFFLINE", "NPM_CONFIG_REGISTRY", "npm_config_registry"):
            monkeypatch.delenv(name, raising=False)
        yield folder
        server.shutdown()


def test_a_package_is_checked_by_hash_from_the_registry_and_from_the_cache(registry, tmp_path):
    served, cache = registry / "tiny/-/tiny-1.0.tgz", tmp_path / "cache"
    with tarfile.open(served, "w:gz") as archive:
        archive.add(__file__, "package/tiny.js")
    whole = served.read_bytes()
    package = Package("tiny", "1.0", base64.b64encode(hashlib.sha512(whole).digest()).decode())
    files = package.read(["tiny.js"], cache)
    assert b"tiny.js" in files["tiny.js"]

    served.write_bytes(whole[:-1])
    assert package.read(["tiny.js"], cache) == files
    (cache / served.name).write_bytes(b"damaged")
    with pytest.raises(KernregError, match="does not match its hash"):
        package.read(["tiny.js"], cache)
    served.write_bytes(whole)
    assert package.read(["tiny.js"], cache) == files


def test_without_the_packages_publish_says_so_and_leaves_the_cdn_links(stored, registry):
    stored.add({DEVICE: [1e-4]})
    said = stored("publish", status=0)
    assert "will load their scripts from CDNs" in said
    assert "http://127.0.0.1:" in said
    assert "secret" not in said
    page = (stored.bench.root / "html/toy/index.html").read_text()
    assert page.count(" integrity=") == 10
    assert "← kernreg" in page
