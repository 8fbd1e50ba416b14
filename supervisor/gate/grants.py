"""Converts the gate's decision into a `Grant`, the immutable data that a learner receives."""

from collections.abc import Callable

import numpy as np

from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, SoftLabels, Source
from ontolore.kb.records import Decision, ModelAssignment
from ontolore.supervisor.gate.term_facts import compute_source_votes
from ontolore.supervisor.mining.task_cache import MinedData, TaskDataCache

SCORE_DTYPE = "<f4"  # of a teacher's stored scores


def build_grant(
    task_cache: TaskDataCache, target: str, decision: Decision, teacher: ModelAssignment | None = None
) -> Grant:
    """Read the granted sources from the store, and return the target's grant.

    Args:
        task_cache: The cache through which the store is read.
        target: The name of the target.
        decision: The target's decision.
        teacher: The target's teacher, if the grant is to include its soft labels.
    """
    soft_labels = read_soft_labels(task_cache, target, decision, teacher) if teacher else None
    return assemble_grant(target, decision, task_cache.get_examples, task_cache.get_mined_data, soft_labels)


def assemble_grant(
    target: str,
    decision: Decision,
    get_examples: Callable[[str], Examples],
    get_mined_data: Callable[[str], MinedData],
    soft_labels: SoftLabels | None,
) -> Grant:
    """Return the target's grant, without access to a store.

    Args:
        target: The name of the target.
        decision: The target's decision.
        get_examples: Returns the examples of a granted source. Only the labelled ones enter the grant.
        get_mined_data: Returns the counts and polarities of a granted source.
        soft_labels: The scores of the target's teacher, if any.
    """
    sources = tuple(
        Source(
            name,
            get_examples(name).select_labelled(),
            get_mined_data(name).counts,
            decision.pairings[name],
            decision.evidence[name]["similarity"],
            get_mined_data(name).lexicon,
        )
        for name in decision.granted
    )
    return Grant(
        target,
        tuple(decision.labels),
        sources,
        compute_source_votes(get_mined_data, decision),
        decision.general,
        frozenset(decision.domain_dependent),
        frozenset(decision.blocked),
        decision.stated,
        soft_labels,
    )


def read_soft_labels(
    task_cache: TaskDataCache, target: str, decision: Decision, teacher: ModelAssignment
) -> SoftLabels | None:
    """Read a teacher's scores for the target's extra texts, its examples, and those of its granted sources.

    Args:
        task_cache: The cache whose store is read.
        target: The name of the target.
        decision: The target's decision, whose labels give the order of the columns.
        teacher: The target's teacher assignment.

    Returns:
        The soft labels, or None if there is no teacher, or it has not finished scoring any texts.

    Raises:
        StoreError: If the stored scores are corrupt.
    """
    if teacher.model is None or not teacher.distilled:
        return None
    store = task_cache.store
    scores_by_text = store.get_extra_scores(teacher.model, target)
    for name in (target, *decision.granted):
        scores_by_text.update(store.get_pseudo_labels(teacher.model, name))
    if not scores_by_text:
        return None
    scores = np.frombuffer(b"".join(scores_by_text.values()), SCORE_DTYPE).reshape(len(scores_by_text), -1)
    columns = teacher.get_label_columns(store.get_model(teacher.model).labels, decision.labels)
    return SoftLabels(tuple(scores_by_text), scores[:, columns].astype(np.float32))
