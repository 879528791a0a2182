import ast
import json
import random
import sysconfig
from pathlib import Path

import pytest

from symgraph.runtime.python.reading.excerpts import Fold, fold, opened, unfold

FIVE = "    a\n" * 5
AWKWARD = [
    f"if x:\n{FIVE}elif y:\n{FIVE}elif z: b\nelse:\n{FIVE}",
    f"if x:\n    @first\n    @second\n    def f(): pass\n{FIVE}",
    f"if x:\n    @(\n    first)\n    def f(): pass\n{FIVE}",
    f"if x:\n    '''\nat the margin\n'''\n# so is this\n{FIVE}",
    "if x: a = (\n1,\n2,\n3,\n4)",
    "if x: \\\n    a = (\n1,\n2,\n3,\n4)",
    "def f(\n    a): b = (\n1,\n2,\n3,\n4)",
    f"if x:\n    pass\nelse:\n    pass\n{FIVE}",
    f"if x:\r    b\n{FIVE}else:\n{FIVE}",
    "try:\n" + "\té\n" * 5 + "except E:\n" + "\tb; c\n" * 5 + "finally:\n\td",
]


def through_the_cache(code):
    excerpt = fold(1, code, ast.parse(code).body)
    return ast.Module(unfold(json.loads(json.dumps(excerpt))), [])


def described(tree):
    """The tree with every fold opened, and the line of each node."""
    lines = []
    queue = [tree]
    for node in queue:
        for name, value in ast.iter_fields(node):
            if isinstance(value, list):
                setattr(node, name, opened(value))
        lines.append(getattr(node, "lineno", None))
        queue += ast.iter_child_nodes(node)
    return ast.dump(tree), lines


def test_a_long_block_is_left_unparsed():
    statement = through_the_cache(f"if x:\n{FIVE}else:\n    b").body[0]
    assert [type(node) for node in statement.body + statement.orelse] == [Fold, ast.Expr]


@pytest.mark.parametrize("code", AWKWARD)
def test_awkward_layouts_unfold_to_the_same_tree(code):
    assert described(through_the_cache(code)) == described(ast.parse(code))


def test_real_modules_unfold_to_the_same_tree():
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    for path in random.Random(0).sample(paths, 10):
        code = path.read_text("utf-8")
        assert described(through_the_cache(code)) == described(ast.parse(code)), path
