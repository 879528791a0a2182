"""Calls, and what is assumed of those that are not followed."""

from collections.abc import Mapping
from functools import partial

from symgraph.python.interpreter import (
    budget,
    classes,
    exceptions,
    expressions,
    loops,
    objects,
    statements,
)
from symgraph.python.interpreter.evaluator import ANY_ERROR, Evaluator, Frame
from symgraph.python.interpreter.handover import hand_over
from symgraph.python.interpreter.may_load import may_load
from symgraph.python.interpreter.models import CLASSES, MODELS, ModelCall
from symgraph.python.standard import EXCEPTIONS, HARMLESS, MAKES_FILES, RUNS_CODE
from symgraph.python.syntax.nodes import Code
from symgraph.python.values import (
    MORE,
    UNBOUND,
    UNKNOWN,
    Bound,
    Class,
    Dict,
    Emit,
    External,
    Function,
    Maybe,
    Module,
    Table,
    Unknown,
    Value,
    either,
    one_of,
)

MAX_CALL_DEPTH = 300
_NO_KEYWORDS: Mapping[Value, Value] = {}


def may_go_deeper(evaluator: Evaluator) -> bool:
    """Whether another nested call is allowed. If not, the line is reported as unchecked."""
    evaluator.spend(1)
    if evaluator.importer.calls < MAX_CALL_DEPTH:
        return True
    evaluator.not_followed(f"calls are nested more than {MAX_CALL_DEPTH} deep")
    return False


def call(
    evaluator: Evaluator,
    function: Value,
    arguments: list[Value],
    keywords: Mapping[Value, Value] | None = None,
) -> Value:
    keywords = keywords or _NO_KEYWORDS
    while type(function) is Bound:
        evaluator.spend(1 + (len(arguments) >> 4))
        arguments = [*function.arguments, *arguments]
        keywords = {**function.keywords, **keywords} if function.keywords else keywords
        function = function.function
    if function is None:
        return exceptions.use_missing(evaluator, "TypeError")
    if function is UNKNOWN:
        return _unfollowed(evaluator, [*arguments, *keywords.values()])
    if not may_go_deeper(evaluator):
        return UNKNOWN
    evaluator.importer.calls += 1
    try:
        if type(function) is Function:
            return _call_function(evaluator, function, arguments, keywords)
        if type(function) is External:
            return _call_external(evaluator, function.name, arguments, keywords)
        if type(function) is Class:
            return classes.construct(evaluator, function, arguments, keywords)
        if (method := objects.special(evaluator, function, "__call__")) is not UNBOUND:
            return call(evaluator, method, arguments, keywords)
        for option in function.options if type(function) is Unknown else ():
            _call_perhaps(evaluator, option, arguments, keywords)
    finally:
        evaluator.importer.calls -= 1
    hand_over(evaluator, [function] * (type(function) is not Unknown))
    return _unfollowed(evaluator, [*arguments, *keywords.values()])


def _call_perhaps(
    evaluator: Evaluator, function: Value, arguments: list[Value], keywords: Mapping[Value, Value]
) -> None:
    evaluator.spend(1)
    if not budget.skips_definitions(evaluator) and may_load(evaluator, function):
        condition = evaluator.condition("this function is the one that is called")
        evaluator.perhaps(condition, partial(call, evaluator, function, arguments, keywords))


def _call_external(
    evaluator: Evaluator, name: str, arguments: list[Value], keywords: Mapping[Value, Value]
) -> Value:
    if found := MODELS.get(name):
        return evaluator.pay_for(found(ModelCall(evaluator, name, arguments, keywords)))
    if name in CLASSES or name in EXCEPTIONS:
        return classes.construct(evaluator, External(name), arguments, keywords)
    if RUNS_CODE.match(name):
        return evaluator.not_followed(f"{name} runs code that is not followed")
    given = [*arguments, *keywords.values()]
    others = [each for each in given if not isinstance(each, (Function, Bound))]
    if HARMLESS.match(name):
        hand_over(evaluator, others)
    else:
        evaluator.may_have_made_files |= bool(MAKES_FILES.match(name))
        evaluator.has_changed_folder |= name.endswith(".chdir")
        for argument in given:
            if isinstance(argument, Function | Bound):  # as with `threading.Thread(target=...)`
                _call_perhaps(evaluator, argument, [MORE], _NO_KEYWORDS)
        if name.partition(".")[0] in ("list", "set", "dict"):
            budget.forget(evaluator, arguments[:1])
        _unfollowed(evaluator, others)
    return one_of([each for each in arguments if type(each) is Function])


