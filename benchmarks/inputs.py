"""How time and memory grow with the size of each kind of input, and the time to learn large tasks. Linux only."""

import csv
import multiprocessing
import random
import resource
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median

import psutil
from support.baselines import fit_tfidf_baseline
from support.data import (
    OPPOSITE_LABELS,
    concatenate_examples,
    copy_lore,
    load_pooled_examples,
    load_tasks,
    open_trained_lore,
    sample_per_class,
)
from support.runner import print_result, run_parts
from support.synthetic_data import generate_reviews
from support.timing import sum_cpu_seconds, sum_peak_kibibytes, time_call, time_command

from ontolore import Lore
from ontolore.corpus.examples import Examples

type Operation = Callable[[Lore], object]

TINY_TASK = Examples(("good tea", "so good", "bad tea", "so bad"), ("positive", "positive", "negative", "negative"))
TURTLE_PREFIX = "@prefix ex: <https://example.org/> .\n"


def _create_tiny_knowledge_base(scratch_directory: Path) -> Path:
    """Create a knowledge base with the task "tiny", and load all code that learning needs into this process."""
    kb_directory = scratch_directory / "inputs"
    shutil.rmtree(kb_directory, ignore_errors=True)
    with Lore(kb_directory) as lore:
        lore.learn("tiny", TINY_TASK.texts, TINY_TASK.labels)
        lore.learn("english", ["this is the best", "it is not for me"] * 9, ["yes", "no"] * 9, dry_run=True)
        lore.explain("tiny", "good")
    return kb_directory


def _print_cost_by_size(
    description: str, kb_directory: Path, sizes: Iterable[int], build_operation: Callable[[int], Operation]
) -> None:
    """Print the CPU time and the added peak memory at each size, measured in a fork on a copy of the knowledge base."""
    context = multiprocessing.get_context("fork")
    costs = []
    for size in sizes:
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_measure_operation, args=(kb_directory, build_operation(size), sender))
        child.start()
        sender.close()
        cpu_seconds, added_bytes = receiver.recv()
        child.join()
        costs.append(f"{size:,}: {cpu_seconds:.2f} s, {added_bytes / 1e6:.0f} MB")
    print_result(description, "; ".join(costs))


def _measure_operation(kb_directory: Path, operation: Operation, sender: Connection) -> None:
    """Run `operation`, and send the CPU seconds and peak bytes that it added to this process and its children."""
    process = psutil.Process()

    def get_cpu_seconds() -> float:
        cpu_times = process.cpu_times()
        terminated_children_seconds = cpu_times.children_user + cpu_times.children_system
        return time.process_time() + terminated_children_seconds + sum_cpu_seconds(process.children())

    lore = copy_lore(Lore(kb_directory), kb_directory.with_name("measured"))
    lore.query("ASK {}")  # starts the SPARQL sandbox
    initial_bytes = process.memory_info().rss + 1024 * sum_peak_kibibytes(process.children())
    initial_cpu_seconds = get_cpu_seconds()
    operation(lore)
    cpu_seconds = get_cpu_seconds() - initial_cpu_seconds
    peak_bytes = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + sum_peak_kibibytes(process.children()))
    sender.send((cpu_seconds, max(peak_bytes - initial_bytes, 0)))


def _build_learn_operation(examples: Examples) -> Operation:
    return lambda lore: lore.learn("new", examples.texts, examples.labels)


def _build_text_operation(method: str, full_text: str, length: int) -> Operation:
    text = full_text[:length]
    if method == "learn":
        return _build_learn_operation(Examples((*TINY_TASK.texts, text), (*TINY_TASK.labels, "positive")))
    return lambda lore: getattr(lore, method)("tiny", text)


