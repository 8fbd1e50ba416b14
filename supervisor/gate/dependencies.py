"""A task's dependencies on its sources: inherited labels, and models that become stale when a source changes."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from ontolore.kb.records import Decision, TaskRecord
from ontolore.kb.store import Store
from ontolore.supervisor.results import StaleModel


def get_inherited_labels(store: Store, task: TaskRecord) -> dict[str, str]:
    """Return the source task of each label that a task inherited, whether or not that source is still permitted.

    Args:
        store: The store that contains the task.
        task: The task's record. One from format 1 or 2 lacks this field, which is then derived from its decision.
    """
    if task.inherited_labels is not None:
        return task.inherited_labels
    decision = store.get_decision(task.name)
    if decision is None or set(decision.labels) <= task.labels.keys():
        return {}
    missing = set(decision.labels) - task.labels.keys()
    # The source that supplied the labels pairs each with itself.
    supplied = {
        source: [label for label, paired in pairing.items() if label == paired and label in missing]
        for source, pairing in decision.pairings.items()
    }
    source = max([*decision.granted, *supplied], key=lambda name: len(supplied[name]))
    return dict.fromkeys(supplied[source], source)


def group_by_source(inherited_labels: Mapping[str, str]) -> dict[str, list[str]]:
    """Convert label -> source to source -> labels."""
    labels_by_source: dict[str, list[str]] = {}
    for label, source in inherited_labels.items():
        labels_by_source.setdefault(source, []).append(label)
    return labels_by_source


def get_label_candidates(store: Store, task: TaskRecord) -> dict[str, list[str]]:
    """Return `Decision.label_candidates` of `task`, without the tasks and labels that were forgotten since."""
    decision = store.get_decision(task.name)
    inherited = get_inherited_labels(store, task)
    candidates = decision.label_candidates if decision else {}
    # A candidate that was never granted, and left the task without a model, must not block a more similar one.
    is_blocked = decision and len(decision.labels) < 2 and not decision.inherited_labels.items() & inherited.items()
    if is_blocked or not candidates:
        candidates = group_by_source(inherited)
    remaining = {}
    for source, labels in candidates.items():
        if source in store.tasks:
            remaining_labels = [label for label in labels if label in store.tasks[source].labels]
            if remaining_labels or not labels:
                remaining[source] = remaining_labels
    return remaining


def get_label_set(store: Store, task: TaskRecord) -> list[str]:
    """Return the labels of `task`: its own, and the inherited ones that the gate currently grants."""
    decision = store.get_decision(task.name)
    granted_labels = decision.labels if decision else ()
    inherited = get_inherited_labels(store, task).keys() & granted_labels
    return sorted(task.labels.keys() | inherited)


def record_dependencies(store: Store, decisions: Mapping[str, Decision]) -> None:
    """Copy the inherited labels and the granted sources from new decisions to the records of their tasks.

    Args:
        store: The store of the current transaction.
        decisions: The new decisions, by target.
    """
    for name, decision in decisions.items():
        task = store.tasks[name]
        inherited = {label: source for label, source in decision.inherited_labels.items() if label in decision.labels}
        # Labels of a source that is not granted now are kept for when it is granted again, unless it forgot them.
        suspended = {
            label: source
            for label, source in (task.inherited_labels or {}).items()
            if source in store.tasks and label in store.tasks[source].labels
        }
        if set(inherited.values()) <= set(suspended.values()):
            inherited = suspended | inherited
        store.put_task(replace(task, inherited_labels=inherited, granted_sources=decision.granted))


def find_stale_models(store: Store, task: str) -> list[StaleModel]:
    """Return the models of `task` that were trained on examples of a source that have changed since."""
    decision = store.get_decision(task)
    if decision is None:
        return []
    trained_revisions = {}
    if store.get_assignment(task, "student").model:
        trained_revisions["student"] = {source: decision.revisions[source] for source in decision.granted}
    teacher_id = store.get_assignment(task, "teacher").model
    if teacher_id:
        trained_revisions["teacher"] = store.get_model(teacher_id).revisions
    stale_models = []
    for role, revisions in trained_revisions.items():
        changed_sources = [
            source
            for source, revision in sorted(revisions.items())
            if source != task and source in store.tasks and store.tasks[source].revision != revision
        ]
        if changed_sources:
            stale_models.append(StaleModel(task, role, changed_sources))
    return stale_models


def find_stale_dependents(store: Store, sources: Collection[str]) -> list[StaleModel]:
    """Return the models that are stale because of one of `sources`. Only their dependents' decisions are read."""
    changed = set(sources)
    if not changed:
        return []
    dependents = [
        name
        for name, task in store.tasks.items()
        if task.granted_sources is None or not changed.isdisjoint(task.granted_sources)
    ]
    stale_models = (model for name in dependents for model in find_stale_models(store, name))
    return [model for model in stale_models if not changed.isdisjoint(model.sources)]
