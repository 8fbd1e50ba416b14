"""The import paths, attributes and parameters that release 0.3.0 documented."""

import inspect
import pkgutil
import runpy
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# module, relative to `ontolore` -> its names
RELEASED_NAMES = {
    "": "Lore on_ray load_model register_learner learner_spec LoreClassifier LoreCategorizer owl_ontology task_graph"
    " OntoloreError",
    ".errors": "OntoloreError InputError StoreError DamagedError LimitError ClusterError",
    ".corpus.terms": "normalise_term scan spell",
    ".corpus.reading": "read_tasks",
    ".learners.bayes.counting": "counting_learner one_against_the_rest",
    ".learners.bayes.naive": "naive_bayes",
    ".learners.vectors.training": "vector_learner",
    ".interfaces.cli": "main",
}
RELEASED_FIELDS = {
    "examples:Examples": "texts labels",
    "grant:Source": "name examples counts pairing similarity lexicon",
    "grant:Grant": "target labels sources votes general domain_dependent blocked stated soft_labels",
}
RELEASED_PARAMETERS = {
    "Lore": "folder progress",
    "Lore.learn": "task texts labels tags label_map learner replace seed pipeline dry_run",
    "Lore.learn_from": "task text_column label_column task_column tag_columns tags",
    "Lore.teach": "encoder recipe unlabelled effort force",
    "Lore.predict": "task texts model abstain",
    "Lore.predict_batches": "task batches",
    "Lore.evaluate": "task texts labels model",
    "Lore.suggest": "task texts n",
    "Lore.why": "task source term",
    "Lore.compact": "drop_texts",
    "Lore.experiment": "folder",
    "Lore.export_model": "task path",
    "register_learner": "name train load settings",
    "task_graph": "flat",
}


@pytest.mark.parametrize(("module_name", "names"), RELEASED_NAMES.items())
def test_released_names_are_importable(module_name, names):
    module = import_module(f"ontolore{module_name}")
    assert [name for name in names.split() if not hasattr(module, name)] == []


@pytest.mark.parametrize(("class_name", "field_names"), RELEASED_FIELDS.items())
def test_released_fields_keep_their_order(class_name, field_names):
    plugin_input = pkgutil.resolve_name(f"ontolore.corpus.{class_name}")
    assert [field.name for field in fields(plugin_input)] == field_names.split()


@pytest.mark.parametrize(("function_name", "parameter_names"), RELEASED_PARAMETERS.items())
def test_released_parameters_are_accepted(function_name, parameter_names):
    signature = inspect.signature(pkgutil.resolve_name(f"ontolore:{function_name}"))
    assert set(parameter_names.split()) <= set(signature.parameters)


def test_documented_classes_have_signatures():
    """`inspect.signature` evaluates annotations, and raises NameError for a name imported under TYPE_CHECKING."""
    sections = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["SECTIONS"]
    source_paths = [path for _, modules in sections.values() for path in modules if path != "api/errors.py"]
    for path in source_paths:
        module = import_module(f"ontolore.{path.removesuffix('.py').replace('/', '.')}")
        for name, member in inspect.getmembers(module, inspect.isclass):
            if member.__module__ == module.__name__ and not name.startswith("_"):
                inspect.signature(member)
