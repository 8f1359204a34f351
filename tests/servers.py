"""Servers on loopback, for the duration of a test."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.02)


def create_client(url, **options):
    return httpx.Client(base_url=url, trust_env=False, timeout=120, **options)


def is_listening(url):
    try:
        return httpx.get(f"{url}/health?secret", trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def run_app(app, port=None):
    """Serve `app` in a thread, and yield its URL."""
    server = uvicorn.Server(uvicorn.Config(app, port=port or find_free_port(), log_config=None))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        wait_until(lambda: server.started)
        yield f"http://127.0.0.1:{server.config.port}"
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def run_command(*arguments, port=None):
    """Run a `tpner` command that serves, and yield its process and URL. It is then killed."""
    port = port or find_free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "tpner", *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            wait_until(lambda: process.poll() is not None or is_listening(url))
            assert process.poll() is None, process.stdout.read().decode()
            yield process, url
        finally:
            process.kill()
