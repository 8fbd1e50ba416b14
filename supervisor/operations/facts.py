"""Imports and retracts users' facts and axioms."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ontolore.errors import InputError, format_suggestion
from ontolore.formatting import format_count, format_list
from ontolore.kb.documents import CATALOGUE_KINDS, DocumentKind
from ontolore.kb.rdf.io import find_iri_line, parse_turtle, read_rdf
from ontolore.kb.store import Store
from ontolore.ontology.core import get_core_triples, read_core_turtle
from ontolore.ontology.names import (
    LORE,
    PREFIXES,
    RDFS,
    XSD,
    Node,
    Triple,
    format_node,
    make_iri,
    parse_iri,
    parse_value,
)
from ontolore.reasoner.gate import get_task_name
from ontolore.reasoner.language.rule import get_topic
from ontolore.reasoner.language.steps import get_fixed_step, is_tag
from ontolore.reasoner.owl.axioms import split_schema
from ontolore.reasoner.program import Program
from ontolore.reasoner.proofs import format_triple
from ontolore.reasoner.validation.name_checks import NameChecker, canonicalize_iri
from ontolore.reasoner.validation.references import ReferenceChecker
from ontolore.reasoner.validation.type_checks import NUMBER, get_value_type
from ontolore.supervisor.gate.tags import apply_tag_changes, parse_tags, put_task, validate_tag_types
from ontolore.supervisor.operations.imported_graphs import (
    LABEL_MATCH_PREDICATES,
    find_exported_tasks,
    is_exported_schema,
    stage_exported_records,
)
from ontolore.supervisor.operations.prohibitions import protect_prohibitions
from ontolore.supervisor.results import ChangeResult
from ontolore.supervisor.transactions.change import Change

_RECORD_IRI_PREFIXES = tuple(f"<{PREFIXES[kind]}" for kind in ("polarity", "assessment", "vote", "model", "run"))
_SYSTEM_PREDICATES = (LORE.mayUse, LORE.servedBy, LORE.today)
_MAX_NAME_WARNINGS = 20


def read_facts(path: Path) -> set[Triple]:
    """Read an RDF file.

    Args:
        path: The file, whose suffix gives its format.

    Returns:
        Its triples, with terms, tags and scores in the canonical form that the graph uses.

    Raises:
        InputError: If the file is unreadable or malformed, or has an invalid term or tag IRI.
    """
    triples = read_rdf(path)
    double_properties = {
        subject for subject, predicate, value in get_core_triples() if (predicate, value) == (RDFS.range, XSD.double)
    }
    canonical_nodes = {node: _canonicalize_node(path, node) for node in _collect_nodes(triples)}
    facts = set()
    for subject, predicate, value in triples:
        canonical_value = canonical_nodes[value]
        if predicate in double_properties and get_value_type(value) == NUMBER:
            lexical_form, _, _ = value.rpartition("^^")
            canonical_value = f"{lexical_form}^^{XSD.double}"
        facts.add((canonical_nodes[subject], canonical_nodes[predicate], canonical_value))
    return facts


def stage_import(
    change: Change, path: Path, triples: set[Triple], *, replace_existing: bool, force: bool = False
) -> ChangeResult:
    """Stage a file's axioms, tags and other facts.

    Args:
        change: The open change.
        path: The file. Its name is the key under which the facts are stored.
        triples: The result of `read_facts(path)`.
        replace_existing: First remove what a file of this name added, and, if this one has axioms, all users' axioms.
        force: Accept facts about unknown tasks, and a replacement that lifts a prohibition.

    Returns:
        The number of added and removed triples, with warnings.

    Raises:
        InputError: If the file is empty, has an unknown name or an invalid tag, states what only Ontolore records,
            or requires `force`.
    """
    if not triples:
        raise InputError(f"{path} holds no triples.")
    store = change.store
    schema, facts = map(set, split_schema(triples))
    exported_tasks = find_exported_tasks(schema, facts)
    warnings = _check_names(store, path, triples, exported_tasks)
    if exported_tasks:
        facts, record_warnings = stage_exported_records(store, facts, exported_tasks)
        warnings += record_warnings
    _reject_system_facts(path, facts)
    tag_facts = {fact for fact in facts if is_tag(fact[1]) and parse_iri("task", fact[0])}
    if not force and not exported_tasks:  # an exported graph describes the tasks of another knowledge base
        warnings += _check_task_references(store, path, triples - tag_facts)
    if replace_existing and not force:
        protect_prohibitions(change, f"Importing {path} with --replace", "Omit --replace to keep the earlier facts")

    previous_triples = store.documents.get_all_triples(*CATALOGUE_KINDS)
    _stage_tags(store, path, tag_facts, replace_existing=replace_existing)
    _stage_schema(store, schema, replace_existing=replace_existing)
    if replace_existing:
        replaced_files = store.documents.list_keys(DocumentKind.FACTS) if exported_tasks else [path.name]
        for file_name in replaced_files:
            store.documents.put_triples(DocumentKind.FACTS, file_name, ())
    stored_facts = store.documents.get_triples(DocumentKind.FACTS, path.name)
    store.documents.put_triples(DocumentKind.FACTS, path.name, stored_facts | (facts - tag_facts))
    current_triples = store.documents.get_all_triples(*CATALOGUE_KINDS)

    added = current_triples - previous_triples
    removed = previous_triples - current_triples
    removed_named_facts = [fact for fact in removed if not fact[0].startswith("_:")]
    if removed_named_facts:
        warnings.append(f"--replace removes {_format_facts(removed_named_facts)}.")
    warnings += [f"{path.name}: not used in reasoning: {axiom}" for axiom in Program((), schema).unsupported]
    summary = f"{path.name}: {format_count(len(added), 'triple')} added, {len(removed):,} removed."
    return ChangeResult(summary, warnings=warnings)


def stage_retraction(change: Change, path: Path, triples: set[Triple]) -> ChangeResult:
    """Stage the removal of imported axioms, tags and other facts, whichever file added them.

    Args:
        change: The open change.
        path: The file that lists them, for messages.
        triples: The result of `read_facts(path)`.

    Returns:
        The number of removed triples, with a warning about those that were never imported.

    Raises:
        InputError: If none of `triples` was imported, or one is an owner tag.
    """
    store = change.store
    previous_triples = store.documents.get_all_triples(*CATALOGUE_KINDS)
    for kind in (DocumentKind.SCHEMA, DocumentKind.FACTS):
        for key in store.documents.list_keys(kind):
            store.documents.put_triples(kind, key, store.documents.get_triples(kind, key) - triples)
    for subject, predicate, _ in triples & previous_triples:
        name = get_task_name(subject) if is_tag(predicate) else None
        if name is not None and name in store.tasks:
            _reject_owner_change(path, predicate)
            key = parse_iri("tag", predicate)[0]
            put_task(store, apply_tag_changes(store.tasks[name], {key: None}))
    removed = previous_triples - store.documents.get_all_triples(*CATALOGUE_KINDS)
    warnings = []
    if missing := triples - removed:
        reason = (
            f"these are not among the facts that were imported: {_format_facts(missing)}."
            " To remove an inferred fact, retract its premises."
        )
        if not removed:
            raise InputError(f"{path}: nothing was retracted, as {reason}")
        warnings.append(reason)
    return ChangeResult(f"{path.name}: {format_count(len(removed), 'triple')} retracted.", warnings=warnings)


def _canonicalize_node(path: Path, node: Node) -> Node:
    try:
        return canonicalize_iri(node)
    except InputError as error:
        raise InputError(f"{_format_location(path, node)}: {error}") from None


def _check_names(store: Store, path: Path, triples: set[Triple], exported_tasks: set[str]) -> list[str]:
    """Reject IRIs that Ontolore's namespaces do not have, and return warnings about other probable typos."""
    checker = NameChecker(store.documents.get_all_triples(DocumentKind.TASK))
    warnings = []
    for node in sorted(_collect_nodes(triples)):
        if not node.startswith("<") or node.startswith(_RECORD_IRI_PREFIXES) or get_task_name(node) in exported_tasks:
            continue
        try:
            checker.validate_name(node, "")
        except InputError as error:
            raise InputError(f"{_format_location(path, node)}{error}") from None
        if warning := checker.check_unused_name(node, path.name, is_topic=False):
            warnings.append(warning)
    return warnings[:_MAX_NAME_WARNINGS]


