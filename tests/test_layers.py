"""Each layer of the package imports only from those before it."""

import ast
from pathlib import Path

import pytest

import apportion

ROOT = Path(apportion.__file__).parent
LAYERS = ["draws", "joints", "readers", "models", "surrogates", "measures", "report", "studies", "examples", "cli"]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def parts_used(path):
    return {name.split(".")[1] for name in imported(path) if name.startswith("apportion.")}


def test_every_folder_is_a_layer():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", ["", *LAYERS])
def test_no_layer_imports_a_later_one(layer):
    paths = (ROOT / layer).rglob("*.py") if layer else ROOT.glob("[a-z]*.py")
    later = set(LAYERS[LAYERS.index(layer) + 1 :] if layer else LAYERS)
    assert not {str(path.relative_to(ROOT)): found for path in paths if (found := parts_used(path) & later)}


def test_examples_use_only_the_public_interface():
    allowed = {"examples", *apportion.__all__}
    assert not {str(path): found for path in ROOT.glob("examples/*/*.py") if (found := parts_used(path) - allowed)}


@pytest.mark.parametrize("family", sorted(path.parent.name for path in ROOT.glob("studies/*/__init__.py")))
def test_no_family_of_studies_imports_another(family):
    others = {path.parent.name for path in ROOT.glob("studies/*/__init__.py")} - {family}
    names = [name.split(".") for path in (ROOT / "studies" / family).glob("*.py") for name in imported(path)]
    assert not [name for name in names if name[:2] == ["apportion", "studies"] and name[2] in others]
