"""Recognises an imported file as the graph export of a knowledge base, and separates its records from its facts.

A record is what learning produced there, such as polarities and models. It can be queried, but not by the gate.
"""

from collections import defaultdict

from ontolore.formatting import format_list
from ontolore.kb.documents import INFERRED_KINDS, DocumentKind
from ontolore.kb.store import Store
from ontolore.ontology.names import ALIGNMENT_PREFIXES, BASE, LORE, RDF, SKOS, Triple, parse_iri
from ontolore.reasoner.gate import get_task_name
from ontolore.reasoner.language.rule import get_topic
from ontolore.reasoner.language.steps import CONCLUDABLE_TOPICS, get_fixed_step

LABEL_MATCH_PREDICATES = {SKOS.exactMatch, SKOS.broadMatch}
_ALWAYS_ASSERTED_TOPICS = (LORE.forbiddenFor, LORE.signals, LORE.Entity)
_ASSERTABLE_TOPICS = CONCLUDABLE_TOPICS | LABEL_MATCH_PREDICATES
_DISCARDED_TOPICS = (LORE.text, LORE.Term)


def is_exported_schema(schema: set[Triple]) -> bool:
    """Return True if `schema` includes Ontolore's core ontology, as an export does."""
    subjects = {subject for subject, _, _ in schema}
    return LORE.Task in subjects and f"<{BASE}core>" in subjects


def find_exported_tasks(schema: set[Triple], facts: set[Triple]) -> set[str]:
    """Find the tasks that an exported graph describes.

    Args:
        schema: A file's axioms.
        facts: Its other triples.

    Returns:
        The tasks' names. The set is empty if the file is not an export.
    """
    if not is_exported_schema(schema):
        return set()
    subjects = (subject for subject, predicate, _ in facts if predicate == LORE.learnedAt)
    return {name for subject in subjects for name in parse_iri("task", subject)}


def stage_exported_records(store: Store, facts: set[Triple], exported_tasks: set[str]) -> tuple[set[Triple], list[str]]:
    """Store an exported graph's records about the tasks that `store` does not have, and discard the other records.

    Args:
        store: The open write transaction.
        facts: The export's triples, without its axioms.
        exported_tasks: The result of `find_exported_tasks`.

    Returns:
        The remaining facts, which a user asserted, and warnings.
    """
    facts = facts - store.documents.get_all_triples(*INFERRED_KINDS)
    has_conclusions = any(
        predicate == RDF.type and value.startswith(ALIGNMENT_PREFIXES) for _, predicate, value in facts
    )
    asserted_facts = set()
    records_by_task: defaultdict[str, set[Triple]] = defaultdict(set)  # "" for the records about no task
    for fact in facts:
        subject, _, value = fact
        task = get_task_name(subject) or get_task_name(value) or ""
        is_about_other_task = bool(task) and task not in exported_tasks
        if is_about_other_task or not _is_record(fact, has_conclusions=has_conclusions):
            asserted_facts.add(fact)
            continue
        conflicts_with_store = task in store.tasks if task else bool(store.tasks)
        if not conflicts_with_store and get_topic(fact) not in _DISCARDED_TOPICS:
            records_by_task[task].add(fact)
    for task, records in records_by_task.items():
        store.documents.put_triples(DocumentKind.RECORD, task, records)

    warnings = []
    if recorded_tasks := sorted(filter(None, records_by_task)):
        warnings.append(
            f"{format_list(recorded_tasks)} can be queried, but a graph has no examples or models. Learn them to use"
            " them. To move a whole knowledge base, export and import FILE.zip."
        )
    if recorded_tasks and has_conclusions:
        warnings.append("The file mixes conclusions with facts. To import only facts, export with --asserted.")
    if existing_tasks := sorted(exported_tasks & store.tasks.keys()):
        warnings.append(
            f"What learning recorded about {format_list(existing_tasks)}, and their tags, stay as they are here."
        )
    return asserted_facts, warnings


def _is_record(fact: Triple, *, has_conclusions: bool) -> bool:
    """Return True if Ontolore produced `fact`. A fact that a user may assert too counts only if `has_conclusions`."""
    topic = get_topic(fact)
    is_system_topic = get_fixed_step(topic) is not None or topic.startswith(ALIGNMENT_PREFIXES)
    is_asserted = topic in _ALWAYS_ASSERTED_TOPICS or (topic in _ASSERTABLE_TOPICS and not has_conclusions)
    return is_system_topic and not is_asserted and fact[0].startswith(f"<{BASE}")
