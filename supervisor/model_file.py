"""An exported student and its file format.

This module must not import the knowledge base or an RDF library. It must not move: users' pickles name its path.
"""

import io
import json
import os
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from ontolore.corpus.frames import to_texts
from ontolore.errors import InputError, StoreError
from ontolore.learners.base import Student, predict_labels
from ontolore.learners.loading import load_student
from ontolore.paths import to_path
from ontolore.supervisor.predictions import PredictResult, build_predict_result

FORMAT_NAME = "ontolore-model"
FORMAT_VERSION = 1
FILE_SUFFIX = ".ontolore"
DESCRIPTION_FILE = "ontolore.json"
_WEIGHTS_FILE = "student.safetensors"
_MAX_MEMBER_BYTES = 2**31 - 1
_ZIP_SYSTEM_UNIX = 3


@dataclass(frozen=True, eq=False)
class Model:
    """A student that predicts without a knowledge base. It is immutable, so threads may share it.

    Attributes:
        student: The trained model.
        labels: The typed label (string, integer or Boolean) of each of the student's classes.
        task: The name of the task that it was trained for.
        lineage: Every task that influenced it.
        about: Metadata of the training run, such as the learner, the seed and the score.
    """

    student: Student = field(repr=False)
    labels: list[Any]
    task: str
    lineage: list[str]
    about: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def classes(self) -> list[Any]:
        """The labels, sorted, as in the columns of a prediction's `scores`."""
        return sorted(self.labels)

    def predict(self, texts: Any) -> PredictResult:
        """Predict a label for each text, as `Lore.predict` does with `model="student"`.

        Args:
            texts: A list, array or column of strings, or a data frame with a text column. A string is one text.

        Returns:
            The labels and the calibrated probabilities.

        Raises:
            InputError: If `texts` is invalid.
        """
        return build_predict_result(predict_labels(self.student, to_texts(texts)), self.labels)

    def to_bytes(self) -> bytes:
        """Return the content of the model's file. The same model always gives the same bytes."""
        description = serialize_description("student", self.task, self.labels, self.lineage, self.about)
        output = io.BytesIO()
        with zipfile.ZipFile(output, "w") as archive:
            for name, data in ((DESCRIPTION_FILE, description), (_WEIGHTS_FILE, self.student.to_bytes())):
                member = zipfile.ZipInfo(name)
                member.create_system = _ZIP_SYSTEM_UNIX
                member.external_attr = 0o644 << 16
                archive.writestr(member, data)
        return output.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "The model") -> Model:
        """Deserialise a model.

        Args:
            data: The result of `to_bytes`, or the content of an exported file.
            name: The subject of error messages.

        Returns:
            The model.

        Raises:
            InputError: If `data` is corrupt, is not an exported student, or has a newer format.
        """
        if not isinstance(data, bytes | bytearray | memoryview):
            raise InputError(f"{name} must be given as bytes, not {data!r:.60}. For a file, use load_model.")
        return _read_model(io.BytesIO(data), name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the file's bytes, which later versions can read."""
        return type(self).from_bytes, (self.to_bytes(),)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Load an exported student.

    Args:
        path: A file that `ontolore export-model` or `Lore.export_model` wrote.

    Returns:
        A model whose `predict` needs no knowledge base.

    Raises:
        InputError: If the file is unreadable or corrupt, is not an exported student, or has a newer format.
    """
    file_path = to_path(path, "an exported student")
    if file_path.is_dir():
        advice = 'Load a teacher with transformers.pipeline("text-classification", DIRECTORY).'
        raise InputError(f"{path} is a directory, and an exported student is one file. {advice}")
    try:
        with file_path.open("rb") as file:
            return _read_model(file, str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def serialize_description(role: str, task: str, labels: list[Any], lineage: list[str], about: dict[str, Any]) -> bytes:
    """Serialise the `ontolore.json` of an exported model.

    Args:
        role: "student" or "teacher".
        task: The task's name.
        labels: The typed label of each class.
        lineage: Every task that influenced the model.
        about: Metadata of the training run.

    Returns:
        JSON in UTF-8.
    """
    fields = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "role": role,
        "task": task,
        "labels": labels,
        "lineage": lineage,
        "about": about,
    }
    return json.dumps(fields, ensure_ascii=False, indent=2).encode()


def read_exported_task(path: Path) -> str | None:
    """Return the task of the exported model at `path`, or None if that file or directory is anything else."""
    try:
        if path.is_dir():
            return str(json.loads((path / DESCRIPTION_FILE).read_bytes())["task"])
        with zipfile.ZipFile(path) as archive:
            return str(json.loads(_read_member(archive, DESCRIPTION_FILE))["task"])
    except Exception:  # an arbitrary file can make these readers raise any error
        return None


def _read_model(file: BinaryIO, name: str) -> Model:
    corruption_message = f"{name} is damaged, or is not a file that export-model wrote. Copy or export it again."
    try:
        with zipfile.ZipFile(file) as archive:
            fields = json.loads(_read_member(archive, DESCRIPTION_FILE))
            is_newer = fields["format"] == FORMAT_NAME and fields["version"] > FORMAT_VERSION
            weights = b"" if is_newer else _read_member(archive, _WEIGHTS_FILE)
    except Exception as error:  # zipfile's errors have no common base class
        raise InputError(corruption_message) from error
    if is_newer:
        raise InputError(
            f"{name} has format {fields['version']}, and this Ontolore reads up to {FORMAT_VERSION}. Upgrade it."
        )
    student = _deserialize_student(weights, name)
    try:
        model = Model(student, fields["labels"], fields["task"], fields["lineage"], fields["about"])
        has_label_per_class = len(set(model.classes)) == len(model.labels) == len(student.classes)
        if fields["format"] == FORMAT_NAME and has_label_per_class:
            return model
    except (KeyError, TypeError) as error:
        raise InputError(corruption_message) from error
    raise InputError(corruption_message)


def _deserialize_student(weights: bytes, name: str) -> Student:
    try:
        return load_student(weights)
    except InputError:  # such as a missing encoder; it is a ValueError too
        raise
    except (StoreError, KeyError, ValueError) as error:
        raise InputError(
            f"{name} contains a student that this Ontolore cannot read. Upgrade it, or export again."
        ) from error


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > _MAX_MEMBER_BYTES:
        raise ValueError(f"{name} is too large")
    return archive.read(name)
