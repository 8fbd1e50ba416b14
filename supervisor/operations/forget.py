"""Deletes tasks, texts and superseded models: the staging steps of `forget` and `compact`."""

from collections.abc import Sequence
from dataclasses import replace

from ontolore.corpus.examples import Examples
from ontolore.corpus.sampling import hash_text
from ontolore.errors import InputError
from ontolore.formatting import format_count, format_list
from ontolore.kb.documents import DocumentKind
from ontolore.kb.records import ROLES, LexicalRecord
from ontolore.kb.store import Store
from ontolore.supervisor.mining.lexical_facts import put_lexical_facts
from ontolore.supervisor.results import ChangeResult, Removal
from ontolore.supervisor.training.ingestion import count_removed_texts, update_mined_data
from ontolore.supervisor.transactions.change import Change
from ontolore.supervisor.transactions.materialization import reassign_votes

_TASK_DOCUMENT_KINDS = (
    DocumentKind.TASK,
    DocumentKind.POLARITIES,
    DocumentKind.FAMILY,
    DocumentKind.ASSESSMENTS,
    DocumentKind.DECIDED,
    DocumentKind.SERVING,
    DocumentKind.RECORD,
)


def stage_task_removal(change: Change, name: str) -> ChangeResult:
    """Stage the deletion of a task. The commit withdraws every model that has it in its lineage.

    Args:
        change: The open change.
        name: A task, or one that only an imported graph describes.

    Returns:
        The number of deleted texts.

    Raises:
        UnknownNameError: If there is no such task.
    """
    store = change.store
    if name in store.documents.list_keys(DocumentKind.RECORD):
        removed = Removal()
        store.documents.put_triples(DocumentKind.RECORD, "", ())  # the imported records that are about no one task
    else:
        task = store.get_task(name)
        removed = Removal(
            examples=sum(task.labels.values()), unlabelled=task.unlabelled + store.count_extra_texts(task.name)
        )
        change.changed_terms |= reassign_votes(store, task.name, {})
        change.changed_terms |= put_lexical_facts(store, name, LexicalRecord())
    store.delete_task(name)
    for kind in _TASK_DOCUMENT_KINDS:
        store.documents.put_triples(kind, name, ())
    change.forgotten.add(name)
    change.erase = True
    return ChangeResult(f"Forgot {name}.", removed=removed)


def stage_text_removal(change: Change, name: str, texts: Sequence[str]) -> ChangeResult:
    """Stage the deletion of some of a task's examples and extra texts, which are those from `teach --unlabelled`.

    Args:
        change: The open change.
        name: The task's name.
        texts: The exact texts to delete.

    Returns:
        The number of deleted texts, with warnings about those that are missing, or that other tasks have too.

    Raises:
        InputError: If the task does not exist, or has none of `texts`.
    """
    store = change.store
    texts_by_digest = {hash_text(text): text for text in texts if text.strip()}
    labels_by_digest = store.get_labels_by_digest(store.get_task(name).name)
    example_digests = [digest for digest in texts_by_digest if digest in labels_by_digest]
    extra_digests = store.get_extra_texts(name).keys() & texts_by_digest.keys()
    sharing_tasks = store.delete_extra_texts(name, extra_digests)  # those that one `teach` command gave the texts to
    change.forgotten |= sharing_tasks
    other_tasks_with_texts = [
        task for task in store.tasks if task != name and not _get_text_digests(store, task).isdisjoint(texts_by_digest)
    ]
    removed_digests = extra_digests.union(example_digests)
    if not removed_digests:
        advice = "They must match exactly."
        if other_tasks_with_texts:
            advice = f"Some are in {format_list(other_tasks_with_texts)}: forget them there."
        raise InputError(f"{name} has none of these texts, so nothing was forgotten. {advice}")

    store.delete_examples(name, example_digests)
    removed_examples = Examples(
        tuple(texts_by_digest[digest] for digest in example_digests),
        tuple(labels_by_digest[digest] for digest in example_digests),
    )
    update_mined_data(change, name, added=Examples(), removed=removed_examples, is_forgetting=True)

    warnings = []
    if missing_count := len(texts_by_digest) - len(removed_digests):
        warnings.append(f"{name} does not have {missing_count:,} of the texts.")
    if other_tasks_with_texts:
        warnings.append(f"Some of the texts are in {format_list(other_tasks_with_texts)} too, and stay there.")
    if other_sharing_tasks := sorted(sharing_tasks - {name}):
        warnings.append(
            f"The texts given with --unlabelled were shared with {format_list(other_sharing_tasks)}, and are deleted"
            " there too."
        )
    return ChangeResult(
        f"Forgot {format_count(len(removed_digests), 'text')} of {name}.",
        warnings=warnings,
        removed=count_removed_texts([labels_by_digest.get(digest) for digest in removed_digests]),
    )


def stage_compaction(change: Change, drop_texts: Sequence[str]) -> ChangeResult:
    """Stage the deletion of all superseded models, and of some tasks' texts.

    Args:
        change: The open change.
        drop_texts: The tasks whose texts to delete. Their term counts stay.

    Returns:
        The number of deleted models and texts.

    Raises:
        InputError: If a task in `drop_texts` does not exist, or is a lexicon.
    """
    store = change.store
    superseded_models = _find_superseded_models(store)
    for model_id in superseded_models:
        change.delete_model(model_id)
    dropped_labels: list[str | None] = []
    for task in map(store.get_task, drop_texts):
        if task.lexicon:
            raise InputError(f"{task.name} is a lexicon, whose texts are its knowledge. Forget it instead.")
        dropped_labels += [label for _, label in store.get_examples(task.name)]
        dropped_labels += [None] * store.count_extra_texts(task.name)
        store.drop_texts(task.name)
        store.put_task(replace(task, compacted=True, unlabelled=0))
    change.erase = True
    dropped = format_count(len(superseded_models), "superseded model")
    warnings = []
    if drop_texts:
        dropped += f", and the texts of {format_list(drop_texts)}"
        warnings.append(format_drop_texts_warning(drop_texts))
    return ChangeResult(f"Dropped {dropped}.", warnings=warnings, removed=count_removed_texts(dropped_labels))


def format_drop_texts_warning(names: Sequence[str]) -> str:
    """Return the warning about what the tasks `names` lose when their texts are dropped."""
    return (
        f"Dropping the texts of {format_list(names)} cannot be undone. Their counts still transfer, and their students"
        " can still be retrained, but only as Naive Bayes, and no teacher can train on them."
    )


def _find_superseded_models(store: Store) -> list[str]:
    """Return the ids of the models that serve no task, and are not the teacher of a model that does."""
    assignments = (store.get_assignment(task, role) for task in store.tasks for role in ROLES)
    served_ids = {assignment.model for assignment in assignments if assignment.model}
    teacher_ids = {store.get_model(model_id).teacher for model_id in served_ids}
    return [model.id for model in store.list_models() if model.id not in served_ids and model.id not in teacher_ids]


def _get_text_digests(store: Store, task: str) -> set[bytes]:
    return store.get_extra_texts(task).keys() | store.get_labels_by_digest(task).keys()
