"""The `demo` command: the main workflow, on the bundled sample."""

import tempfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Option

from ontolore.errors import InputError, StoreError
from ontolore.interfaces.cli.console import open_lore, print_result, print_text
from ontolore.interfaces.cli.options import JsonOption, VerboseOption, create_typer_app

if TYPE_CHECKING:
    from ontolore.supervisor.inference.predictor import ModelChoice
    from ontolore.supervisor.lore import Lore

app = create_typer_app()
_TARGET_TASK = "flashlights"
_RULE = """# Film reviews praise what would be a fault in a device.
CONSTRUCT { ?source lore:forbiddenFor ?target }
WHERE { ?source tag:sector "media" . ?target tag:sector "hardware" }
"""
_QUERY = """SELECT ?word (GROUP_CONCAT(CONCAT(?label, " in ", ?task); separator=", ") AS ?polarities) {
  ?term a lore:DomainDependent ; lore:text ?word .
  ?polarity lore:term ?term ; lore:task/lore:name ?task ; lore:label/lore:name ?label .
} GROUP BY ?word ORDER BY ?word"""


class _DemoStep(NamedTuple):
    title: str
    result: Any


@app.command()
def demo(
    encoder: Annotated[str | None, Option(metavar="NAME_OR_DIR", help="The teacher's encoder.")] = None,
    kb: Annotated[Path | None, Option("--kb", metavar="DIR", help="Keep the result in this new directory.")] = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Run the main workflow on a small model-written sample, in a temporary knowledge base."""
    with (
        tempfile.TemporaryDirectory(prefix="ontolore-demo-") as temporary_directory,
        open_lore(kb or Path(temporary_directory), verbose=verbose) as lore,
    ):
        if _has_tasks(lore):
            raise InputError(f"{lore.folder} already contains tasks. Pass a new directory as --kb, or omit --kb.")
        steps = []
        for step in _run_demo_steps(lore, encoder):
            steps.append({"step": step.title, "result": step.result})
            if not as_json:
                print_text(f"\n== {len(steps)}. {step.title}\n{step.result}")
    if as_json:
        print_result(steps, as_json=True)


def _has_tasks(lore: Lore) -> bool:
    try:
        return bool(lore.tasks())
    except StoreError:
        return False


def _run_demo_steps(lore: Lore, encoder: str | None) -> Iterator[_DemoStep]:
    from ontolore.corpus.reading import read_tasks
    from ontolore.formatting import format_percent, format_table

    sample_directory = Path(str(files("ontolore.corpus").joinpath("sample")))
    training_paths = {path.stem: path for path in sorted((sample_directory / "train").glob("*.csv"))}
    target_path = training_paths.pop(_TARGET_TASK)
    films_path = training_paths.pop("films")
    test_examples = read_tasks(sample_directory / "test" / f"{_TARGET_TASK}.csv")[0].examples
    scores: dict[str, float] = {}

    def record_score(row_name: str, model: ModelChoice = "student") -> None:
        scores[row_name] = lore.evaluate(_TARGET_TASK, test_examples.texts, test_examples.labels, model=model).macro_f1

    def format_scores() -> str:
        header = [f"{_TARGET_TASK}, {len(test_examples)} unseen reviews", "macro-F1"]
        return format_table(header, ((row_name, format_percent(score)) for row_name, score in scores.items()))

    yield _DemoStep(
        f"Learn {_TARGET_TASK} alone, from a few reviews (the sample is model-written)",
        lore.learn_from(target_path, tags={"sector": "hardware"}),
    )
    record_score("alone")

    lore.learn_from(films_path, tags={"sector": "media"})
    lore.rules.add(_RULE, name="no-media-for-hardware")
    yield _DemoStep("Learn films, add a rule", _RULE.rstrip())
    yield _DemoStep("Learn other products", lore.learn_from(*training_paths.values(), tags={"sector": "hardware"}))

    refresh_result = lore.refresh(_TARGET_TASK)
    record_score("with its sources")
    yield _DemoStep(f"Refresh: {_TARGET_TASK} gains from them", f"{refresh_result}\n{format_scores()}")

    yield _DemoStep("Why one source is granted", lore.why(_TARGET_TASK, source="headphones"))
    yield _DemoStep("Why another is rejected", lore.why(_TARGET_TASK, source="films"))
    explanation = lore.explain(_TARGET_TASK, "Sturdy and reliable, but the switch feels cheap.")
    yield _DemoStep("Explain a prediction", explanation)

    polarity_table = format_table(["word", "polarities"], lore.query(_QUERY))
    yield _DemoStep("Query the words whose polarity depends on the domain", f"{_QUERY}\n\n{polarity_table}")

    yield _DemoStep("Train a teacher, and distil it", lore.teach(_TARGET_TASK, *training_paths, encoder=encoder))
    if any(task.teacher for task in lore.tasks() if task.name == _TARGET_TASK):
        record_score("teacher", model="teacher")
        record_score("distilled student")
        yield _DemoStep("Score all models", format_scores())
