"""The JSON API returns the same results as `Lore`, and explains each error."""

import json

import pytest
import schemathesis
from hypothesis import example, given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi.checks import response_schema_conformance

from ontolore.corpus.terms import scan, spell
from ontolore.interfaces.cli.console import to_json
from ontolore.supervisor.inference.term_spans import split_weighted_spans

TEXTS = ["sturdy and reliable", "", "flimsy junk 👎"]


def to_json_value(result):
    return json.loads(to_json(result))


@pytest.mark.parametrize("repeat_count", [1, 40], ids=["inline", "worker"])
def test_predict_matches_python_api(server, special_task, repeat_count):
    texts = TEXTS * repeat_count
    for task in ("kettles", special_task.name):
        assert server.predict(task, texts).json() == {"answers": list(server.lore.predict(task, texts))}


@pytest.mark.parametrize(
    ("texts", "expected_count"), [("good", 1), ([], 0), (["cut \ud83d"], 1)], ids=["string", "empty", "surrogate"]
)
def test_predict_accepts_edge_case_texts(server, texts, expected_count):
    assert len(server.predict("kettles", texts).json()["answers"]) == expected_count


def test_predict_routes_and_abstains(server, sample):
    texts = [sample["kettles"][0][0], "zzz qqq"]
    for task, options in ((None, {}), ("kettles", {"abstain": True}), (None, {"tags": {"sector": "media"}})):
        answers = server.predict(task, texts, **options).json()["answers"]
        assert answers == list(server.lore.predict(task, texts, **options))
        assert [answer["task"] for answer in answers] == ["kettles", None]


@pytest.mark.parametrize(
    ("body", "status", "expected_message"),
    [
        ({"task": "kettle", "texts": ["a"]}, 404, "Did you mean kettles"),
        ({"task": "kettles", "texts": ["a"], "model": "teacher"}, 409, "has no teacher"),
        ({"task": "kettles", "text": "a"}, 422, "body.texts: Field required"),
        ({"task": "kettles", "texts": [["a"]]}, 422, "body.texts.0"),
        ({"task": "\ud83d", "texts": ["a"]}, 422, "body.task"),
        ({"texts": ["a"], "encoder": "own-directory"}, 422, "body.encoder"),
    ],
)
def test_predict_rejects_invalid_fields(server, body, status, expected_message):
    response = server.post("/api/predict", json=body)
    assert response.status_code == status, response.text
    assert expected_message in response.json()["error"]


@pytest.mark.parametrize(
    ("query_string", "body", "expected_message"),
    [
        ("?model=teacher", b'{"task": "kettles", "texts": "a"}', "no parameter 'model'"),
        ("", b'{"texts": a}', "not valid JSON at character 11"),
        ("", '{"texts": "très"}'.encode("cp1252"), "not valid UTF-8"),
    ],
    ids=["parameter", "syntax", "encoding"],
)
def test_predict_rejects_malformed_request(server, query_string, body, expected_message):
    response = server.post(f"/api/predict{query_string}", data=body, headers={"Content-Type": "application/json"})
    assert expected_message in response.json()["error"]


def test_read_routes_match_python_api(server, special_task):
    lore = server.lore
    assert server.get("/api/tasks").json() == to_json_value(lore.tasks())
    assert server.get("/api/rules").json() == to_json_value(lore.rules.list())
    for parameters in ({"source": special_task.name}, {"term": "loud"}):
        response = server.get("/api/why", params={"task": "kettles", **parameters})
        assert response.json() == to_json_value(lore.why("kettles", **parameters))
    result = server.post("/api/explain", json={"task": "kettles", "text": "So FLIMSY"}).json()
    assert result["explanation"] == to_json_value(lore.explain("kettles", "So FLIMSY"))
    assert max(result["pieces"], key=lambda span: span["weight"])["text"] == "FLIMSY"


