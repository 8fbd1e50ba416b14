"""The shared part of the learners on embeddings: converts a grant to vectors, and runs gradient descent."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, Source
from ontolore.corpus.sampling import compute_lowercase_crc32
from ontolore.corpus.serialization import Arrays
from ontolore.corpus.terms import compute_term_ids
from ontolore.corpus.tokenizer import Int64Array
from ontolore.learners.base import Student, TrainingResult
from ontolore.learners.grant_filters import get_granted_examples, get_labelled_pairs, get_pseudo_labelled_examples
from ontolore.learners.student.count_fallback import has_dropped_texts
from ontolore.learners.student.train import train_student
from ontolore.learners.teacher.default_encoder import choose_encoder
from ontolore.learners.vectors.embeddings import embed_texts
from ontolore.learners.vectors.model import PROBE_TEXT, VectorModel

logger = logging.getLogger(__name__)

Weights = dict[str, Tensor]
LabelledTexts = list[tuple[str, str]]  # (text, label)

BATCH_SIZE = 64
_WEIGHT_DECAY = 1.0
_MAX_EXAMPLES_PER_LABEL = 150  # from each source


@dataclass(frozen=True, eq=False)
class VectorTask:
    """The examples of one task.

    Attributes:
        vectors: Standardized embeddings, one per row.
        y_true: The class index of each vector. Every index from 0 to the highest occurs.
    """

    vectors: Tensor
    y_true: Tensor

    @cached_property
    def rows_by_class(self) -> list[Int64Array]:
        """The row indices of each class."""
        return [np.flatnonzero(self.y_true.numpy() == label) for label in range(int(self.y_true.max()) + 1)]

    def sample_batch(self, size: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Sample a class-balanced batch, with replacement.

        Args:
            size: The approximate batch size. Each class has at least two rows.
            rng: Selects the rows.

        Returns:
            The vectors and their class indices.
        """
        rows_per_class = max(size // len(self.rows_by_class), 2)
        samples = [rows[rng.integers(len(rows), size=rows_per_class)] for rows in self.rows_by_class]
        batch_rows = torch.from_numpy(np.concatenate(samples))
        return self.vectors[batch_rows], self.y_true[batch_rows]


@dataclass(frozen=True, eq=False)
class VectorProblem:
    """The input of a learner on embeddings.

    Attributes:
        target: The target's labelled and pseudo-labelled examples.
        sources: A sample of each granted source that has two or more paired classes, sorted by name.
        rng: The source of all random choices.
    """

    target: VectorTask
    sources: list[VectorTask]
    rng: np.random.Generator

    def sample_initial_weights(self, input_size: int, output_size: int, gain: float = 1.0) -> Tensor:
        """Return an `input_size` x `output_size` normal matrix with standard deviation `gain / sqrt(input_size)`."""
        weights = self.rng.normal(0, gain / input_size**0.5, (input_size, output_size))
        return torch.from_numpy(weights.astype(np.float32))

    def sample_source_index(self) -> int:
        """Return a uniformly random index into `sources`."""
        return int(self.rng.integers(len(self.sources)))


def vector_learner(head: str, fit: Callable[[VectorProblem], Arrays]) -> Callable[..., Student | TrainingResult]:
    """Build a learner from a function that fits a classification head on embeddings.

    Args:
        head: The head of `VectorModel` that scores with the fitted arrays: "network", "nearest" or "shepard".
        fit: Returns that head's arrays for a `VectorProblem`.

    Returns:
        A training function for `register_learner`, with the setting `encoder`. It falls back to the default learner
        if the target's texts were dropped, or no text of some label is available.
    """

    def train_model(
        examples: Examples, grant: Grant, *, counts: Counts | None = None, seed: int = 0, encoder: str | None = None
    ) -> Student | TrainingResult:
        target_texts, source_texts = _collect_texts(examples, grant)
        if _get_labels(target_texts) != set(grant.labels) or (counts and has_dropped_texts(counts, examples)):
            logger.debug("Training %s with the default learner, because some labels have only counts", grant.target)
            return train_student(examples, grant, counts=counts, seed=seed)
        encoder = encoder or choose_encoder([text for text, _ in target_texts])
        texts_by_task = [target_texts, *source_texts]
        vectors_by_task = [embed_texts(encoder, [text for text, _ in pairs]) for pairs in texts_by_task]
        all_vectors = np.concatenate(vectors_by_task)
        centre = all_vectors.mean(axis=0)
        scale = np.array([(all_vectors - centre).std() or 1], np.float32)
        target, *sources = (
            VectorTask(torch.from_numpy((vectors - centre) / scale), _encode_labels(pairs))
            for vectors, pairs in zip(vectors_by_task, texts_by_task, strict=True)
        )
        with torch.enable_grad():
            head_arrays = fit(VectorProblem(target, sources, np.random.default_rng(seed)))
        probe = embed_texts(encoder, [PROBE_TEXT])[0]
        return VectorModel(
            grant.labels, encoder, head, {**head_arrays, "centre": centre, "scale": scale, "probe": probe}
        )

    return train_model


def minimise_loss(
    weights: Weights, compute_batch_loss: Callable[[], Tensor], *, step_count: int, learning_rate: float
) -> Weights:
    """Run AdamW.

    Args:
        weights: The parameters, which are updated in place.
        compute_batch_loss: Samples a batch, and returns its loss under `weights`.
        step_count: The number of updates.
        learning_rate: The initial learning rate, which decays linearly to zero.

    Returns:
        The trained parameters, detached from autograd.
    """
    parameters = [tensor.requires_grad_() for tensor in weights.values()]
    optimiser = torch.optim.AdamW(parameters, learning_rate, weight_decay=_WEIGHT_DECAY, fused=True)
    for step in range(step_count):
        optimiser.param_groups[0]["lr"] = learning_rate * (1 - step / step_count)
        optimiser.zero_grad()
        torch.autograd.backward(compute_batch_loss())
        optimiser.step()
    return {name: tensor.detach() for name, tensor in weights.items()}


def to_arrays(weights: Mapping[str, Tensor]) -> Arrays:
    """Convert detached tensors to NumPy arrays."""
    return {name: tensor.numpy() for name, tensor in weights.items()}


def _collect_texts(examples: Examples, grant: Grant) -> tuple[LabelledTexts, list[LabelledTexts]]:
    """Return the target's texts, and a sample of each source with two or more classes, under the target's labels."""
    pseudo_labelled = get_pseudo_labelled_examples(examples, grant)
    target_texts = sorted(get_labelled_pairs(examples) + get_labelled_pairs(pseudo_labelled))
    blocked_ids = compute_term_ids(grant.blocked)
    sources = sorted(grant.sources, key=lambda source: source.name)
    samples = [_sample_source_texts(source, blocked_ids) for source in sources]
    if _get_labels(target_texts) != set(grant.labels):  # the sources supply the labels that the target lacks
        target_texts += [pair for sample in samples for pair in sample]
    return target_texts, [sample for sample in samples if len(_get_labels(sample)) > 1]


def _sample_source_texts(source: Source, blocked_ids: Int64Array) -> LabelledTexts:
    """Return at most _MAX_EXAMPLES_PER_LABEL granted texts for each of the target's labels."""
    texts_by_label: defaultdict[str, list[str]] = defaultdict(list)
    for text, label in sorted(get_labelled_pairs(get_granted_examples(source, blocked_ids)), key=_get_sampling_key):
        texts_by_label[source.pairing[label]].append(text)
    return [(text, label) for label, texts in texts_by_label.items() for text in texts[:_MAX_EXAMPLES_PER_LABEL]]


def _get_sampling_key(pair: tuple[str, str]) -> tuple[int, tuple[str, str]]:
    text, _ = pair
    return compute_lowercase_crc32(text), pair


def _get_labels(pairs: LabelledTexts) -> set[str]:
    return {label for _, label in pairs}


def _encode_labels(pairs: LabelledTexts) -> Tensor:
    index_by_label = {label: index for index, label in enumerate(sorted(_get_labels(pairs)))}
    return torch.tensor([index_by_label[label] for _, label in pairs])
