"""Materialises the conclusions that users query, over all tasks, and updates them when their premises change."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from ontolore.errors import InconsistentError
from ontolore.kb import record_triples
from ontolore.kb.documents import ASSERTED_KINDS, CATALOGUE_KINDS, DocumentKind, Documents, find_term_nodes
from ontolore.kb.store import Store
from ontolore.ontology.names import BASE, LORE, Node, Triple, make_iri
from ontolore.reasoner.consistency import find_contradictions
from ontolore.reasoner.gate import Gate
from ontolore.reasoner.language.rule import Topic, get_topic
from ontolore.reasoner.locality import find_nonlocal_constraints, find_nonlocal_rules, may_match_terms_or_models
from ontolore.reasoner.proofs import Proof
from ontolore.supervisor.gate.catalogue import Catalogue
from ontolore.supervisor.mining.task_cache import read_polarities
from ontolore.supervisor.mining.votes import build_vote, iter_vote_deltas

logger = logging.getLogger(__name__)

# The setting with the `Catalogue.public_version` under which the stored conclusions were derived.
MATERIALIZATION_HASH_SETTING = "derived_by"

_NON_CATALOGUE_KINDS = (*(kind for kind in ASSERTED_KINDS if kind not in CATALOGUE_KINDS), DocumentKind.DECIDED)
# One such document contains all that a rule may read about a term, a model or a run.
_SELF_CONTAINED_KINDS = (DocumentKind.TERM, DocumentKind.MODEL)
_SELF_CONTAINED_PREFIXES = tuple(make_iri(kind)[:-1] for kind in ("term", "model", "run"))
# The kinds whose total size grows with the number of tasks.
_CHUNKED_KINDS = (
    *_SELF_CONTAINED_KINDS,
    DocumentKind.POLARITIES,
    DocumentKind.NAMES,
    DocumentKind.ASSESSMENTS,
    DocumentKind.DECIDED,
)
_CHUNK_BYTES = 32 << 20  # of N-Triples

type _Chunk = list[tuple[DocumentKind, bytes]]


class InferenceResult(NamedTuple):
    """The conclusions of the public rules, and the proofs of any violated axioms."""

    conclusions: dict[Node, list[Triple]]  # by subject
    contradictions: list[Proof]


def reassign_votes(store: Store, task: str, concepts: dict[str, Node]) -> set[Node]:
    """Move a task's contribution to the stored vote totals from its labels' previous concepts to new ones.

    Args:
        store: The store of the current transaction.
        task: The name of the task.
        concepts: The concept that each label votes for. An empty mapping removes all the task's votes.

    Returns:
        The terms whose documents must be rewritten.
    """
    record = store.tasks[task]
    if record.concepts == concepts:
        return set()
    polarities = read_polarities(store, task)
    deltas = [
        (make_iri("term", term), concept, *(sign * total for total in totals))
        for pairing, sign in ((record.concepts, -1), (concepts, 1))
        for term, concept, totals in iter_vote_deltas(polarities, pairing)
    ]
    store.add_votes(deltas)
    store.put_task(replace(record, concepts=concepts))
    return {make_iri("term", polarity.term) for polarity in polarities}


def update_term_documents(store: Store, changed_terms: set[Node]) -> None:
    """Rewrite the documents of terms, and delete those of terms that nothing mentions.

    Args:
        store: The store of the current transaction. All its other asserted documents must be up to date.
        changed_terms: The terms whose votes or lemma counts have changed. Terms whose mentions changed are added.
    """
    documents = store.documents
    for term in documents.update_mention_counts() | changed_terms:
        lemma_counts = store.get_lemma_counts(term)
        if not lemma_counts and not documents.is_mentioned(term):
            documents.put_triples(DocumentKind.TERM, term, ())
            continue
        triples = chain(
            record_triples.describe_term(term),
            record_triples.describe_lemma_counts(term, lemma_counts),
            *(record_triples.describe_vote(*build_vote(*totals)) for totals in store.get_votes(term)),
        )
        documents.put_triples(DocumentKind.TERM, term, triples)


def materialize_conclusions(catalogue: Catalogue) -> None:
    """Update the stored conclusions after a change, incrementally if the rules allow it.

    Args:
        catalogue: The catalogue of the current transaction, whose asserted documents must be up to date.

    Raises:
        InconsistentError: If the graph violates an axiom.
    """
    store = catalogue.store
    documents = store.documents
    needs_full_derivation = (
        store.get_setting(MATERIALIZATION_HASH_SETTING) != catalogue.public_version
        or documents.get_changed_triples(DocumentKind.RECORD)
        or _requires_whole_graph(catalogue.gate)
    )
    if needs_full_derivation:
        logger.debug("Deriving all conclusions")
        result = derive_all_conclusions(catalogue)
        subjects = {*documents.list_keys(DocumentKind.INFERRED), *result.conclusions}
    else:
        result, subjects = _derive_changed_conclusions(catalogue)
    if result.contradictions:
        raise InconsistentError(result.contradictions)
    for subject in subjects:
        documents.put_triples(DocumentKind.INFERRED, subject, result.conclusions.get(subject, ()))
    store.put_setting(MATERIALIZATION_HASH_SETTING, catalogue.public_version)


def derive_all_conclusions(catalogue: Catalogue) -> InferenceResult:
    """Run the public rules and check the axioms on the whole graph, without storing anything.

    Unless a rule or axiom is non-local, the documents that grow with the tasks are read in chunks, in bounded memory.

    Args:
        catalogue: The catalogue of the store to read. Documents are added to the graph of its engine.
    """
    gate = catalogue.gate
    engine = catalogue.engine
    documents = catalogue.store.documents
    if LORE.forbiddenFor in _get_nonlocal_topics(gate):
        engine.graph.add_triples(catalogue.policy.find_forbidden_pairs())
    can_chunk = not (
        _requires_whole_graph(gate) or may_match_terms_or_models(gate) or documents.list_keys(DocumentKind.RECORD)
    )
    chunked_kinds = _CHUNKED_KINDS if can_chunk else ()

    for chunk in _iter_chunks(documents, [kind for kind in _NON_CATALOGUE_KINDS if kind not in chunked_kinds]):
        engine.graph.add_ntriples(b"".join(document for _, document in chunk))
    conclusions = set(engine.run_plan(gate.public_plan))
    if chunked_kinds:  # this graph lacks the documents of terms and models, so its conclusions on them are incomplete
        conclusions = {fact for fact in conclusions if not fact[0].startswith(_SELF_CONTAINED_PREFIXES)}
    contradictions = find_contradictions(engine, gate.program.constraints)

    for chunk in _iter_chunks(documents, chunked_kinds):
        chunk_conclusions, chunk_contradictions = _derive_from_chunk(catalogue, chunk)
        conclusions.update(chunk_conclusions)
        contradictions += chunk_contradictions
    unique_contradictions = {str(proof): proof for proof in contradictions}
    return InferenceResult(_group_by_subject(conclusions), list(unique_contradictions.values()))


def _derive_changed_conclusions(catalogue: Catalogue) -> tuple[InferenceResult, set[Node]]:
    """Run the public rules on the changed documents. Also return the subjects whose conclusions are complete."""
    documents = catalogue.store.documents
    engine = catalogue.change_engine
    changes = {key: change for key, change in documents.changes.items() if key[0] in _NON_CATALOGUE_KINDS}
    rewritten_terms = {key for kind, key in changes if kind == DocumentKind.TERM}
    # The documents of these terms are unchanged, but the catalogue's conclusions about them are not.
    affected_terms = find_term_nodes(documents.get_changed_triples(DocumentKind.CATALOGUE_INFERRED)) - rewritten_terms
    engine.graph.add_triples(
        triple for term in affected_terms for triple in documents.get_triples(DocumentKind.TERM, term)
    )
    engine.graph.add_triples(triple for _, new in changes.values() for triple in new)
    subjects = rewritten_terms | affected_terms
    for (kind, _), (old, new) in changes.items():
        if kind == DocumentKind.MODEL:
            subjects.update(subject for subject, _, _ in old | new)
    conclusions = _group_by_subject(engine.run_plan(catalogue.gate.public_plan))
    contradictions = find_contradictions(engine, catalogue.gate.program.constraints)
    return InferenceResult(conclusions, contradictions), subjects


def _derive_from_chunk(catalogue: Catalogue, chunk: _Chunk) -> tuple[list[Triple], list[Proof]]:
    """Return the conclusions that are valid from one chunk alone, and the axioms that the chunk violates."""
    plan = catalogue.gate.public_plan
    described_subjects = {
        line.partition(" ")[0]
        for kind, document in chunk
        if kind in _SELF_CONTAINED_KINDS
        for line in document.decode().split(" .\n")
    }
    with catalogue.open_chunk_engine() as engine:
        engine.graph.add_ntriples(b"".join(document for _, document in chunk))
        conclusions = []
        for fact in engine.run_plan(plan):
            # A domain or range axiom may give a class to one of the user's own resources, such as a concept.
            types_user_resource = not fact[0].startswith(BASE, 1) and engine.inferred[fact].rule in plan.typing_rules
            if fact[0] in described_subjects or (types_user_resource and not catalogue.filter_contained([fact])):
                conclusions.append(fact)
        return conclusions, find_contradictions(engine, catalogue.gate.program.constraints)


def _requires_whole_graph(gate: Gate) -> bool:
    """Return True if a rule or axiom is non-local, which rules out both incremental and chunked inference."""
    return bool(find_nonlocal_rules(gate) or find_nonlocal_constraints(gate))


def _get_nonlocal_topics(gate: Gate) -> set[Topic]:
    """Return the topics that non-local rules and axioms read."""
    topics = {get_topic(pattern) for constraint in find_nonlocal_constraints(gate) for pattern in constraint.patterns}
    return topics.union(*(rule.read_topics for rule in find_nonlocal_rules(gate)))


def _iter_chunks(documents: Documents, kinds: Iterable[DocumentKind]) -> Iterator[_Chunk]:
    """Yield the serialised documents of `kinds`, in lists of about `_CHUNK_BYTES`."""
    chunk: _Chunk = []
    byte_count = 0
    for kind in kinds:
        for document in documents.iter_serialized(kind):
            chunk.append((kind, document))
            byte_count += len(document)
            if byte_count > _CHUNK_BYTES:
                yield chunk
                chunk = []
                byte_count = 0
    if chunk:
        yield chunk


def _group_by_subject(triples: Iterable[Triple]) -> dict[Node, list[Triple]]:
    grouped = defaultdict(list)
    for triple in triples:
        grouped[triple[0]].append(triple)
    return grouped
