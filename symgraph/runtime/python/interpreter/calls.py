"""Calls, and what is assumed of those that are not followed."""

from collections.abc import Mapping
from functools import partial

from symgraph.runtime.python.interpreter import (
    budget,
    classes,
    exceptions,
    expressions,
    loops,
    objects,
    statements,
)
from symgraph.runtime.python.interpreter.handover import hand_over
from symgraph.runtime.python.interpreter.machine import ANY_ERROR, Frame, Machine
from symgraph.runtime.python.interpreter.models import CLASSES, MODELS, Call
from symgraph.runtime.python.interpreter.reach import may_load
from symgraph.runtime.python.standard import EXCEPTIONS, HARMLESS, MAKES_FILES, RUNS_CODE
from symgraph.runtime.python.syntax.nodes import Code
from symgraph.runtime.python.values import (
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


def may_go_deeper(machine: Machine) -> bool:
    """False, after saying so, where there are too many levels of calls."""
    machine.spend(1)
    if machine.importer.calls < MAX_CALL_DEPTH:
        return True
    machine.stop_short(f"calls are nested more than {MAX_CALL_DEPTH} deep")
    return False


def call(
    machine: Machine,
    function: Value,
    arguments: list[Value],
    keywords: Mapping[Value, Value] | None = None,
) -> Value:
    keywords = keywords or _NO_KEYWORDS
    while type(function) is Bound:
        machine.spend(1 + (len(arguments) >> 4))
        arguments = [*function.arguments, *arguments]
        keywords = {**function.keywords, **keywords} if function.keywords else keywords
        function = function.function
    if function is None:
        return exceptions.misuse(machine, "TypeError")
    if function is UNKNOWN:
        return _unfollowed(machine, [*arguments, *keywords.values()])
    if not may_go_deeper(machine):
        return UNKNOWN
    machine.importer.calls += 1
    try:
        if type(function) is Function:
            return _call_function(machine, function, arguments, keywords)
        if type(function) is External:
            return _call_external(machine, function.name, arguments, keywords)
        if type(function) is Class:
            return classes.construct(machine, function, arguments, keywords)
        if (method := objects.special(machine, function, "__call__")) is not UNBOUND:
            return call(machine, method, arguments, keywords)
        for option in function.options if type(function) is Unknown else ():
            _call_perhaps(machine, option, arguments, keywords)
    finally:
        machine.importer.calls -= 1
    hand_over(machine, [function] * (type(function) is not Unknown))
    return _unfollowed(machine, [*arguments, *keywords.values()])


def _call_perhaps(
    machine: Machine, function: Value, arguments: list[Value], keywords: Mapping[Value, Value]
) -> None:
    machine.spend(1)
    if not budget.skips_definitions(machine) and may_load(machine, function):
        condition = machine.condition("this function is the one that is called")
        machine.perhaps(condition, partial(call, machine, function, arguments, keywords))


def _call_external(
    machine: Machine, name: str, arguments: list[Value], keywords: Mapping[Value, Value]
) -> Value:
    if found := MODELS.get(name):
        return machine.pay_for(found(Call(machine, name, arguments, keywords)))
    if name in CLASSES or name in EXCEPTIONS:
        return classes.construct(machine, External(name), arguments, keywords)
    if RUNS_CODE.match(name):
        return machine.stop_short(f"{name} runs code that is not followed")
    given = [*arguments, *keywords.values()]
    others = [each for each in given if not isinstance(each, (Function, Bound))]
    if HARMLESS.match(name):
        hand_over(machine, others)
    else:
        machine.may_have_made_files |= bool(MAKES_FILES.match(name))
        machine.has_changed_folder |= name.endswith(".chdir")
        for argument in given:
            if isinstance(argument, Function | Bound):  # as with `threading.Thread(target=...)`
                _call_perhaps(machine, argument, [MORE], _NO_KEYWORDS)
        if name.partition(".")[0] in ("list", "set", "dict"):
            budget.forget(arguments[:1])
        _unfollowed(machine, others)
    return one_of([each for each in arguments if type(each) is Function])


def _unfollowed(machine: Machine, arguments: list[Value]) -> Value:
    """Code that is not known may raise, use up a generator, fill a module or call back."""
    machine.risks.add(ANY_ERROR)
    hand_over(machine, arguments)
    for argument in arguments:
        if type(argument) is loops.Generator:
            consume = partial(loops.all_items, machine, argument)
            machine.perhaps(machine.condition("the generator is used"), consume)
        elif isinstance(argument.table if type(argument) is Dict else argument, Module):
            budget.forget([argument])
    return one_of([each for each in arguments if type(each) is Function])


def _call_function(
    machine: Machine, function: Function, arguments: list[Value], keywords: Mapping[Value, Value]
) -> Value:
    if function.definition.name == "dlopen" and function.module.name == "cffi.api":
        # It ends in compiled code, so it is modelled like the method of a compiled `ffi`.
        return MODELS["?.dlopen"](Call(machine, "?.dlopen", arguments, keywords))
    if not budget.is_followed(machine, function, [*arguments, *keywords.values()]):
        return budget.skip(machine, function, arguments)
    code = function.code
    variables = _parameters(machine, function, code, arguments, keywords)
    if not (code.is_generator or code.is_async):
        return _run(machine, function, code, variables, None)

    def produce(machine: Machine, emit: Emit) -> None:
        result = _run(machine, function, code, variables.copy(), emit)
        if not code.is_generator:
            emit(result)

    return loops.Generator(machine, produce)


def _parameters(
    machine: Machine,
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
            variables[name] = expressions.evaluate(machine, code.defaults[name], machine.frames[-1])
    if code.rest:
        variables[code.rest] = machine.sequence(
            "tuple", arguments[min(known, len(code.positional)) :]
        )
    if code.rest_keywords:
        variables[code.rest_keywords] = machine.dictionary(rest)
    machine.spend(len(variables) >> 2)
    return variables


def _run(
    machine: Machine, function: Function, code: Code, slots: dict[Value, Value], emit: Emit | None
) -> Value:
    variables = Table(machine.owner, slots)
    scopes, line = function.scopes, function.definition.line
    frame = Frame(function.module, function.source, variables, scopes, line, (variables, *scopes))
    frame.emit, frame.function, frame.branches = emit, function, len(machine.branches)
    idle_runs, importer = machine.installation.idle_runs, machine.importer
    before, origin = importer.progress, function.origin
    idle_runs[origin] = idle_runs.get(origin, 0) + 1
    machine.frames.append(frame)
    try:
        jump = statements.run_block(machine, code.body, frame)
    finally:
        machine.frames.pop()
        if before != importer.progress:
            idle_runs[origin] = 0
    if frame.result is UNBOUND:
        return None
    return frame.result if jump else either(frame.result, None)
