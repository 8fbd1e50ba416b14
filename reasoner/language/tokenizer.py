"""Tokenizer for SPARQL that Oxigraph has already validated. Tokens carry their line number."""

import re
from collections import ChainMap
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from ontolore.kb.sparql.results import parse_turtle_term
from ontolore.ontology.names import PREFIXES, RDF, format_node

type TokenKind = Literal["iri", "literal", "variable", "word", "mark"]

_NAME_CHARACTER = r"(?:[\w\-:%\u00b7\u0300-\u036f]|[^\x00-\x7f\s]|\\.)"
_IRI = r"<(?:[^<>\"{}|^`\\\x00-\x20]|\\[uU])*>"
_PREFIXED = rf"(?:[^\W\d](?:[\w.\-]*[\w\-])?)?:(?:{_NAME_CHARACTER}(?:\.*{_NAME_CHARACTER})*)?"
_STRING = "|".join(rf"{q * 3}(?:{q}{{0,2}}(?:[^{q}\\]|\\.))*{q * 3}|{q}(?:[^{q}\\\n]|\\.)*{q}" for q in "\"'")
_TOKEN = re.compile(
    rf"""(?P<space>\s+|\#[^\r\n]*)
    |(?P<string>(?P<quoted>{_STRING})(?:\s*\^\^\s*(?P<datatype>{_IRI}|{_PREFIXED})|\s*(?P<language>@[a-zA-Z0-9-]+))?)
    |(?P<variable>[?$]\w+)
    |(?P<iri>(?!<[?$\d]){_IRI}|{_PREFIXED})
    |(?P<number>(?:\d+\.\d*[eE][+-]?\d+|\d*\.?\d+(?:[eE][+-]?\d+)?))
    |(?P<word>\w+)
    |(?P<mark>&&|\|\||[<>!]=|.)""",
    re.VERBOSE | re.DOTALL,
)
_TAG_PREFIX = f"<{PREFIXES['tag']}"


class Token(NamedTuple):
    """A normalised SPARQL token.

    Attributes:
        kind: The token's category; "word" is a keyword or function name, and "mark" is punctuation or an operator.
        text: A node for an IRI or literal, `?name` for a variable or blank node, and upper case for a word.
        line: Line number, starting at 1.
    """

    kind: TokenKind
    text: str
    line: int


def tokenize_sparql(sparql: str, declared: dict[str, str] | None = None) -> list[Token]:
    """Tokenize SPARQL, expanding prefixed names.

    Args:
        sparql: Syntactically valid SPARQL.
        declared: If specified, receives the namespace of each PREFIX declaration.

    Returns:
        The tokens, without whitespace, comments and PREFIX declarations.

    Raises:
        KeyError: If a prefix is neither declared nor built in.

    >>> [token.text for token in tokenize_sparql("PREFIX x: <x:> $a x:b 'c' # d")]
    ['?a', '<x:b>', '"c"']
    """
    prefixes = ChainMap({} if declared is None else declared, PREFIXES)
    tokens: list[Token] = []
    line = 1
    matches = _TOKEN.finditer(sparql)
    for match in matches:
        text = match[0]
        if match.lastgroup == "word" and text.upper() == "PREFIX":
            prefix, namespace = (next(part for part in matches if part.lastgroup != "space") for _ in range(2))
            prefixes[prefix[0][:-1]] = namespace[0][1:-1]
            text = sparql[match.start() : namespace.end()]
        elif match.lastgroup != "space":
            tokens.append(Token(*_parse_token(match, prefixes), line))
        line += text.count("\n")
    return tokens


def serialize_tokens(tokens: Iterable[Token]) -> str:
    """Return `tokens` as executable SPARQL."""
    parts: list[str] = []
    previous = Token("mark", "", 0)
    for token in tokens:
        is_call = token.text == "(" and previous.kind == "word"  # Oxigraph rejects a space after some function names
        if parts and not is_call:
            parts.append(" ")
        parts.append(format_node(token.text) if previous.text in ("LIMIT", "OFFSET") else token.text)
        previous = token
    return "".join(parts)


def format_tokens(tokens: Iterable[Token], values: Mapping[str, str]) -> str:
    """Format tokens for display in a message or proof.

    Args:
        tokens: The tokens to format.
        values: The text to display instead of each listed variable.

    Returns:
        One line, with prefixed names and conventional spacing.
    """
    parts = []
    previous = None
    for token in tokens:
        if previous is not None and _needs_space(previous, token):
            parts.append(" ")
        text = values.get(token.text, token.text)
        if text == RDF.type:
            text = "a"
        elif text[0] in '<"':
            text = format_node(text)
        parts.append(text)
        previous = token
    return "".join(parts)


def _needs_space(previous: Token, token: Token) -> bool:
    if previous.text in ("(", "!", "^") or token.text in (")", ","):
        return False
    is_call = token.text == "(" and previous.kind in ("word", "iri") and previous.text != "IN"
    return not is_call


def _parse_token(match: re.Match[str], prefixes: Mapping[str, str]) -> tuple[TokenKind, str]:
    group = match.lastgroup
    text = match[0]
    if group == "variable":
        return "variable", f"?{text[1:]}"
    if group == "iri":
        if text.startswith("_:"):  # a blank node in a pattern acts as a variable
            return "variable", f"?_{text[2:].encode().hex()}"
        return "iri", _expand_iri(text, prefixes)
    if group == "string":
        datatype = f"^^{_expand_iri(match['datatype'], prefixes)}" if match["datatype"] else match["language"] or ""
        return "literal", parse_turtle_term(match["quoted"] + datatype)
    if group == "number" or text.lower() in ("true", "false"):
        return "literal", parse_turtle_term(text.lower())
    if group == "word":
        return ("iri", RDF.type) if text == "a" else ("word", text.upper())
    return "mark", text


def _expand_iri(text: str, prefixes: Mapping[str, str]) -> str:
    if not text.startswith("<"):
        prefix, _, escaped_name = text.partition(":")
        local_name = escaped_name.replace("\\", "")
        text = f"<{prefixes[prefix]}{local_name}>"
    return _TAG_PREFIX + text[len(_TAG_PREFIX) :].casefold() if text.startswith(_TAG_PREFIX) else text
