"""Selects the few permitted tasks that are assessed for a target, using only each task's labels and 2 KB summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.array_types import Float64Array
from ontolore.supervisor.gate.label_pairing import LabelInfo, pair_labels
from ontolore.supervisor.mining.term_statistics import TermStatistics, WordFrequencies, divide_or_zero

MAX_CANDIDATES = 32
_MAX_LEXICON_CANDIDATES = 4  # reserved for lexicons, whose summaries are not similar to any task's
# A summary is two count sketches: one of the word frequencies, and one of the terms' squared z-scores.
_SKETCH_WIDTH = 1_024  # bytes in each sketch
_MAX_SKETCH_CELLS = 20_000  # terms x labels that enter the second sketch
_TERM_SKETCH_WEIGHT = 0.5  # of the second sketch in the ranking; the first has weight 1
_FIBONACCI_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_INT8_MAX = 127


@dataclass(frozen=True)
class TaskProfile:
    """The data of a task that shortlisting reads."""

    name: str
    labels: Mapping[str, LabelInfo]
    summary: bytes  # from `build_summary`
    lexicon: bool = False
    label_candidates: Mapping[str, list[str]] = field(default_factory=dict)  # as in `Decision`

    @cached_property
    def labels_with_examples(self) -> dict[str, LabelInfo]:
        """The labels of which the task has examples."""
        return {name: info for name, info in self.labels.items() if info.example_count}

    @cached_property
    def pairing_keys(self) -> set[str]:
        """The pairing keys of `labels_with_examples`, for skipping a source whose labels cannot pair."""
        return _collect_pairing_keys(self.labels_with_examples)


@dataclass(frozen=True)
class Candidate:
    """A source to assess."""

    name: str
    pairing: Mapping[str, str]  # the source's label -> the target's
    matched_labels: int = 0  # the number of the target's labels that are paired by meaning, and not by spelling alone
    lexicon: bool = False


@dataclass(frozen=True)
class Shortlist:
    """A target's labels, and the sources to assess for it."""

    labels: Mapping[str, LabelInfo]  # sorted; those in `supplied` have no examples
    candidates: tuple[Candidate, ...]  # the source of inherited labels, then lexicons, then the most similar tasks
    supplied: Mapping[str, tuple[str, str]]  # a label that the target lacked -> the source and label that supplied it
    inherited_labels: Mapping[str, str]  # label -> source, including the labels that the target has examples of
    label_candidates: Mapping[str, list[str]]  # as in `Decision`


def build_summary(examples: Examples, counts: Counts) -> bytes:
    """Return 2 KB that sketch which words a task uses, and which terms discriminate its labels.

    Args:
        examples: The task's examples.
        counts: The task's term counts.
    """
    words = WordFrequencies.from_examples(examples, counts)
    word_sketch = _build_sketch(words.ids, np.sqrt(words.document_frequencies))
    identity_pairing = {label: label for label in counts.labels}
    statistics = TermStatistics.from_counts(counts, identity_pairing, max_cells=_MAX_SKETCH_CELLS)
    squared_z_scores = np.square(statistics.compute_z_scores(statistics.labels)).sum(axis=1)
    return word_sketch + _build_sketch(statistics.ids, squared_z_scores)


def build_shortlist(target: TaskProfile, permitted: Sequence[TaskProfile]) -> Shortlist:
    """Determine a target's labels, and select the most similar sources whose labels pair with them.

    Args:
        target: The target. Its labels are its own, and those that it inherits from its first permitted label candidate.
        permitted: The tasks that the policy step does not forbid for the target.

    Returns:
        A shortlist of at most `MAX_CANDIDATES` sources.
    """
    ranked = rank_by_similarity(target, [source for source in permitted if source.name != target.name])
    label_candidates = _extend_label_candidates(target, ranked)
    inherited_labels = _select_inherited_labels(label_candidates, ranked)
    label_source_names = set(inherited_labels.values())
    label_sources = [source for source in ranked if source.name in label_source_names]

    labels = dict(target.labels)
    supplied = {}
    for source in label_sources:
        source_labels = source.labels_with_examples
        paired_labels = pair_labels(source_labels, labels).labels
        missing_labels = inherited_labels.keys() - paired_labels.keys() - labels.keys()
        for name in sorted(source_labels.keys() & missing_labels):
            supplied[name] = (source.name, name)
            labels[name] = replace(source_labels[name], example_count=0)

    lexicons = [source for source in ranked if source.lexicon and has_paired_label(source, labels)]
    candidates = _select_candidates([*label_sources, *lexicons[:_MAX_LEXICON_CANDIDATES], *ranked], labels)
    return Shortlist(dict(sorted(labels.items())), candidates, supplied, inherited_labels, label_candidates)


