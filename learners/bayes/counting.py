"""The shared part of the Naive Bayes learners: converts a grant to count tables, and weights to a student."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, Source
from ontolore.corpus.terms import compute_term_ids, contains_terms, locate_ids, merge_unique_ids, scan
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float64Array
from ontolore.learners.base import Student
from ontolore.learners.bayes.count_table import CountTable
from ontolore.learners.bayes.paper_features import count_features, extract_feature_rows
from ontolore.learners.bayes.paper_model import PaperModel
from ontolore.learners.grant_filters import get_labelled_pairs, get_paired_examples, get_pseudo_labelled_examples
from ontolore.learners.linear_model import TermModel
from ontolore.learners.student.count_fallback import has_dropped_texts
from ontolore.learners.student.term_priors import TermTable, apply_stated_terms

_TIE_BREAKER = 1e-9  # resolves a tie to the later label, which of NEG and POS is the positive one

WeightsAndBias = tuple[Float64Array, Float64Array]  # vocabulary x classes, and the intercept of each class


@dataclass(frozen=True, eq=False)
class CountProblem:
    """The input of a learner on counts: a target and its sources over one vocabulary and the target's classes.

    Attributes:
        target: The counts of the target's labelled and pseudo-labelled texts.
        sources: The counts of each granted source, sorted by name, without blocked terms.
        smoothing: The pseudo-count to add to each count.
        seed: The seed of all random choices.
        get_document_matrix: Returns the target's documents x vocabulary, which is built on the first call.
        y_true: The class index of each of those documents.
    """

    target: CountTable
    sources: list[CountTable]
    smoothing: float
    seed: int
    get_document_matrix: Callable[[], csr_array]
    y_true: Int64Array

    @property
    def all_sources(self) -> CountTable:
        """The sum of the sources' counts."""
        return CountTable.from_sum(self.sources, like=self.target)

    @property
    def everything(self) -> CountTable:
        """The sum of the target's and the sources' counts."""
        return CountTable.from_sum([self.target, *self.sources], like=self.target)


def counting_learner(fit: Callable[[CountProblem], WeightsAndBias]) -> Callable[..., Student]:
    """Build a learner from a function that computes weights from counts.

    Args:
        fit: Returns the weights (vocabulary x classes) and the bias of each class for a `CountProblem`.

    Returns:
        A training function for `register_learner`, with the settings `features`, `smoothing` and `stop_words`.
        It applies the grant's pairings, blocked terms, stated terms and soft labels.
    """

    def train_model(
        examples: Examples,
        grant: Grant,
        *,
        counts: Counts | None = None,
        seed: int = 0,
        features: str = "words",
        smoothing: float = 0.1,
        stop_words: frozenset[str] = frozenset(),
    ) -> Student:
        counter = _FeatureCounter(grant, features, stop_words)
        pseudo_labelled = get_pseudo_labelled_examples(examples, grant)
        target_counts = [counter.count_target(examples, counts), counter.count_target(pseudo_labelled, None)]
        sources = sorted(grant.sources, key=lambda source: source.name)
        source_counts = [counter.count_source(source) for source in sources]
        vocabulary = merge_unique_ids(*(task.ids for task in (*target_counts, *source_counts)))

        target_tables = [task.to_table(vocabulary) for task in target_counts]
        pairs = get_labelled_pairs(examples) + get_labelled_pairs(pseudo_labelled)
        documents = sorted((text, grant.labels.index(label)) for text, label in pairs)
        texts = [text for text, _ in documents]
        problem = CountProblem(
            target=CountTable.from_sum(target_tables, like=target_tables[0]),
            sources=[task.to_table(vocabulary) for task in source_counts],
            smoothing=smoothing,
            seed=seed,
            get_document_matrix=cache(lambda: counter.build_document_matrix(texts, vocabulary)),
            y_true=np.array([label_index for _, label_index in documents], np.int64),
        )
        weights, bias = fit(problem)
        return counter.build_student(vocabulary, weights, bias)

    return train_model


def one_against_the_rest(
    fit: Callable[[CountProblem], tuple[Float64Array, float]],
) -> Callable[[CountProblem], WeightsAndBias]:
    """Extend a binary method to any number of classes, one-vs-rest.

    Args:
        fit: Returns each term's log-odds and the prior log-odds for a problem with two classes.

    Returns:
        A function for `counting_learner`.
    """

    def fit_all_classes(problem: CountProblem) -> WeightsAndBias:
        class_count = len(problem.target.document_counts)
        weights = np.zeros((problem.target.vocabulary_size, class_count))
        bias = np.zeros(class_count)
        positive_columns = range(class_count) if class_count > 2 else [1]
        for column in positive_columns:
            binary_problem = replace(
                problem,
                target=problem.target.to_one_vs_rest(column),
                sources=[source.to_one_vs_rest(column) for source in problem.sources],
                y_true=(problem.y_true == column).astype(np.int64),
            )
            weights[:, column], bias[column] = fit(binary_problem)
        return weights, bias

    return fit_all_classes


