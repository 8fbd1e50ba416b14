import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import rdflib

from ontolore import Lore
from ontolore.errors import LimitError, QueryError, StoreError

POSITIVE_TERMS_QUERY = "SELECT ?word { ?term lore:text ?word ; lore:generallySignals lore:Positive } ORDER BY ?word"
SLOW_QUERY = "SELECT (COUNT(*) AS ?n) { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i }"


def test_query_sees_each_fact_once(learned):
    assert "excellent" in [row.word for row in learned.query(POSITIVE_TERMS_QUERY)]
    assert learned.query("SELECT (COUNT(*) AS ?count) { ?task a lore:Task, mls:Task }")[0].count == 5
    assert not learned.query("ASK { GRAPH lore:inferred { ?task a lore:Task } }")
    assert learned.query("ASK { GRAPH lore:inferred { task:kettles lore:mayUse task:backpacks } }")


def test_to_json_follows_w3c_format(learned):
    document = learned.query('SELECT * { VALUES (?a ?b ?c ?d ?e) { (task:x "hi" "salut"@fr 3 UNDEF) } }').to_json()
    assert document["results"]["bindings"] == [
        {
            "a": {"type": "uri", "value": "urn:ontolore:task:x"},
            "b": {"type": "literal", "value": "hi"},
            "c": {"type": "literal", "value": "salut", "xml:lang": "fr"},
            "d": {"type": "literal", "value": "3", "datatype": "http://www.w3.org/2001/XMLSchema#integer"},
        }
    ]
    assert learned.query("ASK { ?s ?p ?o }").to_json() == {"head": {}, "boolean": True}


def test_graph_is_read_only(learned):
    graph = learned.graph
    lore = rdflib.Namespace("urn:ontolore:core#")
    assert graph.value(graph.value(None, lore.name, rdflib.Literal("films")), lore.examples).toPython() == 130
    assert [str(row.word) for row in graph.query(POSITIVE_TERMS_QUERY)] == [
        row.word for row in learned.query(POSITIVE_TERMS_QUERY)
    ]
    assert len(rdflib.Graph().parse(data=graph.serialize(format="turtle"))) == len(graph) > 1000
    assert len(graph.query("CONSTRUCT WHERE { ?task a lore:Task }")) == 5
    for write_method in (graph.add, graph.remove):
        with pytest.raises(QueryError, match="read-only"):
            write_method((lore.a, lore.b, lore.c))
    with pytest.raises(QueryError):
        graph.update("CLEAR ALL")


def test_query_is_thread_safe(learned):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: list(learned.query(POSITIVE_TERMS_QUERY)), range(32)))
    assert results == [list(learned.query(POSITIVE_TERMS_QUERY))] * 32


@pytest.mark.parametrize(
    "sparql",
    [
        "SELECT * { SERVICE <URL> { ?s ?p ?o } }",
        "PREFIX : <URL> ASK { SERVICESILENT:x{?s ?p ?o} }",
        "ASK { FILTER EXISTS { sErViCe#\n<URL> { ?s ?p ?o } } }",
        "ASK { S\\u0045RVICE <URL> { ?s ?p ?o } }",
        "LOAD <URL>",
        "INSERT DATA { <x:a> <x:b> <x:c> }",
    ],
)
def test_query_rejects_updates_and_service(learned, sparql):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/"
        for run_query in (learned.query, learned.graph.query):
            with pytest.raises(QueryError):
                run_query(sparql.replace("URL", address))
        assert len(learned.graph.query(f"SELECT * FROM <{address}> {{ ?s ?p ?o }}")) == 0
        with pytest.raises(BlockingIOError):
            server.accept()


def test_query_allows_service_in_literals(learned):
    result = learned.query('SELECT ?service { VALUES ?service { "bad SERVICE <x> {" term:service } } # service')
    assert result[0].service


def test_query_enforces_time_limit(learned, monkeypatch):
    monkeypatch.setenv("ONTOLORE_TIME_LIMIT", "0.5")
    with pytest.raises(LimitError, match=r"time limit of 0\.5 s"):
        learned.query(SLOW_QUERY)
    assert learned.query("ASK {}")


@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit needs Linux")
def test_query_enforces_memory_limit(learned, monkeypatch):
    monkeypatch.setenv("ONTOLORE_MEMORY_LIMIT", "256")
    with pytest.raises(LimitError, match="memory limit of 256 MB"):
        learned.query("SELECT * { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i } ORDER BY ?a")
    assert learned.query("ASK {}")


@pytest.mark.parametrize("corruption", ["delete", "truncate"])
@pytest.mark.parametrize("first_operation", ["query", "write"])
def test_index_is_rebuilt_if_corrupt(learned, corruption, first_operation):
    before = list(learned.query(POSITIVE_TERMS_QUERY))
    for file in [path for path in (learned.folder / "ontolore-index").rglob("*") if path.is_file()]:
        if corruption == "delete":
            file.unlink()
        else:
            file.write_bytes(b"junk")
    if first_operation == "write":
        learned.tag("films", note="x")
    assert list(learned.query(POSITIVE_TERMS_QUERY)) == before


def test_knowledge_base_is_relocatable(learned, tmp_path):
    before = learned.predict("kettles", "loud").scores
    learned.close()
    moved = Lore(shutil.move(learned.folder, tmp_path / "moved #1?"))
    assert np.array_equal(moved.predict("kettles", "loud").scores, before)
    assert moved.query(POSITIVE_TERMS_QUERY)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 99", "format 99.*Upgrade"),
        ("UPDATE weights SET data = x'00'", "damaged.*refresh --force"),
    ],
)
def test_predict_reports_unusable_database(learned, statement, message):
    with closing(sqlite3.connect(learned.folder / "ontolore.sqlite", isolation_level=None)) as connection:
        connection.execute(statement)
    with pytest.raises(StoreError, match=message):
        learned.predict("kettles", "loud")


def test_concurrent_writers_both_commit(lore, sample):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: Lore(lore.folder).learn(name, *sample[name]), ["kettles", "films"]))
    assert [(task.name, task.status) for task in lore.tasks()] == [("films", "student"), ("kettles", "student")]


def test_commit_is_atomic_under_sigkill(learned):
    script = (
        "import sys, itertools; from ontolore import Lore\n"
        "for n in itertools.count(1): Lore(sys.argv[1]).tag('films', a=n, b=n); print(n, flush=True)"
    )
    for delay in (0.02, 0.11, 0.23):
        with subprocess.Popen([sys.executable, "-P", "-c", script, learned.folder], stdout=subprocess.PIPE) as writer:
            writer.stdout.readline()
            deadline = time.monotonic() + delay
            while time.monotonic() < deadline:
                ((a, b),) = learned.query("SELECT ?a ?b { task:films tag:a ?a ; tag:b ?b }")
                assert a == b
            os.kill(writer.pid, signal.SIGKILL)
            commit_count = 1 + len(writer.stdout.read().split())
        tags = next(task.tags for task in learned.tasks() if task.name == "films")
        assert commit_count <= tags["a"] == tags["b"] == learned.query("SELECT ?a { task:films tag:a ?a }")[0].a
    assert learned.check()


def test_learn_recreates_deleted_directory(lore):
    for labels in (["a", "b"], ["x", "y"]):
        shutil.rmtree(lore.folder, ignore_errors=True)
        lore.learn("t", ["good", "bad"], labels)
        assert lore.predict("t", "good").labels == Lore(lore.folder).predict("t", "good").labels == labels[:1]
