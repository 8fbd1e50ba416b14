"""Commits a change, then retrains the students that it invalidates."""

from collections.abc import Callable
from dataclasses import replace

from ontolore.formatting import format_list
from ontolore.kb import record_triples
from ontolore.kb.documents import DocumentKind
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.records import Decision
from ontolore.supervisor.gate.catalogue import Catalogue
from ontolore.supervisor.gate.dependencies import find_stale_dependents
from ontolore.supervisor.progress import Progress
from ontolore.supervisor.results import ChangeResult, DecisionDiff, StaleModel
from ontolore.supervisor.training.students import train_students
from ontolore.supervisor.transactions.change import Change, open_transaction


def commit_and_retrain(
    kb: KnowledgeBase,
    progress: Progress,
    stage: Callable[[Change], ChangeResult],
    *,
    dry_run: bool,
    create: bool = False,
) -> ChangeResult:
    """Stage and commit a change, which withdraws the models that it invalidates, and then retrain the students.

    Args:
        kb: The knowledge base.
        progress: Receives the progress of the gate and of training.
        stage: Writes the change, and returns the part of the result that only it knows, such as the summary.
        dry_run: Whether to report the effects without committing or training.
        create: Whether to create the knowledge base if it does not exist.

    Returns:
        The result of `stage`, with the changed decisions, the retrained tasks, the stale models and all warnings.

    Raises:
        NoModelError: If the change is committed, but a student cannot be trained.
        OntoloreError: If `stage` or `open_transaction` rejects the change.
    """
    stale_models: list[StaleModel] = []
    with open_transaction(kb, progress, create=create, dry_run=dry_run) as change:
        previous_tasks = dict(change.store.tasks)
        result = stage(change)
        approve = change.approve

        def approve_and_find_stale_models(catalogue: Catalogue) -> None:
            approve(catalogue)
            tasks = change.store.tasks
            existing = change.targets & previous_tasks.keys() & tasks.keys()
            changed_sources = [name for name in existing if tasks[name].revision != previous_tasks[name].revision]
            stale_models.extend(find_stale_dependents(change.store, changed_sources))

        change.approve = approve_and_find_stale_models
    if result.removed:
        result = replace(result, removed=replace(result.removed, models=_count_removed_models(change)))
    retrained = change.tasks_to_train if dry_run else train_students(kb, change.tasks_to_train, progress)
    no_model_warnings = [
        f"{name} has too few labels of its own, and no granted source to supply the rest, so it has no model."
        for name, decision in change.decisions.items()
        if len(decision.labels) < 2
    ]
    warnings = [*result.warnings, *change.warnings, *no_model_warnings, *_describe_lost_labels(change)]
    return replace(
        result,
        shifts=_diff_decisions(change),
        retrained=retrained,
        warnings=warnings,
        dry_run=dry_run,
        stale=stale_models,
    )


def _count_removed_models(change: Change) -> int:
    """Return the number of models that a finished change deletes or withdraws."""
    models = set()
    for (kind, key), (old, new) in change.store.documents.changes.items():
        if kind == DocumentKind.MODEL and old and not new:
            models.add(record_triples.make_model_iri(key))
        elif kind == DocumentKind.SERVING:
            models.update(model for _, _, model in old - new)
    return len(models)


def _describe_lost_labels(change: Change) -> list[str]:
    """Return a warning for each task with inherited labels that no granted source supplies any more."""
    warnings = []
    for name, decision in change.decisions.items():
        previous = change.previous_decisions[name]
        if previous is None or len(decision.labels) < 2 or change.store.tasks[name].inherited_labels == {}:
            continue
        lost_labels = sorted(previous.inherited_labels.keys() & set(previous.labels) - set(decision.labels))
        if lost_labels:
            warnings.append(f"{name} no longer predicts {format_list(lost_labels)}: no granted source supplies them.")
    return warnings


def _diff_decisions(change: Change) -> list[DecisionDiff]:
    """Return a diff for each task whose grant has changed, or that has had a model withdrawn."""
    diffs = []
    for name, new in change.decisions.items():
        old = change.previous_decisions[name] or Decision(
            labels=[], pairings={}, evidence={}, revisions={}, concepts={}
        )
        diff = DecisionDiff(
            name,
            gained=sorted(set(new.granted) - set(old.granted)),
            lost=sorted(set(old.granted) - set(new.granted)),
            blocked=sorted(set(new.blocked) - set(old.blocked)),
            unblocked=sorted(set(old.blocked) - set(new.blocked)),
            stated=sorted({term for term, _ in old.stated.items() ^ new.stated.items()}),
            withdrawn={str(role): reason for role, reason in change.withdrawn.get(name, {}).items()},
        )
        if any((diff.gained, diff.lost, diff.blocked, diff.unblocked, diff.stated, diff.withdrawn)):
            diffs.append(diff)
    return diffs
