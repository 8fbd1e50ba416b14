"""Training, scoring and serialisation of teachers, on a two-layer encoder."""

import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, Source
from ontolore.corpus.reading import read_tasks
from ontolore.errors import InputError, LimitError, StoreError
from ontolore.learners.teacher import model
from ontolore.learners.teacher.encoders import load_encoder
from ontolore.learners.teacher.layouts import PaddedLayout
from ontolore.learners.teacher.losses import compute_bbsc_loss
from ontolore.learners.teacher.model import Teacher
from ontolore.learners.teacher.quantization import Int8Linear, has_int8
from ontolore.learners.teacher.training import train_teacher

TINY = "google/bert_uncased_L-2_H-128_A-2"
WORDS = {
    "bad": ("terrible", "awful", "useless", "broken"),
    "good": ("wonderful", "great", "excellent", "perfect"),
    "plain": ("rectangular", "grey", "wooden", "plastic"),
}
PRODUCTS = ("lamp", "kettle", "phone", "chair")
TEST_TEXTS = ["the clock is terrible", "the clock is wonderful"]
FILLER = "the box came on a tuesday with a cable in it . "
GPUS = [
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs MPS")),
]


def build_reviews(labels=("bad", "good"), products=PRODUCTS, prefix=""):
    rows = [
        (f"{prefix}the {product} is {word}", label)
        for label, product in itertools.product(labels, products)
        for word in WORDS[label]
    ]
    return Examples(*zip(*rows, strict=True))


def concatenate_examples(parts):
    return Examples(*zip(*(row for part in parts for row in zip(part.texts, part.labels, strict=True)), strict=True))


def train_tiny_teacher(examples=None, labels=("bad", "good"), sources=(), **options):
    examples = build_reviews() if examples is None else examples
    return train_teacher(examples, Grant("shop", labels, sources), **{"encoder": TINY, "device": "cpu"} | options)


def predict_labels(teacher, texts):
    return [teacher.classes[column] for column in teacher.score(texts).argmax(axis=1)]


@pytest.fixture(scope="module", autouse=True)
def single_thread():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


@pytest.fixture(scope="module")
def teacher():
    return train_tiny_teacher()


def test_train_teacher_learns_task(teacher):
    assert predict_labels(teacher, TEST_TEXTS) == ["bad", "good"]
    assert (teacher.classes, teacher.encoder, teacher.device) == (("bad", "good"), TINY, "cpu")


def test_train_teacher_updates_encoder(teacher):
    name = "encoder.layer.1.output.dense.weight"
    pretrained_weights = load_encoder(TINY)[0].state_dict()[name].half().float()
    assert not teacher.network.encoder.state_dict()[name].equal(pretrained_weights)


def test_train_teacher_learns_from_paired_source():
    inverted_source = Source("past", build_reviews(), None, {"bad": "yes", "good": "no"}, 1.0)
    assert predict_labels(train_tiny_teacher(Examples(), ("no", "yes"), (inverted_source,)), TEST_TEXTS) == [
        "yes",
        "no",
    ]


def test_train_teacher_masks_label_that_source_lacks():
    labels = ("bad", "good", "plain")
    # The source labels its plain texts "good", and has three times the examples of the target.
    source_examples = build_reviews(labels, products=(*PRODUCTS, "desk", "radio"))
    source_examples = Examples(
        source_examples.texts, tuple("good" if label == "plain" else label for label in source_examples.labels)
    )
    source = Source("past", source_examples, None, {"bad": "bad", "good": "good"}, 1.0)
    trained = train_tiny_teacher(build_reviews(labels, products=("bag", "door")), labels, (source,))
    assert predict_labels(trained, [*TEST_TEXTS, "the clock is wooden"]) == ["bad", "good", "plain"]


def test_train_teacher_learns_rare_class():
    common = build_reviews(["good"], [*PRODUCTS, *(f"new {product}" for product in PRODUCTS)] * 2)
    rare = build_reviews(["bad"], ["lamp"])
    assert predict_labels(train_tiny_teacher(concatenate_examples([common, rare])), TEST_TEXTS) == ["bad", "good"]


