from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore.errors import LimitError, RuleError
from ontolore.kb.sparql.sandbox import open_sandbox
from ontolore.ontology.names import make_iri, make_literal, parse_iri, parse_value
from ontolore.reasoner.engine import Engine
from ontolore.reasoner.language.parser import parse_rule
from ontolore.reasoner.language.rule import substitute_variables
from ontolore.reasoner.program import Program

POLICY_TEMPLATE = "CONSTRUCT { ?s lore:forbiddenFor ?t }\nWHERE { ?s a lore:Task . ?t a lore:Task .\n%s }"
REACHABILITY_RULES = [
    "CONSTRUCT { ?a <x:reaches> ?c } WHERE { { ?a <x:next> ?c } UNION { ?a <x:reaches> ?b . ?b <x:next> ?c } }",
    "CONSTRUCT { ?a <x:fan> ?n } WHERE { SELECT ?a (COUNT(?b) AS ?n) { ?a <x:reaches> ?b } GROUP BY ?a }",
    "CONSTRUCT { ?a a <x:Open> } WHERE { ?a <x:fan> ?n MINUS { ?a <x:reaches> ?a } FILTER(?n > 1) }",
]


def infer_facts(rule_texts, facts):
    rule_files = [(str(index), text) for index, text in enumerate(rule_texts)]
    program = Program(rule_files, schema=())
    with open_sandbox(facts) as graph:
        return set(Engine(graph).run_plan(program.plan))


@given(st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=8))
def test_engine_matches_reference_in_any_rule_order(edges):
    reachable = set(edges)
    for _ in range(6):
        reachable |= {(a, d) for a, b in reachable for c, d in edges if b == c}
    expected = {
        f"<n:{a}>" for a, _ in reachable if (a, a) not in reachable and sum(start == a for start, _ in reachable) > 1
    }
    facts = [(f"<n:{a}>", "<x:next>", f"<n:{b}>") for a, b in edges]
    for order in permutations(REACHABILITY_RULES):
        assert {subject for subject, _, value in infer_facts(order, facts) if value == "<x:Open>"} == expected


@pytest.mark.parametrize(
    "body",
    [
        "?s <x:p> ?o, 1 ; <x:q> [ <x:p> -2.5 ] ;; .",
        "?s <x:p> ?o FILTER(?o<2&&?o>-3) # } a comment",
        "?s <x:q>/<x:p> ?o FILTER(?o IN (-2.5, 3e0))",
        "?s (<x:q>|^<x:p>)+ ?o FILTER isIRI(?o)",
        "?s <x:n> '''it's #\n{''' . ?s <x:p> ?o",
        "?s <x:p> ?o OPTIONAL { ?s <x:z> ?z } FILTER(!BOUND(?z) && NOT EXISTS { ?s <x:z> 1 })",
        "VALUES (?s ?o) { (<x:a> 1) (<x:b> UNDEF) } ?s <x:p> ?o",
        "$s <x:q> _:b . _:b <x:p> ?x BIND(?x * 2 AS ?o)",
        "?s <x:n> ?n BIND(CONCAT(COALESCE(?n, ''), '!') AS ?o)",
        "{ SELECT ?s ?o { ?s <x:p> ?o } ORDER BY ?o LIMIT 1 OFFSET 1 }",
        "{ SELECT DISTINCT ?s (GROUP_CONCAT(?n; SEPARATOR='|') AS ?o) { ?s <x:n> ?n } GROUP BY ?s HAVING(COUNT(*) > 0) }",
        "?s <x:p> ?o . ?o ^<x:p> ?s FILTER EXISTS { { ?s <x:q> [] } UNION { ?s a <x:C> } }",
    ],
)
def test_engine_matches_construct_query(body):
    text = f"PREFIX e: <x:> construct {{ ?s e:out ?o }} where {{ {body}\n}}"
    decimal = '"-2.5"^^<http://www.w3.org/2001/XMLSchema#decimal>'
    facts = [("<x:a>", "<x:p>", make_literal(1)), ("<x:a>", "<x:q>", "<x:b>"), ("<x:b>", "<x:p>", decimal)]
    facts.append(("<x:a>", "<x:n>", make_literal("it's #\n{")))
    with open_sandbox(facts) as graph:
        expected = set(graph.run_query(text).triples())
    assert expected
    assert infer_facts([text], facts) == expected