@dataclass(frozen=True, eq=False)
class _TaskCounts:
    """One task's feature counts under the target's classes, before the shared vocabulary is known."""

    ids: Int64Array
    counts: Float64Array  # ids x classes
    document_counts: Float64Array

    def remove_terms(self, is_removed: NDArray[np.bool_]) -> _TaskCounts:
        return _TaskCounts(self.ids[~is_removed], self.counts[~is_removed], self.document_counts)

    def to_table(self, vocabulary: Int64Array) -> CountTable:
        return CountTable(np.searchsorted(vocabulary, self.ids), self.counts, self.document_counts, len(vocabulary))


@dataclass(frozen=True)
class _FeatureCounter:
    """Implements the settings `features` and `stop_words`."""

    grant: Grant
    features: str  # "words", "terms" or "paper"
    stop_words: frozenset[str]

    def count_target(self, examples: Examples, counts: Counts | None) -> _TaskCounts:
        """Count the target's features. Blocked terms remain, since only sources may not contribute them."""
        identity_pairing = {label: label for label in self.grant.labels}
        return self._remove_stop_words(self._count_task(examples, counts, identity_pairing))

    def count_source(self, source: Source) -> _TaskCounts:
        """Count a source's features, without blocked terms."""
        if source.lexicon:
            task_counts = self._count_lexicon(source)
        else:
            task_counts = self._count_task(source.examples, source.counts, source.pairing)
        task_counts = self._remove_stop_words(task_counts)
        return task_counts.remove_terms(contains_terms(task_counts.ids, compute_term_ids(self.grant.blocked)))

    def build_document_matrix(self, texts: list[str], vocabulary: Int64Array) -> csr_array:
        """Return the feature counts of `texts` x `vocabulary`."""
        rows = extract_feature_rows(texts) if self.features == "paper" else scan(texts)
        columns, is_known = locate_ids(rows.ids, vocabulary)
        return csr_array((np.ones(len(columns)), (rows.row_indices[is_known], columns)), (len(texts), len(vocabulary)))

    def build_student(self, vocabulary: Int64Array, weights: Float64Array, bias: Float64Array) -> Student:
        """Return the model that scores with the same features, after applying the grant's stated terms."""
        bias = bias + _TIE_BREAKER * np.arange(len(bias))
        has_weight = weights.any(axis=1)
        table = TermTable(vocabulary[has_weight], weights[has_weight].astype(np.float32))
        table = apply_stated_terms(table, bias, self.grant)
        if self.features == "paper":
            return PaperModel(self.grant.labels, table.ids, table.values, bias)
        return TermModel(self.grant.labels, table.ids, table.values, bias=bias, favour=0 * bias, damping=0)

    def _count_task(self, examples: Examples, counts: Counts | None, pairing: Mapping[str, str]) -> _TaskCounts:
        # The papers' features need the texts. If those were dropped, the stored word counts replace them.
        uses_paper_features = self.features == "paper" and not (counts and has_dropped_texts(counts, examples))
        if uses_paper_features:
            counts = count_features(examples)
        elif counts is None:
            counts = Counts.from_examples(examples)
        target_labels = self.grant.labels
        is_paired = [[pairing.get(label) == target_label for target_label in target_labels] for label in counts.labels]
        pairing_matrix = np.array(is_paired, float).reshape(-1, len(target_labels))
        paired_counts = counts.counts @ pairing_matrix
        is_selected = paired_counts.any(axis=1)
        if not uses_paper_features and self.features != "terms":
            is_selected &= counts.ids > 0  # bigrams have negative ids
        return _TaskCounts(counts.ids[is_selected], paired_counts[is_selected], counts.documents @ pairing_matrix)

    def _count_lexicon(self, source: Source) -> _TaskCounts:
        """Count each entry once. A lexicon has no documents, so it does not affect the prior."""
        table = TermTable.from_entries(self.grant, [(term, label, 1.0) for term, label in get_paired_examples(source)])
        return _TaskCounts(table.ids, table.values.astype(np.float64), np.zeros(len(self.grant.labels)))

    def _remove_stop_words(self, task_counts: _TaskCounts) -> _TaskCounts:
        if self.features == "paper":
            # Here "not" only marks a negation, so "not good" remains even if "not" is a stop word.
            return task_counts.remove_terms(np.isin(task_counts.ids, self._stop_word_ids))
        return task_counts.remove_terms(contains_terms(task_counts.ids, self._stop_word_ids))

    @cached_property
    def _stop_word_ids(self) -> Int64Array:
        negated_words = [f"not {word}" for word in self.stop_words] if self.features == "paper" else []
        return compute_term_ids([*self.stop_words, *negated_words])
