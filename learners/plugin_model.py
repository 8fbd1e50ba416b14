"""The wrapper that validates and serializes a plugin learner's model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ontolore.corpus.serialization import deserialize_arrays, serialize_arrays
from ontolore.errors import InputError, NoModelError
from ontolore.learners.base import PLUGIN_MODEL_KIND, Student
from ontolore.learners.linear_model import TermModel
from ontolore.learners.predictions import StudentPredictions, reject_bare_string
from ontolore.learners.registry import get_learner_definition, translate_plugin_errors


@dataclass(frozen=True, eq=False)
class PluginModel:
    """A model of a user-defined class. Its serialized form names the learner that loads it, and contains no code.

    Attributes:
        learner: The name under which the learner is registered.
        data: The result of the user's `to_bytes`.
        student: The user's model, as the learner's `load` returned it for `data`.
    """

    learner: str
    data: bytes
    student: Student

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels, in the order of the score columns."""
        return tuple(self.student.classes)

    def score(self, texts: Sequence[str]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Call the user's `score`, and validate its result.

        Args:
            texts: The texts to classify.

        Returns:
            The probabilities (texts x classes), and for each text whether it provided any evidence.

        Raises:
            InputError: If `texts` is a single string, or the user's model fails or returns an invalid result.
        """
        reject_bare_string(texts)
        expected_shape = (len(texts), len(self.classes))
        if not len(texts):
            return np.zeros(expected_shape), np.zeros(0, np.bool_)
        with translate_plugin_errors(self.learner, "to score"):
            result = self.student.score(texts)
            scores = np.array(result[0], np.float64)
            evidence = np.array(result[1], np.bool_)
        has_expected_shape = scores.shape == expected_shape and evidence.shape == (len(texts),)
        if not (has_expected_shape and (scores >= 0).all() and np.allclose(scores.sum(axis=1), 1, atol=1e-4)):
            raise InputError(
                f"The model of the learner {self.learner} returned invalid scores. Its score method must return "
                "probabilities (texts x classes, each row summing to 1) and one Boolean for each text."
            )
        return scores, evidence

    def predict(self, texts: Sequence[str]) -> StudentPredictions:
        """Classify `texts` by the highest probability, or by the decision rule of a wrapped `TermModel`."""
        if type(self.student) is TermModel:
            return self.student.predict(texts)
        return StudentPredictions.from_scores(*self.score(texts))

    def to_bytes(self) -> bytes:
        """Serialize the learner's name and the user's bytes as a safetensors file."""
        arrays = {"data": np.frombuffer(self.data, np.uint8)}
        return serialize_arrays(PLUGIN_MODEL_KIND, {"learner": self.learner}, arrays, scheme="")

    @classmethod
    def from_bytes(cls, data: bytes) -> PluginModel:
        """Deserialize a model with the `load` function of its learner.

        Args:
            data: The result of `to_bytes`.

        Returns:
            The wrapped model.

        Raises:
            StoreError: If `data` is corrupt.
            NoModelError: If the learner is not registered with a `load` function.
            InputError: If `load` fails.
        """
        header, arrays = deserialize_arrays(PLUGIN_MODEL_KIND, data, scheme="")
        name = header["learner"]
        model_data = arrays["data"].tobytes()
        try:
            load = get_learner_definition(name).load
        except InputError:
            load = None
        if load is None:
            raise NoModelError(
                f"This model was trained by the learner {name}, which is not registered here. Call "
                f"ontolore.register_learner({name!r}, ..., load=...) first, install the package that provides it, or "
                "learn the task again with another --learner."
            )
        with translate_plugin_errors(name, "to load its model"):
            return cls(name, model_data, load(model_data))
