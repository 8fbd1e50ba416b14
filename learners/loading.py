"""Deserializes a stored student of any learner."""

from ontolore.corpus.serialization import read_serialized_kind
from ontolore.learners.base import PAPER_MODEL_KIND, PLUGIN_MODEL_KIND, VECTOR_MODEL_KIND, Student
from ontolore.learners.linear_model import TermModel


def load_student(data: bytes) -> Student:
    """Deserialize a student, importing only the model class that it needs.

    Args:
        data: The result of a student's `to_bytes`.

    Returns:
        A model of the class that the header of `data` names.

    Raises:
        StoreError: If `data` is corrupt.
        NoModelError: If the model belongs to a plugin learner that is not registered.
    """
    kind = read_serialized_kind(data)
    if kind == PAPER_MODEL_KIND:
        from ontolore.learners.bayes.paper_model import PaperModel

        return PaperModel.from_bytes(data)
    if kind == VECTOR_MODEL_KIND:
        from ontolore.learners.vectors.model import VectorModel

        return VectorModel.from_bytes(data)
    if kind == PLUGIN_MODEL_KIND:
        from ontolore.learners.plugin_model import PluginModel

        return PluginModel.from_bytes(data)
    return TermModel.from_bytes(data)
