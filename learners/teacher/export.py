"""Exports a teacher as a directory that `transformers` loads without Ontolore."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from tokenizers import AddedToken, Regex, normalizers
from torch import Tensor
from transformers import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING, PreTrainedTokenizerFast

from ontolore.errors import InputError
from ontolore.learners.teacher.encoders import suppress_library_output
from ontolore.learners.teacher.export_heads import build_exact_classifier, fit_classifier
from ontolore.learners.teacher.model import Teacher

MEAN_HEAD_FILE = "mean_head.safetensors"
MAX_EXPORT_TEXTS = 2_000  # for fitting and measuring an approximate head
_MAX_VERIFICATION_TEXTS = 32  # on which an exact classifier must reproduce the teacher's probabilities
_PROBABILITY_TOLERANCE = 1e-3
_MIN_FITTING_TEXTS = 20
_BATCH_SIZE = 16
_PROBE_TEXTS = ("Good.", "It broke after a week, and nobody answered my letters.")


@dataclass(frozen=True)
class Fidelity:
    """The agreement between an exported classifier and its teacher, in float32, on texts truncated to one window.

    Attributes:
        exact: False if the classifier's head is an approximation, fitted to texts other than those measured here.
        texts: The number of texts measured.
        same_label: The fraction of those texts for which both predict the same label.
        largest_gap: The largest absolute difference between two corresponding probabilities.
    """

    exact: bool
    texts: int
    same_label: float
    largest_gap: float


@dataclass(frozen=True)
class _ReferenceClassifier:
    """The teacher as a linear function of the mean token vector, with its centring and calibration folded in."""

    encoder: Any
    tokenizer: Any
    weight: Tensor
    bias: Tensor

    @classmethod
    def from_teacher(cls, teacher: Teacher, columns: list[int]) -> _ReferenceClassifier:
        network = teacher.network
        weight = teacher.scale * network.weight.cpu()
        bias = teacher.scale * network.bias.cpu() - weight @ network.centre.cpu() + torch.tensor(teacher.bias)
        return cls(network.encoder, _build_tokenizer(teacher), weight[columns], bias[columns])

    def compute_logits(self, texts: Sequence[str]) -> Tensor:
        vectors = _compute_mean_vectors(self.encoder, self.tokenizer, texts)
        return torch.nn.functional.linear(vectors, self.weight, self.bias)

    def measure_fidelity(self, model: Any, texts: Sequence[str], *, exact: bool) -> Fidelity:
        expected = self.compute_logits(texts).softmax(dim=1)
        actual = _compute_logits(model, self.tokenizer, texts).softmax(dim=1)
        agreement = (expected.argmax(dim=1) == actual.argmax(dim=1)).double().mean()
        return Fidelity(exact, len(texts), float(agreement), float((expected - actual).abs().max()))


def export_teacher(teacher: Teacher, labels: dict[str, int], texts: Sequence[str], output_directory: Path) -> Fidelity:
    """Write a teacher as a `transformers` sequence classifier with its tokenizer.

    If the architecture allows no exact classifier, its head is fitted to the teacher's logits, and the teacher's own
    head is also written, to MEAN_HEAD_FILE.

    Args:
        teacher: The teacher to export.
        labels: The teacher's column for each label, in the order of the exported classifier's outputs.
        texts: Texts in random order, for verifying the classifier or fitting its head.
        output_directory: An existing directory.

    Returns:
        The measured agreement between the classifier and the teacher.

    Raises:
        InputError: If `transformers` has no classifier for the encoder, or a head must be fitted to too few `texts`.
    """
    config = teacher.network.encoder.config
    if type(config) not in MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
        raise InputError(f"transformers has no classifier for {config.model_type}. Teach with another encoder.")
    with torch.no_grad(), suppress_library_output():
        reference = _ReferenceClassifier.from_teacher(teacher, list(labels.values()))
        model, fidelity = _build_verified_classifier(reference, texts) or _fit_approximate_classifier(reference, texts)
        if not fidelity.exact:
            mean_head = safetensors.torch.save({"weight": reference.weight, "bias": reference.bias})
            (output_directory / MEAN_HEAD_FILE).write_bytes(mean_head)
        model.config.id2label = dict(enumerate(labels))
        model.config.label2id = {label: column for column, label in enumerate(labels)}
        model.save_pretrained(output_directory)
        reference.tokenizer.backend_tokenizer.no_padding()
        reference.tokenizer.backend_tokenizer.no_truncation()
        reference.tokenizer.save_pretrained(output_directory)
    return fidelity


def _build_verified_classifier(reference: _ReferenceClassifier, texts: Sequence[str]) -> tuple[Any, Fidelity] | None:
    """Return an exact classifier and its fidelity, or None if none can be built that matches `reference`."""
    model = build_exact_classifier(reference.encoder, reference.weight, reference.bias)
    if model is None:
        return None
    fidelity = reference.measure_fidelity(model, [*texts, *_PROBE_TEXTS][:_MAX_VERIFICATION_TEXTS], exact=True)
    return (model, fidelity) if fidelity.largest_gap <= _PROBABILITY_TOLERANCE else None


def _fit_approximate_classifier(reference: _ReferenceClassifier, texts: Sequence[str]) -> tuple[Any, Fidelity]:
    """Return a classifier that is fitted to four fifths of `texts`, and its fidelity on the others."""
    if len(texts) < _MIN_FITTING_TEXTS:
        raise InputError(
            f"The head of a {reference.encoder.config.model_type} classifier must be fitted to {_MIN_FITTING_TEXTS}"
            f" texts or more, but the teacher's tasks store {len(texts)}. Learn more texts, with or without labels."
        )
    validation_texts = texts[: len(texts) // 5]
    training_texts = texts[len(texts) // 5 :]
    model = fit_classifier(
        reference.encoder,
        reference.compute_logits(training_texts),
        lambda unfitted_model: _compute_logits(unfitted_model, reference.tokenizer, training_texts),
    )
    return model, reference.measure_fidelity(model, validation_texts, exact=False)


def _build_tokenizer(teacher: Teacher) -> Any:
    """Return a tokenizer that, like the teacher's, collapses white space and reads "[SEP]" as ordinary text."""
    network = teacher.network
    backend = copy.deepcopy(network.tokenizer)
    # Added tokens for runs of spaces would be normalised to the empty string. As special tokens they never match.
    space_tokens = [token.content for token in backend.get_added_tokens_decoder().values() if token.content.isspace()]
    backend.add_special_tokens([AddedToken(token, special=True, normalized=False) for token in space_tokens])
    steps = [normalizers.Replace(Regex(r"[\s\x1c-\x1f]+"), " "), normalizers.Strip(), backend.normalizer]
    backend.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    return PreTrainedTokenizerFast(  # type: ignore[no-untyped-call]
        tokenizer_object=backend,
        pad_token=backend.id_to_token(getattr(network.encoder.config, "pad_token_id", None) or 0),
        model_max_length=network.window + backend.num_special_tokens_to_add(is_pair=False),
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,
    )


def _tokenize_batches(tokenizer: Any, texts: Sequence[str], device: torch.device) -> list[Any]:
    return [
        tokenizer(list(batch), padding=True, truncation=True, return_tensors="pt").to(device)
        for batch in batched(texts, _BATCH_SIZE, strict=False)
    ]


def _compute_logits(model: Any, tokenizer: Any, texts: Sequence[str]) -> Tensor:
    return torch.cat([model(**batch).logits for batch in _tokenize_batches(tokenizer, texts, model.device)])


def _compute_mean_vectors(encoder: Any, tokenizer: Any, texts: Sequence[str]) -> Tensor:
    means = []
    for batch in _tokenize_batches(tokenizer, texts, encoder.device):
        mask = batch["attention_mask"][..., None]
        means.append((encoder(**batch).last_hidden_state * mask).sum(dim=1) / mask.sum(dim=1))
    return torch.cat(means).cpu()
