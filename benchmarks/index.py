"""The SPARQL index in isolation, on a synthetic graph with the shape of a learned one. It reads no data set."""

import random
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from statistics import fmean

import pyoxigraph as ox
from support.runner import print_result, run_parts

from ontolore.kb.documents import DocumentKind
from ontolore.kb.knowledge_base import KnowledgeBase, Transaction
from ontolore.ontology.names import LORE, PREFIXES, RDF, make_iri, make_literal

TASK_COUNT = 1000
REPORT_INTERVAL = 100  # tasks
VOCABULARY_SIZE = 20_000
POLARITIES_PER_TASK = 500  # of six triples each
TERM_QUERY = "SELECT ?task ?strength { ?polarity lore:term term:w5000 ; lore:task ?task ; lore:strength ?strength }"


@dataclass(frozen=True)
class _Duration:
    wall_ms: float
    cpu_ms: float

    def __add__(self, other: _Duration) -> _Duration:
        return _Duration(self.wall_ms + other.wall_ms, self.cpu_ms + other.cpu_ms)


def _measure_duration(function: Callable[[], object]) -> _Duration:
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    function()
    return _Duration(1000 * (time.perf_counter() - start_time), 1000 * (time.process_time() - start_cpu_time))


def _stage_task(transaction: Transaction, task_index: int) -> None:
    """Stage a task's polarities, and new vote totals for their terms."""
    rng = random.Random(task_index)
    task = f"task{task_index}"
    polarity_triples = []
    for word_index in rng.sample(range(VOCABULARY_SIZE), POLARITIES_PER_TASK):
        word = f"w{word_index}"
        polarity = make_iri("polarity", task, "positive", word)
        term = make_iri("term", word)
        polarity_triples += [
            (polarity, RDF.type, LORE.Polarity),
            (polarity, LORE.task, make_iri("task", task)),
            (polarity, LORE.label, make_iri("label", task, "positive")),
            (polarity, LORE.term, term),
            (polarity, LORE.strength, make_literal(round(rng.random(), 4))),
            (polarity, LORE.support, make_literal(rng.randrange(100))),
        ]
        term_triples = [
            (term, LORE.text, make_literal(word)),
            (term, LORE.votesFor, make_literal(task_index)),
            (term, LORE.strengthFor, make_literal(rng.random())),
        ]
        transaction.documents.put_triples(DocumentKind.TERM, term, term_triples)
    transaction.documents.put_triples(DocumentKind.POLARITIES, task, polarity_triples)


def _commit_task(kb: KnowledgeBase, task_index: int) -> _Duration:
    """Commit a task and then its model, as `learn` does, and return the duration of both commits."""
    with kb.begin_write(create=True) as transaction:
        _stage_task(transaction, task_index)
        task_duration = _measure_duration(lambda: transaction.commit(()))
    with kb.begin_write() as transaction:
        model = make_iri("model", f"task{task_index}")
        model_triples = [(model, LORE.seed, make_literal(seed)) for seed in range(30)]
        transaction.documents.put_triples(DocumentKind.MODEL, model, model_triples)
        model_duration = _measure_duration(lambda: transaction.commit(()))
    return task_duration + model_duration


def _print_index_statistics(kb: KnowledgeBase, task_count: int, commit_durations: list[_Duration]) -> None:
    with kb.begin_read() as store:
        snapshot = Path(kb.get_snapshot(store))
    query = _measure_duration(lambda: list(ox.Store.read_only(str(snapshot)).query(TERM_QUERY, prefixes=PREFIXES)))
    file_count = len(list(snapshot.iterdir()))
    size_by_inode = {path.stat().st_ino: path.stat().st_size for path in snapshot.parent.glob("*/*")}
    mean_wall_ms = fmean(duration.wall_ms for duration in commit_durations)
    cpu_ms = [duration.cpu_ms for duration in commit_durations]
    print_result(
        f"{task_count} tasks, {file_count} files, {sum(size_by_inode.values()) / 1e6:.0f} MB",
        f"commits {mean_wall_ms:.0f} ms, CPU {fmean(cpu_ms):.0f} (max {max(cpu_ms):.0f}); query CPU {query.cpu_ms:.0f}",
    )


def time_commits(_data_directory: Path, scratch_directory: Path) -> None:
    """Commit 1,000 tasks of 3,000 triples each, one at a time."""
    kb_directory = scratch_directory / "index"
    shutil.rmtree(kb_directory, ignore_errors=True)
    kb = KnowledgeBase(kb_directory)
    for task_indices in batched(range(TASK_COUNT), REPORT_INTERVAL, strict=False):
        durations = [_commit_task(kb, task_index) for task_index in task_indices]
        _print_index_statistics(kb, task_indices[-1] + 1, durations)


if __name__ == "__main__":
    run_parts(__doc__, {"commits": time_commits})
