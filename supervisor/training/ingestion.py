"""Stages added, corrected and removed examples, and updates the data that is mined from them."""

import hashlib
import logging
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ontolore.corpus.count_updates import update_counts
from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.labels import get_label_key, match_label_map, normalize_labels, validate_labels
from ontolore.corpus.readers.table import truncate_for_message
from ontolore.corpus.sampling import hash_text
from ontolore.errors import InputError
from ontolore.formatting import format_list
from ontolore.kb import record_triples
from ontolore.kb.documents import DocumentKind
from ontolore.kb.records import TaskRecord
from ontolore.kb.store import Store
from ontolore.supervisor.gate.catalogue import get_timestamp
from ontolore.supervisor.gate.dependencies import get_inherited_labels, get_label_set
from ontolore.supervisor.gate.shortlist import build_summary
from ontolore.supervisor.gate.tags import apply_tag_changes, put_task, validate_owners, validate_tag_types
from ontolore.supervisor.mining.lexical_facts import ExamplesDiff, update_lexical_facts
from ontolore.supervisor.mining.polarities import mine_polarities
from ontolore.supervisor.mining.task_cache import read_examples
from ontolore.supervisor.results import Removal
from ontolore.supervisor.training.input_checks import (
    Overrides,
    check_new_labels,
    check_replacement,
    describe_duplicate_numbers,
    describe_suspect_labels,
    find_suspect_labels,
)
from ontolore.supervisor.training.label_feedback import record_score_on_new_examples, record_teacher_overrides
from ontolore.supervisor.training.tag_checks import add_tag_typo_check
from ontolore.supervisor.training.task_input import TaskInput
from ontolore.supervisor.transactions.change import Change
from ontolore.supervisor.transactions.materialization import reassign_votes

logger = logging.getLogger(__name__)

type ExampleRows = dict[bytes, tuple[str, str | None]]  # a text's digest -> the text and its label


@dataclass(frozen=True)
class IngestionCounts:
    """The number of a task's input rows with each outcome."""

    added: int = 0
    corrected: int = 0
    known: int = 0  # duplicates, and texts that the task already had
    unlabelled: int = 0
    skipped: int = 0  # rows without a text
    dropped: int = 0  # by the label map
    removed: Removal | None = None  # the stored texts that a replacement deletes

    @property
    def row_counts(self) -> dict[str, int]:
        """All fields but `removed`, by name. The names are keys in the report of `learn`."""
        return {outcome: count for outcome, count in vars(self).items() if isinstance(count, int)}


@dataclass(frozen=True)
class _RowChanges:
    """The difference between an input and the stored examples of its task."""

    stored_labels: Mapping[bytes, str | None]  # by digest, before the change
    upserts: ExampleRows  # the new texts, and the stored ones whose label changes
    deletions: list[bytes]  # the stored examples that a replacement deletes or relabels


