"""The default learner: linear models on nested subsets of the target's and the grant's texts, combined by stacking."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant
from ontolore.corpus.tokenizer import Int64Array
from ontolore.errors import InputError
from ontolore.learners.array_types import Float32Array, Float64Array
from ontolore.learners.base import TrainingResult
from ontolore.learners.linear_model import TermModel, get_cpu_count
from ontolore.learners.metrics import compute_macro_f1
from ontolore.learners.student.count_fallback import (
    compute_dropped_source_weights,
    compute_weights_from_counts,
    count_source_documents,
    has_dropped_texts,
)
from ontolore.learners.student.design_matrix import (
    SIMILAR_SOURCE,
    SOFT_LABELLED,
    SOFT_LABELLED_SOURCE,
    SOURCE_ORIGINS,
    TARGET,
    DesignMatrix,
    build_design_matrix,
)
from ontolore.learners.student.ensemble import StackingModel, fit_stacking_model
from ontolore.learners.student.member import EnsembleMember, MemberFit
from ontolore.learners.student.term_priors import (
    MAX_TERMS,
    TermTable,
    apply_stated_terms,
    compute_prior_weights,
    compute_term_scales,
)

logger = logging.getLogger(__name__)

_FOLD_COUNT = 5
_NO_FOLD = -1
_MAX_THREADS = 6  # each fits eight classes or folds at a time
_SUFFICIENT_HELD_OUT_COUNT = 5_000  # once this many texts are held out, the remaining folds are skipped
_MIN_EXAMPLES_FOR_SIMILAR_MEMBER = 200  # target examples needed for a member that uses only the similar sources
_MAX_SIMILAR_FRACTION = 0.7  # that member is redundant if similar sources provide this fraction of source examples
_MIN_HELD_OUT_TO_DROP_SOURCES = 2_000  # with this many held-out texts, a grant that gives no gain is not used at all
_MIN_HELD_OUT_TO_SCORE = 10
_SOURCE_PRIOR_STRENGTH = 50  # the sources' class distribution counts as this many examples of the target


def train_student(
    examples: Examples, grant: Grant, *, counts: Counts | None = None, seed: int = 0, max_terms: int = MAX_TERMS
) -> TrainingResult:
    """Train a student that predicts `grant.labels`.

    Args:
        examples: The target's examples.
        grant: The past knowledge that the target may use.
        counts: The target's term counts. If they cover texts that were dropped, the model is trained from them.
        seed: Determines the folds and the solver's order of rows.
        max_terms: The maximum number of learned terms in the model.

    Returns:
        The model, and its cross-validated macro-F1 with and without the grant. The scores are None if too few texts
        can be held out.

    Raises:
        InputError: If the grant has no labels, or lacks the label of an example.

    >>> examples = Examples(("works well", "broke at once"), ("good", "bad"))
    >>> model = train_student(examples, Grant("kettles", ("bad", "good"))).model
    >>> model.classes[model.predict(["it broke"]).label_indices[0]]
    'bad'
    """
    if not grant.labels:
        raise InputError(f"{grant.target} has no labels to learn. Label some of its texts.")
    if counts is not None and has_dropped_texts(counts, examples):
        logger.debug("Training %s from its term counts, because its texts were dropped", grant.target)
        result = TrainingResult(_train_from_counts(counts, grant, max_terms), score=None, score_alone=None)
    else:
        result = _train_from_texts(examples, grant, seed % 2**64, max_terms)
    # Thousands of other examples can outweigh a user's correction, which must still take effect.
    return result._replace(model=result.model.memorise_examples(examples))


def _train_from_texts(examples: Examples, grant: Grant, seed: int, max_terms: int) -> TrainingResult:
    prior_weights = compute_prior_weights(grant) + compute_dropped_source_weights(grant)
    matrix = build_design_matrix(examples, grant, prior_weights.ids)
    members = _build_members(matrix, prior_weights.align_values(matrix.vocabulary), grant)
    folds = _split_folds(matrix, seed)
    with ThreadPoolExecutor(min(get_cpu_count(), _MAX_THREADS)) as pool:
        member_fits = [member.fit(matrix, folds, seed, pool.map) for member in members]
    margins = np.stack([member_fit.margins for member_fit in member_fits])
    y_true = matrix.labels[np.concatenate([np.zeros(0, np.int64), *folds])]

    class_counts = np.bincount(matrix.labels[matrix.select_rows(TARGET)], minlength=len(grant.labels))
    class_priors = _estimate_class_priors(class_counts, count_source_documents(grant))
    priors_without_sources = _estimate_class_priors(class_counts, np.zeros_like(class_counts))
    score_alone = _cross_validate(margins[:1], y_true, folds, priors_without_sources)
    if len(members) == 1:
        score = score_alone
        margins, y_true = _impute_missing_classes(margins, y_true)
    else:
        score = _cross_validate(margins, y_true, folds, class_priors)
        if len(y_true) >= _MIN_HELD_OUT_TO_DROP_SOURCES and (score or 0) <= (score_alone or 0):
            logger.debug(
                "Training %s without its grant: macro-F1 %s with, %s without", grant.target, score, score_alone
            )
            return _train_from_texts(examples, Grant(grant.target, grant.labels, stated=grant.stated), seed, max_terms)

    stacking_model = fit_stacking_model(margins, y_true, class_priors)
    weights, bias = _combine_members(member_fits, stacking_model)
    table = TermTable(matrix.vocabulary, weights.T).prune_terms(matrix.document_frequency, max_terms)
    return TrainingResult(_build_model(table, bias, stacking_model.decision_offset, grant), score, score_alone)


def _train_from_counts(counts: Counts, grant: Grant, max_terms: int) -> TermModel:
    """Fit Naive Bayes. No texts can be held out, so the stacking model is its prior."""
    count_by_label = dict(zip(counts.labels, counts.documents, strict=True))
    class_counts = np.array([count_by_label.get(label, 0) for label in grant.labels])
    class_priors = _estimate_class_priors(class_counts, count_source_documents(grant))
    no_margins = np.zeros((1, 0, len(grant.labels)), np.float32)
    stacking_model = fit_stacking_model(no_margins, np.zeros(0, np.int64), class_priors)
    table = (compute_weights_from_counts(counts, grant) + compute_prior_weights(grant)) * stacking_model.slopes[0]
    document_frequency = counts.lookup_terms(table.ids).sum(axis=1, dtype=np.float32)
    table = table.prune_terms(document_frequency, max_terms)
    return _build_model(table, stacking_model.bias, stacking_model.decision_offset, grant)


def _build_model(table: TermTable, bias: Float64Array, decision_offset: Float64Array, grant: Grant) -> TermModel:
    table = apply_stated_terms(table, bias, grant)
    return TermModel(grant.labels, table.ids, table.values, bias=bias, favour=decision_offset)


def _combine_members(
    member_fits: Sequence[MemberFit], stacking_model: StackingModel
) -> tuple[Float32Array, Float64Array]:
    """Collapse the ensemble into one linear model, and return its weights (classes x terms) and bias."""
    weights = np.zeros_like(member_fits[0].weights)
    bias = stacking_model.bias.copy()
    for member_fit, slope in zip(member_fits, stacking_model.slopes, strict=True):
        weights += np.float32(slope) * member_fit.weights
        bias += slope * member_fit.biases
    return weights, bias


def _build_members(matrix: DesignMatrix, prior_weights: Float32Array, grant: Grant) -> list[EnsembleMember]:
    """Return the members, from the one that uses only the target's rows to the one that uses everything."""
    zero_weights = np.zeros_like(prior_weights)
    unit_scales = np.ones(len(prior_weights), np.float32)
    target_count = len(matrix.select_rows(TARGET))
    similar_count = len(matrix.select_rows(SIMILAR_SOURCE))
    source_count = len(matrix.select_rows(*SOURCE_ORIGINS))

    members = [EnsembleMember((TARGET,), zero_weights, unit_scales)]
    if len(matrix.select_rows(SOFT_LABELLED)):
        members.append(EnsembleMember((TARGET, SOFT_LABELLED), zero_weights, unit_scales))
    if not source_count and not prior_weights.any():
        return members
    source_scales = compute_term_scales(grant, matrix.vocabulary)
    if target_count >= _MIN_EXAMPLES_FOR_SIMILAR_MEMBER and 0 < similar_count < _MAX_SIMILAR_FRACTION * source_count:
        members.append(EnsembleMember((TARGET, SIMILAR_SOURCE, SOFT_LABELLED), zero_weights, source_scales))
    all_origins = (TARGET, *SOURCE_ORIGINS, SOFT_LABELLED_SOURCE, SOFT_LABELLED)
    members.append(EnsembleMember(all_origins, prior_weights, source_scales))
    return members


