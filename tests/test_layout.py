"""The import direction between packages and their units, the absence of cycles, and the size of directories.

A unit is a module or a subpackage directly inside a package. It may import only units on lower levels.
Every import counts: at module level, in a function, under TYPE_CHECKING, or as a module name in a string.
"""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAX_MODULES_PER_DIRECTORY = 20
# The facade names the public objects of every package, and imports them lazily.
FACADE_MODULES = {"api.__init__", "api.__main__"}

ALLOWED_PACKAGES = {
    "api": set(),
    "corpus": {"api"},
    "ontology": {"api"},
    "kb": {"api", "corpus", "ontology"},
    "reasoner": {"api", "corpus", "ontology", "kb"},
    "learners": {"api", "corpus"},
    "supervisor": {"api", "corpus", "ontology", "kb", "reasoner", "learners"},
    "interfaces": {"api", "corpus", "ontology", "kb", "supervisor"},
}

# The units of each package, lowest level first.
UNIT_LEVELS = {
    "corpus": [
        {"examples", "jit", "readers", "sampling", "unicode"},
        {"labels", "tokenizer"},
        {"frames", "term_index", "term_numbering"},
        {"reading", "terms"},
        {"masking", "near_duplicates", "serialization"},
        {"counts"},
        {"count_updates", "grant"},
    ],
    "kb": [
        {"checksums", "connections", "rdf", "records", "sqlite_errors", "temporary_directories"},
        {"documents", "migrations", "record_triples", "sparql"},
        {"database", "rdflib_graph", "store"},
        {"archive", "index", "integrity"},
        {"knowledge_base"},
        {"overlay"},
    ],
    "reasoner": [
        {"builtin_rules", "language", "owl"},
        {"expression_errors", "hermit_audit", "optional_rules", "program"},
        {"engine"},
        {"gate", "proofs"},
        {"consistency", "locality"},
        {"validation"},
    ],
    "learners": [
        {"array_types", "grant_filters", "metrics", "predictions", "spec"},
        {"linear_scoring", "open_world"},
        {"linear_model"},
        {"base"},
        {"student"},
        {"bayes", "teacher"},
        {"vectors"},
        {"registry"},
        {"plugin_model"},
        {"loading"},
        {"plugins"},
    ],
    "supervisor": [
        {"executor", "files", "mining", "predictions", "progress", "results", "text_arguments"},
        {"cluster", "gate", "model_file"},
        {"queries", "transactions"},
        {"training"},
        {"inference"},
        {"open_world", "teachers"},
        {"operations"},
        {"experiments"},
        {"lore"},
        {"server_lore"},
        {"labelling_queue"},
    ],
    "interfaces": [
        {"stderr_logging"},
        {"adapters", "http"},
        {"cli"},
    ],
}

# Modules are named by their path from the repository root, such as "supervisor.gate.grants" or "api.errors".
MODULE_PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for package in ALLOWED_PACKAGES
    for path in sorted((ROOT / package).rglob("*.py"))
}


def resolve_module(import_name):
    """Return the key in MODULE_PATHS of an absolute import name, or None if it is not one of our modules."""
    top_level, *parts = import_name.split(".")
    if top_level != "ontolore":
        return None
    if not parts or parts[0] not in ALLOWED_PACKAGES:
        parts.insert(0, "api")
    name = ".".join(parts)
    return next((key for key in (name, f"{name}.__init__") if key in MODULE_PATHS), None)


def find_imports(path):
    """Return the modules that the source file at `path` imports."""
    modules = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            modules.update(resolve_module(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path}:{node.lineno} uses a relative import"
            for alias in node.names:
                modules.add(resolve_module(f"{node.module}.{alias.name}") or resolve_module(node.module))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            module = resolve_module(node.value)
            if module and not module.endswith(".__init__"):  # a package's name is a resource lookup
                modules.add(module)
    return modules - {None}


IMPORTS = {name: find_imports(path) - {name} for name, path in MODULE_PATHS.items() if name not in FACADE_MODULES}


def get_package(module):
    return module.split(".")[0]


def get_unit(module):
    return module.split(".")[1]


def list_import_pairs(package):
    """Return (importer, imported module) for each import statement in `package`."""
    modules = [module for module in IMPORTS if get_package(module) == package]
    return [(module, imported) for module in modules for imported in sorted(IMPORTS[module])]


@pytest.mark.parametrize("package", ALLOWED_PACKAGES)
def test_package_imports_only_lower_packages(package):
    allowed = ALLOWED_PACKAGES[package] | {package}
    violations = [
        (module, imported)
        for module, imported in list_import_pairs(package)
        if get_package(imported) not in allowed or imported in FACADE_MODULES
    ]
    assert violations == []


@pytest.mark.parametrize("package", UNIT_LEVELS)
def test_unit_levels_list_every_unit(package):
    units = {get_unit(module) for module in MODULE_PATHS if get_package(module) == package}
    assert units - {"__init__"} == set().union(*UNIT_LEVELS[package])


@pytest.mark.parametrize("package", UNIT_LEVELS)
def test_unit_imports_only_lower_levels(package):
    levels = {unit: level for level, units in enumerate(UNIT_LEVELS[package]) for unit in units}
    violations = [
        (module, imported)
        for module, imported in list_import_pairs(package)
        if get_package(imported) == package
        and get_unit(imported) != get_unit(module)
        and levels[get_unit(imported)] >= levels[get_unit(module)]
    ]
    assert violations == []


def test_import_graph_has_no_cycle():
    order = list(TopologicalSorter(IMPORTS).static_order())  # raises CycleError, which lists the modules of a cycle
    assert set(order) == set(IMPORTS)


def test_directory_size_is_limited():
    paths = [*MODULE_PATHS.values(), *(ROOT / "tests").rglob("*.py")]
    module_counts = Counter(path.parent for path in paths if path.name != "__init__.py")
    assert {directory: count for directory, count in module_counts.items() if count > MAX_MODULES_PER_DIRECTORY} == {}
