"""Runs the deploy script against a stand-in for a hosting service."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "deploy.py"
OLD = {"status": "ok", "backend": "cql", "version": "old"}
NEW = {**OLD, "version": "new"}


def deploy(**settings):
    return subprocess.run([sys.executable, SCRIPT], env=settings, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("hook_status", "healths", "seconds", "failure"),
    [
        (200, [OLD, None, NEW], "20", None),
        (500, [NEW], "20", "The deploy hook failed"),
        (200, [{**NEW, "backend": "embedded"}], "20", "backend embedded, not cql"),
        (200, [OLD], "0.2", "did not become healthy"),
        (200, [{**NEW, "status": "unavailable"}], "0.2", "did not become healthy"),
    ],
)
def test_deploy(hook_status, healths, seconds, failure):
    requests = []

    class Service(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append("hook")
            self.send_response(hook_status)
            self.end_headers()

        def do_GET(self):
            health = healths[min(requests.count("health"), len(healths) - 1)]
            requests.append("health")
            self.send_response(200 if health else 502)
            self.end_headers()
            self.wfile.write(json.dumps(health).encode())

    with HTTPServer(("127.0.0.1", 0), Service) as service:
        threading.Thread(target=service.serve_forever).start()
        url = f"http://127.0.0.1:{service.server_port}"
        done = deploy(
            DEPLOY_HOOK_URL=url, HEALTH_URL=url, EXPECTED_BACKEND="cql", VERSION="new", DEPLOY_SECONDS=seconds
        )
        service.shutdown()
    assert requests[0] == "hook" and requests.count("hook") == 1
    assert done.returncode == (1 if failure else 0)
    assert (failure or "") in done.stderr


def test_no_secrets_skip_the_deploy_but_half_of_them_stop_it():
    assert deploy(VERSION="new").returncode == 0
    assert "Not set: DEPLOY_HOOK_URL" in deploy(HEALTH_URL="http://127.0.0.1").stderr


@pytest.mark.parametrize("url", ["hook/sesame", "http://127.0.0.1:sesame/"])
def test_a_malformed_hook_is_not_printed(url):
    done = deploy(DEPLOY_HOOK_URL=url, HEALTH_URL=url, EXPECTED_BACKEND="cql", VERSION="new")
    assert done.returncode == 1
    assert "DEPLOY_HOOK_URL" in done.stderr and "sesame" not in done.stderr
