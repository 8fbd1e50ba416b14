"""Builds the grants for an experiment's targets with the production gate, in a temporary knowledge base."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path

from ontolore.corpus.count_updates import update_counts
from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant
from ontolore.kb.knowledge_base import KnowledgeBase, Transaction
from ontolore.kb.records import Decision, RuleRecord
from ontolore.reasoner.optional_rules import RULE_SETS, load_rule_set
from ontolore.supervisor.experiments.plan import TrialKey
from ontolore.supervisor.experiments.settings import ExperimentSettings
from ontolore.supervisor.experiments.splits import Split
from ontolore.supervisor.gate.catalogue import open_catalogue
from ontolore.supervisor.gate.evaluator import GateEvaluator
from ontolore.supervisor.gate.grants import build_grant
from ontolore.supervisor.gate.label_pairing import pair_labels
from ontolore.supervisor.gate.shortlist import Candidate, Shortlist, TaskProfile
from ontolore.supervisor.operations.rules import RuleManager
from ontolore.supervisor.progress import ignore_progress
from ontolore.supervisor.training.ingestion import stage_task_inputs
from ontolore.supervisor.transactions.change import Change, open_transaction

# The gate ignores the tasks whose `arrival` commit is later than the target's `horizon` commit.
_VISIBLE_COMMIT = 1
_HIDDEN_COMMIT = 2


@dataclass(frozen=True)
class TrialInputs:
    """The training data for one `TrialKey`, which all learners share.

    Attributes:
        examples: The target's training examples.
        counts: Their term counts.
        grant: The gate's grant.
        similarity: The similarity of each past task that the gate assessed.
    """

    examples: Examples
    counts: Counts
    grant: Grant
    similarity: dict[str, float]


class _ExhaustiveGateEvaluator(GateEvaluator):
    """Assesses every permitted task with paired labels, as the papers assume, instead of only the shortlist."""

    def _build_shortlist(self, target: str, permitted: list[TaskProfile]) -> Shortlist:
        shortlist = super()._build_shortlist(target, permitted)
        candidates = {candidate.name: candidate for candidate in shortlist.candidates}
        for source in permitted:
            pairing = pair_labels(source.labels_with_examples, shortlist.labels)
            if pairing.labels:
                candidates[source.name] = Candidate(source.name, pairing.labels, pairing.matched_count)
        return replace(shortlist, candidates=tuple(candidates.values()))


def load_rules(names: Sequence[str]) -> list[RuleRecord]:
    """Load and validate an experiment's rules.

    Args:
        names: Names of bundled rule sets, and paths of rule files.

    Returns:
        Those rules and the built-in ones.

    Raises:
        InputError: If a file is unreadable or a rule is invalid.
    """
    bundled_rules = [rule for name in names if name in RULE_SETS for rule in load_rule_set(name)]
    paths = [Path(name) for name in names if name not in RULE_SETS]
    with _open_temporary_kb(bundled_rules) as kb:
        if paths:
            # `force` accepts unknown task names, because this knowledge base has no tasks.
            RuleManager(kb, ignore_progress).add(*paths, force=True)
        with kb.begin_read() as store:
            return list(store.get_rules().values())


def put_rules(kb: KnowledgeBase, rules: Sequence[RuleRecord]) -> None:
    """Commit `rules` to `kb` without validating them, and create `kb` if it does not exist."""
    with open_transaction(kb, ignore_progress, create=True) as change:
        for rule in rules:
            change.store.put_rule(rule)


def get_similarities(decision: Decision) -> dict[str, float]:
    """Return the similarity of each source that the gate assessed for `decision`."""
    return {name: evidence["similarity"] for name, evidence in decision.evidence.items()}


def iter_trial_inputs(
    split: Split, trial_keys: Sequence[TrialKey], rules: Sequence[RuleRecord], settings: ExperimentSettings
) -> Iterator[tuple[TrialKey, TrialInputs]]:
    """Evaluate the gate for some trials of one split. The tasks are staged but never indexed, as nothing queries them.

    Args:
        split: The training data.
        trial_keys: The targets and their past tasks.
        rules: The result of `load_rules`.
        settings: The experiment's options.

    Yields:
        Each key, in sorted order, with its training data.
    """
    with _open_temporary_kb(rules) as kb, kb.begin_write() as store:
        _stage_tasks(store, split, list(split.task_inputs), settings.past_labels, settings.seed)
        if settings.labels == settings.past_labels:
            yield from _evaluate_trials(store, split, sorted(trial_keys), settings)
            return
        # A task has another number of labels as the target than as a past task, so each target is staged again.
        for target, target_keys in groupby(sorted(trial_keys), key=lambda trial_key: trial_key.task):
            _stage_tasks(store, split, [target], settings.labels, settings.seed)
            yield from _evaluate_trials(store, split, list(target_keys), settings)
            _stage_tasks(store, split, [target], settings.past_labels, settings.seed)


@contextmanager
def _open_temporary_kb(rules: Sequence[RuleRecord]) -> Iterator[KnowledgeBase]:
    with tempfile.TemporaryDirectory(prefix="ontolore-") as directory:
        kb = KnowledgeBase(Path(directory))
        with closing(kb.database):
            put_rules(kb, rules)
            yield kb


def _stage_tasks(store: Transaction, split: Split, tasks: Sequence[str], max_labelled: int | None, seed: int) -> None:
    task_inputs = [split.sample_task_input(name, max_labelled, seed) for name in tasks]
    stage_task_inputs(Change(store), task_inputs, replace_examples=True)


def _evaluate_trials(
    store: Transaction, split: Split, trial_keys: Sequence[TrialKey], settings: ExperimentSettings
) -> Iterator[tuple[TrialKey, TrialInputs]]:
    with open_catalogue(store) as catalogue:
        catalogue.validate_comparison_types([rule for rule in catalogue.gate.program.plan.rules if not rule.is_axiom])
        evaluator = _ExhaustiveGateEvaluator(catalogue) if "published" in settings.rules else GateEvaluator(catalogue)
        task_cache = evaluator.task_cache

        @cache
        def load_training_data(name: str, max_labelled: int | None) -> tuple[Examples, Counts]:
            """Return a task's examples and counts. The store deduplicates texts, but the papers count every row."""
            examples = task_cache.get_examples(name)
            counts = task_cache.get_counts(name)
            if not (settings.keep_repeats or settings.features == "paper"):
                return examples, counts
            input_texts = split.sample_task_input(name, max_labelled, settings.seed).examples.texts
            return _restore_duplicates(examples, counts, input_texts)

        for trial_key in trial_keys:
            _hide_other_tasks(store, trial_key)
            decision = evaluator.evaluate_gate(trial_key.task).decision
            grant = build_grant(task_cache, trial_key.task, decision)
            sources = []
            for source in grant.sources:
                source_examples, source_counts = load_training_data(source.name, settings.past_labels)
                sources.append(replace(source, examples=source_examples.select_labelled(), counts=source_counts))
            grant = replace(grant, sources=tuple(sources))
            examples, counts = load_training_data(trial_key.task, settings.labels)
            yield trial_key, TrialInputs(examples, counts, grant, get_similarities(decision))


def _hide_other_tasks(store: Transaction, trial_key: TrialKey) -> None:
    """Make only the trial's target and past tasks visible to the gate."""
    visible_tasks = {trial_key.task, *trial_key.past}
    for name, task in list(store.tasks.items()):
        arrival = _VISIBLE_COMMIT if name in visible_tasks else _HIDDEN_COMMIT
        store.put_task(replace(task, arrival=arrival, horizon=_VISIBLE_COMMIT))


def _restore_duplicates(examples: Examples, counts: Counts, input_texts: Sequence[str]) -> tuple[Examples, Counts]:
    """Add copies of the deduplicated `examples`, so that each text occurs as often as in `input_texts`."""
    occurrences = Counter(input_texts)
    duplicates = examples.take(row for row, text in enumerate(examples.texts) for _ in range(occurrences[text] - 1))
    if not duplicates.texts:
        return examples, counts
    all_examples = Examples(examples.texts + duplicates.texts, examples.labels + duplicates.labels)
    return all_examples, update_counts(counts, duplicates, Examples())
