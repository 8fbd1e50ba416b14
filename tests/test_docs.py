"""The documentation's examples run, its generated pages are current, and its links resolve."""

import doctest
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import ontolore
from ontolore import Lore
from ontolore.interfaces.cli import main
from ontolore.ontology.core import get_core_triples
from ontolore.ontology.names import RDFS
from ontolore.reasoner.builtin_rules import get_built_in_rules

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
RECIPES = DOCS / "recipes"
PACKAGES = ("api", "corpus", "ontology", "kb", "reasoner", "learners", "supervisor", "interfaces")
PAGES = {path.stem: path.read_text("utf-8") for path in sorted(DOCS.glob("*.md"))}
# The pages whose examples start from a knowledge base that has learned the bundled sample.
SAMPLE_PAGES = ("rules", "facts", "ontology", "queries", "models", "triage", "operations")
COOKBOOK = dict(re.findall(r"^### (\d+)\. .*?```sparql\n(.*?)```", PAGES["queries"], re.DOTALL | re.MULTILINE))
PRODUCT_TASKS = {"alarm_clocks", "backpacks", "flashlights", "headphones", "kettles"}
TODAY = datetime.now(UTC).date()


@pytest.fixture(scope="module")
def sample_directory(tmp_path_factory):
    with Lore(tmp_path_factory.mktemp("sample") / "kb") as lore:
        lore.learn_from(*sorted((ROOT / "corpus" / "sample" / "train").glob("*.csv")))
    return lore.folder


@pytest.fixture
def lore(sample_directory, tmp_path, monkeypatch):
    """A copy of the sample's knowledge base at the default path, in a working directory that has the recipes."""
    monkeypatch.chdir(shutil.copytree(RECIPES, tmp_path / "work"))
    monkeypatch.delenv("ONTOLORE_KB", raising=False)
    with Lore(shutil.copytree(sample_directory, "ontolore-kb")) as copy:
        yield copy


def get_sources(lore, target):
    """Return the sources of the current student of `target`."""
    return next(set(task.sources) for task in lore.tasks() if task.name == target)


def set_tags(lore, key, **values_by_task):
    for task, value in values_by_task.items():
        lore.tag(task, {key: value})


def strip_task_prefix(value):
    return value.removeprefix("urn:ontolore:task:") if isinstance(value, str) else value


# Rules and recipes


@pytest.mark.parametrize("rule", [*get_built_in_rules(), *sorted(path.name for path in RECIPES.glob("*.rq"))])
def test_rule_is_tested_and_documented(rule, tmp_path):
    result = Lore(tmp_path / "absent").rules.test(RECIPES / rule if rule.endswith(".rq") else rule)
    assert result.passed, result
    assert result.cases
    assert f"`{rule}`" in PAGES["rules"] or f"(recipes/{rule})" in PAGES["rules"]


def test_rivals_recipe_separates_one_pool(lore):
    for task, owner in {"kettles": "acme", "headphones": "zenith", "backpacks": "other"}.items():
        lore.tag(task, owner=owner, pool="retail")
    assert "headphones" in get_sources(lore, "kettles")
    lore.import_("rivals.ttl")
    assert not lore.rules.add("rivals.rq").warnings
    assert {"headphones", "backpacks"} & get_sources(lore, "kettles") == {"backpacks"}
    assert {"kettles", "backpacks"} & get_sources(lore, "headphones") == {"backpacks"}


def test_licences_recipe_allows_only_listed(lore):
    set_tags(lore, "licence", headphones="CC-BY", backpacks="CC-BY-NC")
    lore.tag("kettles", use="commercial")
    assert not lore.rules.add("licences.rq").warnings
    assert get_sources(lore, "kettles") == {"headphones"}
    assert "backpacks" in get_sources(lore, "headphones")


def test_expiry_recipe_drops_expired_source(lore):
    set_tags(lore, "expires", backpacks=TODAY - timedelta(1), headphones=TODAY + timedelta(1))
    assert not lore.rules.add("expiry.rq").warnings
    assert {"headphones", "backpacks"} & get_sources(lore, "kettles") == {"headphones"}


