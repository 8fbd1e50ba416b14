"""Proofs: why a fact holds, or which condition prevented a rule from concluding it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ontolore.display import Displayable
from ontolore.kb.sparql.sandbox import Solution
from ontolore.ontology.names import BASE, LORE, RDF, Node, Triple, format_node, parse_iri, parse_value
from ontolore.reasoner.engine import Derivation, Engine
from ontolore.reasoner.language.rule import Condition, Rule, build_group_pattern, is_variable, substitute_variables
from ontolore.reasoner.language.tokenizer import format_tokens

_MAX_DEPTH = 40
_NODE_FORMATS = {
    "task": "{0}",
    "term": "“{0}”",
    "label": "{0}/{1}",
    "assessment": "{1}→{0}",
    "polarity": "“{2}” as {0}/{1}",
    "vote": "“{0}” as {1}",
}
# Omitted from proofs, because the displayed name of an assessment, polarity or vote already includes them.
_IMPLIED_PROPERTIES = {LORE.source, LORE.target, LORE.task, LORE.term, LORE.label, LORE.concept}


@dataclass(frozen=True)
class Proof(Displayable):
    """A statement and the tree of statements that support it.

    Attributes:
        text: The statement.
        because: The premises.
        rule: Name of the rule or axiom that the statement cites, if any.
        holds: False if the statement reports a failed condition or a violation.
    """

    text: str
    because: tuple[Proof, ...] = ()
    rule: str | None = None
    holds: bool = True

    def __str__(self) -> str:
        return "\n".join(self._iter_lines())

    __repr__ = __str__

    def _iter_records(self, depth: int = 0) -> Iterator[dict[str, object]]:
        yield {"depth": depth, "text": self.text, "rule": self.rule, "holds": self.holds}
        for proof in self.because:
            yield from proof._iter_records(depth + 1)

    def _iter_lines(self) -> Iterator[str]:
        yield self.text
        for position, premise in enumerate(self.because, 1):
            is_last = position == len(self.because)
            branch = "└─ " if is_last else "├─ "
            indent = "   " if is_last else "│  "
            for index, line in enumerate(premise._iter_lines()):
                yield (branch if index == 0 else indent) + line


def format_proof_node(node: Node) -> str:
    """Return the short name under which proofs display `node`.

    >>> format_proof_node("<urn:ontolore:task:a%20b>"), format_proof_node("<urn:ontolore:assessment:Bag:Baby>")
    ('a b', 'Baby→Bag')
    """
    for kind, template in _NODE_FORMATS.items():
        names = parse_iri(kind, node)
        if len(names) == template.count("{"):
            return template.format(*names)
    if node.startswith('"'):
        value = parse_value(node)
        if isinstance(value, float):
            return f"{value:.9g}"
    return format_node(node)


def format_triple(triple: Triple) -> str:
    """Return `triple` as proofs display it. Its predicate may be a property path."""
    subject, predicate, value = triple
    if predicate.startswith(BASE, 1) and " " not in predicate:
        predicate_text = format_node(predicate).partition(":")[2]
    else:
        predicate_text = " ".join(map(_format_path_token, predicate.split()))
    return f"{format_proof_node(subject)} {predicate_text} {format_proof_node(value)}"


def _format_path_token(token: str) -> str:
    if token == RDF.type:
        return "a"
    is_operator = len(token) <= 2
    return token if is_operator else format_node(token)


class Prover:
    """Builds proofs from the graph and the derivations of an engine that has run its rules."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def has_fact(self, fact: Triple) -> bool:
        """Return True if `fact` is asserted or inferred."""
        return fact in self._engine.inferred or bool(self._find_solutions((_to_condition(fact),), {}))

    def prove_by_each_rule(self, fact: Triple) -> tuple[Proof, ...]:
        """Prove a fact once for each rule that concluded it.

        Args:
            fact: A fact that holds in the graph.

        Returns:
            One proof per rule, preceded by a "stated fact" entry if `fact` was asserted.
        """
        first_derivation = self._engine.inferred.get(fact)
        derivations = {first_derivation.rule.name: first_derivation} if first_derivation else {}
        derivations.update(self._engine.derivations_by_rule.get(fact, {}))
        proofs = tuple(self._prove_derivation(derivation, 0, set()) for derivation in derivations.values())
        if first_derivation:
            return proofs
        return (Proof(f"a stated fact: {format_triple(fact)}"), *proofs)

    def prove_fact(self, fact: Triple, depth: int = 0, shown: set[Triple] | None = None) -> Proof:
        """Prove a fact by its first derivation.

        Args:
            fact: A fact that holds in the graph.
            depth: Current recursion depth. Derivations beyond the maximum depth are omitted.
            shown: Facts whose derivation is already in the enclosing proof and is not repeated. Updated in place.

        Returns:
            The fact, with its derivation as the premise if it was inferred.
        """
        if shown is None:
            shown = set()
        derivation = self._engine.inferred.get(fact)
        if derivation is None or fact in shown or depth > _MAX_DEPTH:
            return Proof(format_triple(fact))
        shown.add(fact)
        return Proof(format_triple(fact), (self._prove_derivation(derivation, depth + 1, shown),))

    def explain_failures(self, fact: Triple, rules: Iterable[Rule]) -> tuple[Proof, ...]:
        """Explain why rules did not conclude a fact.

        Args:
            fact: The missing fact. A variable in it matches any node.
            rules: The candidate rules. Those whose head cannot match `fact` are skipped.

        Returns:
            For each rule that does not fire, its first failing condition.
        """
        failures = []
        for rule in rules:
            head_bindings = {slot: node for slot, node in zip(rule.head, fact, strict=True) if is_variable(slot)}
            values = {variable: node for variable, node in head_bindings.items() if not is_variable(node)}
            if not all(map(_matches_node, substitute_variables(rule.head, values), fact, strict=False)):
                continue
            failure = self._find_first_failure(rule, values)
            if failure:
                failures.append(Proof(f"{rule.name} does not fire", (failure,), rule.name, holds=False))
        return tuple(failures)

    def _prove_derivation(self, derivation: Derivation, depth: int, shown: set[Triple]) -> Proof:
        rule, solution = derivation
        premises: list[Proof] = []
        for condition in rule.conditions:
            if condition.kind == "triple":
                fact = substitute_variables(condition.patterns[0].triple, solution)
                if not (fact[1] in _IMPLIED_PROPERTIES and fact[0].startswith(BASE, 1)):
                    premises.append(self.prove_fact(fact, depth, shown))
                continue
            facts = _substitute_patterns(condition, solution) if condition.kind == "other" else []
            facts = [fact for fact in facts if not any(map(is_variable, fact)) and self.has_fact(fact)]
            premises += [self.prove_fact(fact, depth, shown) for fact in dict.fromkeys(facts)]
            if condition.tokens and not facts:
                premises.append(Proof(_format_condition(condition, solution)))
        return Proof(f"{rule.name}: {rule.reason}" if rule.reason else rule.title, tuple(premises), rule.name)

    def _find_first_failure(self, rule: Rule, values: Solution) -> Proof | None:
        conditions = tuple(sorted(rule.conditions, key=lambda condition: condition.kind == "filter"))
        partial_solution = dict(values)
        for length, condition in enumerate(conditions, 1):
            solutions = self._find_solutions(conditions[:length], values)
            if not solutions:
                return self._explain_failure(condition, partial_solution)
            partial_solution = {**solutions[0], **values}
        return None

    def _explain_failure(self, condition: Condition, solution: Solution) -> Proof:
        if condition.kind == "triple":
            return self._explain_missing_triple(substitute_variables(condition.patterns[0].triple, solution))
        if condition.kind == "minus":
            triples = _substitute_patterns(condition, solution)
            matches = self._find_solutions(tuple(map(_to_condition, triples)), {})
            evidence = tuple(
                self.prove_fact(substitute_variables(triple, match)) for match in matches for triple in triples
            )
        else:
            evidence = tuple(Proof(f"found {binding}") for binding in _format_bindings(condition, solution))
        displayed_values = {} if condition.kind == "filter" else solution
        return Proof(f"needs {_format_condition(condition, displayed_values)}", evidence, holds=False)

    def _explain_missing_triple(self, expected: Triple) -> Proof:
        """Return a failure that lists some of the values that the subject has instead."""
        subject, predicate, _ = expected
        pattern = (subject, predicate, "?found")
        matches = [] if is_variable(subject) else self._find_solutions((_to_condition(pattern),), {}, limit=3)
        evidence = tuple(Proof(f"found {format_triple(substitute_variables(pattern, match))}") for match in matches)
        return Proof(f"needs {format_triple(expected)}", evidence or (Proof("found none"),), holds=False)

    def _find_solutions(self, conditions: tuple[Condition, ...], values: Solution, limit: int = 1) -> list[Solution]:
        return self._engine.graph.run_select(f"SELECT * {build_group_pattern(conditions, values)} LIMIT {limit}")