def test_build_body_binding_preserves_minus_semantics():
    (rule,) = parse_rule("r", "CONSTRUCT { ?s <x:o> ?t } WHERE { ?s <x:p> ?v MINUS { ?t <x:q> ?v } ?t <x:p> ?w }")
    with open_sandbox([("<x:a>", "<x:p>", "<x:1>"), ("<x:b>", "<x:p>", "<x:2>"), ("<x:c>", "<x:q>", "<x:1>")]) as graph:
        conclusions = [
            substitute_variables(rule.head, solution)
            for solution in graph.run_select(f"SELECT * {rule.build_body({'?t': '<x:a>'})}")
        ]
    assert conclusions == [("<x:b>", "<x:o>", "<x:a>")]


@given(st.lists(st.text(st.characters(exclude_categories=["Cs"]), min_size=1), min_size=1, max_size=2))
def test_names_round_trip_through_sandbox(names):
    with open_sandbox([(make_iri("label", *names), "<x:p>", make_literal(names[0]))]) as graph:
        (solution,) = graph.run_select(f"SELECT * {{ ?s ?p ?o VALUES ?s {{ {make_iri('label', *names)} }} }}")
    assert (parse_iri("label", solution["?s"]), parse_value(solution["?o"])) == (tuple(names), names[0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            POLICY_TEMPLATE % "?s lore:learndAt ?x",
            r"bad\.rq, line 3: unknown property lore:learndAt\. Did you mean lore:learnedAt\?",
        ),
        (POLICY_TEMPLATE % "?s tag:sectr 'media'", "line 3: unknown name tag:sectr. Did you mean tag:sector"),
        (POLICY_TEMPLATE % "?s rdfs:subclassOf ?x", "Did you mean rdfs:subClassOf"),
        (POLICY_TEMPLATE % "?s lore:name ?name FILTER(?nmae = 'x')", r"nothing binds \?nmae"),
        (POLICY_TEMPLATE % "?a lore:source ?s", "policy step.*lore:source.*applicability step"),
        (POLICY_TEMPLATE % "MINUS { ?t lore:forbiddenFor ?s }", "negation.*rule bad"),
        (POLICY_TEMPLATE % "MINUS { ?x tag:sector 'media' }", "shares no variable"),
        (POLICY_TEMPLATE % "?s lore:learnedAt ?at FILTER(?at < NOW())", "NOW.*lore:today"),
        (POLICY_TEMPLATE % "FILTER(RAND() < 0.5)", "RAND"),
        (POLICY_TEMPLATE % "?s lore:learnedAt ?at . ?c lore:today ?d FILTER(?at < ?d)", "a date and time with a date"),
        (POLICY_TEMPLATE % "?s tag:sector ?x FILTER(?x > 3)", "text with a number"),
        (POLICY_TEMPLATE % "?s lore:examples ?n FILTER(?n + 1 NOT IN (1, '2'))", "a number with text"),
        (POLICY_TEMPLATE % "?s tag:sector 3", "text with a number"),
        (POLICY_TEMPLATE % "?c lore:today ?d FILTER(?d - ?d > 30)", "a duration with a number"),
        (POLICY_TEMPLATE % "?c lore:today ?d FILTER(?d < ?d - 30)", "a date with a number"),
        (
            POLICY_TEMPLATE % "?s tag:sector ?x VALUES ?cut { 3 } FILTER(?x < ?cut)",
            r'line 3: FILTER.*fails for \?x = "\w+", \?cut = 3',
        ),
        (POLICY_TEMPLATE % "?s lore:hasLabel/lore:examples ?n FILTER((?n) > '10')", "a number with text"),
        (POLICY_TEMPLATE % "?s lore:name ?x BIND(?x * 2 AS ?n) FILTER(?n > 1)", "BIND.*fails for"),
        (POLICY_TEMPLATE % "?c lore:today ?d FILTER(?d < '2025-02-30'^^xsd:date)", "not well-formed"),
        (POLICY_TEMPLATE % "?s tag:new ?x FILTER(REGEX(?x, '^(lug'))", "not well-formed"),
        (POLICY_TEMPLATE % "{ ?s tag:sector ?x FILTER(?y = 'a') } UNION { ?s tag:owner ?x }", r"nothing binds \?y"),
        (POLICY_TEMPLATE % "{ SELECT ?s { ?s lore:examples ?n } } FILTER(?n > 1)", r"nothing binds \?n"),
        ("CONSTRUCT { ?s lore:forbiddenFor 'kettles' } WHERE { ?s a lore:Task }", "an IRI with text"),
        (POLICY_TEMPLATE % "?s ?anything ?t", "name each property"),
        (POLICY_TEMPLATE % "SERVICE <x:y> { ?a ?b ?c }", "SERVICE"),
        (POLICY_TEMPLATE % "?s lore:name", "line 3, column"),
        (POLICY_TEMPLATE % "FILTER(<x:unknown>(?s))", "not supported"),
        ("CONSTRUCT { ?t lore:mayUse ?s } WHERE { ?s a lore:Task . ?t a lore:Task }", "Only the gate"),
        ("CONSTRUCT { ?s lore:forbiddenFor ?traget } WHERE { ?s a lore:Task . ?target a lore:Task }", "does not bind"),
        ("CONSTRUCT { term:Sony lore:blockedFor ?t } WHERE { ?t a lore:Task }", "Write term:sony"),
        (
            "CONSTRUCT { ?t <x:n> ?m } WHERE { { ?t lore:examples ?n } UNION { ?t <x:n> ?n } BIND(?n + 1 AS ?m) }",
            "rule bad: no fixpoint",
        ),
    ],
)
def test_rules_add_rejects_invalid_rule(learned, text, message):
    with pytest.raises(RuleError, match=message):
        learned.rules.add(text, name="bad")
    assert "bad" not in [rule.name for rule in learned.rules.list()]


