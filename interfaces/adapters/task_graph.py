"""The tasks and the gate's verdicts as a networkx graph."""

import json
from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any

import networkx as nx

from ontolore.interfaces.adapters.common import KnowledgeBaseLike, open_store
from ontolore.kb.store import Store
from ontolore.supervisor.gate.verdicts import get_source_verdict
from ontolore.supervisor.queries.task_list import list_tasks

type _Node = tuple[str, dict[str, Any]]  # task, attributes
type _Edge = tuple[str, str, dict[str, Any]]  # source, target, attributes


def task_graph(kb: KnowledgeBaseLike, *, refused: bool = False, flat: bool = False) -> Any:
    """Build the graph of which tasks may use which others.

    Args:
        kb: A `Lore`, or the directory of a knowledge base.
        refused: Whether to add edges for the sources that the gate rejected. Each edge has a `verdict` and `rules`.
        flat: Whether to convert all attributes to scalars, as GraphML and GEXF require.

    Returns:
        A `networkx.DiGraph` with a node for each task, and an edge from each granted source to its target.

    Raises:
        StoreError: If `kb` is a directory that contains no knowledge base.
    """
    with open_store(kb) as store:
        nodes = list(_iter_nodes(store))
        edges = list(_iter_assessed_edges(store))
        if refused:
            edges += _iter_forbidden_edges(store)
    convert_attributes = _flatten_attributes if flat else dict
    graph = nx.DiGraph()
    graph.add_nodes_from((name, convert_attributes(attributes)) for name, attributes in nodes)
    graph.add_edges_from(
        (source, target, convert_attributes(attributes))
        for source, target, attributes in edges
        if refused or attributes["verdict"] == "granted"
    )
    return graph


def _iter_nodes(store: Store) -> Iterator[_Node]:
    for task in list_tasks(store):
        attributes = {
            "tags": task.tags,
            "labels": task.labels,
            "examples": task.examples,
            "score": task.score,
            "score_alone": task.score_alone,
            "lexicon": store.tasks[task.name].lexicon,
        }
        yield task.name, attributes


def _iter_assessed_edges(store: Store) -> Iterator[_Edge]:
    for target in store.tasks:
        decision = store.get_decision(target)
        if decision is None:
            continue
        for source, evidence in decision.evidence.items():
            result = get_source_verdict(source, decision)
            verdict = "not applicable" if result.verdict == "inapplicable" else result.verdict  # the released spelling
            attributes = {"verdict": verdict, "rules": result.rules, "pairing": decision.pairings[source], **evidence}
            yield source, target, attributes


def _iter_forbidden_edges(store: Store) -> Iterator[_Edge]:
    from ontolore.supervisor.gate.catalogue import open_catalogue

    targets = [name for name, task in store.tasks.items() if not task.lexicon]
    with open_catalogue(store) as catalogue:
        for target in targets:
            for source, rules in catalogue.find_forbidden_tasks(target).items():
                if source != target:
                    yield source, target, {"verdict": "forbidden", "rules": rules}


def _flatten_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Make each tag an attribute `tag_KEY`, convert lists, mappings and dates to strings, and omit None.

    >>> _flatten_attributes({"tags": {"since": date(2030, 1, 31)}, "rules": ["a"], "score": None})
    {'rules': '["a"]', 'tag_since': '2030-01-31'}
    """
    values = dict(attributes)
    tags = values.pop("tags", {})
    values |= {f"tag_{key}": value for key, value in tags.items()}
    return {name: _to_scalar(value) for name, value in values.items() if value is not None}


def _to_scalar(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return value
