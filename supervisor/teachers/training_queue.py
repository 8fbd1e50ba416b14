"""Orders the primary tasks of one `teach` call, so that few teachers serve all its tasks."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ontolore.supervisor.teachers.planning import TeacherPlanner


class _Priority(NamedTuple):
    """The smallest value is trained first."""

    negated_sharing_count: int
    negated_example_count: int
    task_name: str


class TrainingQueue:
    """A priority queue of tasks that need a teacher.

    Args:
        planner: Finds, once, the tasks that could share each task's teacher. The queue does not keep it.
        tasks: The names of the tasks that need a teacher.

    Attributes:
        pending: The tasks for which no teacher has been planned yet. The caller removes each one that it plans for.
    """

    def __init__(self, planner: TeacherPlanner, tasks: Sequence[str]) -> None:
        self.pending = set(tasks)
        self._sequential_tasks: list[str] = []
        self._sharing_tasks: dict[str, set[str]] = {}
        self._example_counts: dict[str, int] = {}
        if planner.options.recipe_spec.trains_per_task:
            self._sequential_tasks = list(tasks)
            return
        for name, sharing_tasks in planner.find_sharing_tasks(tasks, self.pending).items():
            self._sharing_tasks[name] = set(sharing_tasks)
            self._example_counts[name] = sum(planner.store.tasks[name].labels.values())

    def iter_primary_tasks(self) -> Iterator[str]:
        """Iterate over the primary tasks, while the caller updates `pending`.

        Yields:
            The pending task whose teacher could serve the most pending tasks, with ties going to the one with more
            examples. If the recipe trains a teacher for each task, the next pending task in the given order.
        """
        yield from (name for name in self._sequential_tasks if name in self.pending)
        heap = sorted(map(self._get_priority, self._sharing_tasks))
        while heap:  # a task's sharing count never rises, so only the first entry needs to be current
            queued_priority = heapq.heappop(heap)
            name = queued_priority.task_name
            if name not in self.pending:
                continue
            current_priority = self._get_priority(name)
            if queued_priority == current_priority:
                yield name
            else:
                heapq.heappush(heap, current_priority)

    def _get_priority(self, name: str) -> _Priority:
        return _Priority(-len(self._sharing_tasks[name] & self.pending), -self._example_counts[name], name)
