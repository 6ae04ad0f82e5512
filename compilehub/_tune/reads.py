"""Recording one call of the plain model: the code that ran, the tensors that it touched, and its effects outside."""

import contextlib
import functools
import gc
import inspect
import os
import sys
import threading
import time
import types
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import _torch
from .._catalog.registry import defaults
from .._graphs.tensors import storage_key
from .._util.containers import walk
from .._verify.reach import is_users_own
from .bytecode import ANY_KEY, Mentions, mentions_in
from .queries import Query, is_answer, query_begun_by, query_of_builtin

Instructions = set[tuple[types.CodeType, int]]

# The parts of Python's library that compute, and neither read nor change anything outside their arguments.
_PURE_MODULES = {
    *("builtins", "math", "cmath", "operator", "itertools", "functools", "collections", "contextlib", "contextvars"),
    *("abc", "typing", "types", "enum", "dataclasses", "copy", "numbers", "fractions", "statistics"),
    *("re", "string", "textwrap", "json", "bisect", "heapq", "weakref", "inspect", "importlib", "frozen_importlib"),
    *("warnings", "logging", "thread", "collections_abc", "py_abc", "weakrefset"),
}
_IMPURE_BUILTINS = {"print", "input", "open", "exec", "eval", "breakpoint", "globals", "__import__"}
_IMPURE_ANYWHERE = {"open", "manual_seed", "seed", "locked"}  # whichever library calls them
_NOT_MODEL_CODE = {*sys.stdlib_module_names, "compilehub", "numpy", "torch"}
_READING_EVERY_ATTRIBUTE = {"asdict", "astuple", "replace", "getmembers"}
_HOUSEKEEPING = ("importlib", "_frozen_importlib", "_frozen_importlib_external", "tokenize", "linecache", "threading")
_MODULE_CALL = {"_wrapped_call_impl", "_call_impl", "inner", "__getattr__"}  # the watcher knows what these read


class CodeRun(dict[types.CodeType, list[dict[str, Any]]]):
    """The code that ran, with each dict of globals that it ran in. Code objects from two files may be equal."""

    def add(self, code: types.CodeType, namespace: dict[str, Any]) -> bool:
        """Note that `code` ran with these globals, and return whether that is new."""
        known = self.setdefault(code, [])
        is_new = all(namespace is not each for each in known)
        if is_new:
            known.append(namespace)
        return is_new

    def with_globals(self) -> list[tuple[types.CodeType, dict[str, Any]]]:
        return [(code, namespace) for code, namespaces in list(self.items()) for namespace in namespaces]


@dataclass
class Reads:
    """What some calls depend on."""

    mentions: Mentions = field(default_factory=Mentions)
    code: CodeRun = field(default_factory=CodeRun)
    names_asked: set[str] = field(default_factory=set)  # strings that may have named an attribute of any object
    # By an object's id: the attributes that its methods, or its `__getattribute__`, were seen to read from it.
    asked_of: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    storages: set[int] = field(default_factory=set)  # of the tensors that were read in any way
    written: set[int] = field(default_factory=set)  # and of those that were changed in place
    read_whole: dict[int, Any] = field(default_factory=dict)  # objects of which any attribute may have been read
    iterated: dict[int, Any] = field(default_factory=dict)  # modules whose members were gone through
    instructions: Instructions = field(default_factory=set)  # those that ran, outside the libraries that we trust
    environment: set[str] = field(default_factory=set)  # the names of the variables
    queries: dict[str, Query] = field(default_factory=dict)  # by their text
    warns: bool = False
    effect: str | None = None  # something that the call does and an export would not

    def may_have_used(self, result: Any) -> bool:
        """Whether a function's cached result may matter. A hit runs no code, so only tensors show their use."""
        leaves = [leaf for _, leaf in walk(result)]
        if leaves and all(isinstance(leaf, torch.Tensor) for leaf in leaves):
            return not self.storages.isdisjoint(map(storage_key, leaves))
        return True


