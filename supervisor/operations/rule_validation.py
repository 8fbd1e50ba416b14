"""Validates the rules that a change has staged: raises errors for invalid ones, and warns of probable mistakes."""

from collections.abc import Iterable, Iterator, Sequence

from ontolore.errors import RuleError
from ontolore.formatting import format_list
from ontolore.kb.documents import CATALOGUE_KINDS, DocumentKind
from ontolore.kb.records import RuleRecord
from ontolore.kb.store import Store
from ontolore.ontology.names import LORE, Triple, make_iri, make_literal
from ontolore.reasoner.builtin_rules import get_built_in_rules
from ontolore.reasoner.gate import Gate
from ontolore.reasoner.language.parser import parse_rule
from ontolore.reasoner.language.rule import Rule
from ontolore.reasoner.validation.lint import check_literals, check_names, check_variables, iter_rule_warnings
from ontolore.reasoner.validation.name_checks import NameChecker
from ontolore.reasoner.validation.references import ReferenceChecker
from ontolore.reasoner.validation.rule_tests import run_cases
from ontolore.supervisor.gate.catalogue import get_current_date, load_gate
from ontolore.supervisor.gate.term_facts import has_inexact_text_match


def validate_staged_rules(store: Store, records: Sequence[RuleRecord], *, force: bool) -> list[str]:
    """Validate rules against the knowledge base, and run their test cases.

    Args:
        store: The transaction in which the rules are staged.
        records: The rules.
        force: Accept references to tasks and tags that do not exist yet.

    Returns:
        Warnings about probable mistakes, slow patterns and failing cases.

    Raises:
        RuleError: If a rule has an unknown name, an invalid literal or an unbound variable.
    """
    checker = NameChecker(_collect_known_triples(store))
    warnings = []
    for record in records:
        rules = parse_rule(record.name, record.text)
        warnings += check_names(rules, record.text, checker, force=force)
        check_literals(record.name, record.text)
        for rule in rules:
            check_variables(rule)
    if not force:
        task_triples = store.documents.get_all_triples(DocumentKind.TASK, DocumentKind.RECORD)
        if message := next(_find_unknown_references(records, task_triples), None):
            raise RuleError(f"{message} For a task or value that is yet to come, pass --force.")
    gate = load_gate(store)
    schema = store.documents.get_triples(DocumentKind.SCHEMA)
    for record in records:
        warnings += _iter_warnings(record, gate, schema)
    return list(dict.fromkeys(warnings))


def check_task_names(records: Iterable[RuleRecord], task_names: Iterable[str]) -> None:
    """Check the task references of rules that run without a knowledge base, as in an experiment.

    Args:
        records: The rules. Built-in ones are not checked.
        task_names: The tasks that exist.

    Raises:
        RuleError: If a rule names another task.
    """
    task_triples = [(make_iri("task", name), LORE.name, make_literal(name)) for name in task_names]
    if message := next(_find_unknown_references(records, task_triples), None):
        raise RuleError(message)


def find_dangling_references(store: Store) -> list[str]:
    """Return a warning for each user-defined name that a rule in `store` reads, but nothing states or concludes."""
    checker = NameChecker(_collect_known_triples(store))
    warnings = []
    for record in _get_enabled_rules(store):
        try:
            warnings += check_names(parse_rule(record.name, record.text), record.text, checker)
        except RuleError as error:
            warnings.append(str(error))
    return warnings


def _iter_warnings(record: RuleRecord, gate: Gate, schema: set[Triple]) -> Iterator[str]:
    for rule in gate.program.plan.rules:
        if rule.name == record.name:
            yield from iter_rule_warnings(rule, gate)
    if any(has_inexact_text_match(rule) for rule in gate.terms_plan.rules if rule.name == record.name):
        yield f"{record.name}.rq: it runs on each bigram of each source, which is slow. A list of terms is faster."
    results = run_cases(record, gate.program, schema, get_current_date())
    failed_cases = [result.case for result in results if not result.passed]
    if failed_cases:
        yield f"{record.name} fails its cases: {format_list(failed_cases)}. See rules test."


def _find_unknown_references(records: Iterable[RuleRecord], task_triples: Iterable[Triple]) -> Iterator[str]:
    checker = ReferenceChecker(task_triples)
    for record in records:
        if not record.built_in:
            yield from checker.find_unknown_references(list(parse_rule(record.name, record.text)), record.text)


def _collect_known_triples(store: Store) -> set[Triple]:
    """Return the triples that make a name known: stored facts, rule heads, and the patterns of built-in rules."""
    rule_heads = {rule.head for rule in _parse_rules(_get_enabled_rules(store))}
    built_in_rules = _parse_rules(get_built_in_rules().values())
    built_in_patterns = {pattern.triple for rule in built_in_rules for pattern in rule.patterns if not pattern.is_path}
    return store.documents.get_all_triples(*CATALOGUE_KINDS) | built_in_patterns | rule_heads


def _get_enabled_rules(store: Store) -> list[RuleRecord]:
    return [record for record in store.get_rules().values() if record.enabled]


def _parse_rules(records: Iterable[RuleRecord]) -> list[Rule]:
    return [rule for record in records for rule in parse_rule(record.name, record.text)]
