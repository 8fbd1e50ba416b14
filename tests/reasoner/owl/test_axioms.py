import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore.ontology.names import OWL, RDF, RDFS, make_literal
from ontolore.reasoner.owl import vocabulary
from ontolore.reasoner.owl.axioms import compile_axioms, split_schema

from ..closure import CORE_TRIPLES, Closure, parse_example
from ..contradictions import CONTRADICTIONS

# Name -> (axioms, facts, all entailed facts).
ENTAILMENTS = {
    "subclass": ("ex:A rdfs:subClassOf ex:B . ex:B rdfs:subClassOf ex:C .", "ex:a a ex:A .", "ex:a a ex:B, ex:C ."),
    "equivalent classes": (
        "ex:A owl:equivalentClass ex:B .",
        "ex:a a ex:A . ex:b a ex:B .",
        "ex:a a ex:B . ex:b a ex:A .",
    ),
    "subproperty": ("ex:p rdfs:subPropertyOf ex:q .", "ex:a ex:p 1 ; ex:q 2 .", "ex:a ex:q 1 ."),
    "equivalent properties": ("ex:p owl:equivalentProperty ex:q .", "ex:a ex:p 1 ; ex:q 2 .", "ex:a ex:q 1 ; ex:p 2 ."),
    "inverse": ("ex:p owl:inverseOf ex:q .", "ex:a ex:p ex:b ; ex:q ex:c .", "ex:b ex:q ex:a . ex:c ex:p ex:a ."),
    "symmetric, never from a literal": ("ex:p a owl:SymmetricProperty .", "ex:a ex:p ex:b, 1 .", "ex:b ex:p ex:a ."),
    "transitive": ("ex:p a owl:TransitiveProperty .", "ex:a ex:p ex:b . ex:b ex:p ex:c .", "ex:a ex:p ex:c ."),
    "chain with an inverse": (
        "ex:r owl:propertyChainAxiom (ex:q [ owl:inverseOf ex:p ]) .",
        "ex:a ex:q ex:b . ex:c ex:p ex:b .",
        "ex:a ex:r ex:c .",
    ),
    "domain and range": (
        "ex:p rdfs:domain ex:A ; rdfs:range ex:B .",
        "ex:a ex:p ex:b .",
        "ex:a a ex:A . ex:b a ex:B .",
    ),
    "has value, both ways": (
        'ex:A owl:equivalentClass [ owl:intersectionOf (ex:B [ owl:onProperty ex:p ; owl:hasValue "x" ]) ] .',
        'ex:a a ex:A . ex:b a ex:B ; ex:p "x" . ex:c ex:p "x" .',
        'ex:a a ex:B ; ex:p "x" . ex:b a ex:A .',
    ),
    "has value, by value": (
        "[ owl:onProperty ex:p ; owl:hasValue 2 ] rdfs:subClassOf ex:A .",
        'ex:a ex:p 2.0 . ex:b ex:p 2e0 . ex:c ex:p "2" .',
        "ex:a a ex:A .",
    ),
    "some values, nested": (
        "[ owl:onProperty ex:p ; owl:someValuesFrom [ owl:unionOf (ex:B [ owl:oneOf (ex:z) ]) ] ]"
        "rdfs:subClassOf ex:A .",
        "ex:a ex:p ex:y . ex:y a ex:B . ex:b ex:p ex:z . ex:c ex:p ex:x .",
        "ex:a a ex:A . ex:b a ex:A .",
    ),
    "some values of a data range": (
        "[ owl:onProperty ex:ends ; owl:someValuesFrom [ owl:onDatatype xsd:date ;"
        'owl:withRestrictions ([ xsd:maxExclusive "2020-01-01"^^xsd:date ]) ] ] rdfs:subClassOf ex:Expired .',
        'ex:a ex:ends "2019-12-31"^^xsd:date . ex:b ex:ends "2020-01-01"^^xsd:date, 3 .',
        "ex:a a ex:Expired .",
    ),
    "all values": (
        "ex:A rdfs:subClassOf [ owl:onProperty ex:p ; owl:allValuesFrom ex:B ] .",
        "ex:a a ex:A ; ex:p ex:b . ex:c ex:p ex:d .",
        "ex:b a ex:B .",
    ),
    "enumeration on the class itself": ("ex:A owl:oneOf (ex:a ex:b) .", "", "ex:a a ex:A . ex:b a ex:A ."),
    "an individual's class expression": (
        "ex:a a [ owl:onProperty ex:p ; owl:hasValue ex:b ] .",
        "",
        "ex:a ex:p ex:b .",
    ),
}

