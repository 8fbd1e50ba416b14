"""Packed batches must give the results of padded ones. Without CUDA, a reference replaces the attention kernel."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoConfig, AutoModel

from ontolore.learners.teacher import network as network_module
from ontolore.learners.teacher import packed_attention
from ontolore.learners.teacher.devices import Precision
from ontolore.learners.teacher.fine_tuning import FineTuner
from ontolore.learners.teacher.layouts import PackedLayout
from ontolore.learners.teacher.losses import compute_bbsc_loss
from ontolore.learners.teacher.model import Teacher
from ontolore.learners.teacher.network import Network
from ontolore.learners.teacher.sampling import TrainingSample
from ontolore.learners.teacher.training import freeze_layers

WORDS = ["<s>", "<pad>", "</s>", *"abcdefgh"]
FAMILIES = ["bert", "camembert", "distilbert", "electra", "modernbert", "roberta", "xlm-roberta"]
WINDOWS = [np.random.default_rng(length).integers(3, 11, length, dtype=np.int32) for length in (5, 0, 28, 1, 17, 9)]


def compute_reference_attention(query, key, value, boundaries, _, max_length, __, *, scale, window_size):
    outputs = []
    for start, end in pairwise(boundaries.tolist()):
        assert end - start <= max_length
        positions = torch.arange(end - start)
        mask = (positions[:, None] - positions).abs() <= window_size[0]
        heads = (tensor[start:end].transpose(0, 1) for tensor in (query, key, value))
        outputs.append(torch.nn.functional.scaled_dot_product_attention(*heads, mask, scale=scale).transpose(0, 1))
    return torch.cat(outputs)


@pytest.fixture(params=["cpu", pytest.param("cuda", id="gpu")])
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(packed_attention, "has_flash_attention", lambda _: True)
        monkeypatch.setattr(packed_attention, "varlen_attn", compute_reference_attention)
        monkeypatch.setattr(network_module, "SCORING_TOKENS", 64)
        monkeypatch.setattr(network_module, "SCORING_WINDOWS", 4)
    elif not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    monkeypatch.setattr(network_module, "TRAINING_TOKEN_MULTIPLE", 16)
    return request.param


def build_network(family, device):
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, unk_token="a"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    options = {"max_position_embeddings": 40, "pad_token_id": 1, "local_attention": 8, "initializer_range": 0.2}
    config = AutoConfig.for_model(family, vocab_size=len(WORDS), **sizes, **options)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = Network(AutoModel.from_config(config), tokenizer, classes=2, window=28)
        torch.nn.init.normal_(network.weight, std=0.1)
    return network.requires_grad_(False).to(device)


@pytest.mark.parametrize("family", FAMILIES)
def test_embed_windows_in_half_precision_matches_full_precision(family, device):
    network = build_network(family, device)
    expected = network.embed_windows(WINDOWS, Precision.FULL)
    for _ in range(3):  # on CUDA: a direct call with its capture, then two replays
        vectors = network.embed_windows(WINDOWS, Precision.HALF)
        torch.testing.assert_close(vectors, expected, atol=0.01, rtol=0)
        assert not vectors.equal(expected)


def test_score_in_half_precision_is_independent_of_the_batch(device):
    teacher = Teacher(("no", "yes"), "random", build_network("bert", device))
    texts = ["a b c", "", "h g " * 40, "d"]
    alone = np.vstack([teacher.score([text]) for text in texts])
    np.testing.assert_allclose(teacher.score(texts * 3)[-4:], alone, atol=1e-5)


def test_logits_fall_back_to_full_precision_on_overflow(device):
    network = build_network("bert", device)
    network.encoder.encoder.layer[0].output.dense.weight.mul_(1e5).clamp_(-6e4, 6e4)
    window = np.array([3, 4], dtype=np.int32)
    assert not network.embed_windows([window], Precision.HALF).isfinite().all()
    expected = network.apply_head(network.embed_windows([window], Precision.FULL)).cpu().numpy()
    logits = Teacher(("no", "yes"), "random", network).logits(["a b"])
    np.testing.assert_allclose(logits, expected - expected.mean(), atol=1e-5)


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_fine_tuner_trains_alike_on_packed_and_padded_batches(family, device, monkeypatch):
    sample = TrainingSample(("",) * 6, np.array([0, 1, 1, 0, 1, 0]), np.zeros((6, 2), np.float32))
    steps = [np.array(rows) for rows in ([0, 1, 2], [3, 4, 5], [2, 4], [1, 3, 5])] * 3

    def train_network(expected_layout):
        network = build_network(family, device)
        initial_logits = network.apply_head(network.embed_windows(WINDOWS, Precision.FULL))
        with network.requires_grad_(True).open_training_layout(3) as layout:
            assert type(layout).__name__ == expected_layout
            FineTuner(network, layout, WINDOWS, sample, compute_bbsc_loss).run_steps(steps, 1e-3, lambda *_: None)
        return network.apply_head(network.embed_windows(WINDOWS, Precision.FULL)).detach() - initial_logits

    packed_change = train_network("PackedLayout")
    monkeypatch.setattr(packed_attention, "has_flash_attention", lambda _: False)
    padded_change = train_network("PaddedLayout")
    assert (packed_change - padded_change).norm() < 0.1 * padded_change.norm()


@given(lengths=st.lists(st.integers(0, 28), min_size=1, max_size=30), max_tokens=st.integers(1, 200))
def test_packed_layout_covers_every_window_and_slot(lengths, max_tokens):
    marker = np.array([0], np.int32)
    layout = PackedLayout(
        prefix=marker, suffix=marker, padding_id=1, first_position=2, max_length=30, max_windows=5, token_multiple=64
    )
    windows = [np.full(length, 3 + index, np.int32) for index, length in enumerate(lengths)]
    batches = list(layout.split_batches(layout.get_lengths(windows), max_tokens))
    assert np.concatenate(batches).tolist() == list(range(len(windows)))
    for rows in batches:
        token_ids, positions, boundaries = layout.collate_windows([windows[row] for row in rows])
        assert len(rows) == 1 or boundaries[len(rows)] <= max_tokens
        assert (len(boundaries), boundaries[-1], len(token_ids) % 64) == (9, len(token_ids), 0)
        assert positions.max() < 32
        for row, (start, end) in zip(rows, pairwise(boundaries), strict=False):
            assert token_ids[start:end].tolist() == [0, *windows[row], 0]
            assert positions[start:end].tolist() == list(range(2, 2 + end - start))


class OperatorRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.names.add(operator.overloadpacket.__name__)
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("family", FAMILIES)
def test_train_batch_uses_only_operators_that_a_cuda_graph_can_capture(family, device, monkeypatch):
    monkeypatch.setattr(packed_attention, "varlen_attn", lambda query, key, value, *_, **__: query + key + value)
    network = build_network(family, device).requires_grad_(True)
    freeze_layers(network.encoder, 0)
    sample = TrainingSample(("",) * 6, np.array([0, 1, 1, 0, 1, 0]), np.zeros((6, 2), np.float32))
    with network.open_training_layout(3) as layout:
        tuner = FineTuner(network, layout, WINDOWS, sample, compute_bbsc_loss)
        inputs = tuner._build_inputs(np.arange(3), 3)
        with OperatorRecorder() as recorder:
            tuner._train_batch(*inputs)
    assert "native_layer_norm_backward" in recorder.names
    # These read a value on the host, or copy one from it.
    assert recorder.names.isdisjoint(
        {"_local_scalar_dense", "equal", "lift_fresh", "nonzero", "embedding_dense_backward"}
    )