def stage_task_inputs(
    change: Change,
    task_inputs: Sequence[TaskInput],
    *,
    replace_examples: bool,
    learner: str | None = None,
    seed: int | None = None,
    pipeline: str | None = None,
    overrides: Overrides | None = None,
) -> dict[str, IngestionCounts]:
    """Validate the input of each task, create the task if it is new, and stage its examples.

    Args:
        change: The write in progress. The tasks are added to its targets.
        task_inputs: At most one input for each task.
        replace_examples: Whether the input replaces a task's stored examples, instead of being added to them.
        learner: The learner spec to set on each task, or None to leave it unchanged.
        seed: The seed to set, or None to leave it unchanged.
        pipeline: The spaCy pipeline to set, "" for the default extraction, or None to leave it unchanged.
        overrides: The user's confirmations of suspect input. With None, suspect labels are not errors.

    Returns:
        The outcomes of the rows, by task name.

    Raises:
        InputError: If an input is empty or implausible, or conflicts with another input or with its stored task.
        NewLabelError: If a label is a probable typo or a placeholder, and `overrides` does not confirm it.
    """
    store = change.store
    _validate_unique_tasks(task_inputs)
    for task_input in task_inputs:
        change.warnings += task_input.warnings
    tags_by_task = {task_input.task: task_input.tags for task_input in task_inputs}
    validate_owners(store, tags_by_task)
    if overrides is not None and not overrides.force:
        add_tag_typo_check(change, tags_by_task)
    counts_by_task = {}
    for task_input in task_inputs:
        task = _build_task_record(change, task_input, learner, seed)
        if pipeline is not None and pipeline != task.pipeline:
            task = replace(task, pipeline=pipeline)
            if task.name in store.tasks:
                store.put_task(task)
                change.changed_terms |= update_lexical_facts(store, task.name)
                change.evaluate_all_tasks = True  # other tasks' blocked terms may depend on this task's names
        counts = _stage_task_input(change, task, task_input, overrides, replace_examples=replace_examples)
        logger.debug("Staged the rows of %s: %s", task.name, counts.row_counts)
        counts_by_task[task.name] = counts
    validate_tag_types(store.tasks.values())
    return counts_by_task


def update_mined_data(change: Change, name: str, *, added: Examples, removed: Examples, is_forgetting: bool) -> None:
    """Recompute a task's counts, polarities, names, lemmas and record after its stored examples have changed.

    Args:
        change: The write in progress. The task is added to its targets.
        name: The name of the task.
        added: The examples that were inserted or relabelled.
        removed: The examples that were deleted or relabelled, with their previous labels. For a replacement, it need
            not include the deleted ones.
        is_forgetting: Whether the influence of the removed examples must be erased, from files and models.
    """
    store = change.store
    change.changed_terms |= reassign_votes(store, name, {})
    task = store.tasks[name]
    examples = read_examples(store, name)
    if task.compacted:  # its counts include texts that are no longer stored
        counts = update_counts(Counts.from_bytes(store.get_counts(name)), added, removed)
    else:
        counts = Counts.from_examples(examples)
    polarities = mine_polarities(examples, counts, lexicon=task.lexicon)
    store.put_mining_results(name, build_summary(examples, counts), polarities, counts.to_bytes())
    store.documents.put_triples(DocumentKind.POLARITIES, name, record_triples.describe_polarities(name, polarities))
    is_diff_complete = task.compacted or not is_forgetting
    diff = ExamplesDiff(added, removed) if is_diff_complete else None
    change.changed_terms |= update_lexical_facts(store, name, diff, is_removal_only=not added.texts)

    task = _recount_examples(store, task, is_forgetting=is_forgetting)
    change.targets.add(name)
    if is_forgetting:
        task = replace(task, epoch=store.commit_number)
        change.forgotten.add(name)
        change.erase = True
    put_task(store, task)


def deduplicate_examples(examples: Examples) -> ExampleRows:
    """Return each distinct text of `examples` by digest, with its most frequent label. Ties go to the last one."""
    labels_by_text: defaultdict[str, list[str | None]] = defaultdict(list)
    for text, label in zip(examples.texts, examples.labels, strict=True):
        labels_by_text[text].append(label)
    return {
        hash_text(text): (text, labels[0] if len(labels) == 1 else _select_majority_label(labels))
        for text, labels in labels_by_text.items()
    }


def count_removed_texts(labels: Sequence[str | None]) -> Removal:
    """Return the numbers of labelled and unlabelled texts, given the label of each deleted text."""
    unlabelled_count = labels.count(None)
    return Removal(len(labels) - unlabelled_count, unlabelled_count)


def _validate_unique_tasks(task_inputs: Sequence[TaskInput]) -> None:
    locations: dict[str, str] = {}
    for task_input in task_inputs:
        name = task_input.task
        if name in locations:
            raise InputError(
                f"{locations[name]} and {task_input.location} would both be the task {name}. Learn each under its"
                " own name. Only if they are one task, of one owner and with the same tags, join them with --task."
            )
        locations[name] = task_input.location