def record_call(call: Callable[[], object], scratch: Sequence[torch.Tensor] = ()) -> Reads:
    """Make the call, and return what it read. It overwrites the `scratch` tensors before it reads them."""
    recorder = _Recorder()
    reads = recorder.reads
    with _without_gc(), _TensorReads(reads), _OperatorReads(reads), _tracing_instructions(reads.instructions):
        previous: Any = sys.getprofile()
        sys.setprofile(recorder.on_event)
        try:
            result = call()
        finally:
            sys.setprofile(previous if callable(previous) else None)
            if previous and not callable(previous):  # cProfile's
                previous.enable()
            recorder.patches.close()
    returned = [leaf for _, leaf in walk(result) if isinstance(leaf, torch.Tensor)]
    reads.storages.update(map(storage_key, returned))
    reads.storages.difference_update(map(storage_key, scratch))
    return reads


@contextlib.contextmanager
def _without_gc() -> Iterator[None]:
    """A context with the garbage collector off. It would run code that is not the model's."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def same_branches(instructions: Instructions, when: str = "when it is exported") -> Iterator[None]:
    """A context for a trace or another call. It raises ValueError afterwards if the model's code took another way."""
    known = {code for code, _ in instructions}
    traced: Instructions = set()
    with _tracing_instructions(traced, known.__contains__) if known else contextlib.nullcontext():
        yield
    different = traced ^ instructions
    if different:
        code, offset = min(different, key=lambda each: (each[0].co_filename, each[1]))
        line = next(line for start, end, line in code.co_lines() if start <= offset < end)
        raise ValueError(f"it takes another branch {when}, at {code.co_filename}:{line}")


@contextlib.contextmanager
def _tracing_instructions(found: Instructions, is_wanted: Callable[[Any], bool] | None = None) -> Iterator[None]:
    """A context that adds to `found` each instruction that this thread runs, of the code that is wanted."""
    trusted = _trusted_packages()

    def on_call(frame: types.FrameType, event: str, argument: Any) -> Any:
        if not (is_wanted(frame.f_code) if is_wanted else _package_of(frame) not in trusted):
            return None
        frame.f_trace = on_step  # Python 3.13 heeds the next line only if this is set
        frame.f_trace_opcodes = True
        return on_step

    def on_step(frame: types.FrameType, event: str, argument: Any) -> Any:
        if event == "opcode":
            found.add((frame.f_code, frame.f_lasti))
        return on_step

    sys._getframe().f_trace_opcodes = True  # Python 3.12 sends no such event until some frame has asked
    previous = sys.gettrace()
    with _torch.running_uncompiled():  # a compiled child would run other code, or begin to compile
        sys.settrace(on_call)
        try:
            yield
        finally:
            sys.settrace(previous)


class StandIn:
    """What takes the place of `getattr`, `hasattr` or `vars` in some code's globals. It records this thread alone."""

    def __init__(self, function: Callable[..., Any], record: Callable[..., Any]) -> None:
        self._function = function
        self._record = record
        self._thread = threading.get_ident()

    def __call__(self, *args: Any) -> Any:
        if not args:  # `vars()`
            return sys._getframe(1).f_locals
        return self._record(*args) if threading.get_ident() == self._thread else self._function(*args)


