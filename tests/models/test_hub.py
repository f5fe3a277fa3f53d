"""What a failed download says, against a local stand-in for the hub."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from halluguard.errors import ModelError
from halluguard.models import devices
from halluguard.models.hub import Repository

REVISION = "a" * 40


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(404 if "absent" in self.path else 200)
        if "absent" in self.path:
            self.send_header("X-Error-Code", "RepoNotFound")
        for name, value in {"X-Repo-Commit": REVISION, "ETag": '"1"', "Content-Length": "100"}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"x" * (0 if "cut" in self.path else 100))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's own retries
    yield
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(("name", "advice"), [("a/cut", "cut short"), ("a/absent", "Check its name")])
def test_a_failure_names_its_own_cause(hub, name, advice):
    with pytest.raises(ModelError, match=advice):
        Repository(name, REVISION).weight_files()


def test_a_cached_file_needs_no_network(hub, monkeypatch):
    model = Repository("a/whole", REVISION)
    files = model.weight_files()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert model.weight_files() == files
    with pytest.raises(ModelError, match="halluguard prepare"):
        model.file("tokenizer.json")


def test_without_an_nvidia_driver_the_cpu_is_used_whatever_else_there_is(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda _: None)
    monkeypatch.setattr(devices.Path, "exists", lambda _: False)
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert devices.best_device() == "cpu"
