"""The gate's effect on accuracy on the public data sets, and the cost of reasoning."""

import random
import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import rdflib
from rdflib.plugins.sparql import prepareQuery
from support.baselines import fit_tfidf_baseline
from support.data import (
    DATA_SETS,
    Tasks,
    concatenate_examples,
    copy_lore,
    flip_labels,
    learn_tasks,
    load_tasks,
    open_trained_lore,
    sample_trials,
)
from support.runner import print_result, run_parts
from support.scoring import compute_pipeline_f1, compute_student_f1

from ontolore import Lore
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant
from ontolore.kb.documents import ASSERTED_KINDS
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.rdf.ntriples import serialize_ntriples
from ontolore.kb.sparql.sandbox import Sandbox, open_sandbox
from ontolore.learners.base import TrainingResult
from ontolore.learners.metrics import compute_macro_f1
from ontolore.learners.registry import LEARNERS
from ontolore.learners.student.train import train_student
from ontolore.reasoner.engine import Engine
from ontolore.reasoner.program import Plan
from ontolore.supervisor.gate.catalogue import load_gate

BAD_TASK_COUNT = 6
BOOTSTRAP_SAMPLE_COUNT = 4000
SIGNIFICANCE_LEVEL = 0.05
TERM_RULES = ("general-terms", "domain-dependent-terms", "contradicted-terms")
REJECTION_RULES = ("opposite-cues", "few-labels-opposite-allies")
# These run for one target at a time. Over all tasks at once, rdflib would need minutes for them.
PER_TARGET_RULES = ("contradicted-terms", "stated-polarities")
FORBID_ALL_RULE = """# No task is a source.
CONSTRUCT { ?s lore:forbiddenFor ?t } WHERE { ?s a lore:Task . ?t a lore:Task }"""
ALLOW_ALL_RULE = """# Every source applies.
CONSTRUCT { ?s lore:appliesTo ?t } WHERE { ?a lore:source ?s ; lore:target ?t }"""


@dataclass(frozen=True)
class _NoisyData:
    """14 unmodified Amazon domains, and six bad tasks of each kind: "flipped", "shuffled" and "unrelated"."""

    clean_train: Tasks
    clean_tests: Tasks
    bad_tasks: dict[str, Tasks]


def _shuffle_labels(examples: Examples) -> Examples:
    return replace(examples, labels=tuple(random.Random(0).sample(examples.labels, len(examples))))


def _relabel_intents_as_sentiment(examples: Examples) -> Examples:
    negative_intents = examples.classes[:3]
    return replace(examples, labels=tuple("NEG" if label in negative_intents else "POS" for label in examples.labels))


def _build_noisy_data(data_directory: Path) -> _NoisyData:
    train = load_tasks(data_directory, "amazon20", "train")
    tests = load_tasks(data_directory, "amazon20", "test")
    intent_tasks = list(load_tasks(data_directory, "clinc150", "train").items())[:BAD_TASK_COUNT]
    bad_names = random.Random(0).sample(sorted(train), BAD_TASK_COUNT)
    return _NoisyData(
        clean_train={name: examples for name, examples in train.items() if name not in bad_names},
        clean_tests={name: examples for name, examples in tests.items() if name not in bad_names},
        bad_tasks={
            "flipped": {name: flip_labels(train[name]) for name in bad_names},
            "shuffled": {name: _shuffle_labels(train[name]) for name in bad_names},
            "unrelated": {name: _relabel_intents_as_sentiment(examples) for name, examples in intent_tasks},
        },
    )


def score_with_bad_sources(data_directory: Path, scratch_directory: Path) -> None:
    """Score 14 Amazon domains with 6 bad tasks by negative-class F1: all labels; 16 per class; pooled TF-IDF."""
    data = _build_noisy_data(data_directory)
    trials, trial_origins = sample_trials(data.clean_train, count_per_class=16, seed_count=2)
    trial_tests = {trial: data.clean_tests[origin] for trial, origin in trial_origins.items()}
    for kind, bad_tasks in {"no bad tasks": {}, **data.bad_tasks}.items():
        train = data.clean_train | bad_tasks
        lore = learn_tasks(Lore(scratch_directory / kind), train)
        all_labels_f1 = compute_student_f1(lore, data.clean_tests, "NEG")
        learn_tasks(lore, trials, trial_origins)
        few_labels_f1 = compute_student_f1(lore, trial_tests, "NEG")
        baseline_f1 = compute_pipeline_f1(fit_tfidf_baseline(train.values()), data.clean_tests, "NEG")
        print_result(kind, f"{all_labels_f1:.1f}; {few_labels_f1:.1f}; {baseline_f1:.1f}")


