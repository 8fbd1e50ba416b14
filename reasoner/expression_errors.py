"""Detects expressions that raise an error on the data.

SPARQL treats such an expression as false, so a policy rule would silently forbid nothing.
"""

from collections.abc import Mapping

from ontolore.errors import RuleError
from ontolore.kb.sparql.sandbox import Sandbox
from ontolore.ontology.names import Node, format_node
from ontolore.reasoner.language.rule import Condition, Rule, build_group_pattern
from ontolore.reasoner.language.tokenizer import Token, format_tokens, serialize_tokens


def validate_expressions(graph: Sandbox, rule: Rule, values: Mapping[str, Node]) -> None:
    """Check that a rule's FILTER and BIND expressions can be evaluated on a graph.

    Args:
        graph: The data to evaluate the expressions on.
        rule: The rule to check.
        values: Variable bindings that restrict the matches to check.

    Raises:
        RuleError: If an expression fails for a match that no other FILTER excludes.
    """
    expressions = _select_checked_expressions(rule)
    if not expressions:
        return
    query = _build_failure_query(rule, expressions, values)
    solutions = graph.run_selects([(rule.title, query)])[0]
    if not solutions:
        return
    solution = solutions[0]
    failed = next(
        expression for index, expression in enumerate(expressions) if format_node(solution[f"?_fails{index}"]) == "true"
    )
    inputs = ", ".join(f"{name} = {format_node(solution[name])}" for name in _get_input_variables(failed))
    detail = f" for {inputs}" if inputs else ""
    raise RuleError(
        f"{rule.name}.rq, line {failed.tokens[0].line}: {format_tokens(failed.tokens, {})} fails{detail}."
        " Check that the operand types match, and that literals and regular expressions are well-formed."
    )


def _select_checked_expressions(rule: Rule) -> list[Condition]:
    expressions = [condition for condition in rule.conditions if condition.kind == "filter" and not condition.patterns]
    if not rule.keywords & {"BOUND", "COALESCE"}:  # these show that the author expects a BIND to fail
        expressions += [
            condition for condition in rule.conditions if condition.tokens and condition.tokens[0].text == "BIND"
        ]
    return expressions


def _build_failure_query(rule: Rule, expressions: list[Condition], values: Mapping[str, Node]) -> str:
    """Return a query for one match on which an expression fails. `?_failsN` is true if expression N does."""
    conditions = [condition for condition in rule.conditions if condition.kind != "filter"]
    for condition in rule.conditions:
        if condition.kind == "filter":  # relaxed, so that it keeps the matches on which it fails
            expression = serialize_tokens(condition.tokens[1:])
            conditions.append(Condition("filter", f"FILTER(COALESCE(IF({expression}, true, false), true))"))
    failure_tests = [_build_failure_test(expression) for expression in expressions]
    conditions.append(Condition("filter", f"FILTER({' || '.join(failure_tests)})"))
    body = build_group_pattern(tuple(conditions), values)
    flags = " ".join(f"BIND({test} AS ?_fails{index})" for index, test in enumerate(failure_tests))
    return f"SELECT * {{ {body} {flags} }} LIMIT 1"


def _build_failure_test(condition: Condition) -> str:
    bound = "".join(f"BOUND({variable}) && " for variable in _get_input_variables(condition))
    if condition.kind == "filter":
        return f"({bound}!COALESCE(IF({serialize_tokens(condition.tokens[1:])}, true, true), false))"
    return f"({bound}!BOUND({condition.tokens[-2].text}))"


def _get_input_variables(condition: Condition) -> list[str]:
    tokens: tuple[Token, ...] = condition.tokens if condition.kind == "filter" else condition.tokens[:-2]
    return list(dict.fromkeys(token.text for token in tokens if token.kind == "variable"))
