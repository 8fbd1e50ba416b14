import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

import psutil
import pytest
import requests
from fastapi.testclient import TestClient

from ontolore import Lore
from ontolore.interfaces.http.app import create_app
from ontolore.supervisor.server_lore import ServerLore


class ServerSession(requests.Session):
    """A client of one `ontolore serve` process. Its requests take a path instead of a URL."""

    def __init__(self, url, lore, pid):
        super().__init__()
        self.url = url
        self.lore = lore
        self.process = psutil.Process(pid)
        self.trust_env = False  # ignore proxy settings

    def request(self, method, path, **options):
        return super().request(method, self.url + path, **{"timeout": 120, **options})

    def predict(self, task, texts, **options):
        return self.post("/api/predict", json={"task": task, "texts": texts, **options})

    def run_query(self, query, accept="*/*"):
        return self.get("/sparql", params={"query": query}, headers={"Accept": accept})

    def list_workers(self, pool_name):
        return [child for child in self.process.children() if f'["{pool_name}"' in " ".join(child.cmdline())]


class SpecialTask(NamedTuple):
    name: str
    formula_label: str
    markup_label: str


@contextmanager
def _start_server(directory, *options, stderr=None):
    command = [sys.executable, "-P", "-m", "ontolore", "serve", "--kb", directory, "--port", "0", "--json", *options]
    environment = {key: value for key, value in os.environ.items() if key != "ONTOLORE_TOKEN"}
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, env=environment) as process,
        Lore(directory) as lore,
    ):
        try:
            url = json.loads(process.stdout.readline())["url"]
            with ServerSession(url, lore, process.pid) as session:
                yield session
                children = session.process.children(recursive=True)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    _, remaining_children = psutil.wait_procs(children, timeout=1)
    assert [child for child in remaining_children if child.status() != psutil.STATUS_ZOMBIE] == []


@pytest.fixture(scope="session")
def start_server():
    """Return a context manager that runs `ontolore serve`, and asserts that SIGINT stops all of its processes."""
    return _start_server


@pytest.fixture(scope="session")
def special_task():
    """A task whose name and labels need escaping in HTML, URLs, SPARQL and CSV."""
    return SpecialTask('<img src=x> "C#"/../苦情&a=1', formula_label="=1+1", markup_label="<b>très</b> 👍")


@pytest.fixture(scope="session")
def server(learned_directory, tmp_path_factory, special_task):
    """A server on the learned knowledge base plus `special_task`, which has an owner. Change no other shared task."""
    directory = shutil.copytree(learned_directory, tmp_path_factory.mktemp("served") / "kb")
    texts = [f"{term} {noun}" for noun in ("mug", "pan", "pot", "jug") for term in ("loud", "<i>calm</i>")]
    labels = [special_task.formula_label, special_task.markup_label] * 4
    with Lore(directory) as lore:
        lore.learn(special_task.name, texts, labels, tags={"owner": "acme"})
    with _start_server(directory) as session:
        yield session


@pytest.fixture
def client(learned):
    """An in-process client of all routes, without the dispatcher, on a copy of the learned knowledge base."""
    route_modules = ["static", "predict", "knowledge", "labelling", "updates", "sparql"]
    with TestClient(create_app(ServerLore(learned.folder), route_modules)) as test_client:
        yield test_client
