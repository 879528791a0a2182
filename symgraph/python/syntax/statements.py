"""Parses Python with tree-sitter, whose grammar does not depend on the Python that runs it."""

import re
from collections.abc import Callable
from functools import cache

import tree_sitter
import tree_sitter_python
from tree_sitter import Node as Tree

from symgraph.python.syntax import nodes
from symgraph.python.syntax.expressions import (
    MAX_DEPTH,
    NOTHING,
    ExpressionReader,
    TooDeepError,
    field,
    parts,
)
from symgraph.python.syntax.nodes import Assign, Block, Expression, Name, Unparsed
from symgraph.python.syntax.patterns import PatternReader
from symgraph.python.syntax.skeleton import (
    Spans,
    cut_bodies,
    is_too_much_to_parse,
    without_comment_lines,
)

_DEFINITIONS = ("function_definition", "class_definition", "decorated_definition")
_KEYWORDS = ("return", "raise", "break", "continue", "delete", "global", "nonlocal")
_CHANGE = re.compile(rb"environ(?!\.get\b|\.copy|ment|[ :)\n])|sys\.path(?:\.| ?\+?=[^=]|\[)")
_STORE = re.compile(rb"\] ?=[^=]|[+|]=|\.(?:a(?:dd|ppend)|extend|insert|setdefault|update)\(")
_LAZY_IMPORT = re.compile(rb"((?:^|[;:])[ \t]*)(lazy[ \t]+)(import|from)\b", re.M)
_SUBJECT = "<subject>"
_CLAUSES_PER_LEVEL = 5


def parse(source: bytes, first_line: int = 1) -> Block:
    """Parse `source` completely, with the bodies of its functions."""
    root, source = _tree(source)
    return _StatementReader(source, first_line, {}).block(root)


def parse_module(source: bytes) -> Block:
    """A module, leaving the bodies of its functions to `parse_function`."""
    skeleton, spans = cut_bodies(source)
    root, skeleton = _tree(skeleton)
    return parse(source) if root.has_error else _StatementReader(skeleton, 1, spans).block(root)


def parse_function(text: bytes, line: int) -> nodes.Code:
    match parse(text, line):
        case [Assign(value=nodes.FunctionDefinition(code=nodes.Code() as code))]:
            return code
    body: Block = [Unparsed(line)]
    return nodes.Code([], [], None, None, {}, body, False, False, ["exec"], [], [], [], True, True)


def first_error_line(source: bytes) -> int | None:
    """Where the first syntax error is, counting from 1."""
    tree, _ = _tree(source)
    if not tree.has_error:
        return None
    while not tree.is_error and (inner := [child for child in tree.children if child.has_error]):
        tree = inner[0]
    return tree.start_point[0] + 1


@cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_python.language())


def _tree(source: bytes) -> tuple[Tree, bytes]:
    source = without_comment_lines(source)
    if is_too_much_to_parse(source):
        source = b"?"  # an error, so that the code is unchecked
    known = source
    if b"lazy " in source:  # the grammar lacks `lazy`, so remove it and keep the offsets
        known = _LAZY_IMPORT.sub(lambda m: m[1] + m[3] + b" " * len(m[2]), source)
    return tree_sitter.Parser(_language()).parse(known).root_node, source


