"""Wherever pip works, kernreg works: on real servers, set up as companies have them."""

import base64
import io
import os
import ssl
import subprocess
import tarfile
import threading
from contextlib import ExitStack
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from repos import WORKLOADS, kernel
from support import Bench, make_wheel

FILES = {"toy/__init__.py": "", "toy/ops.py": kernel()}
LOGIN = f"Basic {base64.b64encode(b'me:secret').decode()}"


class Mirror:
    """A folder of HTML pages with no dates, and the means to serve it."""

    def __init__(self, root, stack):
        self.root, self._stack, self.asked = root, stack, []
        folder = root / "simple/toy"
        make_wheel(folder, "toy", "1.0", FILES)
        with tarfile.open(folder / "toy-1.1.tar.gz", "w:gz") as archive:
            for path, text in FILES.items():
                member, content = tarfile.TarInfo(f"toy-1.1/{path}"), f"if True:{text} ".encode()
                content = content if text else b""
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        links = "".join(f'<a href="{file.name}">{file.name}</a>' for file in folder.iterdir())
        (folder / "index.html").write_text(f"<!DOCTYPE html>{links}")

    def serve(self, instead=lambda request: None, context=None):
        """`instead` may give a status and headers to answer with. Returns its host and port."""
        mirror = self

        class Handler(SimpleHTTPRequestHandler):
            def __init__(self, *arguments):
                super().__init__(*arguments, directory=mirror.root)

            def send_head(self):
                mirror.asked.append(self.path)
                self.path = urlsplit(self.path).path  # a proxy is given the whole address
                if not (answer := instead(self)):
                    return super().send_head()
                self.send_response(answer[0])
                for header in answer[1:]:
                    self.send_header(*header)
                return self.end_headers()

        server = self._stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        self._stack.callback(server.shutdown)
        return f"127.0.0.1:{server.server_port}"


def without_login(request):
    return request.headers["Authorization"] != LOGIN and (401,)


def html_only(mirror, home):
    return {"INDEX_URL": f"http://{mirror.serve()}/simple"}


def netrc(mirror, home):
    (home / ".netrc").write_text("machine 127.0.0.1 login me password secret\n")
    return {"INDEX_URL": f"http://{mirror.serve(without_login)}/simple"}


def redirect_with_a_login(mirror, home):
    def moved(request):
        target = ("Location", request.path.removeprefix("/old"))
        return without_login(request) or (request.path.startswith("/old") and (302, target))

    return {"INDEX_URL": f"http://me:secret@{mirror.serve(moved)}/old/simple"}


def busy_at_first(mirror, home):
    host = mirror.serve(lambda request: mirror.asked.count(request.path) % 2 and (503,))
    return {"INDEX_URL": f"http://{host}/simple"}


def folder(mirror, home):
    return {"INDEX_URL": (mirror.root / "simple").as_uri()}


def extra_index(mirror, home):
    empty = mirror.serve(lambda request: (404,))
    return {"INDEX_URL": f"http://{empty}/", "EXTRA_INDEX_URL": f"http://{mirror.serve()}/simple"}


def proxy(mirror, home):
    refusing = mirror.serve(lambda request: (403,))
    return {"INDEX_URL": f"http://{refusing}/simple", "PROXY": f"http://{mirror.serve()}"}


def folder_of_certificates_and_a_clients(mirror, home):
    (trusted := home / "trusted").mkdir()
    certificate, key, both = trusted / "own.pem", home / "key.pem", home / "client.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mirror"
    names = ("-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key)
    for words in ([*request.split(), *names], ["rehash", trusted]):
        subprocess.run(["openssl", *words], check=True, capture_output=True)
    both.write_text(key.read_text() + certificate.read_text())
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(both)
    context.verify_mode = ssl.CERT_REQUIRED
    host = mirror.serve(context=context)
    return {"INDEX_URL": f"https://{host}/simple", "CERT": trusted, "CLIENT_CERT": both}


@pytest.fixture
def mirror(tmp_path):
    with ExitStack() as stack:
        yield Mirror(tmp_path / "mirror", stack)


@pytest.fixture
def bench(tmp_path):
    bench = Bench.with_toy(tmp_path / "workspace", WORKLOADS, {}, '[source.copy]\n"toy" = "toy"\n')
    bench.env = {"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": "", "CUDA_VISIBLE_DEVICES": ""}
    # With none of these, nothing here could reach past loopback.
    bench.env |= {name: "" for name in os.environ if name.lower().endswith(("_proxy", "_bundle"))}
    bench.environ()
    return bench


def use(bench, settings):
    bench.env |= {f"PIP_{name}": str(value) for name, value in settings.items()}


@pytest.mark.parametrize(
    "setup",
    [
        *(html_only, netrc, redirect_with_a_login, busy_at_first, folder, extra_index, proxy),
        folder_of_certificates_and_a_clients,
    ],
)
def test_releases_are_listed_and_built_from_source(bench, mirror, setup):
    use(bench, setup(mirror, bench.root / "home"))
    assert "2 releases, 2 of them new" in bench("kernreg", "refresh")
    bench("kernreg", "run", "toy", "1.1", "--build", "source", "--no-publish")
    assert not bench.records()["1.1"].broken


def test_a_history_with_no_dates_is_measured_and_published(bench, mirror):
    use(bench, html_only(mirror, None))
    bench("kernreg", "refresh")
    bench("asv", "run", "1.0^!")
    bench("kernreg", "publish")
    pages = [path.read_text() for path in (bench.root / "html").rglob("*.html")]
    assert any("ops.Double" in page for page in pages)
    assert not any("1970" in page for page in pages)


@pytest.mark.parametrize("status", [401, 403])
def test_a_missing_release_costs_no_other_where_the_index_hides_all_else(bench, mirror, status):
    host = mirror.serve(lambda request: not request.path.startswith("/simple/toy") and (status,))
    use(bench, {"INDEX_URL": f"http://me:secret@{host}/simple"})
    (bench.root / "benchmarks/toy/releases.txt").write_text("0.9 undated\n1.0 undated\n")
    said = " ".join(bench("kernreg", "run", "toy", "0.9,1.0", "--no-publish", status=2).split())
    assert "No matching distribution found for toy==0.9" in said
    assert [each.broken for each in bench.records().values()] == [True, False]

    bench.edit("format = 1", 'format = 1\ndistribution = "hidden"', "library.toml")
    said = " ".join(bench("kernreg", "refresh", status=2).split())
    assert f"http://{host}/simple answers {status}" in said
    assert "secret" not in said


def test_an_index_that_refuses_is_named_though_another_answers(bench, mirror):
    refusing = mirror.serve(lambda request: (401,))
    use(bench, extra_index(mirror, None) | {"INDEX_URL": f"http://{refusing}/simple"})
    assert f"{refusing}/simple answers 401" in " ".join(bench("kernreg", "refresh").split())


def test_a_certificate_that_is_not_there_is_named(bench, mirror):
    use(bench, {"INDEX_URL": f"https://{mirror.serve()}/simple", "CERT": "/no/such.pem"})
    assert "/no/such.pem" in bench("kernreg", "refresh", status=2)
