"""Labels blank nodes by their connected triples, so that a structure has the same labels in every file."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from hashlib import blake2b

from ontolore import limits
from ontolore.errors import InputError
from ontolore.ontology.names import OWL, RDF, Node, Triple

_MIN_ROUNDS = 20
# Refinement stops early if it would need this many times the remaining rounds at its current rate.
_EARLY_STOP_FACTOR = 100
_SET_VALUED_PROPERTIES = {
    OWL.members,
    OWL.distinctMembers,
    OWL.oneOf,
    OWL.withRestrictions,
    OWL.hasKey,
    OWL.intersectionOf,
    OWL.unionOf,
    OWL.disjointUnionOf,
}

# For each blank node, the predicate (marked with its direction) and the other node of each of its triples.
type _Edges = dict[Node, list[tuple[str, Node]]]


def canonicalize_blank_nodes(triples: list[Triple], source_name: str) -> list[Triple]:
    """Give each blank node a label that depends only on its connected triples.

    Standard RDF canonicalization is unsuitable: its labels depend on every other blank node in the file.
    Equal structures stay distinct: they are numbered, and it does not matter which gets which number.

    Args:
        triples: One file's triples.
        source_name: The file's name, for error messages.

    Returns:
        The relabelled triples, without duplicates.

    Raises:
        InputError: If the nodes cannot be distinguished within `limits.MAX_BLANK_NODE_STEPS`.

    >>> first = canonicalize_blank_nodes([("<x:a>", "<x:b>", "_:one")], "a.ttl")
    >>> first == canonicalize_blank_nodes([("<x:a>", "<x:b>", "_:two")], "a.ttl")
    True
    """
    triples = _sort_set_members(list(dict.fromkeys(triples)), source_name)
    labels = _compute_labels(triples, source_name)
    relabelled = (
        (labels.get(subject, subject), predicate, labels.get(value, value)) for subject, predicate, value in triples
    )
    return list(dict.fromkeys(relabelled))


def _sort_set_members(triples: list[Triple], source_name: str) -> list[Triple]:
    """Sort the RDF lists that OWL interprets as sets, since editors reorder them."""
    set_triples = [triple for triple in triples if triple[1] in _SET_VALUED_PROPERTIES]
    if not set_triples:
        return triples
    member_by_cell = _index_list_cells(triples, RDF.first)
    cells_by_triple = _find_list_cells(set_triples, triples, member_by_cell)

    # Label the nodes as if each member were attached directly, which is independent of the order.
    all_cells = {cell for cells in cells_by_triple.values() for cell in cells}
    unordered = [
        (subject, predicate, member_by_cell[cell])
        for (subject, predicate, _), cells in cells_by_triple.items()
        for cell in cells
    ]
    labels = _compute_labels(unordered + [triple for triple in triples if all_cells.isdisjoint(triple)], source_name)

    sorted_member_by_cell: dict[Node, Node] = {}
    for cells in cells_by_triple.values():
        members = sorted((member_by_cell[cell] for cell in cells), key=lambda member: labels.get(member, member))
        sorted_member_by_cell.update(zip(cells, members, strict=True))
    return [
        (subject, predicate, sorted_member_by_cell.get(subject, value) if predicate == RDF.first else value)
        for subject, predicate, value in triples
    ]


def _index_list_cells(triples: list[Triple], list_predicate: Node) -> dict[Node, Node]:
    """Return each blank node's value of `list_predicate`, which is `rdf:first` or `rdf:rest`."""
    return {
        subject: value for subject, predicate, value in triples if predicate == list_predicate and subject[0] == "_"
    }


