"""Writes the graph as RDF, or the whole knowledge base as an archive."""

import io
from collections.abc import Iterable
from pathlib import Path

from ontolore.errors import InputError
from ontolore.kb.documents import ASSERTED_KINDS, DocumentKind
from ontolore.kb.rdf.export_marker import add_marker, read_marked_commit_id
from ontolore.kb.rdf.io import get_rdf_format, write_rdf
from ontolore.kb.store import Store
from ontolore.paths import to_path
from ontolore.supervisor.files import check_overwrite, write_atomically

ARCHIVE_FORMAT = "zip"  # the format of a backup


def is_backup(path: Path | None, format: str | None) -> bool:
    """Return True if an export is a backup: `format` is "zip", or it is None and `path` has that suffix."""
    if format is None and path is not None:
        return path.suffix.lower() == f".{ARCHIVE_FORMAT}"
    return format == ARCHIVE_FORMAT


def export_graph(
    store: Store, path: Path | None, format: str | None, *, ontology: bool, asserted: bool, force: bool = False
) -> str | None:
    """Export the graph as RDF, or the whole knowledge base as a backup.

    Args:
        store: An open transaction.
        path: The output file, or None to return the RDF.
        format: An RDF format or "zip". None selects it by the suffix of `path`, or Turtle if there is no `path`.
        ontology: Export only the ontology.
        asserted: Export only the asserted facts.
        force: Overwrite `path` even if it is not an unedited export of this knowledge base.

    Returns:
        The RDF if `path` is None, and otherwise None.

    Raises:
        InputError: If the options conflict, the format is unknown, `path` cannot be written, or overwriting it
            requires `force`.
    """
    if [ontology, asserted, is_backup(path, format)].count(True) > 1:
        raise InputError("Export only one of the ontology, the asserted facts and a full backup.")
    if path is None:
        if is_backup(path, format):
            raise InputError("An export of everything needs a file. Name one, such as backup.zip.")
        return _serialize_graph(store, format or "turtle", ontology=ontology, asserted=asserted).decode()
    path = to_path(path, "the file to write")
    if is_backup(path, format):
        from ontolore.supervisor.operations.backup import write_backup

        write_backup(store, path, force=force)
        return None

    def is_own_export(existing: Path) -> bool:
        return existing.is_file() and store.has_commit(read_marked_commit_id(existing))

    rdf_format = format or get_rdf_format(path)
    check_overwrite(path, is_own_export, "an unedited export of this knowledge base", force=force)
    document = _serialize_graph(store, rdf_format, ontology=ontology, asserted=asserted)
    with write_atomically(path) as output:
        output.write(add_marker(document, rdf_format, store.get_setting("stamp")))
    return None


def _serialize_graph(store: Store, rdf_format: str, *, ontology: bool, asserted: bool) -> bytes:
    kinds: Iterable[DocumentKind] = DocumentKind
    if ontology:
        kinds = [DocumentKind.SCHEMA]
    elif asserted:
        kinds = ASSERTED_KINDS
    document = io.BytesIO()
    write_rdf(store.documents.get_all_triples(*kinds), document, rdf_format)
    return document.getvalue()
