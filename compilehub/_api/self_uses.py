"""Whether a method could tell a view from its original. It cannot if it only calls `self` and uses its attributes."""

import dis
import functools
import inspect
import itertools
import re
import sys
import types
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from .._tune.reads import is_models_code

_WRAPPERS = {property: "fget", functools.cached_property: "func", functools.partialmethod: "func"}
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_RETURN = "RETURN_VALUE"
_UNKNOWN = "unknown"
_ANY_USE = {_UNKNOWN, _RETURN}
_HARMLESS = {*_ATTRIBUTE_LOADS, "STORE_ATTR", "DELETE_ATTR", "POP_TOP", _RETURN}
_SAME_FOR_VIEWS = ("hasattr", "setattr", "delattr", "isinstance")
_OF_METHODS = {"__code__", "__defaults__", "__kwdefaults__", "__func__", "__self__"}
_INTROSPECTION = {"locals", "currentframe", "__getattribute__", *_OF_METHODS}
_PASSED_OVER = ("EXTENDED_ARG", "DUP_TOP", "COPY")  # `self.count += 1` copies `self` on the stack


def is_own_member(member: Any, holder: type) -> bool:
    """Whether a class's attribute is a method, a property or another descriptor of the model's own code."""
    if isinstance(member, classmethod):  # a library's too, so that `from_pretrained` makes a plain model
        return True
    function = _function_in(member)
    if function:
        return is_models_code(function.__globals__)
    is_built_in = inspect.isgetsetdescriptor(member) or inspect.ismemberdescriptor(member)
    if is_built_in or isinstance(member, staticmethod) or not hasattr(type(member), "__get__"):
        return False
    home = sys.modules.get(holder.__module__)
    return home is None or is_models_code(vars(home))


def may_tell_view(member: Any, base: type) -> bool:
    """Whether an own member of `base`, or one that it reaches by `super`, may see the type or identity of `self`."""
    members = [member]
    for each in members:  # it grows as it is read
        function = _function_in(each)
        if function is None or not _uses_in(function, base, frozenset()) <= _HARMLESS:
            return True
        if "super" in function.__code__.co_names:
            named = [(vars(kind).get(name), kind) for kind in base.__mro__ for name in function.__code__.co_names]
            members += [other for other, kind in named if is_own_member(other, kind) and other not in members]
    return False


def may_return_self(name: str, base: type, seen: frozenset[str] = frozenset()) -> bool:
    """Whether a class's method returns `self`, as `eval` does, or is a public one of the model's that hands it on."""
    # A private method's result goes to other methods, which would then have to run on the original.
    is_public = name != "forward" and (not name.startswith("_") or name.endswith("__"))
    for kind in base.__mro__:
        member = vars(kind).get(name)
        outer = _function_in(member)
        if outer is None:
            continue
        functions = filter(inspect.isfunction, {outer, inspect.unwrap(outer)})
        uses = {use for function in functions for use in _uses_in(function, base, seen | {name})}
        is_own_method = inspect.isfunction(member) and is_own_member(member, kind)
        if _RETURN in uses or (is_public and is_own_method and not uses <= _HARMLESS):
            return True
    return False


def _function_in(member: Any) -> types.FunctionType | None:
    """The function that a method or a property hands `self` to, past trusted decorators. None if that is not known."""
    if type(member) in _WRAPPERS:
        member = getattr(member, _WRAPPERS[type(member)])
    if not inspect.isfunction(member):
        return None
    function = inspect.unwrap(member, stop=lambda each: is_models_code(getattr(each, "__globals__", {})))
    return function if inspect.isfunction(function) else member


def _uses_in(function: types.FunctionType, base: type, seen: frozenset[str]) -> set[str]:
    """The opcodes that take `self` in a function, or the result of a method such as `eval`, which returns it."""
    found = _read(function.__code__)
    uses = set(found.of_self)
    # A bound method holds `self`, and may be stored, as a hook is. A view's `forward` is bound to the original.
    if any(inspect.isfunction(inspect.getattr_static(base, name, None)) for name in found.fetched - {"forward"}):
        uses.add(_UNKNOWN)
    for name in found.of_results.keys() - seen:
        if may_return_self(name, base, seen):
            uses |= found.of_results[name]
    return uses


@dataclass
class _Uses:
    """How a function uses `self`.

    Attributes:
        of_self: The opcodes that take `self`.
        of_results: By the name of an attribute of `self`, the opcodes that take what a call of it returns.
        fetched: The names of the attributes that are read, and not seen to be called at once.
    """

    of_self: set[str] = field(default_factory=set)
    of_results: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    fetched: set[str] = field(default_factory=set)


@functools.lru_cache(maxsize=4096)
def _read(code: types.CodeType) -> _Uses:
    uses = _Uses()
    if code.co_argcount and _INTROSPECTION.isdisjoint(code.co_names):
        _add_uses(code, code.co_varnames[0], uses)
    else:
        uses.of_self.add(_UNKNOWN)
    if "super" in code.co_names:
        for name in code.co_names:
            uses.of_results[name] |= _ANY_USE
    return uses


def _add_uses(code: types.CodeType, variable: str, uses: _Uses) -> None:
    """Add how the code, and each function inside it, uses a variable."""
    for inner in filter(inspect.iscode, code.co_consts):
        if variable in inner.co_freevars:
            _add_uses(inner, variable, uses)
    instructions = [each for each in dis.get_instructions(code) if each.opname not in _PASSED_OVER]
    pairs = list(itertools.pairwise(instructions))
    after_call = {_start_of(call): after.opname for call, after in pairs if call.opname.startswith("CALL")}
    after_call.pop(None, None)
    load = "LOAD_DEREF" if variable in (*code.co_cellvars, *code.co_freevars) else "LOAD_FAST"
    for index, (instruction, following) in enumerate(pairs):
        before = instructions[index - 1]
        callee = before.argval if before.opname == "LOAD_GLOBAL" else None
        loaded = instruction.argval if type(instruction.argval) is tuple else (instruction.argval,)
        if callee in _SAME_FOR_VIEWS:
            loaded = loaded[1:]
        if load not in instruction.opname or variable not in loaded:
            continue
        if variable in loaded[:-1]:  # from Python 3.13, one instruction may load two variables
            uses.of_self.add(_UNKNOWN)
        elif following.opname in _ATTRIBUTE_LOADS:
            use = after_call.get(_start_of(instruction))
            uses.of_results[following.argval] |= {use} if use else _ANY_USE
            if not use and following.opname != "LOAD_METHOD":
                uses.fetched.add(following.argval)
        elif callee == "getattr" and _is_fixed_name(instructions[index + 1 : index + 4]):
            uses.of_results[following.argval] |= _ANY_USE
            uses.fetched.add(following.argval)
        elif _start_of(instruction) not in after_call:
            uses.of_self.add(following.opname)


def _is_fixed_name(instructions: list[dis.Instruction]) -> bool:
    """Whether the instructions after `getattr(self` load a constant, at most a simple default, and then call."""
    opcodes = " ".join(each.opname for each in instructions)
    return bool(re.match(r"LOAD_CONST (LOAD_(CONST|FAST|DEREF|SMALL_INT)\w* )?(PRE)?CALL", opcodes))


def _start_of(instruction: dis.Instruction) -> tuple[int, int] | None:
    """Where an instruction's expression begins. A call begins where its callee does. Python 3.10 does not say."""
    positions = getattr(instruction, "positions", None)
    if positions is None or positions.col_offset is None:
        return None
    return positions.lineno, positions.col_offset
