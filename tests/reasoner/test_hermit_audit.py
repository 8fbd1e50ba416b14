import shutil

import pytest

from ontolore.errors import LimitError, OntoloreError
from ontolore.reasoner.hermit_audit import audit_with_hermit

from .closure import CORE_TRIPLES, parse_example
from .contradictions import CONTRADICTIONS

OWL_DL_CASES = [case for case in CONTRADICTIONS if case.is_owl_dl]
requires_java = pytest.mark.skipif(not shutil.which("java"), reason="HermiT needs Java")


@requires_java
@pytest.mark.parametrize("case", OWL_DL_CASES, ids=lambda case: case.name)
def test_audit_finds_contradiction(case):
    triples = parse_example(case.inconsistent_turtle)
    if "lore:" in case.inconsistent_turtle:
        triples += CORE_TRIPLES
    assert audit_with_hermit(triples)


@requires_java
def test_audit_accepts_consistent_graphs():
    text = "\n".join(case.consistent_turtle for case in OWL_DL_CASES)
    assert audit_with_hermit(CORE_TRIPLES + parse_example(text)) == []


@requires_java
def test_audit_accepts_unusual_terms_and_ignores_imports(tmp_path):
    imported_file = tmp_path / "imported.ttl"
    imported_file.write_text("<x:a> a <http://www.w3.org/2002/07/owl#Nothing> .")
    text = rf"""
        ex:mine a owl:Ontology ; owl:imports <{imported_file.as_uri()}> .
        term:苦情 lore:text "苦情 \"x\" \\ \n\u0001👍" . term:a%20b lore:text "a\\" .
        task:a lore:learnedAt "2020-01-01T00:00:00.123456Z"^^xsd:dateTime ; tag:term "P1D"^^xsd:duration ;
            ex:buyers ([ ex:city "Bern"@de ]) . polarity:a lore:strength "NaN"^^xsd:double .
    """
    assert audit_with_hermit(CORE_TRIPLES + parse_example(text)) == []


@requires_java
def test_audit_checks_axioms_outside_owl_rl():
    text = """
        ex:Pet rdfs:subClassOf [ owl:unionOf (ex:Cat ex:Dog) ] . ex:Fish owl:disjointWith ex:Cat, ex:Dog .
        ex:nemo a ex:Pet, ex:Fish .
    """
    assert audit_with_hermit(parse_example(text))


@requires_java
def test_audit_rejects_graph_outside_owl_dl():
    with pytest.raises(OntoloreError, match=r"cannot audit.*example.org/before"):
        audit_with_hermit(parse_example("ex:before a owl:TransitiveProperty, owl:IrreflexiveProperty ."))


@requires_java
def test_audit_raises_on_timeout():
    with pytest.raises(LimitError, match="did not finish"):
        audit_with_hermit(CORE_TRIPLES, timeout=0.01)


def test_audit_reports_missing_java(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OntoloreError, match="needs Java"):
        audit_with_hermit(CORE_TRIPLES)
