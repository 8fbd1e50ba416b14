"""Tests on a real Ray cluster of two nodes on 127.0.0.1. The last two kill its nodes, so the order matters."""

import os
import pickle
import re
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import Context
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore import Lore, on_ray, register_learner
from ontolore.corpus.examples import Examples
from ontolore.errors import ClusterError, InputError, NoModelError
from ontolore.interfaces.cli import main, prediction_writer
from ontolore.learners.registry import LEARNERS
from ontolore.supervisor.cluster import client, driver, serialization
from ontolore.supervisor.cluster.serialization import JobSerializer
from ontolore.supervisor.executor import run_teacher_job
from ontolore.supervisor.training import retraining, students

pytestmark = [
    pytest.mark.skipif(not find_spec("ray"), reason="install the extra ontolore[ray]"),
    pytest.mark.xdist_group("cluster"),
]
ROOT = Path(__file__).parents[3]
TINY = "google/bert_uncased_L-2_H-128_A-2"
TASKS = ["alarm_clocks", "backpacks", "films", "headphones", "kettles"]


@pytest.fixture(scope="module")
def nodes():
    start_cluster = runpy.run_path(ROOT / "benchmarks" / "support" / "ray_cluster.py")["start_cluster"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_worker_niceness", "0")  # or the other tests would starve the workers
        patch.setenv("RAY_idle_worker_killing_time_threshold_ms", "600000")  # so that torch is imported once
        with start_cluster({"num_cpus": 1}, {"num_cpus": 1, "num_gpus": 1}) as started_nodes:
            yield started_nodes


@pytest.fixture(scope="module")
def run_on_ray(nodes):
    """Calls a function inside one `on_ray` block for the whole module, so that the workers start only once."""
    context = Context()
    stack = ExitStack()
    context.run(stack.enter_context, on_ray(nodes.address))
    yield context.run
    context.run(stack.close)


@pytest.fixture
def sent_jobs(monkeypatch):
    """Every serialised job that is sent to the cluster."""
    jobs = []
    serialize_job = JobSerializer.serialize_job

    def record_job(serializer, job):
        serialized_job = serialize_job(serializer, job)
        jobs.append(serialized_job)
        return serialized_job

    monkeypatch.setattr(JobSerializer, "serialize_job", record_job)
    return jobs


@pytest.fixture
def block_next_job(learned, sample, tmp_path):
    """Give kettles a custom learner, and return a function that makes its next job block.

    That function takes a callback, which receives the blocked worker's process id, and returns the callback's future.
    """
    request_path = tmp_path / "block"
    process_id_path = tmp_path / "blocked"

    def train_or_block(examples, grant, *, counts, seed):
        if request_path.exists():
            request_path.write_text(str(os.getpid()))
            request_path.rename(process_id_path)
            time.sleep(600)
        return LEARNERS["student"](examples, grant, counts=counts, seed=seed)

    def block_job(callback):
        def call_when_blocked():
            wait_until(process_id_path.exists)
            callback(int(process_id_path.read_text()))

        request_path.touch()
        return executor.submit(call_when_blocked)

    register_learner("blocking", train_or_block)
    learned.learn("kettles", *sample["kettles"], learner="blocking")
    with ThreadPoolExecutor(1) as executor:
        yield block_job
    del LEARNERS["blocking"]


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def compute_score_bytes(lore, sample):
    return [lore.predict(task, sample["flashlights"][0] + sample["films"][0]).scores.tobytes() for task in TASKS]


def test_refresh_sends_only_granted_sources_once(learned, sample, run_on_ray, sent_jobs, no_media):
    learned.rules.add(no_media, name="no-media")
    run_on_ray(learned.refresh, "kettles", "backpacks", "headphones", force=True)
    sent_bytes = b"".join(job.body + b"".join(job.new_blobs.values()) for job in sent_jobs)
    assert len(sent_jobs) >= 3
    assert sent_bytes.count(sample["alarm_clocks"][0][0].encode()) == 1
    assert not any(text.encode() in sent_bytes for text in sample["films"][0][:70])
    assert str(learned.folder.parent).encode() not in sent_bytes


def test_refresh_retries_killed_worker_with_same_scores(learned, sample, run_on_ray, block_next_job):
    local_scores = compute_score_bytes(learned, sample)
    kill_future = block_next_job(lambda process_id: os.kill(process_id, signal.SIGKILL))
    assert run_on_ray(learned.refresh, force=True).retrained == TASKS
    kill_future.result()
    assert compute_score_bytes(learned, sample) == local_scores


def test_experiment_matches_local_results(lore, run_on_ray, sent_jobs, tmp_path):
    run_experiment = partial(
        lore.experiment, ROOT / "corpus" / "sample", learners=["student", "lnb"], orders=0, targets="headphones"
    )
    remote = run_on_ray(run_experiment, out=tmp_path / "remote")
    local = run_experiment(out=tmp_path / "local")
    assert len(sent_jobs) == 4
    assert [(row.macro_f1, row.alone) for row in remote.tasks] == [(row.macro_f1, row.alone) for row in local.tasks]


def test_predict_batches_streams_in_order_with_bounded_prefetch(learned, sample, run_on_ray, sent_jobs):
    texts = sample["films"][0]
    consumed_starts = []

    def iter_batches():
        for start in range(0, 60, 3):
            consumed_starts.append(start)
            yield texts[start : start + 3]

    def iter_scores():
        for done_count, predictions in enumerate(learned.predict_batches("kettles", iter_batches())):
            assert len(consumed_starts) <= done_count + 3
            yield predictions.scores

    assert np.array_equal(np.vstack(run_on_ray(list, iter_scores())), learned.predict("kettles", texts[:60]).scores)
    assert len(sent_jobs) == 20
    assert sum(len(job.new_blobs) for job in sent_jobs) <= 1  # the student


def test_predict_batches_discards_results_of_withdrawn_model(learned, run_on_ray, no_media, monkeypatch):
    stream = learned.predict_batches("kettles", [["a fine kettle"]] * 5)
    run_on_ray(next, stream)
    time.sleep(0.5)  # the next results arrive
    monkeypatch.setattr(retraining, "train_students", lambda *_: [])  # as if interrupted
    learned.rules.add(no_media, name="no-media")
    with pytest.raises(NoModelError, match="withdrawn"):
        run_on_ray(next, stream)


def test_predict_route_matches_local_output(learned, run_on_ray, sent_jobs, capfd, monkeypatch):
    monkeypatch.setattr(prediction_writer, "_MAX_BATCH_ROWS", 1)
    outputs = []
    for run_cli in (main, partial(run_on_ray, main)):
        with pytest.raises(SystemExit, match="0"):
            run_cli(["predict", str(ROOT / "corpus/sample/train/films.csv"), "--route", "--kb", str(learned.folder)])
        outputs.append(capfd.readouterr())
    assert len(sent_jobs) >= 5
    assert outputs[0] == outputs[1]
    assert len(outputs[0].out.splitlines()) == 71


def test_teach_sends_local_encoder_to_gpu_node(lore, sample, nodes, run_on_ray, tmp_path, monkeypatch):
    from ontolore.learners.teacher import encoders, training

    encoders.load_encoder(TINY)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(encoders._find_local_directory(TINY), "my-encoder")
    for task in ("kettles", "backpacks"):
        lore.learn(task, *sample[task], tags={"owner": task})
    monkeypatch.delattr(training, "train_teacher")
    result = run_on_ray(lore.teach, encoder="my-encoder", effort=0.01)
    assert [(run.lineage, run.encoder) for run in result.teachers] == [([task], "my-encoder") for task in TASKS[1::3]]
    assert all(task_result.held_out for task_result in result.tasks)
    assert run_on_ray(run_teacher_job, os.getppid) == nodes.raylet_pids[1]
    assert run_on_ray(run_teacher_job, os.getenv, "CUDA_VISIBLE_DEVICES") == "0"


def test_learn_names_module_missing_on_worker(learned, sample, run_on_ray, monkeypatch):
    module = types.ModuleType("my_learners")
    monkeypatch.setitem(sys.modules, "my_learners", module)
    exec("def train(examples, grant, *, counts, seed): ...", vars(module))
    monkeypatch.setitem(LEARNERS, "mine", None)
    register_learner("mine", module.train)
    with pytest.raises(ClusterError, match=r"No module named 'my_learners'\. Install it on every node"):
        run_on_ray(learned.learn, "kettles", *sample["kettles"], learner="mine")


def test_run_worker_job_reports_wrong_or_missing_package(monkeypatch):
    assert "Install 0.0.1 on every node" in driver.run_worker_job("0.0.1", b"", [], 0)
    monkeypatch.setitem(sys.modules, serialization.__name__, None)
    assert "lacks ontolore[ray]" in driver.run_worker_job(client.version("ontolore"), b"", [], 0)


def test_refresh_changes_nothing_if_connection_fails(learned, monkeypatch):
    models_query = "SELECT ?model { ?task lore:servedBy ?model } ORDER BY ?model"
    original_models = learned.query(models_query).rows
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        with pytest.raises(ClusterError, match=r"refused\. Nothing was changed"):
            learned.refresh(force=True, ray=f"127.0.0.1:{unused_socket.getsockname()[1]}")
    with pytest.raises(InputError, match="HOST:PORT"):
        learned.refresh(force=True, ray="my cluster")
    monkeypatch.setattr(client, "find_spec", lambda _: None)
    with pytest.raises(ClusterError, match=r"ontolore\[ray\]"):
        learned.refresh(force=True, ray="local")
    assert not learned.refresh().retrained
    assert learned.query(models_query).rows == original_models


@pytest.mark.parametrize("command", [["refresh"], ["teach"], ["experiment", "."], ["predict", "a.txt", "--route"]])
def test_cli_validates_ray_option(learned, command, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text("a fine kettle\n")
    with pytest.raises(SystemExit, match="2"):
        main([*command, "--ray", "?", "--kb", str(learned.folder)])
    assert "Invalid Ray address" in capsys.readouterr().err


def test_local_cluster_uses_loopback_and_cleans_up_on_interrupt(learned, tmp_path):
    script = (
        "import sys; from ontolore import Lore; "
        "Lore(sys.argv[1], progress=lambda *_: print(flush=True) or input()).refresh(force=True, ray='local')"
    )
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with psutil.Popen([sys.executable, "-c", script, learned.folder], start_new_session=True, **pipes) as command:
        assert command.stdout.readline() == b"\n"
        children = command.children(recursive=True)
        (raylet,) = (process for process in children if process.name() == "raylet")
        connections = [connection for process in children for connection in process.net_connections()]
        command_lines = [process.cmdline()[:3] for process in children]
        environment = raylet.environ()
        temporary_directory = Path(raylet.cwd())
        os.killpg(command.pid, signal.SIGINT)  # as a terminal does
        assert b"KeyboardInterrupt" in command.stderr.read()
    endpoints = [
        endpoint for connection in connections for endpoint in (connection.laddr, connection.raddr) if endpoint
    ]
    assert {endpoint.ip.removeprefix("::ffff:") for endpoint in endpoints} == {"127.0.0.1"}
    assert "dashboard.py" not in str(command_lines)  # it queries the cloud metadata addresses
    assert environment["RAY_AUTH_MODE"] == "token"
    assert environment["RAY_USAGE_STATS_ENABLED"] == "0"
    assert environment["RAY_AUTH_TOKEN"] != os.environ.get("RAY_AUTH_TOKEN")
    wait_until(lambda: not any(map(is_running, children)))
    assert not temporary_directory.exists()
    assert not learned.refresh().retrained


@given(st.lists(st.lists(st.integers(0, 9), max_size=4), max_size=12))
def test_serialize_job_keeps_required_blobs_in_small_cache(blob_indices_by_job):
    blobs = [Examples((f"{index}" * 100,), ("x",)) for index in range(10)]
    object_store = {}
    serializer = JobSerializer()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(serialization, "_BLOB_CACHE_BYTES", 700)
        for blob_indices in blob_indices_by_job:
            expected = [blobs[index] for index in blob_indices]
            job = serializer.serialize_job(partial(list, expected))
            object_store = {
                key: data for key, data in (object_store | job.new_blobs).items() if key not in job.evicted_keys
            }
            reply = serialization.run_serialized_job(job.body, {key: object_store[key] for key in job.blob_keys}, 0)
            assert pickle.loads(reply) == (expected, None)
            assert len(object_store) <= 4


def test_blob_class_names_are_defined():
    source_paths = [path for package in ("corpus", "learners", "supervisor") for path in (ROOT / package).rglob("*.py")]
    class_names = {name for path in source_paths for name in re.findall(r"^class (\w+)", path.read_text("utf-8"), re.M)}
    assert class_names >= serialization._BLOB_CLASS_NAMES


def test_teacher_job_moves_to_cpu_when_gpu_node_is_lost(nodes, run_on_ray, tmp_path):
    marker_path = tmp_path / "started"

    def block_once():
        if not marker_path.exists():
            marker_path.touch()
            time.sleep(600)
        return os.getppid()

    def kill_gpu_node():
        wait_until(marker_path.exists)
        os.kill(nodes.raylet_pids[1], signal.SIGKILL)

    with ThreadPoolExecutor(1) as executor:
        executor.submit(kill_gpu_node)
        assert run_on_ray(run_teacher_job, block_once) == nodes.raylet_pids[0]


def test_refresh_keeps_commits_when_cluster_is_lost(learned, sample, nodes, run_on_ray, block_next_job, monkeypatch):
    progress_calls = []

    def kill_head(_):
        wait_until(lambda: ("Students", 4, 5) in progress_calls)
        os.kill(nodes.head_pid, signal.SIGKILL)

    monkeypatch.setattr(students, "_STUDENTS_PER_COMMIT", 1)
    local_scores = compute_score_bytes(learned, sample)
    block_next_job(kill_head)
    with pytest.raises(ClusterError, match="was lost"):
        run_on_ray(Lore(learned.folder, progress=lambda *args: progress_calls.append(args)).refresh, force=True)
    assert learned.refresh().retrained == ["kettles"]
    assert compute_score_bytes(learned, sample) == local_scores
