"""Parses and validates tags. Policy rules read them, so a mistyped tag must fail instead of granting a source."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from decimal import Decimal
from difflib import SequenceMatcher

from ontolore.corpus.readers.ownership import OWNER, POLICY_KEYS, POOL
from ontolore.corpus.readers.placeholders import is_placeholder_name
from ontolore.corpus.readers.table import scalar_to_string
from ontolore.errors import InputError
from ontolore.kb import record_triples
from ontolore.kb.documents import DocumentKind
from ontolore.kb.records import TaskRecord
from ontolore.kb.store import Store
from ontolore.limits import MAX_TAG_LENGTH
from ontolore.ontology.names import XSD, Node, format_node, make_iri, make_literal, parse_value
from ontolore.reasoner.validation.type_checks import get_value_type

type Tags = Mapping[str, object]  # as the user passes them
type TagChanges = dict[str, Node | None]  # normalised key -> RDF literal, or None to remove the tag

_OWNER_ADVICE = "Add --tag owner=NAME. Use owner=public only for texts that every owner's tasks may learn from."
_MIN_OWNER_KEY_SIMILARITY = 0.8  # one inserted, deleted, replaced or transposed letter
_OWNER_LOOKALIKE_WORDS = ("owned", "power", "lower", "tower")  # equally similar, but real words
_KEY = re.compile(r"[^\W\d][\w-]{0,99}")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,12})?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def parse_tag_arguments(arguments: Iterable[str]) -> dict[str, str]:
    """Parse the values of `--tag` options.

    Args:
        arguments: Strings of the form `KEY=VALUE`.

    Returns:
        The unparsed values, by normalised key.

    Raises:
        InputError: If an argument has no `=`, a key is invalid, or a key has two different values.

    >>> parse_tag_arguments(["Sector=toys", "old="])
    {'sector': 'toys', 'old': ''}
    """
    tags: dict[str, str] = {}
    for argument in arguments:
        raw_key, separator, value = argument.partition("=")
        if not separator:
            raise InputError(f"Cannot read the tag {argument!r}. Write KEY=VALUE, or KEY= to remove one.")
        _add_tag(tags, _normalize_key(raw_key), value)
    return tags


def parse_tags(*mappings: Tags | None) -> TagChanges:
    """Merge mappings of tags, normalise their keys, and convert their values to typed RDF literals.

    Args:
        *mappings: The tags from each origin, such as a file's columns and the command's options. None is skipped.

    Returns:
        The tags to set, and None for each tag to remove.

    Raises:
        InputError: If a key or value is invalid, a key has two different values, an owner or pool is a placeholder,
            or a key is probably a misspelling of `owner`.

    >>> [format_node(value) for value in parse_tags({"Tier": "2", "code": "007", "until": "2030-01-31"}).values()]
    ['2', '"007"', '2030-01-31']
    """
    changes: TagChanges = {}
    for tags in filter(None, mappings):
        if not isinstance(tags, Mapping):
            raise InputError(f'tags must be a mapping, such as {{"owner": "acme"}}, not {type(tags).__name__}.')
        for raw_key, value in tags.items():
            key = _normalize_key(str(raw_key))
            try:
                node = _parse_value(key, scalar_to_string(value).strip())
            except TypeError:
                raise InputError(f"The tag {raw_key} must have one value: text, a number or a date.") from None
            if key == OWNER and node is None and not _is_removal(value):
                raise InputError(f"The owner is {value!r}, which names no owner. Specify the owner's name.")
            _add_tag(changes, key, node)
    _validate_owner_key(changes)
    return changes


def apply_tag_changes(task: TaskRecord, changes: TagChanges) -> TaskRecord:
    """Return a copy of `task` with `changes` applied. A changed tag no longer counts as imported from a file."""
    tags = {key: node for key, node in sorted((task.tags | changes).items()) if node is not None}
    tag_files = {key: file for key, file in task.tag_files.items() if tags.get(key) == task.tags[key]}
    return replace(task, tags=tags, tag_files=tag_files)


def put_task(store: Store, task: TaskRecord) -> None:
    """Store the record `task`, and its description in the graph."""
    store.put_task(task)
    store.documents.put_triples(DocumentKind.TASK, task.name, record_triples.describe_task(task))


def validate_owners(store: Store, tags_by_task: Mapping[str, TagChanges]) -> None:
    """Check the owners of examples that are about to be learned.

    Args:
        store: The store to read.
        tags_by_task: The tags of the input for each task, new or stored.

    Raises:
        InputError: If an owner is empty or differs from the stored task's, or if a new task has no owner although
            other tasks have one.
    """
    imported_triples = store.documents.get_all_triples(DocumentKind.RECORD)
    are_owners_in_use = (
        any(tags.get(OWNER) for tags in tags_by_task.values())
        or any(OWNER in task.tags for task in store.tasks.values())
        or any(predicate == make_iri("tag", OWNER) for _, predicate, _ in imported_triples)
    )
    for name, tags in tags_by_task.items():
        owner = tags.get(OWNER)
        if OWNER in tags and not owner:
            raise InputError(f"The owner of {name} is empty. {_OWNER_ADVICE}")
        stored_task = store.tasks.get(name)
        if stored_task is None and are_owners_in_use and not owner:
            raise InputError(f"{name} needs an owner, as other tasks have one. {_OWNER_ADVICE}")
        if stored_task is not None and owner != stored_task.tags.get(OWNER):
            raise InputError(_describe_owner_conflict(stored_task, owner))


def validate_tag_types(tasks: Iterable[TaskRecord]) -> None:
    """Check that each tag key has one type across `tasks`, since a rule never matches a value of another type.

    Raises:
        InputError: If two tasks have values of different types for one key.
    """
    first_uses: dict[str, tuple[str, Node]] = {}
    for task in tasks:
        for key, node in task.tags.items():
            first_task, first_node = first_uses.setdefault(key, (task.name, node))
            expected_type = get_value_type(first_node)
            actual_type = get_value_type(node)
            if actual_type != expected_type:
                raise InputError(
                    f"The tag {key} is {expected_type} on {first_task} ({format_node(first_node)}), but would be"
                    f" {actual_type} on {task.name} ({format_node(node)}). A key has one type."
                )


def can_merge_into(task: TaskRecord, destination: TaskRecord) -> bool:
    """Return whether the examples of `task` would keep their owner, pool and other tags in `destination`."""
    owner = get_private_owner(task)
    if owner != get_private_owner(destination):
        return False
    if owner is not None and task.tags.get(POOL) != destination.tags.get(POOL):
        return False
    return all(destination.tags.get(key) == node for key, node in task.tags.items() if key != OWNER)


def get_owner_tag(store: Store, names: Iterable[str]) -> dict[str, object]:
    """Return the owner that several tasks have in common. A task without an owner counts as public.

    Args:
        store: The store to read.
        names: The names of the tasks. If it is empty, all tasks except lexicons are used.

    Returns:
        A mapping with only the key `owner`, or an empty one if the owners differ.

    Raises:
        UnknownNameError: If one of `names` is not a task.
    """
    tasks = [store.get_task(name) for name in names] or [task for task in store.tasks.values() if not task.lexicon]
    owners = {task.tags.get(OWNER, make_literal("public")) for task in tasks}
    return {OWNER: parse_value(owners.pop())} if len(owners) == 1 else {}


def format_tag_options(tags: Tags | None) -> str:
    """Return `tags` as `--tag` options, each preceded by a space, for a message that suggests a `learn` command.

    >>> format_tag_options({"owner": "Acme Inc", "pool": ""})
    " --tag 'owner=Acme Inc'"
    """
    values = {key: scalar_to_string(value) for key, value in (tags or {}).items()}
    return "".join(f" --tag {shlex.quote(f'{key}={value}')}" for key, value in values.items() if value)


def get_private_owner(task: TaskRecord) -> Node | None:
    """Return the task's owner, or None if it has none or is public."""
    owner = task.tags.get(OWNER)
    return None if owner is None or str(parse_value(owner)).lower() == "public" else owner


