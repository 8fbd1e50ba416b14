"""The adoption of a stored teacher during `learn`."""

import shutil
import subprocess
import sys

import pytest

from ontolore import Lore
from ontolore.learners.teacher import training
from ontolore.learners.teacher.model import Teacher

from ..conftest import generate_code_examples

TINY = "google/bert_uncased_L-2_H-128_A-2"
PUBLIC = {"owner": "public"}
FAMILIES_QUERY = "SELECT DISTINCT ?family { ?task a lore:Task OPTIONAL { ?task lore:inFamily ?family } }"


def get_teacher_ids(lore):
    return {task.name: task.teacher for task in lore.tasks()}


@pytest.fixture(scope="module")
def family_directory(tmp_path_factory):
    """A family of three tasks. The task c may use a and b as sources, but is forbidden for them."""
    with Lore(tmp_path_factory.mktemp("family") / "kb") as lore:
        for seed, name in enumerate("abc"):
            lore.learn(name, *generate_code_examples(seed), tags={"owner": "acme"} if name == "c" else PUBLIC)
        lore.refresh()
        lore.teach(encoder=TINY)
    return lore.folder


@pytest.fixture
def taught(family_directory, lore, monkeypatch):
    shutil.copytree(family_directory, lore.folder)
    monkeypatch.setattr(training, "train_teacher", lambda *_, **__: pytest.fail("a teacher was trained"))
    return lore


def test_teach_shares_family_teacher_within_policy(taught):
    assert [row.family for row in taught.query(FAMILIES_QUERY)] == ["urn:ontolore:family:a"]
    teacher_ids = get_teacher_ids(taught)
    assert teacher_ids["a"] == teacher_ids["b"] is not None
    assert not taught.query("ASK { ?task lore:servedBy/prov:wasDerivedFrom+ task:c FILTER(?task != task:c) }")


def test_reuse_teacher_adopts_until_lineage_is_forbidden(taught):
    result = taught.learn("d", *generate_code_examples(7), tags=PUBLIC)
    assert result.reuse.teacher == get_teacher_ids(taught)["d"] == get_teacher_ids(taught)["a"]
    cascade_f1, student_f1 = (
        taught.evaluate("d", *generate_code_examples(9), model=model).macro_f1 for model in ("cascade", "student")
    )
    assert cascade_f1 > student_f1 + 0.1
    taught.tag("b", owner="zenith")
    assert get_teacher_ids(taught)["d"] is None


def test_reuse_teacher_rejects_forbidden_task_or_blocked_term(taught):
    taught.rules.add(
        """CONSTRUCT { task:b lore:forbiddenFor ?target } WHERE { ?target tag:kind "wary" }""", name="wary"
    )
    taught.rules.add("""CONSTRUCT { term:sum lore:blockedFor ?target } WHERE { ?target tag:kind "shy" }""", name="shy")
    for seed, (kind, expected_reason) in enumerate([("wary", "forbidden"), ("shy", "blocked")], 7):
        result = taught.learn(kind, *generate_code_examples(seed), tags={"owner": kind, "kind": kind})
        assert (result.triage.verdict, get_teacher_ids(taught)[kind]) == ("known", None)
        assert expected_reason in result.reuse.note


def test_reuse_teacher_rejects_teacher_worse_than_student(taught, monkeypatch):
    score = Teacher.score
    monkeypatch.setattr(Teacher, "score", lambda *args, **kwargs: score(*args, **kwargs)[:, ::-1])
    result = taught.learn("d", *generate_code_examples(7, 600), tags=PUBLIC)
    assert (result.reuse.teacher, get_teacher_ids(taught)["d"]) == (None, None)
    assert "against the student's" in result.reuse.note


def test_cascade_prefers_newly_learned_labels(taught):
    texts = [f"the item is {code}" for code in range(123456, 123476)]
    before = taught.predict("a", texts)
    assert (before.labels, set(before.models)) == (["number"] * 20, {"teacher"})
    taught.learn("a", texts[:10], ["word"] * 10, tags=PUBLIC)
    assert taught.predict("a", texts[:10]).labels == ["word"] * 10
    assert get_teacher_ids(taught)["a"]


def test_reuse_teacher_without_candidate_imports_no_torch_or_spacy(taught):
    script = """import sys, ontolore
ontolore.Lore(sys.argv[1]).learn("mugs", ["My Acme is good", "bad"], ["yes", "no"], tags={"owner": "public"})
sys.exit("torch" in sys.modules or "spacy" in sys.modules)"""
    assert subprocess.run([sys.executable, "-P", "-c", script, taught.folder], check=False).returncode == 0
