"""Builds a triage report from a gate decision: the verdict, its evidence, and advice on the next step."""

from collections.abc import Mapping
from dataclasses import replace

from ontolore.corpus.labels import get_label_key
from ontolore.formatting import format_list
from ontolore.kb.records import Decision, TaskRecord
from ontolore.supervisor.gate.tags import can_merge_into
from ontolore.supervisor.results import Evidence, Finding, LabelMismatchTriage, Triage

_MIN_RELIABLE_TEXTS = 20


def build_triage_report(
    target: TaskRecord,
    decision: Decision,
    *,
    same_text_sources: list[str],
    is_learned: bool,
    tasks: Mapping[str, TaskRecord],
) -> Triage:
    """Report the gate's decision for a new or temporary task.

    Args:
        target: The task.
        decision: The gate's decision for it.
        same_text_sources: The sources that the target would be known as if its labels were ignored.
        is_learned: True if the target is stored, which changes the advice.
        tasks: All tasks. The advice names one to merge into only if the texts would keep their tags there.

    Returns:
        The report, without a score or a proof.
    """
    provisional = len(target.labels) < 2
    evidence = [_build_evidence(source, decision, has_labels=not provisional) for source in decision.evidence]
    evidence.sort(key=lambda row: (row.finding != "known", row.finding != "related", -(row.resemblance or 0), row.task))
    advice = _get_advice(target, decision, tasks, provisional=provisional, is_learned=is_learned)
    report_type = Triage
    mismatch = next((row for row in evidence if row.task in same_text_sources), None)
    if mismatch and not decision.known:
        report_type = LabelMismatchTriage
        advice = _join_advice(_get_label_advice(mismatch), advice)
        evidence.remove(mismatch)
        evidence.insert(0, mismatch)
    return report_type(
        verdict=decision.verdict,
        provisional=provisional,
        task=next(iter(decision.known), None),
        related=decision.related,
        gain_expected=bool(decision.helpful),
        advice=advice,
        evidence=evidence,
    )


def add_caveats(report: Triage, target: TaskRecord, text_count: int, tasks: Mapping[str, TaskRecord]) -> Triage:
    """Extend the advice where a known task is easily missed: the input has few of its labels, or few texts.

    Args:
        report: The result of `build_triage_report`.
        target: The temporary task.
        text_count: The number of its texts.
        tasks: All tasks.

    Returns:
        `report`, with a caveat in its advice if one applies.
    """
    if report.task or not report.evidence or report.needs_review:
        return report
    most_similar = max(report.evidence, key=lambda row: row.resemblance or 0)
    source = tasks[most_similar.task]
    target_labels = set(map(get_label_key, target.labels))
    source_labels = set(map(get_label_key, source.labels))
    is_small_subset = target_labels <= source_labels and 0 < 2 * len(target_labels) <= len(source_labels)
    if is_small_subset and most_similar.finding != "contradicts" and can_merge_into(target, source):
        caveat = (
            f"They have a few of the labels of {source.name}: if they belong there, add them with learn --task"
            f" {source.name}."
        )
        return replace(report, advice=_join_advice(caveat, report.advice))
    if text_count < _MIN_RELIABLE_TEXTS:
        caveat = f"The verdict on so few texts is unreliable: try {_MIN_RELIABLE_TEXTS} or more."
        return replace(report, advice=f"{report.advice} {caveat}")
    return report


def _build_evidence(source: str, decision: Decision, *, has_labels: bool) -> Evidence:
    metrics = decision.evidence[source]
    label_metrics = metrics if has_labels and source in decision.pairings else {}
    return Evidence(
        task=source,
        finding=_get_finding(source, decision, has_labels=has_labels),
        resemblance=metrics.get("resemblance"),
        similarity=label_metrics.get("similarity"),
        significance=label_metrics.get("significance"),
        transfer_f1=label_metrics.get("transferF1"),
    )


def _get_finding(source: str, decision: Decision, *, has_labels: bool) -> Finding:
    if source in decision.known:
        return "known"
    if source in decision.related:
        return "related"
    if source in decision.unsuitable and decision.evidence[source]["similarity"] < 0:
        return "contradicts"
    return "other labels" if has_labels and source not in decision.pairings else "unrelated"


def _get_advice(
    target: TaskRecord, decision: Decision, tasks: Mapping[str, TaskRecord], *, provisional: bool, is_learned: bool
) -> str:
    destination = next((name for name in decision.known if can_merge_into(target, tasks[name])), None)
    if destination:
        return _get_merge_advice(destination, provisional=provisional, is_learned=is_learned)
    advice = _get_learning_advice(decision, provisional=provisional, is_learned=is_learned)
    if decision.known:
        return f"{decision.known[0]} has another owner, pool or tag, so keep these texts in a separate task. {advice}"
    return advice


def _get_merge_advice(destination: str, *, provisional: bool, is_learned: bool) -> str:
    if is_learned:
        return f"To keep one task instead of two, forget this one and learn its examples with --task {destination}."
    advice = f"Predict with --task {destination}, and add any labels to it with learn --task {destination}."
    if provisional:
        advice += " Label about 50 of them and run triage again, to check that the labels agree."
    return advice


def _get_learning_advice(decision: Decision, *, provisional: bool, is_learned: bool) -> str:
    if not decision.related and not decision.known:
        if provisional:
            action = "Pick texts to label with suggest, then learn them as a new task"
        else:
            action = "Add labels if its score is too low" if is_learned else "Learn them as a new task"
        return f"{action}. No past task will help, so expect to need several hundred labels."
    if is_learned:
        action = "Use it, and pick texts to label with suggest" if provisional else "Use it"
    else:
        action = "Label a few with suggest, then learn them" if provisional else "Learn them as a new task"
    if not decision.helpful:
        return f"{action}. Expect little or no gain from past tasks, as it has enough labels of its own."
    sources = format_list(decision.helpful)
    condition = ", if the labels agree" if provisional else ""
    return f"{action}. Expect a gain from {sources}{condition}: the fewer the labels, the larger."


def _get_label_advice(mismatch: Evidence) -> str:
    prefix = f"The texts are like those of {mismatch.task}, but"
    if mismatch.finding == "contradicts":
        return f"{prefix} the labels say the opposite. If they are swapped by mistake, correct them with --label-map."
    if mismatch.finding == "other labels":
        return f"{prefix} the labels have other names. If they mean the same, rename them with --label-map."
    return f"{prefix} the labels disagree with that task's. Check that they are right."


def _join_advice(conditional_advice: str, fallback_advice: str) -> str:
    return f"{conditional_advice} Otherwise, {fallback_advice[0].lower()}{fallback_advice[1:]}"