def _describe_owner_conflict(task: TaskRecord, given_owner: Node | None) -> str:
    """Return the error for examples of `given_owner`. It never advises to add them under another owner."""
    stored_owner = task.tags.get(OWNER)
    state = f"{task.name} belongs to {parse_value(stored_owner)}" if stored_owner else f"{task.name} has no owner"
    if given_owner is None:
        return (
            f"{state}, and these examples name no owner. State whose examples they are with --tag owner=NAME."
            " Another owner's examples also need another task name, with --task."
        )
    owner = parse_value(given_owner)
    example_name = shlex.quote(f"{owner}-{task.name}")
    message = (
        f"{state}, so it cannot take the examples of the owner {owner}. Learn them under another task name,"
        f" such as --task {example_name}."
    )
    if stored_owner is None:
        message += (
            f" If the examples that {task.name} already has are also of {owner}, set its owner with tag first."
            f" If {owner} is from a column that names an assignee, add --ignore-column."
        )
    return message


def _add_tag[Value](tags: dict[str, Value], key: str, value: Value) -> None:
    if tags.setdefault(key, value) != value:
        raise InputError(f"The tag {key} is given twice, and a tag has one value.")


def _is_removal(value: object) -> bool:
    """Return whether `value` is the explicit None or "" that removes a tag, rather than NaN, pd.NA or blanks."""
    return value is None or (isinstance(value, str) and not value)


