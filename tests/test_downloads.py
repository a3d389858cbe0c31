"""A large download is announced first, from a real index on loopback that serves ranges."""

import json
import re
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import stacks
from support import make_wheel

SIZES = {"big": 700_000_000, "bigger": 900_000_000}


@pytest.fixture
def served(tmp_path):
    """The workspace, and what its index is asked for. Large wheels have zeros ahead of the zip."""
    bench, asked = stacks.workspace(tmp_path, {"1.0": stacks.library()}), []
    wheels = tmp_path / "wheels"
    make_wheel(wheels, "big", "1", {"big.py": ""}, ["bigger", "absent; python_version < '3'"])
    make_wheel(wheels, "bigger", "1", {"bigger.py": ""})

    def listed(path):
        size = SIZES.get(path.name.split("-")[0], path.stat().st_size)
        return {"filename": path.name, "url": f"/files/{path.name}", "size": size, "hashes": {}}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Length", listed(wheels / self.path.split("/")[2])["size"])
            self.send_header("Accept-Ranges", "bytes")
            self.end_headers()

        def do_GET(self):
            kind, name = self.path.strip("/").split("/")
            asked.append((name, self.headers["Range"]))
            if kind == "simple":
                files = list(map(listed, wheels.glob(f"{name}-*")))
                status, body = HTTPStatus.OK, json.dumps({"files": files}).encode()
            elif not self.headers["Range"]:
                status, body = HTTPStatus.OK, (wheels / name).read_bytes()
            else:
                first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
                content = (wheels / name).read_bytes()
                zeros = listed(wheels / name)["size"] - len(content)
                body = bytes(
                    content[n - zeros] if n >= zeros else 0 for n in range(first, last + 1)
                )
                status = HTTPStatus.PARTIAL_CONTENT
            self.send_response(status)
            self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"http://127.0.0.1:{server.server_port}/simple/"
        (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {url}\n")
        del bench.env["PIP_NO_INDEX"]
        bench.env["PIP_FIND_LINKS"] = ""
        bench.env["PIP_CONFIG_FILE"] = str(tmp_path / "pip.conf")
        yield bench, asked
        server.shutdown()


def test_over_a_gigabyte_is_announced_once_and_before_it_starts(served):
    bench, asked = served
    bench.edit("processes = 3", "processes = 1")
    run = ("kernreg", "run", "toy", "--no-publish", "--force", "-b", "time_call", "--with")
    said = bench(*run, "big==1")
    notice = "About to download 1.6 GB in 3 wheels: bigger 1 (900 MB), big 1 (700 MB)"
    assert said.index(notice) < said.index("installing big")
    assert sum(name.startswith("bigger-") and not span for name, span in asked) <= 1
    assert "About to" not in bench(*run, "big==1")
    assert "About to" not in bench(*run, "helper==2.0")
