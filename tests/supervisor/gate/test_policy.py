"""Policy rules, tags and term rules, through the public API."""

import logging
from datetime import date

import numpy as np
import pytest

from ontolore import Lore
from ontolore.errors import InputError, NoModelError, RuleError
from ontolore.supervisor.gate import catalogue
from ontolore.supervisor.training import retraining

TEST_TEXTS = ["unpredictable", "loud and heavy", "sturdy and reliable", "a gripping plot"]
EXPIRY_RULE = """# The licence has expired.
CONSTRUCT { ?source lore:forbiddenFor ?target }
WHERE { ?source tag:expires ?last . ?target a lore:Task . ?clock lore:today ?today . FILTER(?last < ?today) }"""


def get_sources(lore, task):
    return {row.name for row in lore.query(f"SELECT ?name {{ task:{task} lore:mayUse/lore:name ?name }}")}


def predict_scores(lore, task):
    return lore.predict(task, TEST_TEXTS).scores


@pytest.mark.parametrize("method", ["rule first", "rule last", "fact", "forget"])
def test_forbidden_task_has_no_influence(lore, sample, no_media, write, tmp_path, method):
    expected_lore = Lore(tmp_path / "never")
    if method == "rule first":
        lore.rules.add(no_media, name="no-media")
    lore.learn("films", *sample["films"], tags={"sector": "media"})
    for name in ("backpacks", "kettles", "headphones"):
        for knowledge_base in (lore, expected_lore):
            knowledge_base.learn(name, *sample[name], tags={"sector": "hardware"})
    if method != "rule first":
        assert not np.array_equal(predict_scores(lore, "kettles"), predict_scores(expected_lore, "kettles"))
    if method == "rule last":
        lore.rules.add(no_media, name="no-media")
    elif method == "fact":
        lore.import_(write("facts.ttl", "task:films lore:forbiddenFor task:kettles ."))
    elif method == "forget":
        lore.forget("films")
    assert np.array_equal(predict_scores(lore, "kettles"), predict_scores(expected_lore, "kettles"))


def test_helper_rule_cannot_count_forbidden_tasks(learned, no_media):
    learned.rules.add(no_media, name="no-media")
    learned.rules.add(
        "CONSTRUCT { <x:all> <x:size> ?n } WHERE { SELECT (COUNT(*) AS ?n) { ?t a lore:Task } }", name="size"
    )
    count_rule = (
        "CONSTRUCT { ?s lore:unsuitableFor ?t } WHERE { ?a lore:source ?s ; lore:target ?t . <x:all> <x:size> 5 }"
    )
    learned.rules.add(count_rule, name="crowded")
    assert len(get_sources(learned, "kettles")) == 3
    assert get_sources(learned, "films") == set()


def test_owners_are_isolated_unless_pooled(lore, sample):
    lore.learn("films", *sample["films"], tags={"owner": "public"})
    lore.learn("backpacks", *sample["backpacks"], tags={"Owner": "acme"})
    lore.learn("headphones", *sample["headphones"], tags={"owner": 42})
    report = lore.learn("kettles", *sample["kettles"], tags={"owner": "acme"})
    assert set(report.granted) == {"films", "backpacks"}
    assert report.refused == {"headphones": "forbidden by owners-kept-apart"}
    lore.tag("headphones", pool="north")
    assert "headphones" not in get_sources(lore, "kettles")
    lore.tag("kettles", pool="north")
    assert "headphones" in get_sources(lore, "kettles")
    assert "withdrawn" in str(lore.tag("kettles", pool=None))
    assert "headphones" not in get_sources(lore, "kettles")


def test_owner_mistakes_grant_no_source(lore, sample, write):
    lore.learn("kettles", *sample["kettles"], tags={"owner": "acme"})
    for name, tags in (("films", {}), ("films", {"owner": ""}), ("kettles", {}), ("kettles", {"owner": "other"})):
        with pytest.raises(InputError, match="owner"):
            lore.learn(name, *sample["films"], tags=tags)
    with pytest.raises(InputError, match="only the tag command"):
        lore.import_(write("a.ttl", 'task:kettles tag:owner "other" .'), replace=True)
    with pytest.raises(InputError, match="only the tag command"):
        lore.retract(write("b.ttl", 'task:kettles tag:owner "acme" .'))
    with pytest.raises(RuleError, match="may not conclude tag:pool"):
        lore.rules.add('CONSTRUCT { ?t tag:pool "all" } WHERE { ?t a lore:Task }', name="pool")
    assert [(task.name, task.tags) for task in lore.tasks()] == [("kettles", {"owner": "acme"})]


def test_tag_values_have_one_type_per_key(learned):
    learned.tag("films", {"Tier": "2", "price": "2.50", "until": "2030-01-31", "code": "007"})
    assert learned.query(
        'ASK { task:films tag:tier 2 ; tag:price 2.5 ; tag:until "2030-01-31"^^xsd:date ; tag:code "007" }'
    )
    with pytest.raises(InputError, match="one type"):
        learned.tag("kettles", tier="gold")


