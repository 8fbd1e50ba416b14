"""Accuracy and speed of the main workflow on the public data sets, with baselines."""

import shutil
import timeit
from pathlib import Path
from statistics import fmean

from support.baselines import fit_tfidf_baseline
from support.data import copy_lore, learn_tasks, load_tasks, open_trained_lore, sample_trials
from support.runner import print_result, run_parts
from support.scoring import compute_f1, compute_pipeline_f1, compute_student_f1, summarize_model
from support.timing import time_command

from ontolore import Lore
from ontolore.corpus.reading import read_tasks

GENERAL_TERMS_QUERY = "SELECT ?word ?concept { ?term lore:text ?word ; lore:generallySignals/skos:prefLabel ?concept }"


def time_learn_command(data_directory: Path, scratch_directory: Path) -> None:
    """Time an `ontolore learn` process on amazon20."""
    kb_directory = scratch_directory / "amazon20"
    shutil.rmtree(kb_directory, ignore_errors=True)
    task_files = (data_directory / "amazon20" / "train").iterdir()
    print_result("time and peak memory", time_command("learn", *task_files, "--kb", kb_directory))


def time_other_commands(data_directory: Path, scratch_directory: Path) -> None:
    """Time the other commands on amazon20, each in a new process."""
    lore = copy_lore(open_trained_lore(data_directory, scratch_directory), scratch_directory / "commands")
    texts = load_tasks(data_directory, "amazon20", "test")["Baby"].texts
    single_review_file = scratch_directory / "one.txt"
    single_review_file.write_text(texts[0])
    many_reviews_file = scratch_directory / "many.txt"
    many_reviews_file.write_text("\n".join((texts * 1000)[:100_000]))
    rule_file = scratch_directory / "rule.rq"
    rule_file.write_text("CONSTRUCT { task:GPS lore:forbiddenFor task:Baby } WHERE {}")
    commands = {
        "tasks": ["tasks"],
        "predict, one review": ["predict", single_review_file, "--task", "Baby"],
        "predict, 100,000 reviews": ["predict", many_reviews_file, "--task", "Baby"],
        "query": ["query", "SELECT ?word { ?t lore:text ?word ; a lore:DomainDependent }"],
        "why": ["why", "Flashlight", "--source", "Projector"],
        "learn, a 21st domain": ["learn", data_directory / "amazon20" / "test" / "Baby.txt", "--task", "new"],
        "rules add, which retrains one task": ["rules", "add", rule_file],
        "check": ["check"],
    }
    for description, arguments in commands.items():
        print_result(description, time_command(*arguments, "--kb", lore.folder))

    lore.predict("Baby", texts)  # warm-up
    loop_count = 5
    seconds = min(timeit.repeat(lambda: [lore.predict("Baby", text) for text in texts], number=loop_count, repeat=5))
    print_result("Lore.predict, one review (microseconds)", 1e6 * seconds / loop_count / len(texts))


def score_students(data_directory: Path, scratch_directory: Path) -> None:
    """Score students and baselines on amazon20: negative-class F1, mean of the domains."""
    train = load_tasks(data_directory, "amazon20", "train")
    tests = load_tasks(data_directory, "amazon20", "test")
    lore = open_trained_lore(data_directory, scratch_directory)
    print_result("Ontolore's students", summarize_model(lore, tests, "student", "NEG"))
    small_lore = learn_tasks(Lore(scratch_directory / "small"), train, learner="small-student")
    print_result("Ontolore's 100 KB students", summarize_model(small_lore, tests, "student", "NEG"))
    print_result("TF-IDF, pooled", compute_pipeline_f1(fit_tfidf_baseline(train.values()), tests, "NEG"))

    output_directory = scratch_directory / "lnb"
    shutil.rmtree(output_directory, ignore_errors=True)
    report = Lore().experiment(
        data_directory / "amazon20",
        out=output_directory,
        preset="hong2020",
        learners=["lnb"],
        orders=0,
        keep_repeats=True,
    )
    print_result("LNB", 100 * report.summary[0].rare_f1)


