"""Generates api.md from the signatures and Google-style docstrings. Run it as `python docs/make_api.py`.

The source is parsed, not imported, so annotations appear as they are written and no optional library is needed.
"""

import ast
import copy
import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]
MAX_SIGNATURE_WIDTH = 100
# Names that have no leading underscore only because another module uses them.
INTERNAL_NAMES = {
    "KnowledgeBaseHandle",
    "LabelMismatchTriage",
    "Report",
    "build_sections",
    "format_cells",
    "get_single_result",
}
INTRODUCTION = """# Python API

Generated from the docstrings by `python docs/make_api.py`. [Commands](commands.md) maps each command to its method.
"""
# title -> (introduction, source file -> the names to document, or () for all of its public classes)
SECTIONS: dict[str, tuple[str, dict[str, tuple[str, ...]]]] = {
    "Knowledge base": (
        "Import `Lore` from `ontolore`. `lore.rules` is a `RuleManager`.",
        {"supervisor/lore.py": ("Lore",), "supervisor/operations/rules.py": ("RuleManager",)},
    ),
    "Functions and adapters": (
        "Import these from `ontolore`, except `Model`, which `load_model` returns.",
        {
            "supervisor/model_file.py": ("load_model", "Model"),
            "supervisor/cluster/context.py": ("on_ray",),
            "learners/plugins.py": ("register_learner",),
            "learners/spec.py": ("learner_spec",),
            "interfaces/adapters/sklearn_classifier.py": ("LoreClassifier",),
            "interfaces/adapters/spacy_component.py": ("LoreCategorizer",),
            "interfaces/adapters/owl_classes.py": ("owl_ontology",),
            "interfaces/adapters/task_graph.py": ("task_graph",),
        },
    ),
    "Results": (
        "The methods above return these types. Their fields are public, but their import paths are not.",
        {
            "supervisor/predictions.py": ("PredictResult",),
            "supervisor/inference/routed_predictions.py": ("RoutedPredictResult",),
            "supervisor/inference/evaluation.py": (),
            "supervisor/inference/explanation.py": (),
            "supervisor/inference/model_export.py": ("ExportedModel",),
            "supervisor/results.py": (),
            "supervisor/teachers/results.py": (),
            "supervisor/open_world/suggest.py": (),
            "supervisor/open_world/discover.py": (),
            "supervisor/experiments/results.py": ("ExperimentReport",),
            "supervisor/operations/check.py": ("CheckResult",),
            "supervisor/operations/rules.py": ("RuleTestResult",),
            "supervisor/operations/rule_listing.py": ("RuleInfo",),
            "kb/records.py": ("RuleRecord",),
            "kb/sparql/results.py": ("QueryResult",),
            "reasoner/proofs.py": ("Proof",),
        },
    ),
    "Learner inputs": (
        "[Your own learner](learners.md#your-own-learner) receives these types, and can be built with these functions.",
        {
            "corpus/examples.py": ("Examples",),
            "corpus/grant.py": (),
            "corpus/counts.py": ("Counts",),
            "learners/bayes/counting.py": ("counting_learner", "one_against_the_rest", "CountProblem"),
            "learners/bayes/count_table.py": ("CountTable",),
            "learners/vectors/training.py": ("vector_learner", "VectorProblem", "VectorTask"),
        },
    ),
    "Errors": ("Import these from `ontolore.errors`.", {"api/errors.py": ()}),
}
DOCSTRING_SECTION = re.compile(
    r"^(Args|Attributes|Returns|Yields|Raises|Warns):\n((?:    .*\n|\n(?=    ))+)", re.MULTILINE
)
DOCTEST = re.compile(r"^>>> .*\n(?:.+\n)*", re.MULTILINE)


def is_public(name: str) -> bool:
    """Return True if `name` belongs in the reference."""
    return not name.startswith("_") and name not in INTERNAL_NAMES