def _split_folds(matrix: DesignMatrix, seed: int) -> list[Int64Array]:
    """Split the target's groups of near-duplicates into stratified folds. A class's only group is never held out.

    A fold contains only the representative rows of its groups. `EnsembleMember.fit` excludes the other rows with them.
    """
    rows = _select_representative_rows(matrix)
    labels = matrix.labels[rows]
    rng = np.random.default_rng(seed)
    fold_indices = np.full(len(rows), _NO_FOLD)
    indices_by_label = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels)))
    for indices in indices_by_label:
        if len(indices) > 1:
            contiguous_folds = np.arange(len(indices)) * _FOLD_COUNT // len(indices)
            fold_indices[indices] = rng.permutation(_FOLD_COUNT)[contiguous_folds]

    # A group with several labels takes the fold of its first row, or no fold if any of its rows has none.
    _, first_indices, group_indices = np.unique(matrix.groups[rows], return_index=True, return_inverse=True)
    is_training_only = np.isin(group_indices, group_indices[fold_indices == _NO_FOLD])
    fold_indices = np.where(is_training_only, _NO_FOLD, fold_indices[first_indices][group_indices])

    folds: list[Int64Array] = []
    for fold_index in np.unique(fold_indices[fold_indices != _NO_FOLD]):
        if sum(map(len, folds)) < _SUFFICIENT_HELD_OUT_COUNT:
            folds.append(rows[fold_indices == fold_index])
    return folds


