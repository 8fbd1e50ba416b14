"""Cost per task is flat: a write runs inference only on the tasks that it changes, with the same conclusions."""

from contextlib import contextmanager

import pytest

from ontolore import Lore
from ontolore.errors import InconsistentError, RuleError
from ontolore.kb.documents import DocumentKind
from ontolore.kb.rdf.io import parse_turtle
from ontolore.kb.records import RuleRecord
from ontolore.kb.sparql.sandbox import Sandbox
from ontolore.supervisor.gate.catalogue import PREMISES_HASH_SETTING, open_catalogue
from ontolore.supervisor.gate.target_job import TargetJob
from ontolore.supervisor.transactions import materialization

TEXTS = ["good and sturdy", "bad and flimsy", "good value", "bad value"]
LABELS = ["pos", "neg"] * 2
FACTS = "task:b <x:rival> task:a . task:d <x:rival> task:a . <x:rival> rdfs:range lore:Task ."
# Each rule's head and body, and whether it can be evaluated for each task separately.
RULES = {
    "own tag": ("?t a <x:Big>", "?t tag:size ?n FILTER(?n > 1)", True),
    "own label": ("?t <x:has> ?n", "?t lore:hasLabel ?l . ?l lore:name ?n", True),
    "own tag and a fact": ("?t <x:fears> ?u", "?t tag:size 2 ; <x:rival> ?u", True),
    "another's tag": ("?t <x:fears> ?n", "?t <x:rival> ?u . ?u tag:size ?n", False),
    "a join on a value": ("?t <x:peer> ?u", "?t tag:size ?n . ?u tag:size ?n", False),
    "negation": ("?t a <x:Small>", "?t <x:rival> ?u MINUS { ?t tag:size 2 }", False),
    "a shared subject": ("<x:all> <x:size> ?n", "?t tag:size ?n", False),
    "a count": ("?t <x:of> ?n", "?t a lore:Task { SELECT (COUNT(*) AS ?n) { ?u a lore:Task } }", False),
    "labels as concepts": ("?l skos:prefLabel ?n", "?l a lore:Label ; lore:name ?n", False),
}


def learn_task(lore, name, **tags):
    return lore.learn(name, TEXTS, LABELS, tags=tags, learner="nb-t")


def import_turtle(lore, tmp_path, turtle):
    path = tmp_path / "facts.ttl"
    path.write_text(turtle)
    lore.import_(path, force=True)  # the facts name tasks that do not exist yet


@pytest.mark.parametrize(("head", "body", "is_local"), RULES.values(), ids=RULES)
def test_stored_conclusions_equal_full_inference(tmp_path, head, body, is_local):
    lore = Lore(tmp_path / "kb")
    learn_task(lore, "a", size=1)
    import_turtle(lore, tmp_path, FACTS)
    lore.rules.add(f"CONSTRUCT {{ {head} }} WHERE {{ {body} }}", name="custom")
    for step in (lambda: learn_task(lore, "b", size=2), lambda: lore.tag("a", size=2), lambda: lore.tag("b", size=3)):
        step()
        with lore._kb.begin_read() as store, open_catalogue(store) as catalogue:
            assert catalogue.is_incremental == is_local
            assert store.documents.get_triples(DocumentKind.CATALOGUE_INFERRED) == catalogue.engine.inferred.keys()


def test_derive_all_conclusions_is_independent_of_chunking(tmp_path, sample, monkeypatch):
    lore = Lore(tmp_path / "kb")
    for name in ("kettles", "backpacks", "headphones"):
        lore.learn(name, *sample[name])
    lore.rules.add("CONSTRUCT { ?w a <x:Plain> } WHERE { ?w a lore:Term MINUS { ?w lore:lemma ?l } }", name="plain")
    import_turtle(
        lore, tmp_path, "label:kettles:positive skos:broadMatch <x:Fine> . lore:Entity rdfs:subClassOf <x:Name> ."
    )

    def derive_conclusions(**settings):
        for name, value in settings.items():
            monkeypatch.setattr(materialization, name, value)
        with lore._kb.begin_read() as store, open_catalogue(store) as catalogue:
            assert not materialization._requires_whole_graph(catalogue.gate)
            return {
                fact
                for facts in materialization.derive_all_conclusions(catalogue).conclusions.values()
                for fact in facts
            }

    conclusions = derive_conclusions(_CHUNK_BYTES=40_000)
    assert conclusions == derive_conclusions(_CHUNKED_KINDS=())
    assert {"<x:Plain>", "<x:Fine>"} <= {node for fact in conclusions for node in fact}