def _reject_system_facts(path: Path, facts: set[Triple]) -> None:
    """Raise `InputError` for a fact that only the gate or training may record."""
    for fact in sorted(facts):
        subject, predicate, _ = fact
        is_record = subject.startswith(_RECORD_IRI_PREFIXES) and get_fixed_step(get_topic(fact))
        if is_record or predicate in _SYSTEM_PREDICATES:
            advice = " State lore:appliesTo instead." if predicate == LORE.mayUse else ""
            location = _format_location(path, predicate)
            raise InputError(f"{location}: only Ontolore itself records `{format_triple(fact)}`.{advice}")


def _check_task_references(store: Store, path: Path, triples: set[Triple]) -> list[str]:
    """Reject a fact about an unknown task. For a label match only warn, as one that matches nothing grants nothing."""
    required_nodes = _collect_nodes(triple for triple in triples if triple[1] not in LABEL_MATCH_PREDICATES)
    checker = ReferenceChecker(store.documents.get_all_triples(DocumentKind.TASK, DocumentKind.RECORD))
    warnings = []
    for node in sorted(_collect_nodes(triples)):
        message = checker.describe_unknown_task(node)
        if message and node in required_nodes:
            raise InputError(f"{_format_location(path, node)}: {message} For a task that is yet to come, pass --force.")
        if message:
            warnings.append(f"{path.name}: {message}")
    return list(dict.fromkeys(warnings))