def _find_list_cells(
    set_triples: list[Triple], triples: list[Triple], member_by_cell: dict[Node, Node]
) -> dict[Triple, list[Node]]:
    """Return the cells of the list that is the object of each of `set_triples`, if it is well-formed and unshared."""
    next_by_cell = _index_list_cells(triples, RDF.rest)
    # Such a cell is in three triples: the one that refers to it, its first and its rest. That excludes cycles.
    use_counts = Counter(node for subject, _, value in triples if value != RDF.List for node in (subject, value))
    cells_by_triple = {}
    for triple in set_triples:
        cells = []
        cell = triple[2]
        while use_counts[cell] == 3 and cell in member_by_cell and cell in next_by_cell:
            cells.append(cell)
            cell = next_by_cell[cell]
        if cell == RDF.nil:
            cells_by_triple[triple] = cells
    return cells_by_triple


def _compute_labels(triples: list[Triple], source_name: str) -> dict[Node, Node]:
    edges: _Edges = defaultdict(list)
    for subject, predicate, value in triples:
        if subject[0] == "_":
            edges[subject].append((predicate, value))
        if value[0] == "_":
            direction = "=" if value == subject else "^"
            edges[value].append((f"{direction}{predicate}", subject))
    labels = {}
    occurrence_counts: Counter[str] = Counter()
    for component in _pop_components(edges):
        colours = _refine_colours(component, source_name)
        component_hash = _hash_strings(*sorted(colours.values()))
        occurrence_counts[component_hash] += 1
        if occurrence_counts[component_hash] > 1:
            component_hash = _hash_strings(component_hash, str(occurrence_counts[component_hash]))
        labels.update({node: f"_:b{_hash_strings(component_hash, colour)}" for node, colour in colours.items()})
    return labels


def _pop_components(edges: _Edges) -> Iterator[_Edges]:
    """Yield each connected component of blank nodes, and remove it from `edges`."""
    for start in list(edges):
        component = {}
        stack = [start]
        while stack:
            node = stack.pop()
            if node in edges:
                component[node] = edges.pop(node)
                stack += [neighbour for _, neighbour in component[node]]
        if component:
            yield component


def _refine_colours(edges: _Edges, source_name: str) -> dict[Node, str]:
    """Run colour refinement until all colours differ. Where it stalls, individualize one node and continue.

    The choice of that node matters only for indistinguishable cycles of different lengths. The labels then vary
    between files, but the structure is preserved.
    """
    colours = dict.fromkeys(edges, "")
    colour_count = 0
    gains: list[int] = []  # the number of new colours in each round
    edge_count = sum(map(len, edges.values()))
    max_rounds = max(_MIN_ROUNDS, limits.MAX_BLANK_NODE_STEPS // edge_count)
    for remaining_rounds in range(max_rounds, 0, -1):
        colours = {node: _compute_next_colour(node, node_edges, colours) for node, node_edges in edges.items()}
        # The round after the last split binds each colour to its neighbours' final ones.
        if colour_count == len(edges):
            return colours
        nodes_by_colour = defaultdict(list)
        for node, colour in colours.items():
            nodes_by_colour[colour].append(node)
        if len(nodes_by_colour) == colour_count:
            tied_colour = min(colour for colour, nodes in nodes_by_colour.items() if len(nodes) > 1)
            colours[nodes_by_colour[tied_colour][0]] = _hash_strings(tied_colour, "chosen")
        gains.append(len(set(colours.values())) - colour_count)
        colour_count += gains[-1]
        has_stopped_accelerating = len(gains) > 3 and gains[-1] <= gains[-2]
        if has_stopped_accelerating and _EARLY_STOP_FACTOR * gains[-2] * remaining_rounds < len(edges) - colour_count:
            break
    raise InputError(
        f"{source_name}: {len(edges):,} connected blank nodes are too similar to distinguish in"
        f" {limits.MAX_BLANK_NODE_STEPS:,} steps, as with very deep nesting or a long list of one value."
        " Replace them by IRIs."
    )


def _compute_next_colour(node: Node, node_edges: list[tuple[str, Node]], colours: dict[Node, str]) -> str:
    signatures = sorted(f"{predicate} {colours.get(neighbour, neighbour)}" for predicate, neighbour in node_edges)
    return _hash_strings(colours[node], *signatures)


def _hash_strings(*strings: str) -> str:
    return blake2b("\n".join(strings).encode(), digest_size=12).hexdigest()
