"""Routing, abstention, task discovery and active learning."""

import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from sklearn.metrics import roc_auc_score
from support.data import copy_lore, load_pooled_examples, load_tasks, open_trained_lore
from support.runner import print_result, run_parts
from support.scoring import compute_f1
from support.timing import time_command

from ontolore import Lore
from ontolore.corpus.examples import Examples
from ontolore.corpus.reading import read_tasks

SEED_COUNT = 5
LABELS_PER_ROUND = 50  # between two calls of `learn`
LABELS_PER_EVALUATION = 250
DISCOVERY_TRIAL_COUNT = 4
HELD_OUT_DOMAIN_COUNT = 3


def _load_traffic(data_directory: Path, data_set: str) -> tuple[list[str], list[str]]:
    """Return the test texts of all tasks of `data_set`, and the task of each text."""
    tests = load_tasks(data_directory, data_set, "test")
    texts = [text for test in tests.values() for text in test.texts]
    tasks = [name for name, test in tests.items() for _ in test.texts]
    return texts, tasks


def _compute_auroc(in_scope_scores: Any, out_of_scope_scores: Any) -> float:
    y_true = [1] * len(in_scope_scores) + [0] * len(out_of_scope_scores)
    return float(roc_auc_score(y_true, [*in_scope_scores, *out_of_scope_scores]))


def _compute_routing_accuracy(predicted_tasks: Iterable[str | None], expected_tasks: Iterable[str]) -> float:
    return 100 * fmean(actual == expected for actual, expected in zip(predicted_tasks, expected_tasks, strict=True))


def _compute_abstention_rate(predicted_tasks: Iterable[str | None]) -> float:
    return 100 * fmean(task is None for task in predicted_tasks)


def score_routing(data_directory: Path, scratch_directory: Path) -> None:
    """Route each test text to its domain, and abstain on out-of-scope texts."""
    lore = open_trained_lore(data_directory, scratch_directory, "clinc150")
    texts, domains = _load_traffic(data_directory, "clinc150")
    out_of_scope_texts = read_tasks(data_directory / "clinc150" / "out_of_scope.csv", labelled=False)[0].examples.texts
    for abstain in (False, True):
        in_scope = lore.predict(None, texts, abstain=abstain)
        out_of_scope = lore.predict(None, out_of_scope_texts, abstain=abstain)
        accuracy = _compute_routing_accuracy(in_scope.tasks, domains)
        print_result(f"clinc150, abstain={abstain}: % routed to the correct domain", accuracy)
        print_result("  % of in-scope texts with no task", _compute_abstention_rate(in_scope.tasks))
        print_result("  % of out-of-scope texts with no task", _compute_abstention_rate(out_of_scope.tasks))

    aurocs = []
    in_scope_rates = []
    out_of_scope_rates = []
    for name, test in load_tasks(data_directory, "clinc150", "test").items():
        in_scope = lore.predict(name, test.texts, abstain=True)
        out_of_scope = lore.predict(name, out_of_scope_texts, abstain=True)
        aurocs.append(_compute_auroc(in_scope.fits, out_of_scope.fits))
        in_scope_rates.append(_compute_abstention_rate(in_scope.tasks))
        out_of_scope_rates.append(_compute_abstention_rate(out_of_scope.tasks))
    print_result("out-of-scope AUROC within a domain", f"{fmean(aurocs):.3f}")
    print_result("  % abstentions on in-scope texts", fmean(in_scope_rates))
    print_result("  % abstentions on out-of-scope texts", fmean(out_of_scope_rates))

    texts, domains = _load_traffic(data_directory, "amazon20")
    predictions = open_trained_lore(data_directory, scratch_directory).predict(None, texts)
    print_result("amazon20: % routed to the correct domain", _compute_routing_accuracy(predictions.tasks, domains))


def _format_discovery_metrics(coverage: float, group_count: float, purity: float) -> str:
    return f"{coverage:.1f}% coverage, {group_count:.0f} groups, {purity:.1f}% purity"


def score_discovery(data_directory: Path, scratch_directory: Path) -> None:
    """Discover tasks in clinc150's test texts, with three domains at a time held out from the knowledge base."""
    lore = copy_lore(open_trained_lore(data_directory, scratch_directory, "clinc150"), scratch_directory / "held-out")
    texts, domains = _load_traffic(data_directory, "clinc150")
    names = sorted(set(domains))
    held_out_by_trial = [
        [names[(HELD_OUT_DOMAIN_COUNT * trial + offset) % len(names)] for offset in range(HELD_OUT_DOMAIN_COUNT)]
        for trial in range(DISCOVERY_TRIAL_COUNT)
    ]
    values = " ".join(f"(task:{name} {trial})" for trial, held_out in enumerate(held_out_by_trial) for name in held_out)
    rule = f"CONSTRUCT {{ ?s lore:forbiddenFor ?t }} WHERE {{ ?t tag:trial ?n VALUES (?s ?n) {{ {values} }} }}"
    lore.rules.add(rule, name="held-out")  # a forbidden task has no influence, so one knowledge base serves all trials

    def discover_groups(trial: int) -> list[Counter[str]]:
        return [Counter(domains[row] for row in group.rows) for group in lore.discover(texts, tags={"trial": trial})]

    metrics_by_trial = []
    for trial, held_out in enumerate(held_out_by_trial):
        groups = discover_groups(trial)
        covered_count = sum(group[domain] for group in groups for domain in held_out)
        coverage = 100 * covered_count / sum(domain in held_out for domain in domains)
        purity = 100 * sum(max(group.values()) for group in groups) / sum(group.total() for group in groups)
        metrics_by_trial.append((coverage, len(groups), purity))
        print_result(", ".join(held_out), _format_discovery_metrics(coverage, len(groups), purity))
    print_result("mean", _format_discovery_metrics(*map(fmean, zip(*metrics_by_trial, strict=True))))
    groups = discover_groups(trial=-1)
    print_result("none held out", f"{len(groups)} groups of {sum(group.total() for group in groups)} texts")