def _build_task_record(change: Change, task_input: TaskInput, learner: str | None, seed: int | None) -> TaskRecord:
    """Return the stored or new record of the input's task, with the input's tags and any new learner and seed."""
    new_task = TaskRecord(task_input.task, lexicon=task_input.lexicon, arrival=change.store.commit_number)
    task = apply_tag_changes(change.store.tasks.get(task_input.task, new_task), task_input.tags)
    if task.lexicon != task_input.lexicon:
        kind, command = ("a lexicon", "import") if task.lexicon else ("a task", "learn")
        raise InputError(f"{task.name} is {kind}. Add to it with {command}, or choose another name for this one.")
    return replace(task, learner=learner or task.learner, seed=task.seed if seed is None else seed)


def _stage_task_input(
    change: Change, task: TaskRecord, task_input: TaskInput, overrides: Overrides | None, *, replace_examples: bool
) -> IngestionCounts:
    store = change.store
    location = task_input.location
    label_map = task_input.label_map if replace_examples else task.label_map | task_input.label_map
    known_labels = [] if replace_examples else get_label_set(store, task)
    examples = _normalize_example_labels(task_input, known_labels, label_map, overrides)
    stored_labels = store.get_labels_by_digest(task.name)
    rows = deduplicate_examples(examples)

    if not replace_examples:
        _validate_label_map(task, task_input.label_map)
    elif overrides and not overrides.force:
        check_replacement(task, (label for _, label in rows.values()), location)
    if len(examples.classes) > len(rows):
        raise InputError(f"{location} has more labels than different texts. Are texts and labels swapped?")
    change.warnings += _iter_input_warnings(task, task_input, examples, rows)
    if overrides:
        check_new_labels(examples, set(known_labels), overrides, location)
    elif task.lexicon:
        change.warnings += describe_suspect_labels(examples, find_suspect_labels(examples, set(known_labels)))
    change.warnings += describe_duplicate_numbers(examples.classes, set(known_labels))
    if replace_examples and task.label_map and not label_map:
        change.warnings.append(f"--replace discards the label map of {task.name}. To keep it, pass --label-map again.")

    row_changes = _diff_rows(task, stored_labels, rows, replace_examples=replace_examples)
    if examples.classes and row_changes.upserts:
        has_one_label_type = replace_examples or not task.labels or task.label_type == task_input.label_type
        task = replace(task, label_type=task_input.label_type if has_one_label_type else "text")
    task = replace(task, label_map=label_map)
    task = _update_label_set(change, task, examples.classes, overrides, replace_examples=replace_examples)
    if row_changes.upserts or row_changes.deletions:
        _write_examples(change, task, row_changes, replace_examples=replace_examples)
    else:
        put_task(store, task)
    change.targets.add(task.name)
    for key in (task.name, ""):  # the task's own data supersedes what an imported graph stated about it
        store.documents.put_triples(DocumentKind.RECORD, key, ())

    upserts = row_changes.upserts
    labelled_digests = [digest for digest, (_, label) in upserts.items() if label]
    corrected_digests = [] if replace_examples else [key for key in upserts if stored_labels.get(key) is not None]
    record_teacher_overrides(change, task.name, labelled_digests, corrected_digests)
    unlabelled_count = sum(label is None for _, label in upserts.values())
    removed_labels = [stored_labels[digest] for digest in row_changes.deletions]
    return IngestionCounts(
        added=len(upserts) - len(corrected_digests) - unlabelled_count,
        corrected=len(corrected_digests),
        known=len(examples) - len(upserts),
        unlabelled=unlabelled_count,
        skipped=task_input.skipped_count,
        dropped=len(task_input.examples) - len(examples),
        removed=count_removed_texts(removed_labels) if replace_examples else None,
    )


