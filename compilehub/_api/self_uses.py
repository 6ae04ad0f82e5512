"""Whether a method could tell a view from its original. It cannot if it only calls `self` and uses its attributes."""

import dis
import functools
import inspect
import itertools
import types
from typing import Any

from .._tune.reads import is_models_code

_WRAPPERS = {property: "fget", functools.cached_property: "func", functools.partialmethod: "func"}
_ON_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "STORE_ATTR", "DELETE_ATTR")
_SAME_FOR_VIEWS = ("getattr", "hasattr", "setattr", "delattr", "isinstance")
_PASSED_OVER = ("EXTENDED_ARG", "DUP_TOP", "COPY")  # `self.count += 1` copies `self` on the stack


def own_function_in(member: Any) -> types.FunctionType | None:
    """The function behind a method or a property. None for other attributes, and for a trusted library's code."""
    if isinstance(member, staticmethod):
        return None
    for kind, name in _WRAPPERS.items():
        if isinstance(member, kind):
            member = getattr(member, name)
    if not inspect.isroutine(member):
        return None
    function = inspect.unwrap(member, stop=_is_own_function)
    return function if _is_own_function(function) else None


def _is_own_function(function: Any) -> bool:
    return inspect.isfunction(function) and is_models_code(function.__globals__)


def may_tell_view(member: Any, base: type) -> bool:
    """Whether a member of `base`, or one that it reaches by `super`, hands `self` to other code or takes its class."""
    members = [member]
    for each in members:  # it grows as it is read
        function = own_function_in(each)
        if function is None:
            continue
        if isinstance(each, classmethod) or _hands_on_first_argument(function.__code__):
            return True
        if "super" in function.__code__.co_names:
            named = [vars(kind).get(name) for kind in base.__mro__ for name in function.__code__.co_names]
            members += [other for other in named if own_function_in(other) and other not in members]
    return False


@functools.lru_cache(maxsize=4096)
def _hands_on_first_argument(code: types.CodeType) -> bool:
    return not code.co_argcount or _hands_on(code, code.co_varnames[0])


def _hands_on(code: types.CodeType, name: str) -> bool:
    """Whether the code, or a function inside it, uses a variable in a way that could show its type or identity."""
    inner = [each for each in code.co_consts if inspect.iscode(each) and name in each.co_freevars]
    if any(_hands_on(each, name) for each in inner):
        return True
    instructions = [each for each in dis.get_instructions(code) if each.opname not in _PASSED_OVER]
    callees = {_start_of(each) for each in instructions if each.opname.startswith("CALL")} - {None}
    load = "LOAD_DEREF" if name in (*code.co_cellvars, *code.co_freevars) else "LOAD_FAST"
    before = None
    for instruction, following in itertools.pairwise(instructions):
        loaded = instruction.argval if type(instruction.argval) is tuple else (instruction.argval,)
        if before and before.opname == "LOAD_GLOBAL" and before.argval in _SAME_FOR_VIEWS:
            loaded = loaded[1:]
        before = instruction
        if load not in instruction.opname or name not in loaded:
            continue
        if name in loaded[:-1]:  # from Python 3.13, one instruction may load two variables
            return True
        if following.opname not in (*_ON_ATTRIBUTES, "RETURN_VALUE") and _start_of(instruction) not in callees:
            return True
    return False


def _start_of(instruction: dis.Instruction) -> tuple[int, int] | None:
    """Where an instruction's expression begins. A call begins where its callee does. Python 3.10 does not say."""
    positions = getattr(instruction, "positions", None)
    if positions is None or positions.col_offset is None:
        return None
    return positions.lineno, positions.col_offset