def _select_representative_rows(matrix: DesignMatrix) -> Int64Array:
    """Return the target's shortest row for each pair of a near-duplicate group and a label, sorted by content."""
    rows = matrix.select_rows(TARGET)
    length_order = np.argsort(matrix.lengths[rows], kind="stable")
    groups_and_labels = np.column_stack([matrix.groups[rows], matrix.labels[rows]])
    _, first_indices = np.unique(groups_and_labels[length_order], axis=0, return_index=True)
    return rows[np.sort(length_order[first_indices])]


def _impute_missing_classes(margins: Float32Array, y_true: Int64Array) -> tuple[Float32Array, Int64Array]:
    """Add a row of mean margins for each class that has no held-out example.

    Without it, calibration would learn that a class with one example or none never occurs, and be overconfident.
    """
    if not len(y_true):
        return margins, y_true
    missing_classes = np.setdiff1d(np.arange(margins.shape[2]), y_true)
    imputed_margins = np.repeat(margins.mean(axis=1, keepdims=True), len(missing_classes), axis=1)
    return np.concatenate([margins, imputed_margins], axis=1), np.append(y_true, missing_classes)


def _estimate_class_priors(target_counts: Int64Array, source_counts: Int64Array) -> Float64Array:
    """Estimate the class distribution from the number of texts that the target and the sources have in each class.

    A few examples are often chosen in equal numbers per class, so the sources' distribution has more weight than
    they do. It only redistributes probability among the classes that the sources have.
    """
    counts = target_counts + 1.0
    is_paired = source_counts > 0
    if is_paired.any():
        mixed_counts = counts[is_paired] + _SOURCE_PRIOR_STRENGTH * source_counts[is_paired] / source_counts.sum()
        counts[is_paired] = mixed_counts * counts[is_paired].sum() / mixed_counts.sum()
    return np.asarray(counts / counts.sum())


def _cross_validate(
    margins: Float32Array, y_true: Int64Array, folds: list[Int64Array], class_priors: Float64Array
) -> float | None:
    """Return the macro-F1 of the held-out texts, each predicted by a stacking model fitted on the other folds."""
    if len(y_true) < _MIN_HELD_OUT_TO_SCORE or len(np.unique(y_true)) < 2:
        return None
    if len(folds) > 1:
        fold_indices = np.repeat(np.arange(len(folds)), [len(fold) for fold in folds])
    else:
        fold_indices = np.arange(len(y_true)) % 2
    y_pred = np.zeros_like(y_true)
    for fold_index in np.unique(fold_indices):
        is_test = fold_indices == fold_index
        stacking_model = fit_stacking_model(margins[:, ~is_test], y_true[~is_test], class_priors)
        y_pred[is_test] = stacking_model.predict_label_indices(margins[:, is_test])
    return compute_macro_f1(y_true, y_pred)