def _validate_owner_key(changes: TagChanges) -> None:
    """Reject a misspelled key `owner`, which would leave the task a source for every other task."""
    if changes.get(OWNER) is not None:
        return
    for key, node in changes.items():
        is_similar = SequenceMatcher(None, key, OWNER).ratio() >= _MIN_OWNER_KEY_SIMILARITY
        if node is not None and is_similar and key not in _OWNER_LOOKALIKE_WORDS:
            raise InputError(
                f"The tag key {key} looks like a misspelling of owner, and would not keep the task private."
                f" Write owner=NAME. To have a tag {key}, set it together with an owner."
            )


def _normalize_key(key: str) -> str:
    normalized = "_".join(key.casefold().split())
    if not _KEY.fullmatch(normalized):
        raise InputError(f"{key!r} cannot be a tag's key. Start with a letter, and use letters, digits, _ and -.")
    return normalized


def _parse_value(key: str, value: str) -> Node | None:
    """Return `value` as a number, a date or a string literal, or None if it is empty."""
    # Zero-width joiners and no-break spaces occur in names, but `isprintable` rejects them.
    if len(value) > MAX_TAG_LENGTH or not value.replace("\u200d", "").replace("\xa0", " ").isprintable():
        raise InputError(f"The tag {key} must be one line of at most {MAX_TAG_LENGTH:,} characters.")
    if not value:
        return None
    if key in POLICY_KEYS:
        _validate_policy_value(key, value)
        return make_literal(value)  # always text, so that the owners 42 and acme have one type
    if _NUMBER.fullmatch(value):
        number = Decimal(value)
        return make_literal(int(number)) if number == int(number) else f'"{number.normalize():f}"^^{XSD.decimal}'
    if _DATE.fullmatch(value):
        try:
            return make_literal(date.fromisoformat(value))
        except ValueError:
            raise InputError(f"The tag {key}={value} is not a valid date. Write YEAR-MONTH-DAY.") from None
    return make_literal(value)


def _validate_policy_value(key: str, value: str) -> None:
    """Reject an owner or a pool that is a placeholder, or several tags that were not separated."""
    if is_placeholder_name(value):
        remedy = "Specify the owner's name." if key == OWNER else "Specify the pool's name, or write pool= for no pool."
        raise InputError(f"The {key} {value!r} is a placeholder, which tasks of unrelated owners could share. {remedy}")
    if "=" in value:
        raise InputError(f"The {key} {value!r} looks like several tags. Pass each one separately.")
