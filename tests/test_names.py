"""A name means one thing throughout the package."""

import ast
from collections import Counter
from pathlib import Path

import aclbench


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_bytes()) for path in Path(aclbench.__file__).parent.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert names
    assert [name for name, count in names.items() if count > 1] == []
