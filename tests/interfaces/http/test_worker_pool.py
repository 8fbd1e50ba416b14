"""Students' predictions are never blocked by other requests, and reflect the last commit."""

import json
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest
import requests
from fastapi.testclient import TestClient

from ontolore import limits
from ontolore.interfaces.http.dispatcher import RequestDispatcher
from ontolore.supervisor.inference import predictor
from ontolore.supervisor.server_lore import ServerLore

BATCH_SIZES = (1, 100)  # the first is served inline, and the second by a worker
SLOW_QUERY = "SELECT (COUNT(*) AS ?n) { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i }"


@contextmanager
def block_request(server, pool_name, send_request):
    """Simulate a slow request: send it while the pool's workers are suspended, and resume them after the block."""
    expected = send_request().json()
    workers = server.list_workers(pool_name)
    for worker in workers:
        worker.suspend()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(send_request)
        try:
            time.sleep(0.2)
            yield
            assert not future.done()
        finally:
            for worker in workers:
                worker.resume()
        assert future.result().json() == expected


def get_predictions(server, task, texts, **options):
    return server.predict(task, texts, **options).json()["answers"]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def generate_code_examples():
    """Return texts and labels that a teacher can classify by their subwords, but a student mostly cannot."""
    rng = random.Random(0)
    texts = []
    for index in range(150):
        is_number = index % 2 == 1
        code = rng.randrange(10**5, 10**6) if is_number else "".join(rng.choices("qxzjkvw", k=6))
        informative_noun = "sum" if is_number else "name"
        noun = informative_noun if index % 3 == 0 else "item"
        texts.append(f"the {noun} is {code}")
    return texts, ["word", "number"] * 75


def test_slow_query_blocks_no_student(server):
    with block_request(server, "queries", lambda: server.run_query("ASK {}")):
        for batch_size in BATCH_SIZES:
            assert len(get_predictions(server, "kettles", ["good"] * batch_size)) == batch_size
        assert server.get("/health").json()["status"] == "ok"


def test_slow_teacher_blocks_no_student(start_server, lore):
    lore.learn("codes", *generate_code_examples())
    lore.teach(encoder="google/bert_uncased_L-2_H-128_A-2")
    with start_server(lore.folder) as server:
        for batch_size in BATCH_SIZES:
            predictions = get_predictions(server, "codes", ["qqqq"] * batch_size)
            assert [(row["label"], row["model"]) for row in predictions] == [("word", "teacher")] * batch_size
        with block_request(server, "teachers", lambda: server.predict("codes", "qqqq")):
            for batch_size in BATCH_SIZES:
                assert get_predictions(server, "codes", ["qqqq"] * batch_size, model="student")[0]["model"] == "student"
                assert get_predictions(server, "codes", [""] * batch_size)[0]["model"] == "student"
        assert not any("libtorch" in memory_map.path for memory_map in server.process.memory_maps())


def test_pool_replaces_dead_worker(server):
    server.run_query("ASK {}")
    workers = server.list_workers("queries")
    for worker in workers:
        worker.suspend()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(server.run_query, "ASK {}")
        time.sleep(0.5)
        for worker in workers:
            worker.kill()
        assert future.result().status_code in (200, 503)  # 200 if the request had not reached the worker yet
    assert server.run_query("ASK {}").json()["boolean"] is True


@pytest.mark.parametrize("signal_numbers", [[signal.SIGKILL], [signal.SIGINT, signal.SIGINT]])
def test_server_stops_cleanly_during_query(learned_directory, signal_numbers):
    command = [sys.executable, "-P", "-m", "ontolore", "serve", "--kb", learned_directory, "--port", "0", "--json"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process,
        requests.Session() as session,
    ):
        session.trust_env = False
        url = json.loads(process.stdout.readline())["sparql"]
        try:
            session.get(url, params={"query": "ASK {}"})
            children = psutil.Process(process.pid).children(recursive=True)
            with pytest.raises(requests.Timeout):
                session.get(url, params={"query": SLOW_QUERY}, timeout=0.5)
        finally:
            for signal_number in signal_numbers:
                process.send_signal(signal_number)
                time.sleep(0.3)
        _, stderr = process.communicate(timeout=20)
        assert b"Traceback" not in stderr
    psutil.wait_procs(children, timeout=0.5)
    assert children
    assert not any(map(is_alive, children))


@pytest.mark.parametrize("is_verbose", [False, True])
def test_serve_logs_workers_only_if_verbose(start_server, learned, tmp_path, is_verbose):
    options = ["--verbose"] if is_verbose else []
    log_path = tmp_path / "stderr.log"
    with (
        log_path.open("wb") as log_file,
        start_server(learned.folder, "--token", "the-secret", *options, stderr=log_file) as server,
    ):
        server.headers["Authorization"] = "Bearer the-secret"
        assert server.get("/sparql", params={"query": "ASK {}"}).json()["boolean"] is True
        (worker,) = server.list_workers("queries")
    log = log_path.read_text()
    if is_verbose:
        assert f"Started worker {worker.pid} of the pool queries" in log
        assert f"[{worker.pid}] DEBUG ontolore.interfaces.http.worker: GET '/sparql' returned status 200" in log
        assert "the-secret" not in log
    else:
        assert log == ""


@pytest.mark.parametrize("limit_name", ["MAX_QUEUED_REQUESTS", "MAX_QUEUED_BYTES"])
def test_full_queue_rejects_requests(learned_directory, monkeypatch, limit_name):
    monkeypatch.setattr(limits, limit_name, 0)
    dispatcher = RequestDispatcher(ServerLore(learned_directory, allow_teachers=False), token=None)
    response = TestClient(dispatcher, base_url="http://localhost").post("/sparql", data={"query": "ASK {}"})
    assert (response.status_code, response.headers["Retry-After"]) == (429, "1")


def test_server_sees_commits_of_other_process(server):
    def predict_labels():
        return {get_predictions(server, "drinks", ["tea"] * batch_size)[0]["label"] for batch_size in BATCH_SIZES}

    texts = ["tea", "green tea", "tea leaf", "ale", "pale ale", "ale cask"]
    initial_commit = server.get("/health").json()["commit"]
    assert server.predict("drinks", "tea").status_code == 404
    server.lore.learn("drinks", texts, ["hot"] * 3 + ["cold"] * 3, tags={"owner": "bar"})
    assert predict_labels() == {"hot"}
    server.lore.learn("drinks", texts, ["cold"] * 3 + ["hot"] * 3, tags={"owner": "bar"})
    assert predict_labels() == {"cold"}
    assert server.run_query("ASK { task:drinks a lore:Task }").json()["boolean"]
    server.lore.forget("drinks")
    assert {server.predict("drinks", ["tea"] * batch_size).status_code for batch_size in BATCH_SIZES} == {404}
    assert server.get("/health").json()["commit"] > initial_commit


def test_query_retries_after_index_removal(learned, monkeypatch):
    def commit_and_fail(*_):
        monkeypatch.undo()
        learned.tag("films", note="newer")
        raise OSError("the index was removed")

    monkeypatch.setattr(learned._kb, "run_on_graph", commit_and_fail)
    assert learned.query('ASK { task:films tag:note "newer" }')


def test_student_cache_is_bounded(learned_directory, monkeypatch):
    monkeypatch.setitem(predictor._MODEL_CACHE_SIZES, "student", 2)
    lore = ServerLore(learned_directory, allow_teachers=False)
    tasks = ["films", "kettles", "backpacks"]
    assert [lore.preload_student(task) for task in tasks] == [True] * 3
    assert [lore.has_fast_student(task) for task in tasks] == [None, True, True]