@pytest.mark.parametrize(
    ("fact", "expected"), [("term:good a lore:Entity .", []), ("term:good lore:blockedFor task:b .", ["a", "b"])]
)
def test_import_reevaluates_gate_only_for_relevant_fact(tmp_path, monkeypatch, fact, expected):
    lore = Lore(tmp_path / "kb")
    for name in "ab":
        learn_task(lore, name)
    targets = []
    compute_decision = TargetJob.compute_decision

    def record_target(job, *args):
        targets.append(job.target)
        return compute_decision(job, *args)

    monkeypatch.setattr(TargetJob, "compute_decision", record_target)
    import_turtle(lore, tmp_path, fact)
    assert targets == expected


def test_learn_checks_axiom_across_tasks(tmp_path):
    lore = Lore(tmp_path / "kb")
    learn_task(lore, "a", code="x")
    import_turtle(lore, tmp_path, "tag:code a owl:InverseFunctionalProperty .")
    with pytest.raises(InconsistentError, match="tag:code"):
        learn_task(lore, "b", code="x")


def test_learn_loads_only_class_and_owner_of_unrelated_task(tmp_path, monkeypatch):
    lore = Lore(tmp_path / "kb")
    for name in ("first", "second"):
        learn_task(lore, name, owner=name)
    loaded_triples = []
    add_triples = Sandbox.add_triples

    def record_triples(graph, triples, *args):
        triples = list(triples)
        loaded_triples.extend(triples)
        add_triples(graph, triples, *args)

    monkeypatch.setattr(Sandbox, "add_triples", record_triples)
    learn_task(lore, "third", owner="third")
    predicates = {predicate.rpartition("#")[2] for subject, predicate, _ in loaded_triples if ":first" in subject}
    assert predicates == {"type>", "owner>"}


@pytest.fixture(scope="module")
def small_lore(tmp_path_factory):
    """Three tasks a, b and c with the sizes 1 to 3, and the lexicon `words`."""
    lore = Lore(tmp_path_factory.mktemp("small") / "kb")
    for size, name in enumerate("abc", 1):
        learn_task(lore, name, size=size)
    lexicon_path = tmp_path_factory.mktemp("words") / "words.csv"
    lexicon_path.write_text("text,label\ngood,pos\nbad,neg\n")
    lore.import_(lexicon_path, tags={"weight": 0})
    return lore


@contextmanager
def open_staged_catalogue(lore, head, body, *, facts="", axioms=""):
    """Yield the catalogue with the given rule instead of the built-in policy rule. Nothing is committed."""
    with lore._kb.begin_write() as store:
        store.put_rule(RuleRecord("owners-kept-apart", f"CONSTRUCT {{ {head} }} WHERE {{ {body} }}"))
        store.documents.put_triples(DocumentKind.FACTS, "facts.ttl", parse_turtle(facts, "facts.ttl"))
        store.documents.put_triples(
            DocumentKind.SCHEMA,
            "",
            {*store.documents.get_triples(DocumentKind.SCHEMA), *parse_turtle(axioms, "axioms.ttl")},
        )
        with open_catalogue(store) as catalogue:
            yield catalogue


