"""A linear model over the features of the LSC and LNB papers, in which every occurrence of a feature counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import softmax

from ontolore.corpus.serialization import Arrays, deserialize_arrays, serialize_arrays
from ontolore.corpus.terms import compute_term_ids, locate_ids
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float32Array, Float64Array
from ontolore.learners.base import PAPER_MODEL_KIND
from ontolore.learners.bayes.paper_features import SCHEME, extract_feature_rows, extract_features
from ontolore.learners.predictions import reject_bare_string

_BATCH_SIZE = 2_000


@dataclass(frozen=True, eq=False)
class PaperModel:
    """A linear classifier: logits = bias + the sum of the weights of a text's features.

    Attributes:
        classes: The labels.
        ids: The sorted ids of the features that have weights.
        weights: Features x classes.
        bias: The intercept of each class.

    >>> model = PaperModel(("bad", "good"), compute_term_ids(["great"]), np.float32([[0, np.log(3)]]), np.zeros(2))
    >>> model.score(["great , great", "not great"])[0].round(2).tolist()
    [[0.1, 0.9], [0.5, 0.5]]
    """

    classes: tuple[str, ...]
    ids: Int64Array
    weights: Float32Array
    bias: Float64Array

    def score(self, texts: Sequence[str]) -> tuple[Float64Array, NDArray[np.bool_]]:
        """Compute class probabilities.

        Args:
            texts: The texts to classify.

        Returns:
            The probabilities (texts x classes), and for each text whether it has a known feature.

        Raises:
            InputError: If `texts` is a single string.
        """
        reject_bare_string(texts)
        logits = np.zeros((len(texts), len(self.classes)))
        evidence = np.zeros(len(texts), np.bool_)
        for start in range(0, len(texts), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            rows = extract_feature_rows(texts[batch])
            columns, is_known = locate_ids(rows.ids, self.ids)
            row_indices = rows.row_indices[is_known]
            feature_counts = csr_array((np.ones(len(columns)), (row_indices, columns)), (len(rows), len(self.ids)))
            logits[batch] = feature_counts @ self.weights
            evidence[start + row_indices] = True
        return softmax(logits + self.bias, axis=1), evidence

    def compute_contributions(self, text: str) -> list[tuple[str, Float64Array]]:
        """Attribute a text's logits to its features.

        Args:
            text: The text to explain.

        Returns:
            Each known feature with its contribution to each class's logit. These sum to zero over the classes.
        """
        feature_counts = Counter(extract_features(text))
        indices, is_known = locate_ids(compute_term_ids(feature_counts), self.ids)
        frequencies = np.array(list(feature_counts.values()), np.float64)
        contributions = self.weights[indices] * frequencies[is_known, None]
        contributions -= contributions.mean(axis=1, keepdims=True)
        return list(zip(compress(feature_counts, is_known), contributions, strict=True))

    def to_bytes(self) -> bytes:
        """Serialize the model as a safetensors file."""
        arrays: Arrays = {"ids": self.ids, "weights": self.weights, "bias": self.bias}
        return serialize_arrays(PAPER_MODEL_KIND, {"classes": self.classes}, arrays, scheme=SCHEME)

    @classmethod
    def from_bytes(cls, data: bytes) -> PaperModel:
        """Deserialize the result of `to_bytes`, or raise StoreError if `data` is corrupt."""
        header, arrays = deserialize_arrays(PAPER_MODEL_KIND, data, scheme=SCHEME)
        return cls(tuple(header["classes"]), arrays["ids"], arrays["weights"], arrays["bias"])
