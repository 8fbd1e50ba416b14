"""The server rejects unauthorized, cross-site and oversized requests."""

import socket

import pytest
from fastapi.testclient import TestClient

from ontolore import limits
from ontolore.errors import InputError, StoreError
from ontolore.interfaces.cli import main
from ontolore.interfaces.http.dispatcher import RequestDispatcher
from ontolore.interfaces.http.security import validate_host_and_token
from ontolore.interfaces.http.server import run_server
from ontolore.supervisor.server_lore import ServerLore

TOKEN = "sixteen-letters!"
PREDICT_BODY = {"task": "kettles", "texts": ["sturdy"]}


def test_server_listens_only_on_loopback(server):
    connections = server.process.net_connections()
    assert [connection.laddr.ip for connection in connections if connection.status == "LISTEN"] == ["127.0.0.1"]


@pytest.mark.parametrize("options", [["0.0.0.0"], ["::"], [""], ["localhost.test"], ["0.0.0.0", "--token", "short"]])
def test_serve_requires_token_beyond_loopback(learned_directory, options, capsys, monkeypatch):
    monkeypatch.delenv("ONTOLORE_TOKEN", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("the server tried to listen"))
    with pytest.raises(SystemExit) as exit_info:
        main(["serve", "--kb", str(learned_directory), "--host", *options])
    assert exit_info.value.code == 2
    assert "ONTOLORE_TOKEN" in capsys.readouterr().err


def test_validate_host_and_token_requires_ascii():
    assert validate_host_and_token("0.0.0.0", TOKEN) is None
    for token in ("", "two expected_message", "é" * 20):
        with pytest.raises(InputError, match="printable ASCII"):
            validate_host_and_token("127.0.0.1", token)


def test_run_server_rejects_used_port_and_missing_kb(learned_directory, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(InputError, match="another --host or --port"),
    ):
        run_server(ServerLore(learned_directory), "127.0.0.1", listener.getsockname()[1], None, pytest.fail)
    with pytest.raises(StoreError, match="no knowledge base"):
        run_server(ServerLore(tmp_path / "absent"), "127.0.0.1", 0, None, pytest.fail)
    assert not (tmp_path / "absent").exists()


def test_token_protects_all_but_page_and_health(learned_directory):
    dispatcher = RequestDispatcher(ServerLore(learned_directory, allow_teachers=False), TOKEN)
    client = TestClient(dispatcher, base_url="http://ontolore.test")
    assert {client.get(path).status_code for path in ("/", "/page/main.js", "/health")} == {200}
    paths = {path: [*methods] for path, methods in dispatcher._app.openapi()["paths"].items() if path != "/health"}
    for authorization in ("", f"Bearer {TOKEN}x", f"Basic {TOKEN}"):
        for path, methods in {**paths, "/openapi.json": ["get"]}.items():
            response = client.request(methods[0], path, headers={"Authorization": authorization})
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert (
        client.post("/api/predict", json=PREDICT_BODY, headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    )


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9", "Origin": "http://[::1]:9"}, 200),
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "rebound.test", "Origin": "http://rebound.test", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "127.0.0.1.rebound.test"}, 403),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_server_rejects_cross_site_requests(server, headers, status):
    responses = [
        server.post("/api/predict", json=PREDICT_BODY, headers=headers),
        server.get("/health", headers=headers),
    ]
    assert [response.status_code for response in responses] == [status] * 2
    for response in responses:
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert "Access-Control-Allow-Origin" not in response.headers


def test_predict_rejects_text_plain_body(server):
    response = server.post(
        "/api/predict", data='{"task": "kettles", "texts": "a"}', headers={"Content-Type": "text/plain"}
    )
    assert response.status_code == 422, response.text
    assert "application/json" in response.json()["error"]


def test_server_rejects_oversized_content_length(server):
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), timeout=60) as connection:
        connection.sendall(
            b"POST /sparql HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (limits.MAX_BODY_BYTES + 1)
        )
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_server_limits_body_and_batch_size(server):
    response = server.post("/api/predict", data=(b" " * 2**20 for _ in range(limits.MAX_BODY_BYTES // 2**20 + 1)))
    assert response.status_code == 413, response.text
    assert "32 MiB" in response.json()["error"]
    assert len(server.predict("kettles", ["a"] * limits.MAX_BATCH_TEXTS).json()["answers"]) == limits.MAX_BATCH_TEXTS
    response = server.predict("kettles", ["a"] * (limits.MAX_BATCH_TEXTS + 1))
    assert f"limit of {limits.MAX_BATCH_TEXTS:,}" in response.json()["error"]


def test_routes_treat_paths_as_text(client, write, no_media, monkeypatch):
    rule_path = write("own.rq", no_media)
    monkeypatch.chdir(rule_path.parent)
    for text in (str(rule_path), "own.rq", "like-cues"):
        assert "is a SPARQL query" in client.put("/api/rules/own", json={"text": text}).json()["error"]
    write("like-cues", no_media)
    for name in ("own.rq", "like-cues"):
        assert client.post(f"/api/rules/{name}/restore").status_code == 404
    assert client.get("/api/rules/own.rq").status_code == client.get("/page/..%2Fsecurity.py").status_code == 404
    csv_path = str(write("own.csv", "text\nsturdy\nflimsy\n"))
    assert len(client.post("/api/predict", json={"task": "kettles", "texts": csv_path}).json()["answers"]) == 1
    suggestions = client.post("/api/suggest", json={"task": "kettles", "texts": csv_path, "n": 5}).json()["suggestions"]
    assert [suggestion["text"] for suggestion in suggestions] == [csv_path]
