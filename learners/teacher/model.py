"""A trained teacher: scoring, calibration and serialisation."""

import copy
import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched

import numpy as np
import safetensors.torch
import torch
from scipy.special import softmax
from tokenizers import Tokenizer

from ontolore.corpus.examples import Examples
from ontolore.errors import StoreError
from ontolore.learners.array_types import Float32Array
from ontolore.learners.predictions import reject_bare_string
from ontolore.learners.teacher.batching import TEXTS_PER_CHUNK, Tokens, split_windows, tokenize_texts, truncate_middle
from ontolore.learners.teacher.calibration import fit_calibration
from ontolore.learners.teacher.devices import Precision, select_device, translate_memory_errors
from ontolore.learners.teacher.encoders import restore_encoder
from ontolore.learners.teacher.network import Network
from ontolore.learners.teacher.quantization import has_int8

FORMAT_VERSION = 1
INT8_TOLERANCE = 0.2  # the maximum root mean square difference between int8 and floating-point logits


def combine_windows(logits: Float32Array, window_counts: Sequence[int]) -> Float32Array:
    """Combine the logits of each text's windows into one row.

    A long text's logit for a class is the mean of three: that of its start and end read together, as in training, and
    the highest and lowest of its sliding windows. Unlike a mean of all windows, this does not depend on how many
    windows are neutral.

    Args:
        logits: For each text in turn, one row for its start and end, then one for each sliding window, if any.
        window_counts: The number of rows of each text.

    Returns:
        The logits, texts x classes.

    >>> combine_windows(np.array([[0.0, 0.0]] * 99 + [[3.0, -3.0], [4.0, 0.0]]), [100, 1]).tolist()
    [[1.0, -1.0], [2.0, -2.0]]
    """
    centred = logits - logits.mean(axis=1, keepdims=True)
    starts = np.cumsum(window_counts) - window_counts
    combined = centred[starts]
    for index in np.flatnonzero(np.greater(window_counts, 1)).tolist():
        window_logits = centred[starts[index] + 1 : starts[index] + window_counts[index]]
        combined[index] = (combined[index] + window_logits.max(axis=0) + window_logits.min(axis=0)) / 3
    return np.asarray(combined)


