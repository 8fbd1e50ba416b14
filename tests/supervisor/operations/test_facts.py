import pytest
import rdflib

from ontolore import Lore
from ontolore.errors import InconsistentError, InputError

from ...reasoner.contradictions import CONTRADICTIONS

EX_PREFIX = "@prefix ex: <http://example.org/> .\n"
FORMATS = ["ttl", "nt", "jsonld", "rdf"]


@pytest.mark.parametrize("case", CONTRADICTIONS, ids=lambda case: case.name)
def test_import_rejects_contradiction_with_proof(lore, write, case):
    lore.import_(write("start.ttl", EX_PREFIX + "ex:a ex:b ex:c ."))
    before = lore.export(format="ntriples")
    with pytest.raises(InconsistentError) as error_info:
        lore.import_(write("bad.ttl", case.inconsistent_turtle))
    assert any(all(text in proof.text for text in case.axiom_substrings) for proof in error_info.value.contradictions)
    assert lore.export(format="ntriples") == before
    lore.import_(write("good.ttl", case.consistent_turtle))
    assert lore.export(format="ntriples") != before


def test_axiom_constrains_later_tag_and_learn(learned, sample, write):
    axioms = """ex:Media owl:equivalentClass [ owl:onProperty tag:sector ; owl:hasValue "media" ] .
    task:kettles a ex:Device . ex:Device owl:disjointWith ex:Media ."""
    learned.import_(write("axioms.ttl", EX_PREFIX + axioms))
    with pytest.raises(InconsistentError, match=r'(?s)disjointWith.*kettles sector "media"'):
        learned.tag("kettles", sector="media")
    learned.import_(
        write("few.ttl", "lore:Task rdfs:subClassOf [ owl:onProperty lore:mayUse ; owl:maxCardinality 4 ] .")
    )
    with pytest.raises(InconsistentError, match="max"):
        learned.learn("flashlights", *sample["flashlights"])
    assert len(learned.tasks()) == 5


def test_check_tries_file_without_importing(learned, write):
    result = learned.check(write("bad.ttl", "task:films a lore:Term ."))
    assert not result
    assert "films a lore:Term" in str(result)
    assert learned.check()


def test_check_deep_agrees_with_hermit(learned, write):
    assert learned.check(deep=True).audit == []
    assert learned.check(write("bad.ttl", "task:films a lore:Term ."), deep=True).audit


def test_conclusions_follow_import_and_retract(learned, write):
    facts = write("rivals.ttl", EX_PREFIX + "task:films ex:rivalOf task:kettles .")
    learned.import_(
        write("axioms.ttl", EX_PREFIX + "ex:rivalOf a owl:SymmetricProperty ; rdfs:subPropertyOf lore:forbiddenFor .")
    )
    learned.import_(facts)
    proof = learned.why("films", source="kettles")
    assert not proof.holds
    assert "SymmetricProperty" in str(proof)
    assert learned.query("ASK { GRAPH lore:inferred { task:kettles <http://example.org/rivalOf> task:films } }")
    learned.retract(facts)
    assert learned.why("films", source="kettles").holds
    assert not learned.query("ASK { ?a <http://example.org/rivalOf> ?b }")


@pytest.mark.parametrize("extension", FORMATS)
def test_ontology_round_trips_through_editor(learned, write, tmp_path, extension):
    learned.import_(write("mine.ttl", EX_PREFIX + "ex:A rdfs:subClassOf ex:B , ex:C . task:films a ex:A ."))
    path = tmp_path / f"ontology.{extension}"
    learned.export(path, ontology=True)
    syntax = {"rdf": "xml", "jsonld": "json-ld"}.get(extension, extension)
    edited = rdflib.Graph().parse(path, format=syntax)
    edited.remove((None, rdflib.RDFS.subClassOf, rdflib.URIRef("http://example.org/B")))
    edited.serialize(path, format=syntax, encoding="utf-8")
    assert learned.import_(path, replace=True).summary.endswith("0 triples added, 1 removed.")
    classes = {row.c for row in learned.query("SELECT ?c { task:films a ?c }")}
    assert "http://example.org/C" in classes
    assert "http://example.org/B" not in classes


@pytest.mark.parametrize("extension", FORMATS)
def test_export_imports_into_same_or_new_kb(learned, sample, write, tmp_path, extension):
    learned.import_(write("near.ttl", EX_PREFIX + "ex:a lore:similarity 0.69999996 ."))
    before = learned.export(format="ntriples")
    other_lore = Lore(tmp_path / "other")
    path = tmp_path / f"all.{extension}"
    learned.export(path)
    learned.import_(path)
    assert learned.export(format="ntriples") == before
    other_lore.import_(path)
    similarity_query = "SELECT ?x { ?a lore:similarity ?x } ORDER BY ?x"
    assert list(other_lore.query(similarity_query)) == list(learned.query(similarity_query))
    assert not other_lore.query("ASK { <http://example.org/a> lore:similarity ?x FILTER(?x >= 0.7) }")
    assert other_lore.learn("kettles", *sample["backpacks"]).granted == []