def test_sectors_recipe_shares_within_branch(lore):
    set_tags(lore, "sector", kettles="kitchen", headphones="audio", backpacks="luggage")
    lore.import_("sectors.ttl")
    assert not lore.rules.add("sectors.rq", "same-sector.rq").warnings
    assert {"headphones", "backpacks", "alarm_clocks"} & get_sources(lore, "kettles") == {"headphones", "alarm_clocks"}


def test_no_brands_recipe_blocks_transfer(lore):
    texts = [f"{brand} {product}" for product in ("mug", "pan", "pot", "jug") for brand in ("acme", "zenith")]
    lore.learn("kettles", texts, ["positive", "negative"] * 4)
    lore.refresh("flashlights")
    assert lore.predict("flashlights", ["acme", "zenith"]).labels == ["positive", "negative"]
    lore.import_("no-brands.ttl")
    assert not lore.rules.add("no-brands.rq").warnings
    acme_scores, zenith_scores = lore.predict("flashlights", ["acme", "zenith"]).scores
    assert list(acme_scores) == list(zenith_scores)
    assert lore.predict("kettles", ["acme", "zenith"]).labels == ["positive", "negative"]


def test_stricter_recipe_drops_dissimilar_sources(lore):
    rows = lore.query(COOKBOOK["3"])
    assert not lore.rules.add("stricter.rq").warnings
    assert 0 < len(get_sources(lore, "kettles")) < len(rows)
    assert get_sources(lore, "kettles") == {strip_task_prefix(row.source) for row in rows if row.similarity >= 0.1}


def test_best_two_recipe_keeps_most_similar(lore):
    first, second, _, *_ = lore.query(COOKBOOK["3"])
    assert not lore.rules.add("best-two.rq").warnings
    assert get_sources(lore, "kettles") == {strip_task_prefix(first.source), strip_task_prefix(second.source)}


# The cookbook


def get_column(rows, index=0):
    return [row[index] for row in rows]


def is_descending(values):
    return len(values) > 1 and values == sorted(values, reverse=True)


COOKBOOK_CHECKS = {
    "1": lambda rows: len(rows) == 12 and ("flashlights", "negative", 4) in rows,
    "2": lambda rows: get_column(rows) == sorted(PRODUCT_TASKS),
    "3": lambda rows: {*get_column(rows)} == PRODUCT_TASKS - {"kettles"} and is_descending(get_column(rows, 1)),
    "4": lambda rows: [row[:2] for row in rows] == [("films", source) for source in sorted(PRODUCT_TASKS)],
    "5": lambda rows: rows == [("films", target) for target in sorted(PRODUCT_TASKS)],
    "6": lambda rows: rows == [],
    "7": lambda rows: get_column(rows) == sorted(PRODUCT_TASKS),
    "8": lambda rows: (
        is_descending(get_column(rows, 3)) and rows[0][3] > 0.05 and (rows[-1][0], rows[-1][3]) == ("films", 0)
    ),
    "9": lambda rows: (
        sorted(get_column(rows)) == sorted({*PRODUCT_TASKS, "films"}) and is_descending(get_column(rows, 3))
    ),
    "10": lambda rows: "loud" in get_column(rows) and is_descending(get_column(rows, 1)),
    "11": lambda rows: {("alarm_clocks", "positive"), ("kettles", "negative")} <= {row[:2] for row in rows},
    "12": lambda rows: {"loud", "heavy", "unpredictable"} <= {*get_column(rows)} and "great" not in get_column(rows),
    "13": lambda rows: ("great", "positive") in rows and "loud" not in get_column(rows),
    "14": lambda rows: "loud" in dict(rows)["kettles"].split(", "),
    "15": lambda rows: rows == [("backpacks", TODAY + timedelta(10), 4)],
    "16": lambda rows: (rows[0][1], rows[-1][1], rows[-2][3]) == (70, 82, 12),
    "17": lambda rows: [(row[0], row[2]) for row in rows] == [("kettles", 12)],
    "18": lambda rows: ("films", "novel", None) in rows and len({row[2] for row in rows}) == 2,
    "19": lambda rows: ("kettles", "zorblax") in rows,
}


