"""A classifier on a frozen encoder's embeddings. It stores the encoder's name, not its weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ontolore.corpus.serialization import Arrays, deserialize_arrays, serialize_arrays
from ontolore.errors import NoModelError
from ontolore.learners.array_types import Float64Array
from ontolore.learners.base import VECTOR_MODEL_KIND
from ontolore.learners.predictions import reject_bare_string
from ontolore.learners.vectors.embeddings import Vectors, embed_texts

SCHEME = "mean-token-vector-1"  # the version of the embedding method, which is stored with each model
# A model stores the embedding of this text, to detect that its encoder has changed.
PROBE_TEXT = "This sentence tells whether the encoder is still the same."

_EPSILON = 1e-3  # added to each distance in Shepard's weights
_TIE_BREAKER = 1e-6  # the factor of Shepard's weights in k-NN, where they only resolve ties
_MAX_DRIFT = 0.1  # the relative change of the probe's embedding; another device or precision causes less
_BATCH_SIZE = 1_000


def project_vectors(vectors: Vectors, arrays: Arrays) -> Vectors:
    """Apply the learned map g(x) = normalize(x + x @ down @ up).

    Args:
        vectors: One standardized vector, or a matrix of them.
        arrays: Contains the low-rank factors "down" and "up".

    Returns:
        Vectors of norm 1, in the same shape.
    """
    projected = vectors + vectors @ arrays["down"] @ arrays["up"]
    return np.asarray(projected / np.maximum(np.linalg.norm(projected, axis=-1, keepdims=True), 1e-12))


def score_with_network(vector: Vectors, arrays: Arrays) -> Float64Array:
    """Return the class probabilities of one `vector` under the network whose layers are in `arrays`."""
    from scipy.special import softmax

    activations = np.tanh(vector @ arrays["hidden"] + arrays["hidden_bias"])
    logits = activations @ arrays["output"] + arrays["output_bias"]
    return np.asarray(softmax(logits.astype(np.float64)))


def score_with_shepard(vector: Vectors, arrays: Arrays) -> Float64Array:
    """Return the class distribution of all examples in `arrays`, weighted by their inverse distance to `vector`."""
    return _average_labels(1 / (_compute_distances(vector, arrays) + _EPSILON), arrays)


def score_with_neighbours(vector: Vectors, arrays: Arrays) -> Float64Array:
    """Return the class distribution of the examples in `arrays` that are nearest to `vector`."""
    distances = _compute_distances(vector, arrays)
    nearest_rows = np.argsort(distances, kind="stable")[: arrays["neighbours"].item()]
    weights = np.zeros(len(distances))
    weights[nearest_rows] = 1 + _TIE_BREAKER / (distances[nearest_rows] + _EPSILON)
    return _average_labels(weights, arrays)


# The keys are stored in model files.
_HEADS: dict[str, Callable[[Vectors, Arrays], Float64Array]] = {
    "network": score_with_network,
    "nearest": score_with_neighbours,
    "shepard": score_with_shepard,
}


@dataclass(frozen=True, eq=False)
class VectorModel:
    """Embeds a text, standardizes the vector, and passes it to a classification head.

    Attributes:
        classes: The labels.
        encoder: A name on the Hugging Face hub, or a directory.
        head: "network", "nearest" or "shepard".
        arrays: The head's parameters, the "centre" and "scale" of the standardization, and the "probe" embedding.
    """

    classes: tuple[str, ...]
    encoder: str
    head: str
    arrays: Arrays

    def score(self, texts: Sequence[str]) -> tuple[Float64Array, NDArray[np.bool_]]:
        """Compute class probabilities.

        Args:
            texts: The texts to classify.

        Returns:
            The probabilities (texts x classes), and True for each text that is not blank.

        Raises:
            InputError: If `texts` is a single string.
            NoModelError: If the encoder has changed since training.
        """
        reject_bare_string(texts)
        self._validate_encoder()
        score_vector = _HEADS[self.head]
        scores = np.zeros((len(texts), len(self.classes)))
        for start in range(0, len(texts), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            vectors = (embed_texts(self.encoder, texts[batch]) - self.arrays["centre"]) / self.arrays["scale"]
            # Rows are scored separately, because a matrix product would round each one depending on its batch.
            scores[batch] = [score_vector(vector.copy(), self.arrays) for vector in vectors]
        return scores, np.array([bool(text.strip()) for text in texts], np.bool_)

    def to_bytes(self) -> bytes:
        """Serialize the model as a safetensors file."""
        header = {"classes": self.classes, "encoder": self.encoder, "head": self.head}
        return serialize_arrays(VECTOR_MODEL_KIND, header, self.arrays, scheme=SCHEME)

    @classmethod
    def from_bytes(cls, data: bytes) -> VectorModel:
        """Deserialize the result of `to_bytes`, or raise StoreError if `data` is corrupt."""
        header, arrays = deserialize_arrays(VECTOR_MODEL_KIND, data, scheme=SCHEME)
        return cls(tuple(header["classes"]), header["encoder"], header["head"], arrays)

    def _validate_encoder(self) -> None:
        probe = embed_texts(self.encoder, [PROBE_TEXT])[0]
        stored_probe = self.arrays["probe"]
        if probe.shape != stored_probe.shape or _compute_drift(probe, stored_probe) > _MAX_DRIFT:
            raise NoModelError(
                f"The encoder {self.encoder} has changed since this model was trained. Restore the original encoder, "
                "or run refresh --force."
            )


def _compute_distances(vector: Vectors, arrays: Arrays) -> Float64Array:
    return np.asarray(np.linalg.norm(arrays["examples"] - project_vectors(vector, arrays), axis=1), np.float64)


def _average_labels(weights: Float64Array, arrays: Arrays) -> Float64Array:
    return np.asarray(np.bincount(arrays["truth"], weights) / weights.sum())  # every class has an example


def _compute_drift(vector: Vectors, stored_vector: Vectors) -> float:
    return float(np.linalg.norm(vector - stored_vector) / np.linalg.norm(stored_vector))