class _Recorder:
    """The profile function of a recorded call.

    Attributes:
        patches: What undoes its stand-ins for `getattr` and `hasattr`, whose arguments a profile does not show.
    """

    def __init__(self) -> None:
        self.reads = Reads()
        self.patches = contextlib.ExitStack()
        self._trusted = _trusted_packages()
        self._open_queries: dict[types.FrameType, Query] = {}

    def on_event(self, frame: types.FrameType, event: str, argument: Any) -> None:
        if event == "call":
            self._on_call(frame)
        elif event == "c_call":
            self._on_builtin_call(frame, argument)
        elif event == "return" and frame in self._open_queries:
            query = self._open_queries.pop(frame)
            if is_answer(query, argument):
                self.reads.queries[str(query)] = query
        elif event == "return" and frame.f_code in self.reads.code:
            mentions = mentions_in(frame.f_code)
            if frame.f_code.co_name == "__getattribute__":
                self._note_strings(frame)
                self._note_own_attributes(frame, mentions)
            elif mentions.reads_any_attribute and not _is_torch_nn(frame) and frame.f_code.co_name != "__getattr__":
                self._note_read_whole(frame)

    def _on_call(self, frame: types.FrameType) -> None:
        code = frame.f_code
        package = _package_of(frame)
        if package == "logging" and code.co_name == "callHandlers":
            self.reads.effect = "it writes to a log"
        if package == "os" and frame.f_locals.get("self") is os.environ:
            self._on_environment_call(frame)
            return
        if package in sys.stdlib_module_names and frame.f_back and is_models_code(frame.f_back.f_globals):
            self._require_pure(package, code.co_name, frame.f_back)
        if frame.f_back and _package_of(frame.f_back) not in self._trusted and not _is_torch_nn(frame):
            query = query_begun_by(frame, package)
            if query:
                self._open_queries[frame] = query
        if package in ("typing", "typing_extensions") and code.co_name == "__instancecheck__":
            self._note_protocol(frame)
        if package == "copy" or (package in ("dataclasses", "inspect") and code.co_name in _READING_EVERY_ATTRIBUTE):
            self._note_read_whole(frame)
        if package in _NOT_MODEL_CODE and not _is_torch_nn(frame):
            owner = frame.f_locals.get("self") if package != "compilehub" and "self" in code.co_varnames[:1] else None
            is_watched_otherwise = owner is os.environ or isinstance(owner, torch.nn.Module | torch.Tensor | type)
            if owner is not None and not is_watched_otherwise:
                self.reads.read_whole[id(owner)] = owner  # a method of a library's object, such as a `UserDict`
            return
        mentions = mentions_in(code)
        if code.co_name == "__getattr__":
            self._note_strings(frame)
        if _is_torch_nn(frame):
            if code.co_name in _MODULE_CALL and frame.f_globals["__name__"] == torch.nn.Module.__module__:
                return
            if not mentions.names.isdisjoint(_torch.MEMBERS) and "self" in frame.f_locals:
                self.reads.iterated[id(frame.f_locals["self"])] = frame.f_locals["self"]
        self._note_own_attributes(frame, mentions)
        if self.reads.code.add(code, frame.f_globals):
            if "modules" in mentions.chains.get("sys", ()) and is_models_code(frame.f_globals):
                self.reads.effect = f"it reads sys.modules, in {code.co_filename}"
            for function in (getattr, hasattr, vars):
                if function.__name__ in mentions.globals and function.__name__ not in frame.f_globals:
                    record = self._vars if function is vars else functools.partial(self._ask, function)
                    frame.f_globals[function.__name__] = StandIn(function, record)
                    self.patches.callback(frame.f_globals.pop, function.__name__, None)
            was_mentioned = self.reads.mentions.names.intersection(_torch.MEMBERS)
            self.reads.mentions.add(mentions)
            if _is_torch_nn(frame):  # its own members are what such code goes through
                self.reads.mentions.names -= set(_torch.MEMBERS) - was_mentioned

    def _note_protocol(self, frame: types.FrameType) -> None:
        """Note the members that `isinstance` asks an object for, where the class is a `Protocol`."""
        protocol, instance = (frame.f_locals[name] for name in frame.f_code.co_varnames[:2])
        for base in getattr(protocol, "__mro__", ()):
            names = {name for name in (*vars(base), *inspect.get_annotations(base)) if not name.startswith("__")}
            self.reads.asked_of[id(instance)] |= names
            self.reads.mentions.names |= names

    def _on_environment_call(self, frame: types.FrameType) -> None:
        """Note the variable that the model's code reads. Any other use of `os.environ` is an effect."""
        caller = frame
        while caller.f_back and _package_of(caller) in sys.stdlib_module_names:
            caller = caller.f_back
        if caller.f_code not in self.reads.code:
            return
        if frame.f_code.co_name == "__getitem__":
            self.reads.environment.add(frame.f_locals["key"])
        else:
            where = f"{caller.f_code.co_filename}:{caller.f_lineno}"
            self.reads.effect = self.reads.effect or f"it changes or goes through os.environ, at {where}"

    def _on_builtin_call(self, frame: types.FrameType, function: Any) -> None:
        if function in (getattr, hasattr, vars, dir) and frame.f_code in self.reads.code and not _is_torch_nn(frame):
            self._note_read_whole(frame)
        if function.__name__ in _IMPURE_ANYWHERE and _package_of(frame) not in _HOUSEKEEPING:
            self.reads.effect = self.reads.effect or f"it calls {function.__name__}, in {frame.f_code.co_filename}"
        if frame.f_code not in self.reads.code:
            return
        query = None if _package_of(frame) in self._trusted else query_of_builtin(function)
        if query:
            self.reads.queries[str(query)] = query
        owner = function.__self__
        kind = owner if inspect.isclass(owner) else type(owner)
        package = str(owner.__name__ if inspect.ismodule(owner) else kind.__module__).partition(".")[0]
        if package not in _NOT_MODEL_CODE and not isinstance(owner, dict | list | torch.Tensor):
            self._note_read_whole(frame)  # another library's compiled code, such as pydantic's, may read anything
        if is_models_code(frame.f_globals) and function is not time.sleep:
            self.reads.warns |= function is warnings.warn
            self._require_pure(package, function.__name__, frame)

    def _require_pure(self, package: str, function: str, caller: types.FrameType) -> None:
        is_pythons = package in sys.stdlib_module_names
        is_impure_builtin = package == "builtins" and function in _IMPURE_BUILTINS
        is_pure = package.removeprefix("_") in _PURE_MODULES or (package, function) == ("os", "getenv")
        if is_impure_builtin or (is_pythons and not is_pure):
            where = f"{caller.f_code.co_filename}:{caller.f_lineno}"
            self.reads.effect = self.reads.effect or f"it calls {function} of {package}, at {where}"

    def _ask(self, function: Callable[..., Any], owner: Any, name: str, *default: Any) -> Any:
        self.reads.asked_of[id(owner)].add(name)
        self.reads.mentions.names.add(name)
        self.reads.mentions.keys[name].add(ANY_KEY)
        if isinstance(owner, types.ModuleType):
            self.reads.names_asked.add(name)
        return function(owner, name, *default)

    def _vars(self, owner: Any) -> Any:
        self.reads.read_whole[id(owner)] = owner
        return vars(owner)

    def _note_read_whole(self, frame: types.FrameType) -> None:
        self.reads.read_whole.update({id(value): value for value in frame.f_locals.values()})

    def _note_own_attributes(self, frame: types.FrameType, mentions: Mentions) -> None:
        code = frame.f_code
        if code.co_argcount:
            asked = self.reads.asked_of[id(frame.f_locals.get(code.co_varnames[0]))]
            asked |= mentions.of_self
            if code.co_name == "__getattribute__":
                asked |= mentions.names - {"__dict__"}
                asked.update(value for value in frame.f_locals.values() if type(value) is str)

    def _note_strings(self, frame: types.FrameType) -> None:
        self.reads.names_asked.update(value for value in frame.f_locals.values() if type(value) is str)