POLICIES = {
    "a path of no steps": ("task:a <x:from>* ?s VALUES ?t { task:c }", ""),
    "another target in an inner group": (
        "{ ?s tag:size 1 . ?t tag:size 2 } UNION"
        " { { ?s tag:size 1 FILTER EXISTS { ?s lore:forbiddenFor ?t } } ?t tag:size 3 }",
        "",
    ),
    "a task inferred only from a prohibition": (
        "?g a lore:Task ; <x:of> ?s ; <x:to> ?t",
        "task:g lore:forbiddenFor task:a ; <x:of> task:a ; <x:to> task:c .",
    ),
}


@pytest.mark.parametrize(("body", "facts"), POLICIES.values(), ids=POLICIES)
def test_find_forbidden_sources_equals_full_inference(small_lore, body, facts):
    with open_staged_catalogue(small_lore, "?s lore:forbiddenFor ?t", body, facts=facts) as catalogue:
        assert [*catalogue.policy.find_forbidden_sources("c")] == ["a"]


@pytest.mark.parametrize(
    ("head", "body", "facts", "is_local"),
    [
        ("?t <x:in> ?top", "?t tag:size ?n . ?part <x:code> ?n ; <x:partOf>* ?top", "", True),
        ("<x:all> <x:has> ?t", "?t <x:partOf>* ?t", "", False),
        ("?t a <x:Warned>", "{ FILTER EXISTS { ?t tag:size 2 } } ?t a lore:Task", "", False),
        ("?l <x:size> ?n", "?t lore:hasLabel ?l ; tag:size ?n", "task:a lore:hasLabel <x:stated> .", False),
    ],
)
def test_catalogue_is_incremental_only_for_local_rules(small_lore, head, body, facts, is_local):
    with open_staged_catalogue(small_lore, head, body, facts=facts) as catalogue:
        catalogue.store_conclusions()
        with open_catalogue(catalogue.store) as reopened:
            assert reopened.is_incremental == is_local


def test_derive_all_conclusions_matches_variable_class(small_lore):
    with open_staged_catalogue(small_lore, "?c a <x:Used>", "?thing a ?c") as catalogue:
        assert "<urn:ontolore:core#Run>" in materialization.derive_all_conclusions(catalogue).conclusions


def test_derive_all_conclusions_identifies_lexicon_in_chunk(small_lore):
    options = {"facts": "task:words scope:leastFit 0.2 .", "axioms": "scope:leastFit a owl:FunctionalProperty ."}
    with open_staged_catalogue(small_lore, "?t a <x:Big>", "?t tag:size 3", **options) as catalogue:
        assert materialization.derive_all_conclusions(catalogue).contradictions == []


def test_policy_error_is_rejected_for_unevaluated_target(small_lore):
    rule = "CONSTRUCT {{ ?s lore:forbiddenFor ?t }} WHERE {{ {} tag:{} ?n . {} tag:size 1 FILTER(1 / ?n > 1) }}"
    with pytest.raises(RuleError, match="fails for"):
        small_lore.rules.add(rule.format("?t", "weight", "?s"), name="ratio")
    small_lore.rules.add(rule.format("?s", "size", "?t"), name="ratio")
    with pytest.raises(RuleError, match="fails for"):
        learn_task(small_lore, "empty", size=0)
    small_lore.rules.remove("ratio")


def test_reverting_write_of_earlier_version_removes_conclusions(small_lore):
    with small_lore._kb.begin_read() as store:
        hashes = {
            key: store.get_setting(key) for key in (PREMISES_HASH_SETTING, materialization.MATERIALIZATION_HASH_SETTING)
        }
    for kind in ("Task", "Term"):
        small_lore.rules.add(f"CONSTRUCT {{ ?x a <x:Seen{kind}> }} WHERE {{ ?x a lore:{kind} }}", name=kind.lower())
    with small_lore._kb.begin_write() as store:  # an earlier version does not update these settings
        for key, value in hashes.items():
            store.put_setting(key, value)
        store.commit(())
    small_lore.rules.remove("task", "term")
    with small_lore._kb.begin_read() as store:
        assert [fact for fact in store.documents.get_all_triples(*DocumentKind) if "x:Seen" in fact[2]] == []
