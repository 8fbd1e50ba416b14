"""Training and scoring speed compared with baselines, on the fastest available device.

Install the baselines with `pip install -e ".[peers]"`. ONTOLORE_ENCODER overrides the device's default encoder.
ONTOLORE_COMPILE_PEER=1 adds `Trainer` with `torch.compile` on a GPU, which takes a minute or more to compile.
"""

import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers
from support.data import load_pooled_examples, open_trained_lore
from support.runner import print_result, run_parts

from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant
from ontolore.learners.teacher import training
from ontolore.learners.teacher.default_encoder import choose_encoder
from ontolore.learners.teacher.devices import has_bfloat16, select_device
from ontolore.learners.teacher.model import Teacher

DEVICE = select_device()
ON_CPU = DEVICE == "cpu"
SETTING_NAME = "CPU_SETTING" if ON_CPU else "GPU_SETTING"
SETTING = getattr(training, SETTING_NAME)
TRAINING_COUNT = 128 if ON_CPU else 4_096
SCORING_COUNT = 256 if ON_CPU else 3_660


class EpochTimer(transformers.TrainerCallback):
    """Times the second of two epochs, to exclude compilation and graph capture."""

    def __init__(self) -> None:
        self._times: list[float] = []

    def record_step(self, step_count: int, total: int) -> None:
        if step_count in (total // 2, total):
            self._times.append(read_clock())

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.record_step(state.global_step, state.max_steps)

    @property
    def examples_per_second(self) -> float:
        return TRAINING_COUNT / (self._times[1] - self._times[0])


@cache
def sample_reviews(data_directory: Path, split: str, count: int) -> Examples:
    """Return at most `count` evenly spaced reviews of a split of amazon20."""
    examples = load_pooled_examples(data_directory, "amazon20", split)
    stride = max(len(examples) // count, 1)
    return examples.take(range(0, len(examples), stride)[:count])


def get_encoder_name(examples: Examples) -> str:
    return os.environ.get("ONTOLORE_ENCODER") or choose_encoder(examples.texts)


def read_clock() -> float:
    if not ON_CPU:
        torch.accelerator.synchronize()
    return time.perf_counter()


def measure_throughput(count: int, function: Callable[[], object]) -> float:
    start = read_clock()
    function()
    return count / (read_clock() - start)


@cache
def time_ontolore_training(data_directory: Path) -> tuple[Teacher, EpochTimer]:
    """Train on texts truncated to `max_training_tokens`, as when they exceed the token budget."""
    examples = sample_reviews(data_directory, "train", TRAINING_COUNT)
    timer = EpochTimer()
    with patch.object(training, SETTING_NAME, replace(SETTING, window=SETTING.max_training_tokens, epochs=2)):
        grant = Grant("reviews", examples.classes)
        teacher = training.train_teacher(
            examples, grant, encoder=get_encoder_name(examples), progress=timer.record_step
        )
    return teacher, timer


def time_trainer(data_directory: Path, *, attention: str = "sdpa", **training_options: Any) -> EpochTimer:
    """Run `Trainer` on the same workload: the same frozen parameters, no dropout, and pre-tokenised texts."""
    examples = sample_reviews(data_directory, "train", TRAINING_COUNT)
    name = get_encoder_name(examples)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    rows = [
        {
            **tokenizer(text, truncation=True, max_length=SETTING.max_training_tokens + 2),
            "label": examples.classes.index(label),
        }
        for text, label in zip(examples.texts, examples.labels, strict=True)
    ]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, attn_implementation=attention)
    training.freeze_layers(model.base_model, SETTING.frozen_fraction)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    timer = EpochTimer()
    with tempfile.TemporaryDirectory() as output_directory:
        arguments = transformers.TrainingArguments(
            output_directory,
            per_device_train_batch_size=training.get_batch_size(len(rows), SETTING),
            num_train_epochs=2,
            bf16=has_bfloat16(DEVICE),
            use_cpu=ON_CPU,
            save_strategy="no",
            logging_nan_inf_filter=False,
            disable_tqdm=True,
            **training_options,
        )
        collator = transformers.DataCollatorWithPadding(tokenizer, pad_to_multiple_of=8)
        trainer = transformers.Trainer(model, arguments, collator, rows, callbacks=[timer])
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    return timer


def measure_fine_tuning(data_directory: Path, _scratch_directory: Path) -> None:
    """Measure examples per second with the same encoder, data, length limit and batch size, in bf16 if supported."""
    print_result("device", torch.cuda.get_device_name() if DEVICE == "cuda" else DEVICE)
    print_result("Ontolore", time_ontolore_training(data_directory)[1].examples_per_second)
    grouped = {"train_sampling_strategy": "group_by_length"}
    baselines: dict[str, dict[str, Any]] = {"dynamic padding": {}, "batches grouped by length": grouped}
    if ON_CPU:
        baselines["grouped, eager attention"] = grouped | {"attention": "eager"}
    elif os.environ.get("ONTOLORE_COMPILE_PEER"):
        baselines["grouped, torch.compile"] = grouped | {"torch_compile": True}
    for description, options in baselines.items():
        print_result(f"Trainer, {description}", time_trainer(data_directory, **options).examples_per_second)


def measure_scoring(data_directory: Path, _scratch_directory: Path) -> None:
    """Measure reviews per second. Ontolore reads all of each review, and the pipeline its first 512 tokens."""
    teacher = time_ontolore_training(data_directory)[0]
    teacher.network.window = SETTING.window
    teacher = Teacher.from_bytes(teacher.to_bytes())
    texts = list(sample_reviews(data_directory, "test", SCORING_COUNT).texts)
    teacher.score(texts[: len(texts) // 8])  # warm-up
    description = "Ontolore, int8" if teacher.int8 else "Ontolore"
    print_result(description, measure_throughput(len(texts), partial(teacher.score, texts)))
    cpu_types = [torch.float32, torch.bfloat16] if has_bfloat16(DEVICE) else [torch.float32]
    for dtype in cpu_types if ON_CPU else [torch.float16]:
        pipeline = transformers.pipeline("text-classification", teacher.encoder, device=DEVICE, dtype=dtype)
        classify = partial(pipeline, truncation=True, max_length=512)
        classify(texts[:4])  # warm-up
        for batch_size in (1, 8) if ON_CPU else (64, 256):
            for order, inputs in {"input order": texts, "sorted by length": sorted(texts, key=len)}.items():
                speed = measure_throughput(len(texts), partial(classify, inputs, batch_size=batch_size))
                print_result(f"pipeline, {dtype}, batches of {batch_size}, {order}", speed)


def measure_students(data_directory: Path, scratch_directory: Path) -> None:
    """Measure reviews per second, from a list of strings to labels, on one core: the best of three."""
    import fasttext

    train = load_pooled_examples(data_directory, "amazon20", "train")
    texts = list(load_pooled_examples(data_directory, "amazon20", "test").texts) * 20
    lines = (f"__label__{label} {text}\n" for text, label in zip(train.texts, train.labels, strict=True))
    training_path = scratch_directory / "fasttext.txt"
    training_path.write_text("".join(lines), "utf-8")
    baseline = fasttext.train_supervised(str(training_path), wordNgrams=2, epoch=25, lr=0.5, dim=10, verbose=0)
    lore = open_trained_lore(data_directory, scratch_directory)
    predictors = {
        "Ontolore": lambda: lore.predict("Baby", texts, model="student").labels,
        "fastText with bigrams, 10 dimensions": lambda: baseline.predict(texts),
    }
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    for description, predict in predictors.items():
        print_result(description, f"{max(measure_throughput(len(texts), predict) for _ in range(3)):,.0f}")
    os.sched_setaffinity(0, cores)


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    # cuDNN's attention plans each new shape, which makes the baselines far slower under dynamic padding.
    torch.backends.cuda.enable_cudnn_sdp(False)
    run_parts(__doc__, {"fine_tuning": measure_fine_tuning, "scoring": measure_scoring, "students": measure_students})
