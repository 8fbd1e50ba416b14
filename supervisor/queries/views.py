"""Data for the web page's views: the map of the tasks, one task's sources, and one term across the tasks.

HTTP routes return these dataclasses, so their field names are JSON keys.
"""

from dataclasses import dataclass

from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.sparql.results import QueryResult
from ontolore.kb.store import Store
from ontolore.ontology.names import Node, make_iri
from ontolore.reasoner.proofs import Proof as Proof
from ontolore.supervisor.gate.verdicts import SourceVerdict as SourceVerdict
from ontolore.supervisor.gate.verdicts import get_source_verdict
from ontolore.supervisor.queries.bundled_queries import QUERY_DIRECTORY


@dataclass(frozen=True)
class GrantEdge:
    """A source that is granted to a target. Both are indices into the task list."""

    source: int
    target: int
    similarity: float


@dataclass(frozen=True)
class TaskMap:
    """All tasks, with their families and grants. `families` and `flows` contain indices into `tasks`."""

    tasks: list[str]
    families: list[list[int]]  # the largest first; each starts with the task that it is named after
    flows: list[GrantEdge]


@dataclass(frozen=True)
class TermPolarity:
    """The label that a term signals in one task."""

    task: str
    label: str
    concept: str | None  # such as "positive", if the label matches a shared concept
    strength: float
    support: int


@dataclass(frozen=True)
class TermView:
    """A term and its polarities in all tasks."""

    term: str
    polarities: list[TermPolarity]  # the strongest first


def build_task_map(kb: KnowledgeBase) -> TaskMap:
    """Return the tasks of `kb`, their families, and the grants between them."""
    with kb.begin_read() as store:
        tasks = store.tasks
        grants = _run_bundled_query(kb, store, "flows")
    indices: dict[Node | None, int] = {make_iri("task", name): index for index, name in enumerate(tasks)}
    edges = [
        GrantEdge(indices[source], indices[target], round(row[2], 4))
        for (source, target, _), row in zip(grants.nodes, grants, strict=True)
        if source in indices and target in indices
    ]
    families: dict[str, list[int]] = {}
    for task in sorted(tasks.values(), key=lambda task: task.name != task.family):
        if task.family:
            families.setdefault(task.family, []).append(indices[make_iri("task", task.name)])
    return TaskMap(list(tasks), sorted(families.values(), key=len, reverse=True), edges)


def list_source_verdicts(kb: KnowledgeBase, task: str) -> list[SourceVerdict]:
    """Return the gate's verdicts on the sources of a task.

    Args:
        kb: The knowledge base.
        task: The name of the target.

    Returns:
        The assessed sources in order of decreasing similarity, then the forbidden ones. Empty for a lexicon.

    Raises:
        UnknownNameError: If there is no such task.
    """
    from ontolore.supervisor.gate.catalogue import open_catalogue

    with kb.begin_read() as store:
        decision = store.get_decision(store.get_task(task).name)
        if decision is None:
            return []
        with open_catalogue(store) as catalogue:
            forbidden = catalogue.find_forbidden_tasks(task)
    assessed = [name for name in decision.evidence if name not in forbidden]
    assessed.sort(key=lambda name: -decision.evidence[name]["similarity"])
    return [get_source_verdict(name, decision, forbidden) for name in (*assessed, *forbidden)]


def build_term_view(kb: KnowledgeBase, text: str) -> TermView:
    """Return the polarities of a term in all tasks.

    Args:
        kb: The knowledge base.
        text: A word or a bigram, which is normalised first.

    Raises:
        InputError: If `text` is not a word or a bigram.
    """
    from ontolore.corpus.terms import normalise_term

    term = normalise_term(text)
    with kb.begin_read() as store:
        rows = _run_bundled_query(kb, store, "polarities", make_iri("term", term))
    polarities = [
        TermPolarity(row.task, row.label, row.concept and str(row.concept), row.strength, row.support) for row in rows
    ]
    return TermView(term, polarities)


def list_contested_terms(kb: KnowledgeBase) -> list[str]:
    """Return the terms on whose polarity the tasks of `kb` disagree most."""
    with kb.begin_read() as store:
        return [row.text for row in _run_bundled_query(kb, store, "contested-terms")]


def _run_bundled_query(kb: KnowledgeBase, store: Store, name: str, term: Node = "") -> QueryResult:
    """Run the query in the file `name`.rq, with the IRI `term` substituted for $term."""
    sparql = QUERY_DIRECTORY.joinpath(f"{name}.rq").read_text("utf-8").replace("$term", term)
    return kb.run_on_graph(store, lambda graph: graph.run_query(sparql, name))
