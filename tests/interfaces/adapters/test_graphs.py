"""The owlready2 and networkx adapters."""

import re
import shutil
import urllib.request
from datetime import date, datetime
from pathlib import Path

import networkx as nx
import pytest
from datasets import Dataset

import ontolore
from ontolore import owl_ontology, task_graph

GUIDE = (Path(__file__).parents[3] / "docs" / "adapters.md").read_text("utf-8")
UNUSUAL_NAMES = ['say "hi" \\n', "a/b#c", "苦情 👍"]


def test_owl_ontology_returns_independent_class_hierarchy():
    ontology = owl_ontology()
    assert set(ontology.Model.subclasses()) == {ontology.Student, ontology.Teacher}
    assert (ontology.Task.label, ontology.hasLabel.range, ontology.Task.instances()) == (["task"], [ontology.Label], [])
    ontology.Task("mine")
    assert owl_ontology().Task.instances() == []


def test_owl_ontology_includes_individuals(learned):
    ontology = owl_ontology(learned)
    info = next(task for task in learned.tasks() if task.name == "kettles")
    kettles = ontology.search_one(type=ontology.Task, lore_name="kettles")
    assert sorted(source.lore_name for source in kettles.mayUse) == info.sources
    assert (kettles.tag_sector, kettles.examples, kettles.servedBy[0].score) == ("hardware", info.examples, info.score)
    assert isinstance(kettles.learnedAt, datetime) and isinstance(kettles.servedBy[0], ontology.Student)
    polarity = ontology.search_one(task=kettles)
    assert polarity.lore_label in kettles.hasLabel and polarity.term.text and 0 < polarity.strength <= 1
    without_terms = owl_ontology(learned.folder, terms=False)
    assert (
        len(without_terms.Task.instances()),
        without_terms.Term.instances(),
        without_terms.Polarity.instances(),
    ) == (5, [], [])


def test_owl_ontology_preserves_names_and_ignores_directives(lore, write, monkeypatch):
    for name in UNUSUAL_NAMES:
        lore.learn(name, ["good", "bad"], ["très bien", "C#"], tags={"since": "2030-01-31", "examples": 2.5})
    facts = """<urn:ontolore:core> owl:imports <urn:example:other> ;
      <http://www.lesfleursdunormal.fr/static/_downloads/owlready_ontology.owl#python_module> "no_such_module" .
    <urn:example:a> a owl:Ontology . <urn:example#Shop> a owl:Class ; rdfs:subClassOf lore:Task ."""
    lore.import_(write("mine.ttl", facts))
    monkeypatch.setattr(urllib.request, "urlopen", lambda *_: pytest.fail("owlready2 opened a URL."))
    ontology = owl_ontology(lore)
    assert (
        sorted(task.lore_name for task in ontology.Task.instances())
        == sorted(UNUSUAL_NAMES)
        == sorted(task_graph(lore))
    )
    task = ontology.Task.instances()[0]
    assert (task.tag_since, task.tag_examples, task.examples) == (date(2030, 1, 31), 2.5, 2)
    assert {label.lore_name for label in task.hasLabel} == {"très bien", "C#"}
    assert issubclass(ontology.world["urn:example#Shop"], ontology.Task)


def test_task_graph_has_edges_with_evidence(learned, write, no_media):
    learned.rules.add(write("no-media.rq", no_media))
    graph = task_graph(learned)
    edge_query = """SELECT ?from ?to ?similarity { ?t lore:mayUse ?s ; lore:name ?to . ?s lore:name ?from .
      ?a lore:source ?s ; lore:target ?t ; lore:similarity ?similarity }"""
    assert set(graph.edges(data="similarity")) == set(map(tuple, learned.query(edge_query))) != set()
    assert (graph.nodes["films"]["tags"], graph.out_degree["films"]) == ({"sector": "media"}, 0)
    assert task_graph(learned, refused=True).edges["films", "kettles"] == {
        "verdict": "forbidden",
        "rules": ["no-media"],
    }


def test_task_graph_flat_writes_as_graphml(learned, sample, tmp_path):
    texts, labels = sample["kettles"]
    learned.learn(
        "flipped",
        texts,
        ["positive" if label == "negative" else "negative" for label in labels],
        tags={"since": "2030-01-31"},
    )
    nx.write_graphml(task_graph(learned, refused=True, flat=True), tmp_path / "tasks.graphml")
    graph = nx.read_graphml(tmp_path / "tasks.graphml")
    assert graph.nodes["flipped"]["tag_since"] == "2030-01-31"
    edge = graph.edges["kettles", "flipped"]
    assert edge["verdict"] == "unsuitable"
    assert edge["similarity"] < 0


def test_adapters_guide_examples_run(learned, sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(learned.folder, "my-kb")
    learned.export_model("kettles")
    texts, labels = sample["kettles"]
    split = Dataset.from_dict({"text": texts, "label": labels})
    namespace = {"lore": learned, "texts": texts, "labels": labels, "data": {"train": split, "test": split}}
    assert ontolore.LoreCategorizer  # registers it, as the installed entry point does
    for code in re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL):
        exec(code, namespace)
    assert namespace["search"].best_estimator_.sources_ and Path("tasks.graphml").exists()
