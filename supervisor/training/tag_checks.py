"""Rejects a new tag that is a probable misspelling of one that a rule reads, and so would exempt its task."""

from collections.abc import Mapping
from functools import partial

from ontolore.errors import InputError
from ontolore.ontology.names import Triple, make_iri
from ontolore.reasoner.validation.near_matches import find_near_matches
from ontolore.supervisor.gate.catalogue import Catalogue
from ontolore.supervisor.gate.tags import TagChanges
from ontolore.supervisor.training.typo_detection import find_name_typos
from ontolore.supervisor.transactions.change import Change


def add_tag_typo_check(change: Change, tags_by_task: Mapping[str, TagChanges]) -> None:
    """Make `change` fail with an InputError if a tag that no task has yet is a misspelling of one in a rule.

    Args:
        change: The write in progress, before the tags are staged.
        tags_by_task: The tags that are about to be set on each task.
    """
    stored_tags = {tag for task in change.store.tasks.values() for tag in task.tags.items()}
    new_facts = [
        (make_iri("task", task), make_iri("tag", key), value)
        for task, tags in tags_by_task.items()
        for key, value in tags.items()
        if value is not None and (key, value) not in stored_tags
    ]
    if new_facts:
        stored_keys = {key for key, _ in stored_tags}
        change.checks.append(partial(_reject_tag_typos, new_facts, stored_keys))


def _reject_tag_typos(new_facts: list[Triple], stored_keys: set[str], catalogue: Catalogue) -> None:
    rules = [rule for rule in catalogue.gate.program.plan.rules if not rule.is_axiom]
    for match in find_near_matches(rules, lambda: catalogue.asserted, new_facts):
        is_confirmed = match.is_key and match.actual in stored_keys
        if not is_confirmed and find_name_typos([match.actual], [match.expected]):
            raise InputError(f"{match.message} Correct the tag, or pass --force if it is intended.")
