"""The rules' policy for texts that arrive without a task: which tasks they may be routed to, and the thresholds."""

import math
from dataclasses import dataclass

from ontolore.errors import RuleError
from ontolore.kb.records import TaskRecord
from ontolore.kb.store import Store
from ontolore.ontology.names import Node, format_node, make_iri, parse_iri, parse_value
from ontolore.reasoner.language.steps import Step
from ontolore.supervisor.gate.catalogue import Catalogue
from ontolore.supervisor.gate.tags import TagChanges
from ontolore.supervisor.gate.temporary_task import create_temporary_task, open_catalogue_with_task

# The name of a property in the `scope:` namespace -> its maximum value.
_THRESHOLD_MAXIMA = {"leastFit": 1, "leastRoutingFit": 1, "leastStrayShare": 1, "leastTexts": 10**9}


@dataclass(frozen=True)
class RoutingPolicy:
    """The permitted tasks and the thresholds for texts with a given set of tags."""

    tasks: dict[str, TaskRecord]  # the tasks that texts may be routed to, by name
    forbidden: dict[str, list[str]]  # task -> the rules that forbid it
    min_fit: dict[str, float]  # task -> its `scope:leastFit`, below which a text is out of scope
    min_routing_fit: dict[str, float]  # task -> its `scope:leastRoutingFit`
    min_out_of_scope_fraction: float  # `scope:leastStrayShare`
    min_text_count: int  # `scope:leastTexts`

    def get_threshold(self, task: str, *, abstain: bool) -> float:
        """Return the minimum fit of a text that is routed to `task`. With `abstain`, it must also be in scope."""
        threshold = self.min_routing_fit.get(task, 0)
        return max(threshold, self.min_fit.get(task, 0)) if abstain else threshold


def build_routing_policy(store: Store, tags: TagChanges) -> RoutingPolicy:
    """Run the policy step for a temporary task, and read the thresholds that the rules conclude.

    Args:
        store: The store to read.
        tags: The tags of the texts to route.

    Raises:
        InputError: If a tag has another type than on the stored tasks.
        RuleError: If a threshold is invalid, or a rule compares a tag with a value of another type.
    """
    temporary_task = create_temporary_task(store, tags)
    with open_catalogue_with_task(store, temporary_task) as catalogue:
        forbidden = catalogue.policy.find_forbidden_sources(temporary_task.name)
        tasks = {
            name: task for name, task in store.tasks.items() if name not in forbidden and _is_routable(store, task)
        }
        return RoutingPolicy(
            tasks,
            forbidden,
            min_fit=_index_by_task(_read_thresholds(catalogue, "leastFit")),
            min_routing_fit=_index_by_task(_read_thresholds(catalogue, "leastRoutingFit")),
            min_out_of_scope_fraction=max(_read_thresholds(catalogue, "leastStrayShare").values(), default=0),
            min_text_count=math.ceil(max(_read_thresholds(catalogue, "leastTexts").values(), default=0)),
        )


def validate_routing_thresholds(catalogue: Catalogue) -> None:
    """Check the thresholds in `catalogue`, so that a change cannot make all routing fail.

    Raises:
        RuleError: If a threshold is not a number in its range, or depends on a step after the facts step.
    """
    for name in _THRESHOLD_MAXIMA:
        _read_thresholds(catalogue, name)


def _is_routable(store: Store, task: TaskRecord) -> bool:
    """Return True if `task` has texts and a student, or will have a student again after `refresh`."""
    if task.lexicon:
        return False
    if len(task.labels) > 1:
        return True
    decision = store.get_decision(task.name)
    return decision is not None and len(decision.labels) > 1 and bool(task.labels or task.unlabelled)


def _read_thresholds(catalogue: Catalogue, name: str) -> dict[Node, float]:
    """Return each subject's highest value of the property `scope:<name>`."""
    predicate = make_iri("scope", name)
    maximum = _THRESHOLD_MAXIMA[name]
    if catalogue.gate.program.get_topic_step(predicate) > Step.FACTS:
        rules = ", ".join(rule.title for rule in catalogue.gate.get_rules_concluding(predicate))
        raise RuleError(f"scope:{name} may follow only from tags, labels, dates and your own facts. Check {rules}.")
    facts = sorted(catalogue.get_property_values(predicate))
    # Most tasks have the same value, so each distinct literal is parsed once.
    parsed_values = {node: parse_value(node) for node in {node for _, node in facts}}
    thresholds: dict[Node, float] = {}
    for subject, node in facts:
        value = parsed_values[node]
        if not isinstance(value, int | float) or not 0 <= value <= maximum:
            raise RuleError(
                f"The scope:{name} of {format_node(subject)} is {format_node(node)}. Change its rule or fact to a"
                f" number from 0 to {maximum:,}."
            )
        thresholds[subject] = max(float(value), thresholds.get(subject, 0))
    return thresholds


def _index_by_task(thresholds: dict[Node, float]) -> dict[str, float]:
    return {task: value for node, value in thresholds.items() for task in parse_iri("task", node)}