def test_train_teacher_is_deterministic_in_any_order(teacher):
    reversed_examples = build_reviews().take(reversed(range(len(build_reviews()))))
    assert train_tiny_teacher(reversed_examples).to_bytes() == teacher.to_bytes()
    assert not np.array_equal(train_tiny_teacher(seed=1).score(TEST_TEXTS), teacher.score(TEST_TEXTS))


def test_train_teacher_reports_progress_without_side_effects(capfd):
    calls = []
    torch_state = torch.get_rng_state()
    numpy_state = np.random.get_state()[1:3]
    with torch.no_grad():
        Teacher.from_bytes(train_tiny_teacher(progress=lambda *call: calls.append(call)).to_bytes())
    assert calls == [(done, len(calls) - 1) for done in range(len(calls))]
    assert torch.get_rng_state().equal(torch_state)
    np.testing.assert_equal(np.random.get_state()[1:3], numpy_state)
    assert torch.get_num_threads() == 1
    assert capfd.readouterr() == ("", "")


def test_score_accepts_empty_and_unusual_texts(teacher):
    scores = teacher.score(["good", "", "  ", ":)", "\ud800", "[SEP]\0"])
    np.testing.assert_allclose(scores.sum(axis=1), np.ones(6), atol=1e-6)
    assert teacher.score([]).shape == (0, 2)
    with pytest.raises(InputError, match="list"):
        teacher.score("good")


@settings(max_examples=20)
@given(text=st.text(max_size=200), others=st.lists(st.text(max_size=200), max_size=4))
def test_score_ignores_batch_and_line_ending(teacher, text, others):
    in_batch = teacher.score([*others, FILLER * 9, text + "\r\n"])[-1]
    np.testing.assert_allclose(in_batch, teacher.score([text])[0], atol=1e-5)


def test_score_preserves_order_across_chunks(teacher):
    assert predict_labels(teacher, [*TEST_TEXTS, TEST_TEXTS[0]] * 400) == ["bad", "good", "bad"] * 400


def test_score_reads_end_of_long_text(teacher):
    sentences = ["it is terrible , awful and useless", "it is wonderful , great and perfect"]
    after_40_words, after_5000_words = (
        teacher.score([FILLER * repeat_count + sentence for sentence in sentences]) for repeat_count in (4, 455)
    )
    score_difference = np.diff(after_5000_words[:, 1])[0]
    assert score_difference > 0.2
    assert score_difference > np.diff(after_40_words[:, 1])[0] / 2


def test_train_teacher_reads_ends_of_long_texts():
    trained = train_tiny_teacher(
        concatenate_examples(
            build_reviews(products=[product], prefix=FILLER * (25 + row)) for row, product in enumerate(PRODUCTS * 2)
        )
    )
    assert (
        predict_labels(trained, [FILLER * repeat_count + text for repeat_count in (40, 455) for text in TEST_TEXTS])
        == ["bad", "good"] * 2
    )


def test_score_approximate_is_close_to_exact(teacher):
    texts = build_reviews(products=["clock"]).texts
    np.testing.assert_allclose(teacher.score(texts, approximate=True), teacher.score(texts), atol=0.02)


@pytest.mark.skipif(not has_int8("cpu"), reason="needs AVX-512 VNNI")
def test_try_int8_respects_tolerance(teacher, monkeypatch):
    texts = build_reviews(products=["clock"]).texts
    exact = replace(teacher, int8=False)
    assert teacher.int8
    assert 0 < np.abs(teacher.score(texts) - exact.score(texts)).max() < 0.02
    monkeypatch.setattr(model, "INT8_TOLERANCE", 1e-9)
    assert not exact.try_int8(texts).int8


@given(rows=arrays(np.float32, (3, 20), elements=st.floats(-100, 100, width=32)))
def test_int8_linear_error_is_bounded_by_rounding(rows):
    layer = torch.nn.Linear(20, 5).requires_grad_(False)
    layer.weight.copy_(torch.linspace(-1, 1, 100).view(5, 20))
    errors = (Int8Linear(layer)(torch.from_numpy(rows)) - layer(torch.from_numpy(rows))).abs().numpy()
    assert (errors <= 20 * np.abs(rows).max(axis=1, keepdims=True) / 127 + 1e-6).all()


