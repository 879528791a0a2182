"""Reads the expressions of tree-sitter's tree."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import reduce

from tree_sitter import Node as Tree

from symgraph.python.syntax import nodes
from symgraph.python.syntax.nodes import Constant, Display, Expression, Operation

MAX_DEPTH = 60
NOTHING = Operation("?", [])
_LONGEST_TEST = 80
_LITERALS = {"true": Constant(True), "false": Constant(False), "none": Constant(None)}
_ESCAPES = {b"\\": b"\\", b"'": b"'", b'"': b'"', b"n": b"\n", b"t": b"\t", b"r": b"\r", b"\n": b""}
_DISPLAYS = {
    **dict.fromkeys(("tuple", "tuple_pattern", "pattern_list", "expression_list"), "tuple"),
    "list": "list",
    "list_pattern": "list",
    "set": "set",
    "dictionary": "dict",
    "pair": "tuple",
}
_COMPREHENSIONS = {
    "list_comprehension": "list",
    "set_comprehension": "set",
    "dictionary_comprehension": "dict",
    "generator_expression": "generator",
}
_SPLATS = ("list_splat", "list_splat_pattern", "dictionary_splat")


class TooDeepError(Exception):
    """Code is nested more than MAX_DEPTH levels."""


def parts(tree: Tree) -> list[Tree]:
    """A node's children, without punctuation and comments."""
    return [child for child in tree.named_children if not child.is_extra]


def field(tree: Tree, name: str) -> Tree:
    return tree.child_by_field_name(name) or tree