def test_map_matches_graph(server, special_task):
    task_map = server.get("/api/map").json()
    names = task_map["tasks"]
    grants = server.lore.query("SELECT ?source ?target { [] lore:name ?target ; lore:mayUse/lore:name ?source }")
    assert sorted((names[flow["source"]], names[flow["target"]]) for flow in task_map["flows"]) == sorted(grants) != []

    family_rows = server.lore.query("SELECT ?name { task:kettles lore:inFamily/^lore:inFamily/lore:name ?name }")
    families = [{names[index] for index in family} for family in task_map["families"]]
    assert {row.name for row in family_rows} in families

    sources = {source["name"]: source for source in server.get("/api/sources?task=kettles").json()}
    assert sources["films"]["verdict"] == "granted"
    assert sources[special_task.name]["rules"] == ["owners-kept-apart"]


def test_correct_requires_owner_and_updates_student(client, learned):
    def post_correction(labels, task="coins", **fields):
        return client.post("/api/correct", json={"task": task, "texts": ["tails"], "labels": labels, **fields})

    def predict_label():
        return client.post("/api/predict", json={"task": "coins", "texts": "tails"}).json()["answers"][0]["label"]

    learned.learn("coins", ["heads", "heads up", "tails", "edge", "an edge"], [0, 0, 1, 1, 1], tags={"owner": "mint"})
    assert predict_label() == 1
    assert "belongs to mint" in post_correction([0]).json()["error"]
    assert post_correction([0], task="coin", tags={"owner": "mint"}).status_code == 404
    assert post_correction(["0"], tags={"owner": "mint"}).json()["rows"]["corrected"] == 1
    assert predict_label() == 0  # the label type is still integer


def test_rules_dry_run_disable_and_restore(client, learned, no_media):
    commit = client.get("/health").json()["commit"]
    dry_run_response = client.put("/api/rules/no-media?dry_run=true", json={"text": no_media})
    assert dry_run_response.json()["shifts"][0]["lost"] == ["films"]
    invalid_response = client.put("/api/rules/bad", json={"text": no_media.replace("?source lore", "lore")})
    assert "line 2" in invalid_response.json()["error"]
    assert client.get("/health").json()["commit"] == commit

    assert "Switched off" in client.delete("/api/rules/owners-kept-apart").json()["summary"]
    assert client.post("/api/rules/owners-kept-apart/restore").status_code == 200
    restored_rule = learned.rules.show("owners-kept-apart")
    assert restored_rule.enabled is True
    assert restored_rule.built_in is True


def test_misspelled_dry_run_changes_nothing(client, no_media):
    commit = client.get("/health").json()["commit"]
    responses = [
        client.put("/api/rules/no-media?dry-run=true", json={"text": no_media}),
        client.put("/api/rules/no-media", json={"text": no_media, "dry_run": True}),
        client.delete("/api/rules/owners-kept-apart?dryrun=true"),
        client.request("DELETE", "/api/rules/owners-kept-apart", json={"dry_run": True}),
        client.post("/api/correct?dry_run=true", json={"task": "kettles", "texts": ["a"], "labels": ["positive"]}),
    ]
    assert [response.status_code for response in responses] == [422] * 5
    assert "takes dry_run" in responses[0].json()["error"]
    assert client.get("/health").json()["commit"] == commit


def test_read_only_allows_only_dry_runs(client, no_media):
    client.app.state.lore.read_only = True
    responses = [
        client.put("/api/rules/no-media", json={"text": no_media}),
        client.delete("/api/rules/like-cues"),
        client.post("/api/rules/like-cues/restore"),
        client.post("/api/correct", json={"task": "kettles", "texts": ["a"], "labels": ["positive"]}),
        client.put("/api/rules/no-media?dry_run=true", json={"text": no_media}),
    ]
    assert [response.status_code for response in responses] == [403] * 4 + [200]