def _compute_gains(
    transfer_lore: Lore, isolated_lore: Lore, task: str, test: Examples, rng: np.random.Generator
) -> tuple[float, list[float]]:
    """Return a task's macro-F1 with transfer minus that without: on the test set, and on each bootstrap sample."""
    transfer_predictions = transfer_lore.predict(task, test.texts)
    y_true = np.array([transfer_predictions.classes.index(label) for label in test.labels])
    y_transfer = transfer_predictions.scores.argmax(axis=1)
    y_isolated = isolated_lore.predict(task, test.texts).scores.argmax(axis=1)

    def compute_gain(indices: np.ndarray) -> float:
        transfer_f1 = compute_macro_f1(y_true[indices], y_transfer[indices])
        return transfer_f1 - compute_macro_f1(y_true[indices], y_isolated[indices])

    bootstrap_samples = rng.integers(len(test), size=(BOOTSTRAP_SAMPLE_COUNT, len(test)))
    return compute_gain(np.arange(len(test))), [compute_gain(indices) for indices in bootstrap_samples]


def measure_negative_transfer(data_directory: Path, scratch_directory: Path) -> None:
    """Score all tasks and a flipped one by macro-F1: in one knowledge base, and without transfer."""
    train: Tasks = {}
    tests_by_data_set = {}
    for data_set in DATA_SETS:
        train |= load_tasks(data_directory, data_set, "train")
        tests_by_data_set[data_set] = load_tasks(data_directory, data_set, "test")
    train["contrary"] = flip_labels(train["Baby"])
    tests_by_data_set["flipped"] = {"contrary": flip_labels(tests_by_data_set["amazon20"]["Baby"])}
    transfer_lore = learn_tasks(Lore(scratch_directory / "transfer"), train)
    isolated_lore = Lore(scratch_directory / "isolated")
    isolated_lore.rules.add(FORBID_ALL_RULE, name="alone")
    learn_tasks(isolated_lore, train)

    rng = np.random.default_rng(0)
    losses = []
    significant_loss_count = 0
    for data_set, tests in tests_by_data_set.items():
        transfer_f1 = compute_student_f1(transfer_lore, tests)
        isolated_f1 = compute_student_f1(isolated_lore, tests)
        print_result(data_set, f"{transfer_f1:.1f}, {isolated_f1:.1f}")
        for task, test in tests.items():
            gain, bootstrap_gains = _compute_gains(transfer_lore, isolated_lore, task, test, rng)
            if gain < 0:
                losses.append(f"{task} {100 * gain:.1f}")
                if np.quantile(bootstrap_gains, 1 - SIGNIFICANCE_LEVEL / len(train)) < 0:
                    significant_loss_count += 1
    print_result(f"lower than without transfer, of {len(train)}", ", ".join(losses) or "none")
    print_result("of which significant (paired bootstrap, Bonferroni, 5%)", significant_loss_count)


def _train_without_polarities(examples: Examples, grant: Grant, **options: Any) -> TrainingResult:
    ablated_grant = replace(grant, votes=(), general={}, domain_dependent=frozenset(), blocked=frozenset())
    return train_student(examples, ablated_grant, **options)


def _train_without_evidence(examples: Examples, grant: Grant, **options: Any) -> TrainingResult:
    sources = tuple(replace(source, similarity=1.0) for source in grant.sources)
    return train_student(examples, replace(grant, sources=sources), **options)


@dataclass(frozen=True)
class _Ablation:
    added_rule: str = "similar-tasks"
    removed_rules: tuple[str, ...] = ()
    learner: str | None = None