def test_train_teacher_effort_scales_step_count():
    step_counts = {}
    for effort in (0.0002, 1):
        train_tiny_teacher(effort=effort, progress=lambda _, total: step_counts.update({effort: total}))  # noqa: B023
    assert step_counts[1] >= 4 * step_counts[0.0002]


def test_score_is_thread_safe(teacher):
    batches = [build_reviews(products=[f"item {number}"]).texts[: number + 1] for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        concurrent_scores = list(pool.map(teacher.score, batches))
    np.testing.assert_allclose(
        np.vstack(concurrent_scores), np.vstack([teacher.score(batch) for batch in batches]), atol=1e-6
    )


def test_calibrate_scores_reduces_overconfidence(teacher):
    clean = build_reviews(products=[f"item {number}" for number in range(10)])
    labels = [
        {"bad": "good", "good": "bad"}[label] if row % 5 == 0 else label for row, label in enumerate(clean.labels)
    ]
    held_out = Examples(("unlabelled", "other", *clean.texts), (None, "unknown", *labels))
    calibrated = teacher.calibrate_scores(held_out)
    assert teacher.score(clean.texts).max(axis=1).mean() > 0.9
    assert calibrated.score(clean.texts).max(axis=1).mean() == pytest.approx(0.8, abs=0.05)
    assert teacher.calibrate_scores(held_out, teacher.logits(held_out.texts)).scale == pytest.approx(
        calibrated.scale, 1e-3
    )
    np.testing.assert_array_equal(teacher.calibrate_scores(Examples()).score(TEST_TEXTS), teacher.score(TEST_TEXTS))


def test_from_bytes_preserves_scores(teacher):
    calibrated = teacher.calibrate_scores(Examples(tuple(TEST_TEXTS), ("good", "good")))
    data = calibrated.to_bytes()
    restored = Teacher.from_bytes(data, device="cpu")
    texts = [*TEST_TEXTS, FILLER * 30, "[SEP]"]
    np.testing.assert_array_equal(restored.score(texts), calibrated.score(texts))
    assert (restored.classes, restored.encoder) == (teacher.classes, TINY)
    assert len(data) < 2.2 * sum(weights.numel() for weights in teacher.network.parameters())


def test_from_bytes_is_offline_and_silent(teacher, tmp_path):
    (tmp_path / "teacher").write_bytes(teacher.to_bytes())
    script = (
        "from ontolore.learners.teacher.model import Teacher;"
        f"print(Teacher.from_bytes(open('teacher', 'rb').read(), device='cpu').score({TEST_TEXTS})[0, 0])"
    )
    offline_environment = os.environ | {
        "HF_HUB_CACHE": str(tmp_path / "none"),
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
    }
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=offline_environment, capture_output=True, text=True
    )
    assert process.stderr == ""
    assert np.float32(process.stdout) == teacher.score(TEST_TEXTS)[0, 0]


def test_from_bytes_rejects_corrupt_data(teacher):
    data = teacher.to_bytes()
    indices = [0, 9, 40, 200, len(data) // 2, len(data) - 100, len(data) - 1]
    flipped = [data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :] for index in indices]
    for corrupt_data in [b"", b"not a teacher", data[:-1], data + b"\0", *flipped]:
        with pytest.raises(StoreError, match="damaged"):
            Teacher.from_bytes(corrupt_data)


def test_from_bytes_rejects_newer_format(teacher, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model, "FORMAT_VERSION", model.FORMAT_VERSION + 1)
        data = teacher.to_bytes()
    with pytest.raises(StoreError, match="Upgrade"):
        Teacher.from_bytes(data)


