"""Imports and queries keep their standard RDF and SPARQL semantics."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore.kb.rdf.io import parse_turtle
from ontolore.kb.sparql.sandbox import open_sandbox
from ontolore.supervisor.queries.lint import find_type_mismatches

FACTS = """<x:run> prov:endedAtTime "2024-05-01T10:00:00Z"^^xsd:dateTime ; <x:day> "2024-05-01"^^xsd:date ;
    <x:count> 3 ; <x:mixed> 3, "three" ; tag:p "P1D"^^xsd:duration ."""


def test_import_keeps_equal_blank_nodes_distinct(lore, write, tmp_path):
    order_path = write("order.ttl", "<x:o> <x:line> [ <x:price> 5 ], [ <x:price> 5 ] .")
    total_query = "SELECT (SUM(?price) AS ?total) { <x:o> <x:line>/<x:price> ?price }"
    lore.import_(order_path)
    lore.import_(order_path)
    assert lore.query(total_query)[0].total == 10
    lore.retract(order_path)
    assert lore.query(total_query)[0].total == 0


@given(st.lists(st.sampled_from(["[]", "[ <x:p> 5 ]", "[ <x:p> [ <x:q> 5 ], [ <x:q> 5 ] ]", "(5 5)"]), min_size=1))
def test_parse_turtle_keeps_every_blank_node(values):
    def parse_values(ordered_values):
        return set(parse_turtle(f"<x:o> <x:line> {', '.join(ordered_values)} .", "order.ttl"))

    triples = parse_values(values)
    assert len(triples) == sum(len(parse_values([value])) for value in values)
    assert triples == parse_values(sorted(values))


def test_run_query_preserves_duration_arithmetic():
    text = '+ "P1D"^^xsd:duration'
    with open_sandbox(parse_turtle(FACTS, "facts")) as sandbox:
        assert sandbox.run_query(f"SELECT ('{text}' AS ?text) {{}}")[0].text == text
        assert sandbox.run_query(f"ASK {{ <x:run> tag:p{text} }}")
        assert sandbox.run_query(
            'ASK { ?run <x:day> ?day ; tag:p ?span FILTER(?day + ?span = "2024-05-02"^^xsd:date) }'
        )


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ('?r prov:endedAtTime ?t FILTER(?t > "2024-01-01"^^xsd:date)', "a date and time with a date"),
        ("?r prov:endedAtTime ?t ; <x:day> ?d FILTER(?d <= ?t)", "a date with a date and time"),
        ('?r <x:day> ?d FILTER(?d IN ("2024-05-01"))', "a date with text"),
        ('?r <x:count> ?n FILTER(?n = "3")', "a number with text"),
        ('?r prov:endedAtTime ?t FILTER(xsd:date(?t) > "2024-01-01"^^xsd:date)', None),
        ("?r <x:count> ?n FILTER(?n > 2.5)", None),
        ("?r <x:mixed> ?n FILTER(?n > 2)", None),
        ("?r <x:count> ?n . ?n ^<x:count> ?s FILTER(?s = <x:run>)", None),
        ("FILTER(?unbound = 1)", None),
    ],
)
def test_find_type_mismatches_names_both_types(pattern, expected):
    with open_sandbox(parse_turtle(FACTS, "facts")) as sandbox:
        warnings = list(find_type_mismatches(sandbox, f"SELECT * {{ {pattern} }}"))
    compared_types = [warning.partition(" compares ")[2].partition(",")[0] for warning in warnings]
    assert compared_types == ([expected] if expected else [])


@pytest.mark.parametrize(
    "sparql",
    [
        'BASE <http://example.org/> ASK { ?s <p> ?o FILTER(?o = "1"^^<type>) }',
        "BASE <http://example.org/> ASK { ?s <p> ?o FILTER(?o = 1) }",
        "ASK { ?s ?p ?o FILTER(?o IN () || (?o<1)&&(?s>2) || ?o NOT IN (1, 2)) }",
        'SELECT (GROUP_CONCAT(?o; SEPARATOR = ",") AS ?all) { ?s <x:count> ?o } HAVING (COUNT(*) > 0)',
    ],
)
def test_find_type_mismatches_accepts_valid_queries(sparql):
    with open_sandbox(parse_turtle(FACTS, "facts")) as sandbox:
        sandbox.run_query(sparql)
        assert list(find_type_mismatches(sandbox, sparql)) == []


def test_query_warns_of_type_mismatch(learned):
    result = learned.query('SELECT * { ?run prov:endedAtTime ?time FILTER(?time > "2020-01-01"^^xsd:date) }')
    assert "compares a date and time with a date" in result.warnings[0]
