"""Converts a `match` pattern to an ordinary test that also binds names."""

from functools import reduce

from tree_sitter import Node as Tree

from symgraph.python.syntax import nodes
from symgraph.python.syntax.expressions import (
    MAX_DEPTH,
    NOTHING,
    ExpressionReader,
    TooDeepError,
    parts,
)
from symgraph.python.syntax.nodes import Constant, Display, Expression, Operation

_ALWAYS = Constant(True)


class PatternReader:
    def __init__(self, reader: ExpressionReader) -> None:
        self._reader = reader

    def case(self, clause: Tree, subject: Expression) -> Expression:
        """The test for the patterns of a `case`, without its guard."""
        patterns = [part for part in parts(clause) if part.type == "case_pattern"]
        if any(child.type == "," for child in clause.children):
            return self._all(clause, self._sequence(patterns, subject))
        return self._test(patterns[0], subject)

    def _test(self, tree: Tree, subject: Expression) -> Expression:
        self._reader.depth += 1
        if self._reader.depth > MAX_DEPTH:
            raise TooDeepError
        test = self._all(tree, self._tests(tree, subject))
        self._reader.depth -= 1
        return test

    def _all(self, tree: Tree, tests: list[Expression]) -> Expression:
        return self._reader.joined(tree, tests or [_ALWAYS], is_and=True)

    def _tests(self, tree: Tree, subject: Expression) -> list[Expression]:
        kind, inner = tree.type, parts(tree)
        if kind == "case_pattern" or (
            kind == "tuple_pattern" and len(inner) == 1 and tree.children[-2].type != ","
        ):
            return [self._test(part, subject) for part in inner]
        if kind == "dotted_name" and len(inner) == 1:
            return [self._capture(tree, subject)]
        if kind == "as_pattern":
            return [self._test(inner[0], subject), self._capture(inner[1], subject)]
        if kind == "union_pattern":
            options = [self._test(part, subject) for part in inner]
            has_wildcard = tree.children[-1].type == "_"
            return [self._reader.joined(tree, options + [_ALWAYS] * has_wildcard, is_and=False)]
        if kind in ("list_pattern", "tuple_pattern"):
            return self._sequence(inner, subject)
        if kind == "dict_pattern":
            return self._mapping(tree, subject)
        if kind == "class_pattern":
            return self._instance(inner, subject)
        operator = "is" if kind in ("none", "true", "false") else "=="
        return [Operation(operator, [subject, self._value(tree)])]

    def _value(self, tree: Tree) -> Expression:
        if tree.type == "dotted_name":
            first, *rest = names = [self._reader.text(part) for part in parts(tree)][:MAX_DEPTH]
            self._reader.words.update(names)
            start: Expression = first
            return reduce(nodes.Attribute, rest, start)
        value = self._reader.expression(tree)
        is_negative = tree.prev_sibling is not None and tree.prev_sibling.type == "-"
        return Operation("-", [value]) if is_negative else value

    def _capture(self, name: Tree, value: Expression) -> Expression:
        """Bind a name. The result is a non-empty tuple, so it always tests as true."""
        return Display("tuple", [nodes.Bind(self._reader.text(name).lstrip("*"), value), _ALWAYS])

    def _sequence(self, patterns: list[Tree], subject: Expression) -> list[Expression]:
        stars = [i for i, p in enumerate(patterns) if self._reader.text(p).startswith("*")]
        length = Constant(len(patterns) - len(stars))
        kinds = Display("tuple", ["list", "tuple"])
        tests = [
            _built_in("isinstance", subject, kinds),
            Operation(">=" if stars else "==", [_built_in("len", subject), length]),
        ]
        for index, pattern in enumerate(patterns):
            if index in stars:
                rest = Operation(
                    ":", [Constant(index), Constant(index + 1 - len(patterns) or None)]
                )
                tests.append(self._capture(pattern, Operation("[]", [subject, rest])))
            else:
                place = Constant(index - len(patterns) if stars and index > stars[0] else index)
                tests.append(self._test(pattern, Operation("[]", [subject, place])))
        return tests

    def _mapping(self, tree: Tree, subject: Expression) -> list[Expression]:
        tests = [_built_in("isinstance", subject, "dict")]
        keys = [self._value(key) for key in tree.children_by_field_name("key") if key.is_named]
        for key, pattern in zip(keys, tree.children_by_field_name("value"), strict=False):
            item = Operation("[]", [subject, key])
            tests += [Operation("in", [key, subject]), self._test(pattern, item)]
        return tests + [self._capture(p, NOTHING) for p in parts(tree) if p.type == "splat_pattern"]

    def _instance(self, inner: list[Tree], subject: Expression) -> list[Expression]:
        kind = self._value(inner[0])
        tests = [_built_in("isinstance", subject, kind)]
        is_plain = kind in ("str", "int", "bool", "list", "tuple")
        for argument in inner[1:]:
            keyword = next(iter(parts(argument)), argument)
            if keyword.type == "keyword_pattern":
                name, *patterns = parts(keyword)
                value = nodes.Attribute(subject, self._reader.text(name))
                tests += [self._test(pattern, value) for pattern in patterns]
            else:
                tests.append(self._test(argument, subject if is_plain else NOTHING))
        return tests


def _built_in(name: str, *arguments: Expression) -> Expression:
    return nodes.Call(0, name, list(arguments), [])
