"""A student's training texts as a sparse binary matrix, with a row order that depends only on the texts' content."""

from dataclasses import dataclass

import numpy as np

from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, Source
from ontolore.corpus.jit import jit_compile
from ontolore.corpus.near_duplicates import group_scanned_texts
from ontolore.corpus.sampling import allocate_quota, hash_text
from ontolore.corpus.term_index import IndexArray
from ontolore.corpus.term_numbering import Int32Array, TermNumbering
from ontolore.corpus.terms import locate_ids, merge_unique_ids
from ontolore.corpus.tokenizer import Int64Array
from ontolore.errors import InputError
from ontolore.learners.array_types import Float32Array
from ontolore.learners.grant_filters import get_paired_examples
from ontolore.learners.student.indexed_texts import IndexedTexts, index_granted_texts

# The origins of rows. The values are part of the sort key of `DesignMatrix.order`.
TARGET = 0  # an example of the target
SIMILAR_SOURCE = 1  # an example of a source that reaches _MIN_RELATIVE_SIMILARITY
DISSIMILAR_SOURCE = 2  # an example of another source
SOFT_LABELLED_SOURCE = 3  # a source's text with a teacher's probabilities
SOFT_LABELLED = 4  # any other text with a teacher's probabilities
SOURCE_ORIGINS = (SIMILAR_SOURCE, DISSIMILAR_SOURCE)

MAX_SOURCE_EXAMPLES = 20_000  # from all sources together
_MIN_RELATIVE_SIMILARITY = 0.5  # as a fraction of the highest similarity of any source
_SMALL_VOCABULARY_SIZE = 5_000  # up to this many terms, bigrams that occur in only one text are kept
_MAX_WEIGHTS = 16_000_000  # terms x labels during training


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """A binary CSR matrix with row metadata. Row i has the terms `vocabulary[columns[offsets[i] : offsets[i + 1]]]`.

    Attributes:
        vocabulary: The sorted term ids.
        document_frequency: The number of rows that contain each term.
        offsets: The start of each row in `columns`, then the end of the last.
        columns: Indices into `vocabulary`.
        lengths: The square root of each text's term count, including terms outside the vocabulary.
        min_bigram_frequency: The number of rows that must contain a bigram for its weight to be learned.
        origins: TARGET, SIMILAR_SOURCE or another origin for each row.
        labels: Indices into the grant's labels. A soft-labelled row has its most probable label.
        soft_labels: The teacher's probabilities for the soft-labelled rows, which are the last rows.
        groups: A group number for each row, equal for near-duplicates.
        order: All row indices, sorted by content.
    """

    vocabulary: Int64Array
    document_frequency: Float32Array
    offsets: Int64Array
    columns: IndexArray
    lengths: Float32Array
    min_bigram_frequency: int
    origins: Int64Array
    labels: Int64Array
    soft_labels: Float32Array
    groups: Int64Array
    order: Int64Array

    def select_rows(self, *origins: int) -> Int64Array:
        """Return the indices of the rows that have one of `origins`, sorted by content."""
        return self.order[np.isin(self.origins[self.order], origins)]


@dataclass(frozen=True, eq=False)
class _SoftLabelledRows:
    texts: list[str]
    probabilities: Float32Array
    origins: Int64Array


