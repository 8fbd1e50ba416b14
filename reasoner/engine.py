"""The forward-chaining engine: runs rules to a fixpoint and records the derivation of each conclusion."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from ontolore.errors import QueryError, RuleError
from ontolore.kb.sparql.sandbox import Sandbox, Solution
from ontolore.ontology.names import Node, Triple
from ontolore.reasoner.expression_errors import validate_expressions
from ontolore.reasoner.language.rule import ANY_CLASS, Rule, Topic, get_topic, is_variable, substitute_variables
from ontolore.reasoner.program import Plan

logger = logging.getLogger(__name__)

MAX_ITERATIONS = 100  # applies to recursive rules that compute new values, which may have no fixpoint


class Derivation(NamedTuple):
    """A rule and the variable bindings with which it concluded a fact."""

    rule: Rule
    solution: Solution


class Engine:
    """Applies rules to one graph.

    Attributes:
        graph: The graph that rules read, and to which conclusions are added.
        inferred: The first derivation of each fact that was not asserted.
        derivations_by_rule: For each concluded fact, one derivation per rule name. Axioms are omitted.
    """

    def __init__(self, graph: Sandbox) -> None:
        self.graph = graph
        self.inferred: dict[Triple, Derivation] = {}
        self.derivations_by_rule: dict[Triple, dict[str, Derivation]] = {}

    def run_plan(self, plan: Plan, objects: Mapping[Topic, Node] | None = None) -> list[Triple]:
        """Run a plan to its fixpoint, and add the conclusions to the graph.

        Args:
            plan: The rules, in evaluation order.
            objects: Restricts the conclusions on each listed topic to those with the specified object.

        Returns:
            The facts that were added.

        Raises:
            RuleError: If a rule fails on the data or does not reach a fixpoint.
            LimitError: If a query exceeds the sandbox's limits.
        """
        new_facts = self._run_to_fixpoint(plan.typing_rules, {})
        while True:
            conclusions = [fact for stratum in plan.strata for fact in self._run_to_fixpoint(stratum, objects or {})]
            type_facts = self._run_to_fixpoint(plan.typing_rules, {}, added_facts=conclusions)
            new_facts += conclusions + type_facts
            if not type_facts:
                logger.debug("Inferred %d facts with %d rules", len(new_facts), len(plan.rules))
                return new_facts

    def preview_conclusions(self, rules: tuple[Rule, ...], objects: Mapping[Topic, Node]) -> dict[Rule, list[Triple]]:
        """Evaluate each rule once without changing the graph, which is several times faster than `run_plan`.

        Args:
            rules: Rules that do not read each other's conclusions.
            objects: Restricts the conclusions on each listed topic to those with the specified object.

        Returns:
            The conclusions of each rule. A rule whose head cannot match `objects` is omitted.

        Raises:
            RuleError: If a rule fails on the data.
            LimitError: If a query exceeds the sandbox's limits.
        """
        queries = {}
        for rule, body in _build_bodies(rules, objects).items():
            projection = " ".join(set(filter(is_variable, rule.head))) or "*"
            queries[rule] = f"SELECT DISTINCT {projection} {body}"
        with _translate_query_errors(rules):
            results = self.graph.run_selects((rule.title, query) for rule, query in queries.items())
        self._validate_expressions(rules, objects)
        conclusions = {}
        for rule, solutions in zip(queries, results, strict=True):
            triples = (substitute_variables(rule.head, solution) for solution in solutions)
            # As in CONSTRUCT, the subject must be an IRI or a blank node, and the object must be bound.
            conclusions[rule] = [triple for triple in triples if triple[0][0] in "<_" and triple[2][0] != "?"]
        return conclusions

    def retract_facts(self, facts: list[Triple]) -> None:
        """Remove inferred facts and their derivations.

        Args:
            facts: Facts that `run_plan` returned.
        """
        self.graph.remove_triples(facts)
        for fact in facts:
            del self.inferred[fact]
            self.derivations_by_rule.pop(fact, None)

    def _run_to_fixpoint(
        self, stratum: tuple[Rule, ...], objects: Mapping[Topic, Node], added_facts: list[Triple] | None = None
    ) -> list[Triple]:
        """Return the new facts. With `added_facts`, the stratum was at its fixpoint before those were added."""
        new_facts: list[Triple] = []
        pending = stratum if added_facts is None else _select_affected_rules(stratum, added_facts)
        deadline = time.monotonic() + self.graph.limits.seconds
        computes_values = any(rule.keywords & {"BIND", "SELECT"} for rule in stratum)
        iteration = 0
        while pending:
            iteration += 1
            exceeds_max_iterations = computes_values and iteration > MAX_ITERATIONS
            if iteration > 2 and (exceeds_max_iterations or time.monotonic() > deadline):
                titles = ", ".join(dict.fromkeys(rule.title for rule in pending))
                raise RuleError(
                    f"{titles}: no fixpoint; iteration {iteration - 1} still produced new conclusions."
                    " Bound the recursion with a FILTER."
                )
            conclusions = self._apply_rules(pending, objects)
            new_facts += conclusions
            pending = _select_affected_rules(stratum, conclusions)
        self._validate_expressions(stratum, objects)
        return new_facts

    def _validate_expressions(self, rules: tuple[Rule, ...], objects: Mapping[Topic, Node]) -> None:
        for rule in rules:
            if rule.is_axiom or rule.is_built_in:
                continue
            value = objects.get(rule.concluded_topic)
            head_object = rule.head[2]
            bindings = {head_object: value} if value and is_variable(head_object) else {}
            validate_expressions(self.graph, rule, bindings)

    def _apply_rules(self, rules: tuple[Rule, ...], objects: Mapping[Topic, Node]) -> list[Triple]:
        queries = {rule: f"SELECT * {body}" for rule, body in _build_bodies(rules, objects).items()}
        with _translate_query_errors(rules):
            results = self.graph.apply_rules((rule.title, query, rule.head) for rule, query in queries.items())
        for rule, derived in zip(queries, results, strict=True):
            for fact, solution, is_new in derived:
                if is_new:
                    self.inferred[fact] = Derivation(rule, solution)
                if not rule.is_axiom:
                    self.derivations_by_rule.setdefault(fact, {}).setdefault(rule.name, Derivation(rule, solution))
        return [fact for derived in results for fact, _, is_new in derived if is_new]


def _select_affected_rules(rules: tuple[Rule, ...], facts: list[Triple]) -> tuple[Rule, ...]:
    topics = {ANY_CLASS, *map(get_topic, facts)} if facts else set()
    return tuple(rule for rule in rules if not topics.isdisjoint(rule.read_topics))


@contextmanager
def _translate_query_errors(rules: tuple[Rule, ...]) -> Iterator[None]:
    try:
        yield
    except QueryError as error:
        raise RuleError(str(error)) from None
    except SyntaxError as error:
        raise RuleError(f"{rules[0].title}: it uses syntax that rules do not support ({error}).") from None


def _build_bodies(rules: tuple[Rule, ...], objects: Mapping[Topic, Node]) -> dict[Rule, str]:
    bodies = {rule: _build_body(rule, objects.get(rule.concluded_topic)) for rule in rules}
    return {rule: body for rule, body in bodies.items() if body}


def _build_body(rule: Rule, value: Node | None) -> str | None:
    """Return the pattern for the conclusions whose object is `value`, or None if the head has another constant."""
    head_object = rule.head[2]
    if value and not is_variable(head_object) and head_object != value:
        return None
    body = rule.build_body({head_object: value} if value and is_variable(head_object) else {})
    # Axioms mostly conclude existing facts, and their repeated derivations are not recorded, so skip those matches.
    novelty_filter = f"FILTER NOT EXISTS {{ {' '.join(rule.head)} }}" if rule.is_axiom else ""
    return f"{{ {body} {novelty_filter} }}"