class _TensorReads(torch.overrides.TorchFunctionMode):
    """A mode that sees even those reads of a tensor that run no operator, such as `tolist` and `shape`."""

    def __init__(self, reads: Reads) -> None:
        self._reads = reads

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._reads.storages.update(map(storage_key, _torch.tensors_in((args, kwargs))))
        if getattr(function, "__self__", None) is torch.Tensor.grad:
            self._reads.asked_of[id(args[0])].add("grad")
        return function(*args, **(kwargs or {}))


class _OperatorReads(_torch.OperatorMode):
    """A mode that sees the tensors that each operator reads and writes, and any draw of random numbers."""

    def __init__(self, reads: Reads) -> None:
        super().__init__()
        self._reads = reads

    def handle(self, call: _torch.OperatorCall) -> Any:
        self._reads.storages.update(map(storage_key, call.tensors))
        self._reads.written.update(map(storage_key, call.written))
        if _torch.draws_numbers(call.operator, call.arguments):
            self._reads.effect = "it draws random numbers, so no build can be checked"
        if call.is_higher_order:  # such as `torch.cond`, which runs its functions unrecorded
            self._reads.effect = f"it calls {call.operator}, whose functions cannot be watched"
        return call.run()


def is_models_code(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of the user's code, or of an installed package that is no trusted library."""
    package = str(namespace.get("__name__")).partition(".")[0]
    is_trusted = package in _NOT_MODEL_CODE or package in defaults()["export_aware_packages"]
    return not is_trusted or is_users_own(namespace)


def _trusted_packages() -> set[str]:
    return _NOT_MODEL_CODE.union(defaults()["export_aware_packages"])


def _package_of(frame: types.FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_torch_nn(frame: types.FrameType) -> bool:
    """Whether the frame is one of torch's layers or functions. The rest of torch reads nothing of a model's."""
    return str(frame.f_globals.get("__name__")).startswith(("torch.nn.", "torch.ao.nn."))
