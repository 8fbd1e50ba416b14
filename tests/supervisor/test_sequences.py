"""Random sequences of commands and mistakes, compared with a model of what is stored and forbidden.

The invariants: a forbidden task has no influence, no served model violates the rules, the graph is consistent and
equals a fresh inference, a mistake never grants a source, and only `forget` destroys data.

For a longer run, set ONTOLORE_SEQUENCE_SEED and ONTOLORE_SEQUENCE_COUNT.
"""

import csv
import multiprocessing
import os
import shutil
import string
import tempfile
from collections import Counter
from contextlib import contextmanager, nullcontext
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, note, seed, settings
from hypothesis import strategies as st

from ontolore import Lore
from ontolore.errors import InputError, NewLabelError, RuleError, UnknownNameError
from ontolore.supervisor.gate.catalogue import open_catalogue
from ontolore.supervisor.progress import ignore_progress
from ontolore.supervisor.teachers import teach

SEED = int(os.environ.get("ONTOLORE_SEQUENCE_SEED", "0"))
SEQUENCE_COUNT = int(os.environ.get("ONTOLORE_SEQUENCE_COUNT", "5"))
FORK = multiprocessing.get_context("fork")
TIMEOUT_SECONDS = 120

NAMES = ["kettles", "backpacks", "films", "headphones"]
OWNERS = ["acme", "globex"]
PLACEHOLDERS = ["N/A", "none", "NULL", "nan", "-", "#N/A", "?", "unknown", " None "]
TEST_TEXTS = ["unpredictable", "loud and heavy", "sturdy and reliable", "a gripping plot", "it broke"]
RULES = {
    "sectors": "CONSTRUCT { ?s lore:forbiddenFor ?t } WHERE { ?s tag:sector 'a' . ?t tag:sector 'b' }",
    "block": "CONSTRUCT { ?w lore:blockedFor ?t } WHERE { ?w lore:text 'sturdy' . ?t tag:sector 'a' }",
    "popular": "CONSTRUCT { ?s a <x:Popular> } WHERE { { SELECT ?s { ?t lore:mayUse ?s } GROUP BY ?s HAVING(COUNT(*) > 1) } }",
    "praise": "CONSTRUCT { ?w a <x:Praise> } WHERE { ?w lore:generallySignals lore:Positive }",
}
# Each sequence is a permutation of these methods of `Simulation`. Hypothesis tries this order first.
STEPS = [
    "teach",
    "misspell_task",
    "misspell_label",
    "misspell_tag_key",
    "misspell_name_in_rule",
    "set_placeholder_tag",
    "revoke_source",
    "repeat_rule_file_name",
    "repeat_data_file_name",
    "repeat_export_path",
    "learn_in_fork",
    "learn",
    "toggle_rule",
    "tag",
    "forget",
]
EXPECTED_EVENTS = {
    *STEPS,
    *("teacher adopted", "teacher withdrawn", "scores compared"),
    *(f"{kind} {result}" for kind in ("rule file", "data file", "export") for result in ("accepted", "rejected")),
}


def format_pair_rule(source, target):
    return f"CONSTRUCT {{ task:{source} lore:forbiddenFor task:{target} }} WHERE {{ task:{source} a lore:Task }}"


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def get_batch(sample, name, index):
    """Return 30 examples of a task, as text -> label. Consecutive batches overlap."""
    return dict(list(zip(*sample[name], strict=True))[20 * index : 20 * index + 30])


def get_default_tags(name):
    return {"owner": "public", "sector": "ab"[NAMES.index(name) % 2]}


