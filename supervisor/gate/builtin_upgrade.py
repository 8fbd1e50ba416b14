"""Upgrades a knowledge base's copies of the built-in rules and the ontology to those of the installed package.

The first write by another version stores the difference. Until then, readers see the package's new rules and names in
addition to the stored ones, under which the served models were approved.
"""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ontolore.corpus.readers.ownership import OWNER, POOL
from ontolore.corpus.readers.placeholders import is_placeholder_name
from ontolore.kb.documents import DocumentKind
from ontolore.kb.rdf.io import parse_turtle
from ontolore.kb.records import RuleRecord, TaskRecord
from ontolore.kb.store import Store
from ontolore.ontology.core import read_core_turtle
from ontolore.ontology.names import Node, Triple, make_literal, parse_value
from ontolore.reasoner.builtin_rules import get_built_in_rules
from ontolore.reasoner.language.parser import parse_rule
from ontolore.reasoner.language.rule import Topic
from ontolore.supervisor.gate.tags import apply_tag_changes, get_private_owner, put_task

logger = logging.getLogger(__name__)

_BUNDLED_ONTOLOGY_SETTING = "ontology"  # the package's ontology in Turtle, as of the last upgrade


class _RuleTopics(NamedTuple):
    read: set[Topic]
    concluded: set[Topic]


def get_current_rules(store: Store) -> dict[str, RuleRecord]:
    """Return the rules of `store`, and the package's built-in rules that it lacks, sorted by name.

    A new built-in rule is disabled if a user's rule reads its conclusions, so that the user's rule keeps its meaning.
    """
    stored_rules = store.get_rules()
    new_rules = {
        name: replace(rule, enabled=not _find_dependent_rules(rule, stored_rules))
        for name, rule in get_built_in_rules().items()
        if name not in stored_rules
    }
    return dict(sorted((stored_rules | new_rules).items()))


def get_current_schema(store: Store) -> set[Triple]:
    """Return the ontology of `store` with the package's changes applied. The user's own changes are preserved."""
    stored = store.documents.get_triples(DocumentKind.SCHEMA)
    previous_turtle = store.get_setting(_BUNDLED_ONTOLOGY_SETTING)
    if previous_turtle == read_core_turtle():
        return stored
    bundled = set(parse_turtle(read_core_turtle(), "ontolore.ttl"))
    if previous_turtle is None:  # format 1 stored no copy, so only the subjects that it lacks count as new
        stored_subjects = {subject for subject, _, _ in stored}
        previous = {triple for triple in bundled if triple[0] in stored_subjects}
    else:
        previous = set(parse_turtle(previous_turtle, "ontolore.ttl"))
    return (stored - (previous - bundled)) | (bundled - previous)


def stage_upgrade(store: Store) -> list[str]:
    """Store the package's ontology and built-in rules, except for the rules that the user has replaced.

    Args:
        store: The store of the current transaction.

    Returns:
        Warnings about enabled rules that changed, and about new rules that are disabled.
    """
    if store.get_setting(_BUNDLED_ONTOLOGY_SETTING) != read_core_turtle():
        logger.debug("Storing the ontology of the installed package")
        store.documents.put_triples(DocumentKind.SCHEMA, "", get_current_schema(store))
        store.put_setting(_BUNDLED_ONTOLOGY_SETTING, read_core_turtle())
    stored_rules = store.get_rules()
    bundled_rules = get_built_in_rules()
    changed_names = []
    warnings = []
    for name, rule in get_current_rules(store).items():
        if not rule.built_in:
            continue
        bundled = bundled_rules.get(name)
        if bundled is None:
            store.delete_rule(name)
        else:
            upgraded = replace(bundled, enabled=rule.enabled)
            if upgraded != stored_rules.get(name):
                store.put_rule(upgraded)
        if name in stored_rules and rule.enabled and (bundled is None or bundled.text != rule.text):
            changed_names.append(name)
        if name not in stored_rules and not rule.enabled:
            warnings.append(
                f"The new built-in rule {name} is off, as it would change the meaning of"
                f" {', '.join(_find_dependent_rules(rule, stored_rules))}. `rules add {name}` switches it on."
            )
    if changed_names:
        logger.info("Upgrading the built-in rules %s", ", ".join(changed_names))
        warnings.insert(0, f"This version of Ontolore changes the built-in rules {', '.join(changed_names)}.")
    return warnings


def find_placeholder_tags(task: TaskRecord) -> list[str]:
    """Return the keys, of owner and pool, for which release 0.3.0 stored a placeholder such as N/A on `task`."""
    return [key for key in (OWNER, POOL) if key in task.tags and _is_placeholder_node(task.tags[key])]


def describe_placeholder_grant(store: Store, task: TaskRecord, lineage: Iterable[str]) -> str | None:
    """Check whether a model learned from a source that was permitted only through a shared placeholder tag.

    Args:
        store: The store that contains the tasks.
        task: The model's task.
        lineage: The tasks that the model learned from.

    Returns:
        The reason that the model may not be served, or None.
    """
    for key in find_placeholder_tags(task):
        for source in (store.get_task(name) for name in lineage if name != task.name):
            has_other_owner = key == OWNER or source.tags.get(OWNER) != task.tags.get(OWNER)
            if has_other_owner and get_private_owner(source) and source.tags.get(key) == task.tags[key]:
                return f"it learned from {source.name}, through the placeholder {key} {task.tags[key]}"
    return None


def stage_placeholder_removal(store: Store) -> list[str]:
    """Remove each placeholder pool, and replace each placeholder owner with one that is unique to its task.

    Args:
        store: The store of the current transaction.

    Returns:
        A warning for each changed tag.
    """
    warnings = []
    for task in list(store.tasks.values()):
        for key in find_placeholder_tags(task):
            # Without any owner, the task would be public.
            replacement = make_literal(f"unknown owner of {task.name}") if key == OWNER else None
            put_task(store, apply_tag_changes(store.tasks[task.name], {key: replacement}))
            outcome = f"replaced by {replacement}" if replacement else "removed"
            warnings.append(f"The {key} {task.tags[key]} of {task.name} is a placeholder, and was {outcome}.")
    return warnings


def _find_dependent_rules(rule: RuleRecord, stored_rules: Mapping[str, RuleRecord]) -> list[str]:
    """Return the names of the user's rules that read what `rule` concludes."""
    return [
        name
        for name, other in stored_rules.items()
        if not other.built_in and _parse_topics(rule.name, rule.text).concluded & _parse_topics(name, other.text).read
    ]


@lru_cache(maxsize=256)
def _parse_topics(name: str, text: str) -> _RuleTopics:
    rules = parse_rule(name, text)
    return _RuleTopics(
        read={topic for rule in rules for topic in rule.read_topics},
        concluded={rule.concluded_topic for rule in rules},
    )


@lru_cache(maxsize=1 << 12)
def _is_placeholder_node(node: Node) -> bool:
    return is_placeholder_name(str(parse_value(node)))
