"""Checks on the source as a whole: its examples run, and its names can be told apart."""

import ast
import doctest
from collections import Counter

import pytest

from tests.conftest import ROOT

MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts[1:]): path.read_text()
    for path in sorted(ROOT.glob("*/fogward_*/**/*.py"))
    if "_pb2" not in path.name
}
CLASSES = [
    (module, node)
    for module, text in MODULES.items()
    for node in ast.parse(text).body
    if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
]


@pytest.mark.parametrize("name", [name for name, text in MODULES.items() if ">>> " in text])
def test_the_examples_in_docstrings_run(name):
    if name.startswith("fogward_lab.deep"):
        pytest.importorskip("torch")
    failed, attempted = doctest.testmod(pytest.importorskip(name))
    assert attempted and not failed


def test_every_public_class_says_what_it_is():
    assert [
        f"{module}.{each.name}" for module, each in CLASSES if not ast.get_docstring(each)
    ] == []


def test_no_two_public_classes_share_a_name():
    counts = Counter(each.name for _, each in CLASSES)
    assert [f"{module}.{each.name}" for module, each in CLASSES if counts[each.name] > 1] == []
