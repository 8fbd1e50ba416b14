"""Classifies texts as a known task, related to some tasks, or novel, by gating them as a temporary task."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.frames import to_examples
from ontolore.corpus.labels import normalize_labels, validate_labels
from ontolore.errors import InputError, NoModelError
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.overlay import OverlayStore
from ontolore.kb.records import Decision
from ontolore.learners.base import predict_labels
from ontolore.learners.metrics import compute_macro_f1
from ontolore.ontology.names import LORE, make_iri
from ontolore.reasoner.gate import TargetEvaluation
from ontolore.reasoner.proofs import Proof, Prover
from ontolore.supervisor.gate.catalogue import Catalogue
from ontolore.supervisor.gate.evaluator import GateEvaluator
from ontolore.supervisor.gate.evidence import compute_text_evidence
from ontolore.supervisor.gate.shortlist import TaskProfile, build_shortlist, build_summary, rank_by_similarity
from ontolore.supervisor.gate.tags import Tags, parse_tags
from ontolore.supervisor.gate.temporary_task import create_temporary_task, open_catalogue_with_task
from ontolore.supervisor.inference.predictor import Predictor
from ontolore.supervisor.mining.term_statistics import WordFrequencies
from ontolore.supervisor.open_world.triage_report import add_caveats, build_triage_report
from ontolore.supervisor.results import Triage
from ontolore.supervisor.training.ingestion import deduplicate_examples

_MAX_SIMILAR_TASKS = 4  # the most similar tasks, whose texts are compared even if their labels do not pair
_FINDING_PHRASES = {LORE.knownAs: "known as", LORE.relatedTo: "related to"}  # the stronger finding first


def triage_texts(kb: KnowledgeBase, predictor: Predictor, texts: Any, labels: Any, tags: Tags | None) -> Triage:
    """Compare texts with the tasks that they may learn from. Nothing is stored.

    Args:
        kb: The knowledge base.
        predictor: The predictor of `kb`, which scores a known task's student.
        texts: The texts, in any form that `Lore.triage` accepts.
        labels: Their labels, or None.
        tags: The tags of the temporary task.

    Returns:
        The verdict, with its evidence, proof and advice.

    Raises:
        InputError: If there are no texts, or the texts, labels or tags are invalid.
    """
    examples = _prepare_examples(texts, labels)
    counts = Counts.from_examples(examples)
    label_counts = dict(zip(counts.labels, counts.documents.tolist(), strict=True))
    rows = list(zip(examples.texts, examples.labels, strict=True))
    with kb.begin_read() as store:
        task = replace(create_temporary_task(store, parse_tags(tags)), labels=label_counts)
        overlay = OverlayStore(store, task, rows, build_summary(examples, counts), counts.to_bytes())
        with open_catalogue_with_task(overlay, task) as catalogue:
            evaluator = GateEvaluator(catalogue)
            permitted, forbidden = evaluator.partition_sources(task.name)
            assessment = _assess_sources(evaluator, task.name, permitted, examples, counts)
            with evaluator.run_applicability_step(task.name, assessment) as (evaluation, decision):
                same_text_sources = evaluator.find_sources_with_same_texts(task.name, decision)
                report = build_triage_report(
                    task, decision, same_text_sources=same_text_sources, is_learned=False, tasks=overlay.tasks
                )
                report = add_caveats(report, task, len(examples), overlay.tasks)
                proof = _build_verdict_proof(catalogue, evaluation, task.name, report)
    score = _score_known_student(predictor, report, decision, examples.select_labelled(), forbidden)
    return replace(report, reason=proof, score=score)


def _prepare_examples(texts: Any, labels: Any) -> Examples:
    """Validate the input, and return it as `learn` would store it: deduplicated, and in hash order."""
    examples = normalize_labels(to_examples(texts, labels)[0])
    if not examples.texts:
        raise InputError("There are no texts to triage.")
    validate_labels(examples, "triage")
    rows = [row for _, row in sorted(deduplicate_examples(examples).items())]
    return Examples(tuple(text for text, _ in rows), tuple(label for _, label in rows))


def _assess_sources(
    evaluator: GateEvaluator, target: str, permitted: Sequence[TaskProfile], examples: Examples, counts: Counts
) -> Decision:
    """Compute the evidence on the shortlist, and text-only evidence on the most similar tasks that are not in it."""
    profile = evaluator.profiles[target]
    decision = evaluator.assess_candidates(target, build_shortlist(profile, permitted))
    similar_tasks = [task for task in rank_by_similarity(profile, permitted) if not task.lexicon]
    frequencies = WordFrequencies.from_examples(examples, counts)
    paired_fraction = 0.0 if counts.labels else 1.0
    evidence = dict(decision.evidence)
    for task in similar_tasks[:_MAX_SIMILAR_TASKS]:
        if task.name not in evidence:
            text_evidence = compute_text_evidence(frequencies, evaluator.task_cache.get_counts(task.name))
            evidence[task.name] = text_evidence | {"pairedShare": paired_fraction}
    return replace(decision, evidence=evidence)


def _build_verdict_proof(
    catalogue: Catalogue, evaluation: TargetEvaluation, target: str, report: Triage
) -> Proof | None:
    """Prove the strongest finding on the first task of the evidence, and show why each stronger one fails."""
    if not report.evidence:
        return None
    prover = Prover(evaluation.engine)
    source = report.evidence[0].task
    proofs = []
    for predicate, phrase in _FINDING_PHRASES.items():
        fact = (make_iri("task", target), predicate, make_iri("task", source))
        if prover.has_fact(fact):
            proofs.append(Proof(f"it is {phrase} {source}", prover.prove_by_each_rule(fact)))
            break
        failures = prover.explain_failures(fact, catalogue.gate.get_rules_concluding(predicate))
        proofs.append(Proof(f"it is not {phrase} {source}", failures, holds=False))
    return Proof("Why:", tuple(proofs))


def _score_known_student(
    predictor: Predictor, report: Triage, decision: Decision, examples: Examples, forbidden: Mapping[str, list[str]]
) -> float | None:
    """Return the macro-F1 of the known task's student on `examples`, unless its lineage has a `forbidden` task."""
    if report.task is None or report.task not in decision.pairings or report.provisional:
        return None
    try:
        models, student = predictor.load_active_student(report.task)
    except NoModelError:
        return None
    if not forbidden.keys().isdisjoint(models.student.lineage):
        return None
    label_indices = {label: index for index, label in enumerate(examples.classes)}
    unpaired_index = len(label_indices)
    pairing = decision.pairings[report.task]
    index_by_column = [label_indices.get(pairing.get(label, ""), unpaired_index) for label in student.classes]
    y_true = [label_indices[str(label)] for label in examples.labels]
    y_pred = [index_by_column[column] for column in predict_labels(student, examples.texts).label_indices]
    return compute_macro_f1(y_true, y_pred)
