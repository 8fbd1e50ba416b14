"""Converts records to the triples that describe them in the graph."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime

from ontolore.kb.records import ENTITY_LEMMA, ModelRecord, TaskRecord
from ontolore.ontology.names import (
    LORE,
    PREFIXES,
    PROV,
    RDF,
    Node,
    Triple,
    escape_name,
    make_iri,
    make_literal,
    parse_iri,
)

_TALLY_PROPERTIES = (LORE.votesFor, LORE.votesAgainst, LORE.strengthFor, LORE.strengthAgainst)


def describe_clock(today: date) -> Triple:
    """Return the triple from which rules read the date `today`."""
    return LORE.clock, LORE.today, make_literal(today)


def describe_task(task: TaskRecord, *, brief: bool = False) -> Iterator[Triple]:
    """Yield the triples of a task.

    Args:
        task: The task.
        brief: Whether to yield only its classes and tags, and not its name, size, time and labels.
    """
    task_node = make_iri("task", task.name)
    yield task_node, RDF.type, LORE.Task
    if not brief:
        yield task_node, LORE.name, make_literal(task.name)
        yield task_node, LORE.examples, make_literal(sum(task.labels.values()))
        yield task_node, LORE.learnedAt, make_literal(datetime.fromisoformat(task.learned_at))
    if task.lexicon:
        yield task_node, RDF.type, LORE.Lexicon
    for key, value in task.tags.items():
        yield task_node, make_iri("tag", key), value
    if not brief:
        for label, example_count in task.labels.items():
            label_node = make_iri("label", task.name, label)
            yield task_node, LORE.hasLabel, label_node
            yield from _describe_resource(label_node, LORE.Label, name=label, examples=example_count)


def describe_term(term_node: Node) -> Iterator[Triple]:
    """Yield the class and the text of the term `term_node`."""
    return _describe_resource(term_node, LORE.Term, text=":".join(parse_iri("term", term_node)))


def describe_lemma_counts(term_node: Node, task_counts: Mapping[str, int]) -> Iterator[Triple]:
    """Yield a term's lemmas, and the number of tasks in which it is a named entity.

    Args:
        term_node: The term's IRI.
        task_counts: The number of tasks that assign it each lemma or `ENTITY_LEMMA`.
    """
    for lemma, task_count in task_counts.items():
        if lemma == ENTITY_LEMMA:
            yield term_node, LORE.namingTasks, make_literal(task_count)
        else:
            yield term_node, LORE.lemma, make_literal(lemma)


def describe_entity_names(task_name: str, terms: Iterable[str]) -> Iterator[Triple]:
    """Yield the triples that mark `terms` as named entities in the task `task_name`."""
    return ((make_iri("term", term), LORE.namedIn, make_iri("task", task_name)) for term in terms)


def describe_family(task: TaskRecord) -> Iterator[Triple]:
    """Yield the family of `task`, and also the family's class if it is named after `task`."""
    if task.family:
        yield make_iri("task", task.name), LORE.inFamily, make_iri("family", task.family)
    if task.family == task.name:
        yield make_iri("family", task.family), RDF.type, LORE.Family


def describe_candidate(name: str, size: int, terms: Iterable[str]) -> Iterator[Triple]:
    """Yield the triples of a candidate task that `discover` found.

    Args:
        name: Its name.
        size: Its number of texts.
        terms: Its distinctive terms.
    """
    candidate_node = make_iri("candidate", name)
    yield from _describe_resource(candidate_node, LORE.Candidate, name=name, size=size)
    for term in terms:
        yield candidate_node, LORE.tellingTerm, make_iri("term", term)


def describe_polarities(task_name: str, polarities: Iterable[tuple[str, str, float, int]]) -> Iterator[Triple]:
    """Yield the triples of a task's polarities.

    Args:
        task_name: The task's name.
        polarities: The term, label, strength and support of each.
    """
    for term, label, strength, support in polarities:
        polarity_node = make_iri("polarity", task_name, label, term)
        yield from _describe_resource(polarity_node, LORE.Polarity, strength=float(strength), support=int(support))
        yield polarity_node, LORE.task, make_iri("task", task_name)
        yield polarity_node, LORE.term, make_iri("term", term)
        yield polarity_node, LORE.label, make_iri("label", task_name, label)