class Model:
    """What the knowledge base should store and forbid. It uses no product code."""

    def __init__(self, sample):
        self.examples = {name: get_batch(sample, name, 0) for name in NAMES[:3]}
        self.tags = {name: get_default_tags(name) for name in NAMES[:3]}
        self.rules = {}  # name -> text

    def add_examples(self, name, examples, tags):
        self.examples.setdefault(name, {}).update(examples)
        self.tags.setdefault(name, {}).update(tags)

    def is_forbidden(self, source, target, rules):
        source_tags = self.tags[source]
        target_tags = self.tags[target]
        is_pooled = "pool" in source_tags and source_tags["pool"] == target_tags.get("pool")
        if source_tags["owner"] not in ("public", target_tags["owner"]) and not is_pooled:
            return True
        if RULES["sectors"] in rules.values() and (source_tags["sector"], target_tags["sector"]) == ("a", "b"):
            return True
        return format_pair_rule(source, target) in rules.values()

    def get_forbidden_pairs(self, rules=None):
        rules = self.rules if rules is None else rules
        return {pair for pair in permutations(self.tags, 2) if self.is_forbidden(*pair, rules)}

    def get_forbidden_sources(self, target):
        return {source for source, other in self.get_forbidden_pairs() if other == target}

    def build_knowledge_base(self, directory, names):
        """Return a knowledge base that has only ever held these tasks as they are now."""
        lore = Lore(directory)
        for name, text in sorted(self.rules.items()):
            lore.rules.add(text, name=name, force=True)
        rows = [
            {"task": name, "text": text, "label": label, **self.tags[name]}
            for name in names
            for text, label in self.examples[name].items()
        ]
        tag_keys = sorted({key for name in names for key in self.tags[name]})
        lore.learn_from(write_csv(directory.with_suffix(".csv"), rows), task_column="task", tag_columns=tag_keys)
        return lore


