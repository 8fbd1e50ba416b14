"""Clusters the texts that fit no task into candidate tasks. Only `Discovery.record` writes to the knowledge base."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ontolore.corpus.readers.table import truncate_for_message
from ontolore.corpus.tokenizer import Int64Array
from ontolore.errors import InputError
from ontolore.formatting import format_count
from ontolore.kb import record_triples
from ontolore.kb.documents import DocumentKind
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.learners.open_world.clustering import cluster_outliers, find_distinctive_terms
from ontolore.paths import to_path
from ontolore.supervisor.gate.tags import Tags
from ontolore.supervisor.gate.temporary_task import sample_past_texts
from ontolore.supervisor.inference.routing import TaskRouter
from ontolore.supervisor.open_world.labelling_csv import format_labelling_csv, write_labelling_csv
from ontolore.supervisor.open_world.text_pool import TextPool
from ontolore.supervisor.progress import ignore_progress
from ontolore.supervisor.results import ChangeResult, Report

if TYPE_CHECKING:
    from ontolore.supervisor.transactions.change import Change

# An in-scope text is not clustered if it fits its task better than half of the task's own texts do.
_CLEAR_FIT_THRESHOLD = 0.5
# A cluster's terms must be distinctive against this many input texts, and as many texts of the existing tasks.
_MAX_BACKGROUND_TEXTS = 2_000
_MAX_TERM_TEXTS_PER_CLUSTER = 500
_EXAMPLES_PER_GROUP = 3
_MAX_EXAMPLE_LENGTH = 300
_MAX_NAME_WORDS = 3
_MAX_NAME_WORD_LENGTH = 16


class KnowledgeBaseHandle(Protocol):
    """An object that names the directory of a knowledge base, such as a `Lore`."""

    @property
    def folder(self) -> Path:
        """The directory."""


@dataclass(frozen=True)
class CandidateTask:
    """A cluster of texts that could become a task.

    Attributes:
        name: A name that is safe for a file, and that no task has.
        terms: Its distinctive terms, most distinctive first.
        examples: The first three of `texts`.
        texts: Its distinct texts, most typical first.
        rows: The input row of each text, from 0.
        file: The CSV file that `Discovery.write` wrote for it, or None.
    """

    name: str
    terms: list[str]
    examples: list[str]
    texts: list[str]
    rows: list[int]
    file: str | None = None


@dataclass(frozen=True, repr=False)
class Discovery(Report):
    """The candidate tasks among some texts. Iteration yields the items of `groups`.

    Attributes:
        groups: The candidate tasks, largest first.
        texts: The number of distinct input texts.
        unfit: How many of those are out of the scope of their best task.
    """

    groups: list[CandidateTask]
    texts: int
    unfit: int

    def __iter__(self) -> Iterator[CandidateTask]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self.groups)

    def __str__(self) -> str:
        candidates = "no candidate task"
        if self.groups:
            clustered_count = sum(len(group.texts) for group in self.groups)
            candidates = f"{format_count(len(self), 'candidate task')}, with {format_count(clustered_count, 'text')}"
        lines = [f"{self.unfit:,} of {format_count(self.texts, 'text')} fit no task. Found {candidates}."]
        for group in self.groups:
            text_count = format_count(len(group.texts), "text")
            lines += ["", f"{group.file or group.name}: {text_count}; {', '.join(group.terms)}"]
            lines += [f"  {_format_example(text)}" for text in group.examples]
        return "\n".join(lines)

    def write(self, folder: str | os.PathLike[str]) -> Discovery:
        """Write a CSV file for each group, with an empty `label` column to fill in and pass to `learn`.

        Args:
            folder: A new or empty directory.

        Returns:
            A copy of this result in which each group has its `file`.

        Raises:
            InputError: If `folder` is not empty, or cannot be written.
        """
        directory = require_empty_directory(folder)
        if self.groups:
            try:
                directory.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"{directory} cannot be created: {error.strerror}. Check the path.") from None
        groups = []
        for group in self.groups:
            rows = ((row, text, "") for row, text in zip(group.rows, group.texts, strict=True))
            csv_text = format_labelling_csv(("row", "text", "label"), rows)
            file = write_labelling_csv(directory / f"{group.name}.csv", csv_text)
            groups.append(replace(group, file=str(file)))
        return replace(self, groups=groups)

    def record(self, lore: KnowledgeBaseHandle) -> ChangeResult:
        """Store each group's name, size and terms in the graph, replacing earlier candidates. No text is stored.

        Args:
            lore: The knowledge base to write to.

        Returns:
            A summary of the commit.

        Raises:
            StoreError: If the knowledge base is missing, locked or read-only.
        """
        from ontolore.supervisor.training.retraining import commit_and_retrain

        def stage_candidates(change: Change) -> ChangeResult:
            triples = [
                triple
                for group in self.groups
                for triple in record_triples.describe_candidate(group.name, len(group.texts), group.terms)
            ]
            change.store.documents.put_triples(DocumentKind.CANDIDATES, "", triples)
            return ChangeResult(f"Recorded {format_count(len(self), 'candidate task')} in the graph.")

        kb = KnowledgeBase(lore.folder)
        with closing(kb.database):
            return commit_and_retrain(kb, ignore_progress, stage_candidates, dry_run=False)


def require_empty_directory(directory: str | os.PathLike[str]) -> Path:
    """Check that an output directory is empty or does not exist.

    Args:
        directory: Its path.

    Returns:
        The path, with a leading `~` expanded.

    Raises:
        InputError: If the path is invalid, or is anything but an empty directory.
    """
    path = to_path(directory, "a new or empty directory")
    is_empty_directory = path.is_dir() and not any(path.glob("*"))
    if os.path.lexists(path) and not is_empty_directory:
        raise InputError(f"{path} is in use, and may hold your labels. Name a new or empty directory with --out.")
    return path


def discover_tasks(kb: KnowledgeBase, router: TaskRouter, texts: Sequence[str], tags: Tags | None) -> Discovery:
    """Cluster the texts that are out of the scope of every permitted task, with the borderline ones near them.

    Args:
        kb: The knowledge base.
        router: The router of `kb`.
        texts: The input texts.
        tags: Only the tasks that a new task with these tags may learn from are considered.

    Returns:
        A candidate task for each cluster that meets the routing policy's thresholds.

    Raises:
        InputError: If `tags` is invalid.
    """
    pool = TextPool.from_texts(texts)
    matches = router.match_tasks(pool.texts, tags)
    policy = matches.policy
    is_out_of_scope = np.array([task is None for task in matches.select_tasks(abstain=True)], np.bool_)
    candidate_indices = np.flatnonzero(is_out_of_scope | (matches.fits < _CLEAR_FIT_THRESHOLD))
    candidate_clusters = cluster_outliers(
        pool.get_texts(candidate_indices),
        is_out_of_scope[candidate_indices],
        min_outlier_fraction=policy.min_out_of_scope_fraction,
        min_cluster_size=policy.min_text_count,
    )
    clusters = [candidate_indices[cluster] for cluster in candidate_clusters]  # as indices in the pool
    with kb.begin_read() as store:
        permitted_tasks = [name for name in policy.tasks if name in store.tasks]
        past_texts = sample_past_texts(store, permitted_tasks, _MAX_BACKGROUND_TEXTS)
        used_names = {name.casefold() for name in store.tasks}
    groups = [
        CandidateTask(
            name=_reserve_name(terms, used_names),
            terms=terms,
            examples=pool.get_texts(cluster[:_EXAMPLES_PER_GROUP]),
            texts=pool.get_texts(cluster),
            rows=pool.rows[cluster].tolist(),
        )
        for cluster, terms in zip(clusters, _find_cluster_terms(pool, clusters, past_texts), strict=True)
    ]
    return Discovery(groups, texts=len(pool), unfit=int(is_out_of_scope.sum()))


def _find_cluster_terms(pool: TextPool, clusters: Sequence[Int64Array], past_texts: Sequence[str]) -> list[list[str]]:
    """Return each cluster's distinctive terms, against a sample of `pool` and against `past_texts`."""
    cluster_samples = [cluster[:_MAX_TERM_TEXTS_PER_CLUSTER] for cluster in clusters]
    background_indices = np.arange(min(len(pool), _MAX_BACKGROUND_TEXTS))
    sampled_indices = np.unique(np.concatenate([background_indices, *cluster_samples]))
    texts = [*pool.get_texts(sampled_indices), *past_texts]
    return find_distinctive_terms(texts, [np.searchsorted(sampled_indices, sample) for sample in cluster_samples])


def _format_example(text: str) -> str:
    return truncate_for_message(text) if len(text) > _MAX_EXAMPLE_LENGTH else " ".join(text.split())


def _reserve_name(terms: Sequence[str], used_names: set[str]) -> str:
    """Return a safe file name that is not in `used_names`, and add it, so that learning the file makes a new task.

    >>> _reserve_name(["../tea pot", "!", "green"], set()), _reserve_name(["tea"], {"new-tea"})
    ('new-tea-pot-green', 'new-tea-2')
    """
    words = re.findall(r"\w+", " ".join(terms))[:_MAX_NAME_WORDS]
    stem = "-".join(["new", *(word[:_MAX_NAME_WORD_LENGTH] for word in words)])
    name = stem
    number = 1
    while name.casefold() in used_names:
        number += 1
        name = f"{stem}-{number}"
    used_names.add(name.casefold())
    return name