def test_suggest_warns_of_mistyped_task(client):
    bodies = [{"task": task, "texts": ["a sturdy lid"]} for task in ("kettles", "ketles")]
    known, mistyped = (client.post("/api/suggest", json=body).json() for body in bodies)
    assert (known["new"], known["warnings"], mistyped["new"]) == (False, [], True)
    assert mistyped["warnings"] == ["There is no task ketles, so it is taken for a new one. Did you mean kettles?"]
    assert "Did you mean kettles?" in client.post("/api/suggest", json={"task": "ketles"}).json()["error"]


def test_labelling_routes_use_stored_or_uploaded_texts(client, learned, sample):
    assert "no unlabelled texts" in client.post("/api/suggest", json={"task": "kettles"}).json()["error"]
    learned.learn("kettles", ["rather flimsy lid", "a sturdy lid"])
    suggestions = client.post("/api/suggest", json={"task": "kettles"}).json()["suggestions"]
    guesses = {suggestion["text"]: suggestion["likeliest"][0] for suggestion in suggestions}
    assert guesses == {"rather flimsy lid": "negative", "a sturdy lid": "positive"}

    content = 'id;Review\r\n1;"très; bon"\r\n'.encode("utf-16")
    assert client.post("/api/texts?format=csv", content=content).json() == ["très; bon"]
    assert client.post("/api/texts?format=xlsx", content=b"no workbook").json()["error"].startswith("the file")

    texts, labels = sample["kettles"]
    response = client.post("/api/triage", json={"texts": texts, "labels": labels})
    assert response.json() == to_json_value(learned.triage(texts, labels))


@given(st.text(st.characters(exclude_categories=["Cs"]), max_size=30))
@example("ＤＯＮ’T buy Straße ½ 很好 नमस्ते 👍🏽 :-) cafe\u0301 \u1112\u1161\u11ab")
def test_split_weighted_spans_covers_text_and_terms(text):
    words = [term for term in spell([text], scan([text]).ids) if " " not in term]
    assert "".join(span.text for span in split_weighted_spans(text, dict.fromkeys(words, 1.0))) == text
    assert all(any(span.weight for span in split_weighted_spans(text, {word: 1.0})) for word in words)


def test_api_survives_generated_requests(server):
    schema = schemathesis.openapi.from_dict(server.get("/openapi.json").json())
    operations = [result.ok() for result in schema.get_all_operations()]
    assert {"/api/predict", "/api/correct", "/sparql"} < {operation.path for operation in operations}
    for operation in operations:

        @settings(max_examples=5)
        @given(st.one_of(*(operation.as_strategy(mode) for mode in schemathesis.GenerationMode)))
        def check_case(case):
            for part in (case.query, case.body):  # with an existing task, the other fields are exercised too
                if isinstance(part, dict) and part.get("task") and case.path != "/api/correct":
                    part["task"] = "kettles"
            if case.path.startswith("/api/rules/") and case.method != "GET":  # other tests share the rules
                case.query = {"dry_run": "true"}
            response = case.call(server.url, timeout=120)
            case.validate_response(
                response, checks=[schemathesis.checks.not_a_server_error, response_schema_conformance]
            )

        check_case()


def test_put_rule_needs_force_to_lift_prohibition(client, learned, no_media):
    learned.rules.add(no_media, name="policy")
    body = {"text": no_media.replace('"media"', '"luggage"')}
    rejected = client.put("/api/rules/policy?dry_run=true", json=body)
    assert rejected.is_client_error
    assert "films for kettles" in rejected.json()["error"]
    forced = client.put("/api/rules/policy?dry_run=true&force=true", json=body)
    assert {source for shift in forced.json()["shifts"] for source in shift["gained"]} == {"films"}


def test_correct_rejects_typo_unless_in_new_labels(client):
    body = {"task": "kettles", "texts": ["it leaks"], "labels": ["negtive"]}
    response = client.post("/api/correct", json=body)
    assert (response.status_code, response.json()["labels"]) == (422, {"negtive": "negative"})
    assert client.post("/api/correct", json=body | {"new_labels": ["negtive"]}).json()["labels"]["negtive"] == 1
