import csv
import json
import random
import re
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel
from sklearn.metrics import accuracy_score, f1_score

from ontolore.corpus.examples import Examples
from ontolore.corpus.reading import read_tasks
from ontolore.errors import InputError, RuleError, StoreError
from ontolore.interfaces.cli import main
from ontolore.learners.registry import LEARNERS
from ontolore.learners.teacher import training
from ontolore.learners.teacher.model import Teacher
from ontolore.supervisor.experiments import teacher_trials, trial_runner
from ontolore.supervisor.experiments.data_directory import read_task_orders
from ontolore.supervisor.experiments.learner_trials import TrialResult, count_confusion
from ontolore.supervisor.experiments.plan import build_task_orders, plan_measurements
from ontolore.supervisor.experiments.result_cache import open_result_cache
from ontolore.supervisor.experiments.run import run_experiment
from ontolore.supervisor.experiments.statistics import TaskResults, compute_metrics, estimate_mean
from ontolore.supervisor.gate import shortlist

SAMPLE = Path(str(files("ontolore.corpus"))) / "sample"
TINY_ENCODER = "google/bert_uncased_L-2_H-128_A-2"


@pytest.fixture(autouse=True)
def prepare_directory(tmp_path, monkeypatch, request):
    """Change to the test's directory, and skip the plots unless the test's name contains "report"."""
    monkeypatch.chdir(tmp_path)
    if "report" not in request.node.name:
        monkeypatch.setattr("ontolore.supervisor.experiments.report_files._render_plots", lambda _: [])


@pytest.fixture
def spy(monkeypatch):
    """Register the learner `spy`, and return the examples and grant of each of its calls."""
    calls = []

    def train(examples, grant, **options):
        calls.append((examples, grant))
        return LEARNERS["nb-st"](examples, grant, **options)

    monkeypatch.setitem(LEARNERS, "spy", train)
    return calls


@pytest.fixture
def trials(monkeypatch):
    """Return a list that receives every learner trial that runs."""
    recorded_trials = []
    run_learner_trial = trial_runner.run_learner_trial

    def record_trial(trial):
        recorded_trials.append(trial)
        return run_learner_trial(trial)

    monkeypatch.setattr(trial_runner, "run_learner_trial", record_trial)
    return recorded_trials


def create_reviews(name, size=12, labels=("good", "bad")):
    words = ["great sturdy", "awful flimsy"]
    return [(f"{words[row % 2]} {name} {'x' * (row + 1)}", labels[row % 2]) for row in range(size)]


def write_csv(path, rows, *tags):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        header = ["text", "label", "owner"][: 2 + len(tags)]
        csv.writer(file).writerows([header, *([*row, *tags] for row in rows)])


def write_tasks(*names):
    for name in names:
        write_csv(f"data/train/{name}.csv", create_reviews(name))
        write_csv(f"data/test/{name}.csv", create_reviews(f"new {name}", 4))
    return "data"


def remove_case_and_spaces(texts):
    return {"".join(text.lower().split()) for text in texts}


def get_sources_by_target(calls):
    return {grant.target: sorted(source.name for source in grant.sources) for _, grant in calls if grant.sources}


def run_cli(capsys, *arguments, expected_status=0):
    with pytest.raises(SystemExit) as exit_info:
        main(["experiment", *map(str, arguments)])
    captured = capsys.readouterr()
    assert exit_info.value.code == expected_status, captured.err
    return captured.err if expected_status else captured.out


# Train/test isolation


def test_experiment_scores_match_evaluate(lore):
    report = run_experiment(SAMPLE, orders=0)
    lore.learn_from(*sorted((SAMPLE / "train").iterdir()))
    for row in report.tasks:
        test = read_tasks(SAMPLE / "test" / f"{row.task}.csv")[0].examples
        evaluation = lore.evaluate(row.task, test.texts, test.labels)
        assert (row.accuracy, row.macro_f1) == (evaluation.accuracy, evaluation.macro_f1)
    assert [row.task for row in report.tasks] == ["flashlights", "headphones"]
    assert report.tasks[0].gain > 0.2