@pytest.fixture(scope="module")
def tagged_lore(sample_directory, tmp_path_factory):
    with Lore(shutil.copytree(sample_directory, tmp_path_factory.mktemp("tagged") / "kb")) as lore:
        lore.tag("films", owner="studio")
        set_tags(lore, "expires", backpacks=TODAY + timedelta(10), kettles=TODAY + timedelta(90))
        yield lore


@pytest.fixture(scope="module")
def drifted_lore(sample_directory, tmp_path_factory):
    with Lore(shutil.copytree(sample_directory, tmp_path_factory.mktemp("drifted") / "kb")) as lore:
        texts = [f"{adjective} Zorblax {model}" for model in range(6) for adjective in ("excellent", "terrible")]
        lore.learn("kettles", texts, ["negative", "positive"] * 6)
        yield lore


@pytest.mark.parametrize("number", sorted({*COOKBOOK, *COOKBOOK_CHECKS}, key=int))
def test_cookbook_query_returns_expected_rows(tagged_lore, drifted_lore, number):
    lore = drifted_lore if number in ("16", "17", "19") else tagged_lore
    rows = [tuple(map(strip_task_prefix, row)) for row in lore.query(COOKBOOK[number])]
    assert COOKBOOK_CHECKS[number](rows), rows


def test_cookbook_audit_detects_violation(tagged_lore):
    query = COOKBOOK["6"].replace("?source lore:forbiddenFor ?target", "?target lore:mayUse ?source")
    assert tagged_lore.query(query)


# Examples


@dataclass(frozen=True)
class CodeBlock:
    language: str
    text: str
    file_name: str  # the file that the preceding sentence says this block is, or ""


def list_code_blocks(page):
    pattern = r"(?:(?:`([\w.-]+)`|\((recipes/[\w.-]+)\)):\n\n)?```(\w+)\n(.*?)```"
    matches = re.findall(pattern, PAGES[page], re.DOTALL)
    return [CodeBlock(language, text, file_name or recipe) for file_name, recipe, language, text in matches]


def mask_decimals(text):
    return re.sub(r"-?\d+\.\d+", "#", text)


def run_command(command, capsys):
    """Return the stdout of an `ontolore` command line, or its stderr if it exits with status 2."""
    with pytest.raises(SystemExit) as exit_info:
        main(shlex.split(command)[1:])
    captured = capsys.readouterr()
    return captured.err if exit_info.value.code == 2 else captured.out


def assert_console_output(transcript, capsys):
    for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", transcript, re.MULTILINE):
        assert mask_decimals(run_command(command, capsys)) == mask_decimals(expected), command


def assert_importable(lore, turtle):
    Path("example.ttl").write_text(turtle, "utf-8")
    assert re.search(r": [1-9]\d* triples? added", lore.import_("example.ttl", dry_run=True).summary)


@pytest.mark.parametrize("page", SAMPLE_PAGES)
def test_page_examples_run(page, lore, capsys):
    blocks = list_code_blocks(page)
    assert blocks
    for block in blocks:
        if block.file_name.startswith("recipes/"):
            assert block.text == (DOCS / block.file_name).read_text("utf-8")
        elif block.file_name:
            assert re.search(rf"^\$ ontolore .*{block.file_name}", PAGES[page], re.MULTILINE)
            Path(block.file_name).write_text(block.text, "utf-8")
        elif block.language == "console":
            assert_console_output(block.text, capsys)
        elif block.language == "python":
            example = doctest.DocTestParser().get_doctest(block.text, {}, page, None, None)
            assert tuple(doctest.DocTestRunner().run(example)) == (0, block.text.count(">>>"))
        elif block.language == "turtle":
            assert_importable(lore, block.text)
        else:
            assert block.text in COOKBOOK.values()


