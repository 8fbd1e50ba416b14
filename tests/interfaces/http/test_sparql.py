"""/sparql conforms to the SPARQL 1.1 Protocol."""

import io
import re
import socket
from pathlib import Path
from urllib.parse import quote, unquote

import pyoxigraph as ox
import pytest
import rdflib
import SPARQLWrapper as wrapper
from rdflib.plugins.stores.sparqlstore import SPARQLStore

from ontolore import Lore, limits
from ontolore.supervisor.queries.bundled_queries import adapt_example_queries, load_example_queries

NAMES_QUERY = "SELECT ?name { ?task a lore:Task ; lore:name ?name }"
GRAPH_QUERY = "CONSTRUCT WHERE { ?task lore:hasLabel ?label . ?label lore:name ?name }"
QUERY_HEADERS = {"Content-Type": "application/sparql-query"}
FORM_HEADERS = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.fixture
def task_names(server):
    return sorted(task.name for task in server.lore.tasks())


@pytest.mark.parametrize(
    ("method", "request_method"),
    [("GET", wrapper.URLENCODED), ("POST", wrapper.URLENCODED), ("POST", wrapper.POSTDIRECTLY)],
)
def test_sparql_supports_sparqlwrapper(server, task_names, method, request_method):
    def run_query(query, format):
        client = wrapper.SPARQLWrapper(f"{server.url}/sparql", returnFormat=format)
        client.setMethod(method)
        client.setRequestMethod(request_method)
        client.setQuery(query)
        return client.queryAndConvert()

    assert (
        sorted(row["name"]["value"] for row in run_query(NAMES_QUERY, wrapper.JSON)["results"]["bindings"])
        == task_names
    )
    assert (
        sorted(node.firstChild.data for node in run_query(NAMES_QUERY, wrapper.XML).getElementsByTagName("literal"))
        == task_names
    )
    assert run_query('ASK { ?label lore:name "<b>très</b> 👍" }', wrapper.JSON)["boolean"] is True
    assert len(run_query(GRAPH_QUERY, wrapper.XML)) == len(server.lore.query(GRAPH_QUERY))


@pytest.mark.parametrize(("method", "format"), [("GET", "xml"), ("POST", "json"), ("POST_FORM", "xml")])
def test_sparql_supports_rdflib_store(server, task_names, method, format):
    graph = rdflib.Graph(SPARQLStore(f"{server.url}/sparql", method=method, returnFormat=format))
    assert sorted(str(row.name) for row in graph.query(NAMES_QUERY)) == task_names
    kettles_name = graph.value(rdflib.URIRef("urn:ontolore:task:kettles"), rdflib.URIRef("urn:ontolore:core#name"))
    assert kettles_name == rdflib.Literal("kettles")
    assert len(graph) == server.lore.query("SELECT (COUNT(*) AS ?n) { ?s ?p ?o }")[0].n


@pytest.mark.parametrize(
    "media_type", ["application/sparql-results+json", "application/sparql-results+xml", "text/tab-separated-values"]
)
def test_select_formats_preserve_terms(server, media_type):
    values = r'<x:a%20b> "say \"<hi>\"\t&\r\n苦" "chat"@fr 0.69999996e0 UNDEF'
    response = server.run_query(f"SELECT ?v ?blank {{ VALUES ?v {{ {values} }} BIND(BNODE() AS ?blank) }}", media_type)
    assert response.headers["Content-Type"].startswith(media_type)
    rows = list(ox.parse_query_results(response.content, ox.QueryResultsFormat.from_media_type(media_type)))
    assert [row["v"] and row["v"].value for row in rows] == [
        "x:a%20b",
        'say "<hi>"\t&\r\n苦',
        "chat",
        "0.69999996",
        None,
    ]
    assert (rows[2]["v"].language, type(rows[0]["blank"])) == ("fr", ox.BlankNode)


@pytest.mark.parametrize(
    "media_type", ["text/turtle", "application/n-triples", "application/rdf+xml", "application/ld+json"]
)
def test_construct_formats_preserve_triples(server, media_type):
    response = server.run_query(GRAPH_QUERY, media_type)
    quads = ox.parse(io.BytesIO(response.content), ox.RdfFormat.from_media_type(response.headers["Content-Type"]))
    assert {tuple(map(str, quad.triple)) for quad in quads} == set(server.lore.query(GRAPH_QUERY).triples())


def test_csv_uses_crlf_and_escapes_formulas(server):
    response = server.run_query('SELECT * { VALUES ?v { "=1+1" -2 "a,b" } }', "text/csv")
    assert response.text == 'v\r\n\'=1+1\r\n-2\r\n"a,b"\r\n'


