"""Exports the model that serves a task, for use without the knowledge base."""

from __future__ import annotations  # `inspect.signature` would evaluate the TYPE_CHECKING names

import json
import os
import re
import zipfile
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ontolore.corpus.sampling import hash_text
from ontolore.errors import InputError
from ontolore.formatting import format_list, format_percent
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.records import ROLES, ModelRecord, Role
from ontolore.kb.store import Store
from ontolore.learners.base import Student
from ontolore.learners.plugin_model import PluginModel
from ontolore.learners.vectors.model import VectorModel
from ontolore.paths import to_path
from ontolore.supervisor.files import check_outside_database, check_overwrite, write_atomically, write_directory
from ontolore.supervisor.inference.predictor import (
    ActiveModels,
    Predictor,
    get_active_teacher_record,
    load_stored_model,
    restore_label_types,
)
from ontolore.supervisor.model_file import (
    DESCRIPTION_FILE,
    FILE_SUFFIX,
    Model,
    read_exported_task,
    serialize_description,
)
from ontolore.supervisor.results import Report

if TYPE_CHECKING:
    from ontolore.learners.teacher.export import Fidelity

_MAX_FILE_STEM_LENGTH = 50


@dataclass(frozen=True, repr=False)
class ExportedModel(Report):
    """A written model. It is path-like, as in `load_model(lore.export_model("kettles"))`.

    Attributes:
        task: The task's name.
        model: "student" or "teacher".
        path: The written file or directory.
        size: Its size in bytes.
        labels: The task's labels, sorted.
        lineage: Every task that influenced the model.
        fidelity: For a teacher, how closely the export reproduces its predictions.
        warnings: What the export needs in order to predict, or does only approximately.
    """

    task: str
    model: Role
    path: str
    size: int
    labels: list[Any]
    lineage: list[str]
    fidelity: Fidelity | None
    warnings: list[str]

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        size = f"{self.size / 1e6:,.1f} MB" if self.size >= 1e6 else f"{self.size / 1e3:,.0f} KB"
        lineage = format_list(self.lineage)
        lines = [f"Wrote the {self.model} of {self.task} to {self.path} ({size}). It learned from {lineage}."]
        if self.fidelity:
            agreement = format_percent(self.fidelity.same_label)
            lines.append(
                f"On {self.fidelity.texts:,} texts it gives the teacher's label for {agreement}%, and its"
                f" probabilities differ by at most {self.fidelity.largest_gap:.1g}."
            )
        lines += [f"Warning: {warning}" for warning in self.warnings]
        return "\n".join(lines)


def export_model(
    kb: KnowledgeBase,
    predictor: Predictor,
    task: str,
    path: str | os.PathLike[str] | None,
    role: Role,
    *,
    force: bool = False,
) -> ExportedModel:
    """Export a model that may be served now.

    Args:
        kb: The knowledge base.
        predictor: The predictor of `kb`.
        task: The task's name.
        path: The output path. None derives one in the working directory from `task`.
        role: "student" or "teacher".
        force: Overwrite `path` even if it is not an earlier export of this task from `kb`.

    Returns:
        A description of what was written.

    Raises:
        InputError: If `role` or `task` is unknown, `path` cannot be written, or overwriting it requires `force`.
        NoModelError: If the task has no such model that may be served.
    """
    if role not in ROLES:
        raise InputError(f"There is no model {role!r} to export. Choose student or teacher.")
    models, student = predictor.load_active_student(task)
    if role == "teacher" and not models.teacher.model:
        predictor.predict(task, [], "teacher")  # raises NoModelError with the reason
    labels = restore_label_types(student.classes, models.label_type)
    output_path = _prepare_output_path(task, path, role)
    check_outside_database(output_path, kb.directory)
    description = f"an exported {role} of {task} from this knowledge base"
    with kb.begin_read() as store:
        is_own_export = partial(_is_own_export, store, task, role)
        check_overwrite(output_path, is_own_export, description, force=force)
        commit_id = store.get_setting("stamp")
    if role == "teacher":
        return _export_teacher(kb, models, sorted(labels), output_path, commit_id)
    return _export_student(models, student, labels, output_path, commit_id)


def build_safe_file_name(task: str) -> str:
    """Return a file name without separators or special characters. Different values of `task` get different names.

    >>> build_safe_file_name("苦情-2"), build_safe_file_name("../x")
    ('苦情-2', 'x-fe03ef3e')
    """
    name = re.sub(r"[^\w-]+", "_", task)[:_MAX_FILE_STEM_LENGTH].strip("_-") or "task"
    return name if name == task else f"{name}-{hash_text(task).hex()[:8]}"


def _export_student(
    models: ActiveModels, student: Student, labels: list[Any], output_path: Path, commit_id: str
) -> ExportedModel:
    record = models.student
    model = Model(student, labels, models.task.name, record.lineage, _build_run_metadata(record, commit_id))
    data = model.to_bytes()
    with write_atomically(output_path) as output:
        output.write(data)
    return ExportedModel(
        task=model.task,
        model="student",
        path=str(output_path),
        size=len(data),
        labels=model.classes,
        lineage=record.lineage,
        fidelity=None,
        warnings=_describe_dependencies(student),
    )