def describe_vote(term_node: Node, concept: Node, *tally: float) -> list[Triple]:
    """Return the triples of the tasks' vote on whether a term signals a concept.

    Args:
        term_node: The term's IRI.
        concept: The concept's IRI.
        *tally: The votes for, the votes against, the strength for and the strength against.
    """
    vote_node = _make_vote_iri(term_node, concept)
    triples = [(vote_node, RDF.type, LORE.Vote), (vote_node, LORE.term, term_node), (vote_node, LORE.concept, concept)]
    for predicate, value in zip(_TALLY_PROPERTIES, tally, strict=True):
        triples.append((vote_node, predicate, make_literal(value)))
    return triples


def _make_vote_iri(term_node: Node, concept: Node) -> Node:
    escaped_term = term_node[len(PREFIXES["term"]) + 1 : -1]
    escaped_concept = escape_name(concept.strip("<>").removeprefix(PREFIXES["lore"]))
    return f"<{PREFIXES['vote']}{escaped_term}:{escaped_concept}>"


def describe_assessments(target: str, evidence: Mapping[str, Mapping[str, float]]) -> Iterator[Triple]:
    """Yield the triples of the assessments of a target's sources.

    Args:
        target: The target's name.
        evidence: For each source, the value of each property, by its name in the `lore` namespace.
    """
    for source, metrics in evidence.items():
        yield from _describe_assessment(make_iri("assessment", target, source), target, source, metrics)


def describe_transfer_scores(target: str, model_id: str, scores: Mapping[str, float]) -> Iterator[Triple]:
    """Yield the assessments of how well a target's own model labels each source.

    Args:
        target: The target's name.
        model_id: The id of the model that was scored.
        scores: Its F1 on each source.
    """
    version = model_id.rpartition(":")[2]
    for source, score in scores.items():
        assessment_node = make_iri("assessment", target, source, version)
        yield from _describe_assessment(assessment_node, target, source, {"transferF1": score})
        yield assessment_node, LORE.measuredBy, make_model_iri(model_id)


def _describe_assessment(node: Node, target: str, source: str, metrics: Mapping[str, float]) -> Iterator[Triple]:
    yield from _describe_resource(node, LORE.Assessment, **metrics)
    yield node, LORE.source, make_iri("task", source)
    yield node, LORE.target, make_iri("task", target)


def make_model_iri(model_id: str, kind: str = "model") -> Node:
    """Return the IRI of a model, or of its training run.

    Args:
        model_id: The name of the model's task, a colon, and a version.
        kind: "model" or "run".
    """
    return make_iri(kind, *model_id.rsplit(":", 1))


def describe_model(model: ModelRecord) -> Iterator[Triple]:
    """Yield the triples of `model`, its lineage and its training run."""
    model_node = make_model_iri(model.id)
    model_class = LORE.Student if model.role == "student" else LORE.Teacher
    yield from _describe_resource(model_node, model_class, score=model.score, scoreAlone=model.score_alone)
    yield from _describe_resource(model_node, model_class, trainedOn=model.examples, **model.later)
    yield model_node, LORE.trainedFor, make_iri("task", model.task)
    for task_name in model.lineage:
        yield model_node, PROV.wasDerivedFrom, make_iri("task", task_name)
    if model.teacher:
        yield model_node, PROV.wasDerivedFrom, make_model_iri(model.teacher)
    if model.measured_by:
        yield from describe_transfer_scores(model.task, model.measured_by, model.transfer)

    run_node = make_model_iri(model.id, "run")
    yield model_node, PROV.wasGeneratedBy, run_node
    yield from _describe_resource(run_node, LORE.Run, learner=model.learner, seed=model.seed, seconds=model.seconds)
    yield from _describe_resource(run_node, LORE.Run, encoder=model.encoder, device=model.device)
    yield run_node, PROV.endedAtTime, make_literal(datetime.fromisoformat(model.ended_at))


def _describe_resource(node: Node, class_node: Node, **properties: str | float | None) -> Iterator[Triple]:
    """Yield the class of `node`, and a literal for each property of the `lore` namespace whose value is not None."""
    yield node, RDF.type, class_node
    for name, value in properties.items():
        if value is not None:
            yield node, getattr(LORE, name), make_literal(value)
