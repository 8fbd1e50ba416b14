"""Detects misspelled names in rules and facts, which would otherwise silently match nothing."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import cache

from ontolore.errors import InputError, format_suggestion
from ontolore.ontology.core import get_core_names
from ontolore.ontology.names import PREFIXES, Node, Triple, format_node, make_iri, parse_iri

_CORE_PREFIXES = ("lore", "scope")
_STANDARD_PREFIXES = ("rdf", "rdfs", "owl", "skos", "prov", "xsd")


class NameChecker:
    """Checks IRIs against the fixed vocabularies and the IRIs that occur in `triples`."""

    def __init__(self, triples: Iterable[Triple]) -> None:
        self._known = {node for triple in triples for node in triple if node.startswith("<")}

    def validate_name(self, node: Node, location: str) -> None:
        """Check a name against its vocabulary, or a label against the labels of its task.

        Args:
            node: The IRI to check.
            location: The file and line, which start the error message.

        Raises:
            InputError: If a built-in or standard vocabulary, or an existing task, does not define `node`.
        """
        prefix, _, local_name = format_node(node).partition(":")
        valid_names: Collection[Node] = _load_vocabularies().get(prefix, ())
        label_parts = parse_iri("label", node)
        if len(label_parts) == 2 and make_iri("task", label_parts[0]) in self._known:
            label_prefix = make_iri("label", label_parts[0], "")[:-1]
            valid_names = [known for known in self._known if known.startswith(label_prefix)]
        is_container_member = prefix == "rdf" and local_name.startswith("_")
        if not valid_names or node in valid_names or is_container_member:
            return
        if label_parts:
            kind = "label"
        elif local_name[:1].isupper():
            kind = "class"
        else:
            kind = "property"
        raise InputError(f"{location}: unknown {kind} {format_node(node)}.{_suggest_name(node, valid_names)}")

    def check_unused_name(self, node: Node, location: str, *, is_topic: bool, force: bool = False) -> str | None:
        """Check a property, class or task that the graph may not use.

        Args:
            node: The IRI to check.
            location: The file and line, which start the message.
            is_topic: Whether a rule reads `node` as a property or class.
            force: Warn instead of raising an error.

        Returns:
            A warning if `node` is an unused topic or task, otherwise None.

        Raises:
            InputError: If `node` is an unused topic that resembles a known name, and `force` is False.
        """
        prefix = format_node(node).partition(":")[0]
        if node in self._known or prefix in _CORE_PREFIXES or parse_iri("term", node):
            return None
        if not (is_topic or parse_iri("task", node)):
            return None
        namespace = _get_namespace(node)
        siblings = {known[len(namespace) : -1]: known for known in self._known if _get_namespace(known) == namespace}
        close_matches = get_close_matches(
            node[len(namespace) : -1].casefold(), [name.casefold() for name in siblings], cutoff=0.8
        )
        hint = _suggest_name(node, siblings.values())
        if close_matches and is_topic and not force and prefix not in _STANDARD_PREFIXES:
            raise InputError(
                f"{location}: unknown name {format_node(node)}.{hint} If the name is correct, pass --force, or first"
                " set that tag on a task, or import a fact or declaration that uses it."
            )
        return f"{location}: nothing uses {format_node(node)} yet.{hint}"


def canonicalize_iri(node: Node) -> Node:
    """Return the form in which the graph stores a term, task, label or tag IRI. Other nodes are unchanged.

    >>> format_node(canonicalize_iri("<urn:ontolore:term:Well-Made>"))
    'term:well%20made'
    """
    if text := ":".join(parse_iri("term", node)):
        from ontolore.corpus.terms import normalise_term

        return make_iri("term", normalise_term(text))
    if name := ":".join(parse_iri("task", node)):
        return make_iri("task", name)
    if key := ":".join(parse_iri("tag", node)):
        return make_iri("tag", key.casefold())
    if names := parse_iri("label", node):
        return make_iri("label", *names)
    return node


def _get_namespace(node: Node) -> str:
    return node[: max(map(node.rfind, "#/:")) + 1]


def _suggest_name(node: Node, names: Iterable[Node]) -> str:
    """Compare only the local names, because a shared namespace makes any two IRIs similar."""
    namespace = _get_namespace(node)
    display_names = {name[len(namespace) : -1]: format_node(name) for name in sorted(names)}
    return format_suggestion(node[len(namespace) : -1], display_names)


@cache
def _load_vocabularies() -> dict[str, frozenset[Node]]:
    from rdflib import namespace as rdflib_namespace

    standard = {
        prefix: frozenset(f"<{name}>" for name in dir(getattr(rdflib_namespace, prefix.upper())))
        for prefix in _STANDARD_PREFIXES
    }
    core = {prefix: get_core_names(prefix) for prefix in _CORE_PREFIXES}
    return core | {prefix: names | {f"<{PREFIXES[prefix]}>"} for prefix, names in standard.items()}