def write_overlapping_tasks():
    """Copy three test texts of `a` to training data (its own, another task's, unlabelled). Return all test texts."""
    write_tasks("a", "b")
    first, second, third, _ = create_reviews("new a", 4)
    write_csv("data/train/a.csv", [*create_reviews("a", 24), first])
    write_csv(
        "data/train/b.csv", [*create_reviews("b", 24), (second[0].upper().replace(" ", "  "), "bad"), (third[0], "")]
    )
    return remove_case_and_spaces(text for name in "ab" for text, _ in create_reviews(f"new {name}", 4))


@pytest.mark.parametrize("options", [{}, {"folds": 3}, {"labels": 6, "past_labels": 8}, {"features": "paper"}])
def test_experiment_hides_test_texts_from_learners(options, trials):
    write_overlapping_tasks()
    report = run_experiment("data", learners="nb-st", rules="published", **options)
    assert any(trial.grant.sources for trial in trials)
    for trial in trials:
        for training_data in (trial, *trial.grant.sources):
            assert not remove_case_and_spaces(training_data.examples.texts) & remove_case_and_spaces(trial.test.texts)
            assert training_data.counts.documents.sum() == len(training_data.examples.select_labelled())
    assert report.repeats >= 1
    assert f"Left out {report.repeats} training row" in str(report)


def test_experiment_keep_repeats_warns(spy):
    test_texts = write_overlapping_tasks()
    report = run_experiment("data", learners="spy", keep_repeats=True, orders=0)
    assert (
        len(test_texts & remove_case_and_spaces(text for examples, _ in spy for text in examples.texts))
        == report.repeats
        == 3
    )
    assert "the scores are overestimated" in str(report)


def test_experiment_hides_test_texts_from_teachers(monkeypatch):
    test_texts = write_overlapping_tasks()
    training_texts = []
    train = training.train_teacher
    compute_logits = Teacher.logits
    teach = teacher_trials.teach.teach_tasks
    write_csv("more.csv", [(create_reviews("new b", 1)[0][0], ""), ("a text of no task", "")])

    def record_training(examples, grant, **options):
        training_texts.extend(
            text for part in (examples, *(source.examples for source in grant.sources)) for text in part.texts
        )
        return train(examples, grant, **options)

    def record_logits(teacher, texts, **options):
        training_texts.extend(texts)
        return compute_logits(teacher, texts, **options)

    def record_teaching(*arguments):
        """Record the texts that the teacher scores before the test, for calibration or distillation."""
        with monkeypatch.context() as patch:
            patch.setattr(Teacher, "logits", record_logits)
            return teach(*arguments)

    monkeypatch.setattr(training, "train_teacher", record_training)
    monkeypatch.setattr(teacher_trials.teach, "teach_tasks", record_teaching)
    report = run_experiment(
        "data", recipes="pooled", encoder=TINY_ENCODER, unlabelled="more.csv", rules="published", effort=0.1
    )
    assert {"a text of no task", *(text for text, _ in create_reviews("b", 24))} <= {*training_texts}
    assert not remove_case_and_spaces(training_texts) & test_texts
    assert report.repeats == 4
    teacher, student = report.summary
    assert (teacher.method, student.method, student.accuracy) == ("pooled", "pooled (student)", 1)
    assert teacher.model_bytes > 10**6 > student.model_bytes  # the teacher is scored even though the student is perfect
    assert not list(Path(report.folder).glob("scratch-*"))


def test_experiment_nb_student_uses_soft_labels(monkeypatch):
    calls = []
    method = LEARNERS["nb-student"]

    def record_call(examples, grant, **options):
        calls.append((options.get("smoothing"), grant.soft_labels and grant.soft_labels.texts))
        return method.train(examples, grant, **options)

    monkeypatch.setitem(LEARNERS, "nb-student", replace(method, train=record_call))
    write_csv("data/train/a.csv", [*create_reviews("a", 40), ("a text with no label", "")])
    write_csv("data/test/a.csv", create_reviews("new", 4))
    (row,) = run_experiment("data", recipes="nb-student", encoder=TINY_ENCODER, effort=0.01, smoothing=2).summary
    smoothing, soft_labelled_texts = calls[-1]
    assert row.method == "nb-student (taught)"
    assert smoothing == 2
    assert "a text with no label" in soft_labelled_texts


