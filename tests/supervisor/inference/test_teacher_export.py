import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from ontolore import Lore
from ontolore.errors import InputError, NoModelError
from ontolore.learners.teacher.devices import Precision
from ontolore.learners.teacher.encoders import load_encoder, restore_encoder
from ontolore.learners.teacher.export import export_teacher
from ontolore.learners.teacher.model import Teacher
from ontolore.learners.teacher.network import Network
from ontolore.supervisor.progress import ignore_progress
from ontolore.supervisor.teachers import teach

TINY_ENCODER = "google/bert_uncased_L-2_H-128_A-2"
DOCS = (Path(__file__).parents[3] / "docs" / "export.md").read_text("utf-8")
TEXTS = ["It leaks.", "", " two\n lines  [SEP] ", "Très bien 👍", "The lid is loose and the water tastes of plastic."]
COLUMNS = {"z": 2, "x": 0, "y": 1}


def score_with_transformers(directory, labels, texts=TEXTS, **options):
    pipeline = transformers.pipeline("text-classification", str(directory), **options)
    rows = []
    for prediction in pipeline(texts, top_k=None, batch_size=3, truncation=True):
        scores = {item["label"]: item["score"] for item in prediction}
        rows.append([scores[label] for label in labels])
    return np.array(rows)


def build_random_teacher(architecture):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.AutoConfig.for_model(
        architecture, vocab_size=30522, pad_token_id=0, initializer_range=0.2, **sizes
    )
    encoder = restore_encoder(config.to_dict(), transformers.AutoModel.from_config(config).state_dict())
    network = Network(encoder, load_encoder(TINY_ENCODER)[1], classes=3, window=64).requires_grad_(False)
    for tensor in (network.weight, network.bias, network.centre):
        tensor.normal_(std=0.4)
    return Teacher(("a", "b", "c"), architecture, network, 1.5, (0.1, 0.2, -0.3))


def score_in_full_precision(teacher, texts=TEXTS):
    network = teacher.network
    tokens = [np.array(network.tokenizer.encode(text, add_special_tokens=False).ids, np.int32) for text in texts]
    logits = network.apply_head(network.embed_windows(tokens, Precision.FULL)).numpy()
    return teacher.compute_probabilities(logits)[:, [*COLUMNS.values()]]


@pytest.fixture(scope="module")
def teacher_kb_directory(tmp_path_factory, sample):
    with Lore(tmp_path_factory.mktemp("taught") / "kb") as lore:
        for name in ("kettles", "backpacks"):
            lore.learn(name, sample[name][0], [10 if label == "positive" else 2 for label in sample[name][1]])
        lore.refresh()
        # Adopt unconditionally: whether so small a teacher beats the students depends on the seed.
        options = teach.TeachOptions(TINY_ENCODER, "pooled", (), force=False, unconditional=True)
        teach.teach_tasks(lore._kb, ignore_progress, [], options)
    return lore.folder


@pytest.fixture
def teacher_lore(teacher_kb_directory, lore, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(teacher_kb_directory, lore.folder)
    return lore


def test_export_model_matches_teacher_in_transformers(teacher_lore, monkeypatch):
    monkeypatch.setattr("ontolore.learners.teacher.network.has_int8", lambda _: False)
    exported = teacher_lore.export_model("kettles", model="teacher")
    expected = teacher_lore.predict("kettles", TEXTS, model="teacher")
    assert (exported.path, exported.fidelity.exact, exported.warnings) == ("kettles-teacher", True, [])
    scores = score_with_transformers(exported.path, ["2", "10"])
    assert scores == pytest.approx(expected.scores, abs=1e-3)
    assert np.ptp(scores[:, 0]) > 0.1
    assert score_with_transformers(exported.path, ["2", "10"], dtype=torch.float16) == pytest.approx(scores, abs=0.01)
    assert score_with_transformers(exported.path, ["2", "10"], ["good " * 2_000]).sum() == pytest.approx(1)
    description = json.loads(Path(exported, "ontolore.json").read_text("utf-8"))
    assert (description["labels"], description["lineage"]) == ([2, 10], exported.lineage)


def test_export_model_replaces_only_own_teacher_export(teacher_lore):
    first = teacher_lore.export_model("kettles", "out", model="teacher")
    assert teacher_lore.export_model("kettles", "out", model="teacher") == first
    with pytest.raises(InputError, match="holds something other"):
        teacher_lore.export_model("backpacks", "out", model="teacher")
    Path("out", "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds something other"):
        teacher_lore.export_model("kettles", "out", model="teacher")


def test_export_model_rejects_withdrawn_teacher(teacher_lore, sample):
    teacher_lore.forget("kettles", sample["kettles"][0][:1])
    with pytest.raises(NoModelError, match="forgotten"):
        teacher_lore.export_model("kettles", "out", model="teacher")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "architecture", ["bert", "roberta", "xlm-roberta", "distilbert", "electra", "deberta-v2", "modernbert"]
)
def test_export_teacher_is_exact_for_common_architectures(architecture, tmp_path):
    teacher = build_random_teacher(architecture)
    expected = score_in_full_precision(teacher)
    assert export_teacher(teacher, COLUMNS, [], tmp_path).exact
    assert score_with_transformers(tmp_path, COLUMNS) == pytest.approx(expected, abs=2e-4)
    assert np.array_equal(score_in_full_precision(teacher), expected)


def test_export_teacher_ignores_whitespace_tokens(tmp_path):
    teacher = build_random_teacher("bert")
    expected = score_in_full_precision(teacher)
    teacher.network.tokenizer.add_tokens(["  "])
    export_teacher(teacher, COLUMNS, [], tmp_path)
    assert score_with_transformers(tmp_path, COLUMNS) == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("architecture", ["albert", "mpnet"])
def test_export_teacher_fits_head_for_other_architectures(architecture, sample, tmp_path):
    teacher = build_random_teacher(architecture)
    texts = sample["films"][0]
    with pytest.raises(InputError, match="fitted to 20 texts"):
        export_teacher(teacher, COLUMNS, texts[:5], tmp_path)
    fidelity = export_teacher(teacher, COLUMNS, texts, tmp_path)
    held_out = texts[: fidelity.texts]
    errors = np.abs(score_with_transformers(tmp_path, COLUMNS, held_out) - score_in_full_precision(teacher, held_out))
    assert (fidelity.exact, fidelity.largest_gap) == (False, pytest.approx(errors.max(), abs=1e-3))
    baseline_errors = np.abs(
        score_in_full_precision(teacher, held_out) - score_in_full_precision(teacher, texts).mean(axis=0)
    )
    assert errors.mean() < baseline_errors.mean()
    namespace = {"directory": str(tmp_path), "texts": TEXTS}
    exec(re.findall(r"```python\n(.*?)```", DOCS, re.DOTALL)[-1], namespace)
    assert namespace["scores"].detach().numpy() == pytest.approx(score_in_full_precision(teacher), abs=1e-5)
