"""The recipes for training a teacher, which all use the same training loop, and the options of `teach`."""

import logging
import random
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, Source
from ontolore.errors import InputError
from ontolore.kb.records import ModelRecord
from ontolore.learners.grant_filters import get_paired_examples
from ontolore.learners.metrics import compute_class_scores
from ontolore.learners.teacher.default_encoder import choose_encoder
from ontolore.supervisor.executor import get_job_runner, run_teacher_job
from ontolore.supervisor.progress import ThreadBoundProgress
from ontolore.supervisor.teachers.training_data import TeacherTrainingData

if TYPE_CHECKING:
    from ontolore.learners.teacher.model import Teacher

logger = logging.getLogger(__name__)

MIN_EFFORT = 0.01
MAX_EFFORT = 100
_MIN_NEW_EXAMPLES = 50  # with fewer, the parent is validated as it is


@dataclass
class RecipeContext:
    """The inputs of one run of a recipe, and the measurements that it records.

    Attributes:
        training_data: The plan and its examples.
        options: The options of the `teach` call.
        progress: Receives the training progress.
        find_rejected_sources: Runs the gate again with a model's F1 on each source, and returns the reason for each
            source that it then rejects.
        device: The device that ran the last training job.
        queue_seconds: The time that the training jobs spent waiting for a worker and in transfer.
        target_only_teacher: For bbsc-kt, the model that it trained first, on the primary task alone.
        transfer_scores: For bbsc-kt, the first model's F1 on each source.
        rejected_sources: For bbsc-kt, the result of `find_rejected_sources`.
    """

    training_data: TeacherTrainingData
    options: TeachOptions
    progress: ThreadBoundProgress
    find_rejected_sources: Callable[[Mapping[str, float]], Mapping[str, str]]
    device: str | None = None
    queue_seconds: float = 0
    target_only_teacher: Teacher | None = None
    transfer_scores: dict[str, float] = field(default_factory=dict)
    rejected_sources: Mapping[str, str] = field(default_factory=dict)

    def run_training(
        self, examples: Examples, grant: Grant, parent: Teacher | None, **training_options: Any
    ) -> Teacher:
        """Run `train_teacher` as a job, with the primary task's seed and the requested effort.

        Args:
            examples: The target's training examples.
            grant: The target's labels, and the sources to train on.
            parent: The teacher to continue from, or None to start from the requested or default encoder.
            **training_options: Further keyword arguments of `train_teacher`.

        Returns:
            The new, uncalibrated teacher.
        """
        stage = f"Teacher for {grant.target}"
        self.progress(stage, 0, 1)
        encoder = parent or self.options.encoder or self._choose_default_encoder()
        encoder_name = encoder if isinstance(encoder, str) else None
        logger.info("Training a teacher for %s from %s", grant.target, encoder_name or "an earlier teacher")
        job = get_job_runner().attach_dependencies(_run_training_job, encoder=encoder_name)
        start_time = time.perf_counter()
        teacher, self.device, training_seconds = run_teacher_job(
            job,
            examples,
            grant,
            encoder=encoder,
            seed=self.training_data.primary_task.task.seed,
            effort=self.options.effort,
            progress=partial(self.progress, stage),
            **training_options,
        )
        self.queue_seconds += time.perf_counter() - start_time - training_seconds
        return teacher

    def load_parent(self) -> Teacher | None:
        """Return the stored teacher that training continues from, with the primary task's labels, or None."""
        parent = self.training_data.parent
        if parent is None:
            return None
        return parent.teacher.load_teacher().rename_classes(parent.labels)

    def _choose_default_encoder(self) -> str:
        texts = [text for examples in self.training_data.examples.values() for text in examples.texts]
        return choose_encoder(texts, get_job_runner().get_teacher_device())


def _run_training_job(examples: Examples, grant: Grant, **options: Any) -> tuple[Teacher, str, float]:
    """Return the teacher, with the device and seconds of its training, which only the worker knows."""
    from ontolore.learners.teacher.training import train_teacher

    start_time = time.perf_counter()
    teacher = train_teacher(examples, grant, **options)
    return teacher, teacher.device, time.perf_counter() - start_time


