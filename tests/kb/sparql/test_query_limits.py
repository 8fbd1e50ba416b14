"""Queries, rules and imports work up to their limits, and beyond one the error names it."""

import pyoxigraph as ox
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore import limits
from ontolore.errors import InputError, QueryError, RuleError
from ontolore.kb.rdf.io import parse_turtle
from ontolore.kb.sparql.rewriting import balance_operator_chains, find_excess_nesting
from ontolore.kb.sparql.sandbox import open_sandbox
from ontolore.kb.sparql.validation import run_user_query
from ontolore.reasoner.language.parser import parse_rule

FACTS = [("<x:a>", "<x:p>", "<x:b>")]
OPERANDS = ["true", "false", "?n<2", "?n>1", "?unbound", "!BOUND(?n)", "'||('=''", "(?n<2)&&(?n>0)", "<x:a>=<x:(>"]


def build_chain_strategy(operands, operators):
    pairs = st.lists(st.tuples(st.sampled_from(operators), operands), max_size=7)
    return st.builds(
        lambda first, rest: first + "".join(operator + operand for operator, operand in rest), operands, pairs
    )


def run_query(sparql):
    with open_sandbox(FACTS) as sandbox:
        return run_user_query(sandbox, sparql)


def get_solutions(sparql):
    return sorted(str(list(row)) for row in ox.Store().query(sparql))


@given(
    st.recursive(
        build_chain_strategy(st.sampled_from(OPERANDS), ["||", "&&", " || # && (\n", " && "]),
        lambda inner: build_chain_strategy(
            inner.map("({})".format) | st.builds("COALESCE({}, {})".format, inner, inner), ["||"]
        ),
        max_leaves=4,
    )
)
def test_balance_operator_chains_preserves_expressions(expression):
    sparql = f"SELECT ?n ({expression} AS ?value) {{ VALUES ?n {{ 0 1 2 }} }}"
    assert get_solutions(balance_operator_chains(sparql, min_chain_length=3)) == get_solutions(sparql)


@given(
    build_chain_strategy(
        st.integers(0, 2).map("{{ VALUES ?n {{ {} }} }}".format), [" UNION ", "union", "UNION", " ", " MINUS "]
    ).filter(lambda text: "MINUS" not in text or "UNION" not in text.upper().partition("MINUS")[2])
)
def test_balance_operator_chains_preserves_unions(pattern):
    sparql = f"SELECT ?n {{ {pattern} }}"
    assert get_solutions(balance_operator_chains(sparql, min_chain_length=3)) == get_solutions(sparql)


def test_balance_operator_chains_bounds_depth():
    sparql = "SELECT * { " + " UNION ".join(["{ ?s ?p ?o }"] * 3_000) + " }"
    balanced_sparql = balance_operator_chains(sparql)
    assert find_excess_nesting(balanced_sparql, 12) == 1
    assert find_excess_nesting(balanced_sparql, 15) is None
    assert len(run_query(sparql)) == 3_000


def test_query_error_has_original_position():
    chain = "SELECT * { FILTER(" + "||".join(["1"] * 99)
    with pytest.raises(QueryError, match=f"column {len(chain) + 6}:"):
        run_query(chain + "||) }")


@pytest.mark.parametrize("opening_token", ["(", "STR("])
def test_query_enforces_depth_limit(opening_token):
    def build_nested_query(depth):
        return f"SELECT * {{ ?s ?p ?o\nFILTER({opening_token * (depth - 2)}1{')' * (depth - 2)}) }}"

    assert len(run_query(build_nested_query(limits.MAX_QUERY_DEPTH))) == 1
    with pytest.raises(QueryError, match="line 2: it nests deeper than the limit of 5,000"):
        run_query(build_nested_query(limits.MAX_QUERY_DEPTH + 1))


def test_parse_rule_enforces_depth_limit():
    def build_nested_query(depth):
        return f"CONSTRUCT {{ ?s a lore:Entity }} WHERE {'{' * depth} ?s lore:text 'a' {'}' * depth}"

    assert parse_rule("deep", build_nested_query(limits.MAX_RULE_DEPTH))
    with pytest.raises(RuleError, match=r"deep\.rq: it nests deeper than the limit of 200"):
        parse_rule("deep", build_nested_query(limits.MAX_QUERY_DEPTH))


@pytest.mark.parametrize(
    ("build_turtle", "message"),
    [
        (lambda: f'<x:a> <x:b> "{"a" * (limits.MAX_NODE_BYTES + 1)}" .', "a literal, name or comment is over 16 MiB"),
        (
            lambda: f"@prefix p: <x:{'a' * 20_000}> . p:a p:b {'p:c, ' * 5_000} 1 .",
            r"triple \d+: with prefixes expanded",
        ),
        (lambda: f"<x:a> <x:b> {'[ <x:b> ' * 15_000} 1 {']' * 15_000} .", "too similar to distinguish"),
    ],
    ids=["literal", "prefix", "nest"],
)
def test_parse_turtle_enforces_limits(monkeypatch, build_turtle, message):
    monkeypatch.setattr(limits, "MAX_TRIPLES_LENGTH", 10**6)
    monkeypatch.setattr(limits, "MAX_BLANK_NODE_STEPS", 10**5)
    with pytest.raises(InputError, match=rf"^big\.ttl.*{message}"):
        parse_turtle(build_turtle(), "big.ttl")