# Axiom -> substring of the expected message.
UNSUPPORTED = {
    "ex:A rdfs:subClassOf [ owl:onProperty ex:p ; owl:minCardinality 2 ] .": "min 2",
    "ex:A rdfs:subClassOf [ owl:onProperty ex:p ; owl:cardinality 1 ] .": "min 1) is not enforced",
    "ex:A rdfs:subClassOf [ owl:onProperty ex:p ; owl:someValuesFrom lore:Task ] .": "some lore:Task",
    "ex:A owl:equivalentClass [ owl:unionOf (lore:Task lore:Term) ] .": "(lore:Task or lore:Term) is not enforced",
    "[ owl:onProperty ex:p ; owl:allValuesFrom lore:Task ] rdfs:subClassOf ex:A .": "only lore:Task",
    "[ owl:complementOf lore:Task ] rdfs:subClassOf ex:A .": "not lore:Task",
    "ex:A rdfs:subClassOf [ owl:onProperty ex:p ; owl:hasSelf true ] .": "owl:hasSelf",
    "owl:Thing rdfs:subClassOf ex:A .": "everything",
    "ex:p a owl:ReflexiveProperty .": "owl:ReflexiveProperty",
    "lore:Task owl:hasKey (lore:name) .": "lore:Task owl:hasKey (lore:name)",
    "task:a owl:sameAs task:b .": "task:a owl:sameAs task:b",
    "ex:mine owl:imports ex:theirs .": "owl:imports",
    '[] a <http://www.w3.org/2003/11/swrl#Imp> ; rdfs:label "uncle" .': 'SWRL rule "uncle"',
    "ex:A rdfs:subclassOf ex:B .": "Did you mean rdfs:subClassOf",
    "ex:A owl:subClassOf ex:B .": "Did you mean rdfs:subClassOf?",
    "ex:p a owl:FunctionnalProperty .": "Did you mean owl:FunctionalProperty",
    "ex:p rdfs:range xsd:strng .": "Did you mean xsd:string",
    'ex:p rdfs:range [ owl:onDatatype xsd:string ; owl:withRestrictions ([ xsd:pattern "a+" ]) ] .': "xsd:pattern",
    "ex:p rdfs:subPropertyOf rdf:type .": "rdf:type is not supported here",
    "ex:p rdfs:domain xsd:string .": "expected a class, but found a datatype",
    "ex:p owl:maxCardinality 1 .": "needs owl:onProperty",
    'ex:A rdfs:subClassOf "B" .': "is a literal",
    "ex:A rdfs:subClassOf [ owl:onProperty ex:p ; owl:maxCardinality -1 ] .": "not a count",
    "ex:A rdfs:subClassOf [ owl:onProperty ex:p ; owl:maxQualifiedCardinality 1 ] .": "owl:onClass",
    "ex:A owl:unionOf ex:B .": "well-formed list",
    "ex:A owl:unionOf _:loop . _:loop rdf:first ex:B ; rdf:rest _:loop .": "well-formed list",
    "ex:A rdfs:subClassOf _:me . _:me owl:complementOf _:me .": "is cyclic",
}

# (data range, valid values, invalid values)
RANGES = [
    ("xsd:integer", '1, -1.0, "7"^^xsd:byte', '1.5, 1e0, "1", true'),
    ("xsd:decimal", "1, 1.5", '1.5e0, "1.5"^^xsd:float'),
    ("xsd:double", "1e0", '1, 0.5, "1"^^xsd:float'),
    ("xsd:unsignedByte", "0, 255", "-1, 256"),
    ("xsd:unsignedLong", "9223372036854775807", "-1"),
    ("xsd:string", '"a", "a"^^xsd:token', '"a"@en, 1, ex:a'),
    ("xsd:token", '"a b"', '" a", "a  b", "a\\nb"'),
    ("rdf:PlainLiteral", '"a", "a"@en', "1"),
    ("rdfs:Literal", '1, "a"@en', "ex:a"),
    ("xsd:date", '"2020-01-01"^^xsd:date', '"2020-01-01", "2020-01-01T00:00:00"^^xsd:dateTime'),
    ("xsd:dateTimeStamp", '"2020-01-01T00:00:00Z"^^xsd:dateTime', '"2020-01-01T00:00:00"^^xsd:dateTime'),
    ("[ owl:onDatatype xsd:string ; owl:withRestrictions ([ xsd:maxLength 2 ]) ]", '"苦情", ""', '"abc"'),
    ("[ owl:unionOf (xsd:boolean [ owl:oneOf (1 2) ]) ]", "true, 2.0", "3, 2e0"),
    ("[ owl:datatypeComplementOf xsd:string ]", "1", '"a", ex:a'),
]


