"""Lets the gate evaluate texts that are not a task yet, as a temporary task that is never stored."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ontolore.corpus.sampling import sample_by_stride
from ontolore.kb import record_triples
from ontolore.kb.records import TaskRecord
from ontolore.kb.store import Store
from ontolore.supervisor.gate.catalogue import Catalogue, get_timestamp, open_catalogue
from ontolore.supervisor.gate.tags import TagChanges, apply_tag_changes, validate_tag_types

_MAX_SAMPLED_TASKS = 51


def create_temporary_task(store: Store, tags: TagChanges, name: str = "the new task") -> TaskRecord:
    """Return the record that a task would have if the next commit created it.

    Args:
        store: The store to read.
        tags: The task's tags.
        name: The task's name. Apostrophes are appended until no stored task has it.
    """
    commit_number = store.get_setting("commit", 0) + 1
    while name in store.tasks:
        name += "'"
    task = TaskRecord(name, learned_at=get_timestamp(), arrival=commit_number, horizon=commit_number)
    return apply_tag_changes(task, tags)


@contextmanager
def open_catalogue_with_task(store: Store, task: TaskRecord) -> Iterator[Catalogue]:
    """Open the catalogue with a temporary task in it.

    Args:
        store: The store to read.
        task: A result of `create_temporary_task`.

    Yields:
        The catalogue of the stored tasks and `task`.

    Raises:
        InputError: If a tag of `task` has another type than on the stored tasks.
        RuleError: If a user's rule compares a tag with a value of another type, and so would never match.
    """
    validate_tag_types([*store.tasks.values(), task])
    with open_catalogue(store, record_triples.describe_task(task)) as catalogue:
        if task.tags:
            rules = catalogue.gate.program.plan.rules
            catalogue.validate_comparison_types([rule for rule in rules if not (rule.is_axiom or rule.is_built_in)])
        yield catalogue


def sample_past_texts(store: Store, tasks: Iterable[str], max_count: int) -> list[str]:
    """Sample stored texts, about equally many from each of at most 51 evenly spaced tasks.

    Args:
        store: The store to read.
        tasks: The tasks to sample from. The caller must have checked that they are permitted. Lexicons are skipped.
        max_count: The maximum number of texts.
    """
    names = sample_by_stride([name for name in tasks if not store.tasks[name].lexicon], _MAX_SAMPLED_TASKS)
    if not names:
        return []
    texts_per_task = max_count // len(names) + 1
    texts = [text for name in names for text, _ in store.get_examples(name)[:texts_per_task]]
    return texts[:max_count]