def test_experiment_folds_are_stratified(spy):
    write_csv("data/a.csv", [*create_reviews("a", 15), ("no label", "")])
    report = run_experiment("data", learners="spy", orders=0)
    assert [row["test_texts"] for row in report.trials if row["stage"] == "final"] == [3] * 5
    assert all("no label" in examples.texts and examples.labels.count("bad") in (5, 6) for examples, _ in spy)
    assert all(sum(text in examples.texts for examples, _ in spy) == 4 for text, _ in create_reviews("a", 15))


def test_experiment_limits_labelled_examples(spy):
    run_experiment(write_tasks("a", "b"), learners="spy", labels=4, past_labels=10, rules="published")
    assert {tuple(sorted(examples.labels)) for examples, _ in spy} == {("bad", "bad", "good", "good")}
    assert {len(source.examples) for _, grant in spy for source in grant.sources} == {10}


def test_experiment_grants_only_past_tasks(spy):
    write_tasks("a", "b", "c", "d")
    Path("data/orders.txt").write_text("d b a c\n")
    report = run_experiment("data", learners="spy", targets="a", past=[1], rules="published")
    source_sets = ["".join(sorted(source.name for source in grant.sources)) for _, grant in spy]
    assert sorted(source_sets) == ["", "bcd", "bd", "d"]
    assert [point.past_tasks for point in report.curve if point.kind == "all tasks"] == [0, 1, 3]
    orders = build_task_orders([[*"dbac"]], "abcd", 3, seed=1)
    assert orders[0] == [*"dbac"] != orders[1] != orders[2] == build_task_orders([[*"dbac"]], "abcd", 3, 1)[2]


def test_experiment_omits_gain_without_alone_model():
    target_only, source_only = run_experiment(
        write_tasks("a", "b"), learners=["nb-t", "nb-s"], rules="published"
    ).summary
    assert (target_only.alone, source_only.macro_f1) == (1, 1)
    assert (source_only.alone, source_only.gain, source_only.forward_transfer, source_only.backward_transfer) == (
        None,
    ) * 4


# The data directory


@pytest.mark.parametrize("line", ['c "b b" a', "c, b b, a ,", "c\tb b\tleft out\ta ", '\ufeff# Mine\r\n"c";"b b";"a"'])
def test_read_task_orders_detects_separator(line, tmp_path):
    Path("orders.txt").write_text(f"{line}\n\n", "utf-8")
    assert read_task_orders(tmp_path, ["a", "b b", "c"]) == [["c", "b b", "a"]]


@pytest.mark.parametrize("line", ["a B", "a b b", "a\nb"])
def test_read_task_orders_rejects_incomplete_order(line, tmp_path):
    Path("orders.txt").write_text(f"b a\n{line}\n")
    with pytest.raises(InputError, match=r"line 2: .* omits or repeats b\."):
        read_task_orders(tmp_path, ["a", "b"])


def test_experiment_selects_stop_words(trials):
    assert "318 stop words of scikit-learn" in str(run_experiment(write_tasks("a"), preset="hong2020", learners="nb-t"))
    (spec,) = {trial.learner for trial in trials}
    assert " the " in spec
    trials.clear()
    Path("data/stopwords.txt").write_text("# Awful words\nThe;a\n")
    assert "2 stop words of stopwords.txt" in str(run_experiment("data", learners=["nb-t:features=paper", "lnb"]))
    assert {trial.learner for trial in trials} == {"nb-t:features=paper,stop-words=a the", "lnb"}


def test_experiment_warns_of_unread_test_data():
    write_tasks("a", "b")
    Path("data/test").rename("data/Test")
    Path("data/Test/b.csv").rename("data/Test/b.xls")
    write_csv("data/Test/a.csv", create_reviews("new", 4, ("1", "bad")))
    report = str(run_experiment("data", learners="nb-t"))
    assert all(part in report for part in ("its own split", "Not read: Test/b.xls.", "no training example: 1 (a)."))
    Path("data/train").rename("data/training")
    for name in ("train", "test"):
        write_csv(f"flat/{name}.csv", create_reviews(name))
    for directory in ("data", "flat"):
        with pytest.raises(InputError, match="has test data, but no train/"):
            run_experiment(directory)


