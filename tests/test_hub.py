"""Downloads from a mock hub on loopback. Subprocesses, because the hub reads its settings once."""

import os
import socket
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tpner.errors import ModelError
from tpner.inference.hub import locate_backbone

MODEL_NAME = "publisher/tiny"
MODEL_FILES = {"config.json": b"{}", "vocab.txt": b"[PAD]", "pytorch_model.bin": b"weights"}
SCRIPT = """
import sys
from tpner.inference import hub
hub._PROBE_TIMEOUT_SECONDS = float(sys.argv[2])
print(hub.locate_backbone(sys.argv[1]))
"""


class MockHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        filename = self.path.rsplit("/", 1)[-1]
        is_known_model = self.path.startswith(f"/{MODEL_NAME}/resolve/")
        body = self.server.files.get(filename) if is_known_model else None
        self.send_response(404 if body is None else 200)
        if body is not None or not self.server.sends_bare_404:
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", sha256(body or b"").hexdigest())
        if body is None and not self.server.sends_bare_404:
            self.send_header("X-Error-Code", "EntryNotFound" if is_known_model else "RepoNotFound")
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        return body or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def mock_hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.files, server.sends_bare_404 = dict(MODEL_FILES), True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def run_locate(port, home, name=MODEL_NAME, *, timeout=60, preamble=""):
    environment = os.environ | {
        "HF_ENDPOINT": f"http://127.0.0.1:{port}",
        "HF_HOME": str(home),
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_HUB_ETAG_TIMEOUT": "1500000000",
        "HF_HUB_OFFLINE": "0",
        "NO_PROXY": "127.0.0.1",
    }
    command = [sys.executable, "-c", preamble + SCRIPT, name, str(timeout)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def read_downloaded_files(result):
    assert result.returncode == 0, result.stderr
    return {path.name: path.read_bytes() for path in Path(result.stdout.strip()).iterdir()}


@pytest.mark.parametrize(
    ("sends_bare_404", "preamble"), [(True, ""), (False, "import huggingface_hub.constants")]
)
def test_download_skips_absent_files_and_is_cached(mock_hub, tmp_path, sends_bare_404, preamble):
    mock_hub.sends_bare_404 = sends_bare_404
    result = run_locate(mock_hub.server_port, tmp_path, preamble=preamble)
    assert read_downloaded_files(result) == MODEL_FILES
    mock_hub.files.clear()
    assert read_downloaded_files(run_locate(mock_hub.server_port, tmp_path)) == MODEL_FILES


def test_incomplete_download_is_resumed(mock_hub, tmp_path):
    del mock_hub.files["pytorch_model.bin"]
    assert "no model.safetensors" in run_locate(mock_hub.server_port, tmp_path).stderr
    mock_hub.files = MODEL_FILES
    assert read_downloaded_files(run_locate(mock_hub.server_port, tmp_path)) == MODEL_FILES


def test_unknown_name_is_reported(mock_hub, tmp_path):
    assert "Unknown backbone" in run_locate(mock_hub.server_port, tmp_path, "no/model").stderr


def test_unresponsive_hub_is_reported_with_remedies(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        message = run_locate(port, tmp_path, timeout=0.2).stderr.splitlines()[-1]
    assert all(part in message for part in [str(port), "HF_ENDPOINT", "--backbone DIRECTORY"])


@pytest.mark.parametrize("name", ["./missing", "a/b/c", "a--b", "模型"])
def test_invalid_name_is_reported_without_a_request(name):
    with pytest.raises(ModelError, match="Unknown backbone"):
        locate_backbone(name)
