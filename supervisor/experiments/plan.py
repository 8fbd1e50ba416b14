"""Plans which targets are scored after which past tasks."""

import random
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from ontolore.errors import InputError

type Stage = Literal[
    "final",  # after all the other tasks
    "alone",  # with no past task
    "arrival",  # after the tasks that precede it in a task order
    "curve",  # after the first n other tasks of a task order
]


class TrialKey(NamedTuple):
    """A target and a set of past tasks. It identifies a trial, because a grant does not depend on their order.

    Attributes:
        task: The target.
        past: The past tasks, sorted.
    """

    task: str
    past: tuple[str, ...]


class Measurement(NamedTuple):
    """A score that the report needs. Several measurements may share one trial.

    Attributes:
        stage: The score's role in the report.
        order: The number of the task order, from 1, for the stages "arrival" and "curve".
        trial_key: The trial that produces the score.
    """

    stage: Stage
    order: int | None
    trial_key: TrialKey


def build_task_orders(
    fixed_orders: list[list[str]], tasks: Sequence[str], order_count: int, seed: int
) -> list[list[str]]:
    """Choose the task orders.

    Args:
        fixed_orders: The orders to use first.
        tasks: The experiment's tasks.
        order_count: The number of orders to return.
        seed: The seed for the random orders.

    Returns:
        `fixed_orders`, truncated or extended with random permutations of `tasks`.
    """
    orders = fixed_orders[:order_count]
    generator = random.Random(seed)
    while len(orders) < order_count:
        orders.append(generator.sample(sorted(tasks), len(tasks)))
    return orders


def plan_measurements(
    tasks: Sequence[str],
    targets: Iterable[str],
    orders: Sequence[Sequence[str]],
    past_counts: Sequence[int],
    *,
    include_alone: bool,
) -> list[Measurement]:
    """List the measurements of an experiment.

    Args:
        tasks: The experiment's tasks.
        targets: The tasks to score.
        orders: The task orders.
        past_counts: The numbers of past tasks at which the learning curve is measured.
        include_alone: Whether to measure each target without past tasks.

    Returns:
        The measurements of each target in turn, starting with the stage "final".

    Raises:
        InputError: If one of `past_counts` exceeds the number of other tasks.

    >>> plan = plan_measurements("abcd", "b", ["dcba"], [1], include_alone=True)
    >>> [(measurement.stage, measurement.trial_key.past) for measurement in plan]
    [('final', ('a', 'c', 'd')), ('alone', ()), ('arrival', ('c', 'd')), ('curve', ('d',))]
    """
    if max(past_counts, default=0) >= len(tasks):
        raise InputError(f"--past {max(past_counts)} is too large: a task has at most {len(tasks) - 1} others here.")
    measurements = []
    for target in targets:
        measurements.append(Measurement("final", None, _build_trial_key(target, tasks)))
        if include_alone:
            measurements.append(Measurement("alone", None, _build_trial_key(target, ())))
        for order_number, order in enumerate(orders, 1):
            predecessors = order[: order.index(target)]
            measurements.append(Measurement("arrival", order_number, _build_trial_key(target, predecessors)))
            other_tasks = [name for name in order if name != target]
            for past_count in sorted(past_counts):
                if 0 < past_count < len(other_tasks):  # "alone" and "final" are the ends of the curve
                    trial_key = _build_trial_key(target, other_tasks[:past_count])
                    measurements.append(Measurement("curve", order_number, trial_key))
    return measurements


def _build_trial_key(target: str, past_tasks: Iterable[str]) -> TrialKey:
    return TrialKey(target, tuple(sorted(set(past_tasks) - {target})))
