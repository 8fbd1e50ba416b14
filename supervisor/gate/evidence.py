"""Computes the evidence on each shortlisted source. It decides nothing: the rules of the applicability step read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.sampling import sample_by_stride
from ontolore.corpus.terms import locate_ids, scan
from ontolore.learners.array_types import Float64Array
from ontolore.learners.metrics import compute_macro_f1
from ontolore.supervisor.gate.shortlist import Candidate
from ontolore.supervisor.mining.term_statistics import (
    TermStatistics,
    WordFrequencies,
    compute_cosine_contributions,
    compute_significance,
    divide_or_zero,
)

EVIDENCE_VERSION = 2  # increment it when a formula changes, so that stored evidence is recomputed
NO_LABEL_EVIDENCE = {"minorityExamples": 0, "similarity": 0.0, "significance": 0.0, "pairedShare": 1.0}

_MAX_TARGET_CELLS = 30_000  # terms x labels of each task, in a comparison of the target with a source
_MAX_PEER_CELLS = 6_000  # the same, in a comparison of two sources
_TRANSFER_SAMPLE_SIZE = 400  # examples of the target, for `transferF1`
_AFFINITY_MIDPOINT = 0.3  # the similarity x significance at which the affinity of two sources is 0.5
_FULL_WEIGHT_OVERLAP = 0.5  # the overlap from which a source has full weight in the other sources' `agreement`
_MIN_WORD_RATE = 0.02  # the fraction of texts below which a word's weight in `resemblance` stops rising
_DECIMALS = 6  # evidence is rounded, because the last digits of a sum depend on the processor


@dataclass(frozen=True)
class Assessment:
    """The evidence on one source for one target."""

    source: str
    pairing: Mapping[str, str]  # the source's label -> the target's
    evidence: Mapping[str, float | int]  # the name of a property in the ontology -> its value


def assess_sources(
    examples: Examples, counts: Counts, candidates: Sequence[tuple[Candidate, Counts]]
) -> list[Assessment]:
    """Compare a target with each of its candidate sources, and the candidates with each other.

    Args:
        examples: The target's examples.
        counts: The target's term counts.
        candidates: The shortlisted sources, each with its term counts.

    Returns:
        An assessment of each candidate, sorted by name. `resemblance` and `texts` are missing for a lexicon, and
        `transferF1` unless the target has examples of two paired labels.
    """
    if not candidates:
        return []
    candidates = sorted(candidates, key=lambda pair: pair[0].name)
    target = TermStatistics.from_counts(counts, {label: label for label in counts.labels}, max_cells=_MAX_TARGET_CELLS)
    target_frequencies = WordFrequencies.from_examples(examples, counts)
    transfer_sample = _TransferSample(examples)
    sources = _build_statistics(candidates, _MAX_TARGET_CELLS)

    contributions = np.array([compute_cosine_contributions(target, source) for source in sources])
    overlaps = np.array([_compute_overlap(target_frequencies, source) for source in sources])
    affinities = _compute_affinities(_build_statistics(candidates, _MAX_PEER_CELLS))
    vote_weights = affinities * np.minimum(overlaps, _FULL_WEIGHT_OVERLAP) ** 2
    metrics = {
        "similarity": contributions.sum(axis=1).clip(-1, 1),
        "significance": compute_significance(contributions),
        "pooledSignificance": compute_significance(affinities @ contributions),
        "agreement": divide_or_zero(vote_weights.sum(axis=1), np.abs(vote_weights).sum(axis=1).max()),
        "overlap": overlaps,
    }

    assessments = []
    for index, (candidate, source_counts) in enumerate(candidates):
        labels = target.get_shared_labels(sources[index])
        example_counts = target.select_columns(target.text_counts, labels)
        evidence: dict[str, float | int] = {
            name: round(float(values[index]), _DECIMALS) for name, values in metrics.items()
        }
        evidence["minorityExamples"] = int(example_counts.sum() - example_counts.max())
        evidence["matchedLabels"] = candidate.matched_labels
        evidence["pairedShare"] = _compute_paired_fraction(counts, labels)
        if not candidate.lexicon:
            evidence |= _compute_resemblance(target_frequencies, source_counts)
        transfer_f1 = transfer_sample.score_source(sources[index], labels)
        if transfer_f1 is not None:
            evidence["transferF1"] = round(transfer_f1, _DECIMALS)
        assessments.append(Assessment(candidate.name, candidate.pairing, evidence))
    return assessments


def compute_text_evidence(target: WordFrequencies, source_counts: Counts) -> dict[str, float | int]:
    """Return the evidence on a source whose labels are not compared with the target's.

    Args:
        target: The target's word frequencies.
        source_counts: The source's term counts.
    """
    return _compute_resemblance(target, source_counts) | NO_LABEL_EVIDENCE


def _build_statistics(candidates: Sequence[tuple[Candidate, Counts]], max_cells: int) -> list[TermStatistics]:
    return [
        TermStatistics.from_counts(counts, candidate.pairing, max_cells=max_cells, lexicon=candidate.lexicon)
        for candidate, counts in candidates
    ]


def _compute_paired_fraction(counts: Counts, paired_labels: Sequence[str]) -> float:
    """Return the fraction of the target's labelled examples that have one of `paired_labels`, or 1 if it has none."""
    if not counts.labels:
        return 1.0
    example_counts = zip(counts.labels, counts.documents, strict=True)
    paired_count = sum(count for label, count in example_counts if label in paired_labels)
    return round(float(paired_count / counts.documents.sum()), _DECIMALS)


