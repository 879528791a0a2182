"""Compares parsing a source whole with parsing its functions one at a time."""

import msgspec

from symgraph.python.syntax import nodes
from symgraph.python.syntax.sources import SourceFile, plain_text
from symgraph.python.syntax.statements import parse


def differences(data):
    """The line of each top-level statement that is read differently."""
    source = SourceFile.of(text := plain_text(data))
    cut, whole = source.body(), parse(text)
    if len(cut) != len(whole):
        return [0]
    return [a.line for a, b in zip(cut, whole, strict=True) if plain(a, source) != plain(b, source)]


def plain(node, source):
    if isinstance(node, nodes.FunctionDefinition):
        # A default that is a literal is evaluated at the call, and any other with the `def`.
        code = source.code(node)
        late = [value for name, value in code.defaults.items() if name not in dict(node.defaults)]
        return node.line, node.name, plain(code, source), all(map(is_literal, late))
    if isinstance(node, msgspec.Struct):
        return type(node), plain(msgspec.structs.astuple(node), source)
    if isinstance(node, dict):
        return plain([*node.items()], source)
    return [plain(each, source) for each in node] if isinstance(node, list | tuple) else node


def is_literal(node):
    if isinstance(node, nodes.Operation | nodes.Display):
        return all(map(is_literal, node.operands if hasattr(node, "operands") else node.items))
    return isinstance(node, nodes.Constant)