def _normalize_example_labels(
    task_input: TaskInput, known_labels: list[str], label_map: Mapping[str, str | None], overrides: Overrides | None
) -> Examples:
    """Return the input's examples after `label_map`, with the labels spelled as in `known_labels`."""
    location = task_input.location
    verbatim_labels = overrides.new_labels if overrides else task_input.examples.classes
    examples = normalize_labels(task_input.examples, known_labels, label_map, verbatim=set(verbatim_labels))
    if not examples.texts:
        raise InputError(f"{location} has no examples" + (" that the label map keeps." if label_map else "."))
    if overrides:
        validate_labels(examples, location, {*known_labels, *overrides.new_labels}, force=overrides.force)
    else:
        validate_labels(examples, location, known_labels)
    return examples


def _diff_rows(
    task: TaskRecord, stored_labels: Mapping[bytes, str | None], rows: ExampleRows, *, replace_examples: bool
) -> _RowChanges:
    if replace_examples and task.compacted:  # the stored rows lack their texts, so none is reused
        return _RowChanges(stored_labels, upserts=rows, deletions=list(stored_labels))
    # Except in a replacement, a row without a label does not remove the stored label of its text.
    unchanged = {
        digest
        for digest, (_, label) in rows.items()
        if digest in stored_labels and (label == stored_labels[digest] or not (label or replace_examples))
    }
    upserts = {digest: row for digest, row in rows.items() if digest not in unchanged}
    deletions = [digest for digest in stored_labels if digest not in unchanged] if replace_examples else []
    return _RowChanges(stored_labels, upserts, deletions)


def _write_examples(change: Change, task: TaskRecord, row_changes: _RowChanges, *, replace_examples: bool) -> None:
    store = change.store
    stored_labels = row_changes.stored_labels
    upserts = row_changes.upserts
    added = _build_examples(upserts.values())
    if not replace_examples:
        record_score_on_new_examples(change, task.name, added.select_labelled())
    store.put_task(replace(task, horizon=store.commit_number, compacted=task.compacted and not replace_examples))
    overwritten = {key: (text, stored_labels[key]) for key, (text, _) in upserts.items() if key in stored_labels}
    store.delete_examples(task.name, [*row_changes.deletions, *overwritten])
    store.put_examples(task.name, upserts.values())
    removed = _build_examples(overwritten.values())
    update_mined_data(change, task.name, added=added, removed=removed, is_forgetting=bool(row_changes.deletions))
    change.warnings += _describe_emptied_labels(task, store.tasks[task.name])


def _recount_examples(store: Store, task: TaskRecord, *, is_forgetting: bool) -> TaskRecord:
    """Return `task` with the label counts and the revision of its stored examples, and the current time."""
    labels_by_digest = store.get_labels_by_digest(task.name)
    label_counts = Counter(labels_by_digest.values())
    # A label stays when its last example is corrected, and is erased when its last example is forgotten.
    retained_labels = [label for label, count in task.labels.items() if not (is_forgetting and count)]
    labels = sorted({*filter(None, label_counts), *retained_labels})
    content = b"".join(digest + f"{label or ''}\0".encode() for digest, label in labels_by_digest.items())
    return replace(
        task,
        labels={label: label_counts[label] for label in labels},
        inherited_labels=get_inherited_labels(store, task),
        unlabelled=label_counts[None],
        learned_at=get_timestamp(),
        revision=hashlib.blake2b(content, digest_size=12).hexdigest(),
    )