@pytest.mark.parametrize(
    ("query", "accept", "expected"),
    [
        (NAMES_QUERY, "", "application/sparql-results+json"),
        (NAMES_QUERY, "*/*, text/csv", "text/csv"),
        (NAMES_QUERY, "text/csv;q=0.2, application/sparql-results+xml; q=0.9", "application/sparql-results+xml"),
        (NAMES_QUERY, "text/*, text/csv;q=0", "text/tab-separated-values"),
        (GRAPH_QUERY, "application/sparql-results+json, */*;q=0.1", "text/turtle"),
        (r'SELECT ("\u0001" AS ?v) {}', "application/sparql-results+xml, text/csv;q=0.1", "text/csv"),
    ],
)
def test_sparql_negotiates_content_type(server, query, accept, expected):
    response = server.run_query(query, accept)
    assert (response.headers["Content-Type"].split(";")[0], response.headers["Vary"]) == (expected, "Accept")


@pytest.mark.parametrize(
    ("method", "path", "headers", "body", "status", "expected_message"),
    [
        ("GET", "", {}, None, 400, "exactly one query"),
        ("GET", "?query=ASK{}&query=ASK{}", {}, None, 400, "exactly one query"),
        ("GET", "?query=ASK{", {}, None, 400, "line 1"),
        ("GET", "?query=SELECT (TRIPLE(<x:>,<x:>,<x:>) AS ?t) {}", {}, None, 400, "not SPARQL 1.1"),
        ("GET", "?query=%FF", {}, None, 400, "UTF-8"),
        ("GET", "?query=ASK{}&default-graph-uri=x:a", {}, None, 400, "FROM lore:inferred"),
        ("GET", "?query=ASK{}", {"Accept": "text/turtle"}, None, 406, "sparql-results"),
        ("PUT", "?query=ASK{}", {}, None, 405, "Not Allowed"),
        ("POST", "", {"Content-Type": "text/plain"}, "ASK {}", 415, "application/sparql-query"),
        ("POST", "", {}, "query=ASK{}", 415, "urlencoded"),
        ("POST", "", {"Content-Type": "application/sparql-query; charset=UTF-16"}, "ASK {}", 415, "UTF-8"),
        ("POST", "", {"Content-Type": "application/sparql-update"}, "CLEAR ALL", 400, "only read"),
        ("POST", "", FORM_HEADERS, "update=CLEAR ALL", 400, "only read"),
        ("POST", "", QUERY_HEADERS, "CLEAR ALL", 400, "only read"),
    ],
)
def test_sparql_rejects_invalid_request(server, method, path, headers, body, status, expected_message):
    response = server.request(method, f"/sparql{path}", headers=headers, data=body)
    assert response.status_code == status, response.text
    assert expected_message in response.json()["error"]


def test_sparql_queries_inferred_graph(server):
    assert server.run_query("ASK FROM lore:inferred { ?s lore:mayUse ?o }").json()["boolean"] is True
    assert server.run_query("ASK FROM lore:inferred { ?s lore:name ?o }").json()["boolean"] is False


def test_sparql_opens_no_file_or_url(server, write):
    query_path = write("own.rq", "ASK {}")
    assert server.post("/sparql", data=str(query_path), headers=QUERY_HEADERS).status_code == 400
    file_uri = write("own.nt", "<x:a> <x:b> <x:c> .").as_uri()
    assert not server.run_query(f"ASK FROM <{file_uri}> {{ ?s ?p ?o }}").json()["boolean"]

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        assert "SERVICE" in server.run_query(f"ASK {{ SERVICE <{url}> {{ ?s ?p ?o }} }}").json()["error"]
        assert not server.run_query(f"ASK FROM <{url}> {{ ?s ?p ?o }}").json()["boolean"]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):  # no connection was attempted
            listener.accept()


def test_sparql_warns_of_misspelled_name(server):
    warning = server.run_query("ASK { task:kettlés ?p ?o }").headers["Ontolore-Warning"]
    assert unquote(warning) == "there is no task:kettlés. Did you mean task:kettles?"


def test_sparql_enforces_limits(client, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RESULT_ROWS", 2)
    assert "the limit is 2" in client.get(f"/sparql?query={quote(NAMES_QUERY)}").json()["error"]
    monkeypatch.setenv("ONTOLORE_TIME_LIMIT", "0.2")
    response = client.post("/sparql", data={"query": "SELECT (COUNT(*) AS ?n) { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i }"})
    assert response.status_code == 422, response.text
    assert "time limit of 0.2 s" in response.json()["error"]


def test_example_queries_match_docs():
    guide = (Path(__file__).parents[3] / "docs" / "queries.md").read_text("utf-8")
    documented_queries = re.findall(r"^### \d+\. (.*?)\n.*?```sparql\n(.*?)```", guide, re.DOTALL | re.MULTILINE)
    assert [(example.title, example.sparql) for example in load_example_queries()] == documented_queries, (
        "See supervisor/queries/cookbook/."
    )


def test_example_queries_adapt_to_tasks(lore):
    lore.learn("C# v2.", ["good", "so good", "good tea", "bad", "so bad", "bad tea"], ["a b"] * 3 + ["no"] * 3)
    results = {example.title: lore.query(example.sparql) for example in adapt_example_queries(Lore(lore.folder)._kb)}
    assert not any(result.warnings for result in results.values())
    assert "good" in [row.text for row in results["The strongest terms of one label"]]