@pytest.mark.parametrize("name", ENTAILMENTS)
def test_inferences_match_entailments(name):
    axioms, facts, expected = ENTAILMENTS[name]
    closure = Closure(parse_example(axioms + facts))
    assert closure.inferred == set(parse_example(expected))
    assert not closure.axioms.unsupported


@pytest.mark.parametrize("case", CONTRADICTIONS, ids=lambda case: case.name)
def test_constraints_detect_only_contradictions(case):
    closure = Closure(CORE_TRIPLES + parse_example(case.inconsistent_turtle))
    violating_facts = [
        facts for axiom, facts in closure.violations.items() if all(text in axiom for text in case.axiom_substrings)
    ]
    assert violating_facts
    assert violating_facts[0] <= closure.facts
    assert not Closure(CORE_TRIPLES + parse_example(case.consistent_turtle)).violations


@pytest.mark.parametrize(("data_range", "valid_values", "invalid_values"), RANGES)
def test_range_compares_by_owl_value(data_range, valid_values, invalid_values):
    closure = Closure(
        parse_example(f"ex:p rdfs:range {data_range} . ex:good ex:p {valid_values} . ex:bad ex:p {invalid_values} .")
    )
    assert list(closure.violations.values()) == [set(parse_example(f"ex:bad ex:p {invalid_values} ."))]


def test_constraints_report_only_ill_formed_literals():
    ill_formed = '"x"^^xsd:double, "yes"^^xsd:boolean, "2020-01-01"^^xsd:dateTime, "3"^^xsd:integr, "1.5"^^xsd:int'
    well_formed = (
        '"P1D"^^xsd:duration, "2020"^^xsd:gYear, "x"^^ex:code, "x"@en, "NaN"^^xsd:double, true, "x"^^xsd:anyURI'
    )
    closure = Closure(parse_example(f"ex:a ex:p {ill_formed}, {well_formed}, ex:b ."))
    assert list(closure.violations.values()) == [set(parse_example(f"ex:a ex:p {ill_formed} ."))]


@given(limit=st.integers(0, 5), members=st.sets(st.integers(0, 6)), non_members=st.sets(st.integers(7, 9)))
def test_max_cardinality_counts_distinct_qualified_values(limit, members, non_members):
    union = "[ owl:unionOf (ex:A ex:B) ]"
    text = f"ex:a a [ owl:onProperty ex:p ; owl:maxQualifiedCardinality {limit} ; owl:onClass {union} ] ."
    text += "".join(f"ex:v{number} a ex:A, ex:B ." for number in members)
    text += "".join(f"ex:a ex:p ex:v{number} ." for number in members | non_members)
    assert bool(Closure(parse_example(text)).violations) == (len(members) > limit)


@pytest.mark.parametrize("text", UNSUPPORTED)
def test_compile_axioms_reports_unsupported_axiom(text):
    (message,) = compile_axioms(parse_example(text)).unsupported
    assert UNSUPPORTED[text] in message


def test_equivalence_compiles_supported_direction():
    closure = Closure(
        parse_example(
            "ex:A owl:equivalentClass [ owl:intersectionOf (ex:B [ owl:onProperty ex:p ; owl:someValuesFrom ex:C ]) ] ."
            "ex:a a ex:A . ex:b a ex:B ; ex:p [ a ex:C ] ."
        )
    )
    assert closure.inferred == set(parse_example("ex:a a ex:B . ex:b a ex:A ."))
    assert len(closure.axioms.unsupported) == 1


def test_axiom_name_uses_manchester_syntax():
    text = (
        'lore:Lexicon rdfs:subClassOf [ owl:intersectionOf ([ owl:onProperty tag:a ; owl:hasValue "b" ] lore:Task) ] .'
    )
    axioms = {rule.axiom for rule in compile_axioms(parse_example(text)).inferences}
    assert axioms == {'lore:Lexicon rdfs:subClassOf (lore:Task and tag:a value "b")'}


def test_core_ontology_is_supported_and_consistent():
    closure = Closure(CORE_TRIPLES)
    _, facts = split_schema(CORE_TRIPLES)
    assert facts == []
    assert closure.axioms.unsupported == ()
    assert closure.violations == {}