class _StatementReader(ExpressionReader):
    def __init__(self, source: bytes, first_line: int, spans: Spans) -> None:
        super().__init__(source, first_line)
        self._spans = spans
        self._imports: list[str] = []
        self._fields: list[str] = []
        self._runs_annotations = True

    def block(self, tree: Tree | None) -> Block:
        if tree is None:
            return []
        if tree.type.endswith("_clause"):
            tree = parts(tree)[-1]
        found: Block = []
        depth = self.depth
        for child in [tree] if tree.is_error else tree.named_children:
            self.depth = depth + 1
            try:
                if depth > MAX_DEPTH or (child.has_error and not _can_run(child)):
                    raise TooDeepError
                if read := _READERS.get(child.type):
                    found += read(self, child, self.line(child))
            except (TooDeepError, IndexError, ValueError):  # the grammar allows more than Python
                self.words.add("exec")  # it may do anything
                found.append(Unparsed(self.line(child)))
        self.depth = depth
        return found

    def code(self, function: Tree) -> nodes.Code:
        outer = self.words, self.called, self._imports, self.has_yield, self._fields
        self.words, self.called, self._imports, self._fields = set(), set(), [], []
        self.has_yield = False
        code = nodes.Code(
            [], [], None, None, {}, [], False, False, [], self._imports, [], [], False, False
        )
        self._parameters(function, code)
        body = field(function, "body")
        if function.type == "lambda":
            code.body = [nodes.Keyword(self.line(body), "return", [self.expression(body)])]
        else:
            runs_annotations, self._runs_annotations = self._runs_annotations, False
            code.body = self.block(body)
            self._runs_annotations = runs_annotations
        declared = (s for s in code.body if isinstance(s, nodes.Keyword) and s.word == "global")
        code.assigned_globals = [n for s in declared for n in s.operands if isinstance(n, Name)]
        code.stores = bool(_STORE.search(self.source, body.start_byte, body.end_byte))
        code.changes_process = bool(_CHANGE.search(self.source, body.start_byte, body.end_byte))
        code.is_generator, code.is_async = self.has_yield, function.children[0].type == "async"
        code.words, code.called = sorted(self.words), sorted(self.called)
        self.words, self.called, self._imports, self.has_yield, self._fields = outer
        self.words.update(code.words)
        self._imports += code.imports
        return code

    def _parameters(self, function: Tree, code: nodes.Code) -> None:
        names = code.positional
        listed = function.child_by_field_name("parameters")
        for parameter in parts(listed) if listed else ():
            is_plain = parameter.type not in ("typed_parameter", "default_parameter")
            is_plain = is_plain and parameter.type != "typed_default_parameter"
            name = self.text(parameter if is_plain else parts(parameter)[0])
            if name.startswith("**"):
                code.rest_keywords = name[2:]
            elif name.startswith("*"):
                code.rest, names = name[1:] or None, code.keyword_only
            elif name != "/":
                names.append(name)
            if default := parameter.child_by_field_name("value"):
                code.defaults[name] = self.expression(default)

    def _function(self, tree: Tree) -> nodes.FunctionDefinition:
        line, name = self.line(tree), self.text(field(tree, "name"))
        span, parameters = self._spans.get(line), parts(field(tree, "parameters"))
        if span and not parameters:
            return nodes.FunctionDefinition(line, name, *span)
        code = self.code(tree)
        types = [parameter.child_by_field_name("type") for parameter in parameters]
        annotations = tuple(found for each in types for found in self._annotation(each))
        defaults = tuple(code.defaults.items())
        start, end = span or tree.byte_range
        return nodes.FunctionDefinition(
            line, name, start, end, None if span else code, defaults, annotations
        )

    def _annotation(self, tree: Tree | None) -> list[Expression]:
        """Keep an annotation with a dotted path: evaluating it may import a submodule."""
        is_deep = tree is not None and self._runs_annotations and self.text(tree).count(".") > 1
        return [self.expression(tree)] if tree and is_deep else []

    def _class(self, tree: Tree) -> nodes.ClassDefinition:
        bases = tree.child_by_field_name("superclasses")
        header = self.call(self.line(tree), NOTHING, parts(bases) if bases else [])
        outer, self._fields = self._fields, []
        body = self.block(field(tree, "body"))
        fields, self._fields = self._fields, outer
        return nodes.ClassDefinition(self.text(field(tree, "name")), header, body, fields)

    def _definition(self, tree: Tree, line: int) -> Block:
        *decorators, inner = parts(tree) if tree.type == "decorated_definition" else [tree]
        found = self._class(inner) if inner.type == "class_definition" else self._function(inner)
        value = nodes.Decorated(self.expressions(decorators), found) if decorators else found
        return [Assign(line, [found.name], value)]

    def _simple(self, tree: Tree, line: int) -> Block:
        first, *others = parts(tree)
        kind = first.type
        if others or kind not in ("assignment", "augmented_assignment"):
            is_text = kind == "string" and self.source[first.start_byte] not in b"fF"
            values = self.expressions(others if is_text else [first, *others])
            return [Assign(line, [], value) for value in values]
        if kind == "augmented_assignment":
            both = self.expressions([field(first, "left"), field(first, "right")])
            return [Assign(line, both[:1], nodes.Operation(field(first, "operator").type, both))]
        found: Block = []
        if annotation := first.child_by_field_name("type"):
            self._fields.append(self.text(field(first, "left")))
            found += [Assign(line, [], value) for value in self._annotation(annotation)]
        targets, value = [], first
        while value.type == "assignment":
            targets.append(self.expression(field(value, "left")))
            if (right := value.child_by_field_name("right")) is None:
                return found
            value = right
        return [*found, Assign(line, targets, self.expression(value))]

    def _type_alias(self, tree: Tree, line: int) -> Block:
        """The grammar also parses `type(x).y = z` as a type alias."""
        name = self.text(field(tree, "left"))
        if name.startswith("("):
            return parse(b"(type)" + self.source[tree.start_byte + 4 : tree.end_byte], line)
        return [Assign(line, [name.partition("[")[0]], NOTHING)]

    def _import(self, tree: Tree, line: int) -> Block:
        named = [
            (self._dotted(field(part, "name")), part.child_by_field_name("alias"))
            for part in tree.children_by_field_name("name")
        ]
        is_lazy = self.source.startswith(b"lazy", tree.start_byte)
        if tree.type == "import_statement":
            self._imports += [name for name, _ in named]
            return [
                nodes.Import(line, name, alias and self.text(alias), [], is_lazy)
                for name, alias in named
            ]
        module = self._dotted(field(tree, "module_name"))
        names = [(name, self.text(alias) if alias else name) for name, alias in named]
        package = module if module.endswith(".") else f"{module}."
        self._imports += [package + name for name, _ in names]
        return [nodes.Import(line, module, None, names or [("*", "*")], is_lazy)]

    def _dotted(self, tree: Tree) -> str:
        return "".join(self.text(tree).replace("\\", "").split())

    def _future(self, tree: Tree, _: int) -> Block:
        self._runs_annotations &= "annotations" not in self.text(tree)
        return []

    def _chain(self, clauses: list[Tree]) -> list[Tree]:
        """The clauses from the last to the first. Each is put inside the one before it."""
        self.depth += len(clauses) // _CLAUSES_PER_LEVEL
        if self.depth > MAX_DEPTH:
            raise TooDeepError
        return clauses[::-1]

    def _if(self, tree: Tree, _: int) -> Block:
        found: Block = []
        for clause in self._chain([tree, *tree.children_by_field_name("alternative")]):
            if clause.type == "else_clause":
                found = self.block(clause)
            else:
                test = self.test(field(clause, "condition"))
                found = [nodes.If(test.line, test, self.block(field(clause, "consequence")), found)]
        return found

    def _match(self, tree: Tree, line: int) -> Block:
        subjects = self.expressions(tree.children_by_field_name("subject"))
        subject = subjects[0] if len(subjects) == 1 else nodes.Display("tuple", subjects)
        found: Block = []
        for clause in self._chain(parts(field(tree, "body"))):
            tests = [PatternReader(self).case(clause, _SUBJECT)]
            if guard := clause.child_by_field_name("guard"):
                tests.append(self.expression(parts(guard)[0]))
            test = self.test(parts(clause)[0], self.joined(clause, tests, is_and=True))
            test.text = f"{self.test(field(tree, 'subject'), NOTHING).text} matches {test.text}"
            found = [nodes.If(test.line, test, self.block(field(clause, "consequence")), found)]
        return [Assign(line, [_SUBJECT], subject), *found]

    def _loop(self, tree: Tree, line: int) -> Block:
        body = self.block(field(tree, "body"))
        otherwise = self.block(tree.child_by_field_name("alternative"))
        if tree.type == "while_statement":
            return [nodes.While(line, self.test(field(tree, "condition")), body, otherwise)]
        target, items = self.expression(field(tree, "left")), self.test(field(tree, "right"))
        return [nodes.For(line, target, items, body, otherwise)]

    def _try(self, tree: Tree, line: int) -> Block:
        found = nodes.Try(line, self.block(field(tree, "body")), [], [], [])
        for clause in parts(tree)[1:]:
            if clause.type == "else_clause":
                found.otherwise = self.block(clause)
            elif clause.type == "finally_clause":
                found.final = self.block(clause)
            else:
                named = [self._as(part) for part in parts(clause)[:-1]]
                kinds = nodes.Display("tuple", [k for k, _ in named] or ["BaseException"])
                name = next((alias for _, alias in named if isinstance(alias, Name)), None)
                handler = nodes.Handler(self.line(clause), kinds, name, self.block(clause))
                found.handlers.append(handler)
        return [found]

    def _with(self, tree: Tree, line: int) -> Block:
        body = self.block(field(tree, "body"))
        for item in self._chain(parts(parts(tree)[0])):
            body = [nodes.With(line, *self._as(field(item, "value")), body)]
        return body

    def _as(self, tree: Tree) -> tuple[Expression, Expression | None]:
        while tree.type == "parenthesized_expression":
            tree = parts(tree)[0]
        if tree.type != "as_pattern":
            return self.expression(tree), None
        return self.expression(parts(tree)[0]), self.expression(parts(tree)[-1])

    def _keyword(self, tree: Tree, line: int) -> Block:
        return [nodes.Keyword(line, tree.children[0].type, self.expressions(tree.named_children))]

    def _assert(self, tree: Tree, line: int) -> Block:
        failure = nodes.Keyword(line, "raise", ["AssertionError"])
        return [nodes.If(line, self.test(parts(tree)[0]), [], [failure])]


def _can_run(tree: Tree) -> bool:
    """Whether a definition's syntax errors are only in its body or its type parameters."""
    return tree.type in _DEFINITIONS and all(
        not child.has_error or child.type in ("block", "type_parameter", *_DEFINITIONS)
        for child in tree.children
    )


_READERS: dict[str, Callable[[_StatementReader, Tree, int], Block]] = {
    **dict.fromkeys(_DEFINITIONS, _StatementReader._definition),
    **{f"{word}_statement": _StatementReader._keyword for word in _KEYWORDS},
    "assert_statement": _StatementReader._assert,
    "expression_statement": _StatementReader._simple,
    "for_statement": _StatementReader._loop,
    "future_import_statement": _StatementReader._future,
    "if_statement": _StatementReader._if,
    "import_from_statement": _StatementReader._import,
    "import_statement": _StatementReader._import,
    "match_statement": _StatementReader._match,
    "try_statement": _StatementReader._try,
    "type_alias_statement": _StatementReader._type_alias,
    "while_statement": _StatementReader._loop,
    "with_statement": _StatementReader._with,
}
