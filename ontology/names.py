"""IRIs and literals. A node is a string in N-Triples syntax, such as `<urn:x>` or `"5"^^<...>`."""

import json
import re
from datetime import date, datetime
from functools import lru_cache
from urllib.parse import quote, unquote

type Node = str
type Triple = tuple[Node, Node, Node]
type Value = str | bool | int | float | date | datetime

BASE = "urn:ontolore:"
_RESOURCE_KINDS = ("task", "term", "label", "model", "run", "polarity", "assessment", "vote", "family", "candidate")
PREFIXES = {
    "lore": f"{BASE}core#",
    "tag": f"{BASE}tag#",
    "scope": f"{BASE}scope#",
    **{kind: f"{BASE}{kind}:" for kind in _RESOURCE_KINDS},
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "owl": "http://www.w3.org/2002/07/owl#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "prov": "http://www.w3.org/ns/prov#",
    "mls": "http://www.w3.org/ns/mls#",
}
# The node prefixes of the external vocabularies with which the core ontology is aligned.
ALIGNMENT_PREFIXES = (f"<{PREFIXES['mls']}", f"<{PREFIXES['prov']}")


class Namespace:
    """A namespace whose IRIs are attributes.

    Args:
        prefix: A key of `PREFIXES`.

    >>> LORE.Task
    '<urn:ontolore:core#Task>'
    """

    def __init__(self, prefix: str) -> None:
        self._iri = PREFIXES[prefix]

    def __getattr__(self, name: str) -> Node:
        if name.startswith("_"):
            raise AttributeError(name)
        node = f"<{self._iri}{name}>"
        self.__dict__[name] = node  # later lookups bypass this method
        return node


LORE = Namespace("lore")
RDF = Namespace("rdf")
RDFS = Namespace("rdfs")
OWL = Namespace("owl")
XSD = Namespace("xsd")
SKOS = Namespace("skos")
PROV = Namespace("prov")

# All but the characters that Turtle and SPARQL allow in a prefixed name, so that `term:très` needs no escape.
_NEEDS_ESCAPE = re.compile(
    "[^A-Za-z0-9_.\\-\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u037d\u037f-\u1fff\u3001-\ud7ff\uf900-\ufdcf"
    "\U0001f000-\U0001faff\U00020000-\U0002fffd]+"
)
# Each subclass precedes its base class: bool before int, and datetime before date.
_DATATYPES = ((bool, XSD.boolean), (int, XSD.integer), (float, XSD.double), (datetime, XSD.dateTime), (date, XSD.date))


@lru_cache(maxsize=1 << 16)
def make_iri(kind: str, *names: str) -> Node:
    """Return the IRI of a task, term, label, tag or other resource. Different names never have the same IRI.

    Args:
        kind: A key of `PREFIXES`.
        *names: The unescaped names that identify the resource, such as a task's and its label's.

    >>> make_iri("task", "a b"), make_iri("label", "Baby", "C#")
    ('<urn:ontolore:task:a%20b>', '<urn:ontolore:label:Baby:C%23>')
    """
    return f"<{PREFIXES[kind]}{':'.join(map(escape_name, names))}>"


@lru_cache(maxsize=1 << 16)
def escape_name(name: str) -> str:
    """Percent-encode the characters of `name` that a prefixed name cannot hold."""
    return "%20".join([_NEEDS_ESCAPE.sub(_percent_encode, word) for word in name.split(" ")])


def _percent_encode(match: re.Match[str]) -> str:
    return quote(match[0], safe="").replace("~", "%7E")


def parse_iri(kind: str, node: Node) -> tuple[str, ...]:
    """Invert `make_iri`.

    Args:
        kind: A key of `PREFIXES`.
        node: Any node.

    Returns:
        The unescaped names, or an empty tuple if `node` is not in the namespace of `kind`.

    >>> parse_iri("label", make_iri("label", "a:b", "C#")), parse_iri("task", LORE.Task)
    (('a:b', 'C#'), ())
    """
    node_prefix = f"<{PREFIXES[kind]}"
    if not node.startswith(node_prefix):
        return ()
    return tuple(map(unquote, node[len(node_prefix) : -1].split(":")))


def make_literal(value: Value) -> Node:
    """Return `value` as a typed literal. A float becomes an `xsd:double`, and keeps every digit.

    >>> make_literal('say "hi"'), make_literal(0.5)
    ('"say \\\\"hi\\\\""', '"0.5"^^<http://www.w3.org/2001/XMLSchema#double>')
    """
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if type(value) in (int, float):  # a fast path for the most frequent types
        return f'"{value}"^^{XSD.integer if type(value) is int else XSD.double}'
    datatype = next(datatype for python_type, datatype in _DATATYPES if isinstance(value, python_type))
    return f'"{_format_lexical_form(value)}"^^{datatype}'


def parse_value(node: Node) -> Value:
    """Convert a node to a Python value.

    Args:
        node: Any node.

    Returns:
        A literal's value, or its text if the datatype is unknown or the text is invalid. For an IRI, its string.

    >>> parse_value(make_literal(3)), parse_value(LORE.Task)
    (3, 'urn:ontolore:core#Task')
    """
    if not node.startswith('"'):
        return node.strip("<>")
    text_end = node.rindex('"') + 1
    text: str = json.loads(node[:text_end], strict=False)
    datatype = node[text_end + 2 :]
    try:
        if datatype == XSD.integer:
            return int(text)
        if datatype in (XSD.double, XSD.decimal, XSD.float):
            return float(text)
        if datatype == XSD.date:
            return date.fromisoformat(text)
        if datatype == XSD.dateTime:
            return datetime.fromisoformat(text)
    except ValueError:
        return text
    return text == "true" if datatype == XSD.boolean else text


def format_node(node: Node) -> str:
    """Return `node` for display, abbreviated as in a query.

    >>> format_node(LORE.Task), format_node(make_literal(3)), format_node("<http://example.org/a>")
    ('lore:Task', '3', '<http://example.org/a>')
    """
    if node.startswith('"'):
        return _format_literal(node)
    for prefix, namespace in PREFIXES.items():
        if node.startswith(namespace, 1):
            return f"{prefix}:{node[len(namespace) + 1 : -1]}"
    return node


def _format_literal(node: Node) -> str:
    value = parse_value(node)
    if not isinstance(value, str):
        return _format_lexical_form(value)
    text, separator, datatype = node.rpartition('"^^')
    if separator and datatype.endswith(">"):
        return f"{text}{separator}{format_node(datatype)}"
    return node


def _format_lexical_form(value: bool | int | float | date) -> str:
    return value.isoformat() if isinstance(value, date) else str(value).lower()
