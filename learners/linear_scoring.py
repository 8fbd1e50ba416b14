"""The compiled loop of `TermModel`, from encoded texts to probabilities."""

import math

import numpy as np
from numpy.typing import NDArray

from ontolore.corpus.jit import jit_compile
from ontolore.corpus.term_index import IndexArray, find_term_index
from ontolore.corpus.tokenizer import Int64Array, UInt8Array, find_terms
from ontolore.learners.array_types import Float32Array, Float64Array


@jit_compile
def score_texts(
    data: bytes,
    text_offsets: Int64Array,
    character_kinds: UInt8Array,
    buffers: tuple[Int64Array, Int64Array, Int64Array, Int64Array],
    hash_table: IndexArray,
    vocabulary: Int64Array,
    weights: Float32Array,
    bias: Float64Array,
    decision_offset: Float64Array,
    damping: float,
    scores: Float64Array,
    evidence: NDArray[np.bool_],
    id_sums: Int64Array,
    label_indices: Int64Array,
) -> None:
    """Tokenize and score a batch of texts in one pass, writing to the last four arguments.

    Args:
        data: The encoded texts, from `encode_texts`.
        text_offsets: The start of each text in `data`, then the end of the last.
        character_kinds: The table from `get_character_kinds`.
        buffers: The work arrays from `allocate_scan_buffers`.
        hash_table: The index of `vocabulary`, from `build_term_index`.
        vocabulary: The ids of the terms that have weights.
        weights: Terms x classes, without the first class, whose weights are zero.
        bias: The intercept of each class.
        decision_offset: Added to the logits to select the label, but not to compute the probabilities.
        damping: The exponent of the length normalization.
        scores: Receives the probabilities, texts x classes. It must start as zeros.
        evidence: Receives whether each text has a term in the vocabulary.
        id_sums: Receives the sum of each text's term ids.
        label_indices: Receives the predicted classes.
    """
    words, spans, seen, terms = buffers
    for text_index in range(len(text_offsets) - 1):
        start = text_offsets[text_index]
        end = text_offsets[text_index + 1]
        term_count = find_terms(data, start, end, character_kinds, words, spans, seen, terms)
        id_sums[text_index] = terms[:term_count].sum()

        # Overwrite the ids with the indices of the known terms. A branch on each hit would be mispredicted.
        known_count = 0
        for position in range(term_count):
            term_index = find_term_index(terms[position], hash_table, vocabulary)
            terms[known_count] = term_index
            known_count += term_index >= 0
        evidence[text_index] = known_count > 0

        logits = scores[text_index]
        for term_index in terms[:known_count]:
            for column in range(weights.shape[1]):
                logits[column + 1] += weights[np.uint32(term_index), column]
        length = max(term_count, 1) ** damping
        for column in range(len(logits)):
            logits[column] = logits[column] / length + bias[column]
        label_indices[text_index] = _select_label(logits, decision_offset)
        _apply_softmax(logits)


@jit_compile
def _select_label(logits: Float64Array, decision_offset: Float64Array) -> int:
    """Return the first class with the highest logit plus `decision_offset`."""
    best = 0
    for column in range(len(logits)):
        if logits[column] + decision_offset[column] > logits[best] + decision_offset[best]:
            best = column
    return best


@jit_compile
def _apply_softmax(values: Float64Array) -> None:
    """Replace logits by probabilities, in place."""
    max_logit = values[0]
    for column in range(len(values)):
        max_logit = max(max_logit, values[column])
    total = 0.0
    for column in range(len(values)):
        values[column] = math.exp(values[column] - max_logit)
        total += values[column]
    for column in range(len(values)):
        values[column] /= total
