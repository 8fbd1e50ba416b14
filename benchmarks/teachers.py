"""Teachers beyond the defaults: a larger encoder, other data sets, the published recipes, and tasks added later.

Install the baselines with `pip install -e ".[peers]"`.
"""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from support.data import Tasks, copy_lore, learn_tasks, load_tasks, open_trained_lore, sample_per_class
from support.runner import print_result, run_parts
from support.scoring import compute_f1, compute_student_f1, summarize_model
from support.timing import time_call

from ontolore import Lore
from ontolore.corpus.examples import Examples

MODELS = ("student", "cascade", "teacher")
PUBLISHED_RECIPES = ["pooled", "bbsc", "bbsc-kt"]
PUBLISHED_ENCODER = "google-bert/bert-base-uncased"
SETFIT_ENCODER = "intfloat/e5-small-v2"


def score_best_teacher(data_directory: Path, scratch_directory: Path) -> None:
    """Score amazon20 after `teach --encoder intfloat/e5-base-v2 --effort 2`: negative-class F1."""
    lore = copy_lore(open_trained_lore(data_directory, scratch_directory), scratch_directory / "best")
    lore.teach(encoder="intfloat/e5-base-v2", effort=2)
    tests = load_tasks(data_directory, "amazon20", "test")
    for model in MODELS:
        print_result(model, summarize_model(lore, tests, model, "NEG"))


def score_other_data_sets(data_directory: Path, scratch_directory: Path) -> None:
    """Score airlines and clinc150 after the default `teach`: macro-F1, mean of the tasks."""
    for data_set in ("airlines", "clinc150"):
        lore = Lore(scratch_directory / f"{data_set}-teacher")
        learn_tasks(lore, load_tasks(data_directory, data_set, "train"))
        lore.teach()
        print_result(f"{data_set}, tasks that adopted a teacher", sum(bool(task.teacher) for task in lore.tasks()))
        tests = load_tasks(data_directory, data_set, "test")
        for model in MODELS:
            print_result(f"{data_set}, {model}", summarize_model(lore, tests, model))


def score_published_recipes(data_directory: Path, scratch_directory: Path) -> None:
    """Score each published recipe's teachers with BERT-base on amazon20: negative-class F1, mean of the domains."""
    report = Lore().experiment(
        data_directory / "amazon20",
        out=scratch_directory / "published-recipes",  # with --scratch, an interrupted run resumes
        recipes=PUBLISHED_RECIPES,
        rules=["published"],
        encoder=PUBLISHED_ENCODER,
        metric="rare-f1",  # NEG is the rare class of every domain
    )
    summaries = {summary.method: summary for summary in report.summary}
    for recipe in PUBLISHED_RECIPES:
        print_result(recipe, f"{100 * summaries[recipe].rare_f1:.2f}")
    for note in report.notes:
        print(f"  {note}")


@dataclass(frozen=True)
class _DomainSplit:
    """The 15 Amazon domains that are learned first, and the five that are added later."""

    initial_train: Tasks
    later_train: Tasks
    later_tests: Tasks


def _split_domains(data_directory: Path) -> _DomainSplit:
    train = load_tasks(data_directory, "amazon20", "train")
    tests = load_tasks(data_directory, "amazon20", "test")
    later_names = sorted(train)[::4]
    return _DomainSplit(
        initial_train={name: examples for name, examples in train.items() if name not in later_names},
        later_train={name: train[name] for name in later_names},
        later_tests={name: tests[name] for name in later_names},
    )


def score_later_tasks(data_directory: Path, scratch_directory: Path) -> None:
    """Score Amazon domains added after `teach --effort 0.2` on 15: negative-class F1, and the time to teach each."""
    split = _split_domains(data_directory)
    initial_lore = learn_tasks(Lore(scratch_directory / "initial-domains"), split.initial_train)
    initial_lore.teach(effort=0.2)
    first_name = min(split.later_train)
    scenarios = {
        "five domains with 8 labels per class": {
            name: sample_per_class(examples, 8, seed=0) for name, examples in split.later_train.items()
        },
        "one with 100 labels per class": {first_name: sample_per_class(split.later_train[first_name], 100, seed=0)},
    }
    for description, tasks in scenarios.items():
        lore = copy_lore(initial_lore, scratch_directory / description)
        for name, examples in tasks.items():
            lore.learn(name, examples.texts, examples.labels)
        tests = {name: split.later_tests[name] for name in tasks}
        student_f1 = compute_student_f1(lore, tests, "NEG")
        seconds_per_task = time_call(lore.teach, *tasks) / len(tasks)
        teacher_summary = summarize_model(lore, tests, "teacher", "NEG")
        print_result(f"{description} (student {student_f1:.1f})", f"{teacher_summary}; {seconds_per_task:.0f} s")


def _predict_with_setfit(train: Examples, test: Examples, output_directory: Path) -> list[str]:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(SETFIT_ENCODER)
    model.model_body.max_seq_length = 256
    arguments = TrainingArguments(
        output_dir=str(output_directory), save_strategy="no", report_to="none", show_progress_bar=False
    )
    Trainer(model, arguments, Dataset.from_dict({"text": train.texts, "label": train.labels})).train()
    return list(model.predict(list(test.texts)))


def score_setfit(data_directory: Path, scratch_directory: Path) -> None:
    """Score SetFit's defaults on the five domains of later_tasks, with 8 labels per class: negative-class F1."""
    split = _split_domains(data_directory)
    scores = []
    for name, test in split.later_tests.items():
        train = sample_per_class(split.later_train[name], 8, seed=0)
        scores.append(compute_f1(test, _predict_with_setfit(train, test, scratch_directory), "NEG"))
    print_result(f"SetFit on {SETFIT_ENCODER}", fmean(scores))


PARTS = {
    "best_teacher": score_best_teacher,
    "other_sets": score_other_data_sets,
    "published_recipes": score_published_recipes,
    "later_tasks": score_later_tasks,
    "setfit": score_setfit,
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