class Simulation:
    """Applies each step to a knowledge base and to its `Model`."""

    def __init__(self, lore, other_lore, sample, encoder, data, events):
        self.lore = lore
        self.other_lore = other_lore
        self.sample = sample
        self.encoder = encoder
        self.data = data
        self.events = events
        self.model = Model(sample)
        self.directory = lore.folder.parent
        self.erased_models = set()  # trained on texts that were forgotten

    def draw(self, options):
        return self.data.draw(st.sampled_from(list(options)))

    def draw_task(self):
        return self.draw(self.model.tags)

    def draw_typo(self, word):
        """Return `word` with one inner letter deleted, doubled, or swapped with the next."""
        typos = []
        for index in range(1, len(word) - 1):
            head, letter, tail = word[:index], word[index], word[index + 1 :]
            typos += [head + tail, head + letter * 2 + tail, head + tail[0] + letter + tail[1:]]
        return self.draw(typo for typo in typos if typo not in (word, "fils"))  # a dictionary word is no typo

    def draw_batch(self, name):
        return get_batch(self.sample, name, self.draw([1, 2, 0]))

    def make_path(self, file_name):
        return Path(tempfile.mkdtemp(dir=self.directory), file_name)

    def get_commit_id(self):
        with self.lore._kb.begin_read() as store:
            return store.get_setting("stamp")

    def get_lineages(self, role):
        """Return (task, model ID) -> lineage, for each served model of `role`."""
        with self.lore._kb.begin_read() as store:
            served = {name: store.get_assignment(name, role).model for name in store.tasks}
            return {(name, model): set(store.get_model(model).lineage) for name, model in served.items() if model}

    @contextmanager
    def expect_rejection(self, error_type, match=None):
        commit_id = self.get_commit_id()
        with pytest.raises(error_type, match=match):
            yield
        assert self.get_commit_id() == commit_id

    def expect_result(self, kind, is_accepted, error_type, match):
        self.events[f"{kind} {'accepted' if is_accepted else 'rejected'}"] += 1
        return nullcontext() if is_accepted else self.expect_rejection(error_type, match)

    # Valid commands

    def draw_learn_arguments(self):
        name = self.draw(reversed(NAMES))
        return name, self.draw_batch(name), self.model.tags.get(name) or get_default_tags(name)

    def learn(self):
        name, batch, tags = self.draw_learn_arguments()
        self.lore.learn(name, list(batch), list(batch.values()), tags=tags)
        self.model.add_examples(name, batch, tags)

    def learn_in_fork(self):
        """Learn in a child process that commits after its parent has closed the knowledge base."""
        name, batch, tags = self.draw_learn_arguments()
        opened = FORK.Event()
        closed = FORK.Event()
        child_lore = self.draw([Lore(self.lore.folder), self.lore])

        def run_child():
            child_lore.tasks()
            opened.set()
            assert closed.wait(TIMEOUT_SECONDS)
            child_lore.learn(name, list(batch), list(batch.values()), tags=tags)

        child = FORK.Process(target=run_child, daemon=True)
        child.start()
        assert opened.wait(TIMEOUT_SECONDS)
        self.lore.close()
        closed.set()
        child.join(TIMEOUT_SECONDS)
        assert child.exitcode == 0
        self.model.add_examples(name, batch, tags)

    def tag(self):
        name = self.draw_task()
        key, value = self.draw(
            [*(("owner", owner) for owner in OWNERS), ("pool", "p"), ("sector", "a"), ("sector", "b")]
        )
        self.lore.tag(name, {key: value})
        self.model.tags[name][key] = value

    def toggle_rule(self):
        name = self.draw(dict.fromkeys([*RULES, *self.model.rules]))
        if self.model.rules.pop(name, None):
            self.lore.rules.remove(name)
        else:
            self.lore.rules.add(RULES[name], name=name, force=True)  # no task may have the sector
            self.model.rules[name] = RULES[name]

    def forget(self, name=None):
        name = name or self.draw_task()
        lineages = self.get_lineages("student") | self.get_lineages("teacher")
        self.erased_models |= {model for (_, model), lineage in lineages.items() if name in lineage}
        offset = self.draw([0, 1, None] if len(self.model.tags) > 2 else [0, 1])
        if offset is None:
            self.lore.forget(name)
            del self.model.examples[name], self.model.tags[name]
            return
        texts = list(self.model.examples[name])[offset::5]
        self.lore.forget(name, texts)
        for text in texts:
            del self.model.examples[name][text]

    def teach(self):
        """Train and adopt a teacher, for a task with sources if there is one."""
        name = self.draw([task.name for task in self.lore.tasks() if task.sources] or self.model.tags)
        options = teach.TeachOptions(str(self.encoder), "pooled", (), force=False, effort=0.01, unconditional=True)
        teach.teach_tasks(self.lore._kb, ignore_progress, [name], options)
        assert name in {task for task, _ in self.get_lineages("teacher")}
        self.events["teacher adopted"] += 1

    def revoke_source(self):
        """Forbid or forget a source that a teacher, or else a student, was trained on."""
        teacher_pairs, student_pairs = (
            sorted(
                (source, task) for (task, _), lineage in self.get_lineages(role).items() for source in lineage - {task}
            )
            for role in ("teacher", "student")
        )
        source, target = self.draw(teacher_pairs or student_pairs or permutations(self.model.tags, 2))
        method = self.draw(["rule", "owner", "forget"])
        if method == "rule":
            self.lore.rules.add(format_pair_rule(source, target), name="revocation", force=True)
            self.model.rules["revocation"] = format_pair_rule(source, target)
        elif method == "owner":
            self.lore.tag(source, owner="initech", pool=None)
            self.model.tags[source] = {"owner": "initech", "sector": self.model.tags[source]["sector"]}
        else:
            self.forget(source)
        if teacher_pairs and target not in {task for task, _ in self.get_lineages("teacher")}:
            self.events["teacher withdrawn"] += 1

    # Mistakes

    def misspell_task(self):
        name = self.draw_task()
        typo = self.draw_typo(name)
        for command in (
            self.lore.forget,
            self.lore.refresh,
            self.lore.teach,
            lambda task: self.lore.tag(task, pool="p"),
        ):
            with self.expect_rejection(UnknownNameError, name):
                command(typo)
        batch = self.draw_batch(name)
        report = self.lore.learn(typo, list(batch), list(batch.values()), tags=self.model.tags[name], dry_run=True)
        assert f"Did you mean {name}?" in str(report)

    def misspell_label(self):
        name = self.draw_task()
        batch = self.draw_batch(name)
        text = self.draw(batch)
        label = batch[text]
        batch[text] = self.draw_typo(label)
        is_alone = self.draw([False, True])
        texts = [text] if is_alone else list(batch)
        with self.expect_rejection(NewLabelError, f"Did you mean '{label}'"):
            self.lore.learn(name, texts, [batch[text] for text in texts], tags=self.model.tags[name])

    def misspell_tag_key(self):
        name = self.draw_task()
        tags = {self.draw_typo("owner"): self.draw(OWNERS)}
        batch = self.draw_batch(name)
        with self.expect_rejection(InputError, "owner"):
            self.lore.tag(name, tags)
        with self.expect_rejection(InputError, "owner"):
            self.lore.learn("new", list(batch), list(batch.values()), tags=tags)
        if RULES["sectors"] in self.model.rules.values():
            result = self.lore.tag(name, {self.draw_typo("sector"): "a"}, dry_run=True)
            assert "reads tag:sector" in str(result)

    def misspell_name_in_rule(self):
        source, target = self.draw(permutations(self.model.tags, 2))
        rules = [
            (source, format_pair_rule(self.draw_typo(source), target)),
            (target, format_pair_rule(source, self.draw_typo(target))),
            ("sector", RULES["sectors"].replace("sector", self.draw_typo("sector"), 1)),
        ]
        for nearest_name, text in rules:
            with self.expect_rejection(RuleError, nearest_name):
                self.lore.rules.add(text, name="misspelled")

    def set_placeholder_tag(self):
        name = self.draw_task()
        key = self.draw(["pool", "owner"])
        placeholder = self.draw(PLACEHOLDERS)
        batch = self.draw_batch(name)
        tags = {"owner": self.draw(OWNERS), key: placeholder}
        with self.expect_rejection(InputError, "placeholder"):
            self.lore.tag(name, {key: placeholder})
        with self.expect_rejection(InputError, "placeholder"):
            self.lore.learn("new", list(batch), list(batch.values()), tags=tags)
        rows = [{"text": text, "label": label, "owner": placeholder} for text, label in batch.items()]
        with self.expect_rejection(InputError, "owner"):
            self.lore.learn_from(write_csv(self.make_path("new.csv"), rows), tag_columns=["owner"])
        # In a file, a placeholder in the column `pool` is an empty cell.
        owner = self.model.tags[name]["owner"]
        rows = [row | {"owner": owner, "pool": placeholder} for row in rows]
        self.lore.learn_from(write_csv(self.make_path(f"{name}.csv"), rows), tag_columns=["owner", "pool"])
        self.model.add_examples(name, batch, {})
        self.model.tags[name].pop("pool", None)

    def repeat_data_file_name(self):
        """Learn NAME.csv of another owner, and then perhaps of the task's own."""
        name = self.draw_task()
        stored_owner = self.model.tags[name]["owner"]
        other_owners = [owner for owner in (*OWNERS, "public") if owner != stored_owner]
        for owner in (self.draw(other_owners), self.draw([stored_owner, *other_owners])):
            batch = self.draw_batch(name)
            has_column = self.draw([False, True])
            cells = {"owner": owner} if has_column else {}
            rows = [{"text": text, "label": label, **cells} for text, label in batch.items()]
            options = {"tag_columns": ["owner"]} if has_column else {"tags": {"owner": owner}}
            with self.expect_result("data file", owner == stored_owner, InputError, "another task name"):
                self.lore.learn_from(write_csv(self.make_path(f"{name}.csv"), rows), **options)
                self.model.add_examples(name, batch, {})

    def repeat_rule_file_name(self):
        """Add two files policy.rq, and an unrelated rule under the name of a built-in prohibition."""
        pair_rules = [format_pair_rule(*pair) for pair in permutations(self.model.tags, 2)]
        for text in (self.draw(pair_rules), self.draw([RULES["praise"], *pair_rules])):
            path = self.make_path("policy.rq")
            path.write_text(text, encoding="utf-8")
            rules = self.model.rules | {"policy": text}
            is_accepted = self.model.get_forbidden_pairs() <= self.model.get_forbidden_pairs(rules)
            with self.expect_result("rule file", is_accepted, RuleError, "--force"):
                self.lore.rules.add(path)
                self.model.rules = rules
        path = self.make_path("owners-kept-apart.rq")
        path.write_text(self.draw([RULES["praise"], *pair_rules]), encoding="utf-8")
        with self.expect_rejection(RuleError, "--force"):
            self.lore.rules.add(path)

    def repeat_export_path(self):
        """Write one path from this knowledge base, from another one, and as a user who edits the file."""
        path = self.make_path(self.draw(["out.zip", "out.ttl", "out.nt"]))
        last_writer = None
        for writer in self.data.draw(st.permutations([self.lore, self.lore, self.other_lore, "user", self.lore])):
            content = path.read_bytes() if path.exists() else b""
            if writer == "user":
                path.write_bytes(b"notes" if path.suffix == ".zip" else content + b"<x:a> <x:b> <x:c> .\n")
                last_writer = writer
                continue
            with self.expect_result("export", last_writer in (None, writer), InputError, "--force"):
                writer.export(path)
                last_writer = writer
            assert last_writer is writer or path.read_bytes() == content

    # Invariants

    def check_state(self):
        with self.lore._kb.begin_read() as store, open_catalogue(store) as catalogue:
            assert {name: dict(store.get_examples(name)) for name in store.tasks} == self.model.examples
            assert {
                name: rule.text for name, rule in store.get_rules().items() if not rule.built_in
            } == self.model.rules
            for name in store.tasks:
                forbidden = catalogue.policy.find_forbidden_sources(name).keys() & store.tasks.keys() - {name}
                assert forbidden == self.model.get_forbidden_sources(name)
        tasks = self.lore.tasks()
        assert {task.name: task.tags for task in tasks} == self.model.tags
        permitted = {name: self.model.tags.keys() - self.model.get_forbidden_sources(name) for name in self.model.tags}
        for task in tasks:
            assert task.student
            assert set(task.sources) <= permitted[task.name]
        for (name, model), lineage in (self.get_lineages("student") | self.get_lineages("teacher")).items():
            assert lineage <= permitted[name]
            assert model not in self.erased_models

    def check_graph(self):
        assert self.lore.check()
        assert len(self.lore.query("SELECT * { ?s ?p ?o }")) == self.lore.export(format="ntriples").count("\n")
        with self.model.build_knowledge_base(self.directory / "fresh", sorted(self.model.tags)) as fresh:
            fresh.rules.remove("named-entities")  # a change of such a rule infers everything again
            fresh.rules.add("named-entities")
            for pattern in ("{ ?s ?p ?o }", "GRAPH lore:inferred { ?s ?p ?o }"):
                assert get_triples(self.lore, pattern) == get_triples(fresh, pattern)

    def check_scores(self):
        """Compare a student that has no teacher with one whose forbidden sources never existed."""
        names = [task.name for task in self.lore.tasks() if not task.teacher]
        target = max(names, key=lambda name: len(self.model.get_forbidden_sources(name)))
        permitted = sorted(self.model.tags.keys() - self.model.get_forbidden_sources(target))
        with self.model.build_knowledge_base(self.directory / "permitted", permitted) as expected:
            assert np.array_equal(
                self.lore.predict(target, TEST_TEXTS).scores, expected.predict(target, TEST_TEXTS).scores
            )
        if len(permitted) < len(self.model.tags):
            self.events["scores compared"] += 1


