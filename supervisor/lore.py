"""`Lore`, the public facade. Each method delegates to one module, which it imports on first use for a fast start-up."""

from __future__ import annotations  # or inspect.signature would evaluate the deferred imports

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, overload

from ontolore.corpus.frames import get_frame_columns, to_texts
from ontolore.errors import InconsistentError, InputError
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.supervisor.cluster.context import on_ray
from ontolore.supervisor.progress import Progress, ignore_progress
from ontolore.supervisor.queries.sparql import open_rdflib_graph, run_query
from ontolore.supervisor.queries.task_list import list_tasks
from ontolore.supervisor.text_arguments import read_texts_and_tags, reject_file_name, resolve_file_name

if TYPE_CHECKING:
    import rdflib

    from ontolore.kb.records import Role
    from ontolore.kb.sparql.results import QueryResult
    from ontolore.reasoner.proofs import Proof
    from ontolore.supervisor.experiments.results import ExperimentReport
    from ontolore.supervisor.gate.tags import Tags
    from ontolore.supervisor.inference.evaluation import Evaluation
    from ontolore.supervisor.inference.explanation import Explanation
    from ontolore.supervisor.inference.model_export import ExportedModel
    from ontolore.supervisor.inference.predictor import ModelChoice, Predictor
    from ontolore.supervisor.inference.routed_predictions import RoutedPredictResult
    from ontolore.supervisor.inference.routing import TaskRouter
    from ontolore.supervisor.open_world.discover import Discovery
    from ontolore.supervisor.open_world.suggest import Strategy, Suggestions
    from ontolore.supervisor.operations.check import CheckResult
    from ontolore.supervisor.operations.rules import RuleManager
    from ontolore.supervisor.predictions import PredictResult
    from ontolore.supervisor.results import ChangeResult, LearnResult, TaskLearnResult, TaskList, Triage
    from ontolore.supervisor.teachers.teach import TeachResult
    from ontolore.supervisor.training.task_input import LabelMap
    from ontolore.supervisor.transactions.change import Change

FilePath = str | os.PathLike[str]