class ExpressionReader(ABC):
    def __init__(self, source: bytes, first_line: int) -> None:
        self.source = source
        self.first_line = first_line
        self.depth = 0
        self.words: set[str] = set()
        self.called: set[str] = set()
        self.has_yield = False

    @abstractmethod
    def code(self, function: Tree) -> nodes.Code: ...

    def text(self, tree: Tree) -> str:
        return self.source[tree.start_byte : tree.end_byte].decode("utf-8", "replace")

    def line(self, tree: Tree) -> int:
        return tree.start_point[0] + self.first_line

    def test(self, tree: Tree, value: Expression | None = None) -> nodes.Test:
        end = min(tree.end_byte, tree.start_byte + 4 * _LONGEST_TEST)
        text = " ".join(self.source[tree.start_byte : end].decode(errors="replace").split())
        text = text if len(text) <= _LONGEST_TEST else f"{text[:_LONGEST_TEST]}..."
        return nodes.Test(self.line(tree), value or self.expression(tree), text)

    def expression(self, tree: Tree) -> Expression:
        kind = tree.type
        if kind == "identifier":
            self.words.add(name := self.text(tree))
            return name
        if self.depth > MAX_DEPTH:
            raise TooDeepError
        self.depth += 1
        read = _READERS.get(kind)
        found = read(self, tree) if read else _LITERALS.get(kind) or self._unmodelled(tree)
        self.depth -= 1
        return found

    def expressions(self, trees: list[Tree]) -> list[Expression]:
        return [self.expression(tree) for tree in trees if not tree.is_extra]

    def call(self, line: int, function: Expression, trees: list[Tree]) -> nodes.Call:
        call = nodes.Call(line, function, [], [])
        if not isinstance(function, nodes.Attribute) and function is not NOTHING:
            self.called.add(function if isinstance(function, nodes.Name) else "")
        for tree in trees:
            kind = tree.type
            if kind == "keyword_argument":
                name, value = self.text(field(tree, "name")), field(tree, "value")
                call.keywords.append((name, self.expression(value)))
            elif kind == "dictionary_splat":
                call.keywords.append((None, self.expression(parts(tree)[0])))
            else:
                call.arguments.append(self.expression(tree))
        return call

    def _unmodelled(self, tree: Tree) -> Expression:
        return Operation("?", self.expressions(tree.named_children))

    def _after(self, first: Tree, build: Callable[[Expression], Expression]) -> Expression:
        """The grammar reads `*a.b` as `(*a).b`, so the star is moved out."""
        value = self.expression(first)
        if isinstance(value, Operation) and value.operator == "*x":
            return Operation("*x", [build(value.operands[0])])
        return build(value)

    def _attribute(self, tree: Tree) -> Expression:
        children = tree.named_children
        self.words.add(name := self.text(children[-1]))
        return self._after(children[0], lambda value: nodes.Attribute(value, name))

    def _call(self, tree: Tree) -> Expression:
        children = tree.named_children
        given = parts(children[-1]) if children[-1].type == "argument_list" else children[-1:]
        line = self.line(children[-1])
        return self._after(children[0], lambda function: self.call(line, function, given))

    def _subscript(self, tree: Tree) -> Expression:
        value, *rest = parts(tree)
        keys = self.expressions(rest)
        key = keys[0] if len(keys) == 1 else Display("tuple", keys)
        return self._after(value, lambda found: Operation("[]", [found, key]))

    def _slice(self, tree: Tree) -> Expression:
        bounds: list[Expression] = [_LITERALS["none"]]
        for child in tree.children:
            if child.type == ":":
                bounds.append(_LITERALS["none"])
            elif not child.is_extra:
                bounds[-1] = self.expression(child)
        return Operation(":", bounds)

    def _binary(self, tree: Tree) -> Expression:
        operator, right = field(tree, "operator").type, self.expression(field(tree, "right"))
        return self._after(field(tree, "left"), lambda left: Operation(operator, [left, right]))

    def _unary(self, tree: Tree) -> Expression:
        return Operation(tree.children[0].type, self.expressions(tree.named_children))

    def _logical(self, tree: Tree) -> Expression:
        left, right = self.test(field(tree, "left")), self.expression(field(tree, "right"))
        return nodes.Logical(field(tree, "operator").type == "and", left, right)

    def _comparison(self, tree: Tree) -> Expression:
        operands = self.expressions(tree.named_children)
        operators = [operator.type for operator in tree.children_by_field_name("operators")]
        pairs = [Operation(operator, operands[i : i + 2]) for i, operator in enumerate(operators)]
        return self.joined(tree, [*pairs], is_and=True)

    def joined(self, tree: Tree, values: list[Expression], is_and: bool) -> Expression:
        if len(values) > MAX_DEPTH:
            raise TooDeepError
        return reduce(lambda a, b: nodes.Logical(is_and, self.test(tree, a), b), values)

    def _conditional(self, tree: Tree) -> Expression:
        if_true, test, if_false = parts(tree)
        return nodes.Conditional(self.test(test), *self.expressions([if_true, if_false]))

    def _display(self, tree: Tree) -> Expression:
        return Display(_DISPLAYS[tree.type], self.expressions(tree.named_children))

    def _comprehension(self, tree: Tree) -> Expression:
        item, *clauses = parts(tree)
        if len(clauses) > MAX_DEPTH // 4:
            raise TooDeepError
        line = self.line(item)
        body: nodes.Block = [nodes.Assign(line, [], Operation("yield", [self.expression(item)]))]
        for clause in reversed(clauses):
            if clause.type == "if_clause":
                body = [nodes.If(line, self.test(parts(clause)[0]), body, [])]
            else:
                target = self.expression(field(clause, "left"))
                body = [nodes.For(line, target, self.test(field(clause, "right")), body, [])]
        return nodes.Comprehension(_COMPREHENSIONS[tree.type], body)

    def _yield(self, tree: Tree) -> Expression:
        self.has_yield = True
        is_from = any(child.type == "from" for child in tree.children)
        operands = self.expressions(tree.named_children) or [_LITERALS["none"]]
        return Operation("yield from" if is_from else "yield", operands)

    def _lambda(self, tree: Tree) -> Expression:
        code = self.code(tree)
        defaults = tuple(code.defaults.items())
        return nodes.FunctionDefinition(
            self.line(tree), "<lambda>", *tree.byte_range, code, defaults
        )

    def _bind(self, tree: Tree) -> Expression:
        return nodes.Bind(self.text(field(tree, "name")), self.expression(field(tree, "value")))

    def _integer(self, tree: Tree) -> Expression:
        with suppress(ValueError):
            if tree.end_byte - tree.start_byte < 18:
                return Constant(int(self.text(tree), 0))
        return NOTHING

    def _string(self, tree: Tree) -> Expression:
        start, *pieces, _ = tree.named_children
        prefix = self.source[tree.start_byte : start.end_byte].lower()
        found = [self._piece(piece, prefix) for piece in pieces]
        if b"t" in prefix:
            return Operation("?", found)
        if len(found) == 1 and pieces[0].type == "string_content":
            return found[0]
        return Operation("f", found) if found else Constant(b"" if b"b" in prefix else "")

    def _piece(self, tree: Tree, prefix: bytes) -> Expression:
        if tree.type == "interpolation":
            value = self.expression(field(tree, "expression"))
            suffix = self.source[field(tree, "expression").end_byte : tree.end_byte - 1].strip()
            if suffix in (b"", b"!s"):
                return value
            template = Constant(f"{{{suffix.decode(errors='replace')}}}")
            return nodes.Call(self.line(tree), nodes.Attribute(template, "format"), [value], [])
        text = self.source[tree.start_byte : tree.end_byte]
        if b"f" in prefix:
            text = text.replace(b"{{", b"{").replace(b"}}", b"}")
        if b"\\" in text and b"r" not in prefix:
            if re.search(rb"\\[\dabfvxuUN]", text.replace(b"\\\\", b"")):
                return NOTHING
            text = re.sub(rb"\\([\s\S])", lambda escape: _ESCAPES.get(escape[1], escape[0]), text)
        return Constant(text if b"b" in prefix else text.decode(errors="replace"))


_READERS: dict[str, Callable[[ExpressionReader, Tree], Expression]] = {
    **dict.fromkeys(_DISPLAYS, ExpressionReader._display),
    **dict.fromkeys(_COMPREHENSIONS, ExpressionReader._comprehension),
    **dict.fromkeys(_SPLATS, lambda r, tree: Operation("*x", r.expressions(parts(tree)))),
    **dict.fromkeys(
        ("parenthesized_expression", "as_pattern_target", "type", "decorator"),
        lambda reader, tree: reader.expression(parts(tree)[0]),
    ),
    **dict.fromkeys(("unary_operator", "not_operator", "await"), ExpressionReader._unary),
    "attribute": ExpressionReader._attribute,
    "binary_operator": ExpressionReader._binary,
    "boolean_operator": ExpressionReader._logical,
    "call": ExpressionReader._call,
    "comparison_operator": ExpressionReader._comparison,
    "concatenated_string": lambda reader, tree: Operation("f", reader.expressions(parts(tree))),
    "conditional_expression": ExpressionReader._conditional,
    "integer": ExpressionReader._integer,
    "lambda": ExpressionReader._lambda,
    "named_expression": ExpressionReader._bind,
    "slice": ExpressionReader._slice,
    "string": ExpressionReader._string,
    "subscript": ExpressionReader._subscript,
    "yield": ExpressionReader._yield,
}