def _update_label_set(
    change: Change,
    task: TaskRecord,
    input_labels: Collection[str],
    overrides: Overrides | None,
    *,
    replace_examples: bool,
) -> TaskRecord:
    """Return `task` without the labels that the input removes. `update_mined_data` adds the labels of new examples."""
    confirmed_keys = set(map(get_label_key, overrides.new_labels if overrides else ()))
    input_keys = set(map(get_label_key, input_labels))

    def is_compatible(inherited_labels: Collection[str]) -> bool:
        previous_keys = set(map(get_label_key, (*task.labels, *inherited_labels)))
        if replace_examples:
            return input_keys <= previous_keys
        # The first labels of a pool of unlabelled texts may be a label set of their own.
        is_separate_set = not task.labels and len(input_keys) > 1 and previous_keys.isdisjoint(input_keys)
        return not is_separate_set or input_keys <= confirmed_keys

    inherited = get_inherited_labels(change.store, task)
    decision = change.store.get_decision(task.name)
    if decision:
        # Each candidate is tested, as any may become the source if those before it are forbidden.
        candidates = {
            source: labels if is_compatible(labels) else [] for source, labels in decision.label_candidates.items()
        }
        if candidates != decision.label_candidates:
            change.store.put_decision(task.name, replace(decision, label_candidates=candidates, basis=""))
    if inherited and not is_compatible(inherited):
        change.warnings.append(
            f"{task.name} now has its own label set ({format_list(input_labels)}), instead of the inherited one"
            f" ({format_list(inherited)}). To add labels to an inherited set, name them with --new-label, without"
            " --replace."
        )
        inherited = {}
    mapped_labels = match_label_map(task.labels, task.label_map)
    labels = {
        label: count
        for label, count in task.labels.items()
        if count or not (replace_examples or label in mapped_labels)
    }
    return replace(task, labels=labels, inherited_labels=inherited)


def _describe_emptied_labels(before: TaskRecord, after: TaskRecord) -> list[str]:
    return [
        f"The label {label!r} of {after.name} has no examples now. To remove it, learn with --label-map"
        f" {shlex.quote(f'{label}=')}."
        for label, count in after.labels.items()
        if not count and before.labels[label]
    ]


def _iter_input_warnings(
    task: TaskRecord, task_input: TaskInput, examples: Examples, rows: ExampleRows
) -> Iterator[str]:
    """Yield warnings about duplicate texts with different labels, and about label map entries that match nothing."""
    labelled = examples.select_labelled()
    selected_labels = dict(rows.values())
    conflicting_texts = [
        text for text, label in zip(labelled.texts, labelled.labels, strict=True) if selected_labels[text] != label
    ]
    if conflicting_texts:
        yield (
            f"{task_input.location}: {len(conflicting_texts):,} of the rows repeat a text with another label, such as"
            f" {truncate_for_message(conflicting_texts[0])}. Its most frequent label is kept, or in a tie the last."
        )
    empty_labels = [label for label, count in task.labels.items() if not count]
    used_keys = match_label_map([*task_input.examples.classes, *empty_labels], task_input.label_map).values()
    unused_keys = sorted(task_input.label_map.keys() - used_keys)
    if unused_keys:
        yield f"{task_input.location} has no label {', '.join(unused_keys)}, which the label map names."


def _select_majority_label(labels: list[str | None]) -> str | None:
    label_counts = Counter(filter(None, reversed(labels)))  # `most_common` breaks ties by insertion order
    return label_counts.most_common(1)[0][0] if label_counts else None


def _validate_label_map(task: TaskRecord, label_map: Mapping[str, str | None]) -> None:
    """Reject a map that would rename or drop a label in new examples, while the stored examples keep it."""
    output_keys = {get_label_key(label or "") for label in {**task.label_map, **label_map}.values()}
    labels_with_examples = [label for label, count in task.labels.items() if count]
    for label, map_key in match_label_map(labels_with_examples, label_map).items():
        label_key = get_label_key(label)
        if get_label_key(label_map[map_key] or "") != label_key and label_key not in output_keys:
            raise InputError(
                f"{task.name} already has examples labelled {label}, which this label map would leave as they are."
                " Learn all its examples again with --replace."
            )


def _build_examples(rows: Collection[tuple[str, str | None]]) -> Examples:
    return Examples(tuple(text for text, _ in rows), tuple(label for _, label in rows))