def get_triples(lore, pattern):
    """Return the graph as queries see it, without the times and the models' version numbers."""
    rows = lore.query(f"SELECT ?s ?p ?o {{ {pattern} FILTER(?p NOT IN (lore:learnedAt, lore:servedBy)) }}")
    return {tuple(row) for row in rows if not row.s.startswith(("urn:ontolore:model:", "urn:ontolore:run:"))}


@pytest.fixture
def encoder_directory(tmp_path):
    """A one-layer BERT with random weights, whose tokens are characters."""
    import torch
    import transformers

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
    tokens += [f"##{letter}" for letter in string.ascii_lowercase]
    directory = tmp_path / "encoder"
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(tokens), hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    transformers.BertModel(config).save_pretrained(directory)
    (directory / "vocab.txt").write_text("\n".join(tokens), encoding="utf-8")
    return directory


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_invariants_hold_after_any_sequence(lore, sample, encoder_directory, tmp_path):
    events = Counter()
    Model(sample).build_knowledge_base(tmp_path / "initial", NAMES[:3]).close()
    lore.rules.add(RULES["praise"], name="praise")  # an unrelated knowledge base

    @seed(SEED)
    @settings(max_examples=SEQUENCE_COUNT, phases=[Phase.generate])  # a sequence takes too long to shrink
    @given(st.permutations(STEPS), st.data())
    def run_sequence(steps, data):
        with tempfile.TemporaryDirectory() as directory, Lore(Path(directory, "kb")) as copy:
            shutil.copytree(tmp_path / "initial", copy.folder)
            simulation = Simulation(copy, lore, sample, encoder_directory, data, events)
            for step in steps:
                note(step)
                getattr(simulation, step)()
                simulation.check_state()
                events[step] += 1
            copy.refresh()
            simulation.check_state()
            simulation.check_graph()
            simulation.check_scores()

    run_sequence()
    assert events.keys() == EXPECTED_EVENTS
