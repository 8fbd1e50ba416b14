"""Stores each task's names and lemmas, and adds the most frequent ones to the graph."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.errors import InputError
from ontolore.kb import record_triples
from ontolore.kb.documents import DocumentKind
from ontolore.kb.records import ENTITY_LEMMA, LexicalRecord
from ontolore.kb.store import Store
from ontolore.ontology.names import Node, make_iri
from ontolore.supervisor.mining.entities import extract_names_and_lemmas, get_document_frequencies
from ontolore.supervisor.mining.spacy_pipeline import (
    PipelineCounts,
    get_stored_pipeline_counts,
    run_pipeline,
    select_names_and_lemmas,
)
from ontolore.supervisor.mining.task_cache import read_examples

logger = logging.getLogger(__name__)

# Limits on one task's facts in the graph. The gate reads the whole record.
_MAX_GRAPH_NAMES = 2_000
_MAX_GRAPH_LEMMAS = 300  # of inflected words that have no polarity


@dataclass(frozen=True)
class ExamplesDiff:
    """All the examples that a task has gained and lost since its lexical record was stored."""

    added: Examples
    removed: Examples


def update_lexical_facts(
    store: Store, name: str, diff: ExamplesDiff | None = None, *, is_removal_only: bool = False
) -> set[Node]:
    """Extract a task's names and lemmas from its stored examples, and store them.

    Args:
        store: The store of the current transaction. The task's counts and polarities must be up to date.
        name: The name of the task.
        diff: If given, the task's spaCy pipeline reads only the changed texts.
        is_removal_only: Whether the change only removes examples. If so, a pipeline that cannot be loaded is skipped.

    Returns:
        The terms whose documents must be rewritten.

    Raises:
        InputError: If the task's spaCy pipeline cannot be loaded.
    """
    task = store.tasks[name]
    counts = Counts.from_bytes(store.get_counts(name))
    previous = store.get_lexical_record(name)
    texts = read_examples(store, name).select_labelled().texts
    record = extract_names_and_lemmas(texts, counts)
    if task.pipeline:
        try:
            pipeline_counts = _update_pipeline_counts(task.pipeline, texts, previous, diff)
        except InputError:
            if not is_removal_only:
                raise
            # A missing pipeline must not prevent `forget`.
            logger.info("Cannot load the spaCy pipeline of %s; keeping its stored counts", name)
            pipeline_counts = get_stored_pipeline_counts(previous)
        pipeline_record = select_names_and_lemmas(pipeline_counts, counts)
        record = replace(pipeline_record, lemmas=pipeline_record.lemmas or record.lemmas)
    if task.compacted:  # the texts from which the previous names were extracted are no longer stored
        record = replace(record, names=get_document_frequencies(counts, sorted({*previous.names, *record.names})))
    polar_words = [term for term, *_ in store.get_polarities(name) if " " not in term]
    return put_lexical_facts(store, name, replace(record, shown=_select_graph_entries(record, counts, polar_words)))


def put_lexical_facts(store: Store, name: str, record: LexicalRecord) -> set[Node]:
    """Replace a task's lexical record, and its contribution to the graph's counts of names and lemmas.

    Args:
        store: The store of the current transaction.
        name: The name of the task.
        record: The new record. An empty one removes the task's contribution.

    Returns:
        The terms whose documents must be rewritten.
    """
    old_entries = {(term, lemma) for term, lemma in store.get_lexical_record(name).shown}
    new_entries = {(term, lemma) for term, lemma in record.shown}
    count_deltas = [
        (make_iri("term", term), lemma, 1 if (term, lemma) in new_entries else -1)
        for term, lemma in sorted(old_entries ^ new_entries)
    ]
    store.add_lemma_counts(count_deltas)
    store.put_lexical_record(name, record)
    entity_names = (term for term, lemma in new_entries if lemma == ENTITY_LEMMA)
    store.documents.put_triples(DocumentKind.NAMES, name, record_triples.describe_entity_names(name, entity_names))
    return {term for term, _, _ in count_deltas}


def _update_pipeline_counts(
    pipeline: str, texts: Sequence[str], previous: LexicalRecord, diff: ExamplesDiff | None
) -> PipelineCounts:
    """Return the pipeline's counts for `texts`: the stored counts adjusted by `diff`, or new ones without it."""
    if diff is None:
        return run_pipeline(pipeline, sorted(set(texts)))
    added_texts = set(diff.added.select_labelled().texts)
    removed_texts = set(diff.removed.select_labelled().texts)
    added_counts = run_pipeline(pipeline, sorted(added_texts - removed_texts))
    removed_counts = run_pipeline(pipeline, sorted(removed_texts - added_texts))
    return get_stored_pipeline_counts(previous) + added_counts - removed_counts


def _select_graph_entries(record: LexicalRecord, counts: Counts, polar_words: Sequence[str]) -> list[list[str]]:
    """Return `LexicalRecord.shown`: the frequent names, then the lemmas of frequent inflected words and polar words."""
    names = _select_most_frequent(record.names, _MAX_GRAPH_NAMES)
    inflected_words = _select_most_frequent(get_document_frequencies(counts, list(record.lemmas)), _MAX_GRAPH_LEMMAS)
    name_entries = [[term, ENTITY_LEMMA] for term in names]
    lemma_entries = [[word, record.lemmas.get(word, word)] for word in sorted({*inflected_words, *polar_words})]
    return name_entries + lemma_entries


def _select_most_frequent(frequencies: Mapping[str, int], max_count: int) -> list[str]:
    return sorted(frequencies, key=lambda term: (-frequencies[term], term))[:max_count]