class Lore:
    """A knowledge base of text classification tasks, with their examples, models, facts and rules.

    The first call of `learn`, `learn_from`, `import_` or `rules.add` creates it. Every change is one atomic
    transaction. Threads may share one instance, and it sees what other processes commit. As a context manager, it
    calls `close` on exit.

    Besides the errors that it lists, each method raises `StoreError` if it needs a knowledge base that is missing,
    corrupt or locked, or writes to one that is read-only. All errors are in `ontolore.errors`.

    Args:
        folder: The directory of the knowledge base. The default is `$ONTOLORE_KB`, or else `./ontolore-kb`.
        progress: Called as `progress(stage, completed_steps, total_steps)` during long operations.

    Attributes:
        folder: The absolute path of the directory.
    """

    def __init__(self, folder: FilePath | None = None, *, progress: Progress | None = None) -> None:
        self.folder = Path(folder or os.environ.get("ONTOLORE_KB") or "ontolore-kb").expanduser().absolute()
        self._kb = KnowledgeBase(self.folder)
        self._progress: Progress = progress or ignore_progress

    def __repr__(self) -> str:
        return f"Lore({str(self.folder)!r})"

    def __reduce__(self) -> tuple[type[Lore], tuple[Path]]:
        """Pickle or copy as the directory's path, without the connections or the progress callback."""
        return Lore, (self.folder,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close this thread's database connections. The next call reopens them."""
        self._kb.database.close()

    # Learning

    def learn(
        self,
        task: str,
        texts: Any,
        labels: Any = None,
        *,
        tags: Tags | None = None,
        ignore_columns: Sequence[str] = (),
        label_map: LabelMap = (),
        new_labels: Iterable[Any] = (),
        learner: str | None = None,
        replace: bool = False,
        force: bool = False,
        seed: int | None = None,
        pipeline: str | None = None,
        dry_run: bool = False,
    ) -> TaskLearnResult:
        """Create a task or add examples to one, and train its student.

        The gate decides which other tasks the student may learn from. A task stores each text once, so a repeated
        example changes nothing, and a different label for a stored text is a correction. To read files, use
        `learn_from`. For example:

            lore.learn("kettles", ["Boils fast.", "It leaks."], ["positive", "negative"], tags={"owner": "acme"})

        Args:
            task: Name of a new or existing task.
            texts: A list, array or column of strings, or a data frame with a text column and a label column.
            labels: The label of each text: a string, an integer, a Boolean, or None for an unlabelled text. Omit it
                if `texts` is a data frame.
            tags: Tags to set on the task, such as `{"owner": "acme"}`. Rules read them. A value is a string, a
                number or a date; None removes the tag. If the task has an owner, every call must state it.
            ignore_columns: Columns to ignore, such as an `owner` column that is not the data's owner.
            label_map: Labels to rename or drop, such as `{(1, 2): "negative", 3: None}` or `["1,2=negative", "3="]`.
                It is stored with the task, and `evaluate` applies it too.
            new_labels: Labels to accept as they are spelled, although they look like typos or like placeholders
                such as "N/A".
            learner: A learner's name, optionally with settings, such as "lnb:smoothing=1". It is stored with the
                task. None keeps the stored one, which for a new task is "student".
            replace: Delete the task's examples and label map first. This cannot be undone.
            force: Allow `replace` with only one label, or with under a tenth as many labelled examples as the task
                has. Also accept labels that look like identifiers, and tags that look like typos of those in a rule.
            seed: Random seed, from 0 to 2**32 - 1. It is stored with the task. None keeps the stored one, which
                for a new task is 0.
            pipeline: Name or directory of a spaCy pipeline that finds named entities and lemmas. It is stored with
                the task.
            dry_run: Report what would change, and store nothing.

        Returns:
            The task's label counts, its granted and rejected sources, and its cross-validated macro-F1 with and
            without them. Its `effects` has the warnings and the changes to other tasks.

        Raises:
            NewLabelError: If a label is a probable typo or a placeholder, and is not in `new_labels`.
            InputError: If the input is invalid, or a task would have fewer than two labels, its own and inherited
                ones together.
            InconsistentError: If the change would violate an axiom of the ontology.
        """
        from ontolore.supervisor.operations import learn
        from ontolore.supervisor.training import task_input

        reject_file_name(texts, "learn")
        result = learn.learn_tasks(
            self._kb,
            self._progress,
            [task_input.build_task_input(task, texts, labels, tags, label_map, ignore_columns)],
            replace_examples=replace,
            learner=learner,
            seed=seed,
            dry_run=dry_run,
            pipeline=pipeline,
            overrides=task_input.parse_overrides(new_labels, force=force),
        )
        return result.get_single_result()

    def learn_from(
        self,
        *sources: Any,
        task: str | None = None,
        tags: Tags | None = None,
        text_column: str | None = None,
        label_column: str | None = None,
        task_column: str | None = None,
        tag_columns: Sequence[str] = (),
        ignore_columns: Sequence[str] = (),
        encoding: str | None = None,
        label_map: LabelMap = (),
        new_labels: Iterable[Any] = (),
        learner: str | None = None,
        replace: bool = False,
        force: bool = False,
        seed: int | None = None,
        pipeline: str | None = None,
        dry_run: bool = False,
    ) -> LearnResult:
        """Learn the tasks in files or data frames in one transaction, so that each may be a source for the others.

        Args:
            *sources: Data frames, or paths of CSV, TSV, JSON, JSON Lines, Parquet or Excel files.
            task: One task name for all sources. The default is each file's name without its suffix. A data frame
                needs `task` or `task_column`.
            tags: Tags to set on every task, such as `{"owner": "acme"}`. If a task has an owner, these or a column of
                the input must state it.
            text_column: The column of texts. By default it is detected.
            label_column: The column of labels. By default it is detected.
            task_column: A column of task names, which splits a source into several tasks.
            tag_columns: Columns to read as tags. Each must have one value for all rows of a task.
            ignore_columns: Columns to ignore, such as an `owner` column that is not the data's owner.
            encoding: The files' encoding, if it is not UTF-8 or UTF-16.
            label_map: Labels to rename or drop, such as `{(1, 2): "negative", 3: None}` or `["1,2=negative", "3="]`.
                It is stored with the task, and `evaluate` applies it too.
            new_labels: Labels to accept as they are spelled, although they look like typos or like placeholders
                such as "N/A".
            learner: A learner's name, optionally with settings, such as "lnb:smoothing=1". It is stored with the
                task. None keeps the stored one, which for a new task is "student".
            replace: Delete the task's examples and label map first. This cannot be undone.
            force: Allow `replace` with only one label, or with under a tenth as many labelled examples as the task
                has. Also accept labels that look like identifiers, and tags that look like typos of those in a rule.
            seed: Random seed, from 0 to 2**32 - 1. It is stored with the task. None keeps the stored one, which
                for a new task is 0.
            pipeline: Name or directory of a spaCy pipeline that finds named entities and lemmas. It is stored with
                the task.
            dry_run: Report what would change, and store nothing.

        Returns:
            A result for each task in `tasks`, and the warnings and the changes to other tasks in `others`.

        Raises:
            NewLabelError: If a label is a probable typo or a placeholder, and is not in `new_labels`.
            InputError: If the input is invalid, or a task would have fewer than two labels, its own and inherited
                ones together.
            InconsistentError: If the change would violate an axiom of the ontology.
        """
        from ontolore.supervisor.operations import learn
        from ontolore.supervisor.training import task_input

        task_inputs = task_input.read_task_inputs(
            sources,
            tags,
            label_map,
            task=task,
            text_column=text_column,
            label_column=label_column,
            task_column=task_column,
            tag_columns=tag_columns,
            ignore_columns=ignore_columns,
            encoding=encoding,
        )
        return learn.learn_tasks(
            self._kb,
            self._progress,
            task_inputs,
            replace_examples=replace,
            learner=learner,
            seed=seed,
            dry_run=dry_run,
            pipeline=pipeline,
            overrides=task_input.parse_overrides(new_labels, force=force),
        )

    def teach(
        self,
        *tasks: str,
        encoder: FilePath | None = None,
        recipe: str | None = None,
        unlabelled: Any = (),
        ignore_columns: Sequence[str] = (),
        encoding: str | None = None,
        force: bool = False,
        effort: float = 1,
        ray: str | None = None,
    ) -> TeachResult:
        """Fine-tune transformer teachers, adopt those that pass validation, and distil them into the students.

        A task whose teacher is up to date is skipped.

        Args:
            *tasks: Names of existing tasks. The default is all tasks.
            encoder: Hugging Face name or directory of the pretrained encoder. The default depends on the language
                of the texts and on the device.
            recipe: "pooled" (the default), "bbsc", "bbsc-kt" or "nb-student".
            unlabelled: Additional texts for the teachers to label and the students to train on: strings, a data
                frame, or the path of a file. They are stored with the tasks, which must have one owner.
            ignore_columns: Columns of `unlabelled` to ignore.
            encoding: The encoding of the `unlabelled` file, if it is not UTF-8 or UTF-16.
            force: Train from the pretrained encoder, even if a stored teacher is up to date or could be continued.
            effort: A multiplier of the training token budget, from 0.01 to 100.
            ray: Address of a Ray cluster to run on: "local", "auto" or "HOST:PORT". None runs in this process.

        Returns:
            Each task's validation scores and whether it adopted a teacher, the new teachers, and the retrained
            students.

        Raises:
            UnknownNameError: If a task does not exist.
            InputError: If an option is invalid, or the encoder cannot be loaded.
            LimitError: If training runs out of memory.
            ClusterError: If the Ray cluster is unreachable or is lost.
        """
        from ontolore.corpus.reading import read_texts
        from ontolore.supervisor.gate.tags import get_owner_tag
        from ontolore.supervisor.teachers import teach

        with self._kb.begin_read() as store:
            owner_tag = get_owner_tag(store, tasks)
        source = resolve_file_name(unlabelled)
        texts = read_texts(source, tags=owner_tag, ignore_columns=ignore_columns, encoding=encoding)
        options = teach.TeachOptions(
            encoder=None if encoder is None else os.fspath(encoder),
            recipe=recipe or "pooled",
            unlabelled=tuple(sorted(set(texts) - {""})),
            force=force,
            effort=effort,
        )
        with on_ray(ray):
            return teach.teach_tasks(self._kb, self._progress, tasks, options)

    def triage(
        self, texts: Any, labels: Any = None, *, tags: Tags | None = None, ignore_columns: Sequence[str] = ()
    ) -> Triage:
        """Report whether texts belong to a known task, are related to some tasks, or are novel. Nothing is stored.

        Args:
            texts: Strings, or a data frame with a text column and optionally a label column.
            labels: The label of each text. With fewer than two distinct labels, the verdict is provisional.
            tags: The tags that a task of these texts would have. Only the tasks that the rules permit as its
                sources are compared.
            ignore_columns: Columns to ignore, such as an `owner` column that is not the data's owner.

        Returns:
            The verdict, the evidence on each compared task, a proof, and advice on the next step.

        Raises:
            InputError: If there are no texts, or the texts, labels or tags are invalid.
        """
        from ontolore.corpus.reading import read_task_in_memory
        from ontolore.supervisor.open_world import triage

        reject_file_name(texts, "triage")
        if get_frame_columns(texts):
            _, tags = read_texts_and_tags(texts, tags, ignore_columns)
            task_data = read_task_in_memory("", texts, labels, ignore_columns=ignore_columns, check_ownership=False)
            texts = task_data.examples.texts
            labels = task_data.examples.labels
        return triage.triage_texts(self._kb, self._predictor, texts, labels, tags)

    def refresh(self, *tasks: str, force: bool = False, dry_run: bool = False, ray: str | None = None) -> ChangeResult:
        """Re-evaluate the gate with all current tasks as candidate sources, and retrain the outdated students.

        This is how an older task gains from newer ones. It also retrains withdrawn and stale students.

        Args:
            *tasks: Names of existing tasks. The default is all tasks.
            force: Also retrain the students that are up to date.
            dry_run: Report what would change, and store nothing.
            ray: Address of a Ray cluster to run on: "local", "auto" or "HOST:PORT". None runs in this process.

        Returns:
            The changed gate decisions and the retrained tasks.

        Raises:
            UnknownNameError: If a task does not exist.
            ClusterError: If the Ray cluster is unreachable or is lost.
        """
        from ontolore.supervisor.operations import learn

        with on_ray(ray):
            return learn.refresh_tasks(self._kb, self._progress, tasks, force=force, dry_run=dry_run)

    # Inference

    @overload
    def predict(
        self, task: str, texts: Any, *, model: ModelChoice = ..., abstain: Literal[False] = ..., ray: str | None = ...
    ) -> PredictResult: ...
    @overload
    def predict(
        self, task: str, texts: Any, *, model: ModelChoice = ..., abstain: Literal[True], ray: str | None = ...
    ) -> RoutedPredictResult: ...
    @overload
    def predict(
        self,
        task: None,
        texts: Any,
        *,
        model: ModelChoice = ...,
        abstain: bool = ...,
        tags: Tags | None = ...,
        ray: str | None = ...,
    ) -> RoutedPredictResult: ...
    @overload
    def predict(
        self,
        task: str | None,
        texts: Any,
        *,
        model: ModelChoice = ...,
        abstain: bool = ...,
        tags: Tags | None = ...,
        ray: str | None = ...,
    ) -> PredictResult | RoutedPredictResult: ...

    def predict(
        self,
        task: str | None,
        texts: Any,
        *,
        model: ModelChoice = "cascade",
        abstain: bool = False,
        tags: Tags | None = None,
        ray: str | None = None,
    ) -> PredictResult | RoutedPredictResult:
        """Predict a label for each text.

        Args:
            task: Name of an existing task, or None to route each text to the task that it fits best.
            texts: A list, array or column of strings, or a data frame with a text column. A string is one text.
            model: "student", "teacher", or "cascade", in which the teacher, if the task has one, labels the texts on
                which the student's confidence is low.
            abstain: Return the label None for a text that is out of the task's scope.
            tags: Only with `task=None`: route among the tasks that a new task with these tags may learn from.
            ray: Address of a Ray cluster to run on: "local", "auto" or "HOST:PORT". None runs in this process.

        Returns:
            The `labels`, and the calibrated probabilities in `scores`, with a column for each of `classes`. With
            `task=None` or `abstain=True`, also each text's task in `tasks` and its scope score in `fits`.

        Raises:
            UnknownNameError: If `task` does not exist.
            NoModelError: If the model is missing, was withdrawn or violates the current rules, or there is no task
                to route to.
            InputError: If `texts` or `model` is invalid, or both `task` and `tags` are given.
            ClusterError: If the Ray cluster is unreachable or is lost.
        """
        reject_file_name(texts, "predict")
        if ray is not None:
            batch = to_texts(texts)
            with on_ray(ray):
                (result,) = self.predict_batches(task, [batch], model=model, abstain=abstain, tags=tags)
            return result
        if task is None:
            return self._task_router.route_texts(to_texts(texts), model, tags, abstain=abstain)
        if tags:
            raise InputError("Tags select the tasks to route among. Pass tags or a task, not both.")
        if abstain:
            return self._task_router.predict_in_scope(task, to_texts(texts), model)
        return self._predictor.predict(task, to_texts(texts), model)

    def predict_batches(
        self, task: str | None, batches: Iterable[Any], *, model: ModelChoice = "cascade", **options: Any
    ) -> Iterator[PredictResult | RoutedPredictResult]:
        """Predict labels for a stream of batches. Only a few batches are read ahead, so memory use is bounded.

        Args:
            task: As for `predict`.
            batches: An iterable whose items are values for the `texts` of `predict`.
            model: As for `predict`.
            **options: `abstain` and `tags`, as for `predict`.

        Returns:
            An iterator over the result of `predict` for each batch, in order. It raises the errors of `predict`.
        """
        predict_batch = partial(self.predict, task, model=model, **options)
        return self._predictor.predict_batches(task, model, predict_batch, map(to_texts, batches))

    def evaluate(self, task: str, texts: Any, labels: Any = None, *, model: ModelChoice = "cascade") -> Evaluation:
        """Score a task's model on labelled texts.

        Args:
            task: Name of an existing task.
            texts: Strings, or a data frame with a text column and a label column.
            labels: The true label of each text. Omit it if `texts` is a data frame.
            model: "student", "teacher", or "cascade", in which the teacher, if the task has one, labels the texts on
                which the student's confidence is low.

        Returns:
            Accuracy, macro-F1, the metrics of each label, the calibration error, and the number of texts that
            overlap with the training data.

        Raises:
            UnknownNameError: If `task` does not exist.
            NoModelError: If the model is missing, was withdrawn or violates the current rules.
            InputError: If `texts` and `labels` differ in length, or none of the labels is one of the task's.
        """
        from ontolore.corpus.reading import read_task_in_memory
        from ontolore.supervisor.inference import evaluation

        reject_file_name(texts, "evaluate")
        task_data = read_task_in_memory(task, texts, labels, check_ownership=False)
        report = evaluation.evaluate_model(self._kb, self._predictor, task, task_data.examples, model)
        return dataclasses.replace(report, columns=task_data.columns)

    def explain(self, task: str, text: str) -> Explanation:
        """Explain the student's prediction for one text by the contribution of each term.

        Args:
            task: Name of an existing task.
            text: The text to explain.

        Returns:
            The prediction, and its terms by decreasing absolute weight, each with the tasks whose texts contain it.

        Raises:
            UnknownNameError: If `task` does not exist.
            NoModelError: If the task has no student that may be served.
            InputError: If `text` is not a string or is too long, or the task's learner has no term weights.
        """
        from ontolore.supervisor.inference import explanation

        if not isinstance(text, str):
            raise InputError("explain takes one text, as a string.")
        to_texts(text)  # raises InputError if the text is too long
        return explanation.explain_prediction(self._kb, self._predictor, task, text)

    def export_model(
        self, task: str, path: FilePath | None = None, *, model: Role = "student", force: bool = False
    ) -> ExportedModel:
        """Write a task's model in a form that needs no knowledge base.

        A student is one file, which `ontolore.load_model` reads. A teacher is a directory that `transformers` loads.

        Args:
            task: Name of an existing task.
            path: The output path; for a student, it may be an existing directory. The default is `TASK.ontolore`
                or `TASK-teacher` in the working directory.
            model: "student" or "teacher".
            force: Overwrite `path` even if it is not an earlier export of this task from this knowledge base.

        Returns:
            The path, size, labels and lineage of the export. The result is itself path-like.

        Raises:
            UnknownNameError: If `task` does not exist.
            NoModelError: If the model is missing, was withdrawn or violates the current rules.
            InputError: If `path` cannot be written, or overwriting it requires `force`.
        """
        from ontolore.supervisor.inference import model_export

        return model_export.export_model(self._kb, self._predictor, task, path, model, force=force)

    # Selecting texts to label

    def suggest(
        self,
        task: str,
        texts: Any,
        n: int = 50,
        *,
        strategy: Strategy = "informative",
        tags: Tags | None = None,
        ignore_columns: Sequence[str] = (),
        seed: int = 0,
    ) -> Suggestions:
        """Select the texts that are most useful to label (active learning). Nothing is stored.

        Args:
            task: Name of an existing task, or of one that is not learned yet.
            texts: The candidate texts: strings, or a data frame with a text column. Duplicates, and texts that the
                task has labels for, are skipped.
            n: The maximum number of texts to select.
            strategy: "informative" selects diverse texts on which the student is uncertain, "outlier" selects
                the texts farthest from their k-means centroids, and "random" samples uniformly.
            tags: The tags of a task that is not learned yet. They determine which sources the gate may grant.
            ignore_columns: Columns to ignore, such as an `owner` column that is not the data's owner.
            seed: Random seed, from 0 to 2**32 - 1.

        Returns:
            The selected texts, most useful first, each with its row index and the student's prediction, if any.

        Raises:
            InputError: If an argument is invalid, `task` is a lexicon, or `tags` contradict the task's own.
            NoModelError: If the task's student was withdrawn and awaits `refresh`.
        """
        from ontolore.supervisor.open_world import suggest

        reject_file_name(texts, "suggest")
        texts, tags = read_texts_and_tags(texts, tags, ignore_columns)
        return suggest.suggest_texts(
            self._kb, self._predictor, task, texts, count=n, strategy=strategy, tags=tags, seed=seed
        )

    def discover(self, texts: Any, *, tags: Tags | None = None, ignore_columns: Sequence[str] = ()) -> Discovery:
        """Cluster the texts that fit no existing task into candidate tasks. Nothing is stored.

        Args:
            texts: Strings, or a data frame with a text column.
            tags: The tags that a task of these texts would have. Only the tasks that the rules permit as its
                sources count as existing.
            ignore_columns: Columns to ignore, such as an `owner` column that is not the data's owner.

        Returns:
            The candidate tasks, largest first. Its `write` method writes CSV files to label, and its `record`
            method adds the candidates to the graph.

        Raises:
            InputError: If the texts or tags are invalid.
        """
        from ontolore.supervisor.open_world import discover

        reject_file_name(texts, "discover")
        texts, tags = read_texts_and_tags(texts, tags, ignore_columns)
        return discover.discover_tasks(self._kb, self._task_router, texts, tags)

    # Experiments, which do not use this knowledge base

    def experiment(
        self, folder: FilePath, *, out: FilePath | None = None, ray: str | None = None, **options: Any
    ) -> ExperimentReport:
        """Compare learners and teacher recipes on a directory of tasks. This knowledge base is not used.

        Args:
            folder: A directory with a file for each task, optionally under `train/` and `test/`, or the name of a
                data set that `fetch` has downloaded.
            out: The output directory: new, empty, or that of a run to resume. The default is
                `ontolore-experiments/NAME-HASH`.
            ray: Address of a Ray cluster to run on: "local", "auto" or "HOST:PORT". None runs in this process.
            **options: The options of `ontolore experiment`: `learners`, `recipes`, `preset`, `tasks`, `targets`,
                `folds`, `orders`, `past`, `labels`, `past_labels`, `metric`, `features`, `smoothing`, `stop_words`,
                `encoder`, `effort`, `unlabelled`, `rules`, `seed`, `keep_repeats`, `text_column`, `label_column`,
                `tag_columns`, `ignore_columns`, `encoding` and `label_map`.

        Returns:
            The scores and comparisons, which are also written to `out` as CSV files and an HTML report.

        Raises:
            InputError: If an option or the data is invalid, or `out` contains something else.
            ClusterError: If the Ray cluster is unreachable or is lost.
        """
        from ontolore.supervisor.experiments.run import run_experiment

        with on_ray(ray):
            return run_experiment(folder, out=out, progress=self._progress, **options)

    def fetch(self, name: str, *, cache: FilePath | None = None, mirror: str | None = None) -> Path:
        """Download a public data set and verify its checksums. Intact cached files are not downloaded again.

        Args:
            name: The data set's name: "amazon20".
            cache: The cache directory. The default is `$ONTOLORE_CACHE`, else `$XDG_CACHE_HOME/ontolore`, else
                `~/.cache/ontolore`.
            mirror: An HTTP or HTTPS URL to download from instead of the data set's own.

        Returns:
            The directory of the data set in the cache.

        Raises:
            UnknownNameError: If there is no data set `name`.
            InputError: If a download fails, or a file has the wrong checksum.
        """
        from ontolore.supervisor.experiments.datasets import fetch_data_set

        return fetch_data_set(name, cache=cache, mirror=mirror, progress=self._progress)

    # Queries

    def tasks(self) -> TaskList:
        """Return a `TaskInfo` for every task, with its labels, tags, sources, scores and models."""
        with self._kb.begin_read() as store:
            return list_tasks(store)

    def query(self, sparql: str) -> QueryResult:
        """Run a read-only SPARQL 1.1 query over the asserted and inferred facts.

        Args:
            sparql: A SELECT, ASK, CONSTRUCT or DESCRIBE query. Prefixes such as `lore:`, `task:`, `term:` and
                `tag:` are predeclared.

        Returns:
            A sequence of rows, each indexable by position or variable name. For ASK, its truth value is the answer.

        Raises:
            QueryError: If the query is malformed, is an update, or would access the network.
            LimitError: If the query exceeds its time or memory limit.
        """
        return run_query(self._kb, sparql)

    @property
    def graph(self) -> rdflib.Graph:
        """A read-only rdflib snapshot of the graph, at the latest commit when this property is read.

        Iteration and triple lookups do not see later commits, but its `query` method always reads the latest commit.
        Modifying the graph raises `QueryError`.
        """
        return open_rdflib_graph(self._kb)

    def why(self, task: str, *, source: str | None = None, term: str | None = None) -> Proof:
        """Explain the gate's decision on a source or a term. With neither, explain it for every source.

        Args:
            task: Name of the target task.
            source: Name of another task, to explain why it is granted or rejected.
            term: A word or bigram, to explain how the gate treats it for `task`.

        Returns:
            A proof tree of the rules and the facts that they matched, or of the condition that failed.

        Raises:
            UnknownNameError: If `task` or `source` does not exist.
            InputError: If both `source` and `term` are given, `source` is `task`, or `task` is a lexicon.
        """
        from ontolore.supervisor.queries import proofs

        with self._kb.begin_read() as store:
            return proofs.explain_decision(store, task, source, term)

    def export(
        self,
        file: FilePath | None = None,
        *,
        format: str | None = None,
        ontology: bool = False,
        asserted: bool = False,
        force: bool = False,
    ) -> str | None:
        """Export the graph as RDF, or the whole knowledge base as a ZIP backup that `import_` restores.

        Args:
            file: The output path. None returns the RDF as a string.
            format: "turtle", "ntriples", "jsonld", "rdfxml", or "zip" for a backup. The default follows the suffix
                of `file`, and is "turtle" without a file.
            ontology: Export only the ontology.
            asserted: Export only the asserted facts, without inferred ones.
            force: Overwrite `file` even if it is not an unedited earlier export of this knowledge base.

        Returns:
            The RDF if `file` is None, and otherwise None.

        Raises:
            InputError: If the options conflict, the format is unknown, `file` cannot be written, or overwriting it
                requires `force`.
            DamagedError: If the knowledge base is too corrupt for a backup to be restored.
        """
        from ontolore.supervisor.files import check_outside_database
        from ontolore.supervisor.operations import graph_export

        path = Path(file) if file else None
        if path:
            check_outside_database(path, self.folder)
        with self._kb.begin_read() as store:
            return graph_export.export_graph(store, path, format, ontology=ontology, asserted=asserted, force=force)

    def check(self, file: FilePath | None = None, *, deep: bool = False) -> CheckResult:
        """Check the graph for consistency with the ontology, and the files for corruption.

        A corrupt index is rebuilt. Nothing else is changed.

        Args:
            file: An RDF file. If given, check the graph that importing it would produce.
            deep: Also check the graph with the HermiT OWL reasoner, which requires Java.

        Returns:
            A result that is true if the graph is consistent and nothing is corrupt, with a proof of each
            contradiction.

        Raises:
            InputError: If `file` cannot be read, or could not be imported for a reason other than inconsistency.
        """
        from ontolore.supervisor.operations import check, facts

        file_triples = [] if file is None else list(facts.read_facts(Path(file)))
        try:
            if file is not None and self._kb.database.exists():
                self.import_(file, force=True, dry_run=True)
        except InconsistentError as error:
            return check.check_knowledge_base(self._kb, deep=deep, extra_triples=file_triples, import_error=error)
        return check.check_knowledge_base(self._kb, deep=deep, extra_triples=file_triples)

    # Rules, facts and deletion

    @cached_property
    def rules(self) -> RuleManager:
        """The rule manager, with the methods `list`, `show`, `add`, `remove`, `try_` and `test`."""
        from ontolore.supervisor.operations.rules import RuleManager

        return RuleManager(self._kb, self._progress)

    def tag(
        self, task: str, tags: Tags | None = None, /, *, force: bool = False, dry_run: bool = False, **more: object
    ) -> ChangeResult:
        """Set or remove a task's tags, withdraw the models that then violate a rule, and retrain the students.

        Args:
            task: Name of an existing task.
            tags: The tags to change. A value is a string, a number or a date; None or "" removes the tag.
            force: Accept a key or value that looks like a misspelling of one in a rule.
            dry_run: Report what would change, and store nothing.
            **more: Further tags, as in `lore.tag("kettles", sector="kitchen")`.

        Returns:
            The task's tags, the changed gate decisions and the retrained tasks.

        Raises:
            UnknownNameError: If `task` does not exist.
            InputError: If a tag is invalid or a probable typo, or its value has another type than on other tasks.
            InconsistentError: If the change would violate an axiom of the ontology.
        """
        from ontolore.supervisor.gate.tags import parse_tags
        from ontolore.supervisor.operations import learn

        return learn.tag_task(self._kb, self._progress, task, parse_tags(tags, more), force=force, dry_run=dry_run)

    def import_(
        self,
        file: FilePath,
        *,
        replace: bool = False,
        task: str | None = None,
        tags: Tags | None = None,
        ignore_columns: Sequence[str] = (),
        encoding: str | None = None,
        force: bool = False,
        dry_run: bool = False,
    ) -> ChangeResult:
        """Import RDF facts and axioms, import a lexicon, or restore a backup.

        Args:
            file: An RDF file (Turtle, N-Triples, JSON-LD or RDF/XML); a lexicon, which is a table of terms and
                their labels; or a ZIP backup, which requires a new or empty knowledge base.
            replace: First remove what an RDF file of the same name added, or the lexicon's stored terms. If an RDF
                file has axioms, they replace the earlier imported ones.
            task: For a lexicon, its name. The default is the file's name without its suffix.
            tags: For a lexicon, its tags.
            ignore_columns: For a lexicon, the columns to ignore.
            encoding: For a lexicon, the file's encoding, if it is not UTF-8 or UTF-16.
            force: Accept facts about a task that does not exist yet, and a `replace` that lifts a prohibition.
            dry_run: Report what would change, and store nothing.

        Returns:
            A summary of the import, with warnings, the changed gate decisions and the retrained tasks.

        Raises:
            InputError: If the file is invalid, an option does not apply to it, or the import requires `force`.
            InconsistentError: If the change would violate an axiom of the ontology.
        """
        from ontolore.supervisor.operations import file_import

        return file_import.import_file(
            self._kb,
            self._progress,
            Path(file),
            replace_existing=replace,
            task=task,
            tags=tags,
            dry_run=dry_run,
            force=force,
            encoding=encoding,
            ignore_columns=ignore_columns,
        )

    def retract(self, file: FilePath, *, dry_run: bool = False) -> ChangeResult:
        """Remove imported facts and axioms.

        Args:
            file: An RDF file of the triples to remove. Those that were never imported cause a warning.
            dry_run: Report what would change, and store nothing.

        Returns:
            The number of removed triples, with the changed gate decisions and the retrained tasks.

        Raises:
            InputError: If `file` cannot be read, none of its triples was imported, or it would remove an owner.
        """
        from ontolore.supervisor.operations import facts

        triples = facts.read_facts(Path(file))
        return self._apply_change(lambda change: facts.stage_retraction(change, Path(file), triples), dry_run=dry_run)

    def forget(
        self, task: str, texts: Any = None, *, encoding: str | None = None, dry_run: bool = False
    ) -> ChangeResult:
        """Permanently delete a task or some of its texts, withdraw the models that used them, and retrain.

        Args:
            task: Name of an existing task.
            texts: The exact texts to delete, or the path of a file of them. None deletes the whole task.
            encoding: The file's encoding, if it is not UTF-8 or UTF-16.
            dry_run: Report what would change, and store nothing.

        Returns:
            The retrained tasks, and in `removed` the number of deleted examples and models.

        Raises:
            UnknownNameError: If `task` does not exist.
            InputError: If the task has none of `texts`.
        """
        from ontolore.corpus.reading import read_texts
        from ontolore.supervisor.operations import forget

        if texts is None:
            return self._apply_change(lambda change: forget.stage_task_removal(change, task), dry_run=dry_run)
        texts = read_texts(resolve_file_name(texts), encoding=encoding, check_ownership=False)
        return self._apply_change(lambda change: forget.stage_text_removal(change, task, texts), dry_run=dry_run)

    def compact(self, *, drop_texts: Sequence[str] = (), dry_run: bool = False) -> ChangeResult:
        """Permanently delete superseded models and, optionally, the texts of some tasks.

        Args:
            drop_texts: Names of the tasks whose texts to delete. Their term counts still transfer, but their
                students can then be retrained only as Naive Bayes, and no teacher can train on them.
            dry_run: Report what would change, and store nothing.

        Returns:
            A result whose `removed` counts the deleted examples and models.

        Raises:
            UnknownNameError: If a task in `drop_texts` does not exist.
            InputError: If a task in `drop_texts` is a lexicon.
        """
        from ontolore.supervisor.operations import forget

        names = [drop_texts] if isinstance(drop_texts, str) else list(drop_texts)
        return self._apply_change(lambda change: forget.stage_compaction(change, names), dry_run=dry_run)

    @cached_property
    def _predictor(self) -> Predictor:
        from ontolore.supervisor.inference.predictor import Predictor

        return Predictor(self._kb)

    @cached_property
    def _task_router(self) -> TaskRouter:
        from ontolore.supervisor.inference.routing import TaskRouter

        return TaskRouter(self._kb, self._predictor)

    def _apply_change(self, stage: Callable[[Change], ChangeResult], *, dry_run: bool) -> ChangeResult:
        from ontolore.supervisor.training import retraining

        return retraining.commit_and_retrain(self._kb, self._progress, stage, dry_run=dry_run)
