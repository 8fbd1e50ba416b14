"""The published learners on amazon20, through `experiment`: negative-class F1, mean of the domains."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from support.data import load_pooled_examples
from support.runner import print_result, run_parts
from support.timing import time_command

from ontolore import Lore
from ontolore.learners.vectors.embeddings import cache_embeddings, embed_texts

COUNT_LEARNERS = ["nb-t", "nb-s", "nb-st", "lsc", "lnb", "nb-t:smoothing=1", "nb-st:smoothing=1"]
VECTOR_LEARNERS = ["knn", "shepard", "mtl", "ebnn"]
ENCODER = "intfloat/e5-small-v2"


def _compare_learners(data_directory: Path, learners: list[str], **options: Any) -> None:
    with tempfile.TemporaryDirectory() as output_directory:
        report = Lore().experiment(
            data_directory / "amazon20",
            out=output_directory,
            learners=learners,
            rules=["published"],
            metric="rare-f1",
            orders=0,
            **options,
        )
    for summary in report.summary:
        target_only_f1 = "-" if summary.alone is None else f"{100 * summary.alone:.2f}"
        print_result(summary.method, f"{100 * summary.rare_f1:.2f}; alone {target_only_f1}; gain {summary.gain}")


def _preload_embeddings(data_directory: Path, scratch_directory: Path) -> None:
    """Fill the embedding cache from a file in `scratch_directory`, which the first call creates."""
    texts = [
        text for split in ("train", "test") for text in load_pooled_examples(data_directory, "amazon20", split).texts
    ]
    embeddings_path = scratch_directory / "amazon20-vectors.npy"
    if not embeddings_path.exists():
        np.save(embeddings_path, embed_texts(ENCODER, texts))
    cache_embeddings(ENCODER, texts, np.load(embeddings_path))


def score_count_learners(data_directory: Path, _scratch_directory: Path) -> None:
    """Score the count-based learners, with the papers' features and stop words."""
    _compare_learners(data_directory, COUNT_LEARNERS, features="paper")


def score_count_learners_with_duplicates(data_directory: Path, _scratch_directory: Path) -> None:
    """Score the count-based learners on the papers' exact training rows, some of which duplicate a test text."""
    _compare_learners(data_directory, COUNT_LEARNERS, features="paper", keep_repeats=True)


def score_vector_learners_with_few_labels(data_directory: Path, scratch_directory: Path) -> None:
    """Score the vector learners, with 16 labels for the target."""
    _preload_embeddings(data_directory, scratch_directory)
    _compare_learners(data_directory, VECTOR_LEARNERS, encoder=ENCODER, labels=16)


def score_vector_learners(data_directory: Path, scratch_directory: Path) -> None:
    """Score the vector learners, with all labels."""
    _preload_embeddings(data_directory, scratch_directory)
    _compare_learners(data_directory, VECTOR_LEARNERS, encoder=ENCODER)


def time_experiment_command(data_directory: Path, _scratch_directory: Path) -> None:
    """Time an `ontolore experiment` process with the five count-based learners."""
    command = ["experiment", data_directory / "amazon20", "--preset", "hong2020"]
    for description, options in {"alone, on arrival and after all": [], "with --orders 0": ["--orders", 0]}.items():
        with tempfile.TemporaryDirectory() as output_directory:
            print_result(description, time_command(*command, "--out", output_directory, *options))


PARTS = {
    "papers_features": score_count_learners,
    "papers_rows": score_count_learners_with_duplicates,
    "vectors_few_labels": score_vector_learners_with_few_labels,
    "vectors_all_labels": score_vector_learners,
    "speed": time_experiment_command,
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