def test_experiment_accepts_fewer_texts_than_folds():
    write_csv("data/a.csv", create_reviews("a", 4))
    report = run_experiment("data", learners="nb-t", targets="a", orders=0)
    assert [row["test_texts"] for row in report.trials if row["stage"] == "final"] == [1] * 4


# Rules


def test_experiment_published_rules_grant_all_permitted(spy, monkeypatch):
    for name, owner in {"a": "acme", "b": "public", "flipped": "public", "private": "zenith"}.items():
        write_csv(
            f"data/train/{name}.csv",
            create_reviews(name, 40, ("bad", "good") if name == "flipped" else ("good", "bad")),
            owner,
        )
    write_csv("data/test/a.csv", create_reviews("new", 4), "acme")
    run_experiment("data", learners="spy", tag_columns="owner", orders=0)
    assert get_sources_by_target(spy) == {"a": ["b"]}
    monkeypatch.setattr(shortlist, "MAX_CANDIDATES", 1)
    run_experiment("data", learners="spy", tag_columns="owner", orders=0, rules="published")
    assert get_sources_by_target(spy) == {"a": ["b", "flipped"]}
    assert not spy[-1][1].blocked


def test_experiment_applies_user_rules(spy, write):
    rule = write("no-b.rq", '# No.\nCONSTRUCT { ?s lore:forbiddenFor ?t } WHERE { ?s lore:name "b" . ?t a lore:Task }')
    run_experiment(write_tasks("a", "b", "c"), learners="spy", rules=["published", rule], orders=0)
    assert get_sources_by_target(spy) == {"a": ["c"], "b": ["a", "c"], "c": ["a"]}
    unused_rule = write("unused.rq", rule.read_text().replace("lore:name", "tag:sector"))
    assert "the tag sector, which no task has" in str(
        run_experiment("data", learners="nb-t", rules=unused_rule, orders=0)
    )
    with pytest.raises(RuleError, match="lore:forbiddenFor"):
        run_experiment("data", rules=write("typo.rq", rule.read_text().replace("forbiddenFor", "forbidenFor")))


# Statistics


def test_task_results_computes_transfer_and_forgetting():
    correct_counts = {"": 5, "c": 7, "cd": 9, "bcd": 8}  # of ten texts, by past tasks
    results = {}
    for measurement in plan_measurements("abcd", "a", ["cadb"], [2], include_alone=True):
        correct_count = correct_counts["".join(measurement.trial_key.past)]
        results[measurement] = [TrialResult([("y", "y", correct_count), ("y", "n", 10 - correct_count)], sources=0)]
    score = TaskResults(results, "y", "accuracy").build_task_score("any")
    values = score.alone, score.gain, score.forward_transfer, score.backward_transfer, score.forgetting
    assert values == pytest.approx((0.5, 0.3, 0.2, 0.1, 0.1))


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abcd")), min_size=1))
def test_compute_metrics_matches_sklearn(pairs):
    y_true, y_pred = zip(*pairs, strict=True)
    expected = {
        "accuracy": accuracy_score(y_true, y_pred),
        "macro-f1": f1_score(y_true, y_pred, labels=sorted({*y_true}), average="macro"),
        "rare-f1": f1_score(y_true, y_pred, labels=[y_true[0]], average="macro"),
    }
    assert compute_metrics(count_confusion(Examples(y_true, y_true), y_pred), y_true[0]) == pytest.approx(expected)


def test_estimate_mean_matches_paired_t_test():
    generator = random.Random(0)
    first, second = ([generator.random() for _ in range(7)] for _ in range(2))
    estimate = estimate_mean(
        first_value - second_value for first_value, second_value in zip(first, second, strict=True)
    )
    interval = ttest_rel(first, second).confidence_interval()
    assert (estimate.mean - estimate.margin, estimate.mean + estimate.margin) == pytest.approx(tuple(interval))


# Resuming


