"""Imports point one way, as docs/architecture.md lays out."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "halluguard"
LAYERS = [
    {"report", "errors"},
    {"documents", "files", "imports", "tracing"},
    {"models", "evidence", "text", "values"},
    {"detectors", "claims", "calibration"},
    {"policy", "meter"},
    {"review", "structured"},
    {"engine", "testing"},
    {"repair"},
    {"guard"},
    {"cluster", "pages", "training", "evaluation", "rows", "hooks", "openai", "server"},
    {"cli"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


FILES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): file
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}
}


def imported(file):
    """The modules of ours that a file imports from, in a function or at the top."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("halluguard"):
            for alias in node.names:
                name = f"{node.module}.{alias.name}".removeprefix("halluguard.")
                if module := name if name in FILES else name.rpartition(".")[0]:
                    yield module


def test_no_module_imports_from_a_layer_above_it():
    pairs = {(module, name) for module, file in FILES.items() for name in imported(file)}
    assert {(a, b) for a, b in pairs if LEVEL[b.split(".")[0]] > LEVEL[a.split(".")[0]]} == set()


def test_there_is_no_import_cycle():
    graph = {module: set(imported(file)) - {module} for module, file in FILES.items()}
    assert set(TopologicalSorter(graph).static_order()) >= graph.keys()  # a cycle raises, and is named


def test_a_plugin_imports_only_public_names_and_the_hooks():
    public = {"halluguard", "halluguard.hooks", "halluguard.models", "halluguard.models.generators"}
    for file in (PACKAGE.parent / "integrations").glob("*/*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "halluguard":
                assert node.module in public, file.name
