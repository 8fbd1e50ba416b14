"""Warns of comparisons between different types in a query, for which SPARQL drops the row without an error."""

from collections.abc import Iterator

from ontolore.kb.sparql.sandbox import Sandbox
from ontolore.ontology.names import RDF, Node
from ontolore.reasoner.language.rule import is_variable
from ontolore.reasoner.language.tokenizer import Token, format_tokens, tokenize_sparql
from ontolore.reasoner.validation.type_checks import (
    DATE,
    DATE_TIME,
    LANGUAGE_TEXT,
    TEXT,
    find_comparisons,
    get_value_type,
    infer_type,
)

_SAMPLE_SIZE = 100  # values of a property from which its type is inferred
_MAX_PROPERTIES = 32


def find_type_mismatches(graph: Sandbox, sparql: str) -> Iterator[str]:
    """Find the comparisons in a query whose operands have different types.

    Args:
        graph: The graph from which the types of properties are sampled.
        sparql: A syntactically valid query.

    Yields:
        A warning with the line, the two types and a remedy.
    """
    try:
        tokens = tokenize_sparql(sparql)
        comparisons = list(find_comparisons(tokens))
        compared = {token.text for left, _, right in comparisons for token in (*left, *right)}
        types = _infer_variable_types(graph, tokens, set(filter(is_variable, compared)))
    except SyntaxError:  # the tokeniser does not resolve relative IRIs against BASE
        return
    for left, operator, right in comparisons:
        left_type = infer_type(left, types)
        right_type = infer_type(right, types)
        if left_type is None or right_type is None or left_type == right_type:
            continue
        if {left_type, right_type} == {DATE, DATE_TIME}:
            remedy = 'Write the date as a dateTime, such as "2030-01-31T00:00:00Z"^^xsd:dateTime.'
        elif {left_type, right_type} == {TEXT, LANGUAGE_TEXT}:
            remedy = "Compare STR() of both sides."
        else:
            remedy = "Use the same type on both sides."
        comparison = format_tokens([*left, operator, *right], {})
        yield (
            f"line {operator.line}: {comparison} compares {left_type} with {right_type},"
            f" so its result does not depend on their values. {remedy}"
        )


def _infer_variable_types(graph: Sandbox, tokens: list[Token], variables: set[str]) -> dict[str, str]:
    """Return the type of each variable whose properties, in the patterns that bind it, have values of one type."""
    properties: dict[str, set[Node]] = {}
    for previous, predicate, value in zip(tokens, tokens[1:], tokens[2:], strict=False):
        is_last_step = predicate.kind == "iri" and previous.text not in ("^", "|", "!", "GRAPH")
        if is_last_step and value.text in variables and predicate.text != RDF.type:
            properties.setdefault(value.text, set()).add(predicate.text)
    sampled = sorted(set[Node]().union(*properties.values()))[:_MAX_PROPERTIES]
    queries = [("query", f"SELECT ?value {{ ?subject {node} ?value }} LIMIT {_SAMPLE_SIZE}") for node in sampled]
    samples = dict(zip(sampled, graph.run_selects(queries), strict=True))
    types = {}
    for variable, nodes in properties.items():
        value_types = {get_value_type(row["?value"]) for node in nodes for row in samples.get(node, ())}
        value_type = value_types.pop() if len(value_types) == 1 else None
        if value_type:
            types[variable] = value_type
    return types