def test_tag_rejects_type_that_rule_cannot_compare(learned):
    learned.rules.add(EXPIRY_RULE, name="expiry")
    with pytest.raises(RuleError, match=r"expiry\.rq, line 3.*text with a date"):
        learned.tag("films", expires="31/01/2020")


def test_interrupted_change_serves_no_violating_model(learned, no_media, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    learned.predict("kettles", TEST_TEXTS)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(retraining, "train_students", interrupt)
        learned.rules.add(no_media, name="no-media")
    with pytest.raises(NoModelError, match=r"films, which is forbidden \(no-media\).*refresh"):
        learned.predict("kettles", TEST_TEXTS)
    assert len(learned.predict("films", TEST_TEXTS)) == len(TEST_TEXTS)
    assert "kettles" in learned.refresh().retrained
    assert len(learned.predict("kettles", TEST_TEXTS)) == len(TEST_TEXTS)


def test_predict_rejects_model_after_expiry_date(learned, monkeypatch):
    learned.tag("films", expires="2100-01-01")
    learned.rules.add(EXPIRY_RULE, name="expiry")
    monkeypatch.setattr(catalogue, "get_current_date", lambda: date(2100, 1, 1))
    assert len(Lore(learned.folder).predict("kettles", TEST_TEXTS)) == len(TEST_TEXTS)
    monkeypatch.setattr(catalogue, "get_current_date", lambda: date(2100, 1, 2))
    with pytest.raises(NoModelError, match=r"forbidden \(expiry\).*refresh"):
        Lore(learned.folder).predict("kettles", TEST_TEXTS)
    learned.refresh()
    assert len(learned.predict("kettles", TEST_TEXTS)) == len(TEST_TEXTS)
    assert "films" not in get_sources(learned, "kettles")


def test_learn_withdraws_models_that_new_task_forbids(learned, sample):
    rule = """CONSTRUCT { ?source lore:forbiddenFor ?target }
    WHERE { ?newer tag:supersedes ?name . ?source lore:name ?name . ?target a lore:Task }"""
    assert any("slow" in warning for warning in learned.rules.add(rule, name="superseded").warnings)
    learned.learn("flashlights", *sample["flashlights"], tags={"supersedes": "films"})
    assert "films" not in next(task.sources for task in learned.tasks() if task.name == "kettles")


def test_learn_obeys_rule_added_during_training(learned, sample, no_media):
    def add_rule_after_training(stage, done, total):
        if stage == "Students" and done == total and not added_rules:
            added_rules.append(learned.rules.add(no_media, name="no-media"))

    added_rules = []
    Lore(learned.folder, progress=add_rule_after_training).learn("new", *sample["kettles"], tags={"sector": "hardware"})
    assert added_rules
    assert "films" not in next(task.sources for task in learned.tasks() if task.name == "new")


def test_dry_run_reports_without_storing(learned, no_media):
    before = learned.export(format="ntriples")
    result = learned.rules.try_(no_media, name="no-media")
    assert {diff.task: diff.lost for diff in result.shifts} == dict.fromkeys(get_sources(learned, "films"), ["films"])
    assert "kettles" in learned.forget("films", dry_run=True).retrained
    assert learned.export(format="ntriples") == before


def test_query_derives_forbidden_pairs(learned, no_media):
    learned.rules.add(no_media, name="no-media")
    assert len(learned.query("SELECT * { task:films lore:forbiddenFor ?target }")) == 4
    assert "#forbiddenFor> <urn:ontolore:task" not in learned.export(format="ntriples")
    assert {rule.name: rule.fired for rule in learned.rules.list()}["no-media"] == 4


@pytest.mark.parametrize(
    "condition",
    [
        '?term lore:text "gripping"',
        '?term lore:text ?text FILTER(STRSTARTS(?text, "gripp"))',
        "VALUES ?term { term:gripping }",
    ],
)
def test_blocked_term_does_not_transfer(learned, condition):
    assert learned.predict("kettles", "gripping").evidence == [True]
    learned.rules.add(
        f"CONSTRUCT {{ ?term lore:blockedFor ?t }} WHERE {{ ?t a lore:Task . {condition} }}", name="block"
    )
    assert learned.predict("kettles", "gripping").evidence == [False]
    assert learned.predict("films", "gripping").evidence == [True]
    proof = learned.why("kettles", term="Gripping")
    assert not proof.holds
    assert "block" in str(proof)


def test_why_shows_overruled_rule(learned):
    rule = "# Too far.\nCONSTRUCT { ?s lore:unsuitableFor ?t } WHERE { ?a lore:source ?s ; lore:target ?t ; lore:similarity ?x FILTER(?x < 0.99) }"
    learned.rules.add(rule, name="strict")
    proof = learned.why("kettles", source="backpacks")
    assert not proof.holds
    assert proof.because[0].text == "strict: Too far."
    assert "overruled: like-cues" in str(proof)


def test_why_shows_failed_condition_and_value(learned):
    learned.rules.remove("few-labels-like-allies", "few-labels-like-texts")
    text = learned.rules.show("like-cues").text.replace("?similarity >= 0.04", "?similarity >= 0.99")
    learned.rules.add(text, name="like-cues")
    ((similarity,),) = learned.query(
        "SELECT ?x { ?a lore:source task:films ; lore:target task:kettles ; lore:similarity ?x }"
    )
    assert f"needs ?similarity >= 0.99\n         └─ found ?similarity = {similarity}" in str(
        learned.why("kettles", source="films")
    )
    learned.rules.remove("like-cues")
    assert learned.why("kettles", source="backpacks").holds


def test_rule_adds_duration_to_date(learned):
    learned.tag("films", signed="2020-01-01")
    for days in range(1, 40):
        rule = f"""CONSTRUCT {{ ?s lore:forbiddenFor task:kettles }}
        WHERE {{ ?s tag:signed ?day . ?c lore:today ?today FILTER(?day + "P{days}D"^^xsd:dayTimeDuration < ?today) }}"""
        cases = """[old]\ngiven = 'task:a tag:signed "2020-01-01"^^xsd:date .'\nexpect = 'task:a lore:forbiddenFor task:kettles .'"""
        assert learned.rules.test(rule, name="old", cases=cases).passed
        ((result_date,),) = learned.query(
            f'SELECT (?day + "P{days}D"^^xsd:duration AS ?later) {{ ?s tag:signed ?day }}'
        )
        assert (result_date - date(2020, 1, 1)).days == days
    with pytest.raises(RuleError, match="date first"):
        learned.rules.add(rule.replace('"P39D"^^xsd:dayTimeDuration', "?day"), name="old")


def test_tag_and_query_warn_about_typos(learned, no_media):
    learned.rules.add(no_media, name="no-media")
    learned.rules.add(EXPIRY_RULE, name="expiry")
    assert 'looks for "media"' in str(learned.tag("films", sector="Media", force=True))
    assert "reads tag:expires" in str(learned.tag("films", expire="2020-01-01", force=True))
    assert "Did you mean lore:similarity" in learned.query("ASK { ?a lore:similarty ?x }").warnings[0]
    assert learned.query("ASK { task:films lore:name ?x ; lore:examples [] . term:loud a lore:Term }").warnings == ()


def test_learn_requires_owner_if_imported_graph_has_one(learned, sample, tmp_path):
    learned.tag("kettles", owner="acme")
    learned.export(tmp_path / "facts.ttl", asserted=True)
    other = Lore(tmp_path / "other")
    other.import_(tmp_path / "facts.ttl")
    with pytest.raises(InputError, match="needs an owner"):
        other.learn("kettles", *sample["kettles"])


@pytest.mark.parametrize("condition", ["[] <x:phrase> ?text", "FILTER(CONTAINS(?text, 'pped work'))"])
def test_rule_blocks_bigram_by_spelling(learned, write, condition):
    def get_contribution():
        return next(
            contribution
            for contribution in learned.explain("films", "stopped working").terms
            if contribution.term == "stopped working"
        )

    assert "kettles" in get_contribution().learned_in
    learned.import_(write("phrases.ttl", '<x:a> <x:phrase> "stopped working" .'))
    learned.rules.add(
        f"CONSTRUCT {{ ?w lore:blockedFor ?t }} WHERE {{ ?t a lore:Task . ?w lore:text ?text . {condition} }}", name="b"
    )
    assert (get_contribution().note, list(get_contribution().learned_in)) == ("blocked", ["films"])


def test_term_rule_reads_source_polarities(learned):
    rule = "CONSTRUCT { ?w lore:blockedFor task:kettles } WHERE { [] lore:task task:backpacks ; lore:term ?w }"
    (diff,) = learned.rules.add(rule, name="from-backpacks").shifts
    assert "heavy" in diff.blocked


def test_omitted_single_votes_change_no_decision(learned):
    for name in ("general-terms", "domain-dependent-terms", "contradicted-terms"):
        result = learned.rules.add(
            learned.rules.show(name).text + "# As a user's rule, it reads every vote.", name=name
        )
        assert (result.shifts, result.retrained) == ([], [])
    single_vote_rule = "CONSTRUCT { ?w lore:blockedFor task:kettles } WHERE { [] lore:term ?w ; lore:votesFor 1 ; lore:votesAgainst 0 }"
    assert learned.rules.add(single_vote_rule, name="lone").shifts[0].blocked


def test_gate_logs_decisions_and_withdrawals(learned, no_media, caplog):
    with caplog.at_level(logging.DEBUG, logger="ontolore"):
        learned.rules.add(no_media, name="no-media")
    assert "Gate for kettles: 3 of 3 assessed sources granted, 1 forbidden; blocked terms: 1" in caplog.messages
    assert "Gate for kettles: films is rejected: forbidden by no-media" in caplog.messages
    assert "Withdrawing the student of kettles: it learned from films, which is forbidden (no-media)" in caplog.messages
