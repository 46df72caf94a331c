"""Each layer of the package imports only from those before it, and no files import each other in a circle."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import apportion

ROOT = Path(apportion.__file__).parent
LAYERS = [
    "draws",
    "joints",
    "readers",
    "models",
    "surrogates",
    "report",
    "results",
    "study",
    "methods",
    "examples",
    "cli",
]


def imported(path):
    """Wherever the import stands: at the top, in a function, or only for type checking."""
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


def test_no_files_import_each_other_in_a_circle():
    paths = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in ROOT.rglob("*.py")
    }
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imported(path)} & set(paths)
        for module, path in paths.items()
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(paths)  # a CycleError names the circle


def test_examples_use_only_the_public_interface():
    allowed = {"examples", *apportion.__all__}
    assert not {str(path): found for path in ROOT.glob("examples/*/*.py") if (found := parts_used(path) - allowed)}