def _run_active_learning(lore: Lore, pool: Examples, label_count: int, strategy: Any, seed: int) -> None:
    """Learn `label_count` more suggested examples for the task "new". Only "informative" benefits from rounds."""
    round_size = LABELS_PER_ROUND if strategy == "informative" else label_count
    for _ in range(label_count // round_size):
        suggestions = lore.suggest("new", pool.texts, round_size, strategy=strategy, seed=seed)
        labelled = pool.take(suggestions.rows)
        lore.learn("new", labelled.texts, labelled.labels, seed=seed)


def _compare_strategies(
    initial_lore: Lore | None, scratch_directory: Path, trials: Sequence[tuple[Examples, Examples]]
) -> None:
    """Print each strategy's mean macro-F1 over `trials`. A trial is a pool and a test set; its index is its seed."""
    for strategy, evaluation_count in {"informative": 1, "random": 2, "outlier": 1}.items():
        scores_by_evaluation: list[list[float]] = [[] for _ in range(evaluation_count)]
        for seed, (pool, test) in enumerate(trials):
            kb_directory = scratch_directory / f"active-learning-{time.time_ns()}"
            with copy_lore(initial_lore, kb_directory) if initial_lore else Lore(kb_directory) as lore:
                for scores in scores_by_evaluation:
                    _run_active_learning(lore, pool, LABELS_PER_EVALUATION, strategy, seed)
                    scores.append(compute_f1(test, lore.predict("new", test.texts).labels))
            shutil.rmtree(kb_directory)
        for evaluation_number, scores in enumerate(scores_by_evaluation, 1):
            print_result(f"{strategy}, {evaluation_number * LABELS_PER_EVALUATION} labels", fmean(scores))


def _load_imdb(data_directory: Path) -> tuple[Examples, Examples]:
    return load_pooled_examples(data_directory, "imdb", "train"), load_pooled_examples(data_directory, "imdb", "test")


def score_suggestions_on_clinc(data_directory: Path, scratch_directory: Path) -> None:
    """Score `suggest` on every second domain of clinc150, in an empty knowledge base: macro-F1."""
    pools = load_tasks(data_directory, "clinc150", "train")
    tests = load_tasks(data_directory, "clinc150", "test")
    _compare_strategies(None, scratch_directory, [(pools[name], tests[name]) for name in list(pools)[::2]])


def score_suggestions_on_imdb(data_directory: Path, scratch_directory: Path) -> None:
    """Score `suggest` on imdb, in an empty knowledge base: macro-F1, mean of five seeds."""
    _compare_strategies(None, scratch_directory, [_load_imdb(data_directory)] * SEED_COUNT)


def score_suggestions_with_transfer(data_directory: Path, scratch_directory: Path) -> None:
    """Score `suggest` on imdb, after amazon20: macro-F1, mean of five seeds."""
    amazon_lore = open_trained_lore(data_directory, scratch_directory)
    _compare_strategies(amazon_lore, scratch_directory, [_load_imdb(data_directory)] * SEED_COUNT)


def score_suggestions_with_teacher(data_directory: Path, scratch_directory: Path) -> None:
    """Score a teacher on 500 suggested labels of imdb, in an empty knowledge base: one seed, 1,000 test reviews."""
    pool, full_test = _load_imdb(data_directory)
    test = full_test.take(range(1_000))
    with tempfile.TemporaryDirectory(dir=scratch_directory) as directory, Lore(Path(directory, "kb")) as lore:
        _run_active_learning(lore, pool, 500, "informative", seed=0)
        lore.teach("new", effort=0.25)
        (task,) = lore.tasks()
        model: Any = "teacher" if task.teacher else "student"
        print_result(f"macro-F1 of the {model}", compute_f1(test, lore.predict("new", test.texts, model=model).labels))


def time_commands(data_directory: Path, scratch_directory: Path) -> None:
    """Time commands on 100,000 distinct reviews, after amazon20, each in a new process."""
    lore = open_trained_lore(data_directory, scratch_directory)
    texts = load_pooled_examples(data_directory, "amazon20", "test").texts
    input_path = scratch_directory / "reviews.txt"
    input_path.write_text("\n".join(f"{texts[index % len(texts)]} {index}" for index in range(100_000)))
    with tempfile.TemporaryDirectory() as output_directory:
        commands = {
            "suggest 100, for a known task": ["suggest", input_path, "--task", "Baby", "-n", 100],
            "suggest 100, for a new task": ["suggest", input_path, "--task", "new", "-n", 100],
            "suggest 100 outliers": ["suggest", input_path, "--task", "Baby", "-n", 100, "--strategy", "outlier"],
            "predict, routed": ["predict", input_path],
            "predict --abstain": ["predict", input_path, "--task", "Baby", "--abstain"],
            "discover": ["discover", input_path, "--out", output_directory],
        }
        for description, arguments in commands.items():
            print_result(description, time_command(*arguments, "--kb", lore.folder))


PARTS = {
    "routing": score_routing,
    "discovery": score_discovery,
    "suggest_clinc": score_suggestions_on_clinc,
    "suggest_imdb": score_suggestions_on_imdb,
    "suggest_imdb_warm": score_suggestions_with_transfer,
    "suggest_teacher": score_suggestions_with_teacher,
    "times": time_commands,
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