def measure_text_length(data_directory: Path, scratch_directory: Path) -> None:
    """Measure `learn`, `predict` and `explain` by the number of characters in one text."""
    kb_directory = _create_tiny_knowledge_base(scratch_directory)
    rng = random.Random(0)
    max_length = 10**6
    chinese_text = "".join(load_pooled_examples(data_directory, "chinese", "train").texts)
    texts = {
        "prose": " ".join(load_pooled_examples(data_directory, "imdb", "train").texts),
        "one word": "".join(rng.choices("abcdeFG", k=max_length)),
        "punctuation": "".join(rng.choices("!?.,:;-()'\"", k=max_length)),
        "Chinese": chinese_text * (1 + max_length // len(chinese_text)),
        "accents on one letter": "a" + "\u0301\u0316" * max_length,
    }
    for kind, text in texts.items():
        for method in ("learn", "predict", "explain"):
            build_operation = partial(_build_text_operation, method, text)
            _print_cost_by_size(f"{method}, {kind}", kb_directory, (max_length // 10, max_length), build_operation)


def measure_example_count(data_directory: Path, scratch_directory: Path) -> None:
    """Measure `learn` by the number of reviews."""
    reviews = generate_reviews(data_directory, 20_000)
    kb_directory = _create_tiny_knowledge_base(scratch_directory)
    _print_cost_by_size(
        "reviews", kb_directory, (2_000, 20_000), lambda count: _build_learn_operation(reviews.take(range(count)))
    )


def _generate_intent_task(texts_by_intent: list[list[str]], label_count: int, example_count: int) -> Examples:
    """Reuse the intents cyclically as labels, and append a word that distinguishes each reuse."""
    texts = []
    labels = []
    for label_index in range(label_count):
        intent_copy, intent_index = divmod(label_index, len(texts_by_intent))
        intent_texts = texts_by_intent[intent_index]
        for example_index in range(example_count // label_count):
            text_copy, text_index = divmod(example_index, len(intent_texts))
            texts.append(f"{intent_texts[text_index]} team{intent_copy} case{text_copy}")
            labels.append(f"intent {label_index}")
    return Examples(tuple(texts), tuple(labels))


def measure_label_count(data_directory: Path, scratch_directory: Path) -> None:
    """Measure `learn` by the number of labels: clinc150's intents, and copies of them that each add one word."""
    texts_by_intent = [
        [text for text, label in zip(task.texts, task.labels, strict=True) if label == intent]
        for task in load_tasks(data_directory, "clinc150", "train").values()
        for intent in task.classes
    ]

    def build_single_task_operation(label_count: int) -> Operation:
        return _build_learn_operation(_generate_intent_task(texts_by_intent, label_count, 7_500))

    def build_transfer_operation(label_count: int) -> Operation:
        source = _generate_intent_task(texts_by_intent, label_count, 6_000)
        target = source.take(range(0, len(source), 2))

        def learn_both_tasks(lore: Lore) -> None:
            lore.learn("new", source.texts, source.labels)
            lore.learn("second", target.texts, target.labels)

        return learn_both_tasks

    kb_directory = _create_tiny_knowledge_base(scratch_directory)
    label_counts = (15, 150, 1_500)
    _print_cost_by_size("7,500 examples", kb_directory, label_counts, build_single_task_operation)
    _print_cost_by_size(
        "6,000 examples, and a second task that uses them", kb_directory, label_counts, build_transfer_operation
    )


def _build_query_operation(pattern: str, item_template: str, separator: str, item_count: int) -> Operation:
    items = separator.join(item_template.format(index) for index in range(item_count))
    query = f"SELECT * {{ {pattern.format(items)} }}"
    return lambda lore: lore.query(query)


def measure_query_size(_data_directory: Path, scratch_directory: Path) -> None:
    """Measure `query` by the number of values or branches."""
    kb_directory = _create_tiny_knowledge_base(scratch_directory)
    for description, pattern, item_template, separator, size in (
        ("VALUES", "?t lore:name ?name VALUES ?name {{ {} }}", '"w{}"', " ", 10_000),
        ("UNION", "{}", '{{ ?t lore:name "w{}" }}', " UNION ", 1_000),
        ("||", "?t lore:name ?name FILTER({})", '?name = "w{}"', " || ", 1_000),
    ):
        build_operation = partial(_build_query_operation, pattern, item_template, separator)
        _print_cost_by_size(description, kb_directory, (size, 10 * size), build_operation)


def _build_import_operation(path: Path, header: str, format_line: Callable[[int], str], line_count: int) -> Operation:
    path.write_text(header + "\n".join(map(format_line, range(1, line_count + 1))))
    return lambda lore: lore.import_(path)


def measure_import_size(_data_directory: Path, scratch_directory: Path) -> None:
    """Measure `import` by the number of lines."""
    kb_directory = _create_tiny_knowledge_base(scratch_directory)
    for description, size, file_name, header, format_line in (
        ("facts", 10_000, "facts.ttl", TURTLE_PREFIX, lambda n: f"ex:product{n} ex:madeBy ex:maker{n // 10} ."),
        ("terms with a class", 2_000, "brands.ttl", TURTLE_PREFIX, lambda n: f"term:brand{n} a ex:Brand ."),
        ("a class hierarchy", 500, "classes.ttl", TURTLE_PREFIX, lambda n: f"ex:C{n} rdfs:subClassOf ex:C{n // 8} ."),
        ("a lexicon", 2_000, "lexicon.csv", "term,label\n", lambda n: f"word{n},{TINY_TASK.classes[n % 2]}"),
    ):
        build_operation = partial(_build_import_operation, scratch_directory / file_name, header, format_line)
        _print_cost_by_size(description, kb_directory, (size, 10 * size), build_operation)


def time_large_task(data_directory: Path, scratch_directory: Path) -> None:
    """Time an `ontolore learn` process on 200,000 reviews, and then on 100 that may use them as a source."""
    kb_directory = scratch_directory / "large"
    shutil.rmtree(kb_directory, ignore_errors=True)
    tasks = {
        "200,000 reviews": generate_reviews(data_directory, 200_000),
        "100 reviews after them": sample_per_class(load_tasks(data_directory, "amazon20", "train")["Baby"], 50, seed=0),
    }
    for name, examples in tasks.items():
        csv_path = scratch_directory / f"{name}.csv"
        with csv_path.open("w", encoding="utf-8", newline="") as csv_file:
            writer = csv.writer(csv_file)
            writer.writerow(["text", "label"])
            writer.writerows(zip(examples.texts, examples.labels, strict=True))
        print_result(name, time_command("learn", csv_path, "--kb", kb_directory))


def time_next_domain(data_directory: Path, scratch_directory: Path) -> None:
    """Time a 21st Amazon domain in a running process, and refitting the pooled TF-IDF baseline: medians of three."""
    train = load_tasks(data_directory, "amazon20", "train")
    tests = list(load_tasks(data_directory, "amazon20", "test").values())
    amazon_lore = open_trained_lore(data_directory, scratch_directory)
    timings = defaultdict(list)
    for trial in range(4):  # the first is a warm-up
        examples = concatenate_examples(tests[4 * trial : 4 * trial + 4])  # as large as one domain's training set
        lore = copy_lore(amazon_lore, scratch_directory / f"next-{trial}")
        corrected_label = OPPOSITE_LABELS[str(examples.labels[0])]
        timings["Ontolore"].append(time_call(lore.learn, "new", examples.texts, examples.labels))
        timings["scikit-learn"].append(time_call(fit_tfidf_baseline, [*train.values(), examples]))
        timings["a correction of one label"].append(time_call(lore.learn, "new", examples.texts[:1], [corrected_label]))
    for description, seconds in timings.items():
        print_result(description, f"{median(seconds[1:]):.2f} s")


PARTS = {
    "text_length": measure_text_length,
    "examples": measure_example_count,
    "labels": measure_label_count,
    "queries": measure_query_size,
    "imports": measure_import_size,
    "large_task": time_large_task,
    "next_domain": time_next_domain,
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
