"""The result of `teach`."""

from collections.abc import Mapping
from dataclasses import dataclass

from ontolore.formatting import format_count, format_list, format_percent, format_table
from ontolore.supervisor.results import ChangeResult, Report


@dataclass(frozen=True)
class TaskTeachResult:
    """The outcome of `teach` for one task.

    Attributes:
        task: The task's name.
        note: The outcome in words, with the reason if no teacher was adopted.
        teacher: The id of the teacher that serves the task now, if any.
        adopted: Whether the task adopted that teacher in this call.
        score: The best teacher's macro-F1 on the held-out examples, if it was validated.
        student_score: The macro-F1 on the same examples of a student that was trained without them.
        held_out: The number of those examples.
    """

    task: str
    note: str
    teacher: str | None
    adopted: bool = False
    score: float | None = None
    student_score: float | None = None
    held_out: int = 0


@dataclass(frozen=True)
class TeacherRun:
    """A teacher that was trained, whether or not a task adopted it.

    Attributes:
        id: The teacher's model id.
        recipe: The recipe that trained it.
        encoder: The name or directory of its pretrained encoder.
        device: The device that trained it.
        seconds: The duration of its training and calibration.
        lineage: The names of all tasks that influenced it.
        started_from: The id of the teacher that its training continued from, if any.
        refused: For bbsc-kt, the reason for each source that the gate rejected after the first stage.
    """

    id: str
    recipe: str
    encoder: str | None
    device: str | None
    seconds: float
    lineage: list[str]
    started_from: str | None
    refused: Mapping[str, str]

    def __str__(self) -> str:
        origin = f"from {self.started_from}" if self.started_from else self.encoder
        details = f"{self.recipe}, {format_count(len(self.lineage), 'task')}"
        summary = f"Trained {origin} ({details}) in {self.seconds:.0f} s on {self.device}."
        if self.refused:
            rejected_sources = format_list(f"{name} ({reason})" for name, reason in self.refused.items())
            summary += f" Rejected sources: {rejected_sources}."
        return summary


@dataclass(frozen=True, repr=False)
class TeachResult(Report):
    """The result of one `teach` call.

    Attributes:
        tasks: The outcome for each task, sorted by name.
        teachers: The teachers that were trained, in order.
        students: The students that were retrained afterwards, and any warnings.
    """

    tasks: list[TaskTeachResult]
    teachers: list[TeacherRun]
    students: ChangeResult

    def __str__(self) -> str:
        rows = (
            [row.task, format_percent(row.score), format_percent(row.student_score), row.held_out or "-", row.note]
            for row in self.tasks
        )
        table = format_table(["task", "teacher F1", "student F1", "held out", "outcome"], rows)
        sections = [*map(str, self.teachers), table, str(self.students)]
        return "\n".join(section for section in sections if section)
