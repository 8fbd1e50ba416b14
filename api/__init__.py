"""A lifelong-learning text classifier whose knowledge is an RDF/OWL graph."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ontolore.errors import OntoloreError

if TYPE_CHECKING:
    from ontolore.interfaces.adapters.owl_classes import owl_ontology
    from ontolore.interfaces.adapters.sklearn_classifier import LoreClassifier
    from ontolore.interfaces.adapters.spacy_component import LoreCategorizer
    from ontolore.interfaces.adapters.task_graph import task_graph
    from ontolore.learners.plugins import register_learner
    from ontolore.learners.spec import learner_spec
    from ontolore.supervisor.cluster.context import on_ray
    from ontolore.supervisor.lore import Lore
    from ontolore.supervisor.model_file import load_model

__all__ = [
    "Lore",
    "LoreCategorizer",
    "LoreClassifier",
    "OntoloreError",
    "learner_spec",
    "load_model",
    "on_ray",
    "owl_ontology",
    "register_learner",
    "task_graph",
]

# The module that defines each public name. They are imported on first access, which keeps start-up fast.
_EXPORT_MODULES = {
    "Lore": "supervisor.lore",
    "LoreCategorizer": "interfaces.adapters.spacy_component",
    "LoreClassifier": "interfaces.adapters.sklearn_classifier",
    "learner_spec": "learners.spec",
    "load_model": "supervisor.model_file",
    "on_ray": "supervisor.cluster.context",
    "owl_ontology": "interfaces.adapters.owl_classes",
    "register_learner": "learners.plugins",
    "task_graph": "interfaces.adapters.task_graph",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'ontolore' has no attribute {name!r}")
    return getattr(import_module(f"ontolore.{_EXPORT_MODULES[name]}"), name)