def test_facts_page_statements_are_importable(lore):
    statements = re.findall(r"`((?:task|term):[^`]* \.)`", PAGES["facts"])
    assert len(statements) > 1
    assert_importable(lore, "\n".join(statements))


def post_to_new_server(route, body):
    """Start `ontolore serve` in the working directory, and return its JSON response to one POST request."""
    command = [sys.executable, "-P", "-m", "ontolore", "serve", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(filter(None, (re.search(r'"url": "(.*?)"', line) for line in server.stdout)))[1]
            request = Request(url + route, body.encode(), {"Content-Type": "application/json"})
            with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
                return json.load(response)
        finally:
            server.terminate()


def test_tutorial_runs(tmp_path, monkeypatch, capsys):
    setup, *steps, response = list_code_blocks("tutorial")
    shutil.copytree(ROOT / "corpus" / "sample", tmp_path / "corpus" / "sample")
    subprocess.run(["sh", "-ec", setup.text], cwd=tmp_path, check=True)
    monkeypatch.chdir(tmp_path / "tutorial")
    monkeypatch.delenv("ONTOLORE_KB", raising=False)
    monkeypatch.delenv("ONTOLORE_TOKEN", raising=False)
    for block in steps:
        if block.file_name:
            Path(block.file_name).write_text(block.text, "utf-8")
        else:
            assert block.language == "console"
            assert_console_output(block.text, capsys)

    route, body = re.search(r"curl localhost:8000(\S+) --json '(.*)'", PAGES["tutorial"]).groups()
    (expected,) = json.loads(response.text)["answers"]
    expected["scores"] = pytest.approx(expected["scores"], abs=0.01)
    assert post_to_new_server(route, body) == {"answers": [expected]}


# Links


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page",
    [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md")), *sorted(ROOT.glob("notebooks/*.ipynb"))],
    ids=lambda page: page.stem,
)
def test_page_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.is_file(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("directory", [*PACKAGES, "benchmarks"])
def test_source_references_to_docs_resolve(directory):
    for source in (ROOT / directory).rglob("*.py"):
        for path, anchor in re.findall(r"\b(docs/[\w-]+\.md)#?([\w-]*)", source.read_text("utf-8")):
            assert (ROOT / path).is_file(), f"{source}: {path}"
            assert not anchor or anchor in list_anchors(ROOT / path), f"{source}: {path}#{anchor}"


def test_readme_links_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page for page in PAGES if f"(docs/{page}.md)" not in readme] == []


def test_design_page_lists_every_package():
    directories = [path.parent for package in PACKAGES for path in (ROOT / package).rglob("__init__.py")]
    names = [directory.relative_to(ROOT).as_posix() for directory in directories]
    assert [name for name in names if f"`{name}/`" not in PAGES["design"]] == []


def test_design_page_names_existing_functions():
    locations = re.findall(r"\]\(\.\./([\w/]+\.py)\) \| `([\w.]+)`", PAGES["design"])
    assert locations
    for path, qualified_name in locations:
        for name in qualified_name.split("."):
            assert re.search(rf"\b(def|class) {name}\b", (ROOT / path).read_text("utf-8")), f"{path}: {name}"


# Generated pages


@pytest.mark.parametrize("page", ["api", "vocabulary"])
def test_generated_page_is_current(page):
    render_page = runpy.run_path(str(DOCS / f"make_{page}.py"))["render_page"]
    assert render_page() == PAGES[page], f"Run python docs/make_{page}.py."


def test_api_page_covers_public_names():
    assert [name for name in ontolore.__all__ if f"### `{name}`\n" not in PAGES["api"]] == []


@pytest.mark.parametrize("annotation", [RDFS.label, RDFS.comment])
def test_vocabulary_terms_are_annotated(annotation):
    annotated = {subject for subject, predicate, _ in get_core_triples() if predicate == annotation}
    assert annotated == {subject for subject, _, _ in get_core_triples()}