def score_general_terms(data_directory: Path, scratch_directory: Path) -> None:
    """Compare amazon20's general terms with the opinion lexicon."""
    lexicon = read_tasks(data_directory / "opinion_lexicon.csv")[0].examples
    lexicon_entries = set(zip(lexicon.texts, lexicon.labels, strict=True))
    general_terms = list(open_trained_lore(data_directory, scratch_directory).query(GENERAL_TERMS_QUERY))
    shared_terms = [tuple(row) for row in general_terms if row.word in lexicon.texts]
    print_result("general terms, and those in the lexicon", f"{len(general_terms)}, {len(shared_terms)}")
    print_result("% of those with the same polarity", 100 * fmean(entry in lexicon_entries for entry in shared_terms))


def score_few_labels(data_directory: Path, scratch_directory: Path) -> None:
    """Score a new Amazon domain with 8 labels per class, after the other 19: negative-class F1, five samples."""
    train = load_tasks(data_directory, "amazon20", "train")
    tests = load_tasks(data_directory, "amazon20", "test")
    trials, trial_origins = sample_trials(train, count_per_class=8, seed_count=5)
    trial_tests = {trial: tests[origin] for trial, origin in trial_origins.items()}
    lore = copy_lore(open_trained_lore(data_directory, scratch_directory), scratch_directory / "few-labels")
    learn_tasks(lore, trials, trial_origins)
    print_result("Ontolore", compute_student_f1(lore, trial_tests, "NEG"))

    target_only_scores = []
    for trial, test in trial_tests.items():
        baseline = fit_tfidf_baseline([trials[trial]])
        target_only_scores.append(compute_f1(test, baseline.predict(test.texts), "NEG"))
    print_result("TF-IDF, alone", fmean(target_only_scores))

    source_only_scores = []
    for target, test in tests.items():
        baseline = fit_tfidf_baseline(examples for name, examples in train.items() if name != target)
        source_only_scores.append(compute_f1(test, baseline.predict(test.texts), "NEG"))
    print_result("TF-IDF, the sources only", fmean(source_only_scores))


def score_other_data_sets(data_directory: Path, scratch_directory: Path) -> None:
    """Score the other data sets by macro-F1, mean of the tasks: Ontolore; TF-IDF alone; TF-IDF pooled."""
    for data_set in ("airlines", "chinese", "clinc150", "imdb"):
        train = load_tasks(data_directory, data_set, "train")
        tests = load_tasks(data_directory, data_set, "test")
        use_characters = data_set == "chinese"
        student_f1 = compute_student_f1(learn_tasks(Lore(scratch_directory / data_set), train), tests)
        target_only_scores = []
        for name, test in tests.items():
            baseline = fit_tfidf_baseline([train[name]], use_characters=use_characters)
            target_only_scores.append(compute_f1(test, baseline.predict(test.texts)))
        pooled_f1 = "-"
        if data_set in ("airlines", "chinese"):  # the tasks of the other data sets share no labels
            baseline = fit_tfidf_baseline(train.values(), use_characters=use_characters)
            pooled_f1 = f"{compute_pipeline_f1(baseline, tests):.1f}"
        print_result(data_set, f"{student_f1:.1f}; {fmean(target_only_scores):.1f}; {pooled_f1}")


def score_teacher(data_directory: Path, scratch_directory: Path) -> None:
    """Time an `ontolore teach` process on amazon20, and score the models: negative-class F1."""
    lore = copy_lore(open_trained_lore(data_directory, scratch_directory), scratch_directory / "teacher")
    tests = load_tasks(data_directory, "amazon20", "test")
    print_result("time and peak memory", time_command("teach", "--kb", lore.folder))
    teachers = [task.teacher for task in lore.tasks() if task.teacher]
    print_result("teachers stored, and tasks that adopted one", f"{len(set(teachers))}, {len(teachers)}")
    for model in ("student", "cascade", "teacher"):
        print_result(model, summarize_model(lore, tests, model, "NEG"))


PARTS = {
    "speed": time_learn_command,
    "commands": time_other_commands,
    "students": score_students,
    "general_terms": score_general_terms,
    "few_labels": score_few_labels,
    "other_sets": score_other_data_sets,
    "teacher": score_teacher,
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