@pytest.mark.parametrize(
    "condition",
    [
        "?s tag:share 2.0",
        "?s tag:share [] MINUS { ?s tag:other ?v } MINUS { ?s tag:sector ?v FILTER(?v = 'toys') } MINUS { ?s lore:examples ?v FILTER(?v < 0) }",
        "?s a/rdfs:subClassOf* <x:Art>",
        "?s <x:genre>/skos:broaderTransitive <x:all>",
        "?s lore:examples ?n FILTER(1 / (?n - 70) > 0) FILTER(?n != 70)",
    ],
)
def test_rules_add_applies_valid_rule(learned, write, condition):
    facts = "task:films a <x:Film> ; <x:genre> <x:drama> ; tag:share 2.0 . <x:Film> rdfs:subClassOf <x:Art> ."
    learned.import_(
        write("facts.ttl", facts + "<x:all> skos:narrower <x:fiction> . <x:drama> skos:broader <x:fiction> .")
    )
    learned.rules.add(f"CONSTRUCT {{ ?s lore:forbiddenFor ?t }} WHERE {{ ?t a lore:Task . {condition} }}", name="legal")
    assert [learned.why("kettles", source=name).holds for name in ("films", "backpacks")] == [False, True]
    assert "legal does not fire" in str(learned.why("kettles", source="backpacks"))


def test_import_rejects_value_type_that_breaks_rule(learned, write):
    learned.rules.add(POLICY_TEMPLATE % "?s <x:risk> ?risk FILTER(?risk > 3)", name="risky")
    with pytest.raises(RuleError, match="mixed with text"):
        learned.import_(write("risks.ttl", 'task:films <x:risk> 1 . task:backpacks <x:risk> "5" .'))


def test_rules_add_rejects_indirect_read_of_later_step(learned):
    learned.rules.add("CONSTRUCT { ?s a <x:Used> } WHERE { ?a lore:source ?s }", name="helper")
    with pytest.raises(RuleError, match="known only in the applicability step"):
        learned.rules.add(POLICY_TEMPLATE % "?s a <x:Used>", name="bad")


def test_learn_fails_when_policy_rule_times_out(learned, sample, monkeypatch):
    numbers = " ".join(map(str, range(200)))
    slow_pattern = "?t tag:slow ?x . " + " ".join(f"VALUES ?v{index} {{ {numbers} }}" for index in range(5))
    learned.rules.add(
        POLICY_TEMPLATE % f"FILTER EXISTS {{ {slow_pattern} FILTER(?v0 + ?v1 + ?v2 + ?v3 + ?v4 + ?x < 0) }}",
        name="slow",
    )
    monkeypatch.setenv("ONTOLORE_TIME_LIMIT", "0.5")
    with pytest.raises(LimitError, match=r"rule slow.*time limit of 0\.5 s"):
        learned.learn("new", *sample["flashlights"], tags={"slow": 1})
    assert len(learned.tasks()) == 5


@pytest.mark.parametrize(
    ("sector", "expectation", "should_pass"),
    [
        ("media", "expect", True),
        ("toys", "expect_not", True),
        ("media", "expect_not", False),
        ("toys", "expect", False),
    ],
)
def test_rules_test_runs_cases_file(lore, write, no_media, sector, expectation, should_pass):
    rule_path = write("no-media.rq", no_media)
    write(
        "no-media.test.toml",
        "['films']\n"
        f"""given = 'task:a tag:sector "{sector}" . task:b tag:sector "hardware" .'\n"""
        f"{expectation} = 'task:a lore:forbiddenFor task:b .'",
    )
    results = lore.rules.test(rule_path)
    assert results.passed == should_pass
    if expectation == "expect" and not should_pass:
        assert 'found a sector "toys"' in str(results)
    assert not lore.folder.exists()
