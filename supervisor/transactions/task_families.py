"""Groups tasks into families: the connected components of the `lore:similarTo` and `lore:knownAs` links."""

from collections.abc import Mapping
from dataclasses import replace

import networkx as nx

from ontolore.kb import record_triples
from ontolore.kb.documents import DocumentKind
from ontolore.kb.records import Decision
from ontolore.kb.store import Store


def update_task_families(store: Store, decisions: Mapping[str, Decision]) -> None:
    """Store the links in new decisions, and recompute all families if any link changed.

    Args:
        store: The store of the current transaction.
        decisions: The new decisions, by target.
    """
    tasks = store.tasks
    links_changed = bool(store.documents.get_changed_triples(DocumentKind.FAMILY))  # a member was forgotten
    for name, decision in decisions.items():
        linked_tasks = sorted({*decision.similar, *decision.known})
        if linked_tasks != tasks[name].kin:
            store.put_task(replace(tasks[name], kin=linked_tasks))
            links_changed = True
    if not links_changed:
        return
    graph = nx.from_dict_of_lists({name: task.kin for name, task in tasks.items()})
    for members in nx.connected_components(graph):
        family = min(members) if len(members) > 1 else ""
        for name in members:
            if tasks[name].family != family:
                store.put_task(replace(tasks[name], family=family))
                store.documents.put_triples(DocumentKind.FAMILY, name, record_triples.describe_family(tasks[name]))