def test_compile_axioms_ignores_editor_declarations():
    original = "ex:A rdfs:subClassOf [ owl:intersectionOf (ex:B [ owl:onProperty ex:p ; owl:maxCardinality 2 ]) ] ."
    saved = """
        ex:mine a owl:Ontology ; owl:versionIRI ex:v1 . xsd:date a rdfs:Datatype . owl:Thing a owl:Class .
        rdfs:comment a owl:AnnotationProperty . ex:p rdfs:subPropertyOf owl:topObjectProperty .
        ex:B a owl:Class ; rdfs:subClassOf owl:Thing ; rdfs:label "B"^^xsd:string . ex:a a owl:NamedIndividual .
        [] a owl:Axiom ; owl:annotatedSource ex:B ; owl:annotatedProperty rdfs:subClassOf ;
            owl:annotatedTarget owl:Thing ; rdfs:comment "why" .
        [] a owl:AllDifferent ; owl:distinctMembers (ex:a ex:b) .
        ex:A a owl:Class ; rdfs:subClassOf [ a owl:Class ; owl:intersectionOf (
            [ a owl:Restriction ; owl:onProperty ex:p ; owl:maxCardinality "2"^^xsd:nonNegativeInteger ] ex:B ) ] .
    """
    assert compile_axioms(parse_example(saved)) == compile_axioms(parse_example(original))


def test_split_schema_separates_facts():
    schema = parse_example("""
        ex:Toy rdfs:subClassOf [ owl:onProperty ex:like ; owl:hasValue task:Baby ] ; rdfs:label "toy" ; ex:note "new" .
        task:Baby a owl:NamedIndividual ; owl:sameAs task:Infant .
        ex:Spam a skos:Concept, owl:NamedIndividual ; skos:prefLabel "spam" ; skos:broader lore:Negative .
    """)
    facts = parse_example("""
        task:Baby a ex:Toy ; rdfs:comment "ours" ; tag:sector "toys" ; ex:buyers ([ a ex:Shop ] ex:acme) .
        label:Mail:junk a skos:Concept ; skos:exactMatch ex:Spam . ex:acme a owl:NamedIndividual .
    """)
    assert split_schema(facts + schema) == (schema, facts)


def test_long_lists_compile_to_few_constraints():
    names = " ".join(f"ex:n{number}" for number in range(5000))
    text = f"[] a owl:AllDisjointClasses ; owl:members ({names}) . ex:p rdfs:range [ owl:oneOf ({names}) ] ."
    closure = Closure(parse_example(text + "ex:a a ex:n1, ex:n4000 ; ex:p ex:n7, ex:stranger ."))
    assert len(closure.axioms.constraints) < 10
    assert set().union(*closure.violations.values()) == set(
        parse_example("ex:a a ex:n1, ex:n4000 ; ex:p ex:stranger .")
    )


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("[ owl:onProperty ex:p ; owl:someValuesFrom " * 400 + "ex:B" + " ]" * 400, "nests over"),
        (
            "".join(f"_:n{n} owl:unionOf (_:n{n + 1} _:n{n + 1}) ." for n in range(25)) + "_:n25 owl:oneOf (1) . _:n0",
            "parts",
        ),
        ("[ owl:intersectionOf (" + "".join(f"[ owl:unionOf (ex:A{n} ex:B{n}) ]" for n in range(40)) + ") ]", "ways"),
    ],
    ids=["deep", "shared", "wide"],
)
def test_compile_axioms_reports_oversized_expression(text, reason):
    (message,) = compile_axioms(parse_example(f"{text} rdfs:subClassOf ex:A .")).unsupported
    assert reason in message


_RESOURCES = st.sampled_from(["<x:a>", "<x:b>", "_:m", "_:n", OWL.Thing, RDF.nil])
_VALUES = _RESOURCES | st.sampled_from([make_literal(1), make_literal("a"), *sorted(vocabulary.KNOWN_TERMS)])
_PREDICATES = (
    vocabulary.DEFINITIONS | vocabulary.CONSTRUCTORS | vocabulary.AXIOM_PARTS | {RDF.first, RDF.rest, RDFS.label}
)
_NOISE = st.lists(st.tuples(_RESOURCES, st.just(RDF.type) | st.sampled_from(sorted(_PREDICATES)), _VALUES), max_size=20)


@given(case=st.sampled_from(CONTRADICTIONS), noise=_NOISE, data=st.data())
def test_compile_axioms_ignores_order_and_facts(case, noise, data):
    shuffled = data.draw(st.permutations(parse_example(case.inconsistent_turtle)))
    triples = shuffled[1:] + noise  # corrupt the ontology: drop one triple and add random ones
    axioms = Closure(triples).axioms
    assert axioms == compile_axioms(reversed(triples)) == compile_axioms(split_schema(triples)[0])
    assert not any("_:" in node for rule in axioms.inferences for pattern in rule.patterns for node in pattern)