def test_experiment_resumes_after_interrupt(spy):
    def interrupt(stage, done, total):
        if done == 3:
            raise KeyboardInterrupt

    options = {"learners": "spy", "rules": "published", "folds": 2}
    uninterrupted = run_experiment(write_tasks("a", "b"), out="uninterrupted", **options)
    trial_count = len(spy)
    with pytest.raises(KeyboardInterrupt):
        run_experiment("data", progress=interrupt, **options)
    resumed = run_experiment("data", **options)
    assert len(spy) == 2 * trial_count
    assert resumed.curve == uninterrupted.curve
    assert "spy kept results from an earlier run" not in str(uninterrupted)
    assert "spy kept results from an earlier run" in str(resumed)
    run_experiment("data", out="uninterrupted", **options | {"learners": ["spy", "nb-t"]})
    assert len(spy) == 2 * trial_count


def test_experiment_rejects_changed_configuration():
    run_experiment(write_tasks("a", "b"), learners="nb-t", out="out")
    for change, option_name in [
        ({"seed": 1}, "seed"),
        ({"smoothing": 1}, "smoothing"),
        ({"rules": "published"}, "rules"),
    ]:
        with pytest.raises(InputError, match=f"differs in: {option_name}"):
            run_experiment("data", learners="nb-t", out="out", **change)
    write_csv("data/test/b.csv", create_reviews("newer", 4))
    with pytest.raises(InputError, match="differs in: data"):
        run_experiment("data", learners="nb-t", out="out")
    with open_result_cache(Path("busy"), {}), pytest.raises(StoreError, match="another experiment is running"):
        run_experiment("data", learners="nb-t", out="busy")


# The command


def test_experiment_report_is_self_contained_and_escaped(capsys, monkeypatch):
    names = ["=1+1", "<script>$x^$ 苦情"]
    monkeypatch.setenv("ONTOLORE_KB", "unused_kb")
    output = json.loads(
        run_cli(capsys, write_tasks(*names), "--learner", "nb-t,nb-s:smoothing=1", "--out", "out", "--json")
    )
    page = Path("out/report.html").read_text("utf-8")
    assert page.count("<svg") == 3
    assert "<script" not in page
    assert "&lt;script&gt;$x^$ 苦情</text>" in page
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:href|src)="([^"]*)', page))
    with Path("out/tasks.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["task"] for row in rows} == {"'=1+1", names[1]}
    assert output["summary"][0]["macro_f1"] == fmean(float(row["macro_f1"]) for row in rows[:2])
    assert not Path("unused_kb").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "not a directory"),
        (["amazon20"], "Run fetch amazon20"),
        (["data", "--learner", "lbn"], "no learner lbn"),
        (["data", "--recipe", "bert"], "no recipe bert"),
        (["data", "--preset", "hong"], "Choose from: hong2020"),
        (["data", "--task", "c"], "no task c"),
        (["data", "--target", "c"], "no task c"),
        (["data", "--folds", "1"], "--folds takes a whole number from 2"),
        (["data", "--past", "2"], "at most 1 others"),
        (["data", "--past", "few"], "Cannot read --past"),
        (["data", "--learner", "lnb", "--smoothing", "0"], "smoothing cannot be"),
        (["data", "--rules", "publishd"], "publishd"),
        (["data", "--out", "data"], "holds files that no experiment wrote"),
    ],
)
def test_experiment_rejects_invalid_options(arguments, message, capsys, monkeypatch):
    monkeypatch.setenv("ONTOLORE_CACHE", "cache")
    write_tasks("a", "b")
    assert message in run_cli(capsys, *arguments, expected_status=2)
    assert [path.name for path in Path().iterdir()] == ["data"]


def test_experiment_reproduces_published_score(shared_data):
    report = run_experiment(shared_data / "amazon20", preset="hong2020", learners="lnb", orders=0, keep_repeats=True)
    assert {(row.rare_label, row.sources) for row in report.tasks} == {("NEG", 19)}
    assert (report.summary[0].rare_f1, report.repeats) == (pytest.approx(0.6418, abs=0.003), 30)


def test_rules_add_accepts_published_set(lore):
    lore.learn("flipped", *zip(*create_reviews("flipped", 40, ("bad", "good")), strict=True))
    assert not lore.learn("a", *zip(*create_reviews("a", 40), strict=True)).granted
    outcome = lore.rules.add("published")
    assert (outcome.shifts[0].gained, outcome.warnings) == (["flipped"], [])
    assert lore.rules.test("published").passed
