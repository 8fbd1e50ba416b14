"""The order of primary tasks, and the cost of planning."""

from collections import Counter
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from ontolore.kb.store import Store
from ontolore.supervisor.teachers import scheduler, teach
from ontolore.supervisor.teachers.recipes import TeachOptions
from ontolore.supervisor.teachers.training_queue import TrainingQueue

NAMES = st.sampled_from("abcdefgh")


@given(st.dictionaries(NAMES, st.tuples(st.sets(NAMES), st.integers(1, 3))))
def test_training_queue_prefers_most_shared_teacher(tasks):
    sharing_tasks = {name: {name, *others} for name, (others, _) in tasks.items()}
    example_counts = {name: count for name, (_, count) in tasks.items()}
    records = {name: SimpleNamespace(labels={"x": count}) for name, count in example_counts.items()}
    planner = SimpleNamespace(
        options=TeachOptions(None, "pooled", (), force=False),
        store=SimpleNamespace(tasks=records),
        find_sharing_tasks=lambda *_: sharing_tasks,
    )
    queue = TrainingQueue(planner, list(tasks))
    for primary_name in queue.iter_primary_tasks():
        priorities = {name: (len(sharing_tasks[name] & queue.pending), example_counts[name]) for name in queue.pending}
        assert primary_name == max(sorted(priorities), key=priorities.get)
        queue.pending -= sharing_tasks[primary_name]
    assert not queue.pending


def test_planner_reads_only_decisions_of_its_tasks(learned, monkeypatch):
    read_counts = Counter()
    get_decision = Store.get_decision

    def count_decision_read(store, name):
        read_counts[name] += 1
        return get_decision(store, name)

    monkeypatch.setattr(Store, "get_decision", count_decision_read)
    monkeypatch.setattr(scheduler, "_run_recipe", lambda *_: scheduler._TrainingResult(None, 0.0))
    monkeypatch.setattr(teach, "train_students", lambda *_: [])
    learned.teach("kettles", recipe="bbsc")
    single_task_count = read_counts.pop("kettles")
    assert not read_counts
    learned.teach(recipe="bbsc", force=True)
    assert set(read_counts.values()) == {single_task_count}