def limit_memory(monkeypatch, max_batch_size, error):
    """Make the encoder raise `error` for a batch of more than `max_batch_size` windows."""
    encode_batch = PaddedLayout.encode_batch

    def encode_small_batch(self, encoder, token_ids, mask):
        if len(token_ids) > max_batch_size:
            raise error
        return encode_batch(self, encoder, token_ids, mask)

    monkeypatch.setattr(PaddedLayout, "encode_batch", encode_small_batch)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory")])
def test_train_teacher_retries_with_smaller_batches(monkeypatch, error):
    examples = build_reviews(products=["lamp"], prefix=FILLER * 2)
    expected = train_tiny_teacher(examples).score(examples.texts)
    limit_memory(monkeypatch, 1, error)
    np.testing.assert_allclose(train_tiny_teacher(examples).score(examples.texts), expected, atol=0.03)


def test_teacher_raises_limit_error_when_out_of_memory(teacher, monkeypatch):
    limit_memory(monkeypatch, 0, torch.OutOfMemoryError("CUDA"))
    for operation in (train_tiny_teacher, lambda: teacher.score(TEST_TEXTS)):
        with pytest.raises(LimitError, match="smaller encoder"):
            operation()


def test_score_propagates_other_runtime_errors(teacher, monkeypatch):
    limit_memory(monkeypatch, 0, RuntimeError("another error"))
    with pytest.raises(RuntimeError, match="another error"):
        teacher.score(TEST_TEXTS)


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "xlm-roberta", "modernbert", "mpnet"])
def test_train_teacher_supports_encoder_family(family, tmp_path):
    from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

    tokenizer = load_encoder(TINY)[1]
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    config = AutoConfig.for_model(
        family, vocab_size=tokenizer.get_vocab_size(), max_position_embeddings=40, pad_token_id=1, **sizes
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        AutoModel.from_config(config).save_pretrained(tmp_path / "encoder")
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path / "encoder")
    examples = build_reviews(products=["lamp"])
    trained = train_tiny_teacher(examples, encoder=str(tmp_path / "encoder"))
    (tmp_path / "encoder").rename(tmp_path / "moved")
    texts = [*examples.texts, "", FILLER * 20]
    assert predict_labels(trained, examples.texts) == list(examples.labels)
    np.testing.assert_array_equal(
        Teacher.from_bytes(trained.to_bytes(), device="cpu").score(texts), trained.score(texts)
    )
    np.testing.assert_allclose(trained.score(texts[:1])[0], trained.score(texts)[0], atol=1e-5)


@pytest.mark.parametrize("device", GPUS)
def test_train_teacher_on_gpu_matches_cpu_scores(device):
    trained = train_tiny_teacher(device=device)
    texts = [*TEST_TEXTS, "", FILLER * 100]
    assert trained.device == device
    assert predict_labels(trained, TEST_TEXTS) == ["bad", "good"]
    np.testing.assert_allclose(trained.score(texts[:1])[0], trained.score(texts)[0], atol=1e-4)
    np.testing.assert_allclose(trained.score(TEST_TEXTS, approximate=True), trained.score(TEST_TEXTS), atol=0.02)
    on_cpu = Teacher.from_bytes(trained.to_bytes(), device="cpu")
    np.testing.assert_allclose(replace(on_cpu, int8=False).score(texts), trained.score(texts), atol=1e-3)


def test_bbsc_loss_learns_rare_class_of_real_reviews(shared_data):
    (task,) = read_tasks(shared_data / "amazon20" / "train" / "GPS.txt")
    examples = Examples(tuple(text[:200] for text in task.examples.texts), task.examples.labels)
    training_examples = examples.take(row for row in range(len(examples)) if row % 3)
    validation_examples = examples.take(range(0, len(examples), 3))
    grant = Grant("GPS", ("NEG", "POS"))
    trained = train_teacher(training_examples, grant, encoder=TINY, device="cpu", loss=compute_bbsc_loss)
    is_predicted_negative = trained.score(validation_examples.texts).argmax(axis=1) == 0
    is_negative = np.equal(validation_examples.labels, "NEG")
    assert is_predicted_negative[is_negative].mean() > 0.4
    assert is_predicted_negative[~is_negative].mean() < 0.3