def _stage_schema(store: Store, schema: set[Triple], *, replace_existing: bool) -> None:
    """Add axioms. A replacement keeps the stored core ontology, unless `schema` has its own copy of that."""
    retained = store.documents.get_triples(DocumentKind.SCHEMA)
    if replace_existing and is_exported_schema(schema):
        retained = set()
    elif replace_existing and schema:
        retained = retained & set(parse_turtle(read_core_turtle(), "ontolore.ttl"))
    store.documents.put_triples(DocumentKind.SCHEMA, "", retained | schema)


def _stage_tags(store: Store, path: Path, facts: Iterable[Triple], *, replace_existing: bool) -> None:
    """Set the tags in `facts`, and record `path` as their origin. A replacement removes that file's other tags."""
    imported_tags: set[tuple[str, str]] = set()  # (task, key)
    for subject, predicate, value in sorted(facts):
        name = ":".join(parse_iri("task", subject))
        key = ":".join(parse_iri("tag", predicate))
        if name not in store.tasks or not value.startswith('"'):
            hint = "" if name in store.tasks else format_suggestion(name, list(store.tasks))
            raise InputError(
                f"{_format_location(path, predicate)}: cannot tag {name} with {key} {format_node(value)}."
                f" A tag is a plain value, on a task that has been learned.{hint}"
            )
        changes = parse_tags({key: parse_value(value)})
        stored_value = store.tasks[name].tags.get(key)
        if stored_value != changes[key]:
            _reject_owner_change(path, predicate)
            if stored_value and (not replace_existing or (name, key) in imported_tags):
                raise InputError(
                    f"{_format_location(path, predicate)}: {name} has {key} {format_node(stored_value)}, and a tag has"
                    f" one value, so it cannot also have {format_node(value)}. Change it with the tag command."
                )
            put_task(store, apply_tag_changes(store.tasks[name], changes))
        imported_tags.add((name, key))
        if key != "owner":
            task = store.tasks[name]
            store.put_task(replace(task, tag_files=task.tag_files | {key: path.name}))
    if replace_existing:
        _remove_obsolete_tags(store, path.name, imported_tags)
    validate_tag_types(store.tasks.values())


def _remove_obsolete_tags(store: Store, file_name: str, imported_tags: set[tuple[str, str]]) -> None:
    """Remove the tags that an earlier `file_name` set, and that are not in `imported_tags`."""
    for task in list(store.tasks.values()):
        obsolete_keys = [
            key
            for key, origin in task.tag_files.items()
            if origin == file_name and (task.name, key) not in imported_tags
        ]
        if obsolete_keys:
            put_task(store, apply_tag_changes(task, dict.fromkeys(obsolete_keys)))


def _reject_owner_change(path: Path, predicate: Node) -> None:
    if predicate == make_iri("tag", "owner"):
        raise InputError(f"{_format_location(path, predicate)}: only the tag command changes an owner.")


def _collect_nodes(triples: Iterable[Triple]) -> set[Node]:
    return {node for triple in triples for node in triple}


def _format_facts(facts: Iterable[Triple]) -> str:
    return format_list(f"`{format_triple(fact)}`" for fact in sorted(facts))


def _format_location(path: Path, node: Node) -> str:
    line = find_iri_line(path, node)
    return f"{path}, line {line}" if line else str(path)
