"""Rejects a replacement of rules or facts that would lift a prohibition, as an accidental file name collision can."""

from collections.abc import Iterable
from dataclasses import replace

from ontolore.errors import InputError, RuleError
from ontolore.kb.documents import DocumentKind
from ontolore.kb.records import RuleRecord
from ontolore.kb.store import Store
from ontolore.ontology.names import LORE
from ontolore.reasoner.builtin_rules import get_built_in_rules
from ontolore.reasoner.language.parser import parse_rule
from ontolore.reasoner.validation.rule_tests import run_cases
from ontolore.supervisor.gate.catalogue import Catalogue, get_current_date, load_gate, open_catalogue
from ontolore.supervisor.transactions.change import Change

_MAX_LISTED_PAIRS = 20


def protect_prohibitions(change: Change, action: str, remedy: str, error_type: type[InputError] = InputError) -> None:
    """Make `change` fail if a source that is forbidden now no longer is afterwards. Call this before staging it.

    A pair counts even if the evidence does not grant it yet, as new examples or a refresh could.

    Args:
        change: The change, with nothing staged.
        action: The start of the error message, such as "Replacing policy".
        remedy: The alternative to `--force` that the message offers.
        error_type: The class of the error.
    """
    store = change.store
    targets = [name for name, task in store.tasks.items() if not task.lexicon]
    with open_catalogue(store) as catalogue:
        previously_forbidden = {
            target: store.tasks.keys() & catalogue.policy.find_forbidden_sources(target) for target in targets
        }

    def reject_lifted_pairs(catalogue: Catalogue) -> None:
        lifted_pairs = [
            f"  {source} for {target}"
            for target, sources in previously_forbidden.items()
            if sources
            for source in sorted(sources - catalogue.policy.find_forbidden_sources(target).keys())
        ]
        if not lifted_pairs:
            return
        lines = [f"{action} would allow sources that are now forbidden:", *lifted_pairs[:_MAX_LISTED_PAIRS]]
        if len(lifted_pairs) > _MAX_LISTED_PAIRS:
            lines.append(f"  and {len(lifted_pairs) - _MAX_LISTED_PAIRS:,} more pairs")
        lines.append(f"Nothing was changed. {remedy}, or pass --force to replace deliberately.")
        raise error_type("\n".join(lines))

    change.checks.append(reject_lifted_pairs)


def is_prohibition(record: RuleRecord) -> bool:
    """Return True if the rule `record` concludes `lore:forbiddenFor`."""
    return any(rule.concluded_topic == LORE.forbiddenFor for rule in parse_rule(record.name, record.text))


def check_built_in_prohibitions(store: Store, records: Iterable[RuleRecord]) -> None:
    """Check that no staged rule replaces a built-in prohibition with one that forbids less in its test cases.

    This protects future tasks: while no task has an owner, no existing pair shows the difference.

    Args:
        store: The transaction in which the rules are staged.
        records: The rules that replace stored ones.

    Raises:
        RuleError: If one of `records` misses a prohibition that the built-in rule's cases expect.
    """
    for record in records:
        original = get_built_in_rules().get(record.name)
        if original and is_prohibition(original) and not _forbids_all_cases(store, record, original.cases):
            reason = parse_rule(original.name, original.text)[0].reason
            raise RuleError(
                f"{record.name}.rq would replace the built-in rule of that name, and allow what that forbids:"
                f" “{reason}” Nothing was changed. Rename the file to keep both, or pass --force to replace"
                " deliberately."
            )


def _forbids_all_cases(store: Store, record: RuleRecord, cases: str) -> bool:
    schema = store.documents.get_triples(DocumentKind.SCHEMA)
    results = run_cases(replace(record, cases=cases), load_gate(store).program, schema, get_current_date())
    # A failure that does not hold is a missing conclusion. The others are additional prohibitions.
    return is_prohibition(record) and all(failure.holds for result in results for failure in result.failures)
