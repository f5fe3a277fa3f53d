"""Imports point one way, as docs/architecture.md lays out."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "halluguard"
LAYERS = [
    {"report", "errors"},
    {"documents", "files", "imports", "tracing"},
    {"models", "evidence", "text", "values"},
    {"detectors", "claims", "calibration"},
    {"policy", "meter"},
    {"review"},
    {"engine", "testing"},
    {"repair"},
    {"guard"},
    {"cluster", "pages", "training", "evaluation", "rows", "hooks"},
    {"cli"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def test_no_module_imports_from_a_layer_above_it():
    upward = set()
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        owner = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        names = [
            node.module for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)
        ]
        used = {name.split(".")[1] for name in names if name.startswith("halluguard.")}
        upward |= {(owner, name) for name in used if LEVEL[name] > LEVEL[owner]}
    assert upward == {("report", "pages")}  # a notebook asks the report itself for its HTML
