"""Extracts a task's names and lemmas with a spaCy pipeline that the user specifies."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from ontolore.corpus.counts import Counts
from ontolore.corpus.terms import find_word_spans
from ontolore.corpus.tokenizer import encode_texts
from ontolore.errors import InputError
from ontolore.kb.records import ENTITY_LEMMA, LexicalRecord
from ontolore.supervisor.mining.entities import get_document_frequencies

if TYPE_CHECKING:
    from spacy.language import Language

# (term, its lemma or ENTITY_LEMMA) -> the number of texts in which the pipeline gave the term that annotation
type PipelineCounts = Counter[tuple[str, str]]

_NUMERIC_ENTITY_TYPES = {"CARDINAL", "DATE", "MONEY", "ORDINAL", "PERCENT", "QUANTITY", "TIME"}
_MIN_NAME_FRACTION = 0.5  # a term is a name if it is an entity in this fraction of the texts that contain it
_MAX_TEXT_LENGTH = 100_000  # characters; longer texts are truncated


def resolve_pipeline(pipeline: str | os.PathLike[str] | None) -> str | None:
    """Check that a spaCy pipeline loads, and return the name to store for it.

    Args:
        pipeline: A package name or a directory, "" for the default extraction, or None for no change.

    Returns:
        The package name or the absolute path. "" and None are returned as they are.

    Raises:
        InputError: If `pipeline` has another type, or cannot be loaded.
    """
    if pipeline is None:
        return None
    if pipeline == "":
        return ""
    if not isinstance(pipeline, str | os.PathLike):
        raise InputError(f"pipeline must be the name or directory of a spaCy pipeline, not {type(pipeline).__name__}.")
    name = str(Path(pipeline).absolute()) if os.path.isdir(pipeline) else os.fspath(pipeline)  # noqa: PTH112
    _load_pipeline(name)
    return name


def run_pipeline(pipeline: str, texts: Sequence[str]) -> PipelineCounts:
    """Annotate texts with entities and lemmas.

    Args:
        pipeline: The pipeline's name or directory. It is not loaded if there are no texts.
        texts: The texts to annotate.

    Returns:
        The number of texts with each annotation. An entity of three or more words counts as its bigrams.

    Raises:
        InputError: If the pipeline cannot be loaded.
    """
    pipeline_counts: PipelineCounts = Counter()
    if not texts:
        return pipeline_counts
    for document in _load_pipeline(pipeline).pipe(text[:_MAX_TEXT_LENGTH] for text in texts):
        annotations = {(token.text.casefold(), token.lemma_.casefold()) for token in document if token.lemma_}
        for entity in document.ents:
            if entity.label_ not in _NUMERIC_ENTITY_TYPES:
                annotations.update((term, ENTITY_LEMMA) for term in _split_entity(entity.text))
        pipeline_counts.update(annotations)
    return pipeline_counts


def get_stored_pipeline_counts(record: LexicalRecord) -> PipelineCounts:
    """Return the pipeline counts that `select_names_and_lemmas` stored in `record`."""
    return Counter(
        {
            (term, annotation): text_count
            for term, annotations in record.answers.items()
            for annotation, text_count in annotations.items()
        }
    )


def select_names_and_lemmas(pipeline_counts: PipelineCounts, counts: Counts) -> LexicalRecord:
    """Select the terms that are mostly entities, and the most frequent lemma of each word.

    Args:
        pipeline_counts: The pipeline's annotations of the task's labelled texts.
        counts: The task's term counts. Annotations of terms that are not in them are dropped.

    Returns:
        A record with the names, the lemmas and the remaining annotations.
    """
    frequencies = get_document_frequencies(counts, sorted({term for term, _ in pipeline_counts}))
    annotations_by_term: dict[str, dict[str, int]] = {}
    for (term, annotation), text_count in sorted(pipeline_counts.items()):
        if term in frequencies:
            annotations_by_term.setdefault(term, {})[annotation] = text_count
    names = {}
    lemmas = {}
    for term, annotations in annotations_by_term.items():
        if annotations.get(ENTITY_LEMMA, 0) >= _MIN_NAME_FRACTION * frequencies[term]:
            names[term] = frequencies[term]
        candidates = (annotation for annotation in annotations if annotation != ENTITY_LEMMA)
        lemma = max(candidates, key=annotations.__getitem__, default=term)
        if lemma != term:
            lemmas[term] = lemma
    return LexicalRecord(names, lemmas, annotations_by_term)


def _split_entity(text: str) -> list[str]:
    """Return the bigrams of an entity, or its only word."""
    data = encode_texts([text])[0]
    words = [data[start:end].lower().decode() for start, end in find_word_spans(data)[1].tolist()]
    return [" ".join(pair) for pair in pairwise(words)] or words


@lru_cache(maxsize=2)
def _load_pipeline(name: str) -> Language:
    import spacy

    try:
        return spacy.load(name)
    except Exception as error:  # a pipeline may fail in its own code, with any error
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot load the spaCy pipeline {name}: {reason} Install it, pass its directory with --pipeline, or"
            ' restore the default with --pipeline "".'
        ) from error