def _matches_node(slot: Node, node: Node) -> bool:
    return slot == node or is_variable(node)


def _to_condition(triple: Triple) -> Condition:
    return Condition("other", " ".join(triple) + " .")


def _substitute_patterns(condition: Condition, solution: Solution) -> list[Triple]:
    return [substitute_variables(pattern.triple, solution) for pattern in condition.patterns]


def _format_bindings(condition: Condition, solution: Solution) -> list[str]:
    """Return "?variable = value" for each bound variable that the condition uses."""
    variables = dict.fromkeys(token.text for token in condition.tokens if token.text in solution)
    return [f"{variable} = {format_proof_node(solution[variable])}" for variable in variables]


def _format_condition(condition: Condition, solution: Solution) -> str:
    if condition.kind == "minus" and not any(token.kind == "word" for token in condition.tokens[1:]):
        return "not: " + ", and ".join(map(format_triple, _substitute_patterns(condition, solution)))
    if condition.kind == "other":
        bindings = ", ".join(_format_bindings(condition, solution))
        return format_tokens(condition.tokens, {}) + (f", with {bindings}" if bindings else "")
    tokens = condition.tokens[1:] if condition.kind == "filter" else condition.tokens
    if tokens and tokens[0].text == "(":
        tokens = tokens[1:-1]
    values = {variable: format_proof_node(node) for variable, node in solution.items()}
    return format_tokens(tokens, values) or condition.sparql