def _describe_dependencies(student: Student) -> list[str]:
    """Return a warning if the student needs something that its file does not contain."""
    if isinstance(student, VectorModel):
        return [f"it predicts only where torch and the encoder {student.encoder} are available."]
    if isinstance(student, PluginModel):
        return [f"it loads only where the learner {student.learner} is registered."]
    return []


def _export_teacher(
    kb: KnowledgeBase, models: ActiveModels, sorted_labels: list[Any], output_path: Path, commit_id: str
) -> ExportedModel:
    from ontolore.learners.teacher.export import MAX_EXPORT_TEXTS, MEAN_HEAD_FILE, export_teacher

    task = models.task.name
    with kb.begin_read() as store:
        record = get_active_teacher_record(store, models)
        assignment = store.get_assignment(task, "teacher")
        teacher = load_stored_model(store, record.id)
        text_tasks = dict.fromkeys([task, *record.lineage])
        all_texts = (text for name in text_tasks for text, _ in store.get_examples(name))
        texts = list(islice(all_texts, MAX_EXPORT_TEXTS))
    label_names = sorted(assignment.labels.values(), key=int if type(sorted_labels[0]) is int else str)
    label_columns = dict(zip(label_names, assignment.get_label_columns(teacher.classes, label_names), strict=True))
    previous_files = _get_exported_files(_read_description(output_path))
    with write_directory(output_path, previous_files) as directory:
        fidelity = export_teacher(teacher, label_columns, texts, directory)
        metadata = _build_run_metadata(record, commit_id)
        metadata["fidelity"] = asdict(fidelity)
        metadata["files"] = sorted(file.name for file in directory.iterdir())
        # A fitted head has learned from the task's texts, even if the teacher has not.
        lineage = record.lineage if fidelity.exact else sorted(text_tasks)
        description = serialize_description("teacher", task, sorted_labels, lineage, metadata)
        (directory / DESCRIPTION_FILE).write_bytes(description)
        size = sum(file.stat().st_size for file in directory.iterdir())
    warnings = []
    if not fidelity.exact:
        warnings.append(
            f"this architecture's own head only approximates the teacher's. The exact head is in {MEAN_HEAD_FILE}."
        )
    return ExportedModel(
        task=task,
        model="teacher",
        path=str(output_path),
        size=size,
        labels=sorted_labels,
        lineage=lineage,
        fidelity=fidelity,
        warnings=warnings,
    )


def _build_run_metadata(record: ModelRecord, commit_id: str) -> dict[str, Any]:
    """Return the `about` object of `ontolore.json`."""
    return {
        "id": record.id,
        "learner": record.learner,
        "seed": record.seed,
        "ended_at": record.ended_at,
        "score": record.score,
        "teacher": record.teacher,
        "encoder": record.encoder,
        "stamp": commit_id,
        "written_by": f"ontolore {version('ontolore')}",
    }


def _prepare_output_path(task: str, path: str | os.PathLike[str] | None, role: Role) -> Path:
    """Return the output path, and create its parent directory."""
    if path == "-":
        raise InputError("A model cannot be written to standard output. Specify a path.")
    default_name = build_safe_file_name(task) + (FILE_SUFFIX if role == "student" else "-teacher")
    output_path = to_path(default_name if path is None else path, f"the {role} to write")
    try:
        if role == "student" and (output_path.is_dir() or os.fspath(path or "").endswith(os.sep)):
            output_path /= default_name
        output_path.resolve().parent.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        raise InputError(f"{output_path}: {getattr(error, 'strerror', error)}. Specify another path.") from None
    if role == "teacher" and output_path.exists() and not output_path.is_dir():
        raise InputError(f"{output_path} is not a directory, which an exported teacher is. Specify another path.")
    return output_path


def _is_own_export(store: Store, task: str, role: Role, path: Path) -> bool:
    """Return True if `path` contains only an export of this task and role from this knowledge base."""
    description = _read_description(path)
    if description.get("task") != task or description.get("role") != role:
        return False
    if path.is_dir() and not {file.name for file in path.iterdir()} <= _get_exported_files(description):
        return False
    metadata = description["about"]
    if "stamp" in metadata:
        return store.has_commit(metadata["stamp"])
    # Release 0.3.0 recorded no commit id, but the time of training, to the millisecond.
    training_run = (metadata.get("id"), metadata.get("ended_at"))
    return any((record.id, record.ended_at) == training_run for record in store.list_models())


def _read_description(path: Path) -> dict[str, Any]:
    """Return the `ontolore.json` of an exported model, or an empty dictionary if `path` is anything else."""
    if read_exported_task(path) is None:
        return {}
    root = path if path.is_dir() else zipfile.Path(path)
    description = json.loads((root / DESCRIPTION_FILE).read_bytes())
    return description if isinstance(description.get("about"), dict) else {}


def _get_exported_files(description: dict[str, Any]) -> set[str]:
    return {DESCRIPTION_FILE, *description["about"].get("files", ())} if description else set()