def test_stated_polarity_retrains_only_its_task(learned, write):
    assert learned.predict("kettles", "loud").labels == ["negative"]
    for turtle in (
        "term:Loud lore:signals label:kettles:positive .",
        "[] lore:task task:kettles ; lore:term term:loud ; lore:label lore:Positive .",
    ):
        facts = write("loud.ttl", turtle)
        assert learned.import_(facts).retrained == ["kettles"]
        assert learned.predict("kettles", "loud").labels == ["positive"]
        assert learned.explain("kettles", "loud").terms[0].note == "stated"
        learned.retract(facts)
        assert learned.predict("kettles", "loud").labels == ["negative"]


def test_label_matches_enable_transfer(learned, sample, write):
    texts, labels = sample["flashlights"]
    learned.learn("torches", texts, [{"positive": "👍", "negative": "👎"}[label] for label in labels])
    assert "skos:exactMatch" in str(learned.why("torches", source="kettles"))
    positive_label = "label:torches:%F0%9F%91%8D"
    negative_label = "<urn:ontolore:label:torches:👎>"
    learned.import_(
        write(
            "match.ttl",
            f"{positive_label} skos:exactMatch lore:Positive . {negative_label} skos:broadMatch lore:Negative .",
        )
    )
    assert learned.predict("torches", ["sturdy and reliable", "flimsy junk"]).labels == ["👍", "👎"]


def test_lexicon_is_gated_source(lore, sample, write, no_media):
    words = {
        "positive": "sturdy reliable excellent great love resplendent",
        "negative": "flimsy broke waste poor cheap execrable",
    }
    rows = "".join(f"{word},{label}\n" for label, label_words in words.items() for word in label_words.split())
    lore.import_(write("words.csv", "term,label\n" + rows), tags={"sector": "media"})
    assert lore.learn("kettles", *sample["kettles"], tags={"sector": "hardware"}).granted == ["words"]
    assert lore.predict("kettles", ["resplendent", "execrable"]).labels == ["positive", "negative"]
    lore.rules.add(no_media, name="no-media")
    assert lore.predict("kettles", "resplendent").evidence == [False]


@pytest.mark.parametrize(
    ("turtle", "message"),
    [
        ("\ntask:films lore:forbidenFor task:kettles .", r"facts\.ttl, line 2: unknown property.*lore:forbiddenFor"),
        ("term:loud lore:signals label:kettles:positiv .", "unknown label.*label:kettles:positive"),
        ("task:kettles lore:mayUse task:films .", "only Ontolore itself"),
        ('task:films tag:sector "toys" .', "one value"),
        ("", "no triples"),
    ],
)
def test_import_rejects_invalid_facts(learned, write, turtle, message):
    with pytest.raises(InputError, match=message):
        learned.import_(write("facts.ttl", turtle))


def test_import_warns_of_unsupported_axiom(learned, write):
    result = learned.import_(
        write("a.ttl", EX_PREFIX + "ex:A rdfs:subClassOf [ owl:onProperty ex:p ; owl:minCardinality 2 ] .")
    )
    assert any("not used" in warning and "min" in warning for warning in result.warnings)


def test_axiom_reads_but_cannot_infer_grants(learned, no_media, write):
    learned.rules.add(no_media, name="no-media")
    axioms = """ex:feeds owl:inverseOf lore:mayUse . task:films ex:feeds task:kettles .
    ex:Borrower owl:equivalentClass [ owl:intersectionOf (lore:Task [ owl:onProperty lore:mayUse ; owl:someValuesFrom lore:Task ]) ] ."""
    assert "nothing may infer lore:mayUse" in str(learned.import_(write("a.ttl", EX_PREFIX + axioms)))
    assert learned.query("ASK { task:kettles <http://example.org/feeds> task:films ; a <http://example.org/Borrower> }")
    assert not learned.query("ASK { task:kettles lore:mayUse task:films }")


def test_import_replace_removes_obsolete_tags(learned, write):
    learned.import_(write("tags.ttl", 'task:films tag:licence "MIT" . task:kettles tag:licence "MIT" .'))
    learned.import_(write("tags.ttl", 'task:kettles tag:licence "MIT" .'), replace=True)
    assert [(task.name, task.tags["sector"]) for task in learned.tasks() if "licence" in task.tags] == [
        ("kettles", "hardware")
    ]


def test_import_rejects_term_with_two_labels(learned, write):
    with pytest.raises(InputError, match="more than one label of kettles"):
        learned.import_(write("both.ttl", "term:loud lore:signals label:kettles:positive, label:kettles:negative ."))