def _compute_resemblance(target: WordFrequencies, source_counts: Counts) -> dict[str, float | int]:
    """Return `resemblance`, the weighted cosine of two tasks' word rates, and `texts`, the smaller task's size.

    The rarer a word is in the source, the more it weighs. Each vector's norm is estimated from pairs of different
    texts, so two samples of one distribution score about 1 at any size, and more if they share texts.
    """
    source = WordFrequencies.from_examples(Examples(), source_counts)
    source_indices, is_shared = locate_ids(target.ids, source.ids)
    shared_in_target = target.document_frequencies[is_shared]
    shared_in_source = source.document_frequencies[source_indices]

    rates = source.document_frequencies / max(source.text_count, 1)
    # A small source underestimates some rates by chance, which pooling with the target's texts corrects.
    pooled_rates = (shared_in_source + shared_in_target) / (source.text_count + target.text_count)
    rates[source_indices] = np.maximum(rates[source_indices], pooled_rates)
    min_rate = max(_MIN_WORD_RATE, 1 / max(source.text_count, 1))
    source_weights = (rates + min_rate) ** -2
    target_weights = np.full(len(is_shared), min_rate**-2)
    target_weights[is_shared] = source_weights[source_indices]

    pair_count = max(target.text_count * source.text_count, 1)
    dot_product = np.sum(target_weights[is_shared] * shared_in_target * shared_in_source) / pair_count
    squared_norms = _estimate_squared_norm(target, target_weights) * _estimate_squared_norm(source, source_weights)
    cosine = float(divide_or_zero(dot_product, np.sqrt(squared_norms)))
    return {"resemblance": round(cosine, _DECIMALS), "texts": min(target.text_count, source.text_count)}


def _estimate_squared_norm(task: WordFrequencies, weights: Float64Array) -> float:
    """Return an unbiased estimate of the weighted sum of the squares of a task's word rates."""
    frequencies = task.document_frequencies
    pair_count = max(task.text_count * (task.text_count - 1), 1)
    return float(np.sum(weights * frequencies * (frequencies - 1)) / pair_count)


def _compute_affinities(sources: Sequence[TermStatistics]) -> Float64Array:
    """Return a matrix with about 1 for two sources that clearly agree, -1 if they clearly disagree, and else 0."""
    affinities = np.eye(len(sources))
    for first, second in combinations(range(len(sources)), 2):
        contributions = compute_cosine_contributions(sources[first], sources[second])
        similarity = contributions.sum()
        strength = similarity * compute_significance(contributions) / _AFFINITY_MIDPOINT
        affinities[first, second] = affinities[second, first] = np.sign(similarity) * strength**6 / (1 + strength**6)
    return affinities


def _compute_overlap(target: WordFrequencies, source: TermStatistics) -> float:
    """Return how much the target's texts use the words that discriminate the source's labels, from 0 to 1."""
    is_word = source.ids > 0
    target_indices, is_shared = locate_ids(source.ids[is_word], target.ids)
    target_frequencies = np.zeros(len(is_shared))
    target_frequencies[is_shared] = target.document_frequencies[target_indices]
    if source.lexicon:  # the probability that a text contains any entry, if they are independent
        return float(1 - np.prod(1 - target_frequencies / max(target.text_count, 1)))
    weights = np.square(source.compute_z_scores(source.labels)[is_word]).sum(axis=1)
    source_frequencies = source.document_frequencies[is_word].sum(axis=1)
    size_ratio = target.document_frequencies.sum() / max(source_frequencies.sum(), 1)
    # Require only a lower bound on the source's rate: a small sample overestimates the rate of each word in it.
    required_frequencies = np.maximum(size_ratio * (np.sqrt(source_frequencies) - 0.8).clip(0) ** 2, 1)
    observed = weights @ np.minimum(target_frequencies / required_frequencies, 1)
    expected = weights @ np.minimum(size_ratio * source_frequencies, 1)
    return min(float(divide_or_zero(observed, expected)), 1.0)


class _TransferSample:
    """A stratified sample of the target's labelled texts, on which each source is scored as a classifier."""

    def __init__(self, examples: Examples) -> None:
        labelled_rows = sorted((label, index) for index, label in enumerate(examples.labels) if label is not None)
        sample = examples.take(index for _, index in sample_by_stride(labelled_rows, _TRANSFER_SAMPLE_SIZE))
        terms = scan(sample.texts)
        self._labels = sample.labels
        self._term_ids, columns = np.unique(terms.ids, return_inverse=True)
        self._term_matrix = csr_array(
            (np.ones(len(columns)), columns, terms.offsets), shape=(len(sample), len(self._term_ids))
        )

    def score_source(self, source: TermStatistics, labels: tuple[str, ...]) -> float | None:
        """Return the macro-F1 of the source's Naive Bayes, or of a lexicon's word count, on the texts with `labels`.

        The result is None if fewer than two of `labels` have texts, or if the source has no terms.
        """
        y_true = np.array([labels.index(label) if label in labels else -1 for label in self._labels], np.int64)
        is_paired = y_true >= 0
        if len(np.unique(y_true[is_paired])) < 2 or not len(source.ids):
            return None
        source_indices, is_shared = locate_ids(self._term_ids, source.ids)
        weights = np.zeros((len(is_shared), len(labels)))
        if source.lexicon:
            weights[is_shared] = source.compute_z_scores(labels)[source_indices]
        else:
            frequencies = source.select_columns(source.document_frequencies, labels)[source_indices]
            likelihoods = divide_or_zero(frequencies, source.select_columns(source.term_totals, labels))
            weights[is_shared] = np.log(likelihoods + 1 / source.term_totals.sum())
        y_pred = (self._term_matrix @ weights).argmax(axis=1)
        return compute_macro_f1(y_true[is_paired], y_pred[is_paired])
