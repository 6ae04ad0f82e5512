"""What a function's bytecode may read: globals, attributes, and items under constant keys."""

import contextlib
import dis
import functools
import importlib.util
import itertools
import re
import sys
import types
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

_READING_ANY_ATTRIBUTE = {"__dict__", "attrgetter", "methodcaller", "__getattribute__"}
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_BOOKKEEPING = ("EXTENDED_ARG", "PRECALL", "PUSH_NULL", "NOT_TAKEN")


@dataclass
class Mentions:
    """The names in some code. Where it cannot be told what the code reads, they say more, never less."""

    names: set[str] = field(default_factory=set)  # of attributes, and strings that may be such names
    of_self: set[str] = field(default_factory=set)  # those of the names that are read from its first argument
    of_others: set[str] = field(default_factory=set)  # and those that may be read from any object
    globals: set[str] = field(default_factory=set)
    # By the name of a variable or an attribute: the attributes that are read from it directly, as `relu` from `F`.
    chains: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    # By the same: the constant keys that it is indexed with. `ANY_KEY` is among them if it is used in another way.
    keys: defaultdict[str, set[Any]] = field(default_factory=lambda: defaultdict(set))
    imports: set[str] = field(default_factory=set)  # as written, with the dots of a relative one
    reads_any_attribute: bool = False

    def add(self, other: "Mentions") -> None:
        self.names |= other.names
        self.of_others |= other.of_others
        for name, attributes in other.chains.items():
            self.chains[name] |= attributes
        for name, keys in other.keys.items():
            self.keys[name] |= keys

    def modules_imported_in(self, namespace: dict[str, Any]) -> list[str]:
        """The full names of the loaded modules that the code imports, where it runs with these globals."""
        names = set()
        for name in self.imports:
            with contextlib.suppress(ImportError):  # a relative import outside a package
                names.add(importlib.util.resolve_name(name, namespace.get("__package__")))
            names.add(name.partition(".")[0])
        return sorted(names.intersection(sys.modules))


ANY_KEY = object()


@functools.lru_cache(maxsize=4096)
def mentions_in(code: types.CodeType) -> Mentions:
    """The names that one code object mentions. The result is cached, so do not change it."""
    found = Mentions(names=set(code.co_names))
    instructions = [each for each in dis.get_instructions(code) if each.opname not in _BOOKKEEPING]
    for index, instruction in enumerate(instructions):
        name = instruction.argval
        following = instructions[index + 1 : index + 4]
        if instruction.opname == "LOAD_CONST" and isinstance(name, str) and name.isidentifier():
            found.names.add(name)
            found.keys[name].add(ANY_KEY)  # `getattr` may be given it
        elif instruction.opname.startswith("LOAD_") and instruction.opname != "LOAD_CONST" and isinstance(name, str):
            found.keys[name].add(_constant_key(instructions[index + 1 : index + 5]))
            if following[0].opname in _ATTRIBUTE_LOADS:
                found.chains[name].add(following[0].argval)
            elif "COMPARE_OP" in [each.opname for each in following]:
                found.chains[name].add("__eq__")
        if instruction.opname == "LOAD_CONST" and isinstance(name, str) and "{" in name:  # `format` reads attributes
            found.names.update(re.findall(r"\.(\w+)", name))
        if instruction.opname == "IMPORT_NAME":
            dots = "." * instructions[index - 2].argval
            found.imports.add(dots + name)
        if instruction.opname in ("LOAD_GLOBAL", "STORE_GLOBAL"):
            found.globals.add(name)
    has_pattern = any(instruction.opname == "MATCH_CLASS" for instruction in instructions)
    found.reads_any_attribute = has_pattern or not _READING_ANY_ATTRIBUTE.isdisjoint(code.co_names)
    found.of_self, elsewhere = _names_by_owner(code)
    found.of_others = (found.names - found.of_self) | elsewhere
    return found


def _names_by_owner(code: types.CodeType) -> tuple[set[str], set[str]]:
    """The attributes that the code reads from its first argument, and the strings that it uses in any other way."""
    instructions = list(dis.get_instructions(code))
    first = code.co_varnames[0] if code.co_argcount else None
    stores = [each.argval for each in instructions if each.opname.startswith("STORE_")]
    if first in code.co_cellvars or any(first == name or (type(name) is tuple and first in name) for name in stores):
        first = None  # it may come to mean another object
    of_self, elsewhere = set(), set()
    for before, instruction in itertools.pairwise(instructions):
        is_after_self = first is not None and before.opname.startswith("LOAD_FAST") and before.argval == first
        if is_after_self and instruction.opname in _ATTRIBUTE_LOADS and not instruction.is_jump_target:
            of_self.add(instruction.argval)
        elif instruction.opcode not in dis.haslocal and isinstance(instruction.argval, str):
            elsewhere.add(instruction.argval)
    return of_self, elsewhere & (of_self | set(code.co_names))


def _constant_key(following: list[dis.Instruction]) -> Any:
    """The key, if these instructions index a value with a constant, or call its `get` with constants."""
    if following[0].opname in _ATTRIBUTE_LOADS and following[0].argval == "get":
        constants = list(itertools.takewhile(lambda each: each.opname == "LOAD_CONST", following[1:3]))
        call = following[1 + len(constants)]
        is_lookup = constants and call.opname in ("CALL", "CALL_METHOD") and call.arg == len(constants)
        return constants[0].argval if is_lookup else ANY_KEY
    if len(following) < 2 or following[0].opname != "LOAD_CONST":
        return ANY_KEY
    is_indexing = following[1].opname == "BINARY_SUBSCR" or following[1].argrepr == "[]"
    return following[0].argval if is_indexing else ANY_KEY