@dataclass(frozen=True, eq=False)
class Teacher:
    """A fine-tuned transformer classifier. It is immutable, so threads may share it.

    Attributes:
        classes: The label of each score column.
        encoder: The name or directory of the pretrained encoder that it was fine-tuned from.
        network: The encoder and the linear head.
        scale: The calibration's inverse temperature.
        bias: The calibration's bias for each class, or one for all classes.
        int8: Whether it scores in int8 on a CPU that supports it.
    """

    classes: tuple[str, ...]
    encoder: str
    network: Network = field(repr=False)
    scale: float = 1.0
    bias: tuple[float, ...] = (0.0,)
    int8: bool = False

    @property
    def device(self) -> str:
        """The device that holds the weights: "cuda", "mps" or "cpu"."""
        return self.network.device

    def score(self, texts: Sequence[str], *, approximate: bool = False) -> Float32Array:
        """Compute calibrated probabilities.

        Args:
            texts: Texts of any length.
            approximate: Read only the start and end of a long text, and allow bfloat16. This is for soft labels.

        Returns:
            The probabilities, texts x classes.

        Raises:
            InputError: If `texts` is a single string.
            LimitError: If the device has too little memory for one text.
        """
        return self.compute_probabilities(self.logits(texts, approximate=approximate))

    def logits(self, texts: Sequence[str], *, approximate: bool = False) -> Float32Array:
        """Compute uncalibrated logits, which is the expensive part of `score`.

        Args:
            texts: Texts of any length.
            approximate: As for `score`.

        Returns:
            The logits, texts x classes.

        Raises:
            InputError: If `texts` is a single string.
            LimitError: If the device has too little memory for one text.
        """
        reject_bare_string(texts)
        if len(texts) == 0:
            return np.empty((0, len(self.classes)), dtype=np.float32)
        precision = self._select_precision(approximate=approximate)
        with translate_memory_errors(self.device):
            logits = self._compute_logits(texts, precision, approximate=approximate)
            overflowed_rows = np.flatnonzero(~np.isfinite(logits).all(axis=1)).tolist()
            if overflowed_rows:  # an activation exceeded the range of float16
                retry_texts = [texts[row] for row in overflowed_rows]
                logits[overflowed_rows] = self._compute_logits(retry_texts, Precision.FULL, approximate=approximate)
        return logits

    def _select_precision(self, *, approximate: bool) -> Precision:
        if self.network.supports_packing:
            return Precision.HALF
        if self.int8 and has_int8(self.device):
            return Precision.INT8
        return Precision.MIXED if approximate else Precision.FULL

    def _compute_logits(self, texts: Sequence[str], precision: Precision, *, approximate: bool) -> Float32Array:
        """Results stay on the device until the end, so a GPU encodes one chunk while the next is tokenised."""
        size = self.network.window
        window_counts: list[int] = []
        chunk_logits: list[torch.Tensor] = []
        for chunk in batched(tokenize_texts(self.network.tokenizer, texts), TEXTS_PER_CHUNK, strict=False):
            chunk_windows: list[Tokens] = []
            for tokens in chunk:
                sliding_windows = [] if approximate or len(tokens) <= size else split_windows(tokens, size)
                chunk_windows += [truncate_middle(tokens, size), *sliding_windows]
                window_counts.append(1 + len(sliding_windows))
            chunk_logits.append(self.network.apply_head(self.network.embed_windows(chunk_windows, precision)))
        return combine_windows(torch.cat(chunk_logits).cpu().numpy(), window_counts)

    def compute_probabilities(self, logits: Float32Array) -> Float32Array:
        """Return the calibrated probabilities for a result of the method `logits`."""
        return np.asarray(softmax(self.scale * logits + np.array(self.bias), axis=1), dtype=np.float32)

    def calibrate_scores(self, held_out: Examples, logits: Float32Array | None = None) -> Teacher:
        """Fit the calibration parameters.

        Args:
            held_out: Examples that the teacher was not trained on. Those whose label is not in `classes` are ignored.
            logits: The result of `self.logits(held_out.texts)`, if available, so that the texts are not encoded again.

        Returns:
            A calibrated teacher that shares this one's network.
        """
        rows = [row for row, label in enumerate(held_out.labels) if label in self.classes]
        examples = held_out.take(rows)
        targets = np.array([self.classes.index(label) for label in examples.labels], dtype=np.intp)
        example_logits = self.logits(examples.texts) if logits is None else logits[rows]
        scale, bias = fit_calibration(example_logits, targets)
        return replace(self, scale=scale, bias=bias)

    def try_int8(self, texts: Sequence[str]) -> Teacher:
        """Enable int8 scoring, if the device supports it and it changes the logits by at most INT8_TOLERANCE.

        Args:
            texts: The texts on which the change is measured.

        Returns:
            A teacher that scores in int8 and shares this one's network, or else this teacher.
        """
        if not has_int8(self.device):
            return self
        quantized = replace(self, int8=True)
        # The probabilities of training texts are too close to 0 and 1 to show a change, so logits are compared.
        differences = quantized.logits(texts, approximate=True) - self.logits(texts, approximate=True)
        return quantized if np.sqrt(np.square(differences).mean()) <= INT8_TOLERANCE else self

    def rename_classes(self, labels: Mapping[str, str]) -> Teacher:
        """Rename the classes, for use with another task's labels.

        Args:
            labels: The new name of each class.

        Returns:
            An uncalibrated teacher that shares this one's encoder, with its classes sorted by their new names.
        """
        order = sorted(range(len(self.classes)), key=lambda column: labels[self.classes[column]])
        network = copy.deepcopy(self.network, {id(self.network.encoder): self.network.encoder})
        network.load_state_dict({"weight": network.weight[order], "bias": network.bias[order]}, strict=False)
        classes = tuple(labels[self.classes[column]] for column in order)
        return Teacher(classes, self.encoder, network, int8=self.int8)

    def to_bytes(self) -> bytes:
        """Serialise the teacher as one safetensors file, which includes its tokenizer and a checksum."""
        description = {
            "format": FORMAT_VERSION,
            "classes": self.classes,
            "encoder": self.encoder,
            "scale": self.scale,
            "bias": self.bias,
            "int8": self.int8,
            "window": self.network.window,
            "config": self.network.encoder.config.to_dict() | {"_name_or_path": ""},
            "tokenizer": self.network.tokenizer.to_str(),
        }
        tensors = self.network.export_weights()
        tensors["description"] = _to_byte_tensor(zlib.compress(json.dumps(description).encode()))
        return safetensors.torch.save(tensors | {"checksum": _compute_checksum(tensors)})

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        """Pickle as the serialised form, which the receiving process loads onto its own best device."""
        return Teacher.from_bytes, (self.to_bytes(),)

    @classmethod
    def from_bytes(cls, data: bytes, *, device: str | None = None) -> Teacher:
        """Deserialise a teacher, without the Hugging Face cache or the network.

        Args:
            data: The result of `to_bytes`.
            device: "cuda", "mps" or "cpu". The default is the best available device.

        Returns:
            The teacher, on `device`.

        Raises:
            StoreError: If `data` is corrupt, or has another format version.
            LimitError: If `device` has too little memory for the weights.
        """
        tensors = _load_verified_tensors(data)
        description = json.loads(zlib.decompress(tensors.pop("description").numpy().tobytes()))
        if description["format"] != FORMAT_VERSION:
            raise StoreError(
                f"A stored teacher has format {description['format']}, not {FORMAT_VERSION}. Upgrade Ontolore."
            )
        encoder_tensor_names = [name for name in tensors if name.startswith("encoder.")]
        encoder_weights = {name.removeprefix("encoder."): tensors.pop(name) for name in encoder_tensor_names}
        network = Network(
            restore_encoder(description["config"], encoder_weights),
            Tokenizer.from_str(description["tokenizer"]),
            classes=len(description["classes"]),
            window=description["window"],
        )
        network.load_state_dict(tensors, strict=False)
        device = device or select_device()
        with translate_memory_errors(device):
            network.requires_grad_(False).to(device)
        return cls(
            classes=tuple(description["classes"]),
            encoder=description["encoder"],
            network=network,
            scale=description["scale"],
            bias=tuple(description["bias"]),
            int8=description.get("int8", False),
        )


def _load_verified_tensors(data: bytes) -> dict[str, torch.Tensor]:
    """Return the tensors of a serialised teacher without the checksum, or raise StoreError if it does not match."""
    try:
        tensors = safetensors.torch.load(data)
        stored_checksum = tensors.pop("checksum")
        if not stored_checksum.equal(_compute_checksum(tensors)):
            raise ValueError("its checksum is wrong")
    except (safetensors.SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise StoreError("A stored teacher is damaged. Restore the knowledge base, or run teach again.") from error
    return tensors


def _to_byte_tensor(data: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def _compute_checksum(tensors: dict[str, torch.Tensor]) -> torch.Tensor:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return _to_byte_tensor(digest.digest())