def format_docstring_section(match: re.Match[str]) -> str:
    """Return a Google-style section as a Markdown paragraph, or as a list if its entries are named."""
    title = match[1]
    body = textwrap.dedent(match[2])
    if title in ("Returns", "Yields"):
        return f"**{title}:** {' '.join(body.split())}\n"
    lines = [f"**{title}:**", ""]
    for entry in re.split(r"\n(?=\S)", body.strip()):
        name, _, description = " ".join(entry.split()).partition(": ")
        lines.append(f"- `{name}`: {description}")
    return "\n".join(lines) + "\n"


def format_docstring(node: ast.ClassDef | ast.FunctionDef) -> str:
    """Return the docstring of `node` as Markdown."""
    docstring = ast.get_docstring(node) or ""
    markdown = DOCSTRING_SECTION.sub(format_docstring_section, docstring + "\n")
    return DOCTEST.sub(lambda match: f"```python\n{match[0]}```\n", markdown)


def format_signature(name: str, function: ast.FunctionDef) -> str:
    """Return a code block with the signature of `function` under `name`, without `self` or `cls`."""
    arguments = copy.deepcopy(function.args)
    arguments.posonlyargs = [argument for argument in arguments.posonlyargs if argument.arg not in ("self", "cls")]
    arguments.args = [argument for argument in arguments.args if argument.arg not in ("self", "cls")]
    parameters = re.sub(r"(: [^=]+?)=", r"\1 = ", ast.unparse(arguments))
    result = f" -> {ast.unparse(function.returns)}" if function.returns and function.name != "__init__" else ""
    signature = f"{name}({parameters}){result}"
    if len(signature) > MAX_SIGNATURE_WIDTH:
        parameter_lines = re.sub(r", (?=\**\w+: |[*/](,|$))", ",\n    ", parameters)
        signature = f"{name}(\n    {parameter_lines},\n){result}"
    return f"```python\n{signature}\n```\n"


def render_class(node: ast.ClassDef) -> list[str]:
    """Return the Markdown blocks for a class: its constructor, docstring, properties and public methods."""
    functions = [child for child in node.body if isinstance(child, ast.FunctionDef)]
    blocks = [f"### `{node.name}`\n"]
    if node.name.endswith("Error"):
        blocks.append(f"Subclass of {' and '.join(f'`{ast.unparse(base)}`' for base in node.bases)}.\n")
    else:
        blocks += [format_signature(node.name, function) for function in functions if function.name == "__init__"]
    blocks.append(format_docstring(node))
    for function in functions:
        decorators = {ast.unparse(decorator) for decorator in function.decorator_list}
        if not is_public(function.name) or "overload" in decorators:
            continue
        blocks.append(f"#### `{node.name}.{function.name}`\n")
        if not decorators & {"property", "cached_property"}:
            blocks.append(format_signature(function.name, function))
        blocks.append(format_docstring(function))
    return blocks


def render_module(path: str, names: tuple[str, ...]) -> list[str]:
    """Return the Markdown blocks for `names` in the source file `path`, or for all its public classes."""
    module = ast.parse((ROOT / path).read_text("utf-8"))
    nodes = {node.name: node for node in module.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    public_classes = [name for name, node in nodes.items() if isinstance(node, ast.ClassDef) and is_public(name)]
    blocks = []
    for name in names or public_classes:
        node = nodes[name]
        if isinstance(node, ast.ClassDef):
            blocks += render_class(node)
        else:
            blocks += [f"### `{name}`\n", format_signature(name, node), format_docstring(node)]
    return blocks


def render_page() -> str:
    """Return the Markdown of api.md."""
    contents = "".join(f"- [{title}](#{title.lower().replace(' ', '-')})\n" for title in SECTIONS)
    blocks = [INTRODUCTION, contents]
    for title, (introduction, modules) in SECTIONS.items():
        blocks += [f"## {title}\n", f"{introduction}\n"]
        for path, names in modules.items():
            blocks += render_module(path, names)
    return "\n".join(blocks)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render_page(), "utf-8")
