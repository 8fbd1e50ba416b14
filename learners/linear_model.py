"""A linear model over words and bigrams: the trained form of the default student and of most Naive Bayes learners."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ontolore.corpus.examples import Examples
from ontolore.corpus.sampling import compute_stripped_crc32
from ontolore.corpus.serialization import deserialize_arrays, serialize_arrays
from ontolore.corpus.term_index import IndexArray, build_term_index
from ontolore.corpus.terms import locate_ids, scan, spell
from ontolore.corpus.tokenizer import Int64Array, allocate_scan_buffers, encode_texts
from ontolore.corpus.unicode import get_character_kinds
from ontolore.learners.array_types import Float32Array, Float64Array
from ontolore.learners.linear_scoring import score_texts
from ontolore.learners.predictions import StudentPredictions, reject_bare_string

_MODEL_KIND = "student model"
_BATCH_SIZE = 1_000  # texts per thread job
_MAX_THREADS = 8  # with more threads, encoding the texts under the GIL is the bottleneck


class TermModel:
    """A linear classifier: logits = bias + (sum of the weights of a text's distinct terms) / term_count ** damping.

    The probabilities are the softmax of the logits. The predicted label is the class with the highest logit plus
    `favour`, or the stored label of a memorised text. Neither changes the probabilities.

    Args:
        classes: The labels.
        ids: The ids of the terms that have weights, in any order.
        weights: Terms x classes.
        bias: The intercept of each class.
        favour: The decision offset of each class.
        damping: The exponent of the length normalization. 0 disables it.

    >>> from ontolore.corpus.terms import compute_term_ids
    >>> model = TermModel(("bad", "good"), compute_term_ids(["great"]), [[0, np.log(3)]], bias=[0, 0], favour=[0, 0])
    >>> scores, evidence = model.score(["Great", "hm"])
    >>> scores.round(2).tolist(), evidence.tolist()
    ([[0.25, 0.75], [0.5, 0.5]], [True, False])
    """

    def __init__(
        self,
        classes: Sequence[str],
        ids: Int64Array,
        weights: ArrayLike,
        *,
        bias: ArrayLike,
        favour: ArrayLike,
        damping: float = 0.5,
    ):
        order = np.argsort(ids)
        sorted_weights = np.asarray(weights, np.float32)[order]
        # Only differences between classes matter, so the first class needs no column.
        relative_weights = sorted_weights[:, 1:] - sorted_weights[:, :1]
        self.classes = tuple(classes)
        self.ids = ids[order]
        # Rounding to the stored precision makes the scores identical before and after serialization.
        self._weights = np.ascontiguousarray(relative_weights.astype(np.float16), np.float32)
        self._bias = np.array(bias, np.float64)
        self._decision_offset = np.array(favour, np.float64)
        self._damping = float(damping)
        self._set_memorised_labels({})

    def score(self, texts: Sequence[str]) -> tuple[Float64Array, NDArray[np.bool_]]:
        """Compute class probabilities.

        Args:
            texts: The texts to classify.

        Returns:
            The probabilities (texts x classes), and for each text whether it is memorised or has a known term.

        Raises:
            InputError: If `texts` is a single string.
        """
        predictions = self.predict(texts)
        return predictions.scores, predictions.evidence

    def predict(self, texts: Sequence[str]) -> StudentPredictions:
        """Compute class probabilities, and apply the decision rule.

        Args:
            texts: The texts to classify.

        Returns:
            One row for each text.

        Raises:
            InputError: If `texts` is a single string.
        """
        predictions, id_sums = self._apply_weights(texts)
        if not self._memorised_labels:
            return predictions
        for row, id_sum in enumerate(id_sums.tolist()):
            if id_sum >> 32 not in self._key_prefixes:
                continue
            label_index = self._memorised_labels.get(_compute_text_key(id_sum, texts[row]))
            if label_index is not None:
                predictions.label_indices[row] = label_index
                predictions.evidence[row] = True
                predictions.is_memorised[row] = True
        return predictions

    def memorise_examples(self, examples: Examples) -> TermModel:
        """Store the label of each example that the weights misclassify.

        Args:
            examples: The target's examples. Unlabelled ones are ignored.

        Returns:
            A copy of the model that predicts the true label for each of these texts.

        >>> model = TermModel(("bad", "good"), scan(["great"]).ids, [[0, 5]], bias=[0, 0], favour=[0, 0])
        >>> model = model.memorise_examples(Examples(("Oh, great.",), ("bad",)))
        >>> predictions = model.predict(["Oh, great.", "great"])
        >>> predictions.label_indices.tolist(), predictions.is_memorised.tolist()
        ([0, 1], [True, False])
        """
        labelled = examples.select_labelled()
        index_by_label = {label: index for index, label in enumerate(self.classes)}
        predictions, id_sums = self._apply_weights(labelled.texts)
        rows = zip(labelled.texts, labelled.labels, predictions.label_indices.tolist(), id_sums.tolist(), strict=True)
        memorised_labels = {
            _compute_text_key(id_sum, text): index_by_label[str(label)]
            for text, label, predicted_index, id_sum in rows
            if self.classes[predicted_index] != label
        }
        model = copy(self)
        model._set_memorised_labels(memorised_labels)
        return model

    def compute_contributions(self, text: str) -> list[tuple[str, Float64Array]]:
        """Attribute a text's logits to its terms.

        Args:
            text: The text to explain.

        Returns:
            Each known term with its contribution to each class's logit, the largest range first.
            A term's contributions sum to zero over the classes.
        """
        ids = scan([text]).ids
        indices, is_known = locate_ids(ids, self.ids)
        contributions = _prepend_zero_column(self._weights[indices]) / max(len(ids), 1) ** self._damping
        contributions -= contributions.mean(axis=1, keepdims=True)
        terms = spell([text], ids[is_known])
        return sorted(zip(terms, contributions, strict=True), key=lambda pair: -np.ptp(pair[1]))

    def to_bytes(self) -> bytes:
        """Serialize the model as a safetensors file."""
        arrays: dict[str, NDArray[Any]] = {
            "ids": self.ids,
            "weights": self._weights.astype(np.float16),
            "bias": self._bias,
            "favour": self._decision_offset,
        }
        if self._memorised_labels:
            arrays["texts"] = np.array(list(self._memorised_labels))
            arrays["labels"] = np.array(list(self._memorised_labels.values()), np.uint16)
        return serialize_arrays(_MODEL_KIND, {"classes": self.classes, "damping": self._damping}, arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> TermModel:
        """Deserialize a model.

        Args:
            data: The result of `to_bytes`.

        Returns:
            A model with the same scores and labels as the original.

        Raises:
            StoreError: If `data` is corrupt.
        """
        header, arrays = deserialize_arrays(_MODEL_KIND, data)
        model = cls(
            header["classes"],
            arrays["ids"],
            _prepend_zero_column(arrays["weights"]),
            bias=arrays["bias"],
            favour=arrays["favour"],
            damping=header["damping"],
        )
        if "texts" in arrays:
            model._set_memorised_labels(dict(zip(arrays["texts"].tolist(), arrays["labels"].tolist(), strict=True)))
        return model

    @cached_property
    def _hash_table(self) -> IndexArray:
        """Built on first use, so that a model that scores no text loads no compiled code."""
        return build_term_index(self.ids)

    def _set_memorised_labels(self, label_index_by_key: Mapping[int, int]) -> None:
        self._memorised_labels = dict(sorted(label_index_by_key.items()))
        # A lookup of the key's upper half avoids the checksum for nearly all other texts.
        self._key_prefixes = {key >> 32 for key in label_index_by_key}

    def _apply_weights(self, texts: Sequence[str]) -> tuple[StudentPredictions, Int64Array]:
        """Return the predictions without memorised labels, and the sum of each text's term ids."""
        reject_bare_string(texts)
        text_count = len(texts)
        scores = np.zeros((text_count, len(self.classes)))
        evidence = np.zeros(text_count, np.bool_)
        id_sums = np.empty(text_count, np.int64)
        label_indices = np.empty(text_count, np.int64)

        def score_batch(start: int) -> None:
            batch = slice(start, start + _BATCH_SIZE)
            data, text_offsets, max_length = encode_texts(texts[batch])
            score_texts(
                data,
                text_offsets,
                get_character_kinds(),
                allocate_scan_buffers(max_length),
                self._hash_table,
                self.ids,
                self._weights,
                self._bias,
                self._decision_offset,
                self._damping,
                scores[batch],
                evidence[batch],
                id_sums[batch],
                label_indices[batch],
            )

        if text_count > _BATCH_SIZE:
            with ThreadPoolExecutor(min(get_cpu_count(), _MAX_THREADS)) as pool:
                list(pool.map(score_batch, range(0, text_count, _BATCH_SIZE)))
        elif text_count:
            score_batch(0)
        return StudentPredictions(scores, label_indices, evidence, np.zeros(text_count, np.bool_)), id_sums


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _compute_text_key(id_sum: int, text: str) -> int:
    """Return a 64-bit key: the upper half of the sum of the text's term ids, then the text's CRC-32."""
    return (id_sum >> 32 << 32) | compute_stripped_crc32(text)


def _prepend_zero_column(weights: Float32Array) -> Float64Array:
    return np.hstack([np.zeros((len(weights), 1)), weights])
