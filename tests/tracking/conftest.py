import gzip
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import matplotlib
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home and working folder: nobody is logged in, and stray files would show."""
    home = tmp_path / "home"
    home.mkdir()
    for name in list(os.environ):
        if name.startswith(("WANDB_", "XDG_")) or name == "NETRC":
            monkeypatch.delenv(name)
    monkeypatch.setenv("MPLCONFIGDIR", matplotlib.get_cachedir())
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.chdir(home)
    return home


@pytest.fixture(autouse=True)
def service(home, monkeypatch):
    """Stands in for W&B on loopback. It records requests and, unless given answers, refuses."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.headers.get("Content-Encoding") == "gzip":
                body = gzip.decompress(body)
            server.requests.append(body)
            known = [answer for word, answer in server.answers.items() if word.encode() in body]
            reply = json.dumps({"data": known[0]} if known else {"errors": [{"message": "No."}]})
            self.send_response(200 if known else 401)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply.encode())

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answers = [], {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


@pytest.fixture
def accepting(service, monkeypatch):
    """The stand-in, for a user who is logged in: it takes a run and its stream, but no files."""
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setenv("WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL", "0.2")
    project = {"name": "flowuq", "entity": {"name": "me"}}
    service.answers = {
        "upsertBucket": {"upsertBucket": {"bucket": {"id": "1", "name": "r", "project": project}}},
        "viewer": {"viewer": {"id": "1", "entity": "me", "username": "me"}},
        '"offset"': {},
        '"complete"': {},
    }
    service.has = lambda text: any(text.encode() in body for body in service.requests)
    return service


@pytest.fixture
def overrides(tmp_path):
    """Of a small, quick run."""
    wave = np.sin(0.4 * np.arange(60)[:, None] - np.linspace(0, 3, 12))
    np.save(tmp_path / "wave.npy", wave + np.random.default_rng(0).normal(0, 0.03, wave.shape))
    data = ["dataset=file", f"dataset.path={tmp_path / 'wave.npy'}", "dataset.time_dim=0"]
    return [*data, "model=gp", "sensors.count=3", "sensors.history=1"]


@pytest.fixture
def read_back():
    """The one offline run in a folder, as W&B's own reader sees it: lists of records by type."""

    def read_back(folder):
        (path,) = folder.glob("wandb/offline-run-*/*.wandb")
        command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", path]
        text = subprocess.check_output(command, text=True)
        records = {"files": path.parent / "files", "values": {}}
        for record in map(json.loads, text.splitlines()):
            kind = record["type"]
            if kind == "summary":
                records["values"] |= record[kind].get("update", {})
            elif kind != "files":
                records.setdefault(kind, []).append(record[kind])
        return records

    return read_back