def has_paired_label(source: TaskProfile, labels: Mapping[str, LabelInfo]) -> bool:
    """Return True if `source` has examples of a label that pairs with one of a target's `labels`."""
    return bool(pair_labels(source.labels_with_examples, labels).labels)


def rank_by_similarity(target: TaskProfile, sources: Sequence[TaskProfile]) -> list[TaskProfile]:
    """Return `sources` in order of decreasing cosine similarity between their summary and that of `target`."""
    summaries = b"".join(task.summary for task in (target, *sources))
    # Tasks x 2 x width, with the target first. The sums below are integers under 2**24, and so exact in float32:
    # a source's score cannot depend on which other sources are ranked with it.
    sketches = np.frombuffer(summaries, np.int8).reshape(-1, 2, _SKETCH_WIDTH).astype(np.float32)
    squared_norms = np.einsum("tsw,tsw->ts", sketches, sketches).astype(np.float64)
    dot_products = np.einsum("tsw,sw->ts", sketches, sketches[0]).astype(np.float64)
    cosines = divide_or_zero(dot_products, np.sqrt(squared_norms * squared_norms[0]))
    scores = (cosines[1:, 0] + _TERM_SKETCH_WEIGHT * cosines[1:, 1]).tolist()
    order = sorted(range(len(sources)), key=lambda index: (-scores[index], sources[index].name))
    return [sources[index] for index in order]


def _select_candidates(sources: Sequence[TaskProfile], labels: Mapping[str, LabelInfo]) -> tuple[Candidate, ...]:
    """Return the first `MAX_CANDIDATES` distinct sources that have a label that pairs with one of `labels`."""
    pairing_keys = _collect_pairing_keys(labels)
    candidates: dict[str, Candidate] = {}
    for source in sources:
        if pairing_keys.isdisjoint(source.pairing_keys):
            continue
        pairing = pair_labels(source.labels_with_examples, labels)
        if pairing.labels:
            candidates[source.name] = Candidate(source.name, pairing.labels, pairing.matched_count, source.lexicon)
        if len(candidates) == MAX_CANDIDATES:
            break
    return tuple(candidates.values())


def _extend_label_candidates(target: TaskProfile, ranked: Sequence[TaskProfile]) -> dict[str, list[str]]:
    """Return the target's label candidates, with new ones from `ranked` appended if it has under two labels.

    Neither a candidate's labels nor the order of two candidates depends on a third source. So removing a source gives
    the list that the target would have had without it.
    """
    if len(target.labels) >= 2:
        return dict(target.label_candidates)
    candidates = {name: labels for name, labels in target.label_candidates.items() if labels}
    pairing_keys = _collect_pairing_keys(target.labels)
    for source in ranked:
        if source.name in candidates or (pairing_keys and pairing_keys.isdisjoint(source.pairing_keys)):
            continue
        paired_labels = pair_labels(source.labels_with_examples, target.labels).labels if target.labels else {}
        has_further_label = len(source.labels_with_examples) > max(len(paired_labels), 1)
        if has_further_label and (paired_labels or not target.labels):
            candidates[source.name] = list(source.labels_with_examples)
    return candidates


def _select_inherited_labels(candidates: Mapping[str, list[str]], permitted: Sequence[TaskProfile]) -> dict[str, str]:
    """Return the labels of the first permitted candidate, each with that source's name."""
    sources = {source.name: source for source in permitted}
    for name, labels in candidates.items():
        if name not in sources:
            continue
        labels_with_examples = [label for label in labels if label in sources[name].labels_with_examples]
        if labels_with_examples or not labels:
            return dict.fromkeys(labels_with_examples, name)
    return {}


def _collect_pairing_keys(labels: Mapping[str, LabelInfo]) -> set[str]:
    return {key for name, info in labels.items() for key in info.get_pairing_keys(name)}


def _build_sketch(term_ids: Int64Array, weights: Float64Array) -> bytes:
    """Return an int8 count sketch of `weights`. Its pseudo-random signs approximately preserve cosines."""
    hashes = ((term_ids.astype(np.uint64) * _FIBONACCI_HASH_MULTIPLIER) >> np.uint64(40)).astype(np.int64)
    buckets = hashes // 2 % _SKETCH_WIDTH
    signed_weights = np.where(hashes % 2, weights, -weights)
    sketch = np.bincount(buckets, signed_weights, _SKETCH_WIDTH).astype(np.float64)
    return np.rint(_INT8_MAX * divide_or_zero(sketch, np.abs(sketch).max())).astype(np.int8).tobytes()
