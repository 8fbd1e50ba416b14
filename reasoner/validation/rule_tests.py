"""Runs the test cases in a rule's `.test.toml` file."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import chain
from typing import Any

from ontolore.errors import RuleError
from ontolore.kb import record_triples
from ontolore.kb.rdf.io import parse_turtle
from ontolore.kb.records import RuleRecord
from ontolore.kb.sparql.sandbox import open_sandbox
from ontolore.ontology.names import LORE, RDF, Triple, format_node, parse_iri
from ontolore.reasoner.builtin_rules import CASES_SUFFIX
from ontolore.reasoner.engine import Engine
from ontolore.reasoner.language.rule import Rule
from ontolore.reasoner.language.tokenizer import tokenize_sparql
from ontolore.reasoner.program import Plan, Program
from ontolore.reasoner.proofs import Proof, Prover, format_triple
from ontolore.reasoner.validation.name_checks import NameChecker

_CASE_KEYS = ("given", "expect", "expect_not")


@dataclass(frozen=True)
class CaseResult:
    """The result of one test case.

    Attributes:
        rule: Name of the tested rule.
        case: Name of the case.
        passed: Whether all expectations were met.
        failures: A proof for each missing or unexpected conclusion.
    """

    rule: str
    case: str
    passed: bool
    failures: list[Proof]


@dataclass(frozen=True)
class _Case:
    name: str
    input_facts: list[Triple]
    expected_facts: list[Triple]
    unexpected_facts: list[Triple]


def run_cases(record: RuleRecord, program: Program, schema: set[Triple], today: date) -> Iterator[CaseResult]:
    """Run a rule, and the rules that it depends on, on the facts of each of its test cases.

    Args:
        record: The rule and its cases.
        program: A program that includes the rule.
        schema: The ontology, which is added to the facts of each case.
        today: The value of `lore:today` for cases that do not state one.

    Yields:
        The result of each case, in file order.

    Raises:
        RuleError: If the cases are malformed, or a rule fails on their facts.
        InputError: If a case has invalid Turtle or an unknown name.
    """
    tested_rules = [rule for rule in program.plan.rules if rule.name == record.name]
    topics = {rule.concluded_topic for rule in tested_rules}
    # Another rule with the same conclusion would let a broken one pass.
    plan = program.build_plan(topics).filter_rules(
        lambda rule: rule in tested_rules or rule.concluded_topic not in topics
    )
    for case in _parse_cases(record):
        tasks = {node for triple in case.input_facts for node in triple if parse_iri("task", node)}
        facts = [*schema, *case.input_facts, *((task, RDF.type, LORE.Task) for task in tasks)]
        if not any(predicate == LORE.today for _, predicate, _ in case.input_facts):
            facts.append(record_triples.describe_clock(today))
        failures = _find_failures(plan, tested_rules, facts, case)
        yield CaseResult(record.name, case.name, passed=not failures, failures=failures)


def _find_failures(plan: Plan, tested_rules: list[Rule], facts: list[Triple], case: _Case) -> list[Proof]:
    failures = []
    with open_sandbox(facts) as graph:
        engine = Engine(graph)
        engine.run_plan(plan)
        prover = Prover(engine)
        for fact in case.expected_facts:
            if not prover.has_fact(fact):
                explanations = prover.explain_failures(fact, tested_rules)
                failures.append(Proof(f"expected {format_triple(fact)}", explanations, holds=False))
        for fact in case.unexpected_facts:
            if prover.has_fact(fact):
                failures.append(Proof(f"did not expect {format_triple(fact)}", prover.prove_by_each_rule(fact)))
    return failures


def _parse_cases(record: RuleRecord) -> Iterator[_Case]:
    file_name = record.name + CASES_SUFFIX
    namespaces: dict[str, str] = {}
    rule_nodes = {token.text for token in tokenize_sparql(record.text, namespaces)}
    prefixes = "".join(f"@prefix {prefix}: <{namespace}> . " for prefix, namespace in namespaces.items())
    try:
        tables: dict[str, Any] = tomllib.loads(record.cases)
    except tomllib.TOMLDecodeError as error:
        raise RuleError(f"{file_name}: {error}.") from None
    for name, table in tables.items():
        if not _is_case_table(table):
            keys = ", ".join(_CASE_KEYS)
            raise RuleError(f'{file_name}: write each case as ["its name"], with Turtle strings for {keys}.')
        location = f"{file_name}, {name}"
        facts = {key: parse_turtle(prefixes + table.get(key, ""), f"{location}, {key}") for key in _CASE_KEYS}
        case = _Case(name, facts["given"], facts["expect"], facts["expect_not"])
        if not case.expected_facts and not case.unexpected_facts:
            raise RuleError(f"{file_name}: the case {name} expects nothing. Add expect or expect_not.")
        _validate_unexpected_tasks(case, rule_nodes, location)
        for key, triples in facts.items():
            _validate_nodes(triples, f"{location}, {key}", allow_blank_nodes=key == "given")
        yield case


def _is_case_table(table: object) -> bool:
    return isinstance(table, dict) and all(key in _CASE_KEYS and isinstance(text, str) for key, text in table.items())


def _validate_unexpected_tasks(case: _Case, rule_nodes: set[str], location: str) -> None:
    known_nodes = rule_nodes.union(*case.input_facts)
    for node in chain.from_iterable(case.unexpected_facts):
        if parse_iri("task", node) and node not in known_nodes:
            raise RuleError(
                f"{location}: expect_not names {format_node(node)}, which given does not, so it cannot fail."
            )


def _validate_nodes(triples: list[Triple], location: str, *, allow_blank_nodes: bool) -> None:
    nodes = list(chain.from_iterable(triples))
    has_invalid_blank_node = not allow_blank_nodes and any(node.startswith("_:") for node in nodes)
    name_checker = NameChecker(())
    for node in nodes:
        if node.startswith("<"):
            name_checker.validate_name(node, location)
            if has_invalid_blank_node:
                raise RuleError(f"{location}: a blank node cannot be expected. Use an IRI.")
