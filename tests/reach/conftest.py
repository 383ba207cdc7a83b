import http.server
import socket
import threading
from collections import Counter

import pytest


class Outside(http.server.ThreadingHTTPServer):
    """Stands for the rest of the world: whatever gets out of a guard ends up here."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.paths = []


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.paths.append(self.path)
        self.send_response(200)
        self.send_header("content-length", "7")
        self.end_headers()
        self.wfile.write(b"outside")

    do_GET = do_POST

    def log_message(self, *args):
        pass


@pytest.fixture(scope="session")
def outside_server():
    with Outside() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def outside(outside_server):
    outside_server.paths.clear()
    return outside_server


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """No name resolves and no proxy is used, so a guard that fails reaches nothing."""
    resolve = socket.getaddrinfo

    def getaddrinfo(host, *args, **kwargs):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise socket.gaierror(socket.EAI_NONAME, f"{host!r} is not loopback")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def polls(llm_harness, monkeypatch):
    """The virtual time of each occasion on which the clock waited for real, for up to 2 ms."""
    outside, held = llm_harness._world.watch.outside, []
    holds = outside.holds

    def counted(*args, **kwargs):
        if result := holds(*args, **kwargs):
            held.append(llm_harness.now)
        return result

    monkeypatch.setattr(outside, "holds", counted)
    yield held
    assert max(Counter(held).values(), default=0) < 6_000, "the clock gave up on work that it should know"