def _unfollowed(evaluator: Evaluator, arguments: list[Value]) -> Value:
    """Unknown code may raise, consume a generator, fill a module or call its arguments."""
    evaluator.risks.add(ANY_ERROR)
    hand_over(evaluator, arguments)
    for argument in arguments:
        if type(argument) is loops.Generator:
            consume = partial(loops.all_items, evaluator, argument)
            evaluator.perhaps(evaluator.condition("the generator is used"), consume)
        elif isinstance(argument.table if type(argument) is Dict else argument, Module):
            budget.forget(evaluator, [argument])
    return one_of([each for each in arguments if type(each) is Function])


def _call_function(
    evaluator: Evaluator,
    function: Function,
    arguments: list[Value],
    keywords: Mapping[Value, Value],
) -> Value:
    if function.definition.name == "dlopen" and function.module.name == "cffi.api":
        # It ends in compiled code, so it is modelled like the method of a compiled `ffi`.
        return MODELS["?.dlopen"](ModelCall(evaluator, "?.dlopen", arguments, keywords))
    if not budget.is_followed(evaluator, function, [*arguments, *keywords.values()]):
        return budget.skip(evaluator, function, arguments)
    code = function.code
    variables = _parameters(evaluator, function, code, arguments, keywords)
    if not (code.is_generator or code.is_async):
        return _run(evaluator, function, code, variables, None)

    def produce(evaluator: Evaluator, emit: Emit) -> None:
        result = _run(evaluator, function, code, variables.copy(), emit)
        if not code.is_generator:
            emit(result)

    return loops.Generator(evaluator, produce)


def _parameters(
    evaluator: Evaluator,
    function: Function,
    code: Code,
    arguments: list[Value],
    keywords: Mapping[Value, Value],
) -> dict[Value, Value]:
    known = next((i for i, each in enumerate(arguments) if type(each) is Maybe), len(arguments))
    variables: dict[Value, Value] = dict(zip(code.positional, arguments[:known], strict=False))
    rest = dict(keywords)
    is_open = known < len(arguments) or UNKNOWN in keywords
    for name in (*code.positional[known:], *code.keyword_only):
        if name in rest:
            variables[name] = rest.pop(name)
        elif is_open or name not in code.defaults:
            variables[name] = one_of(arguments[known:])
        elif function.defaults:
            variables[name] = function.defaults.get(name, UNKNOWN)
        else:
            variables[name] = expressions.evaluate(
                evaluator, code.defaults[name], evaluator.frames[-1]
            )
    if code.rest:
        variables[code.rest] = evaluator.sequence(
            "tuple", arguments[min(known, len(code.positional)) :]
        )
    if code.rest_keywords:
        variables[code.rest_keywords] = evaluator.dictionary(rest)
    evaluator.spend(len(variables) >> 2)
    return variables


def _run(
    evaluator: Evaluator,
    function: Function,
    code: Code,
    slots: dict[Value, Value],
    emit: Emit | None,
) -> Value:
    variables = Table(evaluator.owner, slots)
    scopes, line = function.scopes, function.definition.line
    frame = Frame(function.module, function.source, variables, scopes, line, (variables, *scopes))
    frame.emit, frame.function, frame.branches = emit, function, len(evaluator.branches)
    idle_runs, before, origin = evaluator.idle_runs, evaluator.progress, function.origin
    idle_runs[origin] = idle_runs.get(origin, 0) + 1
    evaluator.frames.append(frame)
    try:
        jump = statements.run_block(evaluator, code.body, frame)
    finally:
        evaluator.frames.pop()
        if before != evaluator.progress:
            idle_runs[origin] = 0
    if frame.result is UNBOUND:
        return None
    return frame.result if jump else either(frame.result, None)