def score_ablations(data_directory: Path, scratch_directory: Path) -> None:
    """Score 14 Amazon domains with 6 flipped ones, with one component disabled at a time: negative-class F1."""
    data = _build_noisy_data(data_directory)
    LEARNERS.update({"without polarities": _train_without_polarities, "without evidence": _train_without_evidence})
    ablations = {
        "no gate, and no evidence": _Ablation(ALLOW_ALL_RULE, REJECTION_RULES, learner="without evidence"),
        "no gate": _Ablation(ALLOW_ALL_RULE, REJECTION_RULES),
        "no sources": _Ablation(FORBID_ALL_RULE),
        "no polarities": _Ablation(learner="without polarities"),
        "no term rules": _Ablation(removed_rules=TERM_RULES),
        "everything": _Ablation(),
    }
    for description, ablation in ablations.items():
        lore = Lore(scratch_directory / description)
        lore.rules.add(ablation.added_rule, name="variant")
        if ablation.removed_rules:
            lore.rules.remove(*ablation.removed_rules)
        learn_tasks(lore, data.clean_train | data.bad_tasks["flipped"], learner=ablation.learner)
        print_result(description, compute_student_f1(lore, data.clean_tests, "NEG"))


def _time_sandbox_requests(lore: Lore, examples: Examples) -> float:
    """Learn a new task, and return the seconds spent in requests to the SPARQL sandbox."""
    request_seconds = []
    send_request = Sandbox._send_request

    def send_timed_request(*args: Any, **kwargs: Any) -> Any:
        start_time = time.perf_counter()
        response = send_request(*args, **kwargs)
        request_seconds.append(time.perf_counter() - start_time)
        return response

    with patch.object(Sandbox, "_send_request", send_timed_request):
        lore.learn("new", examples.texts, examples.labels)
    return sum(request_seconds)


def _infer_with_rdflib(graph: rdflib.Graph, plan: Plan) -> tuple[int, float]:
    """Run each rule of `plan` once, in order. Return the number of new triples, and the seconds excluding parsing."""
    rules = (*plan.rules, *plan.typing_rules)
    queries = [prepareQuery(f"CONSTRUCT {{ {' '.join(rule.head)} }} WHERE {rule.build_body()}") for rule in rules]
    initial_size = len(graph)
    start_time = time.perf_counter()
    for query in queries:
        graph += graph.query(query).graph
    return len(graph) - initial_size, time.perf_counter() - start_time


def time_reasoning(data_directory: Path, scratch_directory: Path) -> None:
    """Time reasoning on amazon20, in seconds."""
    amazon_lore = open_trained_lore(data_directory, scratch_directory)
    train = load_tasks(data_directory, "amazon20", "train")
    tests = load_tasks(data_directory, "amazon20", "test")
    seconds_per_task = []
    for name in list(tests)[:5]:
        lore = copy_lore(amazon_lore, scratch_directory / f"with {name}")
        seconds_per_task.append(_time_sandbox_requests(lore, concatenate_examples([train[name], tests[name]])))
    print_result("rules and checks for one new task, including graph loading", f"{median(seconds_per_task):.2f}")

    with KnowledgeBase(amazon_lore.folder).begin_read() as store:
        triples = store.documents.get_all_triples(*ASSERTED_KINDS)
        plan = load_gate(store).program.plan.filter_rules(lambda rule: rule.name not in PER_TARGET_RULES)
    with open_sandbox(triples) as sandbox:
        start_time = time.perf_counter()
        inferred_count = len(Engine(sandbox).run_plan(plan))
        seconds = time.perf_counter() - start_time
    rdflib_graph = rdflib.Graph().parse(data=serialize_ntriples(triples), format="nt")
    rdflib_count, rdflib_seconds = _infer_with_rdflib(rdflib_graph, plan)
    print_result(
        f"all inferences from {len(triples):,} triples: Ontolore; rdflib", f"{seconds:.2f}; {rdflib_seconds:.2f}"
    )
    print_result("  inferred triples", f"{inferred_count:,}; {rdflib_count:,}")


PARTS = {
    "bad_sources": score_with_bad_sources,
    "no_harm": measure_negative_transfer,
    "ablation": score_ablations,
    "reasoning_time": time_reasoning,
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
