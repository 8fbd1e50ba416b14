"""Static checks of a rule that is being added: its names, variables, literals and performance."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from ontolore.errors import InputError, RuleError, format_suggestion
from ontolore.kb.sparql.sandbox import open_sandbox
from ontolore.ontology.names import LORE, PREFIXES, Node, format_node
from ontolore.reasoner.gate import Gate, is_separable_by_target, iter_nonlocal_topics
from ontolore.reasoner.language.rule import Condition, Rule, is_variable
from ontolore.reasoner.language.tokenizer import Token, tokenize_sparql
from ontolore.reasoner.locality import find_nonlocal_rules
from ontolore.reasoner.owl.datatypes import build_ill_formed_test
from ontolore.reasoner.validation.name_checks import NameChecker, canonicalize_iri


def check_names(rules: Sequence[Rule], text: str, name_checker: NameChecker, *, force: bool = False) -> list[str]:
    """Check the IRIs in a rule file.

    Args:
        rules: The rules parsed from the file.
        text: The file's SPARQL text.
        name_checker: The known names.
        force: Accept, with a warning, an unknown property or class that resembles a known one.

    Returns:
        A warning for each name that the graph does not use.

    Raises:
        RuleError: If a name is misspelled or is not in canonical form.
    """
    read_topics = frozenset().union(*(rule.read_topics for rule in rules))
    warnings: dict[Node, str | None] = {}
    for token in tokenize_sparql(text):
        if token.kind != "iri":
            continue
        iri = token.text
        location = f"{rules[0].name}.rq, line {token.line}"
        try:
            name_checker.validate_name(iri, location)
            _validate_canonical_iri(iri, location)
            warning = name_checker.check_unused_name(iri, location, is_topic=iri in read_topics, force=force)
        except InputError as error:
            raise RuleError(str(error)) from None
        warnings.setdefault(iri, warning)
    return list(filter(None, warnings.values()))


def check_variables(rule: Rule) -> None:
    """Check the scope of a rule's variables.

    Args:
        rule: The rule to check.

    Raises:
        RuleError: If a condition or the head uses an unbound variable, or a MINUS shares no variable with the
            preceding conditions.
    """
    bound_in_body: set[str] = set()
    for condition in rule.conditions:
        if condition.kind == "minus" and bound_in_body.isdisjoint(_get_variables(condition)):
            raise RuleError(
                f"{rule.name}.rq, line {condition.tokens[0].line}: this MINUS shares no variable with the"
                " preceding conditions, so it would have no effect. Move it down, or use FILTER NOT EXISTS."
            )
        if condition.kind in ("triple", "other"):
            bound_in_body |= _get_projected_variables(condition)
    bound_anywhere = {node for pattern in rule.patterns for node in pattern.triple}
    bound_anywhere.update(_iter_assigned_variables(list(rule.iter_tokens())))
    for condition in rule.conditions:
        is_plain_filter = condition.kind == "filter" and not condition.patterns
        visible = bound_in_body & bound_anywhere if is_plain_filter else bound_anywhere
        for token in condition.tokens:
            if token.kind == "variable" and token.text not in visible:
                hint = format_suggestion(token.text, filter(is_variable, visible))
                raise RuleError(f"{rule.name}.rq, line {token.line}: nothing binds {token.text} here.{hint}")
    for variable in filter(is_variable, rule.head):
        if variable not in bound_in_body:
            raise RuleError(f"{rule.name}.rq: the conclusion has {variable}, which only a FILTER or MINUS names.")


def check_literals(name: str, text: str) -> None:
    """Check the typed literals and regular expressions in a rule file.

    Args:
        name: The rule's name.
        text: The file's SPARQL text.

    Raises:
        RuleError: If one is ill-formed, and therefore could never match.
    """
    tokens = tokenize_sparql(text)
    tests = {
        token: build_ill_formed_test(token.text)
        for token in tokens
        if token.kind == "literal" and token.text.endswith(">")
    }
    for regex in _iter_regex_literals(tokens):
        tests[regex] = f'!COALESCE(IF(REGEX("", {regex.text}), true, true), false)'
    with open_sandbox() as empty_graph:
        for token, test in tests.items():
            if empty_graph.run_query(f"ASK {{ FILTER({test}) }}"):
                literal = token.text.replace(PREFIXES["xsd"], "xsd:")
                raise RuleError(f"{name}.rq, line {token.line}: {literal} is not well-formed.")


def iter_rule_warnings(rule: Rule, gate: Gate) -> Iterator[str]:
    """Check a rule for problems that do not make it invalid.

    Args:
        rule: A rule of `gate.program`.
        gate: The gate that includes the rule.

    Yields:
        A warning for a missing opening comment, and for each construct that is slow to evaluate.
    """
    location = f"{rule.name}.rq"
    if not rule.reason:
        yield f"{location}: it has no opening comment, which proofs show as its reason."
    for condition in rule.conditions:
        words = [token.text for token in condition.tokens[:3]]
        if words == ["FILTER", "NOT", "EXISTS"] and len(condition.patterns) > 1:
            line = condition.tokens[0].line
            yield f"{location}, line {line}: FILTER NOT EXISTS over several patterns is slow. MINUS is much faster."
    if rule in gate.policy_plan.rules and not is_separable_by_target(rule):
        yield f"{location}: it reads what is forbidden for other targets, so each task evaluates all pairs: slow."
    elif rule in gate.policy_plan.rules and any(map(_is_task_topic, iter_nonlocal_topics(rule))):
        yield f"{location}: it has a subquery, or reads a third task, so each new task re-evaluates all others: slow."
    if rule in find_nonlocal_rules(gate):
        yield f"{location}: it reads across tasks' records, so every change reruns inference on the whole graph: slow."


def _iter_regex_literals(tokens: Sequence[Token]) -> Iterator[Token]:
    """Yield the second argument of each REGEX call, if it is a literal."""
    for index, token in enumerate(tokens):
        if token.text != "REGEX":
            continue
        arguments = list(takewhile(lambda argument: argument.text != "REGEX", tokens[index + 1 :]))
        texts = [argument.text for argument in arguments]
        if "," in texts:
            regex = arguments[texts.index(",") + 1]
            if regex.kind == "literal":
                yield regex


def _is_task_topic(topic: Node) -> bool:
    return topic in (LORE.Task, LORE.name, LORE.hasLabel, LORE.learnedAt) or topic.startswith(PREFIXES["tag"], 1)


def _validate_canonical_iri(node: Node, location: str) -> None:
    canonical = canonicalize_iri(node)
    if canonical != node:
        raise InputError(f"{location}: {format_node(node)} is not in canonical form. Write {format_node(canonical)}.")


def _iter_assigned_variables(tokens: Sequence[Token]) -> Iterator[str]:
    """Yield the variables that AS and VALUES bind."""
    for index, token in enumerate(tokens):
        if token.text in ("AS", "VALUES"):
            yield from (
                following.text
                for following in takewhile(lambda following: following.text not in ")}{", tokens[index + 1 :])
            )


def _get_projected_variables(condition: Condition) -> set[str]:
    """Return the variables of a condition that are in scope in the rest of the rule."""
    words = [token.text for token in condition.tokens]
    if words[:2] != ["{", "SELECT"] or "*" in words[2:4]:
        return _get_variables(condition)
    return set(filter(is_variable, words[: words.index("{", 1)]))


def _get_variables(condition: Condition) -> set[str]:
    in_patterns = {node for pattern in condition.patterns for node in pattern.triple if is_variable(node)}
    return in_patterns | {token.text for token in condition.tokens if token.kind == "variable"}
