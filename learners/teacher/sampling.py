"""Samples a teacher's training examples, and computes the logit offsets that correct for the sampling bias."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant
from ontolore.corpus.sampling import allocate_quota, hash_exact_text
from ontolore.errors import InputError
from ontolore.learners.array_types import Float32Array, Float64Array
from ontolore.learners.teacher.proxy_model import compute_example_difficulty

MAX_SOURCE_EXAMPLES = 20_000
_BYTES_PER_TOKEN = 4
_SPECIAL_TOKEN_COUNT = 2
_CANDIDATE_MULTIPLE = 3  # the proxy model scores this many times the number of examples to select
_MIN_DIFFICULTY = 0.002
_MASKED_LOGIT = -1e4  # removes a label from the softmax


@dataclass(frozen=True)
class TrainingSample:
    """Training examples, in an order that depends only on their content.

    Attributes:
        texts: The texts.
        targets: The index of each text's label in the grant's labels.
        offsets: Added to the logits during training, texts x labels. They correct for the probability that the text
            would have been sampled under each label, and for labels that its task does not use, so that the network
            learns the unbiased probabilities.
    """

    texts: tuple[str, ...]
    targets: NDArray[np.int64]
    offsets: Float32Array


class _SampleRow(NamedTuple):
    """One example. Rows sort by the hash of their text."""

    sampling_key: bytes
    target: int
    text: str
    offsets: tuple[float, ...]


def sample_training_examples(
    examples: Examples, grant: Grant, *, token_budget: int, max_training_tokens: int
) -> TrainingSample:
    """Sample the labelled examples of the target and its sources, under the target's labels. Lexicons are omitted.

    Args:
        examples: The target's examples.
        grant: The target's grant.
        token_budget: The approximate size of the sample. The target's examples may use twice this number of tokens,
            and the sources' may always use half of it, up to MAX_SOURCE_EXAMPLES.
        max_training_tokens: The maximum number of tokens that one text counts as.

    Returns:
        The sample, which does not depend on the order of the examples or sources.

    Raises:
        InputError: If the examples have fewer than two distinct labels.
    """
    target_rows = _build_rows(examples, {label: label for label in grant.labels}, grant.labels)
    source_rows = [
        row
        for source in grant.sources
        if not source.lexicon
        for row in _build_rows(source.examples, source.pairing, grant.labels)
    ]
    all_rows = target_rows + source_rows
    if len({row.target for row in all_rows}) < 2:
        raise InputError(f"{grant.target}: a teacher needs labelled texts of two labels or more. Learn some first.")
    mean_token_count = np.mean([min(_estimate_token_count(row.text), max_training_tokens) for row in all_rows])
    example_budget = int(token_budget / mean_token_count)
    source_budget = min(max(example_budget - len(target_rows), example_budget // 2), MAX_SOURCE_EXAMPLES)
    target_rows = _subsample_rows(target_rows, grant.labels, max_count=2 * example_budget)
    source_rows = _subsample_rows(source_rows, grant.labels, max_count=source_budget)
    selected_rows = sorted(target_rows + source_rows)
    return TrainingSample(
        texts=tuple(row.text for row in selected_rows),
        targets=np.array([row.target for row in selected_rows], dtype=np.int64),
        offsets=np.array([row.offsets for row in selected_rows], dtype=np.float32),
    )


def allocate_class_quotas(counts: NDArray[np.intp], total: int) -> NDArray[np.intp]:
    """Return how many of each class's `counts` examples to keep, about `total` in all. Large classes are cut first.

    >>> allocate_class_quotas(np.array([900, 5, 300]), 405).tolist()
    [200, 5, 200]
    """
    return np.array(allocate_quota(counts.tolist(), total), np.intp)


def select_first_per_class(targets: Sequence[int], quotas: NDArray[np.intp]) -> list[int]:
    """Return the indices in `targets` of the first `quotas[c]` examples of each class `c`."""
    counters = [count(1) for _ in quotas]
    return [row for row, target in enumerate(targets) if next(counters[target]) <= quotas[target]]


def compute_log_sampling_rates(quotas: NDArray[np.intp], counts: NDArray[np.intp]) -> Float64Array:
    """Return the shift in each class's logit that results from keeping `quotas` of its `counts` examples."""
    return np.asarray(np.log(np.maximum(quotas, 1) / np.maximum(counts, 1)))


def _estimate_token_count(text: str) -> float:
    return len(text.encode(errors="replace")) / _BYTES_PER_TOKEN + _SPECIAL_TOKEN_COUNT


def _build_rows(examples: Examples, pairing: Mapping[str, str], labels: tuple[str, ...]) -> list[_SampleRow]:
    """Return a row for each of one task's examples whose label `pairing` maps to one of `labels`."""
    label_indices = {label: labels.index(paired) for label, paired in pairing.items() if paired in labels}
    pairs = [
        (text, label_indices[label])
        for text, label in zip(examples.texts, examples.labels, strict=True)
        if label in label_indices
    ]
    # A task is no evidence about a label that it lacks. Against a label that it has but has never used, all its
    # examples together count about as much as one.
    offsets = [_MASKED_LOGIT] * len(labels)
    for target in label_indices.values():
        offsets[target] = -float(np.log1p(len(pairs)))
    for _, target in pairs:
        offsets[target] = 0.0
    task_offsets = tuple(offsets)
    return [_SampleRow(hash_exact_text(text), target, text, task_offsets) for text, target in pairs]


def _subsample_rows(rows: list[_SampleRow], labels: tuple[str, ...], *, max_count: int) -> list[_SampleRow]:
    """Return at most `max_count` rows: reduce the largest classes, then sample by difficulty. Offsets are updated."""
    if len(rows) <= max_count:
        return rows
    rows = sorted(rows)
    all_targets = [row.target for row in rows]
    class_counts = np.bincount(all_targets, minlength=len(labels))
    quotas = allocate_class_quotas(class_counts, _CANDIDATE_MULTIPLE * max_count)
    candidates = [rows[index] for index in select_first_per_class(all_targets, quotas)]
    targets = [row.target for row in candidates]
    difficulties = compute_example_difficulty([row.text for row in candidates], targets, labels)
    weights = np.sqrt(difficulties + _MIN_DIFFICULTY)

    # Priority sampling: a row is selected with a probability proportional to the weight of its true label. The last
    # four bytes of its hash are its uniform random number.
    uniform_values = np.array([int.from_bytes(row.sampling_key[4:]) + 1 for row in candidates]) / 2**32
    priorities = uniform_values / weights[np.arange(len(candidates)), targets]
    selected_indices = np.argsort(priorities, kind="stable")[:max_count]
    threshold = priorities[selected_indices].max(initial=1e-9)
    log_rates = np.log(np.minimum(threshold * weights, 1)) + compute_log_sampling_rates(quotas, class_counts)
    return [
        candidates[index]._replace(offsets=tuple(log_rates[index] + candidates[index].offsets))
        for index in selected_indices
    ]