def train_pooled(context: RecipeContext) -> Teacher | None:
    """Train on the whole grant or, from a parent, on the changed tasks and an equal number of other examples.

    Args:
        context: The recipe's inputs.

    Returns:
        The new teacher, or None if the parent has been trained on all but a few of the examples.
    """
    data = context.training_data
    target_examples, grant = data.training_examples
    if data.parent is None:
        return context.run_training(target_examples, grant, None)
    examples_by_task = {grant.target: target_examples, **{source.name: source.examples for source in grant.sources}}
    new_count = sum(len(examples_by_task[name]) for name in data.changed_tasks)
    if new_count < _MIN_NEW_EXAMPLES:
        return None
    old_count = max(sum(map(len, examples_by_task.values())) - new_count, 1)  # compacted tasks have no texts
    for name, examples in examples_by_task.items():
        if name not in data.changed_tasks:  # examples are sorted by hash, so a prefix is a random sample
            replay_count = min(len(examples) * new_count // old_count + 1, len(examples))
            examples_by_task[name] = examples.take(range(replay_count))
    sources = tuple(replace(source, examples=examples_by_task[source.name]) for source in grant.sources)
    return context.run_training(examples_by_task[grant.target], replace(grant, sources=sources), context.load_parent())


def train_bbsc(context: RecipeContext) -> Teacher:
    """Train BBSC (Hong et al., 2020): on the primary task alone, with the absolute loss.

    Args:
        context: The recipe's inputs.

    Returns:
        The new teacher.
    """
    from ontolore.learners.teacher.losses import compute_bbsc_loss

    target_examples, grant = context.training_data.training_examples
    return context.run_training(target_examples, replace(grant, sources=()), None, loss=compute_bbsc_loss)


def train_bbsc_kt(context: RecipeContext) -> Teacher:
    """Train BBSC-KT: continue from BBSC with the examples that it misclassifies in the sources where it scores well.

    Args:
        context: The recipe's inputs. Its `target_only_teacher`, `transfer_scores` and `rejected_sources` are set.

    Returns:
        The new teacher.
    """
    from ontolore.learners.teacher.losses import compute_bbsc_loss

    target_examples, grant = context.training_data.training_examples
    base_teacher = context.load_parent()
    if base_teacher is None:
        base_teacher = train_bbsc(context)
        context.target_only_teacher = base_teacher
    generator = random.Random(context.training_data.primary_task.task.seed)
    errors_by_source: dict[str, Examples] = {}
    for done_count, source in enumerate(grant.sources, 1):
        examples = _map_source_examples(source)
        if examples.texts:
            transfer_f1, errors = _evaluate_on_source(base_teacher, examples, grant.labels, generator)
            context.transfer_scores[source.name] = transfer_f1
            errors_by_source[source.name] = errors
        context.progress("Scoring the sources", done_count, len(grant.sources))
    context.rejected_sources = context.find_rejected_sources(context.transfer_scores)
    accepted_errors = [errors for name, errors in errors_by_source.items() if name not in context.rejected_sources]
    parts = [target_examples, *accepted_errors]
    merged_examples = Examples(
        tuple(text for part in parts for text in part.texts), tuple(label for part in parts for label in part.labels)
    )
    return context.run_training(merged_examples, replace(grant, sources=()), base_teacher, loss=compute_bbsc_loss)


def _map_source_examples(source: Source) -> Examples:
    """Return the source's examples that have a paired label, under the target's labels."""
    pairs = get_paired_examples(source)
    return Examples(tuple(text for text, _ in pairs), tuple(label for _, label in pairs))


def _evaluate_on_source(
    teacher: Teacher, examples: Examples, labels: tuple[str, ...], generator: random.Random
) -> tuple[float, Examples]:
    """Return the teacher's F1 for the rarest label of `examples`, and a sample of those that it misclassifies.

    A misclassified example is sampled with probability one minus the frequency of its label.
    """
    y_true = [labels.index(str(label)) for label in examples.labels]
    y_predicted = run_teacher_job(teacher.score, examples.texts, approximate=True).argmax(axis=1)
    class_counts = Counter(y_true)
    rarest_class = min(sorted(class_counts), key=class_counts.__getitem__)
    f1 = round(float(compute_class_scores(y_true, y_predicted).f1[rarest_class]), 6)
    error_rows = [row for row, target in enumerate(y_true) if y_predicted[row] != target]
    sampled_rows = [row for row in error_rows if generator.random() >= class_counts[y_true[row]] / len(y_true)]
    return f1, examples.take(sampled_rows)


@dataclass(frozen=True)
class Recipe:
    """A method of training teachers.

    Attributes:
        name: The name that is stored as the teacher's learner.
        train: Returns the new teacher, or None if no training is needed.
        can_start_from: Returns True if a stored teacher may be the parent for the named primary task.
        uses_sources: Whether the granted sources are training data.
        trains_per_task: Whether every task gets its own teacher in turn, which is also validated on its sources.
    """

    name: str
    train: Callable[[RecipeContext], Teacher | None]
    can_start_from: Callable[[ModelRecord, str], bool]
    uses_sources: bool = True
    trains_per_task: bool = False


_POOLED_RECIPE = Recipe("pooled", train_pooled, can_start_from=lambda teacher, _: teacher.learner == "pooled")
RECIPES = {
    "pooled": _POOLED_RECIPE,
    "bbsc": Recipe("bbsc", train_bbsc, can_start_from=lambda *_: False, uses_sources=False),
    "bbsc-kt": Recipe(
        "bbsc-kt",
        train_bbsc_kt,
        can_start_from=lambda teacher, task_name: teacher.learner == "bbsc" and teacher.task == task_name,
        trains_per_task=True,
    ),
    "nb-student": _POOLED_RECIPE,  # for a task that has no teacher yet
}


@dataclass(frozen=True)
class TeachOptions:
    """The options of one `teach` call.

    Attributes:
        encoder: The name or directory of the pretrained encoder, or None for the default.
        recipe: A key of RECIPES.
        unlabelled: Extra texts for the teachers to label, which are stored with the named tasks.
        force: Train from the pretrained encoder, even if a task is up to date or has a possible parent.
        effort: A multiplier of the device's token budget, from MIN_EFFORT to MAX_EFFORT.
        unconditional: Adopt the best teacher even if the student is better, so that an experiment can measure it.

    Raises:
        InputError: If `recipe` is unknown, or `effort` is out of range.
    """

    encoder: str | None
    recipe: str
    unlabelled: tuple[str, ...]
    force: bool
    effort: float = 1
    unconditional: bool = False

    def __post_init__(self) -> None:
        if self.recipe not in RECIPES:
            raise InputError(f"There is no recipe {self.recipe}. Choose from: {', '.join(RECIPES)}.")
        if not (isinstance(self.effort, int | float) and MIN_EFFORT <= self.effort <= MAX_EFFORT):
            raise InputError(f"The effort must be a number from {MIN_EFFORT} to {MAX_EFFORT}, not {self.effort!r}.")

    @property
    def recipe_spec(self) -> Recipe:
        """The recipe that `recipe` names."""
        return RECIPES[self.recipe]
