"""Knowledge bases of earlier versions, made from the bundled sample, with a user's rules, facts and tags."""

import json
import os
import sqlite3
import tarfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ontolore import Lore
from ontolore.kb.migrations import FORMAT
from ontolore.ontology.core import read_core_turtle
from ontolore.reasoner.builtin_rules import get_built_in_rules
from ontolore.supervisor.gate import builtin_upgrade


@pytest.fixture
def old_lore(tmp_path, request):
    name = f"format-{getattr(request, 'param', 1)}.tar.xz"
    with tarfile.open(Path(__file__).with_name("fixtures") / name) as archive:
        archive.extractall(tmp_path, filter="data")
    with Lore(tmp_path / "kb") as lore:
        yield lore


def read_format(lore):
    with closing(sqlite3.connect(lore.folder / "ontolore.sqlite")) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.parametrize("old_lore", [1, 2], indirect=True)
def test_old_format_keeps_scores_after_restore(old_lore, tmp_path):
    expected = json.loads((tmp_path / "scores.json").read_text())
    restored = Lore(tmp_path / "restored")
    old_lore.export(tmp_path / "all.zip")
    assert restored.import_(tmp_path / "all.zip").warnings == []
    for lore in (old_lore, restored):
        for task, scores in expected["scores"].items():
            assert np.allclose(lore.predict(task, expected["texts"]).scores, scores, rtol=0, atol=1e-9)
        assert lore.check()
        assert not lore.why("kettles", source="films").holds
    restored.tag("kettles", tier=1)
    assert restored.query("ASK { task:kettles tag:tier 1 ; lore:mayUse task:backpacks ; lore:servedBy ?student }")


def test_old_format_is_read_without_writes(old_lore, sample, monkeypatch):
    before = (old_lore.folder / "ontolore.sqlite").read_bytes()
    expected = json.loads((old_lore.folder.parent / "scores.json").read_text())
    monkeypatch.setattr(os, "access", lambda *_: False)  # a read-only directory, even for root
    for task, scores in expected["scores"].items():
        assert np.allclose(old_lore.predict(task, expected["texts"]).scores, scores, atol=1e-9)
    assert old_lore.query('ASK { task:kettles tag:sector "hardware" ; lore:mayUse task:backpacks }')
    assert old_lore.check()
    assert not old_lore.why("kettles", source="films").holds
    assert old_lore.triage(*sample["kettles"]).task == "kettles"
    assert "known-task" in [rule.name for rule in old_lore.rules.list()]
    old_lore.close()
    assert [file.name for file in old_lore.folder.iterdir()] == ["ontolore.sqlite"]
    assert (old_lore.folder / "ontolore.sqlite").read_bytes() == before


def test_first_write_migrates_and_keeps_user_rules(old_lore, sample):
    old_lore.refresh(dry_run=True)
    assert read_format(old_lore) == 1
    result = old_lore.learn("alarm_clocks", *sample["alarm_clocks"], tags={"sector": "hardware"})
    assert read_format(old_lore) == FORMAT
    assert result.triage.verdict == "related"
    assert result.refused == {"films": "forbidden by no-media"}
    origins = {rule.name: rule.origin for rule in old_lore.rules.list()}
    user_origins = {"no-media": "yours", "general-terms": "yours", "weak-transfer": "switched off"}
    assert origins == dict.fromkeys(get_built_in_rules(), "built in") | user_origins
    assert old_lore.rules.show("contradicted-terms") == get_built_in_rules()["contradicted-terms"]
    assert old_lore.query("ASK { lore:knownAs a owl:ObjectProperty . term:acme a lore:Entity }")
    assert not old_lore.query('ASK { lore:Neutral skos:altLabel "neut" }')
    assert old_lore.query(
        'ASK { term:zenith lore:namedIn task:kettles ; a lore:Entity . task:films lore:verdict "novel" }'
    )
    assert old_lore.query("ASK { task:kettles lore:inFamily/^lore:inFamily task:backpacks }")
    assert all(task.student for task in old_lore.tasks())
    assert old_lore.check()


def test_upgrade_preserves_meaning_of_user_rules(lore, sample, monkeypatch):
    with monkeypatch.context() as patch:
        built_in_rules = {name: rule for name, rule in get_built_in_rules().items() if name != "named-entities"}
        patch.setattr(builtin_upgrade, "get_built_in_rules", lambda: dict(built_in_rules))
        lore.learn("kettles", *sample["kettles"])
        lore.learn("mugs", ["my Zorblax is great", "this Zorblax broke"], ["positive", "negative"])
        rule = "CONSTRUCT { ?term lore:blockedFor ?task } WHERE { ?term a lore:Entity . ?task a lore:Task }"
        lore.rules.add(rule, name="no-brands")
    result = lore.tag("mugs", tier=1)
    assert "rules add named-entities" in result.warnings[0]
    assert result.shifts == []
    assert any("zorblax" in shift.blocked for shift in lore.rules.add("named-entities").shifts)


def test_upgrade_replaces_built_in_rules_and_axioms(learned, write, monkeypatch):
    learned.import_(write("mine.ttl", "<http://example.org/Brand> rdfs:subClassOf lore:Entity ."))
    built_in_rules = get_built_in_rules()
    built_in_rules["like-cues"] = replace(
        built_in_rules["like-cues"], text=built_in_rules["like-cues"].text.replace("0.04", "0.99")
    )
    for name in ("few-labels-like-allies", "few-labels-like-texts"):
        del built_in_rules[name]
    monkeypatch.setattr(builtin_upgrade, "get_built_in_rules", lambda: dict(built_in_rules))
    monkeypatch.setattr(
        builtin_upgrade, "read_core_turtle", lambda: read_core_turtle().replace('"neu", "neut"', '"neu", "meh"')
    )
    assert learned.why("kettles", source="backpacks").holds
    result = learned.tag("films", tier=1)
    assert "like-cues" in result.warnings[0]
    assert "kettles" in result.retrained
    assert all(task.sources == [] for task in learned.tasks())
    assert {row.text for row in learned.query("SELECT ?text { lore:Neutral skos:altLabel ?text }")} == {"neu", "meh"}
    assert learned.query("ASK { <http://example.org/Brand> rdfs:subClassOf lore:Entity }")
