"""Classifies a source as granted or rejected for a target, from the target's stored decision.

This module only reports. The rules in `reasoner/` decide: `evaluator.py` runs those that forbid a source, and
`target_job.py` runs those that find it applicable or unsuitable.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ontolore.kb.records import Decision

type ForbiddenSources = Mapping[str, list[str]]  # source -> the names of the rules that forbid it


# An HTTP route returns this class, so its field names are JSON keys.
@dataclass(frozen=True)
class SourceVerdict:
    """The gate's verdict on one source for one target."""

    name: str
    verdict: Literal["granted", "unsuitable", "inapplicable", "forbidden"]
    similarity: float | None  # None for a forbidden source, which is never assessed
    rules: list[str]  # the names of the rules that reject the source


def get_source_verdict(source: str, decision: Decision, forbidden: ForbiddenSources | None = None) -> SourceVerdict:
    """Return the verdict on a source that is forbidden or was assessed.

    Args:
        source: A key of `forbidden` or of `decision.evidence`.
        decision: The target's decision.
        forbidden: The sources that the policy step forbids for the target. They take precedence over `decision`.

    >>> decision = Decision([], {}, {"films": {"similarity": 0.1}}, {}, {})
    >>> get_source_verdict("films", decision).verdict
    'inapplicable'
    >>> get_source_verdict("films", decision, {"films": ["legal"]})
    SourceVerdict(name='films', verdict='forbidden', similarity=None, rules=['legal'])
    """
    if forbidden and source in forbidden:
        return SourceVerdict(source, "forbidden", None, forbidden[source])
    similarity = decision.evidence[source]["similarity"]
    rules = decision.unsuitable.get(source, [])
    if source in decision.granted:
        return SourceVerdict(source, "granted", similarity, rules)
    if source in decision.unsuitable:
        return SourceVerdict(source, "unsuitable", similarity, rules)
    return SourceVerdict(source, "inapplicable", similarity, rules)


def describe_rejected_sources(decision: Decision, forbidden: ForbiddenSources) -> dict[str, str]:
    """Return the reason for each rejected source: first the forbidden ones, then the assessed ones by name.

    Args:
        decision: The target's decision.
        forbidden: The stored tasks that the policy step forbids for the target.
    """
    reasons = {}
    for source in (*forbidden, *sorted(decision.evidence)):
        result = get_source_verdict(source, decision, forbidden)
        if result.verdict == "inapplicable":
            reasons[source] = "no rule finds that it applies"
        elif result.verdict != "granted":
            reasons[source] = f"{result.verdict} by {', '.join(result.rules)}"
    return reasons