def build_design_matrix(examples: Examples, grant: Grant, extra_terms: Int64Array) -> DesignMatrix:
    """Tokenize all the texts that a student trains on.

    Args:
        examples: The target's examples. Unlabelled ones are ignored.
        grant: Provides source examples and soft-labelled texts, from which its blocked terms are removed.
        extra_terms: Sorted term ids to include in the vocabulary even if no text contains them.

    Returns:
        The rows of the target, then of the sources, then of the soft-labelled texts.

    Raises:
        InputError: If an example has a label that is not in `grant.labels`.
    """
    target = examples.select_labelled()
    unknown_labels = set(target.classes) - set(grant.labels)
    if unknown_labels:
        raise InputError(
            f"{grant.target}: the label {min(unknown_labels)!r} is not in the grant. Build a new grant for the task."
        )
    source_examples, source_origins = _sample_source_examples(grant)
    soft_rows = _select_soft_labelled_rows(grant, source_examples)
    granted_texts = (*source_examples.texts, *soft_rows.texts)
    texts = index_granted_texts(granted_texts, grant.blocked).prepend_texts(IndexedTexts.from_texts(target.texts))
    numbering = TermNumbering(texts.terms, texts.document_frequency, texts.term_indices)
    groups = group_scanned_texts((*target.texts, *granted_texts), texts.offsets, numbering)

    index_by_label = {label: index for index, label in enumerate(grant.labels)}
    true_labels = [index_by_label[str(label)] for label in (*target.labels, *source_examples.labels)]
    labels = np.append(np.array(true_labels, np.int64), soft_rows.probabilities.argmax(axis=1))
    origins = np.concatenate([np.full(len(target), TARGET), source_origins, soft_rows.origins])

    min_bigram_frequency = 1 if len(texts.terms) <= _SMALL_VOCABULARY_SIZE else 2
    selected = _select_terms(texts, min_bigram_frequency, _MAX_WEIGHTS // len(grant.labels), extra_terms)
    vocabulary = merge_unique_ids(texts.terms[selected], extra_terms)
    column_by_term = np.full(len(texts.terms), -1, np.int32)
    column_by_term[selected] = np.searchsorted(vocabulary, texts.terms[selected])
    document_frequency = np.zeros(len(vocabulary), np.float32)
    document_frequency[column_by_term[selected]] = texts.document_frequency[selected]

    offsets = np.zeros_like(texts.offsets)
    columns = texts.term_indices  # overwritten in place, which is safe because `prepend_texts` copied it
    _remap_columns(texts.offsets, column_by_term, offsets, columns)
    return DesignMatrix(
        vocabulary=vocabulary,
        document_frequency=document_frequency,
        offsets=offsets,
        columns=columns[: offsets[-1]],
        lengths=np.sqrt(np.maximum(np.diff(texts.offsets), 1)).astype(np.float32),
        min_bigram_frequency=min_bigram_frequency,
        origins=origins,
        labels=labels,
        soft_labels=soft_rows.probabilities,
        groups=groups,
        order=np.lexsort((texts.text_checksums, origins, labels, texts.term_hashes)),
    )


def reaches_example_limit(source: Source) -> bool:
    """Return True if `source` has MAX_SOURCE_EXAMPLES or more, in which case its examples may be only a sample."""
    return len(source.examples) >= MAX_SOURCE_EXAMPLES


def _sample_source_examples(grant: Grant) -> tuple[Examples, Int64Array]:
    """Return at most MAX_SOURCE_EXAMPLES source examples under the target's labels, and the origin of each."""
    sources = sorted((source for source in grant.sources if not source.lexicon), key=lambda source: source.name)
    pairs_by_source = [get_paired_examples(source) for source in sources]
    quotas = allocate_quota(map(len, pairs_by_source), MAX_SOURCE_EXAMPLES)
    sample: list[tuple[str, str]] = []
    for pairs, quota in zip(pairs_by_source, quotas, strict=True):
        sample += pairs if len(pairs) <= quota else sorted(pairs, key=_get_sampling_key)[:quota]
    examples = Examples(tuple(text for text, _ in sample), tuple(label for _, label in sample))

    min_similarity = _MIN_RELATIVE_SIMILARITY * max((source.similarity for source in sources), default=0)
    origins = [SIMILAR_SOURCE if source.similarity >= min_similarity else DISSIMILAR_SOURCE for source in sources]
    return examples, np.repeat(np.array(origins, np.int64), quotas)


def _get_sampling_key(pair: tuple[str, str]) -> tuple[bytes, tuple[str, str]]:
    """Sort as `Store.sample_labelled_examples` does, so that a source and the store's sample give the same rows."""
    text, _ = pair
    return hash_text(text), pair


def _select_soft_labelled_rows(grant: Grant, source_sample: Examples) -> _SoftLabelledRows:
    """Return the soft-labelled texts, except the source texts that are not in `source_sample`."""
    if grant.soft_labels is None:
        return _SoftLabelledRows([], np.zeros((0, len(grant.labels)), np.float32), np.zeros(0, np.int64))
    texts = grant.soft_labels.texts
    sampled_texts = set(source_sample.texts)
    source_texts = {text for source in grant.sources for text in source.examples.texts}
    rows = [row for row, text in enumerate(texts) if text in sampled_texts or text not in source_texts]
    origins = [SOFT_LABELLED_SOURCE if texts[row] in sampled_texts else SOFT_LABELLED for row in rows]
    return _SoftLabelledRows(
        texts=[texts[row] for row in rows],
        probabilities=np.asarray(grant.soft_labels.scores, np.float32)[rows],
        origins=np.array(origins, np.int64),
    )


def _select_terms(
    texts: IndexedTexts, min_bigram_frequency: int, max_terms: int, extra_terms: Int64Array
) -> Int64Array:
    """Return the indices into `texts.terms` of the most frequent terms and of `extra_terms`, sorted by term id."""
    terms = texts.terms
    frequency = texts.document_frequency
    is_word = terms >= 0
    selected = np.flatnonzero(is_word | (frequency >= min_bigram_frequency))
    if len(selected) > max_terms:
        selected = selected[np.lexsort((terms[selected], -frequency[selected]))[:max_terms]]
    if len(extra_terms):
        _, is_extra = locate_ids(terms, extra_terms)
        selected = merge_unique_ids(selected, np.flatnonzero(is_extra))
    return selected[np.argsort(terms[selected])]


@jit_compile
def _remap_columns(
    old_offsets: Int64Array, column_by_term: IndexArray, new_offsets: Int64Array, columns: Int32Array
) -> None:
    """Map `columns` through `column_by_term` in place, remove the entries that map to -1, and fill `new_offsets`."""
    entry_count = 0
    for row in range(len(old_offsets) - 1):
        for position in range(old_offsets[row], old_offsets[row + 1]):
            column = column_by_term[columns[position]]
            columns[entry_count] = column
            entry_count += column >= 0
        new_offsets[row + 1] = entry_count
