"""Triage's verdicts and advice after amazon20, and the time of a triage and of a correction."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import Any

from support.data import (
    OPPOSITE_LABELS,
    copy_lore,
    flip_labels,
    learn_tasks,
    load_pooled_examples,
    load_tasks,
    open_trained_lore,
)
from support.runner import print_result, run_parts
from support.scoring import compute_f1
from support.timing import time_call

from ontolore import Lore

MIN_GAIN = 1.0  # the increase in macro-F1 points from which transfer counts as a gain
HOLD_OUT_RULE = """# Simulates that the task named by the tag has not been learned.
CONSTRUCT { ?source lore:forbiddenFor ?target } WHERE { ?target tag:without ?name . ?source lore:name ?name }"""


def _count_verdicts(results: Iterable[Any]) -> dict[str, int]:
    return dict(Counter(result.verdict for result in results))


def triage_known_tasks(data_directory: Path, scratch_directory: Path) -> None:
    """Triage each Amazon domain's test set after all 20: with labels, without labels, and with flipped labels."""
    lore = open_trained_lore(data_directory, scratch_directory)
    tests = load_tasks(data_directory, "amazon20", "test")
    labelled_match_count = sum(lore.triage(test.texts, test.labels).task == name for name, test in tests.items())
    print_result(f"known, and the correct domain (of {len(tests)})", labelled_match_count)
    unlabelled_match_count = sum(lore.triage(test.texts).task == name for name, test in tests.items())
    print_result("the same without labels", unlabelled_match_count)
    flipped_results = (lore.triage(test.texts, flip_labels(test).labels) for test in tests.values())
    print_result("flipped", _count_verdicts(flipped_results))


def triage_novel_tasks(data_directory: Path, scratch_directory: Path) -> None:
    """Triage each test set of clinc150 and chinese after amazon20: with labels; without labels."""
    lore = open_trained_lore(data_directory, scratch_directory)
    for data_set in ("clinc150", "chinese"):
        tests = load_tasks(data_directory, data_set, "test").values()
        labelled_verdicts = _count_verdicts(lore.triage(test.texts, test.labels) for test in tests)
        unlabelled_verdicts = _count_verdicts(lore.triage(test.texts) for test in tests)
        print_result(data_set, f"{labelled_verdicts}; {unlabelled_verdicts}")


def triage_related_tasks(data_directory: Path, scratch_directory: Path) -> None:
    """Triage each Amazon domain's test set after the other 19."""
    lore = copy_lore(open_trained_lore(data_directory, scratch_directory), scratch_directory / "related")
    tests = load_tasks(data_directory, "amazon20", "test")
    lore.rules.add(HOLD_OUT_RULE, name="without")
    labelled_results = (lore.triage(test.texts, test.labels, tags={"without": name}) for name, test in tests.items())
    print_result("with labels", _count_verdicts(labelled_results))
    unlabelled_results = (lore.triage(test.texts, tags={"without": name}) for name, test in tests.items())
    print_result("without labels", _count_verdicts(unlabelled_results))


def check_advice(data_directory: Path, scratch_directory: Path) -> None:
    """Triage imdb and each airline after amazon20: the verdict; the expected gain; macro-F1 alone and with sources."""
    train = load_tasks(data_directory, "imdb", "train") | load_tasks(data_directory, "airlines", "train")
    tests = load_tasks(data_directory, "imdb", "test") | load_tasks(data_directory, "airlines", "test")
    train["imdb, 200 labels"] = train["imdb"].take(range(200))
    tests["imdb, 200 labels"] = tests["imdb"]
    transfer_lore = copy_lore(open_trained_lore(data_directory, scratch_directory), scratch_directory / "advice")
    results = {name: transfer_lore.triage(examples.texts, examples.labels) for name, examples in train.items()}
    trial_origins = {name: name for name in train}  # so that none of these tasks is a source of another
    learn_tasks(transfer_lore, train, trial_origins)
    isolated_lore = learn_tasks(Lore(scratch_directory / "advice-alone"), train, trial_origins)
    for name, test in tests.items():
        isolated_f1 = compute_f1(test, isolated_lore.predict(name, test.texts).labels)
        transfer_f1 = compute_f1(test, transfer_lore.predict(name, test.texts).labels)
        has_gain = transfer_f1 - isolated_f1 >= MIN_GAIN
        result = results[name]
        advice = "a gain" if result.gain_expected else "no gain"
        outcome = "correct" if result.gain_expected == has_gain else "INCORRECT"
        print_result(name, f"{result.verdict}; {advice}; {isolated_f1:.1f}, {transfer_f1:.1f}: {outcome}")


def time_triage_and_corrections(data_directory: Path, scratch_directory: Path) -> None:
    """Time calls on amazon20 in a running process: the median of five, in seconds."""
    lore = copy_lore(open_trained_lore(data_directory, scratch_directory), scratch_directory / "timings")
    train = load_tasks(data_directory, "amazon20", "train")
    names = list(train)[:6]
    lore.refresh(*names)

    def correct_and_predict(task: str, index: int) -> None:
        text = train[task].texts[index]
        corrected_label = OPPOSITE_LABELS[str(train[task].labels[index])]
        lore.learn(task, [text], [corrected_label])
        if lore.predict(task, text).labels != [corrected_label]:
            raise SystemExit(f"Task {task} does not predict the corrected label of example {index}.")

    correct_and_predict(names[0], 0)  # loads the compiled code
    first_seconds = median(time_call(correct_and_predict, name, 0) for name in names[1:])
    print_result("a task's first correction, and the prediction", f"{first_seconds:.2f}")
    later_seconds = median(time_call(correct_and_predict, names[-1], index) for index in range(1, 6))
    print_result("its later corrections", f"{later_seconds:.2f}")

    reviews = load_pooled_examples(data_directory, "amazon20", "test")
    for kind, labels in {"labelled": reviews.labels[:1_000], "unlabelled": None}.items():
        seconds = median(time_call(lore.triage, reviews.texts[:1_000], labels) for _ in range(5))
        print_result(f"triage of 1,000 {kind} reviews", f"{seconds:.2f}")


PARTS = {
    "known": triage_known_tasks,
    "novel": triage_novel_tasks,
    "related": triage_related_tasks,
    "advice": check_advice,
    "timings": time_triage_and_corrections,
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
