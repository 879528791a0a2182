"""Python's syntax, cut down to what can affect a load. The same for every version of Python."""

from typing import Any, TypeAlias

import msgspec


class Node(msgspec.Struct, array_like=True, tag=True, omit_defaults=True, gc=False):
    pass


class Constant(Node):
    value: Any
    """None, a bool, a small int, a str or bytes."""


Name: TypeAlias = str
"""A variable. Half of all nodes are names, so they have no class of their own."""


class Attribute(Node):
    value: "Expression"
    name: str


class Call(Node):
    line: int
    function: "Expression"
    arguments: list["Expression"]
    keywords: list[tuple[str | None, "Expression"]]
    """The name is None after `**`."""


class Operation(Node):
    """An operator as it is written, or `[]`, `:` (a slice), `f` (an f-string), `*x` or `?`.

    `?` stands for anything whose value is not modelled. Its operands are still evaluated.
    """

    operator: str
    operands: list["Expression"]


class Display(Node):
    kind: str
    """`list`, `tuple`, `set` or `dict`. A dict's items are pairs, or `**x` as `*x`."""
    items: list["Expression"]


class Test(Node):
    line: int
    value: "Expression"
    text: str


class Logical(Node):
    is_and: bool
    left: Test
    right: "Expression"


class Conditional(Node):
    test: Test
    if_true: "Expression"
    if_false: "Expression"


class Comprehension(Node):
    kind: str
    """A `Display.kind`, or `generator`."""
    body: "Block"
    """Its clauses as loops and tests around a `yield`."""


class Bind(Node):
    """`name := value`."""

    name: str
    value: "Expression"


class Code(Node):
    """A function's parameters and body, and a summary of what it could reach."""

    positional: list[str]
    keyword_only: list[str]
    rest: str | None
    rest_keywords: str | None
    defaults: dict[str, "Expression"]
    body: "Block"
    is_generator: bool
    is_async: bool
    words: list[str]
    """The names of the variables and attributes in it."""
    imports: list[str]
    called: list[str]
    """The variables that its own body calls. An empty name stands for a computed value."""
    assigned_globals: list[str]
    stores: bool
    """It may add to a list, a set or a dict."""
    changes_process: bool
    """It may write to `os.environ` or `sys.path`."""


class FunctionDefinition(Node):
    """A `def` or a `lambda`."""

    line: int
    name: str
    start: int
    end: int
    code: Code | None = None
    """None if it is parsed only when needed, from the bytes between `start` and `end`."""
    defaults: tuple[tuple[str, "Expression"], ...] = ()
    annotations: tuple["Expression", ...] = ()


class ClassDefinition(Node):
    name: str
    header: Call
    """Its bases and keywords, as the arguments."""
    body: "Block"
    fields: list[str]
    """The annotated names in its body."""


class Decorated(Node):
    decorators: list["Expression"]
    definition: "Expression"


class Assign(Node):
    """An assignment or a definition. With no targets, an expression statement."""

    line: int
    targets: list["Expression"]
    value: "Expression"


class Import(Node):
    line: int
    module: str
    """With a leading dot for each level, if it is relative."""
    alias: str | None = None
    names: list[tuple[str, str]] = []
    """For a `from` import, each name with its alias."""
    is_lazy: bool = False


class If(Node):
    line: int
    test: Test
    body: "Block"
    otherwise: "Block"


class While(Node):
    line: int
    test: Test
    body: "Block"
    otherwise: "Block"


class For(Node):
    line: int
    target: "Expression"
    items: Test
    body: "Block"
    otherwise: "Block"


class Handler(Node):
    line: int
    kind: "Expression"
    name: str | None
    body: "Block"


class Try(Node):
    line: int
    body: "Block"
    handlers: list[Handler]
    otherwise: "Block"
    final: "Block"


class With(Node):
    line: int
    manager: "Expression"
    target: "Expression | None"
    body: "Block"


class Keyword(Node):
    """`return`, `raise`, `break`, `continue`, `del`, `global` or `nonlocal`."""

    line: int
    word: str
    operands: list["Expression"]


class Unparsed(Node):
    """Text that the parser does not accept, such as the syntax of a later Python."""

    line: int


Expression: TypeAlias = (
    Constant
    | Name
    | Attribute
    | Call
    | Operation
    | Display
    | Logical
    | Conditional
    | Comprehension
    | Bind
    | FunctionDefinition
    | ClassDefinition
    | Decorated
)
Statement: TypeAlias = Assign | Import | If | While | For | Try | With | Keyword | Unparsed
Block: TypeAlias = list[Statement]
